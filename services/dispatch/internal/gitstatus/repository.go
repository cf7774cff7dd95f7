// Package gitstatus says which branch a workspace is on, and whether it has uncommitted
// changes. It reads git's files itself, so no hook, filter or setting of the user's runs.
package gitstatus

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/internal/pathname"
)

const (
	maxLineBytes       = 1 << 10
	maxConfigBytes     = 1 << 20
	maxPackedRefsBytes = 64 << 20
)

// A Repository is one as a workspace sees it.
type Repository struct {
	// Workspace is Top, or a folder beneath it.
	Workspace, Top string
	// Own has HEAD and the index, and Common the refs and objects. They differ for a linked worktree.
	Own, Common string
}

// Find returns the repository at top, or false if its git folder lies elsewhere. Only with
// worktrees may that be one which points back at top.
func Find(workspace, top string, worktrees bool) (Repository, bool) {
	r := Repository{Workspace: workspace, Top: top, Own: tree.GitDir(top)}
	if r.Common = r.Own; pathname.Within(r.Own, top) {
		return r, true
	}
	r.Common = tree.CommonDir(r.Own)
	return r, worktrees && tree.WorktreeState(top) != nil
}

// Head returns the branch that is checked out or else the commit, and neither if it can't tell.
func (r Repository) Head() (branch string, detached objects.ID) {
	line := strings.TrimSpace(read(filepath.Join(r.Own, "HEAD"), maxLineBytes))
	// A repository that keeps its refs in tables has ".invalid" here.
	if name, ok := strings.CutPrefix(line, "ref: refs/heads/"); ok && !strings.HasPrefix(name, ".") && !strings.Contains(name, "..") {
		return name, detached
	}
	if id, ok := objects.ParseID(line); ok {
		return "", id
	}
	return "", detached
}

// A packedRef is the result of the last search of packed-refs, which may be long.
type packedRef struct {
	file   stamp
	branch string
	commit objects.ID
}

// commitOf returns the zero id for a branch with no commit, and false for a ref that is no id.
func (r Repository) commitOf(branch string, last *packedRef) (objects.ID, bool) {
	if loose := read(filepath.Join(r.Common, "refs/heads", branch), maxLineBytes); loose != "" {
		return objects.ParseID(strings.TrimSpace(loose))
	}
	path := filepath.Join(r.Common, "packed-refs")
	if now := stampOf(path); last.file != now || last.branch != branch {
		*last = packedRef{file: now, branch: branch, commit: findPacked(path, branch)}
	}
	return last.commit, true
}

func findPacked(path, branch string) (commit objects.ID) {
	file, err := nofollow.Open(path)
	if err != nil {
		return commit
	}
	defer file.Close()
	for lines := bufio.NewScanner(io.LimitReader(file, maxPackedRefsBytes)); lines.Scan(); {
		if id, found := strings.CutSuffix(lines.Text(), " refs/heads/"+branch); found {
			commit, _ = objects.ParseID(id)
			break
		}
	}
	return commit
}

// ignoresModes reports whether the repository is told to overlook the executable bit.
func (r Repository) ignoresModes() bool {
	config := strings.ToLower(read(filepath.Join(r.Common, "config"), maxConfigBytes))
	return strings.Contains(strings.ReplaceAll(config, " ", ""), "filemode=false")
}

// hasSplitIndex reports whether some of the index may be in a second file.
func (r Repository) hasSplitIndex() bool {
	entries, _ := os.ReadDir(r.Own)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "sharedindex.") {
			return true
		}
	}
	return false
}

// read returns "" for what is not a readable file.
func read(path string, limit int64) string {
	data, _ := nofollow.ReadFile(path, limit)
	return string(data)
}

// A stamp changes with every write to a file. That of a missing one is zero.
type stamp struct {
	inode                   uint64
	size, changed, modified int64
	mode                    uint32
}

func stampOf(path string) stamp {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return stamp{}
	}
	return stamp{stat.Ino, stat.Size, stat.Ctim.Nano(), stat.Mtim.Nano(), nofollow.Mode(stat)}
}
