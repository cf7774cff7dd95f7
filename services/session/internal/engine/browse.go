package engine

import (
	"cmp"
	"context"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/valid"
)

const (
	maxQueryBytes           = 1024
	defaultFound, mostFound = 50, 500
)

func readingTools() []*internalv1.ToolRef {
	return []*internalv1.ToolRef{{Name: "read_file", Kind: reinsv1.ToolKind_TOOL_KIND_READ}}
}

// clientsAuthority lets a client read what the session's controls allow, outside any turn.
func (e *Engine) clientsAuthority(ctx context.Context, call Call) (*internalv1.Authority, error) {
	freeze, err := with(ctx, e, call, reading, func(s *session) (*internalv1.FreezeRequest, error) {
		return &internalv1.FreezeRequest{Scope: s.scope(), Live: s.st.Live, ForClient: true, Tools: readingTools()}, nil
	})
	if err != nil {
		return nil, err
	}
	freeze.Scope.TurnId = newID("turn")
	frozen, err := askOnce(ctx, e.Policy.Freeze, freeze)
	return &internalv1.Authority{Scope: freeze.Scope, Live: freeze.Live, Grant: frozen.GetGrant()}, err
}

// Branch says what is checked out in a session's workspace.
func (e *Engine) Branch(ctx context.Context, call Call) (*reinsv1.GetBranchResponse, error) {
	authority, err := e.clientsAuthority(ctx, call)
	if err != nil {
		return nil, err
	}
	found, err := askOnce(ctx, e.Dispatch.Describe, &internalv1.DescribeRequest{Authority: authority, Callable: readingTools(), HeadOnly: true})
	return &reinsv1.GetBranchResponse{Branch: found.GetGit().GetBranch(), DetachedAt: found.GetGit().GetDetachedAt()}, err
}

// FindFiles completes the name of a file in a session's workspace.
func (e *Engine) FindFiles(ctx context.Context, call Call, req *reinsv1.FindFilesRequest) (*reinsv1.FindFilesResponse, error) {
	if len(req.Query) > maxQueryBytes {
		return nil, fault.New(fault.LimitExceeded, "the query has %d bytes; the limit is %d", len(req.Query), maxQueryBytes)
	}
	authority, err := e.clientsAuthority(ctx, call)
	if err != nil {
		return nil, err
	}
	request := &internalv1.MatchFilesRequest{Authority: authority, Query: req.Query, Limit: min(cmp.Or(req.Limit, defaultFound), mostFound)}
	matched, err := askOnce(ctx, e.Dispatch.MatchFiles, request)
	return matched.GetFound(), err
}

// ReadFile returns a page of a file in a session's workspace.
func (e *Engine) ReadFile(ctx context.Context, call Call, req *reinsv1.FetchSessionFileRequest) (*reinsv1.FetchSessionFileResponse, error) {
	if len(req.Path) > valid.MaxTargetBytes {
		return nil, fault.New(fault.LimitExceeded, "the path has %d bytes; the limit is %d", len(req.Path), valid.MaxTargetBytes)
	}
	authority, err := e.clientsAuthority(ctx, call)
	if err != nil {
		return nil, err
	}
	fetched, err := askOnce(ctx, e.Dispatch.FetchFile, &internalv1.FetchFileRequest{Authority: authority, Path: req.Path, Offset: req.Offset})
	return fetched.GetFile(), err
}
