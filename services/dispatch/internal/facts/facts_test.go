package facts

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/config/configtest"
)

func TestASameSizeEditWithItsTimeSetBackChangesTheFingerprint(t *testing.T) {
	t.Parallel()
	cfg, workspace, s := configtest.Parse(t, ""), nofollow.Resolve(t.TempDir()), NewSurveyor()
	file, seen := filepath.Join(workspace, "a"), map[uint64]bool{}
	for i := range byte(30) {
		if err := os.WriteFile(file, []byte{i}, 0o644); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(file, time.Unix(1, 0), time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
		snap := s.look(t.Context(), cfg, workspace)
		snap.settle(t.Context())
		if seen[snap.fingerprint] {
			t.Fatalf("edit %d went unnoticed", i)
		}
		seen[snap.fingerprint] = true
	}
}

func TestATooLargeWorkspaceIsLeftAloneForAWhile(t *testing.T) {
	t.Parallel()
	cfg, workspace, s := configtest.Parse(t, ""), nofollow.Resolve(t.TempDir()), NewSurveyor()
	s.maxFiles = 2
	for i, name := range []string{"a", "b", "c"} {
		if err := os.WriteFile(filepath.Join(workspace, name), nil, 0o644); err != nil {
			t.Fatal(err)
		}
		if known := s.look(t.Context(), cfg, workspace) != nil; known != (i < 2) {
			t.Errorf("with %d files, surveyed: %v", i+1, known)
		}
	}
	s.maxFiles = 3
	if s.look(t.Context(), cfg, workspace) != nil {
		t.Error("it was walked again at once")
	}
	s.tooLarge[workspace] = time.Now().Add(-restTime)
	if s.look(t.Context(), cfg, workspace) == nil {
		t.Error("it was not walked again after the rest")
	}
}
