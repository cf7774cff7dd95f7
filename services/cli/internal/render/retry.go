package render

import (
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Retry follows when a model request that has failed will be sent again.
type Retry struct{ at time.Time }

// Apply takes in the session's next event.
func (r *Retry) Apply(e *reinsv1.Event) {
	if at := e.GetNotice().GetRetryAt(); at != nil {
		r.at = at.AsTime()
	} else if e.GetTurnEnded() != nil || e.GetModelReplied() != nil || e.GetDelta() != nil {
		r.at = time.Time{}
	}
}

// Countdown says how long is left at now, or returns "" if no request is held back.
func (r Retry) Countdown(now time.Time) string {
	if !r.at.After(now) {
		return ""
	}
	return "Asking the model again in " + (r.at.Sub(now) + time.Second - 1).Truncate(time.Second).String()
}
