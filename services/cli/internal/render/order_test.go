package render_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

// actor makes the events of one agent.
type actor struct {
	id    string
	depth uint32
}

func (a actor) event(e *reinsv1.Event) *reinsv1.Event {
	e.AgentId, e.Depth = a.id, a.depth
	return e
}

func toolCall(id, tool, subject string) *reinsv1.ToolCall {
	return &reinsv1.ToolCall{Id: id, Name: tool, Arguments: fmt.Sprintf(`{"path":%q}`, subject)}
}

func (a actor) replies(calls ...*reinsv1.ToolCall) *reinsv1.Event {
	return a.event(&reinsv1.Event{Kind: &reinsv1.Event_ModelReplied{ModelReplied: &reinsv1.ModelReplied{Reply: &reinsv1.Reply{Calls: calls}}}})
}

func (a actor) starts(id, tool, subject string) *reinsv1.Event {
	return a.event(&reinsv1.Event{Kind: &reinsv1.Event_ToolStarted{ToolStarted: &reinsv1.ToolStarted{Call: toolCall(id, tool, subject)}}})
}

// finishes gives a result that is shown as "└ " and the text.
func (a actor) finishes(id, tool, text string) *reinsv1.Event {
	result := &reinsv1.ToolResult{Status: reinsv1.CallStatus_CALL_STATUS_DENIED, Output: text}
	return a.event(&reinsv1.Event{Kind: &reinsv1.Event_ToolFinished{ToolFinished: &reinsv1.ToolFinished{CallId: id, Tool: tool, Result: result}}})
}

func (a actor) hires(callID string) (actor, *reinsv1.Event) {
	crew := actor{a.id + "/" + callID, a.depth + 1}
	return crew, crew.event(&reinsv1.Event{Kind: &reinsv1.Event_CrewStarted{CrewStarted: &reinsv1.CrewStarted{ParentAgentId: a.id, CallId: callID}}})
}

func (a actor) ends() *reinsv1.Event {
	return a.event(&reinsv1.Event{Kind: &reinsv1.Event_CrewEnded{CrewEnded: &reinsv1.CrewEnded{StopReason: reinsv1.StopReason_STOP_REASON_COMPLETED}}})
}

func shown(changes []transcript.Change) (text string) {
	for _, c := range changes {
		text = render.Lines(text, render.Screen{}.Progress(c))
	}
	return text
}

// numbered makes e the next stored event.
func numbered(o *render.Order, e *reinsv1.Event) *reinsv1.Event {
	e.Seq = o.Now().GetCursor() + 1
	return e
}

func feed(o *render.Order, events ...*reinsv1.Event) (text string) {
	for _, e := range events {
		text = render.Lines(text, shown(o.Add(numbered(o, e))))
	}
	return text
}

// asTheyCome is the text of the starts and results, with none held back.
func asTheyCome(events []*reinsv1.Event) (text string) {
	for _, e := range events {
		margin := strings.Repeat("    ", int(e.GetDepth()))
		if call := e.GetToolStarted().GetCall(); call != nil {
			text = render.Lines(text, margin+"● tool "+e.GetAgentId()+"/"+call.GetId())
		} else if finished := e.GetToolFinished(); finished != nil {
			text = render.Lines(text, margin+"  └ "+finished.GetResult().GetOutput())
		}
	}
	return text
}

func wantLines(t *testing.T, got string, want ...string) {
	t.Helper()
	if got != strings.Join(want, "\n") {
		t.Errorf("got\n%s\nwant\n%s", got, strings.Join(want, "\n"))
	}
}

// drawWork returns an agent's events as they would be in turn, and as they may be side
// by side. A step of the latter is what one commit holds. Every agent uses the same call ids.
func drawWork(t *rapid.T, a actor) (inTurn []*reinsv1.Event, steps [][]*reinsv1.Event) {
	for range rapid.IntRange(0, 2).Draw(t, "replies") {
		var lanes [][][]*reinsv1.Event
		var results [][]*reinsv1.Event
		for i := range rapid.IntRange(1, 3).Draw(t, "calls") {
			id := fmt.Sprint(i)
			start, result := a.starts(id, "tool", a.id+"/"+id), []*reinsv1.Event{a.finishes(id, "tool", "of "+a.id+"/"+id)}
			var lane [][]*reinsv1.Event
			inTurn = append(inTurn, start)
			if a.depth < 2 && rapid.Bool().Draw(t, "crew") {
				crew, hired := a.hires(id)
				own, ownSteps := drawWork(t, crew)
				inTurn, lane = append(inTurn, own...), append([][]*reinsv1.Event{{hired}}, ownSteps...)
				result = append([]*reinsv1.Event{crew.ends()}, result...)
			}
			inTurn, steps = append(inTurn, result...), append(steps, []*reinsv1.Event{start})
			lanes, results = append(lanes, lane), append(results, result)
		}
		for len(lanes) > 0 {
			switch i := rapid.IntRange(0, len(lanes)-1).Draw(t, "lane"); {
			case len(lanes[i]) > 0:
				steps, lanes[i] = append(steps, lanes[i][0]), lanes[i][1:]
			case len(lanes[0]) > 0:
				steps, lanes[0] = append(steps, lanes[0][0]), lanes[0][1:]
			default:
				steps, lanes, results = append(steps, results[0]), lanes[1:], results[1:]
			}
		}
	}
	return inTurn, steps
}

func TestCallsSideBySideReadAsIfTheyHadRunInTurn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		inTurn, steps := drawWork(t, actor{})
		if got, want := feed(&render.Order{}, slices.Concat(steps...)...), asTheyCome(inTurn); got != want {
			t.Fatalf("got\n%s\nwant\n%s", got, want)
		}
	})
}

func TestAReaderWhoJoinsAnywhereSeesEveryResultOnceAndUnderNoOtherCall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, steps := drawWork(t, actor{})
		events := slices.Concat(steps[rapid.IntRange(0, len(steps)).Draw(t, "joined"):]...)
		var o render.Order
		got := render.Lines(feed(&o, events...), shown(o.Flush()))
		if want := strings.Count(asTheyCome(events), "└"); strings.Count(got, "└") != want {
			t.Fatalf("want %d results in\n%s", want, got)
		}
		above := map[int]string{}
		for line := range strings.Lines(got) {
			if margin, subject, ok := strings.Cut(line, "● "); ok {
				above[len(margin)] = strings.TrimSpace(subject)
			} else if margin, of, _ := strings.Cut(line, "  └ of "); !slices.Contains([]string{"tool", "crew", "tool " + strings.TrimSpace(of)}, above[len(margin)]) {
				t.Fatalf("%q stands under %q in\n%s", line, above[len(margin)], got)
			}
		}
	})
}

func TestTheFirstOpenCallIsShownAtOnceAndTheNextWhenItHasFinished(t *testing.T) {
	var o render.Order
	var root actor
	wantLines(t, feed(&o, root.starts("1", "grep", "a"), root.starts("2", "grep", "b"), root.starts("3", "grep", "c")), "● grep a")
	wantLines(t, feed(&o, root.finishes("1", "grep", "A")), "  └ A", "● grep b")
	wantLines(t, shown(o.Flush()), "● grep c")
}

func TestAResultIsGivenItsCallAgainAfterANoteAndIfItNeverStarted(t *testing.T) {
	var root actor
	notice := &reinsv1.Event{Kind: &reinsv1.Event_Notice{Notice: &reinsv1.Notice{Text: "Slow."}}}
	wantLines(t, feed(&render.Order{}, root.starts("1", "grep", "a"), notice, root.finishes("1", "grep", "A")), "● grep a", "! Slow.", "  └ A")
	wantLines(t, feed(&render.Order{},
		root.replies(toolCall("3", "write_file", "c")), root.starts("1", "grep", "a"), root.starts("2", "grep", "b"), notice,
		root.finishes("1", "grep", "A"), root.finishes("2", "grep", "B"), root.finishes("3", "write_file", "C")),
		"● grep a", "! Slow.", "● grep a", "  └ A", "● grep b", "  └ B", "● write_file c", "  └ C")
}

func TestRunningCallsAreListedInTheRowsThatThereAre(t *testing.T) {
	var o render.Order
	var root actor
	list := func(rows int) string { return strings.Join(render.Screen{}.Running(&o, rows), "\n") }
	feed(&o, root.starts("1", "crew", "a"))
	wantLines(t, o.Doing()+list(9), "Running crew")

	first, firstHired := root.hires("1")
	second, secondHired := root.hires("2")
	feed(&o, root.starts("2", "crew", "b"), root.starts("3", "grep", "c"), firstHired, secondHired,
		first.starts("1", "grep", "x"), first.starts("2", "grep", "y"), second.replies())
	wantLines(t, o.Doing(), "Running 3 calls")
	wantLines(t, list(5), "  ○ crew a", "    ○ grep x", "    ○ grep y", "  ○ crew (done) b", "  ○ grep c")
	wantLines(t, list(4), "  ○ crew (2 calls) a", "  ○ crew (done) b", "  ○ grep c")
	wantLines(t, list(2), "  ○ crew (2 calls) a", "  and 2 more")
}

func TestOneCrewsReplyLeavesAnothersCountdown(t *testing.T) {
	now, waiting, other := time.Now(), actor{"a", 1}, actor{"b", 1}
	var o render.Order
	feed(&o, waiting.event(&reinsv1.Event{Kind: &reinsv1.Event_Notice{Notice: &reinsv1.Notice{RetryAt: timestamppb.New(now.Add(time.Minute))}}}), other.replies())
	wantLines(t, o.Countdown(now), "Asking the model again in 1m0s")
	feed(&o, waiting.replies())
	wantLines(t, o.Countdown(now), "")
}

func TestOnlyTheCallOnShowPrintsLive(t *testing.T) {
	var o render.Order
	var root actor
	prints := func(id, text string) int {
		piece := &reinsv1.CommandOutput{CallId: id, Text: text, NextOffset: uint64(len(text))}
		return len(o.Add(&reinsv1.Event{Kind: &reinsv1.Event_CommandOutput{CommandOutput: piece}}))
	}
	feed(&o, root.starts("1", "run_command", "a"), root.starts("2", "run_command", "b"))
	if first, second := prints("1", "A\n"), prints("2", "one\ntwo\n10%\r90%"); first != 1 || second != 0 {
		t.Errorf("got %d and %d changes", first, second)
	}
	feed(&o, root.finishes("1", "run_command", "A"))
	wantLines(t, strings.Join(render.Screen{}.Printing(&o, 2), "\n"), "  │ two", "  │ 90%")
}
