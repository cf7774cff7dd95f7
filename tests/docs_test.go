package tests

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

const docsAddress = "127.0.0.1:7070"

func docsRead(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Root(), name))
	harness.Must(t, err)
	return string(text)
}

// docsBlocks returns a page's code blocks of one language.
func docsBlocks(t *testing.T, page, language string) (blocks []string) {
	t.Helper()
	for _, block := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(docsRead(t, page), -1) {
		blocks = append(blocks, block[1])
	}
	if blocks == nil {
		t.Fatalf("%s has no %s block", page, language)
	}
	return blocks
}

// docsCode is docsBlocks as one text.
func docsCode(t *testing.T, page, language string) string {
	t.Helper()
	return strings.Join(docsBlocks(t, page, language), "")
}

// docsEnv is a project with a failing test, and a model that can do what the docs ask of it.
func docsEnv(t *testing.T) *harness.Env {
	project := harness.MakeProject()
	env := harness.NewFunc(t, "", func(r *providertest.Request) providertest.Reply {
		var steps []providertest.Reply
		switch prompt := r.LastUser(); {
		case strings.Contains(prompt, "Is the change safe?"):
			steps = []providertest.Reply{providertest.Say(`{"safe":true}`)}
		case strings.Contains(prompt, "update_goal") && strings.Contains(strings.ToLower(prompt), "objective"):
			steps = []providertest.Reply{providertest.Run(project.Test), cliCompleteGoal()}
		case strings.Contains(strings.ToLower(prompt), "failing test"):
			steps = project.Repair()
		case strings.Contains(prompt, "File a ticket"):
			steps = []providertest.Reply{providertest.Use("use_capability", `{"name":"file_ticket","arguments":{"title":"bug"}}`)}
		case strings.Contains(prompt, "Write hello.txt"):
			steps = []providertest.Reply{writeFile("hello.txt", "hello\n")}
		case strings.Contains(prompt, "approved"):
			steps = []providertest.Reply{writeFile("NOTES.md", "hello\n")}
		}
		if r.Step() < len(steps) {
			return steps[r.Step()]
		}
		return providertest.Say("Done.")
	})
	env.Workspace.Fill(project.Files)
	return env
}

// docsRun runs a page's shell commands against a server that it starts.
func docsRun(t *testing.T, env *harness.Env, script string) harness.Output {
	t.Helper()
	return docsShell(t, env, strings.ReplaceAll(script, docsAddress, env.Serve().Addr))
}

// docsShell runs shell commands in the workspace, and stops at the first that fails.
func docsShell(t *testing.T, env *harness.Env, script string) harness.Output {
	t.Helper()
	env.WriteConfig()
	bin := harness.TempDir(t)
	harness.Must(t, os.Symlink(harness.Binary(t), bin.Join("reins")))
	for _, name := range []string{"grpcurl", "buf", "curl", "jq"} {
		if regexp.MustCompile(`\b` + name + ` `).MatchString(script) {
			harness.Must(t, os.Symlink(harness.Program(t, name), bin.Join(name)))
		}
	}
	cmd := exec.Command(harness.Program(t, "bash"), "-euo", "pipefail", "-c", `PATH="$0:$PATH"`+"\n"+script, bin.Path)
	cmd.Dir, cmd.Env = env.Workspace.Path, env.Vars
	return harness.Run(t, cmd)
}

func TestTheCookbooksCommandsWork(t *testing.T) {
	t.Parallel()
	env := docsEnv(t)

	docsRun(t, env, docsCode(t, "docs/cookbook.md", "sh")).Want(0,
		"SERVING", "rpc Run", "Fixed.", "PERMISSION_LEVEL_READ_ONLY", "MODE_DEV", `"text": "Say hello"`, `"firstSeq"`, "LAYER_PLAN_GATE", "GOAL_PHASE_COMPLETE", "CHECK_STATUS_PASSED",
		`{\"safe\":true}`, "+hello", "FORBIDDEN", "refused, as it should be", "revokedAt")

	harness.Contains(t, env.Workspace.Read("NOTES.md"), "hello")
}

func TestTheCommandsForHTTPWork(t *testing.T) {
	t.Parallel()
	docsRun(t, docsEnv(t), docsCode(t, "docs/http.md", "sh")).Want(0, "{}", "Fixed.", "CHECK_STATUS_PASSED")
}

func TestTheREADMEsCommandsWork(t *testing.T) {
	t.Parallel()
	// These get and build Reins.
	setUp := regexp.MustCompile(`(?m)^(git clone|cd|make|go install|export)\b.*$`)
	script := setUp.ReplaceAllString(docsCode(t, "README.md", "sh"), "")

	docsRun(t, docsEnv(t), script).Want(0, "OUTCOME_COMPLETED", "CHECK_STATUS_PASSED")
}

func TestAnOutsideModuleUsesTheClientAndBuildsNoneOfTheServer(t *testing.T) {
	t.Parallel()
	const module = "github.com/reins/reins"
	env := docsEnv(t)
	srv := env.Serve()
	outside := harness.TempDir(t)
	// Starting from this module's requirements keeps the test off the network.
	requirements := strings.Replace(docsRead(t, "go.mod"), module, "example.com/outside", 1)
	outside.Fill(map[string]string{
		"go.mod":  fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", requirements, module, harness.Root()),
		"go.sum":  docsRead(t, "go.sum"),
		"main.go": strings.ReplaceAll(docsCode(t, "docs/cookbook.md", "go"), docsAddress, srv.Addr),
	})
	goTool := func(args ...string) harness.Output {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = outside.Path, append(os.Environ(), "GOWORK=off", "REINS_API_KEY="+srv.Key)
		return harness.Run(t, cmd)
	}

	goTool("run", ".", env.Workspace.Path).Want(0, "OUTCOME_COMPLETED Fixed.")

	allowed := regexp.MustCompile(`^(example\.com/outside|` + module + `/(client|gen/.*)|google\.golang\.org/.*|golang\.org/x/.*)$`)
	for pkg := range strings.FieldsSeq(goTool("list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Want(0, "/client").Stdout) {
		if !allowed.MatchString(pkg) {
			t.Errorf("the client pulls in %s", pkg)
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	root := os.DirFS(harness.Root())
	pages, err := fs.Glob(root, "docs/*.md")
	harness.Must(t, err)
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	for _, page := range append(pages, "README.md", "CONTRIBUTING.md", "CHANGELOG.md") {
		for _, m := range link.FindAllStringSubmatch(docsRead(t, page), -1) {
			target, anchor := filepath.Join(filepath.Dir(page), cmp.Or(m[1], filepath.Base(page))), m[2]
			heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(regexp.QuoteMeta(anchor), "-", `\W+`) + `$`)
			if _, err := fs.Stat(root, target); err != nil || anchor != "" && !heading.MatchString(docsRead(t, target)) {
				t.Errorf("%s has a broken link: %s", page, m[0])
			}
		}
	}
}
