package engine_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/session/internal/engine"
)

var schedules = flag.Int("schedules", 10_000, "how many seeded schedules the Goal model test runs")

func scheduleCount() int {
	if testing.Short() {
		return 200
	}
	return *schedules
}

const roundBudget = 2

// expected is what the session should be like, kept without any of the engine's code.
type expected struct {
	turn             bool
	queued           int
	gate, plan       bool
	phase            reinsv1.GoalPhase
	armed            bool
	rounds, resumeAt int
	// moment changes with whatever makes earlier idle events stale.
	moment int
}

func (m *expected) due() bool { return m.armed && !m.turn && !m.plan }

func (m *expected) halt(phase reinsv1.GoalPhase) { m.phase, m.armed = phase, false }

func (m *expected) begin() {
	m.turn, m.plan = true, false
	m.moment++
}

func (m *expected) end(normally bool) {
	m.turn = false
	if m.queued > 0 {
		m.queued--
		m.begin()
	} else {
		m.plan = m.gate && normally
	}
}

// inFlight is an idle event that the network holds, and the moment it belongs to.
type inFlight struct {
	*internalv1.IdleEvent
	moment int
}

type schedule struct {
	*rig
	expected
	seed   int
	random *rand.Rand
	call   engine.Call
	view   *reinsv1.Session
	// reply answers the running turn's model request.
	reply   chan providertest.Reply
	network []inFlight
	// heard is the last moment whose idle event arrived; busyAt, the last cursor at which none was due.
	heard   int
	busyAt  uint64
	history []string
	// outcomes counts admitted and refused deliveries, over all schedules.
	outcomes map[bool]int
}

func TestAnyScheduleStartsEachRoundOnceInOrderAndStrandsNoGoal(t *testing.T) {
	t.Parallel()
	const perRig = 500
	for first := 0; first < scheduleCount(); first += perRig {
		t.Run(fmt.Sprint("from_seed_", first), func(t *testing.T) {
			t.Parallel()
			r, outcomes := newRig(t, "[personas.default]\nprompt = \"Work.\"\ntools = []"), map[bool]int{}
			for seed := first; seed < min(first+perRig, scheduleCount()); seed++ {
				s := &schedule{rig: r, seed: seed, random: rand.New(rand.NewPCG(uint64(seed), 0)), call: r.newSession(), outcomes: outcomes}
				s.play()
			}
			if outcomes[true] == 0 || outcomes[false] == 0 {
				t.Errorf("deliveries admitted and refused: %v; the schedules should produce both", outcomes)
			}
		})
	}
}

func (s *schedule) play() {
	moves := []string{
		"deliver", "deliver", "deliver", "deliver", "duplicate", "duplicate", "duplicate", "drop", "finish", "finish", "finish", "fail",
		"input", "input", "cancel", "pause", "resume", "resume", "edit", "replace", "gate", "approve", "approve", "reject", "restart",
		"handover", "handover", "late",
	}
	s.move("replace")
	for range 10 {
		s.move(moves[s.random.IntN(len(moves))])
	}
	// From here the network loses everything once more, and then heals.
	if s.due() {
		s.network, s.heard = nil, 0
		s.observe()
		s.move("deliver")
		if s.due() {
			s.fail("the armed Goal was left stranded")
		}
	}
	s.move("cancel")
}

func (s *schedule) move(name string) {
	ctx, e := s.t.Context(), s.engine
	s.history = append(s.history, name)
	var err error
	switch name {
	case "deliver", "duplicate", "drop":
		s.moveEvent(name)
	case "finish", "fail":
		s.endTurn(name == "finish")
	case "input":
		_, err = e.Send(ctx, s.call, &reinsv1.Input{Text: "also this"})
		if s.turn {
			s.queued++
		} else {
			s.begin()
		}
	case "cancel":
		_, err = e.Cancel(ctx, s.call, "")
		s.turn, s.queued, s.reply = false, 0, nil
		s.pauseIfActive()
	case "pause":
		if s.phase == goal.Active {
			_, err = e.PauseGoal(ctx, s.call)
			s.halt(goal.Paused)
		}
	case "resume":
		_, err = e.ResumeGoal(ctx, s.call)
		if !s.armed {
			s.resumeAt = s.rounds
		}
		s.phase, s.armed = goal.Active, true
		s.moment++
	case "edit":
		_, err = e.EditGoal(ctx, s.call, "another objective", nil)
		s.moment++
	case "replace":
		_, err = e.SetGoal(ctx, s.call, "an objective", &reinsv1.GoalBudgets{MaxRounds: new(uint32(roundBudget)), MaxRoundsWithoutProgress: new(uint32(0))})
		s.phase, s.armed, s.rounds, s.resumeAt = goal.Active, true, 0, 0
		s.moment++
	case "gate":
		_, err = e.SetPlanGate(ctx, s.call, true)
		s.gate = true
	case "approve", "reject":
		err = s.answerPlan(name == "approve")
	case "restart":
		s.crash()
		s.turn, s.queued, s.armed, s.reply = false, 0, false, nil
	case "handover":
		// Nothing changes, but that the model is asked again.
		s.deploy(time.Hour)
		s.reply = nil
	case "late":
		s.deploy(0)
		s.turn, s.queued, s.armed, s.reply = false, 0, false, nil
	}
	if err != nil {
		s.fail("%v", err)
	}
	s.observe()
}

func (s *schedule) pauseIfActive() {
	if s.phase == goal.Active {
		s.halt(goal.Paused)
	}
}

// moveEvent picks any event in flight, so that deliveries come late and out of order.
func (s *schedule) moveEvent(name string) {
	if len(s.network) == 0 {
		return
	}
	i := s.random.IntN(len(s.network))
	event := s.network[i]
	if name != "duplicate" {
		s.network = slices.Delete(s.network, i, i+1)
	}
	if name == "drop" {
		return
	}
	admitted, err := s.engine.Continue(s.t.Context(), &internalv1.ContinueGoalRequest{
		Tenant: event.Tenant, SessionId: event.SessionId, Revision: event.Goal.Revision, IdlePoint: event.IdlePoint, BlockReason: goal.Exhausted(event.Goal),
	})
	if current := s.due() && event.moment == s.moment; err != nil || admitted != current {
		s.fail("admitted = %t (%v) for an event that is current = %t", admitted, err, current)
	}
	s.outcomes[admitted]++
	switch {
	case !admitted:
	case s.rounds-s.resumeAt >= roundBudget:
		s.halt(goal.Blocked)
	default:
		s.rounds++
		s.begin()
	}
}

func (s *schedule) endTurn(normally bool) {
	if !s.turn {
		return
	}
	if normally {
		s.reply <- providertest.Say("Done for now.")
	} else {
		s.reply <- providertest.Fail(400, "refused")
		s.armed = false
	}
	s.reply = nil
	if err := s.awaitTurnEnd(s.call, s.view.Cursor); err != nil {
		s.fail("%v", err)
	}
	s.end(normally)
}

func (s *schedule) answerPlan(approve bool) error {
	if !s.plan {
		return nil
	}
	answer := &reinsv1.PlanAnswer{Revision: s.view.Pending.GetPlan().Revision, Decision: reinsv1.PlanDecision_PLAN_DECISION_REJECT}
	if s.plan = false; approve {
		answer.Decision, s.gate = reinsv1.PlanDecision_PLAN_DECISION_APPROVE, false
		s.begin()
	} else {
		s.pauseIfActive()
	}
	_, err := s.engine.Answer(s.t.Context(), s.call, s.view.Pending.Id, &reinsv1.Answer{Kind: &reinsv1.Answer_Plan{Plan: answer}})
	return err
}

// observe compares the session with what is expected, and waits for the model
// request or the idle event that should follow.
func (s *schedule) observe() {
	if s.turn && s.reply == nil {
		if s.reply = s.awaitRequest(); s.reply == nil {
			s.fail("the turn made no model request")
		}
	}
	view, err := s.engine.Get(s.t.Context(), s.call)
	if err != nil {
		s.fail("%v", err)
	}
	s.view = view
	got := s.expected
	got.turn, got.queued, got.gate, got.plan = view.TurnId != "", len(view.Queue), view.Controls.PlanGateClosed, view.Pending != nil
	got.phase, got.armed, got.rounds = view.Goal.Phase, view.Goal.Armed, int(view.Goal.Spent.GetRounds())
	if got != s.expected {
		s.fail("the session is %+v, want %+v", got, s.expected)
	}
	if !s.due() {
		s.busyAt = view.Cursor
	}
	if !s.due() || s.heard == s.moment {
		return
	}
	event := s.awaitIdle(func(e *internalv1.IdleEvent) bool {
		return e.SessionId == view.Id && e.Goal.Revision == view.Goal.Revision && e.IdlePoint > s.busyAt
	})
	if event == nil {
		s.fail("no idle event was published for the armed Goal")
	}
	s.network, s.heard = append(s.network, inFlight{event, s.moment}), s.moment
}

func (s *schedule) fail(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("seed %d, after %s: %s", s.seed, strings.Join(s.history, ", "), fmt.Sprintf(format, args...))
}
