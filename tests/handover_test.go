package tests

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const shortDrain = "[server]\ndrain_timeout = \"100ms\"\n"

var answerBlue = &reinsv1.Answer{Kind: &reinsv1.Answer_Text{Text: "blue"}}

func askColour() pt.Reply { return pt.Use("ask_user", pt.Args{"question": "Which colour?"}) }

func handovers(log harness.Events) (handed, taken int) {
	return len(harness.All(log, (*reinsv1.Event).GetHandedOver)), len(harness.All(log, (*reinsv1.Event).GetTakenOver))
}

// wantNotCharged holds however slow the machine is: the time that a turn was charged
// and a wait that was free must both fit between its start and its end.
func wantNotCharged(t *testing.T, turn *reinsv1.Turn, charged *durationpb.Duration, wait time.Duration) {
	t.Helper()
	if whole := turn.GetEndedAt().AsTime().Sub(turn.GetStartedAt().AsTime()); charged.AsDuration()+wait > whole {
		t.Errorf("a turn of %v, which waited for %v, was charged %v", whole, wait, charged.AsDuration())
	}
}

// goalInMidRound returns a session whose first round waits for the model, and the input that is queued behind it.
func goalInMidRound(env *harness.Env, srv *harness.Server) (s *harness.Session, queued string) {
	env.Model.Enqueue(pt.Hang())
	s = srv.NewSession(nil)
	s.SetGoal("Finish.", nil)
	env.Model.Wait(1)
	return s, s.Start("Queued.")
}

func TestAHandoverGoesOnWithTheRoundTheQueueAndTheGoal(t *testing.T) {
	t.Parallel()
	for name, between := range map[string]func(*harness.Env, *harness.Session){
		"at once": func(*harness.Env, *harness.Session) {},
		"after the command line has read the session": func(env *harness.Env, s *harness.Session) {
			env.CLI("sessions", "list").Want(0, s.ID)
			env.CLI("sessions", "show", s.ID).Want(0, "Finish.")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, shortDrain)
			srv := env.Serve()
			s, queued := goalInMidRound(env, srv)
			srv.Stop()
			stopped := time.Now()
			between(env, s)
			if n := env.Model.Count(); n != 1 {
				t.Fatalf("%d requests with no server", n)
			}
			env.Model.Enqueue(pt.Say("Round one."), pt.Say("Answered."), goalDeclare("complete"), pt.Say("Done."))
			gap := time.Since(stopped)
			srv.Start()

			env.Model.Wait(5)
			goalWant(t, s.Settle().WantOutcome(t, goalCompleted).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_COMPLETE, "", 2)
			if turns := s.Turns(); len(turns) != 3 || turns[0].GetFinalText() != "Round one." || turns[1].GetInput().GetId() != queued {
				t.Errorf("got the turns %v", turns)
			}
			wantNotCharged(t, s.Turns()[0], s.Turns()[0].GetDuration(), gap)
			if first, again := env.Model.Wait(1), env.Model.Wait(2); string(first.Body) != string(again.Body) {
				t.Errorf("the request that was cut off:\n%s\nwas made again as:\n%s", first.Body, again.Body)
			}
			harness.Contains(t, srv.Log(), "handed a session over", "took a session over", s.ID)
		})
	}
}

func TestAnythingButAHandoverDisarmsTheGoalAndAsksTheModelNothing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		config, reason string
		signal         syscall.Signal
	}{
		"kill -9":          {"", "owner_changed", syscall.SIGKILL},
		"SIGINT":           {"", "shutdown", syscall.SIGINT},
		"a start too late": {`handover_window = "1ms"`, "shutdown", syscall.SIGTERM},
		"no window":        {`handover_window = "0s"`, "shutdown", syscall.SIGTERM},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, shortDrain+test.config)
			srv := env.Serve()
			s, queued := goalInMidRound(env, srv)
			srv.Signal(test.signal)
			srv.Wait()
			srv.Start()

			events := s.Settle()
			goalWant(t, events.Result().GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_ACTIVE, test.reason, 1)
			returned := harness.All(events, (*reinsv1.Event).GetInputReturned)
			if _, taken := handovers(events); taken > 0 || env.Model.Count() != 1 || len(returned) != 1 || returned[0].GetInputs()[0].GetId() != queued ||
				events.Result().GetStopReason() != reinsv1.StopReason_STOP_REASON_INTERRUPTED {
				t.Fatalf("after %d requests:\n%s", env.Model.Count(), events)
			}

			env.Model.Enqueue(goalDeclare("complete"), pt.Say("Done."))
			harness.Call(t, srv.Admin.ResumeInterruptedGoals, &reinsv1.ResumeInterruptedGoalsRequest{})
			goalWant(t, s.Settle().WantOutcome(t, goalCompleted).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_COMPLETE, "", 2)
		})
	}
}

func TestARunThatTakesAHandedOverSessionDisarmsItsGoal(t *testing.T) {
	t.Parallel()
	env := harness.New(t, shortDrain)
	srv := env.Serve()
	s, _ := goalInMidRound(env, srv)
	srv.Stop()

	env.Model.Enqueue(pt.Say("Only this."))
	env.CLI("run", "-c", "Something else.").Want(0, "Only this.")
	srv.Start()

	goalWant(t, s.Settle().Result().GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_ACTIVE, "shutdown", 1)
	if n := env.Model.Count(); n != 2 || env.Model.Last().Contains("Queued.") {
		t.Errorf("after %d requests:\n%s", n, s.History())
	}
}

func TestAGoalThatWaitsForAHumanStaysArmedThroughHandoversButNotACrash(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		gate   bool
		wait   []pt.Reply
		answer *reinsv1.Answer
	}{
		"a question": {false, []pt.Reply{askColour()}, answerBlue},
		"a plan":     {true, []pt.Reply{pt.Calls(oneStepPlan("pending")), pt.Say("That is the plan.")}, approvePlan(1)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "")
			srv := env.Serve()
			waiting := func() *harness.Session {
				env.Model.Enqueue(test.wait...)
				s := srv.NewSession(nil)
				s.SetPlanGate(test.gate)
				s.SetGoal("Paint it.", nil)
				s.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN)
				return s
			}
			s, crashed := waiting(), waiting()
			srv.Restart()
			srv.Restart()
			env.Model.Enqueue(pt.Say("Painted."), goalDeclare("complete"), pt.Say("Done."))
			goalWant(t, s.Answer(test.answer).WantOutcome(t, goalCompleted).GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_COMPLETE, "", 2)

			if goal := crashed.Get().GetGoal(); !goal.GetArmed() {
				t.Fatalf("before the crash the Goal is %v", goal)
			}
			srv.Kill()
			srv.Start()
			env.Model.Enqueue(pt.Say("Painted."))
			goalWant(t, crashed.Answer(test.answer).Result().GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_ACTIVE, "owner_changed", 1)
		})
	}
}

func TestCrewsInMidWorkGoOnAfterAHandover(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		crews   int
		command string
		ran     string
	}{
		"one that writes":              {1, "echo crew >> ran", "before\ncrew\nafter\n"},
		"read-only ones, side by side": {3, "cat ran", "before\nafter\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			calls := []pt.Call{pt.Command("echo before >> ran")}
			for i := range test.crews {
				calls = append(calls, pt.Tool("crew", pt.Args{"prompt": fmt.Sprint("Errand ", i), "read_only": test.crews > 1}))
			}
			var restarted atomic.Bool
			env := harness.NewFunc(t, shortDrain+crewOn(""), func(r *pt.Request) pt.Reply {
				_, errand, isCrew := strings.Cut(r.LastUser(), "Errand ")
				switch {
				case !isCrew && r.Step() == 0:
					return pt.Calls(append(calls, pt.Command("echo after >> ran"))...)
				case !isCrew:
					return pt.Say("Done.")
				case r.Step() == 0:
					return pt.Run(test.command)
				case restarted.Load():
					return pt.Say("Report " + errand[:1])
				}
				return pt.Hang()
			})
			srv := env.Serve()
			s := srv.NewSession(nil)
			s.Start("Delegate.")
			env.Model.Wait(1 + 2*test.crews)
			srv.Stop()
			restarted.Store(true)
			srv.Start()

			events := s.Settle()
			events.WantOutcome(t, goalCompleted)
			events.WantCalls(t, slices.Repeat([]reinsv1.CallStatus{harness.OK}, 2+2*test.crews)...)
			for i := range test.crews {
				harness.Contains(t, env.Model.Last().Results()[1+i], fmt.Sprint("Report ", i))
			}
			if ran := env.Workspace.Read("ran"); ran != test.ran || len(harness.All(events, (*reinsv1.Event).GetCrewStarted)) != test.crews {
				t.Errorf("the commands wrote %q:\n%s", ran, events)
			}
		})
	}
}

func TestACommandThatOutlastsTheDrainIsInterruptedAndItsTurnGoesOn(t *testing.T) {
	t.Parallel()
	const job = "sleep 601"
	for _, restarted := range []string{"the one server", "session", "dispatch"} {
		t.Run(restarted, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, shortDrain,
				pt.Use("run_command", pt.Args{"command": job, "background": true}),
				pt.Calls(pt.Command("echo partial; echo once >> ran; sleep 600"), pt.Command("echo behind >> ran")),
				pt.Run("echo next >> ran"), pt.Say("Done."))
			var srv *harness.Server
			var victim *harness.Process
			if restarted == "the one server" {
				srv = env.Serve()
				victim = srv.Process
			} else {
				c := env.Cluster(harness.Replicas{})
				srv, victim = c.Session[0], map[string]*harness.Process{"session": c.Session[0].Process, "dispatch": c.Dispatch[0]}[restarted]
			}
			s := srv.NewSession(nil)
			s.Start("Work.")
			testkit.Eventually(t, "the command to begin", func() bool { return env.Workspace.Has("ran") && env.Workspace.Read("ran") != "" })
			victim.Restart()

			told := env.Model.Wait(3)
			events := s.Settle()
			events.WantOutcome(t, goalCompleted)
			events.WantCalls(t, harness.OK, harness.Interrupted, harness.OK, harness.OK)
			if ran := env.Workspace.Read("ran"); ran != "once\nbehind\nnext\n" {
				t.Errorf("the commands wrote %q", ran)
			}
			harness.Contains(t, strings.ToLower(told.Results()[0]), "interrupted", "partial")
			// A job ends with its dispatch, and only then.
			if named := strings.Contains(told.LastUser(), job); named != (restarted != "session") {
				t.Errorf("the model was last told %q", told.LastUser())
			}
		})
	}
}

func TestTheNextTurnIsToldOnceWhichJobsARestartEnded(t *testing.T) {
	t.Parallel()
	job := func(command string) pt.Call {
		return pt.Tool("run_command", pt.Args{"command": command, "background": true})
	}
	env := harness.New(t, shortDrain, pt.Calls(job("sleep 601"), job("sleep 602"), pt.Tool("job", pt.Args{"id": 2, "action": "stop"})),
		pt.Say("Started."), pt.Say("I see."), pt.Say("Yes."))
	srv := env.Serve()
	s := srv.NewSession(nil)
	s.Send("Start two jobs, and end one.").WantCalls(t, harness.OK, harness.OK, harness.OK)
	srv.Restart()

	s.Send("Go on.")
	if told := env.Model.Last().LastUser(); !strings.Contains(told, "sleep 601") || strings.Contains(told, "sleep 602") {
		t.Errorf("the model was told %q, after:\n%s", told, s.History())
	}
	s.Send("Go on.")
	if told := env.Model.Last().LastUser(); strings.Contains(told, "sleep") {
		t.Errorf("the model was told again: %q", told)
	}
}

func TestSteeringAndACompactionSurviveAHandover(t *testing.T) {
	t.Parallel()
	env := harness.New(t, shortDrain, pt.Hang(), pt.Run("true"), pt.Say("Turned."), pt.Hang(), pt.Say("The summary."), pt.Say("Done."))
	srv := env.Serve()
	s := srv.NewSession(nil)
	s.Start("Go straight.")
	env.Model.Wait(1)
	harness.Call(t, srv.Sessions.SteerTurn, &reinsv1.SteerTurnRequest{SessionId: s.ID, Text: "Turn left."})
	srv.Restart()
	s.Settle().WantOutcome(t, goalCompleted)
	if told := string(env.Model.Last().Body); strings.Count(told, "Turn left.") != 1 || len(s.Turns()) != 1 {
		t.Fatalf("after the handover:\n%s", s.History())
	}

	harness.Call(t, srv.Sessions.Compact, &reinsv1.CompactRequest{SessionId: s.ID})
	env.Model.Wait(4)
	srv.Restart()
	s.Settle()
	s.Send("Go on.").WantOutcome(t, goalCompleted)
	if last := env.Model.Last(); !last.Contains("The summary.") || last.N != 6 {
		t.Errorf("after the handover:\n%s", s.History())
	}
}

func TestAnotherReplicaServesASessionWhileItsOwnerDrains(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Run("touch started; until [ -e go ]; do sleep 0.01; done"), pt.Hang(), pt.Say("First."), pt.Say("Second."))
	c := env.Cluster(harness.Replicas{Session: 2})
	owner, other := c.Session[0], c.Session[1]
	s, cancelled := owner.NewSession(nil).Via(other.Client), owner.NewSession(nil).Via(other.Client)
	watch := harness.Call(t, other.Sessions.WatchSession, &reinsv1.WatchSessionRequest{SessionId: s.ID, InputId: s.Start("One.")})
	testkit.Eventually(t, "the command to begin", func() bool { return env.Workspace.Has("started") })
	cancelled.SetGoal("Never finish.", nil)
	env.Model.Wait(2)
	owner.Drain()

	cancelled.Cancel()
	goalWant(t, cancelled.Get().GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_PAUSED, "cancelled", 1)
	s.Start("Two.")
	env.Workspace.Write("go", "")
	events := harness.ToResult(t, watch)
	events.WantCalls(t, harness.OK)
	for i, event := range events[:len(events)-1] {
		if event.GetSeq() != uint64(i+1) {
			t.Fatalf("the watcher was sent:\n%s", events)
		}
	}
	if _, taken := handovers(events); taken != 1 || events.Result().GetFinalText() != "First." || s.Settle().Result().GetFinalText() != "Second." {
		t.Errorf("got:\n%s", s.History())
	}
}

func TestResumeInterruptedGoalsArmsThoseThatACrashDisarmedAndNoOthers(t *testing.T) {
	t.Parallel()
	var crashed atomic.Bool
	env := harness.NewFunc(t, adminTenants, func(r *pt.Request) pt.Reply {
		switch {
		case r.Contains("Be refused."):
			return pt.Fail(401, "the key is wrong")
		case r.Contains("Round 2 ") && !crashed.Load():
			return pt.Hang()
		}
		return goalWorker(r)
	})
	c := env.Cluster(harness.Replicas{Session: 2})
	a, b := c.Session[0], c.Session[1]
	member, operator := a.As("acme", reinsv1.Role_ROLE_MEMBER), b.As("", reinsv1.Role_ROLE_OPERATOR)
	inRoundTwo := func(s *harness.Session) *harness.Session {
		requests := env.Model.Count()
		s.SetGoal("Keep going.", &reinsv1.GoalBudgets{MaxRounds: new(uint32(3))})
		env.Model.Wait(requests + 3)
		return s
	}
	local, ofAcme, paused := inRoundTwo(a.NewSession(nil)), inRoundTwo(adminSession(member)), inRoundTwo(a.NewSession(nil))
	pausedLater := inRoundTwo(a.NewSession(nil))
	harness.Call(t, a.Sessions.PauseGoal, &reinsv1.PauseGoalRequest{SessionId: paused.ID})
	fork := func() *harness.Session {
		return a.Session(harness.Call(t, a.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: local.ID}).GetSession().GetId())
	}
	failed, blocked := a.NewSession(nil), a.NewSession(nil)
	failed.SetGoal("Be refused.", nil)
	failed.Settle()
	blocked.SetGoal("Run out.", &reinsv1.GoalBudgets{MaxRounds: new(uint32(1))})
	blocked.Settle()
	others := map[*harness.Session]string{paused: "human", pausedLater: "human", fork(): "forked", failed: "turn_failed", blocked: "max_rounds"}

	a.Kill()
	crashed.Store(true)
	a.Start()
	harness.Call(t, a.Sessions.PauseGoal, &reinsv1.PauseGoalRequest{SessionId: pausedLater.ID})
	// A change makes the first replica the owner, and the operator calls the second.
	local.Settle()
	local.SetMode(reinsv1.Mode_MODE_DEV)
	others[fork()] = "forked"
	resume := func(tenant string, want ...string) {
		t.Helper()
		resumed := harness.Call(t, operator.Admin.ResumeInterruptedGoals, &reinsv1.ResumeInterruptedGoalsRequest{Tenant: tenant})
		if got := summaryIDs(resumed.GetSessions()); !slices.Equal(got, want) || len(resumed.GetFailures()) > 0 || strings.Contains(resumed.String(), "confidential") {
			t.Fatalf("for the tenant %q, want %v armed; got %v", tenant, want, resumed)
		}
	}
	_, err := member.Admin.ResumeInterruptedGoals(harness.Context(t), &reinsv1.ResumeInterruptedGoalsRequest{Tenant: "acme"})
	harness.WantReason(t, err, "FORBIDDEN")
	resume("other")
	resume("acme", ofAcme.ID)
	resume("", local.ID)
	resume("")

	for _, s := range []*harness.Session{local, ofAcme} {
		// A fresh allowance would give five rounds.
		goalWant(t, s.Settle().Result().GetGoal(), reinsv1.GoalPhase_GOAL_PHASE_BLOCKED, "max_rounds", 3)
	}
	for s, reason := range others {
		byName := harness.Call(t, operator.Admin.ResumeInterruptedGoals, &reinsv1.ResumeInterruptedGoalsRequest{SessionId: s.ID})
		if goal := s.Get().GetGoal(); goal.GetArmed() || goal.GetReason() != reason || len(byName.GetSessions()) > 0 {
			t.Errorf("the Goal that had stopped for %q is %v", reason, goal)
		}
	}
}

func summaryIDs(summaries []*reinsv1.SessionSummary) (ids []string) {
	for _, summary := range summaries {
		ids = append(ids, summary.GetId())
	}
	return ids
}
