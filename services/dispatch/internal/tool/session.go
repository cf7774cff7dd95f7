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

// Why a call's context ends, if not for a fence. Each completes a sentence for the model.
var (
	errNarrowed   = errors.New("the controls were narrowed, and no longer allow this call")
	errStopping   = errors.New("the server that runs commands is restarting")
	errSuperseded = errors.New("another server took over the session")
)

const (
	maxPendingVerdicts = 256
	// maxLineBytes is how much of a command line names it in a list.
	maxLineBytes = 200
)

// A Session is what dispatch holds in memory for one session. It is dropped
// some time after the last call, once no resident is left.
type Session struct {
	scope   *internalv1.Scope
	users   int       // guarded by the Runner's lock
	expires time.Time // likewise
	// reviewing is held by the periodic review, so that those of a silent policy do not pile up.
	reviewing sync.Mutex

	mu       sync.Mutex
	epoch    uint64
	live     *internalv1.LiveControls // the latest seen
	changes  uint64                   // counts replacements of live
	fence    *internalv1.Fence        // the highest seen
	running  []*running
	verdicts []*reinsv1.Verdict // not yet reported
	revoked  []string           // likewise
	states   map[reflect.Type]any
}

// running is a call or a resident.
type running struct {
	// number is that of the call, or of the call that left the resident.
	number uint64
	// A call has no standing until it is allowed.
	standing *internalv1.RunningProfile

	// For a resident:
	job  string
	stop func()

	// For a call:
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

// Jobs returns the command lines of the session's background jobs.
func (s *Session) Jobs() (lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range s.running {
		if entry.job != "" {
			lines = append(lines, entry.commandLine())
		}
	}
	return lines
}

// claim refuses a former owner's call, and ends those that one still has running.
func (s *Session) claim(epoch uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if epoch < s.epoch {
		return fault.New(fault.OwnerChanged, "another server now owns this session; try again")
	}
	if epoch > s.epoch {
		s.epoch = epoch
		s.cancelCalls(errSuperseded)
	}
	return nil
}

// observe takes in a request's controls and fence, if they are later than those
// seen. It reports whether the human's controls differ from those that the running
// processes last met.
func (s *Session) observe(live *internalv1.LiveControls, fence *internalv1.Fence) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil || live.GetVersion() > s.live.GetVersion() {
		changed = len(s.running) > 0 && !proto.Equal(live.GetControls(), s.live.GetControls())
		s.live = live
		s.changes++
	}
	jobs := max(fence.GetJobsThrough(), s.fence.GetJobsThrough())
	if fence.GetCallsThrough() <= s.fence.GetCallsThrough() {
		fence = s.fence
	}
	s.fence = &internalv1.Fence{CallsThrough: fence.GetCallsThrough(), Cause: fence.GetCause(), JobsThrough: jobs}
	return changed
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

// begin lists a call before policy is asked, so that no fence can miss it.
func (s *Session) begin(ctx context.Context, number, epoch uint64) (context.Context, *running) {
	ctx, cancel := context.WithCancelCause(ctx)
	call := &running{number: number, cancel: cancel, done: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case epoch < s.epoch:
		cancel(errSuperseded)
	case call.behind(s.fence):
		cancel(errors.New(s.fence.GetCause()))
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
	call.standing = permit.standing(permit.Actions)
	return true
}

func (s *Session) end(call *running) {
	s.remove(call)
	call.cancel(nil)
	close(call.done)
}

// cancelCalls needs the session's lock.
func (s *Session) cancelCalls(cause error) {
	for _, entry := range s.running {
		if entry.cancel != nil {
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

// list returns the calls and residents that match. match runs under the session's lock.
func (s *Session) list(match func(*running) bool) (entries []*running) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range s.running {
		if match(entry) {
			entries = append(entries, entry)
		}
	}
	return entries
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

// TakeRevoked returns the command lines that reviews have ended since it was last called.
func (s *Session) TakeRevoked() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	revoked := s.revoked
	s.revoked = nil
	return revoked
}
