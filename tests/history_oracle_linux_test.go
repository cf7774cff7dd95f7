package tests

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/tests/harness"
)

// signals is a folder that the history does not follow, through which a test and a command wait for each other.
const signals = "__pycache__"

// A node is what a path holds. The zero value is nothing.
type node struct {
	mode    fs.FileMode
	content string
}

func (n node) isFile() bool { return n != node{} && !n.mode.IsDir() }

func (n node) String() string {
	if n == (node{}) {
		return "nothing"
	}
	return fmt.Sprintf("%v %.300q", n.mode, n.content)
}

// A picture has each path of a workspace, read afresh. Of a repository it has all files but
// the objects, and in place of the index what that stages.
type picture map[string]node

// repositoryOf returns the .git that a path is or lies in, or "".
func repositoryOf(name string) string {
	if i := strings.Index("/"+name+"/", "/.git/"); i >= 0 {
		return name[:i+len(".git")]
	}
	return ""
}

// A camera takes pictures of one folder.
type camera struct {
	t   *testing.T
	dir harness.Dir
	// staged spares a run of git for an index that has been seen.
	staged map[string]string
}

func newCamera(t *testing.T, dir harness.Dir) camera { return camera{t, dir, map[string]string{}} }

func (c camera) take() picture {
	c.t.Helper()
	all := picture{}
	harness.Must(c.t, filepath.Walk(c.dir.Path, func(full string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(full, c.dir.Path+"/")
		switch repository := repositoryOf(name); {
		case err != nil || full == c.dir.Path:
			return err
		case name == signals || name == repository+"/objects":
			return filepath.SkipDir
		case info.IsDir() && repository != "" && name != repository:
		case info.IsDir():
			all[name] = node{mode: info.Mode()}
		case !info.Mode().IsRegular():
			target, _ := os.Readlink(full)
			all[name] = node{info.Mode(), target}
		case name == repository+"/index":
			all[name] = node{info.Mode(), c.stages(name)}
		default:
			all[name] = node{info.Mode(), c.dir.Read(name)}
		}
		return nil
	}))
	return all
}

func (c camera) stages(index string) string {
	data := c.dir.Read(index)
	if _, known := c.staged[data]; !known {
		c.staged[data] = c.git(path.Dir(index), "ls-files", "--stage").Stdout
	}
	return c.staged[data]
}

func (c camera) git(repository string, args ...string) harness.Output {
	cmd := exec.Command("git", append([]string{"--git-dir", c.dir.Join(repository)}, args...)...)
	cmd.Dir, cmd.Env = c.dir.Join(path.Dir(repository)), []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	return harness.Run(c.t, cmd)
}

// want fails the test unless the folder is as in the picture, and its repositories have all their objects.
func (c camera) want(situation string, want picture) {
	c.t.Helper()
	if differences := want.to(c.take()); len(differences) > 0 {
		c.t.Fatalf("%s: from what should be there to what is:\n%s", situation, differences)
	}
	for name := range want {
		if repository := repositoryOf(name); name == repository+"/HEAD" {
			c.wantWhole(repository)
		}
	}
}

// wantWhole lets the empty tree be missing: git names it in the index, without storing it, after a reset with no commit.
func (c camera) wantWhole(repository string) {
	c.t.Helper()
	if out := c.git(repository, "fsck", "--full", "--no-dangling"); out.Stdout != "missing tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904\n" {
		out.Want(0)
	}
}

// edits has what some paths held before and after.
type edits map[string][2]node

func (p picture) to(later picture) edits {
	all := edits{}
	for _, names := range []picture{p, later} {
		for name := range names {
			if p[name] != later[name] {
				all[name] = [2]node{p[name], later[name]}
			}
		}
	}
	return all
}

// then adds later edits, and drops none that cancel out.
func (e edits) then(later edits) {
	for name, edit := range later {
		if first, again := e[name]; again {
			edit[0] = first[0]
		}
		e[name] = edit
	}
}

func (e edits) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(e)) {
		fmt.Fprintf(&text, "  %q: %v => %v\n", name, e[name][0], e[name][1])
	}
	return text.String()
}

// listedAs returns the entry of a list of changes that stands for a path.
func listedAs(name string) string {
	if repository := repositoryOf(name); repository != "" {
		return repository
	}
	return strings.ToValidUTF8(name, "\uFFFD")
}

// kinds says how a list of changes should name the edits.
func (e edits) kinds() map[string]string {
	all := map[string]string{}
	for name, edit := range e {
		before, after, entry := edit[0], edit[1], listedAs(name)
		was, is := before.isFile(), after.isFile()
		switch repository := repositoryOf(name); {
		case before == after:
			continue
		case repository != "":
			own, changed := e[repository]
			was, is = !changed || own[0] != node{}, !changed || own[1] != node{}
		case before.mode.IsDir() && after.mode.IsDir():
			was, is, entry = true, true, entry+"/"
		}
		if kind := map[[2]bool]string{{false, true}: "created", {true, true}: "modified", {true, false}: "deleted"}[[2]bool{was, is}]; kind != "" {
			all[entry] = kind
		}
	}
	return all
}

// listedKinds takes each move of a list apart.
func listedKinds(changes []*reinsv1.FileChange) map[string]string {
	all := map[string]string{}
	for _, change := range changes {
		if all[change.GetPath()] = factsWord(change.GetKind()); change.GetFromPath() != "" {
			all[change.GetPath()], all[change.GetFromPath()] = "created", "deleted"
		}
	}
	return all
}

// wantPatch applies a patch to the files as they were before the edits, and compares all that a patch can say.
func wantPatch(t *testing.T, patch string, e edits) {
	t.Helper()
	dir, want := harness.TempDir(t), picture{}
	asInGit := func(n node) node {
		if n.mode.IsRegular() {
			n.mode = 0o400 | n.mode&0o100
		}
		return n
	}
	for name, edit := range e {
		if repositoryOf(name) != "" {
			continue
		}
		if edit[1].isFile() {
			want[name] = asInGit(edit[1])
		}
		if before := edit[0]; before.mode&fs.ModeSymlink != 0 {
			harness.Must(t, os.Symlink(before.content, dir.Sub(path.Dir(name)).Join(path.Base(name))))
		} else if before.isFile() {
			dir.Write(name, before.content)
			harness.Must(t, os.Chmod(dir.Join(name), before.mode|0o600))
		}
	}
	if patch != "" {
		apply := exec.Command("git", "apply", "--whitespace=nowarn")
		apply.Dir, apply.Stdin, apply.Env = dir.Path, strings.NewReader(patch), []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + path.Dir(dir.Path)}
		if out := harness.Run(t, apply); out.Code != 0 {
			t.Fatalf("git apply: %s\n%s", out, patch)
		}
	}
	got := picture{}
	for name, n := range newCamera(t, dir).take() {
		if n.isFile() {
			got[name] = asInGit(n)
		}
	}
	if differences := want.to(got); len(differences) > 0 {
		t.Fatalf("from what the patch should give to what it gives:\n%s%s", differences, patch)
	}
}
