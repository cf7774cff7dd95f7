package dispatch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// instructed wants each file as "path=text;" or "path!problem;".
func (d *desk) instructed(situation, want string) {
	d.t.Helper()
	resp, err := d.service.ReadInstructions(d.t.Context(), &internalv1.ReadInstructionsRequest{Authority: d.authority, MaxBytes: 100})
	d.must(err)
	var got string
	for _, file := range resp.GetFiles() {
		if file.GetProblem() != "" {
			got += file.GetPath() + "!" + file.GetProblem() + file.GetText() + ";"
		} else {
			got += file.GetPath() + "=" + file.GetText() + ";"
		}
	}
	if got != want {
		d.t.Errorf("%s: %q, want %q", situation, got, want)
	}
}

func TestInstructionsAreReadOnlyWhereTheyMayBe(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.instructed("no file", "")
	d.write("CLAUDE.md", "\xff\xfeH\x00i\x00")
	d.instructed("the other name, in UTF-16", "CLAUDE.md=Hi;")
	d.write("agents.md", "\uFEFFBe\r\nbrief.\r\n")
	d.instructed("another case", "agents.md=Be\nbrief.;")
	d.must(os.Rename(d.path("agents.md"), d.path("notes")))
	d.link("AGENTS.md", "notes")
	d.instructed("a link inside", "AGENTS.md=Be\nbrief.;")
	for _, rules := range []*reinsv1.Prohibitions{{Paths: []string{"notes"}}, {Paths: []string{"AGENTS.md"}}, {Tools: []string{"read_file"}}} {
		d.turn(&reinsv1.Controls{Prohibitions: rules})
		d.instructed(rules.String(), "AGENTS.md!the session may not read it;")
	}

	d.fullAccess()
	d.write("notes", strings.Repeat("é", 1<<20))
	d.instructed("a huge file", "AGENTS.md="+strings.Repeat("é", 50)+"\n[AGENTS.md is cut off here. Read the file for the rest.];")
	d.write("notes", "H\x00i\x00")
	d.instructed("UTF-16 with no mark", "AGENTS.md!it holds NUL bytes; save it as UTF-8;")
	outside := filepath.Join(t.TempDir(), "notes")
	d.write(outside, "secret")
	d.must(os.Remove(d.path("notes")))
	d.instructed("a dangling link", "AGENTS.md!it is a link to nothing;")
	d.link("notes", outside)
	d.instructed("a link that leaves the workspace", "AGENTS.md!it leads out of the project;")

	d.server.Stop()
	d.must(os.Remove(d.path("AGENTS.md")))
	if resp, err := d.service.ReadInstructions(t.Context(), &internalv1.ReadInstructionsRequest{Authority: d.authority}); err == nil {
		t.Errorf("policy's silence passed for a refusal: %v", resp)
	}
}

func TestAnImportBringsInOnlyMarkdownOfTheProjectThatMayBeRead(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "[prohibit]\npaths = [\"closed.md\"]\n")
	outside := filepath.Join(t.TempDir(), "notes.md")
	d.write(outside, "secret", "closed.md", "secret", ".env", "secret", "code.md", "secret", "docs/a.md", "@b.md", "docs/b.md", "@../CLAUDE.md")
	d.link("out.md", outside)
	d.fullAccess()
	for text, want := range map[string]string{
		"See @docs/a.md.":                  "docs/a.md=@b.md;docs/b.md=@../CLAUDE.md;",
		"@closed.md @out.md":               "closed.md!the session may not read it;out.md!it leads out of the project;",
		"@.env @none.md a@code.md":         "",
		"`x @code.md`\n```\n@code.md\n```": "",
		"@../none.md":                      "../none.md!it leads out of the project;",
	} {
		d.write("CLAUDE.md", text)
		d.instructed(text, "CLAUDE.md="+text+";"+want)
	}
}

func TestOnlySoManyImportsAreLookedFor(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	for before, want := range map[string]int{strings.Repeat("@none.md ", 255): 2, strings.Repeat("@none.md ", 256): 1, "@/" + strings.Repeat("x/", 1000) + "y.md ": 2} {
		d.write("CLAUDE.md", before+"@a.md", "a.md", "x")
		resp, err := d.service.ReadInstructions(t.Context(), &internalv1.ReadInstructionsRequest{Authority: d.authority, MaxBytes: 100})
		if err != nil || len(resp.GetFiles()) != want {
			t.Errorf("after %d bytes: %.200v, %v", len(before), resp.String(), err)
		}
	}
}

func TestACallReportsTheFoldersWithInstructionsThatItTouches(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "[prohibit]\npaths = [\"**/.env\"]\n")
	d.needsSandbox()
	d.write("AGENTS.md", "x", "a/AGENTS.md", "x", "a/b/c/CLAUDE.md", "x", "a/b/c/f", "x\n", "my dir/AGENTS.md", "x", "docs/agents.md", "x",
		"node_modules/p/AGENTS.md", "x", "make.sh", "echo > 'my dir/made'")
	for _, c := range []struct {
		tool string
		args fields
		want string
	}{
		{"read_file", fields{"path": "a/b/c/f"}, "[a a/b/c]"},
		{"list_dir", fields{"path": "a"}, "[a]"},
		{"write_file", fields{"path": "a/new/f", "content": ""}, "[a]"},
		{"apply_patch", patchOf("Add File: my dir/n\n+x", "Add File: a/n\n+x"), "[my dir a]"},
		{"grep", fields{"pattern": "x"}, "[]"},
		{"read_file", fields{"path": "a/.env"}, "[]"},
		{"read_file", fields{"path": "docs/agents.md"}, "[]"},
		{"read_file", fields{"path": "node_modules/p/AGENTS.md"}, "[]"},
		{"run_command", fields{"command": "cd a/b && cat c/*"}, "[a a/b/c]"},
		{"run_command", fields{"command": `ls --hide="my dir"; false`}, "[my dir]"},
		{"run_command", fields{"command": "sh make.sh"}, "[my dir]"},
		{"run_command", fields{"command": "cat <<E\na/b\nE"}, "[]"},
	} {
		resp, err := d.service.Execute(t.Context(), d.request(c.tool, c.args))
		if got := fmt.Sprint(resp.GetInstructionFolders()); got != c.want || err != nil {
			t.Errorf("%s %v: %s, %v; want %s", c.tool, c.args, got, err, c.want)
		}
	}
}
