package engine_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/services/session/internal/engine"
)

const (
	statusOK      = reinsv1.CallStatus_CALL_STATUS_OK
	statusDenied  = reinsv1.CallStatus_CALL_STATUS_DENIED
	statusSkipped = reinsv1.CallStatus_CALL_STATUS_NOT_STARTED
)

// inOrder is what running calls one after another gives, kept without any of the engine's code.
type inOrder struct {
	files     map[string]string
	planning  bool
	onceGrant bool
}

// move is a call, and what it does when it runs in its turn.
type move struct {
	pt.Call
	reads bool
	// file and mark, for a write, tell afterwards whether one that was cut off happened.
	file, mark string
	run        func(*inOrder) (status reinsv1.CallStatus, output string)
}

func randomMove(random *rand.Rand, outside string) move {
	file, mark := fmt.Sprint("file", random.IntN(2)), fmt.Sprint("mark", random.Int())
	read := func(call pt.Call) move {
		return move{Call: call, reads: true, run: func(w *inOrder) (reinsv1.CallStatus, string) {
			if w.planning && call.Name == "run_command" {
				return statusDenied, ""
			}
			return statusOK, w.files[file]
		}}
	}
	write := func(call pt.Call, change func(string) string) move {
		return move{Call: call, file: file, mark: mark, run: func(w *inOrder) (reinsv1.CallStatus, string) {
			if w.planning {
				return statusDenied, ""
			}
			w.files[file] = change(w.files[file])
			return statusOK, ""
		}}
	}
	switch n := random.IntN(32); {
	case n < 5:
		return read(pt.Tool("read_file", pt.Args{"path": file}))
	case n < 10:
		return read(pt.Command("cat " + file))
	case n < 13:
		// It would be refused a file that a command has changed since it was read.
		file = "file0"
		return write(pt.Tool("write_file", pt.Args{"path": file, "content": mark + "."}), func(string) string { return mark + "." })
	case n < 18:
		file = "file1"
		return write(pt.Command(fmt.Sprintf("printf %s. >> %s", mark, file)), func(old string) string { return old + mark + "." })
	case n < 20:
		return move{Call: pt.Tool("ask_user", `{"question":"Which?"}`), run: func(*inOrder) (reinsv1.CallStatus, string) { return statusOK, "the blue one" }}
	case n < 21:
		return move{Call: pt.Tool("enter_plan_mode", nil), run: func(w *inOrder) (reinsv1.CallStatus, string) {
			w.planning = true
			return statusOK, ""
		}}
	case n < 25:
		return move{Call: pt.Tool("request_permissions", pt.Args{"read_paths": []string{outside}, "reason": "to read it"}), run: func(w *inOrder) (reinsv1.CallStatus, string) {
			if w.planning {
				return statusDenied, ""
			}
			w.onceGrant = true
			return statusOK, ""
		}}
	}
	return move{Call: pt.Tool("read_file", pt.Args{"path": outside}), reads: true, run: func(w *inOrder) (reinsv1.CallStatus, string) {
		if !w.onceGrant {
			return statusDenied, ""
		}
		w.onceGrant = false
		return statusOK, "from outside"
	}}
}

// trial is one session of random replies.
type trial struct {
	*rig
	inOrder
	random  *rand.Rand
	call    engine.Call
	outside string
	// granted and served count the grants for one call, and the reads that needed one.
	granted, served int
	// seen counts, over all trials, what the test is meant to meet.
	seen map[string]int
}

func TestRandomRepliesGiveWhatTheirCallsWouldInOrder(t *testing.T) {
	t.Parallel()
	r, seen := newRig(t, "[limits]\nrepeated_failures = 100\n[personas.default]\nprompt = \"Work.\""), map[string]int{}
	outside := filepath.Join(t.TempDir(), "outside")
	r.must(os.WriteFile(outside, []byte("from outside"), 0o600))
	for seed := range uint64(max(scheduleCount()/100, 40)) {
		s := &trial{rig: r, random: rand.New(rand.NewPCG(seed, 1)), call: r.newSession(), outside: outside, seen: seen}
		// write_file would be refused an unread file that had content.
		s.files = map[string]string{"file0": "", "file1": "empty."}
		for name, content := range s.files {
			r.must(os.WriteFile(filepath.Join(r.workspace, name), []byte(content), 0o600))
		}
		for range 3 {
			if err := s.playTurn(); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
	}
	for _, wanted := range []string{"side by side", "cut off", "served by a grant", "denied"} {
		if seen[wanted] == 0 {
			t.Errorf("no call was %s: %v", wanted, seen)
		}
	}
}

func (s *trial) playTurn() error {
	var moves []move
	var reply pt.Reply
	for range 2 + s.random.IntN(8) {
		moves = append(moves, randomMove(s.random, s.outside))
		reply.Calls = append(reply.Calls, moves[len(moves)-1].Call)
	}
	s.answerWith(func(request *pt.Request) pt.Reply {
		if request.Step() == 0 {
			return reply
		}
		return pt.Say("Done.")
	})
	before := s.done(s.engine.Get(s.t.Context(), s.call))
	// It has lapsed with the last turn.
	s.onceGrant = false
	s.send(s.call, "change the files")
	s.disturb(before.Cursor, s.random.IntN(4), s.random.IntN(2*len(moves)+4))
	return s.compare(moves, s.events(s.call, before.Cursor))
}

// disturb answers the turn's questions until it ends, and after so many events
// cancels it, crashes the engine or leaves it alone.
func (s *trial) disturb(cursor uint64, fault, after int) {
	ctx, due := s.t.Context(), errors.New("due")
	for {
		var result *reinsv1.Result
		err := s.engine.Watch(ctx, s.call, &reinsv1.WatchSessionRequest{Cursor: cursor, UntilSettled: true}, func(event *reinsv1.Event) error {
			result, cursor = event.GetResult(), max(cursor, event.Seq)
			if after--; after == -1 && fault < 2 {
				return due
			}
			return nil
		})
		switch pending := result.GetPending(); {
		case errors.Is(err, due) && fault == 0:
			_, _ = s.engine.Cancel(ctx, s.call, "") // on a busy machine it may not yet hold
		case errors.Is(err, due):
			s.crash()
		case pending.GetQuestion() != nil:
			s.done(s.engine.Answer(ctx, s.call, pending.Id, &reinsv1.Answer{Kind: &reinsv1.Answer_Text{Text: "the blue one"}}))
		case pending != nil:
			s.granted++
			s.done(s.engine.Answer(ctx, s.call, pending.Id, &reinsv1.Answer{Kind: &reinsv1.Answer_Permission{Permission: reinsv1.PermissionAnswer_PERMISSION_ANSWER_ONCE}}))
		default:
			s.must(err)
			// Nothing that a crash left may still write.
			s.done(s.engine.Stop(ctx, s.call))
			return
		}
	}
}

func (s *trial) compare(moves []move, events []*reinsv1.Event) error {
	var calls []*reinsv1.ToolCall
	results, running := map[string][]*reinsv1.ToolResult{}, map[string]bool{}
	for _, event := range events {
		calls = append(calls, event.GetModelReplied().GetReply().GetCalls()...)
		if started := event.GetToolStarted(); started != nil {
			if running[started.Call.Id] = true; len(running) > 1 {
				s.seen["side by side"]++
			}
		}
		if finished := event.GetToolFinished(); finished != nil {
			delete(running, finished.CallId)
			results[finished.CallId] = append(results[finished.CallId], finished.Result)
		}
	}
	actual, cutOff := map[string]string{}, false
	for name := range s.files {
		content, err := os.ReadFile(filepath.Join(s.workspace, name))
		s.must(err)
		actual[name] = string(content)
	}
	for i, call := range calls {
		if len(results[call.Id]) != 1 {
			return fmt.Errorf("call %d, %v, has the results %v", i, call, results[call.Id])
		}
		m, result := moves[i], results[call.Id][0]
		if result.Status != statusOK && result.Status != statusDenied {
			if result.Status != statusSkipped && m.mark != "" && strings.Contains(actual[m.file], m.mark) {
				m.run(&s.inOrder)
			}
			if s.seen["cut off"]++; result.Status == reinsv1.CallStatus_CALL_STATUS_FAILED {
				return fmt.Errorf("call %d, %v, failed: %s", i, call, result.Output)
			}
			cutOff = true
			continue
		}
		if cutOff && !m.reads {
			return fmt.Errorf("call %d, %v, ran after one that was cut off", i, call)
		}
		status, output := m.run(&s.inOrder)
		if result.Status != status || !strings.Contains(result.Output, output) || m.reads && strings.Count(result.Output, "mark") != strings.Count(output, "mark") {
			return fmt.Errorf("call %d, %v, gave %v, and in order gives %v with %q", i, call, result, status, output)
		}
		if status == statusDenied {
			s.seen["denied"]++
		} else if call.Name == "run_command" {
			// Its sandbox had the grant.
			s.onceGrant = false
		}
		if output == "from outside" {
			s.seen["served by a grant"]++
			s.served++
		}
	}
	if !maps.Equal(actual, s.files) || s.served > s.granted {
		return fmt.Errorf("the files are %v, and in order %v; %d grants served %d calls", actual, s.files, s.granted, s.served)
	}
	return nil
}
