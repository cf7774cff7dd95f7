package workspace

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/workspace/repo"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/label"
)

func (s *Service) PushBranch(ctx context.Context, req *reinsv1.PushBranchRequest) (*reinsv1.PushBranchResponse, error) {
	w, root, err := s.openFiles(ctx, req.GetWorkspaceId())
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := cmp.Or(label.CheckRequestID(req.GetRequestId()), checkPush(w, req)); err != nil {
		return nil, err
	}
	remote, err := repo.NewRemote(cmp.Or(req.GetUrl(), w.GitURL), req.GetCredential(), w.volume.tenant.Network.Private)
	if err != nil {
		return nil, err
	}
	ctx, done, err := s.job(ctx, w.volume, 0)
	if err != nil {
		return nil, err
	}
	defer done()
	unlock, err := lock(ctx, w.dir, exclusive)
	if err != nil {
		return nil, err
	}
	defer unlock()

	receipt := filepath.Join(w.dir, "push-"+digest(req.GetRequestId()))
	asked := digest(remote.String(), req.GetBranch(), req.GetMessage(), req.GetAuthorName(), req.GetAuthorEmail())
	if earlier, _ := os.ReadFile(receipt); len(earlier) > 0 {
		if commit, same := strings.CutPrefix(string(earlier), asked+" "); same {
			return &reinsv1.PushBranchResponse{Commit: commit}, nil
		}
		return nil, errReused()
	}
	changes, err := w.changes(ctx, root, nil)
	if err != nil {
		return nil, err
	}
	commit, err := w.repo().Push(ctx, remote, repo.Push{
		Branch: req.GetBranch(), Message: req.GetMessage(), AuthorName: req.GetAuthorName(), AuthorEmail: req.GetAuthorEmail(),
		Base: w.BaseCommit, Edit: func(e repo.Editor) error { return w.apply(e, root, changes) },
	})
	if err != nil {
		return nil, err
	}
	if req.GetRequestId() != "" {
		// The push has happened. Without the receipt, a repeat finds these files on the branch.
		_ = os.WriteFile(receipt, []byte(asked+" "+commit), 0o600)
	}
	return &reinsv1.PushBranchResponse{Commit: commit}, nil
}

func checkPush(w *workspace, req *reinsv1.PushBranchRequest) error {
	author := req.GetAuthorName() + req.GetAuthorEmail()
	switch {
	case req.GetUrl() == "" && w.GitURL == "":
		return fault.New(fault.InvalidArgument, "this workspace was not cloned, so url has to say where to push")
	case strings.TrimSpace(req.GetMessage()) == "" || strings.ContainsRune(req.GetMessage(), 0):
		return fault.New(fault.InvalidArgument, "message has to be the text of the commit message")
	case len(req.GetMessage()) > 64<<10 || len(author) > 512:
		return fault.New(fault.LimitExceeded, "the message is at most 64 KiB, and the author's name and email 512 bytes together")
	case strings.ContainsAny(author, "<>\n\x00"):
		return fault.New(fault.InvalidArgument, "author_name and author_email cannot hold <, > or a line break")
	}
	return nil
}
