package repo

import (
	"cmp"
	"context"
	"strings"

	"github.com/reins/reins/services/internal/fault"
)

const (
	defaultName  = "Reins"
	defaultEmail = "reins@localhost"
	// ours prefixes a ref for each commit that Push has made.
	ours = "refs/reins/pushed/"
)

// A Push describes a commit to make, and the branch that it goes to.
type Push struct {
	Branch, Message, AuthorName, AuthorEmail string
	// Base is the parent, unless the branch ends in an earlier push. It may be "".
	Base string
	// Edit makes the commit's files from those of Base.
	Edit func(Editor) error
}

// Push commits and pushes without force, and returns the branch's new tip. If an
// earlier push already put the same files there, that is the tip.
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
	parent := p.Base
	if _, err := r.git(ctx, "show-ref", "--verify", "--quiet", ours+tip); err == nil {
		parent = tip
	}
	edited, err := r.Edit(ctx, p.Base, p.Edit)
	if err != nil {
		return "", err
	}
	trees, err := r.git(ctx, "rev-parse", edited+"^{tree}", cmp.Or(parent, emptyTree)+"^{tree}")
	if err != nil {
		return "", err
	}
	tree, before, _ := strings.Cut(trees, "\n")
	switch {
	case tree == before && parent == p.Base:
		return "", fault.New(fault.NothingToPush, "there is nothing to push: the workspace's files have not changed")
	case tree == before:
		return tip, nil
	}
	commit, err := r.commit(ctx, tree, parent, p)
	if err != nil {
		return "", err
	}
	if _, err := r.git(ctx, "update-ref", ours+commit, commit); err != nil {
		return "", err
	}
	_, err = relay.git(ctx, "push", "--quiet", "--no-verify", "origin", commit+":"+branch)
	if fault.ReasonOf(err) == fault.GitBranchMoved {
		return "", fault.New(fault.GitBranchMoved, "branch %s has commits that this workspace lacks; push to a new branch", p.Branch)
	}
	return commit, err
}

func (r Repo) commit(ctx context.Context, tree, parent string, p Push) (string, error) {
	args := []string{"commit-tree", tree}
	if parent != "" {
		args = append(args, "-p", parent)
	}
	return r.output(ctx, command{
		args:   args,
		config: []string{"user.name=" + cmp.Or(p.AuthorName, defaultName), "user.email=" + cmp.Or(p.AuthorEmail, defaultEmail)},
		stdin:  strings.NewReader(strings.TrimSpace(p.Message) + "\n"),
	})
}
