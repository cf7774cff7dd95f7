package render

import (
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Retry follows when model requests that have failed will be sent again.
type Retry struct {
	// at is by agent, since crews that run side by side each have a request.
	at map[string]time.Time
}

// Apply takes in the session's next event.
func (r *Retry) Apply(e *reinsv1.Event) {
	switch at := e.GetNotice().GetRetryAt(); {
	case at != nil:
		if r.at == nil {
			r.at = map[string]time.Time{}
		}
		r.at[e.GetAgentId()] = at.AsTime()
	case e.GetTurnEnded() != nil, e.GetHandedOver() != nil:
		clear(r.at)
	case e.GetModelReplied() != nil, e.GetDelta() != nil, e.GetCrewEnded() != nil:
		delete(r.at, e.GetAgentId())
	}
}

// Countdown says how long is left at now until the next request, or returns "" if none is held back.
func (r Retry) Countdown(now time.Time) string {
	var next time.Time
	for _, at := range r.at {
		if at.After(now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	if next.IsZero() {
		return ""
	}
	return "Asking the model again in " + (next.Sub(now) + time.Second - 1).Truncate(time.Second).String()
}
