package tests

import (
	"fmt"
	"os"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+"\n", i+1)
	}
	return text.String()
}

func TestTerminalOpensACutOutputOrDiffInFull(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "",
		writeFile("long.txt", numbered("line %d of a file whose diff is too long for the log", 900)),
		providertest.Run(`seq -f 'row %g' 20000; printf '\033]2;owned\a\n'`), providertest.Run("echo short"), providertest.Say("Done."))
	term := openTerminal(t, env, 50)
	term.send("Go")
	term.await("lines (Ctrl-O opens)", "Done.", "calls 3 ok")

	term.write("a draft")
	term.press("C-o")
	term.await("2 of 3", "row 1 row 2 row 3")
	// The result that the model got lacks this row.
	term.send("/ROW 10000")
	term.await("row 9999 row 10000 row 10001")
	term.press("G")
	term.await("row 20000 ␛]2;owned␇", "100%")
	term.press("Left")
	term.await("write_file long.txt", "+line 3 of")
	term.press("End")
	term.await("+line 900 of")
	term.press("q")

	term.await("› a draft")
	term.wantCount("Done.", 1)
	term.wantCount("row 10000", 0)
}

func TestTerminalPreviewsADiffAndAnUndo(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", writeFile("a.txt", "first\n"), providertest.Say("One."), providertest.Run("seq -f 'row %g' 99 > b.txt; echo c > c.txt"), providertest.Say("Two."))
	term := openTerminal(t, env, 100)
	term.send("Write a")
	term.await("One.")
	term.send("Write b")
	term.await("Two. Facts")

	term.send("/diff")
	term.await("created a.txt created b.txt created c.txt What the session changed: diff --git", "+first", "+row 1 ", "lines (Ctrl-O opens)")
	term.press("C-o")
	term.await("+++ b/a.txt", "q closes")
	term.press("G")
	term.await("+row 99")
	term.press("Escape")
	term.awaitNo("q closes")

	term.send("/undo")
	term.await("Would undo 1 turn. deleted b.txt deleted c.txt What was changed, and would be taken back: diff --git a/b.txt", "Take these changes back?")
	term.press("Enter") // Nothing is selected.
	term.send("n")
	term.await("Nothing was done.")
	term.send("/undo")
	term.await("Take these changes back? yes")
	env.Workspace.Write("c.txt", "a human's\n")
	term.send("yes")
	term.await("no longer what would happen", "left alone c.txt", "Take these changes back?")
	if !env.Workspace.Has("b.txt") {
		t.Fatal("something was undone that had not been shown")
	}
	term.press("Down", "Enter")
	term.await("Undid 1 turn")
	if env.Workspace.Has("b.txt") || !env.Workspace.Has("a.txt") || !env.Workspace.Has("c.txt") {
		t.Errorf("after the undo the files are %v", env.Workspace.Snapshot())
	}

	term.send("/redo")
	term.await("Would redo 1 turn", "Make these changes again?")
	term.send("y")
	term.await("Redid 1 turn")
	harness.Contains(t, env.Workspace.Read("b.txt"), "row 99")
}

func TestTerminalCompletesAndAttachesFiles(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"here", "on a server"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			env := harness.NewFunc(t, "prohibit.paths = [\"**/notes.key\"]\n[tenants.blue]", func(r *providertest.Request) providertest.Reply {
				return providertest.Say(fmt.Sprintf("Got %d images, %v.", len(r.Files()), strings.Contains(r.LastUser(), "the text")))
			})
			env.Workspace.Fill(map[string]string{
				".gitignore": "*.log\n", "docs/my notes.md": "the text", "notes.log": "the text", "notes.key": "a secret", "notes\x1b]2;owned\x07": "odd",
				"art/shot.png": string(partsShot(1)), "a/very/long/path/that/does/not/fit/in/a/narrow/window/notes.go": "", "notes.log.example": "",
			})
			harness.Must(t, os.Symlink("notes.key", env.Workspace.Join("link")))
			env.Home.Write("Desktop/own file.txt", "the text")
			var flags []string
			if where != "here" {
				tar := env.Command()
				tar.Path, tar.Args = harness.Program(t, "tar"), []string{"tar", "-cf", "-", "."}
				srv := env.Serve()
				blue := srv.As("blue", reinsv1.Role_ROLE_MEMBER)
				source := &reinsv1.CreateWorkspaceRequest_Archive{Archive: []byte(harness.Run(t, tar).Want(0).Stdout)}
				id := harness.Call(t, blue.Workspaces.CreateWorkspace, &reinsv1.CreateWorkspaceRequest{Source: source}).GetWorkspace().GetId()
				env.Vars, flags = append(env.Vars, "REINS_API_KEY="+blue.Key), []string{"--server", srv.Addr, "-w", id}
				env.Workspace = env.Home.Sub("elsewhere")
				env.Workspace.Write("docs/my notes.md", "another file")
			}
			term := openTerminal(t, env, 50, flags...)

			term.write("See @notes")
			term.await("▸ notes.log.example", "narrow/window/notes.go", "docs/my notes.md", "Tab completes")
			for _, absent := range []string{"notes.key", "notes.log ", "owned"} {
				term.wantCount(absent, 0)
			}
			term.write(".md")
			term.await("▸ docs/my notes.md")
			term.press("Enter")
			term.write("and @shpng")
			term.press("Tab")
			term.await(`› See @"docs/my notes.md" and @art/shot.png`)
			term.press("Enter")
			term.await("Got 1 images, true.")

			// An ignored file can still be named, and Enter does not swap it for one that is offered.
			term.write("Now @notes.log")
			term.await("notes.log.example")
			term.press("Enter")
			harness.Contains(t, env.Model.Wait(2).LastUser(), "the text")
			term.write("And @~/Desk")
			term.press("Tab")
			term.await("▸ ~/Desktop/own file.txt")
			term.press("Tab", "Enter")
			harness.Contains(t, env.Model.Wait(3).LastUser(), "the text")

			for _, name := range []string{"notes.key", "link"} {
				term.send("Try @" + name + " ")
				term.await("nothing was sent", "› Try @"+name+" ─")
				term.press("C-c")
				term.awaitNo("› Try")
			}
			term.wantCount("nothing was sent", 2)
			if env.Model.Count() != 3 || env.Model.Last().Contains("a secret") {
				t.Error("a prohibited file was sent")
			}
		})
	}
}
