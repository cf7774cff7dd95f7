package journal

import (
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/reins/reins/gen/reins/internalv1"
)

func TestEveryCursorGetsExactlyTheRecordsAfterIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	random, j, last := rand.New(rand.NewPCG(1, 2)), New(path), uint64(0)
	for range 200 {
		for range random.IntN(2) * random.IntN(2*maxRecent) {
			edits := []*internalv1.JournalEdit{{}}[:random.IntN(2)]
			if err := j.Append(func(r *Record) { r.Edits = edits }); err != nil {
				t.Fatal(err)
			}
			last += uint64(len(edits))
		}
		if random.IntN(20) == 0 {
			j = New(path)
		}
		cursor := last - min(last, random.Uint64N(2*maxRecent))
		records := j.After(cursor)
		if uint64(len(records)) != last-cursor || len(j.recent) > maxRecent {
			t.Fatalf("%d records between %d and %d, with %d in memory", len(records), cursor, last, len(j.recent))
		}
		for i, r := range records {
			if r.Number != cursor+1+uint64(i) {
				t.Fatalf("record %d after %d has the number %d", i, cursor, r.Number)
			}
		}
	}
}
