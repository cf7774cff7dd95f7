package admission

import (
	"testing"

	"github.com/reins/reins/services/internal/fault"
)

func fill(s *Slots, tenant string, quota, capacity int, shared bool) (taken int, refusal error) {
	for refusal == nil {
		if refusal = s.Take(tenant, quota, capacity, shared); refusal == nil {
			taken++
		}
	}
	return taken, refusal
}

func TestABusyTenantLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	var s Slots
	if taken, err := fill(&s, "busy", 0, 100, true); taken != 75 || fault.ReasonOf(err) != fault.RateLimited {
		t.Fatalf("the busy tenant got %d of 100 slots (%v), want 75", taken, err)
	}
	if taken, _ := fill(&s, "quiet", 0, 100, true); taken == 0 {
		t.Fatal("the quiet tenant got no slot")
	}
	s.Add("busy", -1)
	if s.Take("busy", 0, 100, true) == nil {
		t.Error("a freed slot went back to the tenant that is over its share")
	}
	if err := s.Take("third", 0, 100, true); err != nil {
		t.Errorf("a freed slot did not go to a newcomer: %v", err)
	}
}

func TestALoneTenantGetsTheWholeCapacityUpToItsQuota(t *testing.T) {
	t.Parallel()
	for quota, want := range map[int]int{0: 100, 7: 7} {
		if taken, _ := fill(&Slots{}, "local", quota, 100, false); taken != want {
			t.Errorf("quota %d: took %d slots, want %d", quota, taken, want)
		}
	}
}
