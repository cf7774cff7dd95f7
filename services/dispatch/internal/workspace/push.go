package workspace

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/workspace/repo"
	"github.com/reins/reins/services/internal/fault"
)

func (s *Service) PushBranch(ctx context.Context, req *reinsv1.PushBranchRequest) (*reinsv1.PushBranchResponse, error) {
	var remote *repo.Remote
	commit, err := s.change(ctx, change{
		kind: "push", request: req,
		check: func(w *workspace) (_ string, err error) {
			if remote, err = w.remote(req.GetUrl(), req.GetCredential()); err != nil {
				return "", err
			}
			asked := []string{remote.String(), req.GetBranch(), req.GetMessage(), req.GetAuthorName(), req.GetAuthorEmail()}
			if req.GetExpectedTree() != "" || req.GetKeepCommits() { // The first version's receipts lack these.
				asked = append(asked, req.GetExpectedTree(), fmt.Sprint(req.GetKeepCommits()))
			}
			return digest(asked...), checkPush(req)
		},
		run: func(ctx context.Context, w *workspace) (string, error) {
			push, err := s.preparePush(ctx, w, req)
			if err != nil {
				return "", err
			}
			return w.repo().Push(ctx, remote, push)
		},
	})
	if err != nil {
		return nil, err
	}
	return &reinsv1.PushBranchResponse{Commit: commit}, nil
}

// preparePush puts one snapshot of the files, and the agent's commits if they are wanted, in the host's repository.
func (s *Service) preparePush(ctx context.Context, w *workspace, req *reinsv1.PushBranchRequest) (push repo.Push, err error) {
	if err := w.checkFinished(); err != nil {
		return push, err
	}
	snap, err := s.takeSnapshot(ctx, w)
	if err != nil {
		return push, err
	}
	defer snap.close()
	switch expected := strings.ToLower(req.GetExpectedTree()); {
	case expected == "" && snap.busy:
		return push, errBusy("wait for it, stop its session, or give the tree that you have checked as expected_tree")
	case expected != "" && expected != snap.tree:
		return push, fault.New(fault.TreeChanged, "the workspace's files are now those of tree %s, not %s; check them again", snap.tree, expected).With("tree", snap.tree)
	}
	push = repo.Push{
		Signature: repo.Signature{Message: req.GetMessage(), AuthorName: req.GetAuthorName(), AuthorEmail: req.GetAuthorEmail()},
		Branch:    req.GetBranch(), Upstream: w.upstream(),
	}
	if req.GetKeepCommits() {
		if push.Own, err = snap.importHead(ctx); err != nil {
			return push, err
		}
		// A base that Reins made from files is no part of the history that came with them.
		if push.Own != "" && w.Source != "git" && len(w.Upstream) == 0 {
			push.Upstream = nil
		}
	}
	stored, err := snap.store(ctx)
	if err == nil {
		push.Tree, err = w.repo().TreeOf(ctx, stored)
	}
	if err == nil {
		err = snap.verify(ctx, push.Tree)
	}
	return push, err
}

// remote returns the repository at url, or else the one that the workspace was cloned from.
func (w *workspace) remote(url string, credential *reinsv1.GitCredential) (*repo.Remote, error) {
	if url == "" && w.GitURL == "" {
		return nil, fault.New(fault.InvalidArgument, "this workspace was not cloned, so url has to name the repository")
	}
	return repo.NewRemote(cmp.Or(url, w.GitURL), credential, w.volume.tenant.Network.Private)
}

func checkPush(req *reinsv1.PushBranchRequest) error {
	author := req.GetAuthorName() + req.GetAuthorEmail()
	switch {
	case strings.TrimSpace(req.GetMessage()) == "" && !req.GetKeepCommits() || strings.ContainsRune(req.GetMessage(), 0):
		return fault.New(fault.InvalidArgument, "message has to be the text of the commit message")
	case len(req.GetMessage()) > 64<<10 || len(author) > 512:
		return fault.New(fault.LimitExceeded, "the message is at most 64 KiB, and the author's name and email 512 bytes together")
	case strings.ContainsAny(author, "<>\n\x00"):
		return fault.New(fault.InvalidArgument, "author_name and author_email cannot hold <, > or a line break")
	case req.GetExpectedTree() != "" && !repo.IsID(strings.ToLower(req.GetExpectedTree())):
		return fault.New(fault.InvalidArgument, "expected_tree has to be the 40 digits of a tree, as GetFacts and GetDiff return it")
	}
	return nil
}
