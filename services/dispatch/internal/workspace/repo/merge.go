package repo

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/services/internal/fault"
)

// The two sides of a merge are refs, whose names git puts in conflict markers. They
// lie in refs/ itself, where git looks first, so no tag or branch stands in for one.
const (
	ourSide   = "workspace"
	theirSide = "upstream"
)

// Follows reports whether a commit is ancestor, or comes after it.
func (r Repo) Follows(ctx context.Context, commit, ancestor string) (bool, error) {
	extra, err := r.git(ctx, "rev-list", "--max-count=1", ancestor, "^"+commit)
	return extra == "", err
}

// Related reports whether two commits have an ancestor in common.
func (r Repo) Related(ctx context.Context, a, b string) (bool, error) {
	bases, err := r.git(ctx, "rev-parse", a+"..."+b)
	return strings.Contains(bases, "^"), err
}

// Shallow reports whether the repository lacks some of its history.
func (r Repo) Shallow() bool {
	_, err := os.Stat(filepath.Join(r.Dir, "shallow"))
	return err == nil
}

// PushesIn returns the latest of the commits that Push has sent and that a commit follows.
func (r Repo) PushesIn(ctx context.Context, commit string) ([]string, error) {
	listing, err := r.git(ctx, "for-each-ref", "--format=%(objectname)", "--merged="+commit, ours)
	if err != nil {
		return nil, err
	}
	return r.independent(ctx, strings.Fields(listing))
}

// ForgetPushes makes each push since a time count as someone else's. A ref's file is as old as its push.
func (r Repo) ForgetPushes(since time.Time) error {
	refs, _ := os.ReadDir(filepath.Join(r.Dir, ours))
	for _, ref := range refs {
		// A file's time can lag the clock a little.
		if info, err := ref.Info(); err != nil || info.ModTime().After(since.Add(-50*time.Millisecond)) {
			if err := os.Remove(filepath.Join(r.Dir, ours, ref.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// Merge returns the tree of a merge of two commits, and the paths that conflict. The tree has
// those as git would leave them in a checkout, with markers in text files.
func (r Repo) Merge(ctx context.Context, ours, theirs string) (tree string, conflicts []string, err error) {
	sides := "update refs/" + ourSide + " " + ours + "\nupdate refs/" + theirSide + " " + theirs + "\n"
	if _, err := r.output(ctx, command{args: []string{"update-ref", "--stdin"}, stdin: strings.NewReader(sides)}); err != nil {
		return "", nil, err
	}
	listing, err := r.output(ctx, command{
		args:   []string{"merge-tree", "--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z", ourSide, theirSide},
		config: []string{"merge.directoryRenames=false", "core.warnAmbiguousRefs=false"},
	})
	tree, names, _ := strings.Cut(listing, "\x00")
	for name := range strings.FieldsFuncSeq(names, func(c rune) bool { return c == 0 }) {
		// A file that is in the way of a folder is given the name of its side.
		conflicts = append(conflicts, strings.TrimSuffix(strings.TrimSuffix(name, "~"+ourSide), "~"+theirSide))
	}
	switch {
	case ctx.Err() == nil && IsID(tree) && (err == nil || len(conflicts) > 0): // Git exits with 1 for a conflict.
		slices.Sort(conflicts)
		return tree, slices.Compact(conflicts), nil
	case err != nil && strings.Contains(err.Error(), "usage:"):
		return "", nil, fault.New(fault.GitFailed, "a sync needs git 2.38 or later on the server; ask the operator")
	case err == nil:
		err = fault.New(fault.GitFailed, "git merge-tree gave no tree")
	}
	return "", nil, err
}
