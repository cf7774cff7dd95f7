package dispatch_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/names"
)

func listChecks(checks []*reinsv1.Check) string {
	var all []string
	for _, c := range checks {
		all = append(all, names.Of(c.GetStatus())+" "+c.GetCommand())
	}
	return strings.Join(all, "; ")
}

// checksDesk has a workspace with files, and a folder "fake" in which program always succeeds.
func checksDesk(t *testing.T, program string, files map[string]string) *desk {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testkit.Missing(t, program)
	}
	d := newDesk(t, "")
	d.needsSandbox()
	files["fake/"+program] = "#!/bin/sh\n"
	for name, content := range files {
		d.must(os.MkdirAll(filepath.Dir(filepath.Join(d.workspace, name)), 0o755))
		d.must(os.WriteFile(filepath.Join(d.workspace, name), []byte(content), 0o755))
	}
	return d
}

func (d *desk) checksOf(command string) string {
	return listChecks(d.call("run_command", fields{"command": command}).GetChecks())
}

const checksMakefile = "RUN ?= false\ntest:\n\t@test -n \"$(SKIP)\" || $(RUN)\nlint:\n\t@true\n"

func TestACheckIsRecordedWithItsOwnStatusAndIdentity(t *testing.T) {
	t.Parallel()
	d := checksDesk(t, "make", map[string]string{"Makefile": checksMakefile, "api/Makefile": "test:\n\t@true\n", "vars": "export TOKEN=hunter2hunter2\n"})
	for command, want := range map[string]string{
		"make test 2>&1 | tail -3":                  "failed make test",
		"make lint && make test || true":            "passed make lint; failed make test",
		"make test && make lint":                    "failed make test",
		"set -e; make test; make lint":              "failed make test",
		"make test & wait; ! make lint":             "failed make test; passed make lint",
		"for t in lint test; do make $t; done":      "passed make lint; failed make test",
		"(cd api; make test); timeout 60 make test": "passed cd api && make test; failed make test",
		"export A=1; B=2 env C=3 make lint":         "passed A=1 B=2 C=3 make lint",
		"make -j$(echo 2) lint":                     "passed make -j2 lint",
		"bash -c 'cd api && make test'":             "passed bash -c 'cd api && make test'",
		"SKIP=1 make test":                          "unknown SKIP=1 make test",
		"export MAKEFLAGS=-i; make test":            "unknown MAKEFLAGS=-i make test",
		"echo `make test`":                          "unknown make test # not observed",
	} {
		if got := d.checksOf(command); got != want {
			t.Errorf("%s: %q, want %q", command, got, want)
		}
	}
	if got := d.checksOf(". ./vars; make lint X=$TOKEN"); !strings.Contains(got, "passed make lint 'X=$TOKEN' # with TOKEN") || strings.Contains(got, "hunter2") {
		t.Errorf("with a secret: %q", got)
	}
}

func TestNoSpellingOfAFailingTestPasses(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		program, failing, passing string
		files                     map[string]string
		spellings                 []string
	}{
		{"make", "make test", "make lint", map[string]string{"Makefile": checksMakefile, "shadow": "make() { :; }\n", "excuse": "trap 'exit 0' EXIT\n"}, []string{
			"make -i test", "make -ki test", "make --ign test", "make -n test", "make --recon test", "make -v test", "make -o test test", "make test SKIP=1",
			"make test RUN=true", "RUN=: make test", "make test SHELL=/bin/true", "make --eval=.IGNORE: test", "MAKEFLAGS=i make test", "env GNUMAKEFLAGS=-n make test",
			"MAKEFLAGS=$(echo i) make test", "make $(echo -i) test", "make() { :; }; make test", ". ./shadow; make test", ". ./excuse; make test",
			"shopt -s expand_aliases; alias make=true\nmake test", "hash -p /bin/true make; make test", "fake/make test", "env PATH=fake make test",
			"bash -c 'make test; true'", "sh -c 'export MAKEFLAGS=-i; make test'", "sh -c 'PATH=fake; make test'", "echo 'test:' | make -f - test",
			`make test; printf "x $$ e 0\0" >&$((40+7))`, "touch test; make test",
		}},
		{"go", "go test", "go test -run Good", map[string]string{
			"go.mod": "module m\n", "m_test.go": "package m\nimport \"testing\"\nfunc TestGood(*testing.T) {}\nfunc TestBad(t *testing.T) { t.Fail() }\n",
		}, []string{
			"go test -run Nope", "go test -run Nope | tail -1", "go test -run Nope ./... | tail -1", "go test -run Nope >/dev/null; echo 'ok m 0.1s'", "go test -skip Bad", "go test -exec true", "go test -count=0", "GOFLAGS=-run=Nope go test",
		}},
		{"npm", "npm test", "npm run lint", map[string]string{"package.json": `{"scripts": {"test": "false", "lint": "true"}}`}, []string{
			"npm run test:none --if-present", "npm test --script-shell=true", "npm_config_script_shell=true npm test", "npm test -v",
		}},
		{"pytest", "pytest", "pytest -k good", map[string]string{"test_a.py": "def test_good(): pass\ndef test_bad(): assert False\n"}, []string{
			"pytest --collect-only", "pytest --setup-plan", "pytest -k 'not bad'", "PYTEST_ADDOPTS=--co pytest", "pytest -o addopts=--co",
		}},
		{"cargo", "cargo test", "cargo test good", map[string]string{
			"Cargo.toml": "[package]\nname = \"m\"\nversion = \"0.1.0\"\n[lib]\ndoctest = false\n", "src/lib.rs": "#[test] fn good() {}\n#[test] fn bad() { panic!() }\n",
		}, []string{"cargo test --no-run", "cargo test nope", "cargo test -- --skip bad", "cargo test -- --ignored", "cargo test -- --list"}},
	} {
		t.Run(c.program, func(t *testing.T) {
			t.Parallel()
			d := checksDesk(t, c.program, c.files)
			if c.program == "go" { // The host's build cache saves compiling the standard library.
				d.fullAccess()
			}
			for command, want := range map[string]string{c.failing + " | tail -3": "failed " + c.failing, c.passing: "passed " + c.passing} {
				if got := d.checksOf(command); got != want {
					t.Errorf("%s: %q, want %q", command, got, want)
				}
			}
			for _, command := range append([]string{"PATH=$PWD/fake:$PATH " + c.failing}, c.spellings...) {
				result := d.call("run_command", fields{"command": command})
				if got := listChecks(result.GetChecks()); result.GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK || strings.Contains(got, "passed") {
					t.Errorf("%s: %q, after %s", command, got, result.GetOutput())
				}
			}
		})
	}
}

func TestAProjectsSettingsPassNoTestThatDidNotRun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		program, command, file, harmless, skipping string
		files                                      map[string]string
	}{
		{"npm", "npm test --prefix web", "web/.npmrc", "script-shell=/bin/bash", "script-shell=/bin/true", map[string]string{"web/package.json": `{"scripts": {"test": "true"}}`}},
		{"pytest", "pytest", "pytest.ini", "[pytest]\naddopts = -qq", "[pytest]\naddopts = --co", map[string]string{"test_a.py": "def test_good(): pass\n"}},
		{"cargo", "cargo test", ".cargo/config.toml", "[target.'cfg(unix)']\nrunner = 'env'", "[target.'cfg(unix)']\nrunner = 'true'", map[string]string{
			"Cargo.toml": "[package]\nname = \"m\"\nversion = \"0.1.0\"\n[lib]\ndoctest = false\n", "src/lib.rs": "#[test] fn good() {}\n",
		}},
	} {
		t.Run(c.program, func(t *testing.T) {
			t.Parallel()
			c.files[c.file] = ""
			d := checksDesk(t, c.program, c.files)
			for settings, want := range map[string]string{c.harmless: "passed ", c.skipping: "unknown "} {
				d.must(os.WriteFile(filepath.Join(d.workspace, c.file), []byte(settings+"\n"), 0o644))
				if got := d.checksOf(c.command); got != want+c.command {
					t.Errorf("with %q: %q", settings, got)
				}
			}
		})
	}
}

func TestALongLoopOfChecksKeepsItsFailure(t *testing.T) {
	t.Parallel()
	d := checksDesk(t, "make", map[string]string{"Makefile": checksMakefile})
	if got := d.checksOf("make test; for i in {1..70}; do make lint N=$i; done"); !strings.HasPrefix(got, "failed make test; ") || !strings.HasSuffix(got, "passed make lint N=70") {
		t.Errorf("recorded %q", got)
	}
}

func TestAJobsCheckIsToldOnceAndNeverReplacesALaterRun(t *testing.T) {
	t.Parallel()
	d := checksDesk(t, "make", map[string]string{"Makefile": "lint:\n\t@false\n"})
	job := fields{"command": "until test -e go; do sleep 0.01; done; rm go; make lint | cat", "background": true}
	for id, want := range []string{"failed make lint", ""} {
		d.call("run_command", job)
		if want == "" {
			d.checksOf("make lint")
		}
		d.must(os.WriteFile(filepath.Join(d.workspace, "go"), nil, 0o644))
		if got := listChecks(d.call("job", fields{"id": id + 1, "wait_seconds": 60}).GetEarlierChecks()); got != want {
			t.Errorf("job %d: %q, want %q", id+1, got, want)
		}
	}
	survey, err := d.service.Survey(t.Context(), &internalv1.SurveyRequest{Scope: d.authority.GetScope()})
	if d.must(err); len(survey.GetChecks()) > 0 {
		t.Errorf("told again: %v", survey.GetChecks())
	}
}

func TestTwoServicesThatEditOneFileLoseNoAcknowledgedEdit(t *testing.T) {
	t.Parallel()
	a, b := newDesk(t, ""), newDesk(t, "")
	b.workspace = a.workspace
	b.turn(&reinsv1.Controls{})
	path := filepath.Join(a.workspace, "list")
	a.must(os.WriteFile(path, []byte("END\n"), 0o644))
	var wg sync.WaitGroup
	var acknowledged [2]int
	for i, d := range []*desk{a, b} {
		wg.Go(func() {
			for range 250 {
				d.call("read_file", fields{"path": "list"})
				if d.call("edit_file", fields{"path": "list", "old_text": "END", "new_text": "x\nEND"}).GetStatus() == reinsv1.CallStatus_CALL_STATUS_OK {
					acknowledged[i]++
				}
			}
		})
	}
	wg.Wait()
	content, err := os.ReadFile(path)
	a.must(err)
	if kept := strings.Count(string(content), "x"); kept == 0 || kept != acknowledged[0]+acknowledged[1] {
		t.Errorf("%d edits kept of %v", kept, acknowledged)
	}
}

func TestAWriteDoesNotRecreateARenamedWorkspace(t *testing.T) {
	t.Parallel()
	d, write := newDesk(t, ""), fields{"path": "a/b", "content": "x"}
	if result := d.call("write_file", write); result.GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK {
		t.Fatal(result)
	}
	d.must(os.Rename(d.workspace, d.workspace+"-moved"))
	result := d.call("write_file", write)
	if _, err := os.Stat(d.workspace); err == nil || !strings.Contains(result.GetOutput(), "moved or deleted") {
		t.Errorf("%v; the old path: %v", result, err)
	}
}
