package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reins/reins/internal/testkit"
)

// onDisk returns the database's files. Another process reads them, since closing a file would drop this one's locks.
func onDisk(t *testing.T, dir string) []byte {
	files, _ := filepath.Glob(filepath.Join(dir, databaseFile+"*"))
	data, err := exec.Command("cat", files...).Output()
	check(t, err)
	return data
}

func canary(i int) string { return fmt.Sprintf("<canary%03d>", i) }

// interleave gives sessions events of all sizes in turn, which makes SQLite move rows between pages.
func interleave(t testing.TB, s *Store, sessions, total int) (leases []Lease) {
	random, seqs := rand.New(rand.NewPCG(3, 4)), make([]uint64, sessions)
	for i := range sessions {
		summary := idle("acme", fmt.Sprint(i))
		summary.Title, summary.Labels = canary(i), map[string]string{"of": canary(i)}
		leases = append(leases, createAs(t, s, summary))
	}
	for range total / 1000 {
		w := &write{tenant: "acme"}
		for range 1000 {
			i := random.IntN(sessions)
			seqs[i]++
			text := strings.Repeat(canary(i), []int{1, 3, 10, 30, 100, 600}[random.IntN(6)])
			check(t, s.addBatch(w, leases[i], events(notice(seqs[i]+1, text))))
		}
		check(t, s.apply(t.Context(), w))
	}
	return leases
}

func TestErasingLeavesNoCopyOfADeletedSessionAndHarmsNoOther(t *testing.T) {
	t.Parallel()
	const sessions = 60
	dir := t.TempDir()
	s := open(t, Options{Dir: dir})
	leases := interleave(t, s, sessions, 4000)
	s.Erase(t.Context())
	var kept [][]string
	for i := 1; i < sessions; i += 2 {
		kept = append(kept, texts(t, s, leases[i].Session))
		check(t, s.Delete(t.Context(), leases[i-1], nil))
	}
	left := func() (n int) {
		data := onDisk(t, dir)
		for i := 0; i < sessions; i += 2 {
			n += min(bytes.Count(data, []byte(canary(i))), 1)
		}
		return n
	}
	d := s.db.(*sqliteDB)
	if check(t, d.truncateLog()); left() == 0 {
		t.Fatal("secure_delete alone has left no copy, so this test shows nothing")
	}
	s.Erase(t.Context())
	testkit.Eventually(t, "the erasure", func() bool { return count(t, s, "erasures") == 0 })
	same(t, left(), 0)
	for i := 1; i < sessions; i += 2 {
		same(t, texts(t, s, leases[i].Session), kept[i/2])
	}
	var verdict string
	check(t, d.db.QueryRow(`PRAGMA integrity_check`).Scan(&verdict))
	same(t, verdict, "ok")
}

func TestAnErasureOutlastsALongReadAndItsProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, Options{Dir: dir})
	leases := interleave(t, s, 2, 1000)
	s.Erase(t.Context())
	gone := func(i int) func() bool {
		return func() bool { return !bytes.Contains(onDisk(t, dir), []byte(canary(i))) }
	}

	// As after a crash between the two steps.
	check(t, s.Delete(t.Context(), leases[0], nil))
	if gone(0)() {
		t.Fatal("the delete alone has erased it")
	}
	other := open(t, Options{Dir: dir})
	testkit.Eventually(t, "the next process to erase it", func() bool { return count(t, s, "erasures") == 0 && gone(0)() })

	reading, err := other.db.reader().Query(`SELECT position FROM events`)
	check(t, err)
	reading.Next()
	check(t, s.Delete(t.Context(), leases[1], nil))
	s.Erase(t.Context())
	if create(t, s, "meanwhile"); gone(1)() {
		t.Fatal("it was erased under a reader")
	}
	check(t, reading.Close())
	testkit.Eventually(t, "the erasure to be repeated", gone(1))
}

func TestWhatTheFirstVersionDeletedIsErasedAtTheUpgrade(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, Options{Dir: dir})
	interleave(t, s, 1, 1000)
	tamper(t, s, `PRAGMA secure_delete = OFF; DELETE FROM events; DELETE FROM sessions; PRAGMA user_version = 0`)
	if check(t, s.Close()); !bytes.Contains(onDisk(t, dir), []byte(canary(0))) {
		t.Fatal("a plain delete has erased it")
	}
	check(t, open(t, Options{Dir: dir}).Close())
	if bytes.Contains(onDisk(t, dir), []byte(canary(0))) {
		t.Error("it is still there")
	}
}

func aLargeSessionIsRemovedInSmallCommitsAcrossACrash(t *testing.T, opts Options) {
	s := open(t, opts)
	kept, lease := create(t, s, "kept"), create(t, s, "large")
	shared := Part{Hash: "shared", Data: []byte("shared"), Seq: 1}
	check(t, s.Append(t.Context(), kept, Batch{Parts: []Part{shared}}))
	for i := range uint64(4) {
		batch := events(notice(2+i, strings.Repeat("x", remainsBytes)))
		batch.Parts = []Part{shared, {Hash: fmt.Sprint(i), Data: make([]byte, remainsBytes), Seq: 2 + i}}
		check(t, s.Append(t.Context(), lease, batch))
	}
	s.Erase(t.Context())
	commit, commits := s.queue.commit, 0
	s.queue.commit = func(writes []*write) (*write, error) {
		if commits++; commits == 3 {
			return nil, errClosed
		}
		return commit(writes)
	}
	check(t, s.Delete(t.Context(), lease, nil))
	same(t, []int{count(t, s, "remains"), count(t, s, "events")}, []int{1, 4})

	// A new session must neither show what is left, nor lose its own events with it.
	create(t, s, "new")
	open(t, opts)
	testkit.Eventually(t, "the next process to remove the rest", func() bool { return count(t, s, "remains") == 0 })
	same(t, []int{count(t, s, "events"), count(t, s, "parts"), count(t, s, "part_uses")}, []int{2, 1, 1})
	same(t, texts(t, s, "new"), []string{"first"})
}

// BenchmarkDeleteAndErase deletes one session of 200 from a database of about 300 MB.
func BenchmarkDeleteAndErase(b *testing.B) {
	s := open(b, Options{Dir: b.TempDir()})
	leases := interleave(b, s, 200, 200_000)
	remove := func() {
		check(b, s.Delete(b.Context(), leases[0], nil))
		check(b, s.db.erase())
		leases = leases[1:]
	}
	for remove(); len(leases) > 0 && b.Loop(); {
		remove()
	}
}
