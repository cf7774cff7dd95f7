package tests

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func TestCancelAnswersWithinASecondWhilePolicyHangs(t *testing.T) {
	t.Parallel()
	started, replied := harness.Is((*reinsv1.Event).GetToolStarted), harness.Is((*reinsv1.Event).GetModelReplied)
	for name, test := range map[string]struct {
		calls []pt.Call
		after func(*reinsv1.Event) bool
	}{
		"on session's own tools":              {[]pt.Call{oneStepPlan("pending"), oneStepPlan("in_progress")}, started},
		"on dispatch's":                       {[]pt.Call{writeTo("a"), writeTo("b")}, started},
		"on which calls may run side by side": {[]pt.Call{pt.Command("touch a"), pt.Command("touch b")}, replied},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reply, release := held(pt.Calls(test.calls...))
			env := harness.New(t, "", reply, pt.Say("Back."))
			c := env.Cluster(harness.Replicas{})
			srv := c.Session[0]
			s := srv.NewSession(nil)
			s.Start("Work.")
			env.Model.Wait(1)
			c.Policy[0].Freeze()
			release()
			s.Until(test.after)

			testkit.Eventually(t, "the cancel to hold", func() bool {
				err := orders["CancelTurn"].withinASecond(t, srv.Client, s.ID)
				if err != nil && status.Code(err) != codes.Unavailable {
					t.Fatal(err)
				}
				return err == nil
			})
			events := s.Settle()
			events.WantOutcome(t, outcomeCancelled)
			events.WantCalls(t, harness.NotStarted, harness.NotStarted)
			c.Policy[0].Thaw()
			s.Send("Again.").WantOutcome(t, goalCompleted)
			if len(s.Get().GetLedger()) > 0 || env.Workspace.Has("a") || env.Workspace.Has("b") {
				t.Errorf("a cancelled call ran:\n%s", s.History())
			}
		})
	}
}

// onPostgres starts two session replicas on a database of their own.
func onPostgres(t *testing.T, lease string) (*pgtest.Server, *harness.Cluster) {
	postgres := pgtest.Start(t)
	return postgres, harness.NewFunc(t, failoverConfig(postgres.Database(t), lease), pulseModel).Cluster(harness.Replicas{Session: 2})
}

func TestCancelAnswersWithinASecondWhileTheOwnerOrTheDatabaseHangs(t *testing.T) {
	t.Parallel()
	postgres, c := onPostgres(t, "1h")
	owner, other := c.Session[0], c.Session[1]
	cancel, member := orders["CancelTurn"], owner.As("", reinsv1.Role_ROLE_MEMBER)

	p := newPulsing(t, owner.Client).withCommand()
	owner.Freeze()
	harness.WantReason(t, cancel.withinASecond(t, other.Client, p.ID), "OWNER_CHANGED", "may not be stored")
	owner.Thaw()
	cancel.untilItHolds(t, other.Client, p.ID)
	p.want(false, "with the owner back")

	here, there, keyed := newPulsing(t, owner.Client).withCommand(), newPulsing(t, owner.Client).withCommand(), newPulsing(t, owner.Client).withCommand()
	postgres.Freeze(t)
	harness.WantReason(t, cancel.withinASecond(t, owner.Client, here.ID), "STORAGE_FAILED", "not stored")
	here.awaitEnd("a cancel with no database")
	harness.WantReason(t, cancel.withinASecond(t, other.Client, there.ID), "STORAGE_FAILED")
	// Only the database can vouch for a member's key.
	harness.WantReason(t, cancel.withinASecond(t, member, keyed.ID), "STORAGE_FAILED")
	postgres.Resume(t)
	for _, p := range []pulsing{here, there, keyed} {
		cancel.untilItHolds(t, other.Client, p.ID)
		p.want(false, "with the database back")
		p.Settle()
		p.Send("Go on.").WantOutcome(t, goalCompleted)
	}
}

func TestCancelOfAnInputEndsOnlyItsOwnTurnWhilePostgreSQLIsDown(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testing.T, *pgtest.Server){
		"stopped": func(_ *testing.T, postgres *pgtest.Server) { postgres.Stop() },
		"frozen":  func(t *testing.T, postgres *pgtest.Server) { postgres.Freeze(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			postgres, c := onPostgres(t, "1h")
			owner := c.Session[0].Client
			p := newPulsing(t, owner)
			running := p.Start("Run a command.")
			testkit.Eventually(t, "the command to begin", p.alive)
			queued := p.Start("Go on.")
			cancel := func(request, input string) error {
				return errorOf(owner.Sessions.CancelTurn(harness.Context(t), &reinsv1.CancelTurnRequest{SessionId: p.ID, RequestId: request, InputId: input}))
			}
			fail(t, postgres)

			for _, request := range []string{"", "queued"} {
				harness.WantReason(t, cancel(request, queued), "STORAGE_FAILED", "none was ended")
				p.want(true, "after a cancel of the queued input")
			}
			harness.WantReason(t, cancel("running", running), "STORAGE_FAILED", "the stop is not stored")
			p.awaitEnd("a cancel of its own input")
		})
	}
}

func TestAnOperatorEndsCommandsWhilePostgreSQLIsDown(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testing.T, *pgtest.Server){
		"stopped": func(_ *testing.T, postgres *pgtest.Server) { postgres.Stop() },
		"frozen":  func(t *testing.T, postgres *pgtest.Server) { postgres.Freeze(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			postgres, c := onPostgres(t, "2s")
			owner, other := c.Session[0], c.Session[1]
			// A replica copies the operators' keys whenever it issues one.
			operator := owner.As("", reinsv1.Role_ROLE_OPERATOR)
			revoked := harness.Call(t, other.Admin.CreateKey, &reinsv1.CreateKeyRequest{Name: "gone", Role: reinsv1.Role_ROLE_OPERATOR})
			harness.Call(t, other.Admin.RevokeKey, &reinsv1.RevokeKeyRequest{KeyId: revoked.GetKey().GetId()})
			type attempt struct {
				pulsing
				by *harness.Client
			}
			onGoal := newPulsing(t, owner.Client)
			onGoal.SetGoal("Run a command.", nil)
			testkit.Eventually(t, "the round's command to begin", onGoal.alive)
			stops := map[string]attempt{
				"the local key, at the owner":       {newPulsing(t, owner.Client).withCommand(), owner.Client},
				"the local key, at another replica": {newPulsing(t, owner.Client).withJob(), other.Client},
				"an API key, at the owner":          {newPulsing(t, owner.Client).withJob(), operator},
				"an API key, at another replica":    {onGoal, other.Dial(operator.Key)},
			}
			spared := attempt{newPulsing(t, owner.Client).withJob(), other.Dial(revoked.GetSecret())}
			fail(t, postgres)

			stop, answers := orders["StopAnySession"], map[string]chan error{}
			for name, s := range stops {
				answer, ctx := make(chan error, 1), harness.Context(t)
				answers[name] = answer
				go func() { answer <- stop(ctx, s.by, s.ID) }()
			}
			// Like any key that is not an operator's, this one waits for a database that hangs.
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			if err := stop(ctx, spared.by, spared.ID); err == nil || strings.Contains(err.Error(), "commands") {
				t.Errorf("a revoked key was answered with %v", err)
			}
			for name, s := range stops {
				if err := <-answers[name]; harness.Reason(err) != "STORAGE_FAILED" || !strings.Contains(err.Error(), "have ended, but the stop is not stored") {
					t.Fatalf("%s: %v", name, err)
				}
				s.want(false, "after a stop with "+name)
			}
			spared.want(true, "after a call with a revoked key")

			postgres.Resume(t)
			if goal := onGoal.Settle().Result().GetGoal(); goal.GetPhase() != reinsv1.GoalPhase_GOAL_PHASE_PAUSED || goal.GetSpent().GetRounds() != 1 {
				t.Errorf("with the database back, the stopped Goal is %v", goal)
			}
			for _, s := range stops {
				stop.untilItHolds(t, s.by, s.ID)
				s.Skip().Send("Go on.").WantOutcome(t, goalCompleted)
			}
		})
	}
}

var outages = map[string]func(*harness.Cluster) *harness.Process{
	"policy":   func(c *harness.Cluster) *harness.Process { return c.Policy[0] },
	"dispatch": func(c *harness.Cluster) *harness.Process { return c.Dispatch[0] },
}

func TestAShortOutageCostsAGoalNoRoundAndNoTime(t *testing.T) {
	t.Parallel()
	const budget = 3 * time.Second
	for service, victim := range outages {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			first, release := held(pt.Calls(pt.Command("echo once >> ran"), oneStepPlan("pending")))
			env := harness.New(t, "[limits]\noutage_wait = \"1h\"\n", first, goalDeclare("complete"), pt.Say("Done."))
			c := env.Cluster(harness.Replicas{})
			srv := c.Session[0]
			s := srv.NewSession(nil)
			s.SetGoal("Finish.", &reinsv1.GoalBudgets{MaxRounds: new(uint32(1)), MaxTime: durationpb.New(budget)})
			env.Model.Wait(1)
			victim(c).Stop()
			release()
			s.Until(func(e *reinsv1.Event) bool {
				return e.GetTurnEnded() != nil || strings.Contains(e.GetNotice().GetText(), "Waiting for the "+service)
			})
			time.Sleep(budget)
			// What is left of the budget may not be enough for a busy machine.
			harness.Call(t, srv.Sessions.SetGoal, &reinsv1.SetGoalRequest{SessionId: s.ID, Edit: true, Budgets: &reinsv1.GoalBudgets{MaxTime: durationpb.New(time.Hour)}})
			victim(c).Start()

			events := s.Settle()
			goal := events.WantOutcome(t, goalCompleted).GetGoal()
			goalWant(t, goal, reinsv1.GoalPhase_GOAL_PHASE_COMPLETE, "", 1)
			events.WantCalls(t, harness.OK, harness.OK, harness.OK)
			wantNotCharged(t, s.Turns()[0], goal.GetSpent().GetTime(), budget)
			if ran := env.Workspace.Read("ran"); ran != "once\n" || env.Model.Count() != 3 {
				t.Errorf("after %d requests the command wrote %q", env.Model.Count(), ran)
			}
		})
	}
}

func TestAnOutageBetweenRoundsCostsAGoalNoRound(t *testing.T) {
	t.Parallel()
	for service, victim := range outages {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			last, release := held(pt.Say("Round one."))
			env := harness.New(t, "[limits]\noutage_wait = \"1h\"\n", pt.Run("echo 1 >> ran"), last, pt.Run("echo 2 >> ran"), goalDeclare("complete"), pt.Say("Done."))
			c := env.Cluster(harness.Replicas{})
			s := c.Session[0].NewSession(nil)
			s.SetGoal("Finish.", nil)
			env.Model.Wait(2)
			victim(c).Stop()
			release()
			// The end of a round needs dispatch, and the start of the next needs policy.
			s.Until(func(e *reinsv1.Event) bool { return e.GetNotice() != nil || e.GetTurnEnded() != nil })
			time.Sleep(500 * time.Millisecond)
			victim(c).Start()

			goalWant(t, s.Settle().WantOutcome(t, goalCompleted).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_COMPLETE, "", 2)
			s.History().WantCalls(t, harness.OK, harness.OK, harness.OK)
		})
	}
}

func TestAGoalThatTheDatabasesOutageDisarmedIsArmedByAnOperator(t *testing.T) {
	t.Parallel()
	postgres := pgtest.Start(t)
	lost, release := held(pt.Run("touch unstored"))
	env := harness.New(t, failoverConfig(postgres.Database(t), "1h"), lost, goalDeclare("complete"), pt.Say("Done."))
	c := env.Cluster(harness.Replicas{Session: 2})
	s := c.Session[0].NewSession(nil)
	s.SetGoal("Finish.", nil)
	env.Model.Wait(1)
	postgres.Stop()
	release()
	testkit.Eventually(t, "the turn to stop", func() bool { return strings.Contains(c.Session[0].Log(), "could not be stored") })
	postgres.Resume(t)

	testkit.Eventually(t, "the Goal to be armed", func() bool {
		resumed, err := c.Session[1].Admin.ResumeInterruptedGoals(harness.Context(t), &reinsv1.ResumeInterruptedGoalsRequest{})
		return err == nil && len(resumed.GetSessions()) == 1
	})
	events := s.Settle()
	goalWant(t, events.WantOutcome(t, goalCompleted).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_COMPLETE, "", 2)
	if !strings.Contains(events.String(), "storage_error") || env.Workspace.Has("unstored") {
		t.Errorf("got:\n%s", events)
	}
}

func TestAfterALongOutageTheModelIsToldThatNothingRanAndNoAddress(t *testing.T) {
	t.Parallel()
	address := regexp.MustCompile(`127\.0\.0\.1|dial tcp|rpc error|connection refused`)
	for service, want := range map[string][]reinsv1.CallStatus{
		"policy":   {harness.Denied, harness.Denied, harness.Denied},
		"dispatch": {harness.NotStarted, harness.NotStarted, harness.OK},
	} {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			attempt := pt.Calls(pt.Command("touch ran"), pt.Tool("list_dir", pt.Args{"path": "."}), oneStepPlan("pending"))
			first, release := held(attempt)
			env := harness.New(t, "[limits]\noutage_wait = \"200ms\"\n", first, pt.Say("I could not."), attempt, pt.Say("Done."))
			c := env.Cluster(harness.Replicas{})
			s, victim := c.Session[0].NewSession(nil), outages[service](c)
			s.Start("Work.")
			env.Model.Wait(1)
			victim.Stop()
			release()

			s.Settle().WantCalls(t, want...)
			if told := strings.Join(env.Model.Last().Results(), "\n"); address.MatchString(told) || strings.Contains(told, "may have") || env.Workspace.Has("ran") {
				t.Errorf("the model was told:\n%s", told)
			}
			victim.Start()
			s.Send("Again.").WantCalls(t, harness.OK, harness.OK, harness.OK)
		})
	}
}
