package tests

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/certtest"
	"github.com/reins/reins/internal/gittest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// guideEdit replaces a text that the guide must have, such as an address that no test may reach.
func guideEdit(t *testing.T, text, old, replacement string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("the guide no longer has %q", old)
	}
	return strings.ReplaceAll(text, old, replacement)
}

func TestTheGuideToTheTerminalGoesAsItSays(t *testing.T) {
	t.Parallel()
	const page = "docs/guide-terminal.md"
	env := docsEnv(t)
	docsCommit(t, env)
	var typed string
	var shown []string
	for line := range strings.Lines(docsCode(t, page, "text")) {
		if input, ok := strings.CutPrefix(line, "› "); ok {
			typed += input
		} else {
			shown = append(shown, line)
		}
	}
	script := guideEdit(t, docsCode(t, page, "sh"), "reins chat\n", "reins chat <<'TYPED'\n"+typed+"TYPED\n")

	out := docsShell(t, env, script).Want(0, shown...)

	out.Want(0, "+echo $(($1 + $2))", " M add.sh", "Undid 1 turn", "Denied by permission", "Goal complete")
	harness.Contains(t, env.Workspace.Read("add.sh"), harness.MakeProject().Fix)
	harness.Contains(t, env.Workspace.Read("NOTES.md"), "hello")
	if last := env.Model.Last(); !last.Contains("Sum up") || !last.Contains("Fix the failing test") {
		t.Error("the script did not go on with the chat's session")
	}
}

func TestTheGuidesBotPushesARepairAndNotAClaim(t *testing.T) {
	t.Parallel()
	const page = "docs/guide-bot.md"
	project := harness.MakeProject()
	run := func(t *testing.T, token string, replies ...pt.Reply) (harness.Output, *gittest.Server) {
		origin := gittest.Start(t, project.Files)
		config := guideEdit(t, docsCode(t, page, "toml"), "network = {", `network = { allow_private = ["127.0.0.1"],`)
		env := harness.New(t, config, replies...)
		env.Vars = append(env.Vars, "REPO="+origin.URL, "GIT_TOKEN="+token)
		return docsRun(t, env, docsCode(t, page, "sh")), origin
	}
	claim := pt.Say("All tests pass.")

	t.Run("a repair", func(t *testing.T) {
		t.Parallel()
		out, origin := run(t, gittest.Token, append(project.Repair()[:3], cliCompleteGoal(), claim)...)
		out.Want(0, `"add.sh"`, origin.Git("rev-parse", "bot/fix"))
		harness.Contains(t, origin.Git("show", "bot/fix:"+project.Source), project.Fix)
	})
	t.Run("a claim", func(t *testing.T) {
		t.Parallel()
		// Another check passes, which must not be taken for the tests.
		out, origin := run(t, gittest.Token, pt.Run("printf 'lint:\\n\\ttrue\\n' >>Makefile"), pt.Run("make lint"), cliCompleteGoal(), claim)
		out.Want(0, "All tests pass.", "nothing was pushed")
		if branches := origin.Git("branch", "--list", "bot/*"); branches != "" {
			t.Errorf("the model's word was enough to push %s", branches)
		}
	})
	t.Run("a question", func(t *testing.T) {
		t.Parallel()
		out, _ := run(t, gittest.Token, pt.Use("ask_user", pt.Args{"question": "Which test?"}))
		out.Want(3, "OUTCOME_NEEDS_HUMAN", "Which test?", "See the session ses_")
	})
	t.Run("an error", func(t *testing.T) {
		t.Parallel()
		out, _ := run(t, "wrong")
		out.Want(5, "jq: error", "credential")
	})
}

func TestTheGuideForTeamsLeadsToAServerThatKeepsThemApart(t *testing.T) {
	t.Parallel()
	const page = "docs/guide-teams.md"
	env := docsEnv(t)
	docsCommit(t, env)
	env.Backend, env.Vars = "", append(env.Vars, "ANTHROPIC_API_KEY=dummy")
	var listener string
	for _, block := range docsBlocks(t, page, "toml") {
		switch file := regexp.MustCompile(`^# ~/(.*)`).FindStringSubmatch(block); {
		case file == nil:
			listener = block
		case path.Base(file[1]) == "reins.toml":
			env.Config = guideEdit(t, block, `api = "anthropic"`, fmt.Sprintf("api = \"anthropic\"\nbase_url = %q", env.Model.BaseURL(pt.Anthropic)))
		default:
			env.Home.Write(file[1], block)
		}
	}
	blocks := docsBlocks(t, page, "sh")
	last := len(blocks) - 1
	srv := env.Serve()

	docsShell(t, env, strings.ReplaceAll(strings.Join(blocks[:last], ""), docsAddress, srv.Addr)).Want(0,
		"is valid", "Fixed.", "+echo $(($1 + $2))", "hidden, as it should be", "claude-opus-5-5", "laptop", "payments")

	env.Vars = append(env.Vars, "LEAD="+srv.As("payments", reinsv1.Role_ROLE_ADMIN).Key)
	srv.Drain()
	ca := certtest.NewCA(t)
	issued := ca.Issue("reins.example.com")
	for from, to := range map[string]string{issued.Cert: env.Home.Join(".config/reins/api.crt"), issued.Key: env.Home.Join(".config/reins/api.key"), ca.File: env.Workspace.Join("ca.crt")} {
		harness.Must(t, os.Rename(from, to))
	}
	env.Config += listener
	secure := env.Process("serve") // Its --listen keeps it on loopback.
	secure.Launch()
	testkit.Eventually(t, "the server to listen", func() bool { return strings.Contains(secure.Log(), "msg=serving") })

	docsShell(t, env, guideEdit(t, blocks[last], "reins.example.com:7070", secure.Addr)).Want(0, "Fix the failing test")
}

// docsCommit makes the workspace a repository with one commit.
func docsCommit(t *testing.T, env *harness.Env) {
	for _, command := range []string{"init --quiet", "add --all", "commit --quiet --message Start"} {
		gittest.Git(t, env.Workspace.Path, strings.Fields(command)...)
	}
}
