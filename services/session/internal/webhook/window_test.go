package webhook

import (
	"encoding/json"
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

// refusing runs a window, with a notice every minute, for a receiver that refuses those of some positions while
// broken holds. It returns what was taken of those, with their ages, and fails if a position is never settled.
func refusing(t *testing.T, span time.Duration, refused func(position int64) bool, broken func(time.Duration) bool) map[string][]time.Duration {
	var w window
	start, late, open := time.Now(), map[string][]time.Duration{}, map[int64]bool{}
	for since := time.Duration(0); since < span+time.Hour; since += 10 * time.Second {
		now := start.Add(since)
		if position := w.read + 1; since%time.Minute == 0 && since < span {
			n := newNotice(payload{"turn.ended", now, data{Tenant: "acme", SessionID: "a", Seq: uint64(position)}}, fmt.Sprint(position), nil)
			n.Position, open[position] = position, true
			w.add([]store.Notice{n}, position)
		}
		if len(w.pending) >= windowSize {
			t.Fatalf("the window is full after %v", since)
		}
		for d := w.next(now); d != nil; d = w.next(now) {
			var p payload
			if err := json.Unmarshal(d.Body, &p); err != nil || p.Data.Seq != uint64(d.Position) || p.Data.SessionID != "a" {
				t.Fatalf("at %d: %s", d.Position, d.Body)
			}
			if p.Type != eventsLost && refused(d.Position) && broken(since) {
				w.fail(d, now, 0)
				continue
			}
			w.succeed(d)
			delete(open, d.Position)
			if age := since - time.Duration(d.Position-1)*time.Minute; refused(d.Position) {
				late[p.Type] = append(late[p.Type], age)
			} else if age > 30*time.Minute {
				t.Fatalf("%d was held up for %v", d.Position, age)
			}
		}
	}
	if len(open) > 0 || w.delivered() != w.read {
		t.Errorf("%d were neither taken nor reported, and the cursor is at %d of %d", len(open), w.delivered(), w.read)
	}
	return late
}

func TestANoticeThatAWorkingReceiverRefusesBlocksNothingAndWaitsForDays(t *testing.T) {
	first := func(position int64) bool { return position == 1 }
	if got := refusing(t, 61*time.Hour, first, func(since time.Duration) bool { return since < 60*time.Hour }); len(got["turn.ended"]) != 1 || len(got) != 1 {
		t.Errorf("a receiver that is mended after a weekend got %v", got)
	}
	if got := refusing(t, 73*time.Hour, first, func(time.Duration) bool { return true })[eventsLost]; len(got) != 1 || got[0] < keepRefused {
		t.Errorf("one that is never mended was told of the loss after %v", got)
	}
}

func TestManyRefusedNoticesLeaveRoomForTheRestAndEachLossIsReported(t *testing.T) {
	const span = 48 * time.Hour
	got := refusing(t, span, func(position int64) bool { return position%15 == 0 }, func(since time.Duration) bool { return since < span })
	if len(got["turn.ended"]) < maxRefused || len(got[eventsLost]) == 0 {
		t.Errorf("%d were kept, and %d reported", len(got["turn.ended"]), len(got[eventsLost]))
	}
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
