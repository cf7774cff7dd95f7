package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// verbatim makes each file in a checkout the same bytes as its blob, whatever
// .gitattributes asks, so that diffs need none of git's conversions.
const verbatim = "* -text -ident -filter !working-tree-encoding\n"

// Clone fetches ref, or the default branch, and checks it out in the new folder
// dir as a repository of its own. It returns the commit.
func (r Repo) Clone(ctx context.Context, remote *Remote, ref string, depth uint32, dir string) (string, error) {
	var options []string
	if depth > 0 {
		options = []string{fmt.Sprint("--depth=", min(depth, 1<<30))}
	}
	commit, branch, err := r.Fetch(ctx, remote, cmp.Or(ref, "HEAD"), options...)
	if err != nil {
		return "", err
	}
	if _, err := r.Tree(ctx, commit); err != nil {
		return "", err
	}
	return commit, r.checkOut(ctx, commit, branch, remote.url.String(), dir)
}

// Deepen is the option of Fetch that gets the history which a shallow repository lacks.
const Deepen = "--unshallow"

// Fetch returns the commit that ref names on the remote and, if ref stands for a branch, its full name.
func (r Repo) Fetch(ctx context.Context, remote *Remote, ref string, options ...string) (commit, branch string, err error) {
	if err := r.checkRef(ctx, "ref", ref); err != nil {
		return "", "", err
	}
	relay, err := remote.open(ctx, r, false)
	if err != nil {
		return "", "", err
	}
	defer relay.close()
	if branch, err = relay.branch(ctx, ref); err != nil {
		return "", "", err
	}
	const fetched = "refs/reins/fetched"
	args := append([]string{"fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow"}, options...)
	if _, err := relay.git(ctx, append(args, "origin", "+"+cmp.Or(branch, ref)+":"+fetched)...); err != nil {
		return "", "", err
	}
	commit, err = r.git(ctx, "rev-parse", "--verify", fetched+"^{commit}")
	return commit, branch, err
}

// Branch returns the full name of the branch that was cloned, or "" if that was another kind of ref.
func (r Repo) Branch(ctx context.Context) string {
	branch, _ := r.git(ctx, "symbolic-ref", "--quiet", "HEAD")
	return branch
}

// branch returns the full name of the branch that ref stands for, or "".
func (l *relay) branch(ctx context.Context, ref string) (string, error) {
	if ref != "HEAD" {
		name := "refs/heads/" + strings.TrimPrefix(ref, "refs/heads/")
		if tip, err := l.tip(ctx, name); tip == "" {
			return "", err
		}
		return name, nil
	}
	listing, err := l.git(ctx, "ls-remote", "--symref", "origin", "HEAD")
	first, _, _ := strings.Cut(listing, "\t")
	if name, ok := strings.CutPrefix(first, "ref: refs/heads/"); ok {
		return "refs/heads/" + name, err
	}
	return "", err
}

// tip returns the commit that a full ref names on the remote, or "".
func (l *relay) tip(ctx context.Context, ref string) (string, error) {
	listing, err := l.git(ctx, "ls-remote", "--heads", "origin", ref)
	for line := range strings.SplitSeq(listing, "\n") {
		if commit, name, _ := strings.Cut(line, "\t"); name == ref {
			return commit, err
		}
	}
	return "", err
}

// checkOut is the only time that git touches dir, and no agent has been there yet.
func (r Repo) checkOut(ctx context.Context, commit, branch, origin, dir string) error {
	steps := [][]string{{"update-ref", "--no-deref", "HEAD", commit}}
	if branch != "" {
		steps = [][]string{{"update-ref", branch, commit}, {"symbolic-ref", "HEAD", branch}}
	}
	// An agent could write through a hard link to the host's objects.
	steps = append(steps, []string{"clone", "--quiet", "--no-hardlinks", "--no-checkout", "--template=", ".", dir})
	for _, args := range steps {
		if _, err := r.output(ctx, command{args: args, config: []string{"protocol.file.allow=always"}}); err != nil {
			return err
		}
	}
	if err := errors.Join(
		os.MkdirAll(filepath.Join(dir, ".git", "hooks"), 0o755),
		os.MkdirAll(filepath.Join(dir, ".git", "info"), 0o755),
		os.WriteFile(filepath.Join(dir, ".git", "info", "attributes"), []byte(verbatim), 0o644),
	); err != nil {
		return err
	}
	work := Repo{dir, r.Limits}
	if _, err := work.git(ctx, "config", "remote.origin.url", origin); err != nil {
		return err
	}
	_, err := work.git(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
	return err
}
