// Package tree walks the files of a folder that git tracks or would not ignore, on all
// cores. It needs no repository, and follows no link.
//
// It also reads what that takes of a repository, without running git: where its git folder
// is, its ignore rules and its index.
package tree

import (
	"context"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/pathname"
)

const (
	maxWorkers = 8
	// batch is how many entries of one folder a worker takes at a time.
	batch = 128
	// maxPathBytes bounds the depth, and with it the open descriptors.
	maxPathBytes = 4096
)

// An Entry is something in a folder.
type Entry struct {
	// Dir is the folder that holds it, open for as long as the callback runs.
	Dir  nofollow.Dir
	Name string
	// Path is absolute.
	Path string
	Type fs.FileMode
}

// A Walk visits what lies beneath Root, in no fixed order but roughly by path.
// Its functions are called from several goroutines at once. It leaves out .git,
// and folders that can't be read.
type Walk struct {
	// Root is a resolved path.
	Root string
	// Workspace is where ignore files start to count if there is no repository.
	Workspace string
	// Skip leaves out a file, or a folder with all that is in it.
	Skip func(Entry) bool
	// Visit is called for all but folders.
	Visit func(Entry)
}

// Run returns when all is visited, or ctx has ended.
func (w Walk) Run(ctx context.Context) error {
	root, err := nofollow.OpenFolder(w.Root)
	if err != nil {
		return err
	}
	run := &walker{Walk: w, ctx: ctx, busy: make(chan struct{}, min(runtime.GOMAXPROCS(0), maxWorkers))}
	run.busy <- struct{}{} // This goroutine is a worker too.
	top, _ := Repository(w.Root)
	run.list(root, w.Root, scope{rules: inherited(w.Root, w.Workspace), tracks: w.tracker(top)})
	<-run.busy
	run.workers.Wait()
	return context.Cause(ctx)
}

type walker struct {
	Walk
	ctx     context.Context
	busy    chan struct{} // holds a token for each busy worker
	workers sync.WaitGroup
}

// A folder stays open until the last worker in it has left.
type folder struct {
	file   *os.File
	dir    nofollow.Dir
	prefix string // its path, with a final slash
	scope
	users atomic.Int32
}

// scope is what a folder passes on to those in it.
type scope struct {
	rules *ignores
	// tracks reports whether git tracks a file or, with a final slash, anything in a folder.
	tracks func(path string) bool
	// ignored marks a folder that is entered only for what git tracks in it.
	ignored bool
}

// tracker reads the index of the repository at top, which may be empty, when it is first asked.
func (w Walk) tracker(top string) func(string) bool {
	names := sync.OnceValue(func() []string {
		// A .git file that an agent wrote must not lead to another's repository.
		if dir := GitDir(top); top != "" && (pathname.WithinAny(dir, []string{top, w.Workspace}) || WorktreeState(top) != nil) {
			return Tracked(dir)
		}
		return nil
	})
	return func(path string) bool { return Lists(names(), top, path) }
}

func (f *folder) leave() {
	if f.users.Add(-1) == 0 {
		f.file.Close()
	}
}

func (w *walker) list(file *os.File, path string, from scope) {
	f := &folder{file: file, dir: nofollow.Dir(file.Fd()), prefix: withSlash(path), scope: from}
	f.users.Add(1)
	defer f.leave()
	entries, _ := file.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	has := func(name string) bool {
		_, found := slices.BinarySearchFunc(entries, name, func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
		return found
	}
	if has(".git") {
		f.rules, f.tracks = repository(path), w.tracker(path)
	}
	if has(".gitignore") {
		f.rules = f.rules.with(path, ".gitignore")
	}
	w.visit(f, entries)
}

// visit goes through entries, and gives the later half away whenever another
// worker is free and there is enough to share.
func (w *walker) visit(f *folder, entries []fs.DirEntry) {
	for len(entries) > 0 && w.ctx.Err() == nil {
		if len(entries) > batch || len(entries) > 1 && entries[0].IsDir() {
			if keep := (len(entries) + 1) / 2; w.share(f, entries[keep:]) {
				entries = entries[:keep]
			}
		}
		name := entries[0].Name()
		entry := Entry{Dir: f.dir, Name: name, Path: f.prefix + name, Type: entries[0].Type()}
		entries = entries[1:]
		if name == ".git" || len(entry.Path) > maxPathBytes || w.Skip(entry) {
			continue
		}
		below := f.scope
		below.ignored = f.ignored || f.rules.ignored(entry.Path, name, entry.Type.IsDir())
		switch {
		case !entry.Type.IsDir():
			if !below.ignored || f.tracks(entry.Path) {
				w.Visit(entry)
			}
		case !below.ignored || f.tracks(entry.Path+"/"):
			if file, err := f.dir.Folder(name); err == nil {
				w.list(file, entry.Path, below)
			}
		}
	}
}

func (w *walker) share(f *folder, entries []fs.DirEntry) bool {
	select {
	case w.busy <- struct{}{}:
	default:
		return false
	}
	f.users.Add(1)
	w.workers.Go(func() {
		w.visit(f, entries)
		f.leave()
		<-w.busy
	})
	return true
}
