// Package facts records what really happened in a workspace: which checks ran
// with what outcome, the state of the files that they ran on, and which files
// commands changed.
//
// The tree is walked before a check, before a turn's first process that can
// write, and for a survey; also after a line that may edit files and then checks
// them. No other call costs anything here.
package facts

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/check"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
)

// A workspace past either limit is left alone for a while, so that one which is
// a whole home folder costs one wait and not one for each turn.
const (
	maxFiles    = 250_000
	maxWalkTime = 5 * time.Second
	restTime    = 10 * time.Minute
)

// A Surveyor looks at workspaces.
type Surveyor struct {
	maxFiles int

	mu       sync.Mutex
	tooLarge map[string]time.Time // when each workspace was found to be
}

// NewSurveyor returns a Surveyor.
func NewSurveyor() *Surveyor {
	return &Surveyor{maxFiles: maxFiles, tooLarge: map[string]time.Time{}}
}

// A window is a stretch of time in which a session's processes could write.
type window struct {
	mu   sync.Mutex
	open bool
	// start is the workspace when the window opened, or nil if that is unknown.
	start *snapshot
	// told holds the files that file tools have since created (true) or deleted.
	told map[string]bool
	// writers counts the calls that are running and can write.
	writers int
}

// Observe adds the recording of facts to a plan.
func (s *Surveyor) Observe(call *tool.Call, plan tool.Plan) tool.Plan {
	run, workspace := plan.Run, call.Scope.GetWorkspacePath()
	if !plan.Process {
		plan.Run = func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
			result, err := run(ctx, permit)
			for _, change := range result.GetChanges() {
				if err == nil && !filepath.IsAbs(change.GetPath()) {
					result.EarlierChanges = append(result.EarlierChanges, tool.State[window](call.Session).learn(workspace, change)...)
				}
			}
			return result, err
		}
		return plan
	}
	plan.Run = func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
		var watch *check.Watch
		if plan.Watch != nil {
			watch = plan.Watch()
		}
		look := func() *snapshot {
			snap := s.look(ctx, call.Config, workspace)
			if snap != nil {
				snap.settle(ctx)
			}
			return snap
		}
		before, alone := sync.OnceValue(look), len(call.Session.Jobs()) == 0 && !plan.Background
		var fingerprint uint64
		if watch != nil && before() != nil {
			fingerprint = before().fingerprint
		}
		writes := canWrite(permit.Profile, workspace)
		if writes {
			defer tool.State[window](call.Session).enter(before)()
		}
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}

		result, err := run(ctx, permit)
		if err != nil {
			return nil, err
		}
		result.MayHaveWritten = writes
		// In "sed -i ... a.go && go test", the check ran on the files as they are now.
		if writes && alone && fingerprint != 0 && len(watch.Prepared) > 0 {
			if after := look(); after != nil && after.differsOnlyIn(watch.Prepared, before(), workspace) {
				fingerprint = after.fingerprint
			}
		}
		if watch != nil {
			result.Checks = tool.State[check.Pending](call.Session).Add(watch, call.ID, fingerprint)
		}
		return result, nil
	}
	return plan
}

func (w *window) enter(now func() *snapshot) (leave func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.open {
		w.open, w.start = true, now()
	}
	w.writers++
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.writers--
	}
}

// learn takes in a change that a file tool reports. It returns what a process must
// have done to that file before, since no survey will see a trace of it.
func (w *window) learn(workspace string, change *reinsv1.FileChange) (earlier []*reinsv1.FileChange) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.start == nil || change.GetKind() == modified {
		return nil
	}
	path := filepath.Join(workspace, change.GetPath())
	existed, known := w.told[path]
	switch kind := change.GetKind(); {
	case kind == created && (existed || !known && w.start.has(path)):
		earlier = append(earlier, &reinsv1.FileChange{Path: change.GetPath(), Kind: deleted})
	case kind == deleted && !existed && (known || w.start.lacks(path, workspace)):
		earlier = append(earlier, &reinsv1.FileChange{Path: change.GetPath(), Kind: created})
	}
	if w.told == nil {
		w.told = map[string]bool{}
	}
	w.told[path] = change.GetKind() == created
	return earlier
}

// Survey fingerprints a session's workspace, and lists what has changed since
// its processes first could write or, if later, since the last survey.
func (s *Surveyor) Survey(ctx context.Context, cfg *config.Config, session *tool.Session, req *internalv1.SurveyRequest) *internalv1.SurveyResponse {
	workspace, w := req.GetScope().GetWorkspacePath(), tool.State[window](session)
	w.mu.Lock()
	defer w.mu.Unlock()
	// Counted before the walk: a job that ends during it may have written behind it.
	resp, jobs := &internalv1.SurveyResponse{}, len(session.Jobs())
	now, complete := s.look(ctx, cfg, workspace), !w.open && !req.GetMayHaveWritten()
	if now != nil {
		resp.Fingerprint = now.fingerprint
		if w.start != nil {
			resp.Changes, complete = now.changesSince(w.start, w.told, workspace)
		}
	}
	resp.Incomplete = !complete
	if req.GetPeek() {
		return resp
	}
	if w.open = w.open && (w.writers > 0 || jobs > 0); !w.open {
		now = nil
	} else if now != nil {
		now.settle(ctx)
	}
	w.start, w.told = now, nil
	return resp
}

// look returns nil if the workspace can't be surveyed.
func (s *Surveyor) look(ctx context.Context, cfg *config.Config, workspace string) *snapshot {
	s.mu.Lock()
	resting := time.Since(s.tooLarge[workspace]) < restTime
	s.mu.Unlock()
	if resting {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxWalkTime, errTooLarge)
	defer cancel()
	snap, err := take(ctx, cfg, workspace, s.maxFiles)
	if errors.Is(err, errTooLarge) {
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.DeleteFunc(s.tooLarge, func(_ string, found time.Time) bool { return time.Since(found) >= restTime })
		s.tooLarge[workspace] = time.Now()
	}
	if err != nil {
		return nil
	}
	return snap
}

func canWrite(profile *internalv1.Profile, workspace string) bool {
	return profile.GetUnsandboxed() || slices.ContainsFunc(profile.GetWritePaths(), func(path string) bool {
		return pathname.Within(path, workspace) || pathname.Within(workspace, path)
	})
}
