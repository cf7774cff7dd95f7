package repo

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/fault"
)

const (
	defaultName  = "Reins"
	defaultEmail = "reins@localhost"
	// ours prefixes a ref for each commit that Push has sent.
	ours = "refs/reins/pushed/"
)

// A Signature is the message and author of a commit.
type Signature struct{ Message, AuthorName, AuthorEmail string }

// A Push describes the files that a branch is to have.
type Push struct {
	Signature
	Branch, Tree string
	// Upstream lists the commits that the files started from, or have taken in.
	Upstream []string
	// Own, if set, is the agent's last commit, which the branch is to hold.
	Own string
}

// Push pushes without force, and returns the branch's new tip. It makes a commit, unless
// there is one that has the files and follows all the others.
func (r Repo) Push(ctx context.Context, remote *Remote, p Push) (string, error) {
	if err := r.checkRef(ctx, "branch", p.Branch); err != nil {
		return "", err
	}
	branch := "refs/heads/" + strings.TrimPrefix(p.Branch, "refs/heads/")
	relay, err := remote.open(ctx, r, true)
	if err != nil {
		return "", err
	}
	defer relay.close()

	// Asking the remote, not a record of our own, stays right when a push's answer was lost.
	tip, err := relay.tip(ctx, branch)
	if err != nil {
		return "", err
	}
	var earlier string
	if _, err := r.git(ctx, "show-ref", "--verify", "--quiet", ours+tip); err == nil {
		earlier = tip
	}
	parents, err := r.independent(ctx, append([]string{earlier, p.Own}, p.Upstream...))
	if err != nil {
		return "", err
	}
	var commit, before string
	if len(parents) <= 1 {
		commit = strings.Join(parents, "")
		if before, err = r.TreeOf(ctx, commit); err != nil {
			return "", err
		}
	}
	switch {
	case before != p.Tree && strings.TrimSpace(p.Message) == "":
		return "", fault.New(fault.InvalidArgument, "the agent's commits do not hold all that is to be pushed, so message has to be the text of one more")
	case before != p.Tree:
		if commit, err = r.Commit(ctx, p.Tree, parents, p.Signature); err != nil {
			return "", err
		}
	case commit != "" && commit == earlier:
		return commit, nil
	case commit == "" || slices.Contains(p.Upstream, commit):
		return "", fault.New(fault.NothingToPush, "there is nothing to push: the workspace's files have not changed")
	}
	if _, err := r.git(ctx, "update-ref", ours+commit, commit); err != nil {
		return "", err
	}
	_, err = relay.git(ctx, "push", "--quiet", "--no-verify", "origin", commit+":"+branch)
	if fault.ReasonOf(err) == fault.GitBranchMoved {
		return "", fault.New(fault.GitBranchMoved, "branch %s has commits that this workspace lacks; sync the workspace with that branch and push again, or push to a new one", p.Branch)
	}
	return commit, err
}

// independent drops, from a list of commits, the empty names and those that another one follows.
func (r Repo) independent(ctx context.Context, commits []string) (kept []string, err error) {
	for _, commit := range commits {
		if commit != "" && !slices.Contains(kept, commit) {
			kept = append(kept, commit)
		}
	}
	if len(kept) < 2 {
		return kept, nil
	}
	tips, err := r.git(ctx, append([]string{"merge-base", "--independent"}, kept...)...)
	return slices.DeleteFunc(kept, func(commit string) bool { return !strings.Contains(tips, commit) }), err
}

// TreeOf returns a commit's tree. The commit "" has the empty one.
func (r Repo) TreeOf(ctx context.Context, commit string) (string, error) {
	if commit == "" {
		return emptyTree, nil
	}
	return r.git(ctx, "rev-parse", commit+"^{tree}")
}

// Commit stores a commit.
func (r Repo) Commit(ctx context.Context, tree string, parents []string, s Signature) (string, error) {
	args := []string{"commit-tree", tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	return r.output(ctx, command{
		args:   args,
		config: []string{"user.name=" + cmp.Or(s.AuthorName, defaultName), "user.email=" + cmp.Or(s.AuthorEmail, defaultEmail)},
		stdin:  strings.NewReader(strings.TrimSpace(s.Message) + "\n"),
	})
}
