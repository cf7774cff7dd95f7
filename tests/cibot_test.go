package tests

import (
	"os/exec"
	"sync/atomic"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// ciBot builds the example, and returns a way to run it as the tenant "ci".
func ciBot(env *harness.Env, srv *harness.Server, origin *gittest.Server) func(flags ...string) harness.Output {
	bot := env.Home.Join("ci-bot")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", bot, "./examples/ci-bot")
	build.Dir = harness.Root()
	harness.Run(env.T, build).Want(0)
	key := srv.As("ci", reinsv1.Role_ROLE_MEMBER).Key
	return func(flags ...string) harness.Output {
		cmd := exec.Command(bot, append(flags, "-server", srv.Addr, "-repo", origin.URL)...)
		cmd.Env = []string{"REINS_API_KEY=" + key, "GIT_TOKEN=" + gittest.Token}
		return harness.Run(env.T, cmd)
	}
}

func TestTheExampleBotPushesOnlyARepairThatPassedItsCheck(t *testing.T) {
	t.Parallel()
	project := harness.MakeProject()
	origin := gittest.Start(t, project.Files)
	env := harness.New(t, "[tenants.ci.network]\nallow_private = [\"127.0.0.1\"]")
	srv := env.Serve()
	bot := ciBot(env, srv, origin)
	run := func(replies ...providertest.Reply) harness.Output {
		env.Model.Enqueue(append(replies, cliCompleteGoal(), providertest.Say("All tests pass."))...)
		return bot("-check", project.Test)
	}
	repair := project.Repair()[:4:4]

	run(providertest.Run(project.Test)).Want(1, "nothing was pushed")
	run(append(repair, writeFile("after-the-check.txt", "hello\n"))...).Want(1, "nothing was pushed")
	if branches := origin.Git("branch", "--list", "ci-bot/*"); branches != "" {
		t.Fatalf("the model's word was enough to push %s", branches)
	}

	run(repair...).Want(0, "pushed")
	harness.Contains(t, origin.Git("show", "ci-bot/fix:"+project.Source), project.Fix)
}

func TestTheExampleBotMakesThreeAttemptsAtOnceAndPushesTheOneThatPasses(t *testing.T) {
	t.Parallel()
	origin := gittest.Start(t, map[string]string{".gitignore": "deps\n", "answer": "none\n", "Makefile": "test:\n\tdeps/bin/judge\n"})
	var begun atomic.Int32
	together := make(chan struct{})
	env := harness.NewFunc(t, "[tenants.ci.network]\nallow_private = [\"127.0.0.1\"]", func(r *providertest.Request) providertest.Reply {
		if step := r.Step(); step > 0 {
			return []providertest.Reply{providertest.Run("make test"), cliCompleteGoal(), providertest.Say("All tests pass.")}[min(step, 3)-1]
		}
		// No attempt goes on until all three have begun.
		attempt := begun.Add(1)
		if attempt == 3 {
			close(together)
		}
		select {
		case <-together:
		case <-r.Gone:
		}
		return providertest.Run("echo " + []string{"wrong", "right", "worse"}[(attempt-1)%3] + " > answer")
	})
	srv := env.Serve()
	// Like a virtual environment's launchers, the judge names the folder in which it was installed.
	install := `mkdir -p deps/bin && printf '#!/bin/sh\ngrep right %s/answer\n' "$PWD" > deps/bin/judge && chmod +x deps/bin/judge`
	ciBot(env, srv, origin)("-check", "make test", "-prepare", install, "-attempts", "3").Want(0, "pushed")
	if got := origin.Git("diff", "--name-only", "trunk", "ci-bot/fix") + " " + origin.Git("show", "ci-bot/fix:answer"); got != "answer right" {
		t.Errorf("the branch has %q", got)
	}
}
