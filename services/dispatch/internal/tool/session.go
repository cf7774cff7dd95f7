package tool

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

// Why a call's context ends. Each completes a sentence for the model.
var (
	errCancelled = errors.New("the turn was cancelled")
	errNarrowed  = errors.New("the user narrowed the controls, which no longer allow this call")
	errReleased  = errors.New("the session's processes were stopped")
	errFenced    = errors.New("another server took over the session")
)

const (
	maxInterruptedTurns = 64
	maxPendingVerdicts  = 256
)

// A Session is what dispatch holds in memory for one session. It is dropped
// some time after the last call, once no resident is left.
type Session struct {
	users int       // guarded by the Runner's lock
	used  time.Time // likewise

	mu          sync.Mutex
	epoch       uint64
	live        *internalv1.LiveControls // the latest seen
	changes     uint64                   // counts replacements of live
	interrupted []string                 // turn ids
	running     []*running
	verdicts    []*reinsv1.Verdict // not yet reported
	states      map[reflect.Type]any
}

// running is a call or a resident.
type running struct {
	// A call has no profile until it is allowed.
	profile *internalv1.Profile
	tool    *internalv1.ToolRef
	actions []*reinsv1.Action
	job     string

	// For a resident:
	stop func()

	// For a call:
	turn   string
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// State returns the session's one value of type T, which starts as the zero
// value and goes when the session does. Calls of one session can overlap, so T
// needs a lock of its own.
func State[T any](s *Session) *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, ok := s.states[reflect.TypeFor[T]()].(*T)
	if !ok {
		if s.states == nil {
			s.states = map[reflect.Type]any{}
		}
		state = new(T)
		s.states[reflect.TypeFor[T]()] = state
	}
	return state
}

// Jobs counts the session's background jobs.
func (s *Session) Jobs() uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	var jobs uint32
	for _, entry := range s.running {
		if entry.job != "" {
			jobs++
		}
	}
	return jobs
}

// observe takes in a request's epoch and controls. It reports whether the
// human's controls differ from those that the running processes last met.
func (s *Session) observe(epoch uint64, live *internalv1.LiveControls) (changed bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if epoch < s.epoch {
		return false, fault.New(fault.OwnerChanged, "another server now owns this session; try again")
	}
	if epoch > s.epoch {
		s.cancelLocked(errFenced, func(*running) bool { return true })
	}
	if epoch > s.epoch || s.live == nil || live.GetVersion() > s.live.GetVersion() {
		changed = len(s.running) > 0 && !proto.Equal(live.GetControls(), s.live.GetControls())
		s.epoch, s.live = epoch, live
		s.changes++
	}
	return changed, nil
}

// latest returns authority with the latest controls, and a mark for admit.
func (s *Session) latest(authority *internalv1.Authority) (*internalv1.Authority, uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live.GetVersion() > authority.GetLive().GetVersion() {
		authority = &internalv1.Authority{Scope: authority.GetScope(), Grant: authority.GetGrant(), Live: s.live, CallCount: authority.GetCallCount()}
	}
	return authority, s.changes
}

// begin lists a call before policy is asked, so that no interrupt can miss it.
func (s *Session) begin(ctx context.Context, turn string, epoch uint64) (context.Context, *running) {
	ctx, cancel := context.WithCancelCause(ctx)
	call := &running{turn: turn, cancel: cancel, done: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case epoch < s.epoch:
		cancel(errFenced)
	case slices.Contains(s.interrupted, turn):
		cancel(errCancelled)
	}
	s.running = append(s.running, call)
	return ctx, call
}

// admit gives a call its profile, unless the controls have changed since mark.
// Either a review sees the profile, or the call sees the change and asks again.
func (s *Session) admit(call *running, permit *Permit, mark uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changes != mark {
		return false
	}
	call.profile, call.tool, call.actions = permit.Profile, permit.tool, permit.Actions
	return true
}

func (s *Session) end(call *running) {
	s.remove(call)
	call.cancel(nil)
	close(call.done)
}

func (s *Session) interrupt(turn string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.interrupted, turn) {
		s.interrupted = append(s.interrupted[max(0, len(s.interrupted)-maxInterruptedTurns):], turn)
	}
	s.cancelLocked(errCancelled, func(call *running) bool { return call.turn == turn })
}

func (s *Session) cancelLocked(cause error, match func(*running) bool) {
	for _, entry := range s.running {
		if entry.cancel != nil && match(entry) {
			entry.cancel(cause)
		}
	}
}

func (s *Session) add(entry *running) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = append(s.running, entry)
}

func (s *Session) remove(entry *running) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = slices.DeleteFunc(s.running, func(other *running) bool { return other == entry })
}

// list returns the calls and residents that match, and the latest controls.
func (s *Session) list(match func(*running) bool) (entries []*running, live *internalv1.LiveControls) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range s.running {
		if match(entry) {
			entries = append(entries, entry)
		}
	}
	return entries, s.live
}

// record keeps a verdict for the next result. A build opens the same connection
// hundreds of times, which is reported once.
func (s *Session) record(verdict *reinsv1.Verdict) {
	s.mu.Lock()
	defer s.mu.Unlock()
	same := func(other *reinsv1.Verdict) bool { return proto.Equal(other, verdict) }
	if len(s.verdicts) < maxPendingVerdicts && !slices.ContainsFunc(s.verdicts, same) {
		s.verdicts = append(s.verdicts, verdict)
	}
}

func (s *Session) takeVerdicts() []*reinsv1.Verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	verdicts := s.verdicts
	s.verdicts = nil
	return verdicts
}
