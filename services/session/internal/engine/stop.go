package engine

import (
	"errors"
	"fmt"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	// interruptGrace is how long dispatch gets to report on a call that was told to end.
	interruptGrace = 3 * time.Second
	// cancelledFactsWait leaves time to store a cancelled turn's end within cancelWait.
	cancelledFactsWait = cancelWait - 150*time.Millisecond
)

// stop is why a turn or a crew ends. It is an error so that it can be the cause
// of a context's end.
type stop struct {
	reason reinsv1.StopReason
	detail string
	// cause, if there is one, is for the server's log.
	cause error
	// by is when the turn should have ended, even if that leaves its facts incomplete.
	by time.Time
}

func (s *stop) Error() string { return s.detail }

func (s *stop) is(reason reinsv1.StopReason) bool { return s.reason == reason }

func stopped(reason reinsv1.StopReason, format string, args ...any) *stop {
	return &stop{reason: reason, detail: toolspec.Valid(fmt.Sprintf(format, args...))}
}

// stopOf is the stop that a log records.
func stopOf(requested *reinsv1.StopRequested) *stop {
	wait := interruptGrace
	if requested.StopReason == reinsv1.StopReason_STOP_REASON_CANCELLED {
		wait = cancelledFactsWait
	}
	return stopped(requested.StopReason, "%s", requested.Detail).within(wait)
}

func completed() *stop { return &stop{reason: reinsv1.StopReason_STOP_REASON_COMPLETED} }

func cancelled() *stop {
	return stopped(reinsv1.StopReason_STOP_REASON_CANCELLED, "the turn was cancelled").within(cancelledFactsWait)
}

func interrupted(what string) *stop {
	return stopped(reinsv1.StopReason_STOP_REASON_INTERRUPTED, "%s; send a message to carry on", what).within(interruptGrace + time.Second)
}

// outlasted ends the calls and requests that outlast a drain. The turn goes on.
func outlasted() *stop {
	return stopped(reinsv1.StopReason_STOP_REASON_UNSPECIFIED, "the server was restarted, and could wait no longer").within(interruptGrace + time.Second)
}

func (s *stop) within(wait time.Duration) *stop {
	s.by = time.Now().Add(wait)
	return s
}

func shutdown() *stop { return interrupted("the server stopped") }

func failed(err error) *stop {
	if s, ok := errors.AsType[*stop](err); ok {
		return s
	}
	end := stopped(reinsv1.StopReason_STOP_REASON_FAILED, "%s", fault.Message(err))
	end.cause = err
	return end
}
