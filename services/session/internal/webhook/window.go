package webhook

import (
	"slices"
	"time"

	"github.com/reins/reins/services/session/internal/store"
)

const (
	// windowSize is how many undelivered notices stop the reading of more.
	windowSize = 256
	maxPosts   = 8

	firstWait = 500 * time.Millisecond
	// maxPause is the longest between tries while every post fails, and maxRetry
	// the longest for one notice that fails while others are taken.
	maxPause = time.Minute
	maxRetry = 5 * time.Minute

	// After passAfter failures a notice no longer holds back its session's later ones.
	passAfter = 10
	// After maxStrikes a notice counts as refused.
	maxStrikes = 20
	// A refused notice is given up at the age of keepRefused, or if more than maxRefused would crowd out the rest.
	keepRefused = 72 * time.Hour
	maxRefused  = windowSize / 2
)

// A window holds the notices that have been read from the feed and not yet taken,
// and decides which to post when. It does no I/O.
type window struct {
	pending []*delivery
	// read is the position up to which the feed has been read.
	read    int64
	posting int
	// taken counts the successes, and streak the failures since the last.
	taken, streak int
	resume        time.Time
}

type delivery struct {
	store.Notice
	posting  bool
	failures int
	// strikes counts those of its failures that came after another's success.
	strikes int
	// ownWaits counts its failures since the first of those.
	ownWaits int
	// takenBefore is the window's count at its last failure.
	takenBefore int
	due         time.Time
}

func (d *delivery) refused() bool { return d.strikes >= maxStrikes }

func (w *window) add(notices []store.Notice, through int64) {
	for _, notice := range notices {
		w.pending = append(w.pending, &delivery{Notice: notice})
	}
	w.read = through
}

// delivered is the position up to which nothing is left to do.
func (w *window) delivered() int64 {
	if len(w.pending) == 0 {
		return w.read
	}
	return w.pending[0].Position - 1
}

// next begins the post that is due, or returns nil. A receiver that fails gets one at a time,
// and each time the notice that has failed least, so one that it refuses blocks no other.
func (w *window) next(now time.Time) (chosen *delivery) {
	if w.posting >= maxPosts || w.streak > 0 && w.posting > 0 || now.Before(w.resume) {
		return nil
	}
	held := map[string]bool{}
	for _, d := range w.pending {
		if !held[d.Session] && !d.posting && !now.Before(d.due) && (chosen == nil || d.failures < chosen.failures) {
			if chosen = d; d.failures == 0 {
				break
			}
		}
		held[d.Session] = held[d.Session] || d.failures < passAfter
	}
	if chosen != nil {
		chosen.posting = true
		w.posting++
	}
	return chosen
}

func (w *window) succeed(d *delivery) {
	w.posting--
	w.taken, w.streak = w.taken+1, 0
	w.remove(d)
}

// fail takes the wait that the receiver asked for, if any, and reports whether the notice is given up.
// Only a receiver that works can cause that: an outage of any length adds at most one strike.
func (w *window) fail(d *delivery, now time.Time, asked time.Duration) (givenUp bool) {
	d.posting = false
	w.posting--
	struck, pause := d.failures > 0 && w.taken > d.takenBefore, min(asked, maxRetry)
	if struck {
		d.strikes++
	}
	if d.strikes > 0 {
		// The fault may be its own, so it waits alone, and leaves the tries to the others.
		d.ownWaits++
		d.due = now.Add(backoff(d.ownWaits+1, maxRetry))
	} else {
		// Posts that began together count as one failure of the receiver.
		if w.streak == 0 || !now.Before(w.resume) {
			w.streak++
		}
		pause = max(pause, backoff(w.streak, maxPause))
	}
	if resume := now.Add(pause); resume.After(w.resume) {
		w.resume = resume
	}
	d.failures, d.takenBefore = d.failures+1, w.taken
	if givenUp = struck && d.refused() && (now.Sub(time.UnixMicro(d.At)) >= keepRefused || w.countRefused() > maxRefused); givenUp {
		w.giveUp(d, now)
	}
	return givenUp
}

func (w *window) countRefused() (count int) {
	for _, d := range w.pending {
		if d.refused() {
			count++
		}
	}
	return count
}

// giveUp puts a notice of the loss in the place of the lost one, unless that was such a notice itself.
func (w *window) giveUp(d *delivery, now time.Time) {
	if report, ok := refusalNotice(d.Notice, now); ok {
		w.pending[slices.Index(w.pending, d)] = &delivery{Notice: report}
	} else {
		w.remove(d)
	}
}

func (w *window) remove(d *delivery) {
	w.pending = slices.DeleteFunc(w.pending, func(other *delivery) bool { return other == d })
}

func backoff(failures int, most time.Duration) time.Duration {
	return min(firstWait<<min(failures-1, 20), most)
}
