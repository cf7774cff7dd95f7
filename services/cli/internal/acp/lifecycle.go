package acp

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

// opening is what session/new, session/load and session/resume have in common.
type opening struct {
	// id is empty for a new session.
	id      sdk.SessionId
	cwd     string
	servers []sdk.McpServer
	// unoffered is set if the request uses something that initialize did not offer.
	unoffered bool
	replay    bool
}

func (a *agent) NewSession(ctx context.Context, req sdk.NewSessionRequest) (sdk.NewSessionResponse, error) {
	return a.open(ctx, opening{
		cwd: req.Cwd, servers: req.McpServers,
		unoffered: len(req.AdditionalDirectories)+len(req.ConfigOptions) > 0 || req.SystemPrompt != nil,
	})
}

func (a *agent) LoadSession(ctx context.Context, req sdk.LoadSessionRequest) (sdk.LoadSessionResponse, error) {
	r, err := a.reopen(ctx, opening{
		id: req.SessionId, cwd: req.Cwd, servers: req.McpServers, replay: true,
		unoffered: len(req.AdditionalDirectories)+len(req.ConfigOptions) > 0 || req.SystemPrompt != nil,
	})
	return sdk.LoadSessionResponse{ConfigOptions: r.ConfigOptions, Modes: r.Modes}, err
}

func (a *agent) ResumeSession(ctx context.Context, req sdk.ResumeSessionRequest) (sdk.ResumeSessionResponse, error) {
	r, err := a.reopen(ctx, opening{
		id: req.SessionId, cwd: req.Cwd, servers: req.McpServers,
		unoffered: len(req.AdditionalDirectories)+len(req.ConfigOptions) > 0 || req.SystemPrompt != nil,
	})
	return sdk.ResumeSessionResponse{ConfigOptions: r.ConfigOptions, Modes: r.Modes}, err
}

func (a *agent) reopen(ctx context.Context, o opening) (sdk.NewSessionResponse, error) {
	if o.id == "" {
		return sdk.NewSessionResponse{}, invalid("sessionId is required")
	}
	return a.open(ctx, o)
}

func (a *agent) open(ctx context.Context, o opening) (_ sdk.NewSessionResponse, err error) {
	defer func() { err = protocolError(o.id, err) }()
	if o.unoffered {
		return sdk.NewSessionResponse{}, invalid("Reins takes no additionalDirectories, systemPrompt or configOptions when it opens a session; its config and session/set_config_option decide those")
	}
	choices, err := a.Client.Sessions.ListChoices(ctx, &reinsv1.ListChoicesRequest{})
	if err != nil {
		return sdk.NewSessionResponse{}, err
	}
	state, err := a.stateFor(ctx, o)
	if err != nil {
		return sdk.NewSessionResponse{}, err
	}
	s := a.newSession(state, a.folderOf(o.cwd), choices)
	s.mu.Lock()
	defer s.mu.Unlock()
	a.replace(s.id, s)
	s.selected.goalNext, s.unstarted = a.Goal && o.id == "", unstarted(o.servers)
	if o.replay {
		if err := s.replay(ctx, state); err != nil {
			a.replace(s.id, nil)
			return sdk.NewSessionResponse{}, err
		}
	}
	// The request's context ends once it is answered. Until then an editor may not know the session.
	context.AfterFunc(ctx, s.follow)
	s.shown = s.selected.values()
	return sdk.NewSessionResponse{SessionId: s.id, ConfigOptions: s.selected.options(), Modes: s.selected.modes()}, nil
}

// stateFor creates the session, or takes it up again.
func (a *agent) stateFor(ctx context.Context, o opening) (*reinsv1.Session, error) {
	workspace, err := a.workspaceOf(o.cwd)
	if err != nil {
		return nil, err
	}
	if o.id == "" {
		options := proto.CloneOf(a.Session)
		options.Workspace = workspace
		r, err := a.Client.Sessions.CreateSession(ctx, &reinsv1.CreateSessionRequest{Session: options})
		return r.GetSession(), err
	}
	r, err := a.Client.Sessions.GetSession(ctx, &reinsv1.GetSessionRequest{SessionId: string(o.id)})
	if err != nil {
		return nil, err
	}
	// The agent would otherwise change other files than those that its human is looking at.
	if own := r.GetSession().GetSummary().GetWorkspace(); filepath.IsAbs(own) && own != workspace {
		return nil, invalid("the session works in %s, and not in %s; open that folder", own, workspace)
	}
	return repl.Resume(ctx, a.Client, string(o.id))
}

func (a *agent) workspaceOf(cwd string) (string, error) {
	switch {
	case !filepath.IsAbs(cwd):
		return "", invalid("cwd must be an absolute path, and %q is not", cwd)
	case a.Session.GetWorkspace() != "":
		return a.Session.GetWorkspace(), nil
	}
	return a.Resolve(cwd)
}

// folderOf is where the editor finds the workspace's files. Of a server's workspace, it has at most a clone.
func (a *agent) folderOf(cwd string) string {
	if filepath.IsAbs(a.Session.GetWorkspace()) {
		return a.Session.GetWorkspace()
	}
	return filepath.Clean(cwd)
}

// unstarted tells a human of the editor's MCP servers. It has only their names, as the rest may be secret.
func unstarted(servers []sdk.McpServer) string {
	var all []string
	for _, server := range servers {
		name := "one of an unknown kind"
		switch {
		case server.Stdio != nil:
			name = server.Stdio.Name
		case server.Http != nil:
			name = server.Http.Name
		case server.Sse != nil:
			name = server.Sse.Name
		case server.Acp != nil:
			name = server.Acp.Name
		}
		all = append(all, render.OneLine(name))
	}
	if all == nil {
		return ""
	}
	return "The editor's MCP servers are not used: " + strings.Join(all, ", ") + ". Reins starts only those in its own config."
}

func (a *agent) ListSessions(ctx context.Context, req sdk.ListSessionsRequest) (_ sdk.ListSessionsResponse, err error) {
	request := &reinsv1.ListSessionsRequest{Filter: &reinsv1.SessionFilter{Workspace: a.Session.GetWorkspace()}}
	var cwd string
	if req.Cwd != nil {
		cwd = *req.Cwd
		if request.Filter.Workspace, err = a.workspaceOf(cwd); err != nil {
			return sdk.ListSessionsResponse{}, protocolError("", err)
		}
	}
	if req.Cursor != nil {
		request.PageToken = *req.Cursor
	}
	page, err := a.Client.Sessions.ListSessions(ctx, request)
	if err != nil {
		return sdk.ListSessionsResponse{}, protocolError("", err)
	}
	here, _ := a.Resolve(".") // It stands in for a server's workspace, which has no folder on this machine.
	r := sdk.ListSessionsResponse{Sessions: []sdk.SessionInfo{}, NextCursor: optional(page.GetNextPageToken())}
	for _, summary := range page.GetSessions() {
		folder := summary.GetWorkspace()
		if !filepath.IsAbs(folder) {
			folder = here
		}
		r.Sessions = append(r.Sessions, sdk.SessionInfo{
			SessionId: sdk.SessionId(summary.GetId()), Cwd: cmp.Or(cwd, folder), Title: optional(render.OneLine(summary.GetTitle())),
			UpdatedAt: new(summary.GetSince().AsTime().Format(time.RFC3339)),
		})
	}
	return r, nil
}

func (a *agent) CloseSession(ctx context.Context, req sdk.CloseSessionRequest) (sdk.CloseSessionResponse, error) {
	if s, _ := a.session(req.SessionId); s != nil {
		s.interrupt(ctx)
		a.replace(req.SessionId, nil)
	}
	return sdk.CloseSessionResponse{}, nil
}

func (a *agent) DeleteSession(ctx context.Context, req sdk.DeleteSessionRequest) (sdk.DeleteSessionResponse, error) {
	_, _ = a.CloseSession(ctx, sdk.CloseSessionRequest{SessionId: req.SessionId}) // It cannot fail.
	_, err := a.Client.Sessions.DeleteSession(ctx, &reinsv1.DeleteSessionRequest{SessionId: string(req.SessionId)})
	if client.Reason(err) == reinsv1.ErrorReason_ERROR_REASON_NOT_FOUND {
		err = nil
	}
	return sdk.DeleteSessionResponse{}, protocolError(req.SessionId, err)
}

// UnstableSetSessionTitle is the SDK's name for session/set_title.
func (a *agent) UnstableSetSessionTitle(ctx context.Context, req sdk.UnstableSetSessionTitleRequest) (sdk.UnstableSetSessionTitleResponse, error) {
	title := strings.Join(strings.Fields(req.Title), " ")
	if title == "" {
		return sdk.UnstableSetSessionTitleResponse{}, invalid("the title is empty")
	}
	r, err := a.Client.Sessions.UpdateSession(ctx, &reinsv1.UpdateSessionRequest{SessionId: string(req.SessionId), Title: &title})
	return sdk.UnstableSetSessionTitleResponse{Title: r.GetSession().GetSummary().GetTitle()}, protocolError(req.SessionId, err)
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
