package tool

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/fault"
)

func TestAnIdleSessionIsDroppedButStaysFenced(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := NewRunner(nil, nil, nil)
		defer r.Close()
		scope := &internalv1.Scope{Tenant: "t", SessionId: "s"}
		if _, err := r.Reconcile(t.Context(), &internalv1.ReconcileRequest{Scope: scope, Epoch: 5}); err != nil {
			t.Fatal(err)
		}
		session, leave, _ := r.Session(scope)
		gone := (&Permit{session: session}).Keep(Resident{Stop: func() {}})
		leave()
		heldAfterAWhile := func() bool {
			time.Sleep(2 * sessionIdle)
			r.mu.Lock()
			defer r.mu.Unlock()
			return len(r.sessions) > 0
		}

		if !heldAfterAWhile() {
			t.Error("a session with a resident was dropped")
		}
		if gone(); heldAfterAWhile() {
			t.Error("an idle session was kept")
		}
		if _, err := r.Reconcile(t.Context(), &internalv1.ReconcileRequest{Scope: scope, Epoch: 4}); fault.ReasonOf(err) != fault.OwnerChanged {
			t.Errorf("an older epoch got %v", err)
		}
	})
}

func TestAReleaseStopsResidentsAndAPurgeFreesTheSession(t *testing.T) {
	t.Parallel()
	r := NewRunner(nil, nil, nil)
	defer r.Close()
	scope := &internalv1.Scope{Tenant: "t", SessionId: "s"}
	for _, purge := range []bool{false, true} {
		session, leave, _ := r.Session(scope)
		stopped := false
		(&Permit{session: session}).Keep(Resident{Stop: func() { stopped = true }})
		leave()
		if err := r.Release(scope, purge); err != nil || !stopped || (len(r.sessions) == 0) != purge {
			t.Errorf("purge %v: error %v, stopped %v, %d sessions held", purge, err, stopped, len(r.sessions))
		}
	}
}
