package share

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/reins/reins/services/internal/config/configtest"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/space"
)

const mebibyte = 1 << 20

func TestRoom(t *testing.T) {
	for name, c := range map[string]struct {
		free, quota, used, base int64 // in MiB, on a disk of 100,000 with a reserve of 1,024
		alone                   bool
		bytes, maxFile          int64
		why                     fault.Reason
	}{
		"plenty":                       {free: 50_000, bytes: 48_976, maxFile: -1, why: fault.DiskFull},
		"near the reserve":             {free: 1524, bytes: 500, maxFile: 500, why: fault.DiskFull},
		"at the reserve":               {free: 1024, bytes: 128, maxFile: 128, why: fault.DiskFull},
		"part of the allowance used":   {free: 900, used: 5100, base: 5000, bytes: 28, maxFile: 128, why: fault.DiskFull},
		"all of the allowance used":    {free: 900, used: 5128, base: 5000, why: fault.DiskFull},
		"the services' part is left":   {free: 256, why: fault.DiskFull},
		"one tenant needs no more":     {free: 900, alone: true, bytes: 772, maxFile: -1, why: fault.DiskFull},
		"a small quota":                {free: 50_000, quota: 100, used: 70, bytes: 30, maxFile: 100, why: fault.QuotaExceeded},
		"a large quota":                {free: 50_000, quota: 9000, used: 8990, bytes: 10, maxFile: -1, why: fault.QuotaExceeded},
		"past the quota":               {free: 50_000, quota: 100, used: 170, bytes: -70, why: fault.QuotaExceeded},
		"a quota that the disk denies": {free: 200, quota: 100, used: 1, base: 1, bytes: -56, why: fault.DiskFull},
	} {
		r := standing{
			disks:   []space.Disk{{Size: 100_000 * mebibyte, FreeBytes: c.free * mebibyte}},
			reserve: 1024 * mebibyte, quota: c.quota * mebibyte, shared: !c.alone, used: c.used * mebibyte, base: c.base * mebibyte,
		}.room()
		if r.Bytes != c.bytes*mebibyte || r.MaxFile != max(c.maxFile*mebibyte, -1) || fault.ReasonOf(r.Err()) != c.why {
			t.Errorf("%s: %+v, %v", name, r, r.Err())
		}
	}
}

func TestADiskWithNoFilesLeftIsFull(t *testing.T) {
	disk := space.Disk{Size: 1 << 40, FreeBytes: 1 << 39, Files: 1_000_000, FreeFiles: 100}
	if r := (standing{disks: []space.Disk{disk}, reserve: 1 << 30, shared: true}).room(); r.Bytes > 0 {
		t.Errorf("there is room for %d bytes", r.Bytes)
	}
}

// One tenant takes all that it is offered, again and again.
func TestNoTenantCanTakeAnothersAllowance(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(16*mebibyte, 1<<44).Draw(t, "size")
		s := standing{reserve: rapid.Int64Range(mebibyte, 1<<34).Draw(t, "reserve"), shared: true}
		reserve := reserveOf(s.reserve, size)
		s.disks = []space.Disk{{Size: size, FreeBytes: rapid.Int64Range(reserve, size).Draw(t, "free")}}
		for range 12 {
			if !s.onAllowance() {
				s.base = -1
			} else if s.base < 0 {
				s.base = s.used
			}
			taken := max(s.room().Bytes, 0) / rapid.Int64Range(1, 2).Draw(t, "part")
			s.used, s.disks[0].FreeBytes = s.used+taken, s.disks[0].FreeBytes-taken
		}
		other := standing{disks: s.disks, reserve: s.reserve, shared: true}
		if got := other.room().Bytes; got < reserve/allowancePart {
			t.Fatalf("another tenant has room for %d bytes, of a reserve of %d", got, reserve)
		}
	})
}

func TestStepsFarFromTheQuotaCauseNoWalk(t *testing.T) {
	source := configtest.Source(t, "[tenants.free]\n[tenants.capped]\nquotas.disk_bytes = 1_000_000_000_000")
	walks := map[string]int{}
	k := New(source, slog.New(slog.DiscardHandler), func(tenant string) []string { walks[tenant]++; return nil })
	for _, name := range []string{"free", "capped"} {
		workspace := filepath.Join(source.Current().For(name).WorkspaceRoot, "ws")
		for range 100 {
			k.Room(t.Context(), name, 0)
			if err := os.MkdirAll(workspace, 0o700); err != nil {
				t.Fatal(err)
			}
			k.Room(t.Context(), name, 0, workspace)
		}
	}
	if k.Close(); walks["free"] != 0 || walks["capped"] != 1 {
		t.Errorf("the walks were %v", walks)
	}
}

func TestWritesThatTheDiskDoesNotShowAreCounted(t *testing.T) {
	source := configtest.Source(t, "[tenants.capped]\nquotas.disk_bytes = 2_097_152")
	k := New(source, slog.New(slog.DiscardHandler), func(string) []string { return nil })
	defer k.Close()
	// A file that is moved in is, to the disk, like one written while another is deleted.
	outside, root := filepath.Join(source.Current().DataDir, "file"), source.Current().For("capped").WorkspaceRoot
	if err := errors.Join(os.MkdirAll(root, 0o700), os.WriteFile(outside, make([]byte, 3*mebibyte), 0o600)); err != nil {
		t.Fatal(err)
	}
	if used, _, err := k.Use(t.Context(), "capped"); used > 0 || err != nil {
		t.Fatal(used, err)
	}
	if err := os.Rename(outside, filepath.Join(root, "file")); err != nil {
		t.Fatal(err)
	}
	k.Wrote("capped", 3*mebibyte)
	if room := k.Room(t.Context(), "capped", 0); room.Bytes > 0 {
		t.Errorf("there is room for %d bytes", room.Bytes)
	}
}

func TestGrowthWithNoneToBlameEndsNoCommandOfReinssOwn(t *testing.T) {
	k := New(configtest.Source(t, "[tenants.capped]"), slog.New(slog.DiscardHandler), func(string) []string { return nil })
	defer k.Close()
	var ended []uint32
	seat := k.Seat(Sandbox{
		Tenant:    "capped",
		Processes: func() map[uint32][]int { return map[uint32][]int{1: {-1}, 2: {-1}} },
		Trusted:   func(command uint32) bool { return command == 1 },
		End:       func(command uint32, _ string) { ended = append(ended, command) },
	})
	if endWriters([]*Seat{seat}, false, 0, Room{cause: diskQuota}); len(ended) != 1 || ended[0] != 2 {
		t.Errorf("the commands %v were ended", ended)
	}
}
