package engine_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/services/internal/fault"
)

// link is the way to the real dispatch, with the faults that a network has.
type link struct {
	internalv1.DispatchServiceClient
	// cut loses orders.
	cut atomic.Bool
	// slow, while it is locked, holds back the answers to surveys.
	slow sync.RWMutex
}

func (l *link) Enforce(ctx context.Context, req *internalv1.EnforceRequest, _ ...grpc.CallOption) (*internalv1.EnforceResponse, error) {
	if l.cut.Load() {
		return nil, errors.New("the link is cut")
	}
	return l.DispatchServiceClient.Enforce(ctx, req)
}

func (l *link) Survey(ctx context.Context, req *internalv1.SurveyRequest, _ ...grpc.CallOption) (*internalv1.SurveyResponse, error) {
	seen, err := l.DispatchServiceClient.Survey(ctx, req)
	l.slow.RLock()
	defer l.slow.RUnlock()
	return seen, err
}

func newLinkedRig(t *testing.T, settings string) (*rig, *link) {
	r := newRig(t, settings)
	l := &link{DispatchServiceClient: r.options.Dispatch}
	r.options.Dispatch = l
	r.crash()
	return r, l
}

// startCommand has the model start a command that writes a file and then waits.
func (r *rig) startCommand() {
	r.play(pt.Run("touch started; sleep 600"))
	r.eventually("the command has started", func() bool {
		_, err := os.Stat(filepath.Join(r.workspace, "started"))
		return err == nil
	})
}

// wantNotEnforced makes a call that gives up soon.
func (r *rig) wantNotEnforced(call func(context.Context) (*reinsv1.Session, error)) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
	defer cancel()
	if _, err := call(ctx); fault.ReasonOf(err) != fault.NotEnforced {
		r.t.Errorf("the error is %v, want NOT_ENFORCED", err)
	}
}

func TestClearingAGoalAgainSucceedsOnlyOnceItsRoundHasStopped(t *testing.T) {
	t.Parallel()
	r, l := newLinkedRig(t, "")
	call := r.newSession()
	r.startRound(call, nil)
	r.startCommand()
	l.cut.Store(true)
	for range 2 {
		r.wantNotEnforced(func(ctx context.Context) (*reinsv1.Session, error) { return r.engine.ClearGoal(ctx, call) })
	}
	l.cut.Store(false)
	if view := r.done(r.engine.ClearGoal(t.Context(), call)); view.TurnId != "" {
		t.Errorf("turn %s still runs", view.TurnId)
	}
}

func TestAPostureThatVoidsAJobsGrantSucceedsOnlyOnceTheJobHasEnded(t *testing.T) {
	t.Parallel()
	r, l := newLinkedRig(t, "[modes.inside]\npreset = \"inside\"\n[permission_presets.inside]\nfs_read = [\".\"]\n")
	call := r.newSession()
	r.send(call, "work")
	r.play(pt.Use("request_permissions", pt.Args{"read_paths": []string{t.TempDir()}, "reason": "to watch it"}))
	allow := &reinsv1.Answer{Kind: &reinsv1.Answer_Permission{Permission: reinsv1.PermissionAnswer_PERMISSION_ANSWER_SESSION}}
	r.done(r.engine.Answer(t.Context(), call, r.result(call).Pending.GetId(), allow))
	r.play(pt.Use("run_command", `{"command":"sleep 600","background":true}`), pt.Say("Watching."))
	r.result(call)
	l.cut.Store(true)
	r.wantNotEnforced(func(ctx context.Context) (*reinsv1.Session, error) { return r.engine.SetPosture(ctx, call, "inside") })
	l.cut.Store(false)
	r.done(r.engine.SetPosture(t.Context(), call, "inside"))
	r.send(call, "how is the job?")
	if said := r.play(pt.Use("job", `{"id":1,"action":"output"}`), pt.Say("Ended.")).LastResult(); strings.Contains(said, "running") {
		t.Errorf("once the posture holds: %s", said)
	}
}

func TestAStopAfterACrashBlamesDispatchAndNotTheDatabase(t *testing.T) {
	t.Parallel()
	r, l := newLinkedRig(t, "")
	call := r.newSession()
	r.send(call, "work")
	r.startCommand()
	r.engine.Close()
	l.cut.Store(true)
	l.slow.Lock()
	r.crash()
	r.wantNotEnforced(func(ctx context.Context) (*reinsv1.Session, error) { return r.engine.Stop(ctx, call) })
	l.cut.Store(false)
	l.slow.Unlock()
	r.done(r.engine.Stop(t.Context(), call))
}

func TestWhatACancelledTurnWroteIsNotReportedOfTheNext(t *testing.T) {
	t.Parallel()
	r, l := newLinkedRig(t, "")
	call := r.newSession()
	r.send(call, "work")
	r.startCommand()
	l.slow.Lock()
	_, _ = r.engine.Cancel(t.Context(), call, "") // on a busy machine it may not yet hold
	cancelled := r.result(call)
	if !cancelled.Facts.FilesIncomplete {
		t.Errorf("the cancelled turn has the facts %v, though nothing has looked", cancelled.Facts)
	}
	r.send(call, "say hello")
	reply := r.hold()
	l.slow.Unlock()
	r.eventually("the late survey is stored", func() bool {
		events := r.events(call, cancelled.Cursor)
		return events[len(events)-1].GetWorkspaceSurveyed().GetCheckpoint() != ""
	})
	reply <- pt.Say("Hello.")
	if facts := r.result(call).Facts; len(facts.FilesChanged) > 0 {
		t.Errorf("a turn that made no call has the facts %v", facts)
	}
}
