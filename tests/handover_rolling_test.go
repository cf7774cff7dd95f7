package tests

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const rollingSessions = 32

// rollingKinds says what each session does, in turn. Its name is that of its workspace.
var rollingKinds = []string{"goal", "turn", "goal", "turn", "goal", "turn", "goal-asks", "turn-asks"}

var rollingName = regexp.MustCompile(`(goal|turn)(-asks)?-\d+`)

// rollingModel keeps every turn and Goal going until it is told to finish.
type rollingModel struct {
	mu       sync.Mutex
	requests map[string]int
	finish   bool
}

func (m *rollingModel) respond(r *pt.Request) (reply pt.Reply) {
	m.mu.Lock()
	defer m.mu.Unlock()
	name := rollingName.FindString(r.System)
	m.requests[name]++
	onGoal := strings.HasPrefix(name, "goal")
	switch {
	case strings.Contains(name, "asks") && len(r.Messages) == 1:
		return askColour()
	case r.Step() == 0, !m.finish && !onGoal:
		reply = pt.Run(fmt.Sprintf("echo %d >> ran", r.N))
	case m.finish && onGoal && r.Step() == 1:
		reply = goalDeclare("complete")
	default:
		reply = pt.Say("Done.")
	}
	if !m.finish {
		reply.Delay = time.Duration(100+r.N%7*50) * time.Millisecond
	}
	return reply
}

// awaitProgress waits until each session that needs no answer has made another request.
func (m *rollingModel) awaitProgress(t *testing.T, names []string) {
	t.Helper()
	m.mu.Lock()
	before := maps.Clone(m.requests)
	m.mu.Unlock()
	for _, name := range names {
		testkit.Eventually(t, name+" to go on", func() bool {
			m.mu.Lock()
			defer m.mu.Unlock()
			return strings.Contains(name, "asks") || m.requests[name] > before[name]
		})
	}
}

func TestARollingRestartStopsNothing(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T, *harness.Env) ([]*harness.Server, []*harness.Process){
		"of two replicas of every service": func(t *testing.T, env *harness.Env) ([]*harness.Server, []*harness.Process) {
			env.Config += failoverConfig(pgtest.Start(t).Database(t), "1h")
			c := env.Cluster(harness.Replicas{Session: 2, Policy: 2, Dispatch: 2, Driver: 2})
			return c.Session, c.Processes()
		},
		"of one server, twice": func(_ *testing.T, env *harness.Env) ([]*harness.Server, []*harness.Process) {
			srv := env.Serve()
			return []*harness.Server{srv}, []*harness.Process{srv.Process, srv.Process}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			model := &rollingModel{requests: map[string]int{}}
			env := harness.NewFunc(t, "[goal]\nmax_rounds = 0\n", model.respond)
			servers, processes := start(t, env)
			var names []string
			sessions, inputs := map[string]*harness.Session{}, map[string][]string{}
			for i := range rollingSessions {
				name := fmt.Sprint(rollingKinds[i%len(rollingKinds)], "-", i)
				s := servers[i/len(rollingKinds)%len(servers)].NewSession(&reinsv1.SessionOptions{Workspace: env.Workspace.Sub(name).Path})
				if strings.HasPrefix(name, "goal") {
					s.SetGoal("Keep at it.", nil)
				} else {
					inputs[name] = []string{s.Start("First."), s.Start("Second."), s.Start("Third.")}
				}
				if strings.Contains(name, "asks") {
					s.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN)
				}
				names, sessions[name] = append(names, name), s
			}

			// No client calls from here until the model has finished, not even to read.
			for _, p := range processes {
				model.awaitProgress(t, names)
				p.Restart()
			}
			model.awaitProgress(t, names)
			model.mu.Lock()
			model.finish = true
			model.mu.Unlock()

			for _, name := range names {
				if strings.Contains(name, "asks") {
					sessions[name].Answer(answerBlue)
				}
			}
			var total rollingTally
			for _, name := range names {
				sessions[name].Settle().WantOutcome(t, goalCompleted)
				total.add(t, name, sessions[name], env.Workspace.Sub(name), inputs[name])
			}
			t.Logf("%d restarts under %d sessions: %+v", len(processes), len(names), total)
		})
	}
}

type rollingTally struct{ Goals, Inputs, Turns, Commands, Handovers int }

// add checks that nothing of a session was cut off, lost or repeated, and counts it.
func (total *rollingTally) add(t *testing.T, name string, s *harness.Session, workspace harness.Dir, inputs []string) {
	t.Helper()
	log := s.History()
	fail := func(format string, args ...any) {
		t.Helper()
		t.Fatalf("%s: %s; its log:\n%s", name, fmt.Sprintf(format, args...), log)
	}
	var served, commands []string
	for _, turn := range s.Turns() {
		if total.Turns++; turn.GetStopReason() != reinsv1.StopReason_STOP_REASON_COMPLETED {
			fail("a turn ended with %v", turn.GetStopReason())
		}
		if turn.GetInput() != nil {
			served = append(served, turn.GetInput().GetId())
		}
	}
	if !slices.Equal(served, inputs) {
		fail("the inputs %v ran as %v", inputs, served)
	}
	if inputs == nil {
		if total.Goals++; s.Get().GetGoal().GetPhase() != reinsv1.GoalPhase_GOAL_PHASE_COMPLETE {
			fail("the Goal is not complete")
		}
	}
	for _, result := range log.Results() {
		if result.GetStatus() != harness.OK {
			fail("a call ended with %v", result)
		}
	}
	for _, started := range harness.All(log, (*reinsv1.Event).GetToolStarted) {
		if started.GetCall().GetName() == "run_command" {
			commands = append(commands, strings.Fields(started.GetCall().GetArguments())[1])
		}
	}
	var ran []string
	if workspace.Has("ran") {
		ran = strings.Fields(workspace.Read("ran"))
	}
	if !slices.Equal(ran, commands) {
		fail("the commands %v ran as %v", commands, ran)
	}
	handed, taken := handovers(log)
	if handed != taken || taken == 0 && !strings.HasPrefix(name, "turn-asks") {
		fail("it was handed over %d times, and taken over %d times", handed, taken)
	}
	total.Inputs, total.Commands, total.Handovers = total.Inputs+len(served), total.Commands+len(ran), total.Handovers+taken
}
