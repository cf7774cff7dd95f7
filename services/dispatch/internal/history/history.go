package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/gitstatus"
	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
)

// maxUnwatched bounds the folders that are listed again at every step.
const maxUnwatched = 50_000

// A History is that of one workspace. It has two kinds of lock: mu, which comments call
// "the History's lock", orders the work within this process, and lock tells of other processes.
type History struct {
	keeper *Keeper
	dir    string
	// The Keeper's lock guards these.
	tenant    *config.Tenant
	workspace string
	users     int
	expiry    *time.Timer
	walkTime  atomic.Int64

	// ctx ends when the History closes. Its work never ends with a caller's.
	ctx    context.Context
	cancel context.CancelFunc
	// opened guards lock and store, which need no index.
	opened     sync.Once
	background sync.WaitGroup
	// trouble is the last failure to write, until a checkpoint succeeds.
	trouble atomic.Pointer[error]

	heartbeat heartbeat
	// status is told of every change.
	status gitstatus.Tracker

	naming   sync.Mutex
	sessions map[string]*Session

	mu    sync.Mutex
	lock  lock
	store *objects.Store
	// index is nil before the first look, and if blind says why there can be none.
	index *index.Index
	blind error
	base  func() []string
	// attached are the sessions that have used the index.
	attached []*Session
	windows  []*Window
	// otherProcess says that another process had a call running at the last look.
	otherProcess bool
	// stayedFullAt is when a collection last failed to make room.
	stayedFullAt time.Time
}

func newHistory(k *Keeper, dir string) *History {
	h := &History{keeper: k, dir: dir, sessions: map[string]*Session{}}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	return h
}

func (h *History) open() {
	h.opened.Do(func() {
		var locking, storing error
		h.lock, locking = openLock(h.dir)
		h.store, storing = objects.Open(h.dir)
		_ = h.noteFailure(cmp.Or(locking, storing))
	})
}

// noteFailure keeps a failure to write, which may be nil, and returns it.
func (h *History) noteFailure(err error) error {
	if err != nil && h.trouble.Swap(&err) == nil {
		h.keeper.log.Warn("the history of a workspace's files cannot be written", "folder", h.dir, "error", err)
	}
	return err
}

// do runs f with mu held. If ctx ends first it returns, and f runs all the same.
func (h *History) do(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	go func() {
		h.open()
		h.mu.Lock()
		defer h.mu.Unlock()
		defer func() {
			if cause := recover(); cause != nil {
				h.keeper.log.Error("the history of a workspace's files panicked", "panic", cause, "stack", string(debug.Stack()))
				h.goBlind(errors.New("of a fault in Reins"))
				done <- fault.New(fault.Internal, "the history of the files met a fault in Reins")
			}
		}()
		if h.ctx.Err() != nil {
			done <- fault.New(fault.ServiceUnavailable, "the workspace was deleted, or the server is stopping")
			return
		}
		done <- f()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ask is do for a function with a result.
func ask[T any](ctx context.Context, h *History, f func() (T, error)) (none T, err error) {
	results := make(chan T, 1)
	if err := h.do(ctx, func() error {
		result, err := f()
		results <- result
		return err
	}); err != nil {
		return none, err
	}
	return <-results, nil
}

func (h *History) settings() config.History { return h.keeper.config.Current().History }

func (h *History) limits() index.Limits {
	s := h.settings()
	return index.Limits{Entries: s.MaxFiles, Unwatched: maxUnwatched, FileBytes: s.MaxFileBytes, IgnoredBytes: s.MaxIgnoredBytes, Bytes: s.MaxBytes}
}

func (h *History) full() bool { return h.store.Size() > h.settings().MaxBytes }

// mayHold returns the test of whether some session may read a file. Where there is
// none, only the repository is held, since a push may need its commits.
func (h *History) mayHold() func(string) bool {
	var readers []*Session // one for each set of prohibitions
	for _, s := range h.attached {
		if s.view != nil && !slices.ContainsFunc(readers, func(other *Session) bool { return slices.Equal(other.denied, s.denied) }) {
			readers = append(readers, s)
		}
	}
	full, fits := h.full(), h.fits()
	return func(path string) bool {
		if len(readers) == 0 {
			return !full && pathname.Within(path, filepath.Join(h.workspace, ".git")) && fits(path)
		}
		return !full && slices.ContainsFunc(readers, func(s *Session) bool { return !s.hides(path) }) && fits(path)
	}
}

func (h *History) readBase() {
	h.base = sync.OnceValue(func() []string { return h.keeper.base(h.ctx, h.tenant, h.workspace) })
}

// start walks the workspace, unless that has been done or tried.
func (h *History) start() {
	if h.index != nil || h.blind != nil {
		return
	}
	defer h.awaitTurn()()
	began, private := time.Now(), view.New(h.keeper.config.Current(), h.workspace, &internalv1.Profile{ReadPaths: []string{"/"}})
	h.readBase()
	var err error
	h.index, err = index.New(h.ctx, index.Options{
		Workspace: h.workspace, Store: h.store, StatsFile: filepath.Join(h.dir, "stats"), Private: private.HidesEntry,
		Base: func() []string { return h.base() }, Alone: pathname.Within(h.workspace, nofollow.Resolve(h.tenant.WorkspaceRoot)),
	}, h.limits(), h.mayHold())
	h.walkTime.Store(int64(time.Since(began)))
	h.noteIndexError(err)
}

// noteIndexError takes in the error of a look, which may be nil. All but a failure of the store end the index.
func (h *History) noteIndexError(err error) {
	switch {
	case errors.Is(err, objects.ErrLost):
		_ = h.noteFailure(err)
	case errors.Is(err, index.ErrTooMany):
		h.goBlind(fmt.Errorf("there are more than %d files (history.max_files), or more folders than can be watched", h.settings().MaxFiles))
	case err != nil:
		h.goBlind(err)
	}
}

func (h *History) goBlind(why error) {
	if h.index != nil {
		h.index.Close()
	}
	h.index, h.blind = nil, why
}

// retryHolding tries again to hold what a failure has left out.
func (h *History) retryHolding() {
	if h.trouble.Swap(nil) != nil && h.index != nil {
		h.index.MayHold = h.mayHold()
		h.index.Hold(true)
	}
}

// owedFile marks a history that has objects which only a deleted session needed.
const owedFile = "owed"

func (h *History) collectIfOwed() {
	path := filepath.Join(h.dir, owedFile)
	if _, err := os.Stat(path); err == nil && !h.lock.others(using) && h.collect() == nil {
		_ = os.Remove(path)
	}
}

// errBlind is nil if there is an index.
func (h *History) errBlind() error {
	if h.index != nil {
		return nil
	}
	return fault.New(fault.LimitExceeded, "the workspace's files cannot be followed, because %v", h.blind)
}

// changes brings the index up to date. The caller must pass the result to attribute.
func (h *History) changes(walk bool) []index.Change {
	if h.start(); h.index == nil {
		return nil
	}
	h.makeRoom()
	h.index.Limits, h.index.MayHold = h.limits(), h.mayHold()
	h.index.Relabelled = 0
	changes, err := h.index.Look(h.ctx, walk)
	for _, s := range h.attached {
		s.drift -= h.index.Relabelled
	}
	h.noteIndexError(err)
	return changes
}

// look gives each change since the last look to those who could have made it.
func (h *History) look() { h.attribute(h.changes(false), h.writers(), ownWrites{}) }

// warning says why what the agent writes next could not be undone, or is empty.
func (h *History) warning() string {
	const noUndo = "What the agent changes cannot be undone, because "
	switch trouble := h.trouble.Load(); {
	case h.index == nil:
		return "What the agent's commands change can be neither listed nor undone, because " + h.blind.Error() + ". Use a smaller folder as the workspace."
	case trouble != nil:
		return noUndo + "the history of the files cannot be written: " + fault.Cause(*trouble) + "."
	case h.full() && h.lock.others(using):
		return noUndo + "the history of the files has reached history.max_bytes, and cannot be trimmed while another Reins process works in this folder."
	case h.index.Unheld > 0 || h.full():
		return noUndo + fmt.Sprintf("the files need more than history.max_bytes (%d MiB). Have git ignore the large ones, or raise it.", h.settings().MaxBytes>>20)
	}
	return ""
}

// flush puts on the disk all that has been stored, and then a session's journal.
func (h *History) flush(s *Session) error {
	return h.noteFailure(cmp.Or(h.store.Seal(), s.journal.Sync()))
}

// close also removes a history that no session needs.
func (h *History) close() {
	h.expiry.Stop()
	h.cancel()
	h.open()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.background.Wait()
	needed := len(h.journals()) > 0
	if h.index != nil && needed {
		_ = h.store.Seal()
	}
	if needed {
		cancelled := h.ctx
		h.ctx = context.WithoutCancel(cancelled)
		h.collectIfOwed()
		h.ctx = cancelled
	}
	h.goBlind(context.Canceled)
	h.store.Close()
	if !needed {
		h.lock.alone(func() {
			if len(h.journals()) == 0 {
				_ = os.RemoveAll(h.dir)
			}
		})
	}
	h.lock.close()
}

// journals returns the paths of all sessions' journals.
func (h *History) journals() (paths []string) {
	entries, _ := os.ReadDir(filepath.Join(h.dir, "sessions"))
	for _, entry := range entries {
		paths = append(paths, filepath.Join(h.dir, "sessions", entry.Name()))
	}
	return paths
}
