package index

import (
	"encoding/binary"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
)

// The stats file lists pairs of a stamp and an id, and ends with a checksum. It is
// only a cache: without it, a walk reads every file.
const (
	statBytes = 8 + len(objects.ID{})
	// minUnsaved is how many reads are worth saving.
	minUnsaved = 200
)

func (x *Index) loadStats() map[uint64]objects.ID {
	data, _ := os.ReadFile(x.StatsFile)
	end := len(data) - 8
	if end <= 0 || end%statBytes != 0 || xxhash.Sum64(data[:end]) != binary.BigEndian.Uint64(data[end:]) {
		return nil
	}
	known := make(map[uint64]objects.ID, end/statBytes)
	for rest := data[:end]; len(rest) > 0; rest = rest[statBytes:] {
		known[binary.BigEndian.Uint64(rest)] = objects.ID(rest[8:])
	}
	return known
}

func (x *Index) saveStats() {
	if x.unsaved < minUnsaved {
		return
	}
	x.unsaved = 0
	data := make([]byte, 0, int(x.entries.Load())*statBytes)
	x.top.walk(func(_ *folder, e *entry) {
		// Git's own files are few, and its index has to be read for what it stages.
		if e.hashed && e.settled && e.zone != Git {
			data = append(binary.BigEndian.AppendUint64(data, e.stamp), e.ID[:]...)
		}
	})
	temp, err := os.CreateTemp(filepath.Dir(x.StatsFile), "")
	if err != nil {
		return
	}
	defer os.Remove(temp.Name())
	if _, err := temp.Write(binary.BigEndian.AppendUint64(data, xxhash.Sum64(data))); temp.Close() == nil && err == nil {
		_ = os.Rename(temp.Name(), x.StatsFile)
	}
}
