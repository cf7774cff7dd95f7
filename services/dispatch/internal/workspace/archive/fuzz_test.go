package archive

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/reins/reins/services/internal/fault"
)

func FuzzUnpack(f *testing.F) {
	for _, pack := range []func(...member) []byte{packTar, packGzip, packZip} {
		f.Add(pack(member{"d/", "", fs.ModeDir}, member{"d/a", "one", 0o755}, member{"up", "..", fs.ModeSymlink}, member{"uq/outside", "x", 0}))
	}
	f.Add(packTar(member{"a", "one", 0}, member{"stolen", "a", hardLink}))
	f.Fuzz(func(t *testing.T, archive []byte) {
		dir, err := unpack(t, archive)
		if err != nil && fault.ReasonOf(err) == 0 {
			t.Errorf("an error without a reason: %v", err)
		}
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
			if info, err := entry.Info(); err == nil && (info.Size() > 1<<20 || info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink) != 0) {
				t.Errorf("%s has %d bytes and the mode %v", path, info.Size(), info.Mode())
			}
			return nil
		})
	})
}
