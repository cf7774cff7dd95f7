package index_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties()
	os.Exit(m.Run())
}

var limits = index.Limits{Entries: 1 << 20, Unwatched: 1000, FileBytes: 8 << 20, IgnoredBytes: 1 << 10, Bytes: 64 << 20}

type rig struct {
	*index.Index
	t          *testing.T
	dir, store string
}

func open(t *testing.T, dir, store string, limits index.Limits) (*rig, error) {
	t.Helper()
	s, err := objects.Open(store)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	x, err := index.New(t.Context(), index.Options{
		Workspace: dir, Store: s, StatsFile: filepath.Join(store, "stats"),
		Private: func(string) bool { return false }, Base: func() []string { return nil },
	}, limits, func(path string) bool { return filepath.Base(path) != "secret" })
	if err == nil {
		t.Cleanup(x.Close)
	}
	return &rig{x, t, dir, store}, err
}

// start runs a script in a new folder, and then indexes it.
func start(t *testing.T, script string) *rig {
	t.Helper()
	dir := nofollow.Resolve(t.TempDir())
	run(t, dir, script)
	r, err := open(t, dir, t.TempDir(), limits)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func run(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("bash", "-c", script+"\ntrue")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.com"}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
}

// after runs a script, and returns the paths that the index then reports.
func (r *rig) after(script string) (paths []string) {
	r.t.Helper()
	run(r.t, r.dir, script)
	changes, err := r.Look(r.t.Context(), false)
	if err != nil {
		r.t.Fatal(err)
	}
	for _, c := range changes {
		paths = append(paths, c.Path[len(r.dir)+1:])
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (r *rig) want(script string, paths ...string) {
	r.t.Helper()
	if got := r.after(script); !slices.Equal(got, paths) {
		r.t.Errorf("after %s: %q, want %q", script, got, paths)
	}
}

func (r *rig) at(name string) index.Version { return r.At(filepath.Join(r.dir, name)) }

func TestFollowingEventsGivesWhatAWalkAndGitGive(t *testing.T) {
	t.Parallel()
	name := rapid.SampledFrom([]string{"a", "b", "a.b", "x.o", "d", "d/a", "d/e", "d/e/x.o", "d/e/b", "out", "out/a"})
	step := rapid.Custom(func(t *rapid.T) string {
		return strings.NewReplacer("$1", name.Draw(t, "one"), "$2", name.Draw(t, "other"), "$N", fmt.Sprint(rapid.IntRange(0, 3).Draw(t, "n"))).Replace(rapid.SampledFrom([]string{
			"mkdir -p $(dirname $1); echo $N > $1", "mkdir -p $(dirname $1); echo $N >> $1", "mkdir -p $1", "rm -rf $1", "mv -T $1 $2", "cp -a $1 $2",
			"rm -rf $1; mkdir -p $1/e; echo $N > $1/e/b", "ln -sT $1 $2", "ln $1 $2", "chmod 7$N0 $1", "echo '*.o' > .gitignore", "echo out > .gitignore",
			"echo e > d/.gitignore", "rm .gitignore", "git add -f $1", "git rm -rq --cached $1", "git add -A; git commit -qm m", "git stash -qu", "git gc -q",
		}).Draw(t, "script"))
	})
	rapid.Check(t, func(rt *rapid.T) {
		r := start(t, "git init -q --template=")
		defer r.Close()
		first, _ := r.Checkpoint()
		changed := map[string]bool{}
		for _, scripts := range rapid.SliceOfN(rapid.SliceOfN(step, 1, 4), 1, 4).Draw(rt, "steps") {
			for _, path := range r.after(strings.Join(scripts, "\n")) {
				changed[path] = true
			}
		}
		fresh, _ := open(t, r.dir, t.TempDir(), limits)
		defer fresh.Close()
		if r.Sum() != fresh.Sum() || r.Tree() != fresh.Tree() {
			rt.Fatalf("the index has %v; a walk has %v", r.Files(), fresh.Files())
		}
		reader := r.Store.Reader(t.Context())
		defer reader.Close()
		since, err := r.Since(reader, first, r.dir)
		if err != nil {
			rt.Fatal(err)
		}
		for _, c := range since {
			if !changed[c.Path[len(r.dir)+1:]] {
				rt.Fatalf("%s differs from the checkpoint, and only %v were reported", c.Path, slices.Sorted(maps.Keys(changed)))
			}
		}
		gittest.Git(t, r.dir, "add", "-A")
		if want := strings.TrimSpace(gittest.Git(t, r.dir, "write-tree")); r.Tree().String() != want {
			rt.Fatalf("the index has %v, and git %s", r.Files(), gittest.Git(t, r.dir, "ls-files", "-s"))
		}
	})
}

func TestAnEditThatKeepsTheSizeAndTheTimeIsSeen(t *testing.T) {
	t.Parallel()
	r := start(t, "echo 0 > a")
	for i := range 9 {
		r.want(fmt.Sprintf("echo %d > a; touch -d @1 a", i+1), "a")
	}
	r.want("echo 9 > a")
}

func TestAWriteThroughAnotherNameIsSeen(t *testing.T) {
	t.Parallel()
	outside := filepath.Join(t.TempDir(), "link")
	r := start(t, "mkdir d; echo 1 > a; echo 1 > d/b; ln a "+outside)
	r.want("echo 22 > "+outside, "a")
	r.want("ln d/b c; echo 2 > c", "c", "d/b")
}

func TestNothingIsMissedWhenTheKernelsQueueOverflows(t *testing.T) {
	t.Parallel()
	r := start(t, "mkdir d; echo 1 > d/a; echo 1 > b")
	// More names than are kept for one folder, too.
	if got := r.after("cd d; seq 9000 | xargs touch; echo 2 > a; rm ../b"); len(got) != 9002 {
		t.Errorf("%d changes, want 9002", len(got))
	}
}

func TestWhatIsHeld(t *testing.T) {
	t.Parallel()
	r := start(t, `git init -q; printf '%s\n' .env big node_modules target > .gitignore; mkdir -p node_modules/x __pycache__ target
		echo 1 | tee .env secret node_modules/x/{a,tracked} __pycache__/{a,tracked} target/CACHEDIR.TAG; head -c 2000 /dev/zero > big
		head -c 3000000 /dev/urandom > source; git add -f */tracked */x/tracked`)
	for name, want := range map[string]string{
		".env": "held", "source": "held", "node_modules/x/tracked": "held", "__pycache__/tracked": "held", ".git/index": "held",
		"big": "listed", "secret": "listed", "node_modules/x/a": "listed", "__pycache__/a": "", "target/CACHEDIR.TAG": "listed",
	} {
		got := map[[2]bool]string{{true, true}: "held", {true, false}: "listed"}[[2]bool{r.at(name).Exists(), r.at(name).Held}]
		if got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	r.want("echo 2 | tee big node_modules/x/a __pycache__/{a,tracked} target/a", "__pycache__/tracked", "big", "node_modules/x/a", "target/a")
	r.want("git status")

	// Neither a rule nor a tag takes a file out of the history.
	r.after("mkdir src app; echo 1 | tee src/a app/a app/.gitignore")
	r.after("touch src/CACHEDIR.TAG app/pyvenv.cfg; echo source >> .gitignore")
	if cold, _ := open(t, r.dir, t.TempDir(), limits); !cold.at("src/a").Held || !cold.at("app/a").Held {
		t.Errorf("another process has %v and %v", cold.at("src/a"), cold.at("app/a"))
	}
	if r.want("echo 2 > src/a; touch .gitignore", "src/a"); !r.at("source").Held {
		t.Error("a file that came to be ignored is no longer held")
	}
	if err := r.Store.Seal(); err != nil {
		t.Fatal(err)
	}
	run(t, r.store, "git verify-pack objects/pack/*.idx || exit 1")
}

func TestTheRepositorysOwnPacksAreNotStoredAgain(t *testing.T) {
	t.Parallel()
	const script = "git init -q; head -c 1000000 /dev/urandom > a; git add a; git commit -qm m; git gc -q"
	if size := start(t, script).Store.Size(); size > 1_100_000 {
		t.Errorf("a file and its pack take %d bytes", size)
	}
	if size := start(t, script+"; echo >> a").Store.Size(); size < 2_000_000 {
		t.Errorf("a changed file and its pack take only %d bytes", size)
	}
}

func TestAPackThatACommandMakesIsKeptButStandsForNoFile(t *testing.T) {
	t.Parallel()
	r := start(t, "git init -q")
	r.after("head -c 1000000 /dev/urandom > a; git add a; git commit -qm m; git gc -q")
	if size := r.Store.Size(); size < 2_000_000 {
		t.Errorf("a file and a pack that claims to have it take only %d bytes", size)
	}
	reader := r.Store.Reader(t.Context())
	defer reader.Close()
	head, _ := objects.ParseID(strings.TrimSpace(gittest.Git(t, r.dir, "rev-parse", "HEAD")))
	r.after("rm -rf .git")
	if kind, _, err := reader.Read(head); kind != objects.Commit || err != nil {
		t.Errorf("the commit is a %q: %v", kind, err)
	}
}

func TestAnotherProcessReadsNoUnchangedFileAgain(t *testing.T) {
	t.Parallel()
	dir, store := nofollow.Resolve(t.TempDir()), t.TempDir()
	run(t, dir, "for i in $(seq 300); do echo $i > $i; done")
	time.Sleep(20 * time.Millisecond) // A file's times prove nothing until the clock has moved on.
	first, _ := open(t, dir, store, limits)
	if err := first.Store.Seal(); err != nil {
		t.Fatal(err)
	}
	run(t, dir, "echo 9 > 1")
	tight := limits
	tight.Bytes = 10
	second, _ := open(t, dir, store, tight)
	if second.Unheld != 0 || !second.at("2").Held || second.at("1").ID != second.at("9").ID {
		t.Errorf("%d bytes had to be read; 1 is %v", second.Unheld, second.at("1"))
	}
	if alone, _ := open(t, dir, t.TempDir(), tight); alone.Unheld == 0 || alone.at("2").Held {
		t.Error("all was held without the first process's work")
	}
}

func TestTooManyFilesAreRefused(t *testing.T) {
	t.Parallel()
	r, few := start(t, "touch a b c"), limits
	for entries, want := range map[int]error{3: index.ErrTooMany, 4: nil} {
		few.Entries = entries
		if _, err := open(t, r.dir, t.TempDir(), few); !errors.Is(err, want) {
			t.Errorf("with room for %d: %v, want %v", entries, err, want)
		}
	}
}
