package engine

import (
	"context"
	"strings"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/fault"
)

// reconcileAttempts, a second apart, outlast a restart of dispatch or policy.
const reconcileAttempts = 60

func (s *session) reconcileRequest() *internalv1.ReconcileRequest {
	return &internalv1.ReconcileRequest{Scope: s.scope(), Live: s.st.Live, Epoch: s.lease.Epoch}
}

// reconcile has dispatch end the processes that are no longer allowed, and
// records what became of the jobs. It reports whether there is no more to do.
func (e *Engine) reconcile(ctx context.Context, request *internalv1.ReconcileRequest) bool {
	response, err := ask(ctx, e.Dispatch.Reconcile, request)
	if err != nil {
		return fault.ReasonOf(err) == fault.OwnerChanged
	}
	s, err := e.lock(ctx, request.Scope.Tenant, request.Scope.SessionId)
	if err != nil {
		return true
	}
	defer s.mu.Unlock()
	if len(response.Ended) > 0 {
		s.notice("Ended, because it is no longer allowed: " + strings.Join(response.Ended, "; "))
	}
	if response.RunningJobs != s.st.RunningJobs && s.run == nil {
		s.survey(ctx)
	}
	_ = s.flush() // a failure evicts and logs
	return true
}

func (e *Engine) keepReconciling(request *internalv1.ReconcileRequest) {
	for range reconcileAttempts {
		select {
		case <-e.ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if e.reconcile(e.ctx, request) {
			return
		}
	}
	e.Log.Error("dispatch could not be told of changed controls, so it may still run processes under the old ones", "session", request.Scope.SessionId)
}
