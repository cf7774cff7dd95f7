package harness

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// ToResult reads a stream of Run or WatchSession up to its result.
func ToResult[R interface{ GetEvent() *reinsv1.Event }](t testing.TB, stream interface{ Recv() (R, error) }) (events Events) {
	t.Helper()
	for {
		resp, err := stream.Recv()
		if err != nil {
			t.Fatalf("waiting for a result: %v; so far:\n%s", err, events)
		}
		if events = append(events, resp.GetEvent()); resp.GetEvent().GetResult() != nil {
			return events
		}
	}
}

// Events is a stretch of a session's log.
type Events []*reinsv1.Event

// All picks the events of one kind:
//
//	turns := harness.All(events, (*reinsv1.Event).GetTurnStarted)
func All[T any](events Events, kind func(*reinsv1.Event) *T) (found []*T) {
	for _, event := range events {
		if payload := kind(event); payload != nil {
			found = append(found, payload)
		}
	}
	return found
}

// Is matches the events of one kind, for Session.Until.
func Is[T any](kind func(*reinsv1.Event) *T) func(*reinsv1.Event) bool {
	return func(e *reinsv1.Event) bool { return kind(e) != nil }
}

// Result returns the last result, or nil.
func (events Events) Result() *reinsv1.Result {
	for _, event := range slices.Backward(events) {
		if result := event.GetResult(); result != nil {
			return result
		}
	}
	return nil
}

// Results returns each tool call's result, in order.
func (events Events) Results() (results []*reinsv1.ToolResult) {
	for _, finished := range All(events, (*reinsv1.Event).GetToolFinished) {
		results = append(results, finished.GetResult())
	}
	return results
}

// Short names for the statuses that WantCalls is most often given.
const (
	OK          = reinsv1.CallStatus_CALL_STATUS_OK
	Interrupted = reinsv1.CallStatus_CALL_STATUS_INTERRUPTED
	NotStarted  = reinsv1.CallStatus_CALL_STATUS_NOT_STARTED
	Failed      = reinsv1.CallStatus_CALL_STATUS_FAILED
	Denied      = reinsv1.CallStatus_CALL_STATUS_DENIED
)

// WantCalls fails the test unless the tool calls ended in exactly these ways,
// and returns their results.
func (events Events) WantCalls(t testing.TB, want ...reinsv1.CallStatus) []*reinsv1.ToolResult {
	t.Helper()
	results := events.Results()
	if !slices.EqualFunc(results, want, func(r *reinsv1.ToolResult, s reinsv1.CallStatus) bool { return r.GetStatus() == s }) {
		t.Fatalf("want calls that end %v, got:\n%s", want, events)
	}
	return results
}

// WantOutcome fails the test unless the session settled in this way, and returns the result.
func (events Events) WantOutcome(t testing.TB, want reinsv1.Outcome) *reinsv1.Result {
	t.Helper()
	if got := events.Result().GetOutcome(); got != want {
		t.Fatalf("outcome %v, want %v:\n%s", got, want, events)
	}
	return events.Result()
}

// String shows an event a line, for a failure's message.
func (events Events) String() string {
	var text strings.Builder
	for _, event := range events {
		fmt.Fprintf(&text, "%d %v\n", event.GetSeq(), &reinsv1.Event{Depth: event.GetDepth(), Kind: event.GetKind()})
	}
	return text.String()
}
