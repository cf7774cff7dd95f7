package tests

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// chaosClient keeps sessions busy through whichever replica answers, and
// remembers all that it was told.
type chaosClient struct {
	t         *testing.T
	name      string
	goals     bool
	replicas  []*harness.Server
	workspace harness.Dir
	turns     *atomic.Int64
	sessions  []*chaosSession
}

type chaosSession struct {
	id        string
	workspace harness.Dir
	seen      harness.Events
	// accepted holds the inputs and objectives that were acknowledged.
	accepted []string
}

// work finishes the task that it has begun when ctx ends.
func (c *chaosClient) work(ctx context.Context) {
	var s *chaosSession
	for task := 0; ctx.Err() == nil; task++ {
		id := fmt.Sprint(c.name, "-", task)
		if task%5 == 0 {
			s = &chaosSession{workspace: c.workspace.Sub(id)}
			s.workspace.Write("ran", "")
			if !c.persist(func(ctx context.Context, api reinsv1.SessionServiceClient, opt grpc.CallOption) error {
				resp, err := api.CreateSession(ctx, &reinsv1.CreateSessionRequest{RequestId: "new-" + id, Session: &reinsv1.SessionOptions{Workspace: s.workspace.Path}}, opt)
				s.id = resp.GetSession().GetId()
				return err
			}) {
				return
			}
			c.sessions = append(c.sessions, s)
		}
		if !c.persist(func(ctx context.Context, api reinsv1.SessionServiceClient, opt grpc.CallOption) (err error) {
			if c.goals {
				_, err = api.SetGoal(ctx, &reinsv1.SetGoalRequest{RequestId: id, SessionId: s.id, Objective: id, Budgets: &reinsv1.GoalBudgets{MaxRounds: new(uint32(3))}}, opt)
			} else {
				_, err = api.SendInput(ctx, &reinsv1.SendInputRequest{RequestId: id, SessionId: s.id, Text: id}, opt)
			}
			return err
		}) {
			return
		}
		s.accepted = append(s.accepted, id)
		if !c.persist(func(ctx context.Context, api reinsv1.SessionServiceClient, opt grpc.CallOption) error {
			return c.follow(ctx, s, api, opt)
		}) {
			return
		}
	}
}

func (c *chaosClient) follow(ctx context.Context, s *chaosSession, api reinsv1.SessionServiceClient, opt grpc.CallOption) error {
	stream, err := api.WatchSession(ctx, &reinsv1.WatchSessionRequest{SessionId: s.id, Cursor: uint64(len(s.seen)), UntilSettled: true}, opt)
	if err != nil {
		return err
	}
	for {
		resp, err := stream.Recv()
		if err != nil || resp.GetEvent().GetResult() != nil {
			return err
		}
		s.seen = append(s.seen, resp.GetEvent())
		if resp.GetEvent().GetTurnEnded().GetStopReason() == reinsv1.StopReason_STOP_REASON_COMPLETED {
			c.turns.Add(1)
		}
	}
}

// persist repeats a call until it succeeds. Any failure but those that ask for
// another try is a fault of Reins's.
func (c *chaosClient) persist(call func(context.Context, reinsv1.SessionServiceClient, grpc.CallOption) error) bool {
	for deadline := time.Now().Add(testkit.Patience); ; time.Sleep(20 * time.Millisecond) {
		// Giving up on a call that may yet succeed is part of the test.
		ctx, cancel := context.WithTimeout(c.t.Context(), chaosLease/2+rand.N(4*chaosLease))
		err := call(ctx, c.replicas[rand.IntN(len(c.replicas))].Sessions, grpc.WaitForReady(false))
		cancel()
		if err == nil {
			return true
		}
		// Connect's client does not call it unavailable when the server dies in the middle of a call.
		code, text := status.Code(err), err.Error()
		reset := strings.HasSuffix(text, "connection reset by peer") || strings.HasSuffix(text, "broken pipe")
		cutOff := strings.HasSuffix(text, "unexpected EOF") || code == codes.Canceled && reset
		if code != codes.Unavailable && code != codes.DeadlineExceeded && !cutOff || time.Now().After(deadline) {
			c.t.Errorf("%s: %v", c.name, err)
			return false
		}
	}
}

// chaosTally says how much a run put to the test.
type chaosTally struct {
	Sessions, Events, Turns, Interrupted, Rounds, Ran, Unknown int
	// SideBySide counts the calls that started while another had no result.
	SideBySide int
	// TurnsCarried completed after a handover, and GoalsCarried began another round after one.
	Handovers, TurnsCarried, GoalsCarried int
}

// verify checks a session's log. Epochs holds the lease under which each event was stored.
func (s *chaosSession) verify(t *testing.T, srv *harness.Server, epochs []int64, tally *chaosTally) {
	// A look at the workspace may have added to the log since.
	log := srv.Session(s.id).History()[:len(epochs)]
	fail := func(format string, args ...any) {
		t.Helper()
		t.Fatalf("session %s: %s; its log:\n%s", s.id, fmt.Sprintf(format, args...), log)
	}
	for i, seen := range s.seen {
		if i >= len(log) || !proto.Equal(seen, log[i]) {
			fail("a watcher was sent an event that is not in its place: %v", seen)
		}
	}

	accepted := map[string]int{}
	started, finished := map[string]string{}, map[string]*reinsv1.ToolResult{}
	var round uint32
	var inTurn bool
	var lastStarted string
	for i, event := range log {
		if event.GetSeq() != uint64(i+1) {
			fail("event %d is numbered %d", i+1, event.GetSeq())
		}
		switch e := event.GetKind().(type) {
		case *reinsv1.Event_GoalChanged:
			if e.GoalChanged.GetChange() == "set" {
				accepted[e.GoalChanged.GetGoal().GetObjective()]++
				round = 0
			}
		case *reinsv1.Event_InputReturned:
			for _, input := range e.InputReturned.GetInputs() {
				accepted[input.GetText()]++
			}
		case *reinsv1.Event_TurnStarted:
			if e.TurnStarted.GetOrigin() == reinsv1.TurnOrigin_TURN_ORIGIN_ROUND {
				round++
				tally.Rounds++
			}
			if inTurn || e.TurnStarted.GetRound() != round || round > 3 {
				fail("event %d starts a turn out of order", i+1)
			}
			inTurn = true
			accepted[e.TurnStarted.GetInput().GetText()]++
		case *reinsv1.Event_TurnEnded:
			inTurn = false
			tally.Turns++
			if e.TurnEnded.GetStopReason() != reinsv1.StopReason_STOP_REASON_COMPLETED {
				tally.Interrupted++
			}
		case *reinsv1.Event_ToolStarted:
			number := strings.Fields(e.ToolStarted.GetCall().GetArguments())[1]
			if lastStarted != "" && finished[started[lastStarted]] == nil {
				if tally.SideBySide++; !strings.HasPrefix(number, chaosRead) || !strings.HasPrefix(lastStarted, chaosRead) {
					fail("event %d starts a call beside another, and one of them writes", i+1)
				}
			}
			started[number], lastStarted = e.ToolStarted.GetCall().GetId(), number
		case *reinsv1.Event_ToolFinished:
			if finished[e.ToolFinished.GetCallId()] != nil {
				fail("event %d is a call's second result", i+1)
			}
			finished[e.ToolFinished.GetCallId()] = e.ToolFinished.GetResult()
		}
	}
	if err := tally.addHandovers(log, epochs); err != nil {
		fail("%v", err)
	}
	for _, text := range s.accepted {
		if accepted[text] != 1 {
			fail("%s was acknowledged, and took effect %d times", text, accepted[text])
		}
	}

	// Each command wrote its own number to a file.
	ran := map[string]int{}
	for number := range strings.FieldsSeq(s.workspace.Read("ran")) {
		if ran[number]++; ran[number] > 1 || started[number] == "" {
			fail("command %s ran twice, or without being stored first", number)
		}
	}
	for number, id := range started {
		switch status := finished[id].GetStatus(); {
		case status == 0:
			fail("command %s has no result", number)
		case status == harness.OK && strings.HasPrefix(number, chaosRead):
			if !strings.Contains(finished[id].GetOutput(), number+"\n") {
				fail("command %s has another's output", number)
			}
		case status == harness.OK && ran[number] == 0, (status == harness.Denied || status == harness.NotStarted) && ran[number] > 0:
			fail("command %s ran %d times, but its result is %v", number, ran[number], status)
		case status == reinsv1.CallStatus_CALL_STATUS_UNKNOWN:
			tally.Unknown++
		}
	}
	tally.Sessions, tally.Events, tally.Ran = tally.Sessions+1, tally.Events+len(log), tally.Ran+len(ran)
}

// verifyWebhooks waits for a post about each turn that the client saw end.
func (s *chaosSession) verifyWebhooks(t *testing.T, receiver *hookReceiver) {
	for _, event := range s.seen {
		if event.GetTurnEnded() != nil {
			testkit.Eventually(t, "the webhook of "+event.GetTurnId(), func() bool {
				return slices.ContainsFunc(receiver.all(), func(post hookPost) bool { return post.Data.SessionID == s.id && post.Data.TurnID == event.GetTurnId() })
			})
		}
	}
}

// verifyUndo takes back every turn, the interrupted ones too, and then the undo.
func (s *chaosSession) verifyUndo(t *testing.T, srv *harness.Server) {
	written := s.workspace.Read("ran")
	if written == "" {
		return
	}
	for _, step := range []struct {
		request *reinsv1.RestoreFilesRequest
		want    string
	}{{&reinsv1.RestoreFilesRequest{SessionId: s.id, Turn: 1}, ""}, {&reinsv1.RestoreFilesRequest{SessionId: s.id, Redo: true}, written}} {
		done := harness.Call(t, srv.Sessions.RestoreFiles, step.request)
		if got := s.workspace.Read("ran"); got != step.want {
			t.Fatalf("%v gave %v, and left %q of %q; the log:\n%s", step.request, done, got, written, srv.Session(s.id).History())
		}
	}
}

// addHandovers checks that each handover was taken up, and that only the loss of a
// later owner ended the work that it carried.
func (tally *chaosTally) addHandovers(log harness.Events, epochs []int64) error {
	var takenAt int64
	var inTurn, turnCarried, goalCarried bool
	for i, event := range log {
		reason := event.GetGoalChanged().GetGoal().GetReason()
		restored := reason == "owner_changed" || event.GetStopRequested().GetStopReason() == reinsv1.StopReason_STOP_REASON_INTERRUPTED
		switch {
		case reason == "shutdown", restored && epochs[i] == takenAt:
			return fmt.Errorf("event %d ends work that was handed over", i+1)
		case event.GetHandedOver() != nil && (i+1 == len(log) || log[i+1].GetTakenOver() == nil):
			return fmt.Errorf("nobody took up the handover of event %d", i+1)
		case event.GetTakenOver() != nil:
			tally.Handovers++
			takenAt, turnCarried, goalCarried = epochs[i], inTurn, true
		case event.GetGoalChanged() != nil:
			goalCarried = false
		case event.GetTurnStarted() != nil:
			if goalCarried && event.GetTurnStarted().GetRound() > 0 {
				tally.GoalsCarried++
			}
			inTurn, goalCarried = true, false
		case event.GetTurnEnded() != nil:
			if turnCarried && event.GetTurnEnded().GetStopReason() == reinsv1.StopReason_STOP_REASON_COMPLETED {
				tally.TurnsCarried++
			}
			inTurn, turnCarried = false, false
		}
	}
	return nil
}
