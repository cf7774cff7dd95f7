package tests

import (
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func TestFourProcessesFixABug(t *testing.T) {
	t.Parallel()
	project := harness.MakeProject()
	env := harness.New(t, "", project.Repair()...)
	env.Workspace.Fill(project.Files)

	turn := env.Cluster(harness.Replicas{}).Session[0].NewSession(nil).Send("Fix the test.")

	turn.WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
	results := turn.WantCalls(t, harness.Failed, harness.OK, harness.OK, harness.OK)
	harness.Contains(t, results[0].GetOutput(), "FAIL")
	harness.Contains(t, env.Workspace.Read(project.Source), project.Fix)
}

func TestWithPolicyStoppedNoToolRuns(t *testing.T) {
	t.Parallel()
	attempt := providertest.Calls(
		providertest.Command("touch by-command"),
		providertest.Tool("write_file", providertest.Args{"path": "by-tool", "content": "x"}),
		providertest.Tool("update_plan", providertest.Args{"plan": []providertest.Args{{"step": "one", "status": "pending"}}}),
	)
	first, release := held(attempt)
	env := harness.New(t, "limits.outage_wait = \"200ms\"", first, providertest.Say("I could not."), attempt, providertest.Say("Done."))
	cluster := env.Cluster(harness.Replicas{})
	session := cluster.Session[0].NewSession(nil)

	session.Start("Write two files.")
	env.Model.Wait(1)
	cluster.Policy[0].Kill()
	release()
	for _, result := range session.Settle().WantCalls(t, harness.Denied, harness.Denied, harness.Denied) {
		harness.Contains(t, result.GetOutput(), "policy")
	}
	if env.Workspace.Has("by-command") || env.Workspace.Has("by-tool") || len(session.Get().GetLedger()) > 0 {
		t.Fatal("a tool ran with no verdict")
	}
	_, err := cluster.Session[0].Sessions.Explain(harness.Context(t), &reinsv1.ExplainRequest{SessionId: session.ID, Tool: "read_file"})
	harness.WantReason(t, err, "SERVICE_UNAVAILABLE", "policy service", cluster.Policy[0].Addr)

	cluster.Policy[0].Start()
	session.Send("Try again.").WantCalls(t, harness.OK, harness.OK, harness.OK)
	if !env.Workspace.Has("by-command") || !env.Workspace.Has("by-tool") {
		t.Fatal("the same calls did nothing with policy back")
	}
}

func TestAGoalGoesOnAfterAnOutage(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(*harness.Cluster) (begin, end func()){
		"of NATS":       func(c *harness.Cluster) (func(), func()) { return c.NATS[0].Stop, c.NATS[0].Start },
		"of the driver": func(c *harness.Cluster) (func(), func()) { return c.Driver[0].Kill, c.Driver[0].Start },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			down := make(chan struct{})
			env := harness.New(t, "",
				providertest.Reply{Text: "Round one.", Hold: down},
				providertest.Use("update_goal", providertest.Args{"status": "complete"}), providertest.Say("Done."))
			cluster := env.Cluster(harness.Replicas{})
			begin, end := outage(cluster)
			session := cluster.Session[0].NewSession(nil)

			session.SetGoal("Finish.", nil)
			env.Model.Wait(1)
			begin()
			close(down)
			testkit.Eventually(t, "the session to wait for a driver", func() bool { return session.Get().GetSummary().GetWaitingFor() == "driver" })
			if n := env.Model.Count(); n != 1 {
				t.Fatalf("%d model requests during the outage", n)
			}
			end()

			goal := session.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED).GetGoal()
			if goal.GetPhase() != reinsv1.GoalPhase_GOAL_PHASE_COMPLETE || goal.GetSpent().GetRounds() != 2 {
				t.Fatalf("got %v", goal)
			}
		})
	}
}

func TestSeveralDriversStartEachRoundOnce(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "goal = { max_rounds = 20, max_rounds_without_progress = 0 }",
		func(*providertest.Request) providertest.Reply { return providertest.Say("More to do.") })
	session := env.Cluster(harness.Replicas{Driver: 3}).Session[0].NewSession(nil)

	session.SetGoal("Never finish.", nil)

	goal := session.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_GOAL_STOPPED).GetGoal()
	if goal.GetReason() != "max_rounds" || env.Model.Count() != 20 {
		t.Fatalf("%d requests, and %v", env.Model.Count(), goal)
	}
}

func TestSIGTERMLetsDispatchFinishARunningCommand(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "limits.outage_wait = \"200ms\"", providertest.Run("touch started; until [ -e go ]; do sleep 0.01; done; echo finished"), providertest.Say("Done."))
	cluster := env.Cluster(harness.Replicas{})
	session, dispatch := cluster.Session[0].NewSession(nil), cluster.Dispatch[0]
	session.Start("Work.")
	testkit.Eventually(t, "the command to start", func() bool { return env.Workspace.Has("started") })

	dispatch.Drain()
	env.Workspace.Write("go", "")

	harness.Contains(t, session.Settle().WantCalls(t, harness.OK)[0].GetOutput(), "finished")
	if code := dispatch.Wait(); code != 0 {
		t.Fatalf("dispatch exited with %d", code)
	}
}
