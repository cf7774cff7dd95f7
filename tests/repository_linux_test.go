package tests

import (
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// inMonorepo makes top a repository, and moves the workspace to its packages/web.
func inMonorepo(env *harness.Env, top harness.Dir) {
	top.Fill(map[string]string{"packages/web/index.js": "web\n", "packages/util/a": "util\n", ".gitignore": "node_modules\n.local\n.config\n"})
	top.Commit()
	top.Write("node_modules/hoisted/index.js", "hoisted\n")
	env.Workspace = top.Sub("packages/web")
}

func TestASessionInASubfolderReadsItsRepositoryAndSaysSo(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Calls(
		pt.Command("git log --oneline -- ../util | wc -l; cat ../../node_modules/hoisted/index.js"),
		pt.Tool("read_file", pt.Args{"path": "../util/a"}),
		pt.Tool("read_git", pt.Args{"operation": "log"}),
		pt.Command("echo more >> index.js && git commit -qam more"),
	), pt.Say("Done."))
	top := env.Workspace
	inMonorepo(env, top)
	env.CLI("run", "Go on.").Want(0, "lies in the repository "+top.Path, "sandbox.enclosing_repository")
	results := env.Model.Last().Results()
	harness.Contains(t, results[0], "1\nhoisted\n")
	harness.Contains(t, results[1], "util")
	harness.Contains(t, results[2], "Test")
	harness.Contains(t, results[3], "Read-only file system")
	if !env.Model.Last().Contains("It lies in the git repository " + top.Path) {
		t.Error("the model is not told of the repository")
	}
}

func TestARepositoryAboveIsHiddenIfTurnedOffOrAtTheHomeFolder(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"off": "[sandbox]\nenclosing_repository = false", "home": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, config)
			inMonorepo(env, map[string]harness.Dir{"off": env.Workspace, "home": env.Home}[name])
			events := callTools(env, env.Serve().NewSession(nil), pt.Command("cat ../util/a"), pt.Command("git log"), pt.Tool("read_file", pt.Args{"path": "../util/a"}))
			events.WantCalls(t, harness.Failed, harness.Failed, harness.Denied)
			if strings.Contains(events.String(), "lies in the repository") {
				t.Errorf("there is a notice: %v", events)
			}
		})
	}
}

func TestAGrantOfTheRepositorysTopLeavesItsConfigAndHooksProtected(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	top := env.Workspace
	inMonorepo(env, top)
	top.Git("config", "core.hooksPath", "tools/hooks")
	s := env.Serve().NewSession(nil)
	env.Model.Enqueue(pt.Calls(askToWrite(top.Path)), pt.Calls(
		pt.Command("echo changed > ../util/a && git commit -qam changed"),
		pt.Tool("write_file", pt.Args{"path": "../util/b", "content": "new"}),
		pt.Command("git config core.fsmonitor ./mine"),
		pt.Command("touch ../../tools/hooks/pre-commit"),
		pt.Tool("write_file", pt.Args{"path": "../../tools/hooks/pre-push", "content": "mine"}),
		pt.Tool("write_file", pt.Args{"path": "../../.git/hooks/pre-push", "content": "mine"}),
	), pt.Say("Done."))
	s.Send("Go on.").WantOutcome(t, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN)
	s.Answer(permitForSession).WantCalls(t, harness.OK, harness.OK, harness.OK, harness.Failed, harness.Failed, harness.Failed, harness.Failed)
	harness.Contains(t, top.Git("show", "HEAD:packages/util/a"), "changed")
	if top.Has("tools/hooks/pre-commit") || top.Has("tools/hooks/pre-push") || strings.Contains(top.Read(".git/config"), "mine") {
		t.Error("the agent left a hook or a setting")
	}
}

func TestATrackedProhibitedFileClosesGitUntilTheUserAllowsItsHistory(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[prohibit]\npaths = ['**/.env']\n")
	env.Workspace.Fill(map[string]string{".env": "dummy-secret\n", "a": "first\n"})
	env.Workspace.Commit()
	show := pt.Tool("read_git", pt.Args{"operation": "show"})
	events := callTools(env, env.Serve().NewSession(nil), pt.Command("git log -p"), pt.Command("git show HEAD:.env"), show)
	results := events.WantCalls(t, harness.Failed, harness.Failed, harness.OK)
	harness.Contains(t, results[0].GetOutput(), "sandbox.show_prohibited_history")
	harness.Contains(t, results[2].GetOutput(), "+first")
	notices := harness.All(events, (*reinsv1.Event).GetNotice)
	if len(notices) != 1 || env.Model.Last().Contains("dummy-secret") {
		t.Fatalf("want one notice and no secret: %v", events)
	}
	harness.Contains(t, notices[0].GetText(), `".env"`, "sandbox.show_prohibited_history = true")

	env.Config += "[sandbox]\nshow_prohibited_history = true\n"
	env.Model.Enqueue(pt.Calls(pt.Command("echo second > a && git stash && git stash pop && git add -A && git commit -m second"), show), pt.Say("Done."))
	env.CLI("run", "--data-dir", env.Home.Join("other"), "Go on.").Want(0)
	harness.Contains(t, env.Model.Last().LastResult(), "+second")
	if got := env.Workspace.Git("status", "--short") + env.Workspace.Read(".env"); strings.TrimSpace(got) != "dummy-secret" {
		t.Errorf("the user finds %q", got)
	}
}
