package tests

import (
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func cliWantRows(t *testing.T, out harness.Output, patterns ...string) {
	t.Helper()
	rows := strings.Split(strings.TrimSpace(out.Want(0).Stdout), "\n")[1:]
	if len(rows) != len(patterns) {
		t.Fatalf("want %d rows\n%s", len(patterns), out)
	}
	for i, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(rows[i]) {
			t.Fatalf("row %d does not match %s\n%s", i+1, pattern, out)
		}
	}
}

func TestTurnsAreListedUnderTheNumbersThatForkTakes(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("One."), providertest.Fail(401, "bad key"), providertest.Say("Not yet."), cliAsk("Which?"))
	env.CLI("run", "First\x1b[2J\n"+strings.Repeat("long ", 100)).Want(0)
	env.CLI("run", "-c", "Second").Want(1)
	env.CLI("run", "-c", "--goal", "--max-rounds", "1", "Do it").Want(3)
	env.CLI("run", "-c", "Fourth").Want(3)
	id := cliLatestSession(t, env)

	cliWantRows(t, env.CLI("sessions", "turns", id),
		`^1 +completed .* tokens +First␛\[2J ⏎ long .{0,60}…$`, `^2 +failed .* Second$`, `^3 +completed .* \(round 1\)$`, `^4 +needs-human .* Fourth$`)
	var turn reinsv1.Turn
	first, _, _ := strings.Cut(env.CLI("sessions", "turns", "--json", id).Want(0).Stdout, "\n")
	if harness.Must(t, protojson.Unmarshal([]byte(first), &turn)); turn.GetFinalText() != "One." {
		t.Errorf("the first turn is %v", &turn)
	}

	fork := strings.TrimSpace(env.CLI("sessions", "fork", "--turn", "2", id).Want(0).Stdout)
	cliWantRows(t, env.CLI("sessions", "turns", fork), "First", "Second")
	env.CLI("sessions", "fork", "--turn", "4", id).Want(2, "has finished 3 turns")
	env.CLI("sessions", "fork", "--turn", "0", id).Want(2, "has finished 3 turns")
	env.CLI("sessions", "turns", "nope").Want(2, "nope")
}

func TestSessionsAreFoundByOutcomeAndByWhyTheirGoalStopped(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("Fine."), providertest.Fail(401, "bad key"), providertest.Say("Not yet."))
	env.CLI("run", "--label", "is=fine", "Hello").Want(0)
	env.CLI("run", "--label", "is=broken", "Hello").Want(1)
	env.CLI("run", "--label", "is=spent", "--goal", "--max-rounds", "1", "Do it").Want(3)

	cliWantRows(t, env.CLI("sessions", "list"), `goal-stopped +blocked +max_rounds .*is=spent`, `failed +- +- .*is=broken`, `completed .*is=fine`)
	cliWantRows(t, env.CLI("sessions", "list", "--outcome", "failed"), "is=broken")
	cliWantRows(t, env.CLI("sessions", "list", "--goal-reason", "max-rounds"), "is=spent")
	env.CLI("sessions", "list", "--goal-reason", "no_progress").Want(0, "No sessions.")
	env.CLI("sessions", "list", "--goal-reason", "tired").Want(2, "no_progress")
	env.CLI("sessions", "list", "--outcome", "bad").Want(2, "needs-human")
	env.CLI("sessions", "show", cliLatestSession(t, env)).Want(0, "Last outcome  goal-stopped")
}

func TestResumeGoalsArmsWhatACrashDisarmedAndFailsIfOneCannotGoOn(t *testing.T) {
	t.Parallel()
	const posture = "[modes.audit]\nframing = \"Look only.\"\n"
	env := harness.New(t, posture+"[tenants.blue]", providertest.Hang(), providertest.Hang(), cliCompleteGoal(), providertest.Say("Done."))
	srv := env.Serve()
	good, bad := srv.NewSession(nil), srv.NewSession(&reinsv1.SessionOptions{Controls: &reinsv1.Controls{Posture: "audit"}})
	good.SetGoal("Do it", nil)
	bad.SetGoal("Do it", nil)
	env.Model.Wait(2)
	srv.Kill()
	env.Config = "[tenants.blue]"
	srv.Start()
	resume := func(flags ...string) harness.Output {
		return env.CLI(append([]string{"sessions", "resume-goals", "--server", srv.Addr}, flags...)...)
	}

	env.CLI("sessions", "resume-goals").Want(2, "--server")
	resume("--tenant", "blue").Want(0, "No Goal was interrupted.")
	resume().Want(1, "Resumed the Goal of "+good.ID, bad.ID+" was not resumed", "audit")
	good.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)

	env.Model.Enqueue(cliCompleteGoal(), providertest.Say("Done."))
	env.Config += "\n" + posture
	srv.Reload()
	resume("--json").Want(0, bad.ID)
	bad.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
}
