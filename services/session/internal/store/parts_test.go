package store

import (
	"testing"

	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/media"
)

func naming(seq uint64, content string) Batch {
	batch := events(notice(seq, "names a part"))
	batch.Parts = []Part{{Hash: media.Hash([]byte(content)), MediaType: media.Text, Data: []byte(content), Seq: seq}}
	return batch
}

func wantPart(t *testing.T, s *Store, session, content string, want fault.Reason) {
	t.Helper()
	part, err := s.Part(t.Context(), session, media.Hash([]byte(content)))
	if fault.ReasonOf(err) != want || want == 0 && string(part.GetData()) != content {
		t.Errorf("%s has %q as %v, %v; want %v", session, content, part, err, want)
	}
}

func aPartLastsAsLongAsASessionOfItsTenantNamesIt(t *testing.T, opts Options) {
	s, ctx := open(t, opts), t.Context()
	wantStored := func(want int, counted string) {
		t.Helper()
		if size, err := s.PartBytes(ctx, "a"); err != nil || size != uint64(len(counted)) {
			t.Errorf("%d bytes are counted, want those of %q: %v", size, counted, err)
		}
		var stored int
		if _, err := s.one(ctx, `SELECT count(*) FROM parts`, nil, &stored); err != nil || stored != want {
			t.Errorf("%d parts are stored, want %d: %v", stored, want, err)
		}
	}
	parent, err := s.Create(ctx, "a", "parent", first(idle("a", "parent")))
	check(t, err)
	foreign, err := s.Create(ctx, "b", "foreign", first(idle("b", "foreign")))
	check(t, err)
	for i, content := range []string{"early", "late", "early"} {
		check(t, s.Append(ctx, parent, naming(uint64(i+2), content)))
	}
	wantPart(t, s, "foreign", "early", fault.NotFound)
	check(t, s.Append(ctx, foreign, naming(2, "late")))
	fork, err := s.Fork(ctx, "a", "parent", 2, "fork", Batch{Events: entries(notice(3, "forked")), Summary: idle("a", "fork")})
	check(t, err)
	wantPart(t, s, "fork", "late", fault.NotFound)
	wantStored(3, "early"+"late"+"early")

	check(t, s.Delete(ctx, parent, nil))
	wantPart(t, s, "fork", "early", 0)
	wantStored(2, "early")
	check(t, s.Delete(ctx, fork, nil))
	wantPart(t, s, "foreign", "late", 0)
	wantStored(1, "")
}

func aDamagedPartIsReportedAndMendedByItsNextUse(t *testing.T, opts Options) {
	s, ctx := open(t, opts), t.Context()
	lease, err := s.Create(ctx, "a", "one", first(idle("a", "one")))
	check(t, err)
	check(t, s.Append(ctx, lease, naming(2, "whole")))
	damage := &write{tenant: "a"}
	damage.exec(`UPDATE parts SET data = $1`, []byte("wh0le"))
	check(t, s.apply(ctx, damage))
	wantPart(t, s, "one", "whole", fault.SessionDamaged)
	check(t, s.Append(ctx, lease, naming(3, "whole")))
	wantPart(t, s, "one", "whole", 0)
}
