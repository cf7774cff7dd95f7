package engine

import (
	"cmp"
	"context"
	"maps"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/label"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

const maxTitleBytes = 256

// Update changes a session's title and labels.
func (e *Engine) Update(ctx context.Context, call Call, req *reinsv1.UpdateSessionRequest) (*reinsv1.Session, error) {
	removed := map[string]string{}
	for _, name := range req.RemoveLabels {
		removed[name] = ""
	}
	if err := cmp.Or(checkTitle(req.GetTitle()), label.Check(req.Labels), label.Check(removed)); err != nil {
		return nil, err
	}
	return e.mutate(ctx, call, func(s *session) error {
		now := s.st.Origin
		next := &reinsv1.SessionUpdated{Title: now.Title, Labels: map[string]string{}}
		if req.Title != nil {
			next.Title = state.OneLine(req.GetTitle())
		}
		maps.Copy(next.Labels, now.Labels)
		for _, name := range req.RemoveLabels {
			if _, set := req.Labels[name]; set {
				return fault.New(fault.InvalidArgument, "label %.40q is both set and removed; choose one", name)
			}
			delete(next.Labels, name)
		}
		maps.Copy(next.Labels, req.Labels)
		if err := label.Check(next.Labels); err != nil || next.Title == now.Title && maps.Equal(next.Labels, now.Labels) {
			return err
		}
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_SessionUpdated{SessionUpdated: next}})
		return nil
	})
}

func checkTitle(title string) error {
	if len(title) > maxTitleBytes {
		return fault.New(fault.LimitExceeded, "the title has %d bytes; the limit is %d", len(title), maxTitleBytes)
	}
	return nil
}

// checkPrivate refuses a private session that would be nobody's.
func checkPrivate(call Call, private bool) error {
	if private && call.CallerID == "" {
		return store.ErrNoSubject()
	}
	return nil
}
