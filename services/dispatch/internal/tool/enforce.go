package tool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/fault"
)

// Enforce ends the calls and residents that the fence or the controls no longer
// allow, and returns when they are gone.
func (r *Runner) Enforce(ctx context.Context, req *internalv1.EnforceRequest) (*internalv1.EnforceResponse, error) {
	session, leave, err := r.Session(req.GetScope())
	if err != nil {
		return nil, err
	}
	if req.GetPurge() {
		defer r.expire(session)
	}
	defer leave()
	session.observe(req.GetLive(), req.GetFence())
	if session.stopFenced(); req.GetReview() {
		if err := r.review(ctx, session); err != nil {
			return nil, fault.New(fault.ServiceUnavailable, "policy could not say which processes must end: %s", fault.Message(err))
		}
	}
	resp := &internalv1.EnforceResponse{Jobs: r.Jobs(session), Revoked: session.TakeRevoked()}
	if req.GetPurge() { // no call or survey will follow
		resp.SecretUses = session.TakeSecretUses()
	}
	return resp, nil
}

// behind reports whether a fence ends the entry.
func (e *running) behind(fence *internalv1.Fence) bool {
	through := fence.GetJobsThrough()
	if e.cancel != nil {
		through = max(through, fence.GetCallsThrough())
	}
	return through > 0 && e.number <= through
}

// stopFenced ends all that is behind the session's fence.
func (s *Session) stopFenced() {
	var cause string
	s.stopAll(func(entry *running) bool {
		cause = s.fence.GetCause()
		return entry.behind(s.fence)
	}, func() error { return errors.New(cause) })
}

// stopAll looks again until nothing matches, since a call that is being ended may
// still leave a resident behind.
func (s *Session) stopAll(match func(*running) bool, cause func() error) {
	for entries := s.list(match); len(entries) > 0; entries = s.list(match) {
		s.stop(entries, cause())
	}
}

// review ends what the latest controls, or the config, no longer allow. If policy
// does not answer it ends nothing. Like stopAll, it looks again after each round.
func (r *Runner) review(ctx context.Context, session *Session) error {
	for {
		req := &internalv1.ReviewProfilesRequest{Scope: session.scope}
		entries := session.list(func(entry *running) bool {
			s := entry.standing
			if req.Live = session.live; s != nil {
				id := strconv.Itoa(len(req.Running))
				req.Running = append(req.Running, &internalv1.RunningProfile{
					Id: id, Profile: s.Profile, Tool: s.Tool, Actions: s.Actions, UsedGrants: s.UsedGrants, StartedAtLevel: s.StartedAtLevel,
				})
			}
			return s != nil
		})
		if len(entries) == 0 {
			return nil
		}
		bounded, cancel := context.WithTimeout(ctx, policyTimeout)
		resp, err := r.policy.ReviewProfiles(bounded, req)
		cancel()
		var revoked []*running
		for i, entry := range entries {
			if slices.Contains(resp.GetRevokedIds(), strconv.Itoa(i)) {
				revoked = append(revoked, entry)
			}
		}
		if len(revoked) == 0 {
			return err
		}
		session.noteRevoked(revoked)
		session.stop(revoked, errNarrowed)
	}
}

func (s *Session) noteRevoked(entries []*running) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range entries {
		if line := entry.commandLine(); line != "" && !slices.Contains(s.revoked, line) {
			s.revoked = append(s.revoked, line)
		}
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

// commandLine is empty for what is not a command.
func (e *running) commandLine() string {
	line := e.job
	if actions := e.standing.GetActions(); len(actions) > 0 {
		line = cmp.Or(line, actions[0].GetCommand())
	}
	return clip.Head(line, maxLineBytes)
}
