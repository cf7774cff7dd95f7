package outage_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reins/reins/services/session/internal/outage"
)

const patience = 10 * time.Second

// ride calls a service that is down until a time, and returns whether it answered and the attempts made.
func ride(ctx context.Context, s *outage.Service, downUntil time.Time) (answered bool, attempts int) {
	s.Ride(ctx, func() time.Duration {
		attempts++
		if answered = !time.Now().Before(downUntil); answered {
			return 0
		}
		return patience
	})
	return answered, attempts
}

func TestAShortOutageIsWaitedOutAndReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun, over int
		ctx := outage.Observed(t.Context(), func(string, time.Time) func() {
			begun++
			return func() { over++ }
		})
		if answered, _ := ride(ctx, &outage.Service{}, time.Now().Add(patience/2)); !answered || begun != 1 || over != 1 {
			t.Errorf("answered is %t, after %d waits of which %d ended", answered, begun, over)
		}
	})
}

func TestCallsShareTheirPatienceWithALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, back := &outage.Service{}, time.Now().Add(2*patience)
		if answered, attempts := ride(t.Context(), s, back); answered || attempts < 2 {
			t.Errorf("the first call: answered is %t after %d attempts", answered, attempts)
		}
		if _, attempts := ride(t.Context(), s, back); attempts != 1 {
			t.Errorf("the second call made %d attempts, want 1", attempts)
		}
		time.Sleep(3 * patience)
		if answered, _ := ride(t.Context(), s, time.Now().Add(patience/2)); !answered {
			t.Error("a later outage was not waited out")
		}
	})
}
