package history

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
)

// flushDelay lets a turn's result reach the disk before its checkpoint, whose flushes would hold it up.
const flushDelay = 3 * time.Millisecond

// A Session is one session's part in a History.
type Session struct {
	*History
	id      string
	journal *journal.Journal
	usedAt  time.Time // guarded by naming
	// flushed is the last checkpoint that is known to be on the disk.
	flushed atomic.Pointer[journal.Record]

	// The History's lock guards the rest.
	turn string
	seq  uint64
	// view is nil until the session's prohibitions are known.
	view    *view.View
	denied  []string
	granted []string
	// worktree is what a linked worktree has in its repository.
	worktree []string
	// The journal's offset is added to the fingerprint, to cancel the changes that must stale no
	// check. drift is the part of it that the next record has yet to store.
	drift uint64
	// current says that the last checkpoint and the session's edits since add up to the files as they are.
	current bool
	// securedTurn is the last turn whose first write has been prepared for.
	securedTurn string
	// unwalked says that a command other than a check could write since confirmPass last walked.
	unwalked bool
}

// A Place says where a session stands. Its turn is empty between turns.
type Place struct {
	Turn                   string
	Cursor, CursorSeq, Seq uint64
}

// PlaceOf reads a Place from a request.
func PlaceOf(scope *internalv1.Scope, place *internalv1.Place) Place {
	return Place{scope.GetTurnId(), place.GetCursor(), place.GetCursorSeq(), place.GetSeq()}
}

// Session returns a session's part.
func (h *History) Session(id string) *Session {
	h.naming.Lock()
	defer h.naming.Unlock()
	if h.sessions[id] == nil {
		h.sessions[id] = &Session{History: h, id: id, journal: journal.New(h.journalPath(id))}
	}
	h.sessions[id].usedAt = time.Now()
	return h.sessions[id]
}

func (h *History) journalPath(session string) string {
	return filepath.Join(h.dir, "sessions", url.PathEscape(session)+".log")
}

// Saw notes a file's content as the model now knows it. The zero id says that it does not.
func (s *Session) Saw(path string, id objects.ID) {
	s.open()
	if before, _ := s.journal.Seen(path); before != id {
		_ = s.noteFailure(s.journal.Append(func(r *journal.Record) {
			if r.SeenPath = []byte(path); id != (objects.ID{}) {
				r.SeenId = id[:]
			}
		}))
	}
}

// HasSeen reports whether the model knows a file with any content.
func (s *Session) HasSeen(path string) bool {
	_, known := s.journal.Seen(path)
	return known
}

// Outdated reports whether the model knows a file with other content.
func (s *Session) Outdated(path string, id objects.ID) bool {
	seen, known := s.journal.Seen(path)
	return known && seen != id
}

// attach makes the index fit the session, and takes in what has happened since the last look. profile may be nil.
func (s *Session) attach(at Place, profile *internalv1.Profile) {
	state, first := s.journal.State(), !slices.Contains(s.attached, s)
	if first {
		s.forget(func(other *Session) bool { return time.Since(other.usedAt) > maxIdle && !other.writing() })
		s.attached, s.turn, s.seq = append(s.attached, s), state.Last.GetTurnId(), state.Last.GetSeq()
	}
	if at.Cursor > state.Number {
		_ = s.append(func(r *journal.Record) { r.AfterGap, r.Number, r.Seq = true, at.Cursor, at.CursorSeq })
	}
	if profile == nil && s.view == nil && state.Checkpoint != nil {
		profile = &internalv1.Profile{DeniedPaths: state.Checkpoint.Denied}
	}
	if profile != nil && (s.view == nil || !slices.Equal(s.denied, profile.DeniedPaths)) {
		s.view, s.denied, s.current = view.New(s.keeper.config.Current(), s.workspace, profile), profile.DeniedPaths, false
		if s.index != nil {
			s.index.MayHold = s.mayHold()
			s.index.Hold(false)
		}
	}
	if at.Turn == "" || at.Turn != s.securedTurn {
		s.retryHolding()
	}
	s.look()
	for _, path := range state.Checkpoint.GetGranted() {
		s.follow(path)
	}
	for _, path := range profile.GetWritePaths() {
		s.grant(path)
	}
	// Only the local user's worktree can have a repository elsewhere, and its commands are given that.
	if link := s.at(filepath.Join(s.workspace, ".git")); profile != nil && link.Exists() && !link.IsFolder() && s.tenant.IsLocal() {
		s.worktree = tree.WorktreeState(s.workspace)
		for _, path := range s.worktree {
			s.grant(path)
		}
	}
	if state.Writing && !s.writing() {
		s.recoverFromCrash(state)
	}
	if at.Seq >= s.seq {
		s.turn, s.seq = cmp.Or(at.Turn, s.turn), at.Seq
	}
}

func (h *History) at(path string) index.Version {
	if h.index == nil {
		return index.Version{}
	}
	return h.index.At(path)
}

// grant has a path that the session may write count as part of its workspace, which stales no check.
func (s *Session) grant(path string) {
	if s.follow(path) && s.index != nil {
		s.drift -= s.index.SumBeside(path)
	}
}

// follow reports whether the path is new to the session.
func (s *Session) follow(path string) bool {
	if path == "/" || s.covers(path) || s.index == nil {
		return false
	}
	if s.granted, s.current = append(s.granted, path), false; !s.index.Covers(path) && nofollow.Resolve(path) == path {
		changes, err := s.index.Add(s.ctx, path)
		s.noteIndexError(err)
		s.attribute(changes, s.writers(), ownWrites{})
	}
	return true
}

// hides reports whether the session may not read a path that the index has.
func (s *Session) hides(path string) bool { return len(s.denied) > 0 && s.view.Hides(path) }

// covers reports whether a path is part of the session's workspace.
func (s *Session) covers(path string) bool {
	return pathname.Within(path, s.workspace) || pathname.WithinAny(path, s.granted)
}

func (s *Session) writing() bool {
	return slices.ContainsFunc(s.windows, func(w *Window) bool { return w.Session == s && w.unrecorded() })
}

// append adds a record that says where the session stands.
func (s *Session) append(fill func(*journal.Record)) error {
	return s.noteFailure(s.journal.Append(func(r *journal.Record) {
		r.TurnId, r.Seq, r.Writing, r.Offset, s.drift = s.turn, s.seq, s.writing(), r.Offset+s.drift, 0
		fill(r)
	}))
}

// checkpoint records the files as they are, and reports whether that is new. It is not yet on the disk.
func (s *Session) checkpoint() (id objects.ID, isNew bool, err error) {
	if id, err = s.index.Checkpoint(); s.noteFailure(err) != nil {
		return id, false, err
	}
	s.current = true
	state := s.journal.State()
	last := state.Checkpoint
	// An old checkpoint may expire while a turn that has just begun rests on it.
	recent := time.Since(time.Unix(0, last.GetTime())) < time.Minute
	if string(last.GetCheckpoint()) == string(id[:]) && slices.Equal(last.Denied, s.denied) && slices.Equal(last.Granted, s.granted) && !state.Edited && recent {
		return id, false, nil
	}
	return id, true, s.append(func(r *journal.Record) { r.Checkpoint, r.Granted, r.Denied = id[:], slices.Clone(s.granted), s.denied })
}

// secure returns when all that the session may be about to destroy is on the disk. That
// excepts what it has written in this turn, to which no undo goes back.
func (s *Session) secure() {
	if s.index == nil || s.current && s.securedTurn == s.turn {
		return
	}
	s.securedTurn = s.turn
	_, _, _ = s.checkpoint() // A failure is noted, and becomes a warning.
	_ = s.flushCheckpoint()
}

// flushCheckpoint returns when the last checkpoint is on the disk.
func (s *Session) flushCheckpoint() error {
	last := s.journal.State().Checkpoint
	if last == s.flushed.Load() {
		return s.noteFailure(s.store.Seal())
	}
	err := s.flush(s)
	if err == nil {
		s.flushed.Store(last)
	}
	return err
}

// Ready does ahead of time what a turn's first write would have to wait for.
func (s *Session) Ready(ctx context.Context, at Place, profile *internalv1.Profile) error {
	return s.do(ctx, func() error {
		s.attach(at, profile)
		s.secure()
		return nil
	})
}

// fingerprint is equal for equal files, but for what checks have written to ignored ones. It is 0 if unknown.
func (s *Session) fingerprint() uint64 {
	if !s.at(s.workspace).Exists() {
		return 0
	}
	sum := s.index.Sum() + s.journal.State().Offset + s.drift
	for _, path := range s.granted {
		sum += s.index.SumBeside(path)
	}
	return max(sum, 1)
}

// Survey says what the session has changed since its cursor. Unless it is a mere peek, it ends
// a stretch of work with a checkpoint. passedOn has the fingerprints on which checks have passed.
func (s *Session) Survey(ctx context.Context, at Place, peek bool, passedOn []uint64) (*internalv1.SurveyResponse, error) {
	return ask(ctx, s.History, func() (*internalv1.SurveyResponse, error) {
		s.attach(at, nil)
		s.confirmPass(passedOn)
		return s.survey(at.Cursor, peek), nil
	})
}

func (s *Session) survey(cursor uint64, peek bool) *internalv1.SurveyResponse {
	resp := &internalv1.SurveyResponse{}
	if resp.Changes, resp.Changed = s.changesAfter(cursor, 0); s.index == nil {
		return resp
	}
	resp.Tree = s.index.Tree().String()
	if peek || s.view == nil {
		return resp
	}
	id, isNew, err := s.checkpoint()
	if err == nil {
		resp.Checkpoint = id.String()
	}
	if isNew {
		// The files are still there, so nothing can be lost before the next write, which waits for this.
		closing := s.ctx.Done()
		s.background.Go(func() {
			select {
			case <-time.After(flushDelay):
			case <-closing:
			}
			if s.flushCheckpoint() == nil {
				s.mergePacks()
			}
		})
	}
	return resp
}

// Inherit gives a fork the part of its parent's journal that its log covers.
func (s *Session) Inherit(ctx context.Context, parent string, at Place) error {
	return s.do(ctx, func() error {
		records := journal.Read(s.journalPath(parent))
		if end := slices.IndexFunc(records, func(r *journal.Record) bool { return r.Number > at.Cursor || r.Seq > at.Seq }); end >= 0 {
			records = records[:end]
		}
		return errStorage(s.journal.Inherit(records))
	})
}

// Purge deletes a session's journal, and all that only it needed.
func (k *Keeper) Purge(ctx context.Context, tenant *config.Tenant, workspace, session string) error {
	if _, err := os.Stat(folderOf(tenant, workspace)); err != nil {
		return nil // There is no history.
	}
	h, release := k.Open(tenant, workspace)
	last, err := ask(ctx, h, func() (bool, error) {
		h.forget(func(s *Session) bool { return s.id == session })
		records := journal.Read(h.journalPath(session))
		if err := os.Remove(h.journalPath(session)); err != nil && !os.IsNotExist(err) {
			return false, errStorage(err)
		}
		last := len(h.journals()) == 0
		if !last && slices.ContainsFunc(records, func(r *journal.Record) bool { return r.Checkpoint != nil }) {
			if h.index != nil {
				// Or the index would keep files that have gone since the last call.
				h.look()
			}
			// If another process has the history open, the last to close it collects.
			_ = os.WriteFile(filepath.Join(h.dir, owedFile), nil, 0o600)
			h.collectIfOwed()
		}
		return last, nil
	})
	if release(); last {
		k.closeIfIdle(h)
	}
	return err
}

// forget drops sessions from memory.
func (h *History) forget(which func(*Session) bool) {
	h.naming.Lock()
	defer h.naming.Unlock()
	h.attached = slices.DeleteFunc(h.attached, which)
	maps.DeleteFunc(h.sessions, func(_ string, s *Session) bool { return which(s) })
}

func errStorage(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.StorageFailed, "the history of the files cannot be written: %s", fault.Cause(err))
}
