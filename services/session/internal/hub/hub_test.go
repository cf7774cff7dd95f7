package hub

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

func TestAWatcherIsCutOffOnlyPastItsBacklog(t *testing.T) {
	t.Parallel()
	event := &reinsv1.Event{Actor: strings.Repeat("x", 1000)}
	fit := maxBacklogBytes / (proto.Size(event) + eventOverhead)
	for count, want := range map[int]fault.Reason{fit: 0, fit + 1: fault.WatcherTooSlow} {
		var h Hub
		w := h.Subscribe(Extras{}, nil)
		for range count {
			h.Publish(event)
		}
		if events, err := w.Next(t.Context()); fault.ReasonOf(err) != want || err == nil && len(events) != count {
			t.Errorf("%d events behind: got %d and %v", count, len(events), err)
		}
	}
}
