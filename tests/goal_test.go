package tests

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const (
	goalCompleted = reinsv1.Outcome_OUTCOME_COMPLETED
	goalStopped   = reinsv1.Outcome_OUTCOME_GOAL_STOPPED
)

func goalDeclare(status string) providertest.Reply {
	return providertest.Use("update_goal", providertest.Args{"status": status, "reason": "as I see it"})
}

// goalWorker makes progress in every round, and never finishes.
func goalWorker(r *providertest.Request) providertest.Reply {
	if r.Step() == 0 {
		return providertest.Use("write_file", providertest.Args{"path": fmt.Sprint("file", r.N), "content": "x"})
	}
	return providertest.Say("More to do.")
}

func goalWant(t *testing.T, goal *reinsv1.Goal, phase reinsv1.GoalPhase, reason string, rounds uint32) {
	t.Helper()
	if goal.GetPhase() != phase || goal.GetReason() != reason || goal.GetSpent().GetRounds() != rounds || goal.GetArmed() {
		t.Fatalf("want a Goal that is %v, for %q, after %d rounds and not armed; got %v", phase, reason, rounds, goal)
	}
}

func goalResume(t *testing.T, c *harness.Client, s *harness.Session) {
	t.Helper()
	harness.Call(t, c.Sessions.ResumeGoal, &reinsv1.ResumeGoalRequest{SessionId: s.ID})
}

func TestAnOrdinaryTurnEndsWithOpenTodosAndStartsNothing(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Use("update_plan", `{"plan":[{"step":"test it","status":"pending"}]}`), providertest.Say("Done."))
	result := env.Serve().NewSession(nil).Send("go").WantOutcome(t, goalCompleted)
	if todos := result.GetFacts().GetOpenTodos(); len(todos) != 1 || env.Model.Count() != 2 {
		t.Errorf("open todos %v after %d requests, want one after 2", todos, env.Model.Count())
	}
}

func TestRunGoalGoesRoundAfterRoundAndExitsZeroOnComplete(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "",
		providertest.Run("echo 1 >> log"), providertest.Say("One."),
		providertest.Run("echo 2 >> log"), providertest.Say("Two."),
		providertest.Run("echo 3 >> log"), goalDeclare("complete"), providertest.Say("All three."))
	result := env.CLI("run", "--json", "--goal", "count to three").Want(0).Events().Result()
	goalWant(t, result.GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_COMPLETE, "", 3)
	if got := env.Workspace.Read("log"); got != "1\n2\n3\n" || result.GetFacts().GetCalls().GetOk() != 4 {
		t.Errorf("log = %q, facts = %v", got, result.GetFacts())
	}
	harness.Contains(t, env.Model.Last().LastUser(), "count to three", "Round 3")
}

func TestRoundsOfFillerOrOfNothingAreBlockedAsNoProgress(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]func(*providertest.Request) providertest.Reply{
		"filler":  func(*providertest.Request) providertest.Reply { return providertest.Say("Still working on it.") },
		"nothing": func(*providertest.Request) providertest.Reply { return providertest.Reply{} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := harness.NewFunc(t, "", reply).CLI("run", "--json", "--goal", "work").Want(3).Events().Result()
			goalWant(t, result.GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_BLOCKED, "no_progress", 3)
		})
	}
}

func TestOnlyTheFirstOfIdenticalReadsIsProgressAndZeroTurnsTheLimitOff(t *testing.T) {
	t.Parallel()
	srv := harness.NewFunc(t, "", func(r *providertest.Request) providertest.Reply {
		if r.Step() == 0 {
			return providertest.Use("list_dir", `{"path":"."}`)
		}
		return providertest.Say("Looked.")
	}).Serve()
	s := srv.NewSession(nil)
	s.SetGoal("look", nil)
	goalWant(t, s.Settle().WantOutcome(t, goalStopped).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_BLOCKED, "no_progress", 4)
	s.SetGoal("look", &reinsv1.GoalBudgets{MaxRounds: new(uint32(9)), MaxRoundsWithoutProgress: new(uint32(0))})
	goalWant(t, s.Settle().Result().GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_BLOCKED, "max_rounds", 9)
}

func TestTheHostEndsATurnWhoseCallsKeepFailing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		reply    func(n int) providertest.Reply
		requests int
	}{
		"the same call": {func(int) providertest.Reply { return goalDeclare("blocked") }, 8},
		"ever new calls": {func(n int) providertest.Reply {
			return providertest.Use("read_file", providertest.Args{"path": fmt.Sprint("missing", n)})
		}, 32},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.NewFunc(t, "", func(r *providertest.Request) providertest.Reply { return c.reply(r.N) })
			result := env.CLI("run", "--json", "--goal", "work").Want(1).Events().Result()
			goalWant(t, result.GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_ACTIVE, "turn_failed", 1)
			if result.GetStopReason() != reinsv1.StopReason_STOP_REASON_REPEATED_FAILURE || env.Model.Count() != c.requests {
				t.Errorf("%v after %d requests, want repeated failure after %d", result.GetStopReason(), env.Model.Count(), c.requests)
			}
		})
	}
}

func TestAFailingCallMayBeRepeatedWhileOtherWorkSucceeds(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "", func(r *providertest.Request) providertest.Reply {
		if r.N > 12 {
			return providertest.Say("Giving up.")
		}
		return providertest.Calls(providertest.Tool("write_file", providertest.Args{"path": fmt.Sprint(r.N), "content": "x"}), providertest.Command("false"))
	})
	env.CLI("run", "fix it").Want(0, "Giving up.")
}

func TestATurnEndsAtItsStepLimit(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "[limits]\nsteps_per_turn = 5", func(*providertest.Request) providertest.Reply { return providertest.Run("true") })
	env.CLI("run", "spin").Want(1, "limit of 5 steps")
	if env.Model.Count() != 5 {
		t.Errorf("%d requests, want 5", env.Model.Count())
	}
}

func TestBlockedIsAcceptedFromRoundThree(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "", func(r *providertest.Request) providertest.Reply {
		if r.Step() == 0 {
			return goalDeclare("blocked")
		}
		return providertest.Say("Stuck.")
	})
	events := env.CLI("run", "--json", "--goal", "work").Want(3).Events()
	events.WantCalls(t, harness.Failed, harness.Failed, harness.OK)
	goalWant(t, events.Result().GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_BLOCKED, "model", 3)
}

func TestOnlyAHumansTurnCanCreateAGoalAndNeverInPlaceOfOne(t *testing.T) {
	t.Parallel()
	create := providertest.Use("create_goal", `{"objective":"tidy everything"}`)
	env := harness.New(t, "", create, create, providertest.Say("Set."), goalDeclare("complete"), create, providertest.Say("Done."))
	events := env.Serve().NewSession(nil).Send("keep going until it is tidy")
	events.WantCalls(t, harness.OK, harness.Failed, harness.OK, harness.Denied)
	goalWant(t, events.WantOutcome(t, goalCompleted).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_COMPLETE, "", 1)
}

func TestARoundCannotCompleteAnObjectiveThatItWasNeverShown(t *testing.T) {
	t.Parallel()
	hold, late := make(chan struct{}), goalDeclare("complete")
	late.Hold = hold
	env := harness.New(t, "", late, providertest.Say("Oh."), goalDeclare("complete"), providertest.Say("Done."))
	s := env.Serve().NewSession(nil)
	s.SetGoal("the old objective", nil)
	env.Model.Wait(1)
	s.SetGoal("the new objective", nil)
	close(hold)
	s.Settle().WantCalls(t, harness.Failed, harness.OK)
	harness.Contains(t, env.Model.Wait(3).LastUser(), "the new objective")
}

func TestEachBudgetBlocksTheGoalAndResumeGivesAFreshAllowance(t *testing.T) {
	t.Parallel()
	for reason, budgets := range map[string]*reinsv1.GoalBudgets{
		"max_rounds": {MaxRounds: new(uint32(2))},
		"max_tokens": {MaxTokens: new(uint64(400))},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			srv := harness.NewFunc(t, "", func(r *providertest.Request) providertest.Reply {
				reply := goalWorker(r)
				reply.Usage = providertest.Usage{Input: 90, Output: 10}
				return reply
			}).Serve()
			s := srv.NewSession(nil)
			s.SetGoal("work", budgets)
			goalWant(t, s.Settle().WantOutcome(t, goalStopped).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_BLOCKED, reason, 2)
			srv.Restart()
			goalResume(t, srv.Client, s)
			goal := s.Settle().Result().GetGoal()
			goalWant(t, goal, reinsv1.GoalPhase_GOAL_PHASE_BLOCKED, reason, 4)
			if got := goal.GetSpent().GetUsage().GetInputTokens(); got != 8*90 {
				t.Errorf("input tokens over both allowances = %d, want %d", got, 8*90)
			}
		})
	}
}

func TestTokenAndTimeBudgetsEndARoundThatWouldNotEnd(t *testing.T) {
	t.Parallel()
	for reason, c := range map[string]struct {
		budgets *reinsv1.GoalBudgets
		command string
	}{
		"max_tokens": {&reinsv1.GoalBudgets{MaxTokens: new(uint64(20_000))}, "true"},
		"max_time":   {&reinsv1.GoalBudgets{MaxTime: durationpb.New(300 * time.Millisecond)}, "sleep 600"},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			s := harness.NewFunc(t, "", func(*providertest.Request) providertest.Reply { return providertest.Run(c.command) }).Serve().NewSession(nil)
			s.SetGoal("work", c.budgets)
			result := s.Settle().WantOutcome(t, goalStopped)
			goalWant(t, result.GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_BLOCKED, reason, 1)
			if result.GetStopReason() != reinsv1.StopReason_STOP_REASON_BUDGET {
				t.Errorf("stop reason %v, want budget", result.GetStopReason())
			}
		})
	}
}

func TestAMessageInRoundTwoIsDeliveredOnceBeforeRoundThree(t *testing.T) {
	t.Parallel()
	hold := make(chan struct{})
	env := harness.New(t, "", providertest.Say("One."), providertest.Reply{Text: "Two.", Hold: hold}, providertest.Say("Noted."), goalDeclare("complete"), providertest.Say("Done."))
	s := env.Serve().NewSession(nil)
	s.SetGoal("work", nil)
	env.Model.Wait(2)
	s.Start("use tabs")
	close(hold)
	var rounds []uint32
	for _, turn := range harness.All(s.Settle(), (*reinsv1.Event).GetTurnStarted) {
		rounds = append(rounds, turn.GetRound())
	}
	if got := fmt.Sprint(rounds); got != "[1 2 0 3]" || strings.Count(string(env.Model.Last().Body), "use tabs") != 1 {
		t.Errorf("turns by round = %s, want [1 2 0 3] and the message once in:\n%s", got, env.Model.Last().Body)
	}
}

func TestClearingAGoalEndsItsRoundAtOnceAndQueuedInputRuns(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Hang(), providertest.Say("Answered."))
	srv := env.Serve()
	s := srv.NewSession(nil)
	s.SetGoal("work", nil)
	env.Model.Wait(1)
	s.Start("a question")
	harness.Call(t, srv.Sessions.ClearGoal, &reinsv1.ClearGoalRequest{SessionId: s.ID})
	if result := s.Settle().WantOutcome(t, goalCompleted); result.GetGoal() != nil || result.GetFinalText() != "Answered." {
		t.Errorf("result = %v", result)
	}
}

func TestEndlessRateLimitsDisarmTheGoalAndItCanBeResumed(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	env.Backend += "max_attempts = 5\n"
	for range 5 {
		env.Model.Enqueue(providertest.RateLimited("0"))
	}
	srv := env.Serve()
	s := srv.NewSession(nil)
	s.SetGoal("work", nil)
	goalWant(t, s.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_FAILED).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_ACTIVE, "turn_failed", 1)
	env.Model.Enqueue(goalDeclare("complete"), providertest.Say("Done."))
	goalResume(t, srv.Client, s)
	s.Settle().WantOutcome(t, goalCompleted)
}

func TestAPlanHoldsTheGoalArmedUntilItIsAnswered(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", goalDeclare("complete"), providertest.Say("The plan."), providertest.Say("Implemented."), goalDeclare("complete"), providertest.Say("Done."))
	s := env.Serve().NewSession(&reinsv1.SessionOptions{Controls: &reinsv1.Controls{PlanGateClosed: true}})
	s.SetGoal("work", nil)
	held := s.Settle()
	held.WantCalls(t, harness.Denied)
	if goal := held.WantOutcome(t, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN).GetGoal(); !goal.GetArmed() {
		t.Fatalf("the held Goal is not armed: %v", goal)
	}
	approve := &reinsv1.PlanAnswer{Revision: 1, Decision: reinsv1.PlanDecision_PLAN_DECISION_APPROVE}
	done := s.Answer(&reinsv1.Answer{Kind: &reinsv1.Answer_Plan{Plan: approve}})
	goalWant(t, done.WantOutcome(t, goalCompleted).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_COMPLETE, "", 2)
}

func TestForkAndResumeDisarmAGoalAndSayWhy(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Say("The plan."))
	srv := env.Serve()
	s := srv.NewSession(&reinsv1.SessionOptions{Controls: &reinsv1.Controls{PlanGateClosed: true}})
	s.SetGoal("work", nil)
	s.Settle()
	fork := harness.Call(t, srv.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: s.ID}).GetSession()
	goalWant(t, fork.GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_ACTIVE, "forked", 1)
	if !s.Get().GetGoal().GetArmed() {
		t.Error("forking disarmed the parent")
	}
	resumed := harness.Call(t, srv.Sessions.ResumeSession, &reinsv1.ResumeSessionRequest{SessionId: s.ID}).GetSession()
	goalWant(t, resumed.GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_ACTIVE, "resumed", 1)
}

func TestAGoalOutlastsOutagesOfNATSAndOfTheDriver(t *testing.T) {
	t.Parallel()
	first, second := make(chan struct{}), make(chan struct{})
	env := harness.New(t, "", providertest.Reply{Text: "One.", Hold: first}, providertest.Reply{Text: "Two.", Hold: second}, goalDeclare("complete"), providertest.Say("Done."))
	c := env.Cluster(harness.Replicas{})
	s := c.Session[0].NewSession(nil)
	s.SetGoal("work", nil)
	for i, outage := range []struct {
		begin, end func()
		reply      chan struct{}
	}{{c.NATS[0].Stop, c.NATS[0].Start, first}, {c.Driver[0].Kill, c.Driver[0].Start, second}} {
		env.Model.Wait(i + 1)
		outage.begin()
		close(outage.reply)
		s.Until(harness.Is((*reinsv1.Event).GetTurnEnded))
		if summary := s.Get().GetSummary(); summary.GetWaitingFor() != "driver" || !summary.GetGoalArmed() {
			t.Fatalf("during outage %d the session is %v", i, summary)
		}
		outage.end()
	}
	goalWant(t, s.Settle().WantOutcome(t, goalCompleted).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_COMPLETE, "", 3)
}

func TestAfterKillTheGoalIsDisarmedItsSpendIntactAndTheCutOffCallUnknown(t *testing.T) {
	t.Parallel()
	batch := providertest.Calls(providertest.Command("echo 1 >> log"), providertest.Command("echo 2 >> log; sleep 600"), providertest.Command("echo 3 >> log"))
	batch.Usage = providertest.Usage{Input: 700, Output: 7}
	env := harness.New(t, "", providertest.Reply{Text: "One.", Usage: batch.Usage}, batch)
	srv := env.Cluster(harness.Replicas{}).Session[0]
	s := srv.NewSession(nil)
	s.SetGoal("work", nil)
	testkit.Eventually(t, "the second call to run", func() bool { return env.Workspace.Has("log") && env.Workspace.Read("log") == "1\n2\n" })
	srv.Kill()
	srv.Start()

	events := s.Settle()
	events.WantCalls(t, harness.OK, reinsv1.CallStatus_CALL_STATUS_UNKNOWN, reinsv1.CallStatus_CALL_STATUS_NOT_STARTED)
	goal := events.Result().GetGoal()
	goalWant(t, goal, reinsv1.GoalPhase_GOAL_PHASE_ACTIVE, "owner_changed", 2)
	if got := goal.GetSpent().GetUsage().GetInputTokens(); got != 1400 || env.Model.Count() != 2 {
		t.Fatalf("%d input tokens after %d requests, want 1400 after 2", got, env.Model.Count())
	}
	env.Model.Enqueue(goalDeclare("complete"), providertest.Say("Done."))
	goalResume(t, srv.Client, s)
	s.Settle().WantOutcome(t, goalCompleted)
	if got := env.Workspace.Read("log"); got != "1\n2\n" {
		t.Errorf("log = %q: a call ran again, or late", got)
	}
}
