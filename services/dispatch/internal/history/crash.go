package history

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
)

const (
	// beat is how often the journal of a session that can write is touched. Its
	// commands die with the process, so they wrote nothing much later than the last touch.
	beat = 100 * time.Millisecond
	// lateBeat is how late a touch may be on a busy machine.
	lateBeat = 2 * time.Second
)

// A heartbeat touches journals for as long as it has any.
type heartbeat struct {
	mu       sync.Mutex
	journals []*journal.Journal
	running  bool
}

func (b *heartbeat) set(journals []*journal.Journal) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.journals = journals; len(journals) > 0 && !b.running {
		b.running = true
		time.AfterFunc(beat, b.touch)
	}
}

func (b *heartbeat) touch() {
	b.mu.Lock()
	journals := b.journals
	if b.running = len(journals) > 0; b.running {
		time.AfterFunc(beat, b.touch)
	}
	b.mu.Unlock()
	for _, j := range journals {
		j.Touch()
	}
}

// recoverFromCrash finds what the session's commands and file tools wrote before the process that ran them died.
// A file that was written after that is someone else's.
func (s *Session) recoverFromCrash(state journal.State) {
	died := s.journal.Touched().Add(beat + beat/2)
	changes, err := s.sinceCheckpoint(state.Checkpoint)
	latest, otherProcess := s.editsSince(state.Checkpoint.GetTime(), died)
	var edits []edit
	incomplete := err != nil
	for _, c := range changes {
		other, edited := latest[c.Path]
		if edited && !other.shared {
			c.Before = other.After
		}
		switch at := changedAt(c.Path); {
		case s.hides(c.Path), c.Before.Same(c.After):
		case at.Before(died):
			edits = append(edits, edit{Change: c, shared: otherProcess || other.shared})
		// A folder's time moves with any change in it, and so does not say when it lost an entry or got its mode.
		case at.Before(died.Add(lateBeat)), c.Before.Exists() && (!c.After.Exists() || c.After.IsFolder()):
			incomplete = true
		}
	}
	edits, all := withoutRevealed(edits)
	_ = s.append(func(r *journal.Record) { r.Edits, r.Incomplete = encode(edits), incomplete || !all })
	s.current = false
}

// editsSince returns each path's last edit after a time, if that is another session's. otherProcess says
// that a process of another session could write when this one's died, and may have left changes too.
func (s *Session) editsSince(since int64, died time.Time) (latest map[string]edit, otherProcess bool) {
	latest = map[string]edit{}
	times := map[string]int64{}
	for _, path := range s.journals() {
		own, writing := path == s.journalPath(s.id), false
		for _, r := range journal.Read(path) {
			if r.Time < died.UnixNano() {
				writing = r.Writing
			}
			for _, e := range made(r) {
				if r.Time <= max(since, times[e.Path]) {
					continue
				}
				if times[e.Path], latest[e.Path] = r.Time, e; own {
					delete(latest, e.Path)
				}
			}
		}
		otherProcess = otherProcess || !own && writing && journal.New(path).Touched().UnixNano() > since
	}
	return latest, otherProcess
}

// sinceCheckpoint returns how the files differ from a checkpoint with the session's later edits.
func (s *Session) sinceCheckpoint(last *journal.Record) (changes []index.Change, err error) {
	if s.index == nil || len(last.GetCheckpoint()) != len(objects.ID{}) {
		return nil, os.ErrNotExist
	}
	reader := s.store.Reader(s.ctx)
	defer reader.Close()
	byPath := map[string]index.Change{}
	for _, root := range append([]string{s.workspace}, s.granted...) {
		found, err := s.index.Since(reader, objects.ID(last.Checkpoint), root)
		if err != nil {
			return nil, err
		}
		for _, c := range found {
			byPath[c.Path] = c
		}
	}
	for _, e := range decode(s.journal.After(s.numberAt(last))) {
		if e.Zone != index.Dependencies {
			e.Before, e.After = e.After, s.index.At(e.Path)
			byPath[e.Path] = e.Change
		}
	}
	for _, c := range byPath {
		if !c.Before.Same(c.After) {
			changes = append(changes, c)
		}
	}
	return changes, nil
}

// numberAt returns the journal's number at the time of a record.
func (s *Session) numberAt(record *journal.Record) (number uint64) {
	records := s.journal.All()
	end := slices.IndexFunc(records, func(r *journal.Record) bool { return r.Time == record.Time && r.Checkpoint != nil })
	for _, r := range records[:end+1] {
		number = max(number, r.Number)
	}
	return number
}

// changedAt returns when a path last changed or, if it is gone, the nearest folder above it.
func changedAt(path string) time.Time {
	var stat unix.Stat_t
	for unix.Lstat(path, &stat) != nil && path != "/" {
		path = filepath.Dir(path)
	}
	return time.Unix(stat.Ctim.Unix())
}
