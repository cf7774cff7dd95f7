package harness

import (
	"crypto/rand"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/internal/testkit"
)

// Dir is a folder that a test fills and inspects. Names are relative to it.
type Dir struct {
	Path string

	t testing.TB
}

// TempDir returns a new folder, with links resolved, that goes when the test ends.
func TempDir(t testing.TB) Dir {
	t.Helper()
	// Shorter than t.TempDir, whose paths are too long for a Unix socket.
	path, err := os.MkdirTemp("", "reins-")
	Must(t, err)
	t.Cleanup(func() { remove(path) })
	path, err = filepath.EvalSymlinks(path)
	Must(t, err)
	return Dir{path, t}
}

// DirAt returns a folder that something else has made.
func DirAt(t testing.TB, path string) Dir { return Dir{path, t} }

// FixedDir returns an empty folder whose path is the same on every machine, for
// stored data that holds its own path. It waits while another test, in any run
// of the suite and under any user, has the folder of that name.
func FixedDir(t testing.TB, name string) Dir {
	t.Helper()
	const shared = "/tmp/reins-fixed"
	path := filepath.Join(shared, name)
	for _, folder := range []string{shared, path + ".lock"} {
		// Open to all and not sticky, so that any user can move aside what a killed run has left.
		// Unlike os.Mkdir, mkdir sets the mode whatever the umask.
		Run(t, exec.Command("mkdir", "-p", "-m", "777", folder)).Want(0)
	}
	lock, err := os.Open(path + ".lock")
	Must(t, err)
	t.Cleanup(func() { _ = lock.Close() })
	testkit.Eventually(t, "another test to finish with "+path, func() bool {
		return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
	})
	if left := path + ".left-" + rand.Text(); os.Rename(path, left) == nil {
		remove(left)
	}
	Must(t, os.Mkdir(path, 0o700))
	t.Cleanup(func() { remove(path) })
	return Dir{path, t}
}

func remove(path string) {
	// Go's module cache is read-only.
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(path)
}

// Join returns the absolute path of name.
func (d Dir) Join(name string) string { return filepath.Join(d.Path, name) }

// Sub returns a folder beneath d, which it creates if need be.
func (d Dir) Sub(name string) Dir {
	d.t.Helper()
	Must(d.t, os.MkdirAll(d.Join(name), 0o700))
	return Dir{d.Join(name), d.t}
}

// Write creates a file and its folders. One that starts with "#!" is executable.
func (d Dir) Write(name, content string) {
	d.t.Helper()
	mode := fs.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	Must(d.t, os.MkdirAll(filepath.Dir(d.Join(name)), 0o755))
	Must(d.t, os.WriteFile(d.Join(name), []byte(content), mode))
}

// Fill writes files by name.
func (d Dir) Fill(files map[string]string) {
	d.t.Helper()
	for name, content := range files {
		d.Write(name, content)
	}
}

// Read returns a file's content.
func (d Dir) Read(name string) string {
	d.t.Helper()
	data, err := os.ReadFile(d.Join(name))
	Must(d.t, err)
	return string(data)
}

// Has reports whether name exists.
func (d Dir) Has(name string) bool {
	_, err := os.Lstat(d.Join(name))
	return err == nil
}

// Snapshot returns everything beneath d, .git too, as its mode and then a
// file's content or a link's target. Equal snapshots mean that nothing changed.
func (d Dir) Snapshot() map[string]string {
	d.t.Helper()
	all := map[string]string{}
	Must(d.t, fs.WalkDir(os.DirFS(d.Path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, _ := os.Readlink(d.Join(name))
		if info.Mode().IsRegular() {
			content = d.Read(name)
		}
		all[name] = info.Mode().String() + " " + content
		return nil
	}))
	return all
}

// Git runs git in d, with none of the machine's config, and returns what it printed.
func (d Dir) Git(args ...string) string {
	d.t.Helper()
	return gittest.Git(d.t, d.Path, append([]string{"-c", "init.defaultBranch=main"}, args...)...)
}

// Commit makes d a repository if it is not one, and commits all that is in it.
func (d Dir) Commit() {
	d.t.Helper()
	d.Git("init", "--quiet")
	d.Git("add", "--all")
	d.Git("commit", "--quiet", "--allow-empty", "--message", "Save the files")
}
