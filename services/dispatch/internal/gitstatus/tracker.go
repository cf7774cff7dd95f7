package gitstatus

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"strings"
	"sync"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/tree"
)

const (
	// maxScannedIndexBytes is an index of about 5,000 files. No larger repository is ever looked at file by file.
	maxScannedIndexBytes = 512 << 10
	// maxPending is how many changed paths are kept before a new listing is cheaper.
	maxPending = 10_000
)

// A State says whether there are uncommitted changes: staged, not staged, or in files that are not tracked.
type State int

// The states. Of two, the greater one holds for both together.
const (
	Clean State = iota
	Unknown
	Dirty
)

func dirtyIf(dirty bool) State {
	if dirty {
		return Dirty
	}
	return Clean
}

// Sources are where a Tracker learns what git's own files do not say.
type Sources struct {
	// CatchUp has every change so far passed to Note, and calls during while no other can be. It
	// returns false if nothing follows the files, or not in time. If it is nil, nothing does.
	CatchUp func(ctx context.Context, during func(*index.Index)) bool
	// TreeOf reads a commit from a folder of objects.
	TreeOf func(ctx context.Context, folder string, commit objects.ID) (objects.ID, error)
	// Hides reports whether a path may not be read, and so counts for nothing.
	Hides func(path string) bool
}

// A Tracker serves one workspace. It keeps the paths that may differ from git's index, so that
// an answer costs what has changed since the last. The zero value is ready.
type Tracker struct {
	ready sync.Once
	// turn guards the fields up to mu.
	turn chan struct{}
	// stage is nil if the index that was loaded is of no use.
	loaded   source
	stage    *stage
	suspects map[string]bool
	packed   packedRef
	// headTree is that of the commit head.
	head, headTree objects.ID

	mu sync.Mutex
	// pending is nil while a new listing of the files is needed.
	pending map[string]bool
	listing []index.File
}

// A source names one state of a repository's index.
type source struct {
	Repository
	file stamp
}

// Note takes in changes to the files.
func (t *Tracker) Note(changes []index.Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range changes {
		switch {
		case t.pending == nil:
			return
		case len(t.pending) >= maxPending, strings.HasSuffix(c.Path, "/.gitignore"), strings.HasSuffix(c.Path, "/info/exclude"):
			t.pending = nil
		case c.Zone == index.Source:
			t.pending[c.Path] = true
		}
	}
}

// Following reports whether the Tracker has what it needs to answer quickly.
func (t *Tracker) Following() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.pending != nil
}

// State returns Unknown if ctx ends first. What it has found out by then is kept.
func (t *Tracker) State(ctx context.Context, r Repository, from Sources) State {
	t.ready.Do(func() { t.turn = make(chan struct{}, 1) })
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return Unknown
	}
	file := stampOf(filepath.Join(r.Own, "index"))
	small := file.size <= maxScannedIndexBytes
	if from.CatchUp == nil && !small || !t.load(r, file) {
		return Unknown
	}
	state := Unknown
	if from.CatchUp != nil && from.CatchUp(ctx, t.listIfNeeded) {
		state = t.judgeAll(ctx, t.takeSuspects(), from.Hides)
	} else if small {
		state = t.scan(ctx, from.Hides)
	}
	if state == Dirty {
		return state
	}
	return max(state, t.compareWithHead(ctx, from))
}

// load reads git's index again if it has changed, and reports whether it can be used.
func (t *Tracker) load(r Repository, file stamp) bool {
	if old := t.stage; t.loaded != (source{r, file}) {
		t.loaded = source{r, file}
		if t.stage = readStage(r, file); t.stage == nil || !t.stage.stagesTheSame(old) {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.pending = nil
		}
	}
	return t.stage != nil
}

func (t *Tracker) listIfNeeded(files *index.Index) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending == nil {
		t.pending, t.listing = map[string]bool{}, files.Files()
	}
}

func (t *Tracker) takeSuspects() map[string]bool {
	t.mu.Lock()
	listing, pending := t.listing, maps.Clone(t.pending)
	t.listing = nil
	clear(t.pending)
	t.mu.Unlock()
	if listing != nil {
		t.suspects = t.stage.differences(listing)
	}
	for path := range pending {
		if strings.HasPrefix(path, t.stage.Workspace+"/") { // The history also follows granted folders.
			t.suspects[path] = true
		}
	}
	return t.suspects
}

// judgeAll removes the paths that it finds clean, and stops at the first that is not.
func (t *Tracker) judgeAll(ctx context.Context, paths map[string]bool, hides func(string) bool) (state State) {
	for path := range paths {
		if ctx.Err() != nil {
			return Unknown
		}
		// Most are clean, and that is quicker to see than whether they are hidden.
		if found := t.stage.judge(path); found == Clean {
			delete(paths, path)
		} else if !hides(path) {
			if state = max(state, found); state == Dirty {
				break
			}
		}
	}
	return state
}

var errUntracked = errors.New("a file is not tracked")

// scan looks at each file of a small repository.
func (t *Tracker) scan(ctx context.Context, hides func(string) bool) State {
	state := t.judgeAll(ctx, t.stage.differences(nil), hides)
	if state == Dirty {
		return state
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := tree.Walk{
		Root: t.stage.Workspace, Workspace: t.stage.Workspace,
		Skip: func(e tree.Entry) bool {
			return index.IsLitter(e.Name) || e.Type.IsDir() && t.stage.isSubmodule(e.Path)
		},
		Visit: func(e tree.Entry) {
			if _, tracked := t.stage.find(e.Path); !tracked && !hides(e.Path) {
				stop(errUntracked)
			}
		},
	}.Run(ctx)
	switch {
	case errors.Is(err, errUntracked):
		return Dirty
	case err != nil:
		return Unknown
	}
	return state
}

// compareWithHead finds staged changes.
func (t *Tracker) compareWithHead(ctx context.Context, from Sources) State {
	branch, commit := t.stage.Head()
	known := commit != objects.ID{}
	if branch != "" {
		commit, known = t.stage.commitOf(branch, &t.packed)
	}
	switch {
	case !known:
		return Unknown
	case commit == objects.ID{}:
		return dirtyIf(len(t.stage.files) > 0)
	case commit != t.head:
		id, err := from.TreeOf(ctx, filepath.Join(t.stage.Common, "objects"), commit)
		if err != nil {
			return Unknown
		}
		t.head, t.headTree = commit, id
	}
	return dirtyIf(t.stage.tree() != t.headTree)
}
