package tool

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/reins/reins/gen/reins/internalv1"
)

// Interrupt ends a turn's running calls and refuses its later ones. Jobs go on.
func (r *Runner) Interrupt(scope *internalv1.Scope) error {
	session, leave, err := r.Session(scope)
	if err != nil {
		return err
	}
	defer leave()
	session.interrupt(scope.GetTurnId())
	return nil
}

// Reconcile ends the calls and residents that the controls no longer allow, and
// returns when they are gone.
func (r *Runner) Reconcile(ctx context.Context, req *internalv1.ReconcileRequest) (*internalv1.ReconcileResponse, error) {
	session, leave, err := r.Session(req.GetScope())
	if err != nil {
		return nil, err
	}
	defer leave()
	if _, err := session.observe(req.GetEpoch(), req.GetLive()); err != nil {
		return nil, err
	}
	ended := r.review(ctx, session, req.GetScope())
	return &internalv1.ReconcileResponse{Ended: ended, RunningJobs: session.Jobs()}, nil
}

// Release ends all of a session's calls and residents. With forget it also drops
// the session's state, all but its epoch.
func (r *Runner) Release(scope *internalv1.Scope, forget bool) error {
	session, leave, err := r.Session(scope)
	if err != nil {
		return err
	}
	session.stopAll()
	if leave(); forget {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dropIfIdle(keyOf(scope), 0)
	}
	return nil
}

// review returns the command lines that it ended. A call that is being ended may
// still leave a resident behind, so it looks again until nothing more is revoked.
func (r *Runner) review(ctx context.Context, session *Session, scope *internalv1.Scope) (ended []string) {
	for {
		entries, live := session.list(func(entry *running) bool { return entry.profile != nil })
		revoked := r.revoked(ctx, scope, live, entries)
		if len(revoked) == 0 {
			return ended
		}
		session.stop(revoked, errNarrowed)
		for _, entry := range revoked {
			if line := entry.commandLine(); line != "" && !slices.Contains(ended, line) {
				ended = append(ended, line)
			}
		}
	}
}

// revoked returns the entries that must end: all of them, if policy is silent.
func (r *Runner) revoked(ctx context.Context, scope *internalv1.Scope, live *internalv1.LiveControls, entries []*running) []*running {
	if len(entries) == 0 {
		return nil
	}
	req := &internalv1.ReviewProfilesRequest{Scope: scope, Live: live}
	for i, entry := range entries {
		req.Running = append(req.Running, &internalv1.RunningProfile{Id: strconv.Itoa(i), Profile: entry.profile, Tool: entry.tool, Actions: entry.actions})
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), policyTimeout)
	defer cancel()
	resp, err := r.policy.ReviewProfiles(ctx, req)
	if err != nil {
		r.log.WarnContext(ctx, "policy did not answer, so all of a session's processes are ended", "session", scope.GetSessionId(), "error", err)
		return entries
	}
	var revoked []*running
	for i, entry := range entries {
		if slices.Contains(resp.GetRevokedIds(), strconv.Itoa(i)) {
			revoked = append(revoked, entry)
		}
	}
	return revoked
}

func (s *Session) stopAll() {
	for {
		entries, _ := s.list(func(*running) bool { return true })
		if len(entries) == 0 {
			return
		}
		s.stop(entries, errReleased)
	}
}

// stop ends the entries and waits for them. The calls hear first, so that each
// knows why before its sandbox goes.
func (s *Session) stop(entries []*running, cause error) {
	for _, entry := range entries {
		if entry.cancel != nil {
			entry.cancel(cause)
		}
	}
	var stopping sync.WaitGroup
	for _, entry := range entries {
		stopping.Go(func() {
			if entry.cancel != nil {
				<-entry.done
				return
			}
			entry.stop()
			s.remove(entry)
		})
	}
	stopping.Wait()
}

func (e *running) commandLine() string {
	if e.job == "" && len(e.actions) > 0 {
		return e.actions[0].GetCommand()
	}
	return e.job
}
