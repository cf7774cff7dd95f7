package ledger

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const mebibyte = 1 << 20

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path string, mebibytes int) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(strings.Repeat("x", mebibytes*mebibyte)), 0o600))
}

func TestOnlyTouchedAndNewPartsAreWalked(t *testing.T) {
	top := t.TempDir()
	in := func(name string) string { return filepath.Join(top, name) }
	var l Ledger
	want := func(mebibytes int64, touched ...string) {
		t.Helper()
		set := map[string]bool{}
		for _, name := range touched {
			set[in(name)] = true
		}
		if got := l.Update(t.Context(), []string{top, in("sessions")}, set); got/mebibyte != mebibytes {
			t.Errorf("after touching %v it has %d bytes, want %d MiB", touched, got, mebibytes)
		}
	}
	write(t, in("a/files/f"), 1)
	write(t, in("sessions/s/f"), 1)
	want(2)
	write(t, in("a/files/g"), 1)
	write(t, in("sessions/s/g"), 2)
	want(2)
	want(3, "a/files")
	want(3, ".")
	want(5, "sessions")
	write(t, in("b/f"), 1)
	must(t, os.RemoveAll(in("a")))
	want(4)
}

func TestSpaceCountsAndNotNamesOrLengths(t *testing.T) {
	top, outside := t.TempDir(), t.TempDir()
	write(t, top+"/a/f", 2)
	write(t, outside+"/f", 4)
	must(t, os.Mkdir(top+"/b", 0o700))
	must(t, os.Link(top+"/a/f", top+"/b/f"))
	must(t, os.Symlink(outside, top+"/b/link"))
	must(t, os.WriteFile(top+"/b/sparse", nil, 0o600))
	must(t, os.Truncate(top+"/b/sparse", 1<<30))
	if got := new(Ledger).Update(t.Context(), []string{top}, nil); got/mebibyte != 2 {
		t.Errorf("it has %d bytes, want 2 MiB", got)
	}
}
