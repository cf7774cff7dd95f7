package history

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reins/reins/services/internal/config/configtest"
)

func TestAHorizonThatCannotBeWrittenLeavesTheEarlierOne(t *testing.T) {
	t.Parallel()
	h := newHistory(&Keeper{config: configtest.Source(t, "")}, t.TempDir())
	defer h.cancel()
	earlier := time.Now().Add(-time.Minute)
	if err := h.storeHorizon(earlier); err != nil {
		t.Fatal(err)
	}
	// As on a full disk, the draft can be renamed but not written.
	if err := os.Symlink("missing/file", filepath.Join(h.dir, horizonFile+".new")); err != nil {
		t.Fatal(err)
	}

	if err := h.storeHorizon(time.Now()); err == nil {
		t.Error("the failed write was not reported")
	}
	if got := h.horizon(); !got.Equal(earlier) {
		t.Errorf("the horizon is %v, want %v", got, earlier)
	}
}
