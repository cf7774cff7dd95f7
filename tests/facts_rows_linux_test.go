package tests

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// A door is one way in which a user reaches one session on a folder of its own.
type door struct {
	t   *testing.T
	env *harness.Env
	dir harness.Dir
	// server and dispatch are nil if each command runs the services itself.
	server   *harness.Server
	dispatch *harness.Process
	useCLI   bool
	// permission is for the session, which the first turn creates.
	permission string
	id         string
}

func (d *door) cli(args ...string) harness.Output {
	d.t.Helper()
	if d.server != nil {
		args = append(args, "--server", d.server.Addr)
	}
	return harness.Run(d.t, d.env.Command(args...))
}

// turn has the model make some calls. If it has asked a question, this is the answer.
func (d *door) turn(calls ...pt.Reply) harness.Events {
	d.t.Helper()
	if len(calls) == 0 || calls[len(calls)-1].Calls[0].Name != "ask_user" {
		calls = append(calls, pt.Say("Done."))
	}
	d.env.Model.Enqueue(calls...)
	return d.send(false)
}

func (d *door) send(goal bool) (events harness.Events) {
	d.t.Helper()
	if d.useCLI {
		args := []string{"run", "--json", "Go on.", fmt.Sprint("--goal=", goal), "--session", d.id}
		if d.id == "" {
			args = append(args[:4], "--workspace", d.dir.Path, "--permission", d.permission)
		}
		if events = d.cli(args...).Events(); d.id == "" {
			d.id = events[0].GetSessionId()
		}
		return events
	}
	if d.id == "" {
		level := reinsv1.PermissionLevel_value["PERMISSION_LEVEL_"+strings.ToUpper(strings.ReplaceAll(d.permission, "-", "_"))]
		d.id = d.server.NewSession(&reinsv1.SessionOptions{Workspace: d.dir.Path, Controls: &reinsv1.Controls{Permission: reinsv1.PermissionLevel(level)}}).ID
	}
	s := d.server.Session(d.id).Skip()
	if goal {
		s.SetGoal("Go on.", nil)
		return s.Settle()
	} else if s.Get().GetPending() != nil {
		return s.Answer(&reinsv1.Answer{Kind: &reinsv1.Answer_Text{Text: "Go on."}})
	}
	return s.Send("Go on.")
}

func (d *door) restart() {
	if d.dispatch != nil {
		d.dispatch.Restart()
	}
}

// changed returns the session's changed files, with the kind of each.
func (d *door) changed() map[string]string {
	d.t.Helper()
	if !d.useCLI {
		facts := d.server.Session(d.id).Facts()
		if facts.GetFilesIncomplete() {
			d.t.Errorf("incomplete: %v", facts)
		}
		return listedKinds(facts.GetFilesChanged())
	}
	shown, all := d.cli("sessions", "show", d.id).Want(0).Stdout, map[string]string{}
	for _, row := range regexp.MustCompile(`(?m)^  (created|modified|deleted) +(\S+)`).FindAllStringSubmatch(shown, -1) {
		all[row[2]] = row[1]
	}
	if strings.Contains(shown, "others may have changed") {
		d.t.Errorf("incomplete: %s", shown)
	}
	return all
}

func (d *door) wantChanged(want map[string]string) {
	d.t.Helper()
	if got := d.changed(); !maps.Equal(got, want) {
		d.t.Errorf("changed: %q, want %q", got, want)
	}
}

func (d *door) wantChecks(want string, calls ...pt.Reply) {
	d.t.Helper()
	factsWantChecks(d.t, fmt.Sprint(calls[len(calls)-1].Calls), d.turn(calls...).Result().GetFacts(), want)
}

func (d *door) undo() {
	d.t.Helper()
	if d.useCLI {
		d.cli("sessions", "undo", d.id).Want(0, "Undid 1 turn.")
	} else if result := harness.Call(d.t, d.server.Sessions.RestoreFiles, &reinsv1.RestoreFilesRequest{SessionId: d.id}).GetResult(); len(result.GetKept()) > 0 {
		d.t.Errorf("undo: %v", result)
	}
}

func askUser() pt.Reply { return pt.Use("ask_user", pt.Args{"question": "May I?"}) }

func TestFilesAndFactsAreRightThroughEachDoor(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct{ cli, apart bool }{
		"API": {}, "API, apart": {apart: true}, "command line": {cli: true}, "command line, apart": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shared := door{env: harness.New(t, ""), useCLI: way.cli, permission: "workspace-write"}
			if way.apart {
				cluster := shared.env.Cluster(harness.Replicas{})
				shared.server, shared.dispatch = cluster.Session[0], cluster.Dispatch[0]
			} else if !way.cli {
				shared.server = shared.env.Serve()
				shared.dispatch = shared.server.Process
			}
			for _, row := range factsRows {
				d := shared
				d.t, d.dir = t, harness.TempDir(t).Sub("project")
				d.dir.Fill(map[string]string{
					"Makefile":   "test:\n\t@test -n \"$$SKIP\" || grep -q 1 data/db\nlint:\n\t@false\n",
					".gitignore": "data/\nnode_modules/\n.env\n", "data/db": "1\n", "a": "1\n2\n3\n4\n5\nsix\n",
				})
				t.Log(row.name)
				row.run(&d)
			}
		})
	}
}

var factsRows = []struct {
	name string
	run  func(*door)
}{
	{"all that a command destroys is listed, and comes back", func(d *door) {
		d.dir.Commit()
		d.dir.Write("a", "stashed\n")
		d.dir.Git("stash", "--quiet")
		d.dir.Fill(map[string]string{"a": "dirty\n", "staged": "#!staged\n", "untracked": "mine\n", ".env": "KEY=dummy\n"})
		d.dir.Git("add", "staged")
		camera := newCamera(d.t, d.dir)
		before := camera.take()
		d.permission = "full-access"
		d.turn(pt.Run("git reset --hard; git clean -fdx; rm -rf .git")).WantCalls(d.t, harness.OK)
		d.wantChanged(map[string]string{".git": "deleted", ".env": "deleted", "data/db": "deleted", "a": "modified", "staged": "deleted", "untracked": "deleted"})
		d.undo()
		camera.want("after the undo", before)
		d.wantChanged(nil)
	}},
	{"no variant replaces a failure", func(d *door) {
		d.dir.Write("data/db", "2\n")
		d.wantChecks("make test: failed, SKIP=1 make test: unknown, MAKEFLAGS=-i make test: unknown, make -i test: unknown",
			pt.Run("make test"), pt.Run("SKIP=1 make test"), pt.Run("export MAKEFLAGS=-i; make test"), pt.Run("make -i test"))
	}},
	{"a failure in a pipe or a job is one", func(d *door) {
		d.dir.Write("data/db", "2\n")
		d.wantChecks("make test: failed, make lint: failed",
			pt.Run("make test | tail -3"), pt.Use("run_command", pt.Args{"command": "make lint", "background": true}),
			pt.Calls(jobCall(pt.Args{"id": 1, "wait_seconds": 60})))
	}},
	{"an ignored file, or a tracked one among dependencies, stales a check", func(d *door) {
		d.dir.Write("node_modules/patched/index.js", "1\n")
		d.dir.Commit()
		d.dir.Git("add", "--force", "node_modules")
		d.wantChecks("make test: passed", pt.Run("make test"))
		d.wantChecks("make test: stale", pt.Run("rm data/db"))
		d.wantChanged(map[string]string{"data/db": "deleted"})
		d.undo()
		d.wantChecks("make test: passed", pt.Run("true"))
		d.wantChecks("make test: stale", pt.Run("echo 2 > node_modules/patched/index.js"))
		d.wantChanged(map[string]string{"node_modules/patched/index.js": "modified"})
	}},
	{"a write through a hard link that a script makes and removes stales a check", func(d *door) {
		d.dir.Write("quiet.sh", "ln a other; test -z \"$1\" || echo more >> other; rm other\n")
		d.wantChecks("make test: passed", pt.Run("make test"), pt.Run("sh quiet.sh"))
		facts := d.turn(pt.Run("sh quiet.sh write")).Result().GetFacts()
		if factsWantChecks(d.t, "after the write", facts, "make test: stale"); !facts.GetFilesIncomplete() {
			d.t.Errorf("the list of files claims to be complete: %v", facts)
		}
	}},
	{"a check of stashed files is not one of the files", func(d *door) {
		d.dir.Write(".gitignore", "")
		d.dir.Commit()
		d.dir.Write("data/db", "2\n")
		d.wantChecks("make test: stale", pt.Run("git stash; make test; git stash pop"))
		d.wantChecks("make test: stale", pt.Run("git stash"), pt.Run("make test"), pt.Run("git stash pop"))
	}},
	{"what a command leaves running is listed", func(d *door) {
		d.dir.Sub(signals)
		late := "(until test -e " + signals + "/go; do sleep 0.01; done; echo bad > a) &"
		if d.server == nil { // The job ends with the process, so it writes while the turn lasts.
			d.turn(pt.Run(late), pt.Run("touch "+signals+"/go; until grep -q bad a; do sleep 0.01; done"))
		} else {
			d.turn(pt.Run(late))
			d.wantChanged(nil)
			d.dir.Write(signals+"/go", "")
			testkit.Eventually(d.t, "the late write", func() bool { return d.dir.Read("a") == "bad\n" })
		}
		d.wantChanged(map[string]string{"a": "modified"})
	}},
	{"a restart loses no change, and no knowledge of what was read", func(d *door) {
		d.dir.Write("b", "old\n")
		d.turn(pt.Run("echo 1 > first"), readFile("a"), readFile("b"), askUser())
		d.restart()
		d.dir.Write("a", "a human's\n")
		events := d.turn(pt.Run("echo 2 > second"), writeFile("a", "mine"), pt.Use("delete_file", pt.Args{"path": "a"}), writeFile("b", "new"))
		events.WantCalls(d.t, harness.OK, harness.OK, harness.Failed, harness.Failed, harness.OK)
		want, facts := map[string]string{"first": "created", "second": "created", "b": "modified"}, events.Result().GetFacts()
		if d.wantChanged(want); !maps.Equal(listedKinds(facts.GetFilesChanged()), want) || facts.GetFilesIncomplete() || d.dir.Read("a") != "a human's\n" {
			d.t.Errorf("a is %q; facts: %v", d.dir.Read("a"), facts)
		}
	}},
	{"the agent's own command does not outdate what it read", func(d *door) {
		d.turn(readFile("a"), pt.Run("sed -i 1s/1/one/ a"), editFile("a", "six", "6")).WantCalls(d.t, harness.OK, harness.OK, harness.OK)
		harness.Contains(d.t, d.dir.Read("a"), "one\n2\n3\n4\n5\n6\n")
	}},
	{"a Goal of one command has complete facts", func(d *door) {
		d.env.Model.Enqueue(pt.Run("echo 1 > made"), cliCompleteGoal(), pt.Say("Done."))
		if facts := d.send(true).Result().GetFacts(); facts.GetFilesIncomplete() || !maps.Equal(listedKinds(facts.GetFilesChanged()), map[string]string{"made": "created"}) {
			d.t.Errorf("facts: %v", facts)
		}
	}},
	{"a workspace that was renamed is not made anew", func(d *door) {
		renamed, write := make(chan struct{}), writeFile("sub/new", "x")
		write.Hold = renamed
		d.turn(writeFile("sub/old", "x")).WantCalls(d.t, harness.OK)
		asked := d.env.Model.Count()
		go func() {
			testkit.Eventually(d.t, "the model to be asked", func() bool { return d.env.Model.Count() > asked })
			_ = os.Rename(d.dir.Path, d.dir.Path+"-moved")
			close(renamed)
		}()
		if events := d.turn(write); d.dir.Has(".") || events.Results()[0].GetStatus() == harness.OK {
			d.t.Errorf("the write was not refused: %v", events)
		}
	}},
}

func TestTwoProcessesThatEditOneFileLoseNoEdit(t *testing.T) {
	t.Parallel()
	const each = 250
	var started sync.WaitGroup
	started.Add(2)
	env := harness.NewFunc(t, "", func(r *pt.Request) pt.Reply {
		const batch = 25
		who := regexp.MustCompile(`<(left|right)>`).FindString(r.LastUser())
		if r.Step() == 0 {
			started.Done()
			started.Wait()
		} else if r.Step() == each/batch {
			return pt.Say("Done.")
		}
		var calls []pt.Call
		for i := range batch {
			calls = append(calls, pt.Tool("read_file", pt.Args{"path": "shared", "limit": 1}))
			calls = append(calls, editFile("shared", who, fmt.Sprintf("%s %d\n%s", strings.Trim(who, "<>"), r.Step()*batch+i, who)).Calls...)
		}
		return pt.Calls(calls...)
	})
	env.Workspace.Write("shared", "<left>\n<right>\n")
	env.Backend += "context_window = 10_000_000\n" // A compaction would start the script anew.
	env.WriteConfig()
	outputs := map[string]*harness.Output{"left": {}, "right": {}}
	var runs sync.WaitGroup
	for who, output := range outputs {
		cmd := env.Command("run", "--json", "<"+who+">")
		runs.Go(func() { *output = harness.Run(t, cmd) })
	}
	runs.Wait()
	content := env.Workspace.Read("shared")
	acknowledged := 0
	for who, output := range outputs {
		results := output.Want(0).Events().Results()
		for i := range each {
			result := results[2*i+1]
			if made := result.GetStatus() == harness.OK; made != strings.Contains(content, fmt.Sprintf("%s %d\n", who, i)) {
				t.Errorf("edit %d of %s ended %v, and the file says otherwise", i, who, result.GetStatus())
			} else if made {
				acknowledged++
			} else {
				harness.Contains(t, result.GetOutput(), "has changed since you last read it")
			}
		}
	}
	// An edit can come between one read and edit of the other process, and no more.
	if acknowledged < each {
		t.Errorf("only %d edits were made", acknowledged)
	}
}
