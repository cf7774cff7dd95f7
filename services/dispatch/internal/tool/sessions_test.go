package tool

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
)

func TestAnIdleSessionIsDroppedButStaysFenced(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := NewRunner(config.Static(&config.Config{}), nil, nil)
		defer r.Close()
		scope := &internalv1.Scope{Tenant: "t", SessionId: "s"}
		session, leave, _ := r.Session(scope)
		if err := session.claim(5); err != nil {
			t.Fatal(err)
		}
		gone := (&Permit{session: session}).Keep(Resident{Stop: func() {}})
		leave()
		heldAfterAWhile := func() bool {
			time.Sleep(2 * sessionIdle)
			return len(r.held()) > 0
		}

		if !heldAfterAWhile() {
			t.Error("a session with a resident was dropped")
		}
		if gone(); heldAfterAWhile() {
			t.Error("an idle session was kept")
		}
		late := &internalv1.ExecuteRequest{Authority: &internalv1.Authority{Scope: scope}, Epoch: 4}
		if _, err := r.Execute(t.Context(), late); fault.ReasonOf(err) != fault.OwnerChanged {
			t.Errorf("an older epoch got %v", err)
		}
	})
}

func TestAStopEndsResidentsAndAPurgeSoonFreesTheSession(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := NewRunner(config.Static(&config.Config{}), nil, nil)
		defer r.Close()
		scope := &internalv1.Scope{Tenant: "t", SessionId: "s"}
		for _, purge := range []bool{false, true} {
			session, leave, _ := r.Session(scope)
			stopped := false
			(&Permit{session: session}).Keep(Resident{Stop: func() { stopped = true }})
			leave()
			_, err := r.Enforce(t.Context(), &internalv1.EnforceRequest{Scope: scope, Fence: &internalv1.Fence{JobsThrough: 1}, Purge: purge})
			if time.Sleep(2 * purgedIdle); err != nil || !stopped || (len(r.held()) == 0) != purge {
				t.Errorf("purge %v: error %v, stopped %v, %d sessions held", purge, err, stopped, len(r.held()))
			}
		}
	})
}
