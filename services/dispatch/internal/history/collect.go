package history

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/internal/config"
)

const (
	// expiryInterval is how often old turns are looked for.
	expiryInterval = 24 * time.Hour
	horizonFile    = "horizon"
)

// horizon returns the time before which turns have expired.
func (h *History) horizon() time.Time {
	text, _ := os.ReadFile(filepath.Join(h.dir, horizonFile))
	stored, _ := time.Parse(time.RFC3339Nano, string(text))
	return slices.MaxFunc([]time.Time{stored, time.Now().Add(-h.settings().MaxAge.Duration)}, time.Time.Compare)
}

// expiryIsDue is true of a history that is old enough to have expired turns, and has not been collected lately.
func expiryIsDue(dir string, settings config.History) bool {
	age := func(name string) time.Duration {
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil {
			return time.Since(time.Time{})
		}
		return time.Since(info.ModTime())
	}
	return age("HEAD") > settings.MaxAge.Duration && age(horizonFile) > min(expiryInterval, settings.MaxAge.Duration)
}

// mergePacks follows a turn, each of which adds a pack. It runs without the History's lock.
func (h *History) mergePacks() {
	if err := h.store.Merge(h.ctx, h.roomToRepack); err != nil && h.ctx.Err() == nil {
		h.keeper.log.Warn("the packs of a workspace's history could not be merged", "folder", h.dir, "error", err)
	}
}

// makeRoom collects as soon as the history is full, because then it holds no new file. If that does not help, it waits a while.
func (h *History) makeRoom() {
	if h.index == nil || !h.full() || time.Since(h.stayedFullAt) < time.Minute {
		return
	}
	if _ = h.collect(); h.full() {
		h.stayedFullAt = time.Now()
		return
	}
	h.index.MayHold = h.mayHold()
	h.index.Hold(false)
}

// collect deletes what no session needs, and then the oldest turns until there is room
// to spare. It waits for another day if another process has the history open.
func (h *History) collect() (err error) {
	h.lock.alone(func() {
		h.background.Wait()
		var journals [][]*journal.Record
		for _, path := range h.journals() {
			journals = append(journals, journal.Read(path))
		}
		for horizon := h.horizon(); ; {
			wanted, times := h.wanted(journals, horizon.UnixNano())
			// The horizon is stored first, so that a turn is never half gone and still on offer.
			if err = cmp.Or(h.ctx.Err(), h.store.Seal(), h.storeHorizon(horizon)); err == nil && wanted != nil {
				err = h.store.Keep(h.ctx, wanted, h.roomToRepack)
			}
			if err != nil || len(times) == 0 || h.store.Size() <= h.settings().MaxBytes/4*3 {
				return
			}
			slices.Sort(times)
			horizon = time.Unix(0, times[(len(times)-1)/2]+1)
		}
	})
	if err != nil && h.ctx.Err() == nil {
		h.keeper.log.Warn("the history of a workspace's files could not be trimmed", "folder", h.dir, "error", err)
	}
	return err
}

func (h *History) storeHorizon(horizon time.Time) error {
	path := filepath.Join(h.dir, horizonFile)
	return objects.ReplaceFile(path, path+".new", []byte(horizon.Format(time.RFC3339Nano)))
}

// wanted returns the objects that the index and the records since a time need, or nil if that cannot
// be told. times are those of the records, but for the very last turn, which is not given up for room.
func (h *History) wanted(journals [][]*journal.Record, since int64) (wanted map[objects.ID]struct{}, times []int64) {
	wanted = map[objects.ID]struct{}{}
	want := func(id objects.ID) { wanted[id] = struct{}{} }
	reader := h.store.Reader(h.ctx)
	defer reader.Close()
	walked := map[objects.ID]bool{}
	var walk func(tree objects.ID) error
	walk = func(tree objects.ID) error {
		if walked[tree] {
			return nil
		}
		entries, err := reader.Tree(tree)
		if walked[tree] = true; err != nil {
			return ignore(err, objects.ErrDamaged)
		}
		want(tree)
		for _, e := range entries {
			if index.VersionOf(e).IsFolder() {
				err = errors.Join(err, walk(e.ID))
			} else {
				want(e.ID)
			}
		}
		return err
	}
	newest := newestTurn(journals)
	for _, records := range journals {
		records = slices.DeleteFunc(slices.Clone(records), func(r *journal.Record) bool { return r.Time < since })
		for _, r := range records {
			if len(r.Checkpoint) == len(objects.ID{}) && walk(objects.ID(r.Checkpoint)) != nil {
				return nil, nil
			}
			if (r.Checkpoint != nil || len(r.Edits) > 0) && r.Time < newest {
				times = append(times, r.Time)
			}
		}
		wantEnds(records, want)
	}
	if h.index != nil {
		h.index.IDs(want)
	}
	return wanted, times
}

// newestTurn returns when the last turn with edits began, of all sessions.
func newestTurn(journals [][]*journal.Record) (began int64) {
	for _, records := range journals {
		for _, last := range slices.Backward(records) {
			if len(last.Edits) > 0 {
				began = max(began, records[slices.IndexFunc(records, func(r *journal.Record) bool { return r.TurnId == last.TurnId })].Time)
				break
			}
		}
	}
	return began
}

// wantEnds names the versions that an undo or a diff can ask for. Those that a turn
// wrote and then overwrote itself are not among them.
func wantEnds(records []*journal.Record, want func(objects.ID)) {
	last := map[string]index.Version{}
	end := func() {
		for _, v := range last {
			want(v.ID)
		}
		clear(last)
	}
	for i, r := range records {
		if i > 0 && (r.TurnId != records[i-1].TurnId || r.Undo != nil || records[i-1].Undo != nil) {
			end()
		}
		for _, e := range decode(records[i : i+1]) {
			if before, again := last[e.Path]; !again || !before.Same(e.Before) || e.shared {
				want(before.ID)
				want(e.Before.ID)
			}
			if last[e.Path] = e.After; e.shared {
				want(e.After.ID)
			}
		}
	}
	end()
}
