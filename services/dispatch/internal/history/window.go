package history

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/internal/pathname"
)

// endGrace is how long a call that has been stopped waits to list its changes. A later list has them anyway.
const endGrace = 300 * time.Millisecond

// Work is a call that can write, or that runs a check.
type Work struct {
	Place
	Profile *internalv1.Profile
	// Warned is the warning that the user has been given.
	Warned string
	// Process says that the call may change whatever its profile lets it. Any other
	// call changes files only through Replace, and makes the folders on the way to Paths.
	Process bool
	Paths   []string
	// Check is nil if it runs none.
	Check *Check
	// Links says that it may give a file another name for a moment, and write through that.
	Links bool
}

// CanWrite reports whether the call can change any file.
func (w Work) CanWrite() bool {
	return len(w.Paths) > 0 || w.Process && (w.Profile.GetUnsandboxed() || len(w.Profile.GetWritePaths()) > 0)
}

// A Window is a stretch of time in which a call, or a job that it started, can write.
type Window struct {
	*Session
	Work
	// number is the journal's as the window opened.
	number uint64
	jobs   atomic.Int32
	// callEnded says that the call has ended. The History's lock guards it.
	callEnded bool
	// replacing says that a file tool's change is under way. The same lock guards it.
	replacing bool
}

// unrecorded reports whether files may be changing that no record has yet, and a crash would leave so.
func (w *Window) unrecorded() bool { return w.Process || w.replacing }

// A Warning says that a call did not start, because its writes could not be undone
// and the user has not been told.
type Warning struct{ Text string }

func (w *Warning) Error() string { return w.Text }

// Begin opens a window, once all that it could destroy is held. Without an error, End must follow.
func (s *Session) Begin(ctx context.Context, work Work) (*Window, error) {
	w := &Window{Session: s, Work: work}
	err := s.do(ctx, func() error {
		s.attach(work.Place, work.Profile)
		// Where all may be written, no folder can be followed, but a file tool's own file can.
		for _, path := range work.Paths {
			if work.Profile.GetUnsandboxed() || slices.Contains(work.Profile.GetWritePaths(), "/") {
				s.grant(path)
			}
		}
		if w.number = s.journal.State().Number; w.CanWrite() {
			s.secure()
			if warning := s.warning(); warning != "" && warning != work.Warned {
				return &Warning{warning}
			}
		}
		if w.startCheck(); !w.CanWrite() || ctx.Err() != nil {
			return nil
		}
		was := s.writing()
		s.windows = append(s.windows, w)
		if s.lock.sign(); s.writing() != was {
			_ = s.append(func(*journal.Record) {})
		}
		s.announce()
		s.otherProcess = s.otherProcess || s.lock.others(calling)
		return nil
	})
	if err != nil && ctx.Err() != nil {
		w.End(ctx)
	}
	return w, err
}

// An Outcome is what the session had changed when a call ended.
type Outcome struct {
	// Earlier came before the call, and Own during it.
	Earlier, Own []*reinsv1.FileChange
	// Changed is nil if the call could not write, or its changes have yet to be found.
	Changed *internalv1.Changed
}

// End says that the call has ended. The window stays open for its jobs.
func (w *Window) End(ctx context.Context) Outcome {
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(endGrace, cancel) })()
	outcome, _ := ask(patient, w.History, func() (o Outcome, _ error) {
		if !slices.Contains(w.windows, w) {
			return o, nil
		}
		w.step(func() { w.callEnded = true })
		var earlier *internalv1.Changed
		if w.number > w.Cursor {
			o.Earlier, earlier = w.changesAfter(w.Cursor, w.number)
		}
		o.Own, o.Changed = w.changesAfter(max(w.number, w.Cursor), 0)
		o.Changed.After, o.Changed.Incomplete = w.Cursor, o.Changed.Incomplete && w.Process || earlier.GetIncomplete()
		return o, nil
	})
	return outcome
}

// Job keeps the window open for a job, until done is called.
func (w *Window) Job() (done func()) {
	w.keeper.mu.Lock()
	w.users++
	w.keeper.mu.Unlock()
	// The call's window is open, so this must not wait for a look that is under way.
	w.jobs.Add(1)
	return func() {
		defer w.keeper.leave(w.History)
		patient, cancel := context.WithTimeout(context.Background(), endGrace)
		defer cancel()
		_ = w.do(patient, func() error {
			w.step(func() { w.jobs.Add(-1) })
			return nil
		})
	}
}

// step takes in what has been written so far, and then a change in who can write.
func (w *Window) step(change func()) {
	h := w.History
	changes, writers := h.changes(w.Links), h.writers()
	w.unwalked = w.unwalked || w.Process && !w.Check.onlyChecks()
	if change(); w.callEnded && w.jobs.Load() == 0 {
		h.windows = slices.DeleteFunc(h.windows, func(other *Window) bool { return other == w })
	}
	// The record of the changes says, too, whether the session can still write.
	h.attribute(changes, writers, ownWrites{})
	w.noteWriting()
	h.makeRoom()
}

// noteWriting brings the journal, and other processes, up to date on whether the session can write.
func (w *Window) noteWriting() {
	if w.journal.State().Writing != w.writing() {
		_ = w.append(func(*journal.Record) {})
	}
	w.announce()
}

// Replace runs a file tool's change to some paths, which is then the session's and nobody else's.
func (w *Window) Replace(ctx context.Context, change func() error, paths ...string) error {
	// Once the change has begun, the caller has to learn how it went.
	return w.do(context.WithoutCancel(ctx), func() error {
		w.look()
		w.secure()
		if err := context.Cause(ctx); err != nil {
			return err
		}
		w.replacing = true
		w.lock.sign() // A read may have begun since the window opened.
		w.noteWriting()
		defer w.noteWriting()
		err, ours := change(), map[string]bool{}
		w.replacing = false
		for _, path := range paths {
			if ours[path] = err == nil; w.index != nil {
				w.index.Doubt(path)
			}
		}
		w.attribute(w.changes(false), w.writers(), ownWrites{session: w.Session, paths: ours})
		return err
	})
}

// announce tells other processes whether this one can write, and keeps up a sign of life meanwhile.
func (h *History) announce() {
	h.lock.set(calling, slices.ContainsFunc(h.windows, func(w *Window) bool { return w.Process && !w.callEnded }))
	h.lock.set(working, slices.ContainsFunc(h.windows, func(w *Window) bool { return w.callEnded }))
	var journals []*journal.Journal
	for _, w := range h.windows {
		if w.unrecorded() && !slices.Contains(journals, w.journal) {
			journals = append(journals, w.journal)
		}
	}
	h.heartbeat.set(journals)
}

// Undisturbed runs read, unless a command or a job of any process can write. It reports
// whether read ran, and no undo, file tool's edit or call that can write began meanwhile.
func (h *History) Undisturbed(ctx context.Context, read func() error) (bool, error) {
	var signatures []string
	quiet := func() (bool, error) {
		return ask(ctx, h, func() (bool, error) {
			signatures = append(signatures, h.lock.signature())
			return !h.busy() && signatures[0] == signatures[len(signatures)-1], nil
		})
	}
	if ok, err := quiet(); !ok || err != nil {
		return false, err
	}
	if err := read(); err != nil {
		return false, err
	}
	return quiet()
}

func (h *History) busy() bool {
	return h.lock.others(calling) || h.lock.others(working) || slices.ContainsFunc(h.windows, func(w *Window) bool { return w.Process })
}

// reaches reports whether a change may be the window's.
func (w *Window) reaches(c index.Change) bool {
	if !w.Process {
		return !c.Before.Exists() && c.After.IsFolder() && slices.ContainsFunc(w.Paths, func(path string) bool { return pathname.Within(path, c.Path) })
	}
	writable := w.Profile.GetUnsandboxed() || pathname.WithinAny(c.Path, w.Profile.GetWritePaths()) || pathname.WithinAny(c.Path, w.worktree)
	return writable && w.covers(c.Path) && !w.hides(c.Path)
}
