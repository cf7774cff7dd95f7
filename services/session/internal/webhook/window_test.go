package webhook

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reins/reins/services/session/internal/store"
)

func notice(session string, position int64) []store.Notice {
	return []store.Notice{{Session: session, Position: position}}
}

func TestTheCursorNeverPassesANoticeThatWasNotTakenAndASessionKeepsItsOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var w window
		var posting []*delivery
		now, open, failures := time.Now(), map[int64]string{}, map[int64]int{}
		finish := func(i int, taken bool) {
			d := posting[i]
			if posting = slices.Delete(posting, i, i+1); taken {
				w.succeed(d)
				delete(open, d.Position)
			} else if failures[d.Position]++; w.fail(d, now, 0) {
				t.Fatalf("gave up after %d failures", failures[d.Position])
			}
		}
		begin := func() {
			for d := w.next(now); d != nil; d = w.next(now) {
				for position, session := range open {
					if position < d.Position && session == d.Session && failures[position] < passAfter {
						t.Fatalf("%d is posted before %d", d.Position, position)
					}
				}
				if slices.Contains(posting, d) || len(posting) == maxPosts {
					t.Fatalf("%d is posted beside %d others", d.Position, len(posting))
				}
				posting = append(posting, d)
			}
		}
		for range 60 {
			switch step := rapid.IntRange(0, 4).Draw(t, "step"); {
			case step < 2:
				position := w.read + 1
				open[position] = fmt.Sprint(rapid.IntRange(0, 12).Draw(t, "session"))
				w.add(notice(open[position], position), position+int64(step))
			case step == 2:
				now = now.Add(time.Duration(rapid.IntRange(0, 90).Draw(t, "seconds")) * time.Second)
			case len(posting) > 0:
				finish(rapid.IntRange(0, len(posting)-1).Draw(t, "post"), step == 3)
			}
			begin()
			for position := range open {
				if w.delivered() >= position {
					t.Fatalf("the cursor is at %d, and %d is open", w.delivered(), position)
				}
			}
		}
		for now = now.Add(maxRetry); len(open) > 0; finish(0, true) {
			if begin(); len(posting) == 0 {
				t.Fatalf("a working receiver is not offered %v", open)
			}
		}
		if w.delivered() != w.read {
			t.Fatalf("the cursor stays at %d of %d", w.delivered(), w.read)
		}
	})
}

func TestAReceiverThatIsDownForADayGetsATryAMinuteAndLosesNothing(t *testing.T) {
	var w window
	for position := range int64(100) {
		w.add(notice(fmt.Sprint(position%20), position+1), position+1)
	}
	start := time.Now()
	var tries []time.Duration
	for since := time.Duration(0); since < 24*time.Hour; since += firstWait {
		if d := w.next(start.Add(since)); d != nil {
			tries = append(tries, since)
			w.fail(d, start.Add(since), 0)
		}
	}
	if want := []time.Duration{0, firstWait, 3 * firstWait, 7 * firstWait}; !slices.Equal(tries[:4], want) || len(tries) < 1440 || len(tries) > 1450 {
		t.Errorf("%d tries, beginning with %v", len(tries), tries[:4])
	}
	if len(w.pending) != 100 || w.delivered() != 0 {
		t.Errorf("%d are left, and the cursor is at %d", len(w.pending), w.delivered())
	}
}

func TestANoticeThatAWorkingReceiverRefusesBlocksNothingAndIsGivenUp(t *testing.T) {
	var w window
	w.add(notice("a", 1), 1)
	start, taken := time.Now(), 0
	for now := start; now.Sub(start) < 2*time.Hour; now = now.Add(10 * time.Second) {
		w.add(notice("a", w.read+1), w.read+1)
		for d := w.next(now); d != nil; d = w.next(now) {
			if d.Position != 1 {
				w.succeed(d)
				taken++
			} else if w.fail(d, now, 0) {
				if now.Sub(start) < 45*time.Minute || taken < int(w.read)-5 || w.delivered() < w.read-5 {
					t.Errorf("given up after %v, with %d of %d taken and the cursor at %d", now.Sub(start), taken, w.read, w.delivered())
				}
				return
			}
		}
	}
	t.Error("it is never given up")
}

func TestAWaitThatTheReceiverAsksForIsKept(t *testing.T) {
	var w window
	w.add(notice("a", 1), 1)
	now := time.Now()
	w.fail(w.next(now), now, retryAfter("30"))
	if w.next(now.Add(29*time.Second)) != nil || w.next(now.Add(30*time.Second)) == nil {
		t.Error("the next try is not after 30 seconds")
	}
}
