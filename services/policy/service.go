// Package policy is the service that decides what an agent may do. Every answer
// follows from the request, the config and the key; what it keeps in memory
// only saves work.
package policy

import (
	"bytes"
	"cmp"
	"context"
	"path"
	"slices"
	"sync/atomic"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/policy/internal/grant"
	"github.com/reins/reins/services/policy/internal/judge"
)

// Options configures the service.
type Options struct {
	Config *config.Source
	// Key seals grants. Every replica needs the same one, across restarts too.
	Key []byte
}

// Service implements internalv1.PolicyServiceServer.
type Service struct {
	internalv1.UnimplementedPolicyServiceServer
	config  *config.Source
	key     []byte
	tenants atomic.Pointer[tenants]
	turns   turnCache
}

// New returns the service.
func New(opts Options) *Service { return &Service{config: opts.Config, key: opts.Key} }

// Freeze implements internalv1.PolicyServiceServer.
func (s *Service) Freeze(_ context.Context, req *internalv1.FreezeRequest) (*internalv1.FreezeResponse, error) {
	if len(s.key) == 0 {
		return nil, fault.New(fault.Internal, "policy has no key to seal grants with")
	}
	g, own, err := s.draftGrant(req.GetScope(), req.GetLive())
	if err != nil {
		return nil, err
	}
	if own.Unresolved != nil {
		return nil, fault.New(fault.PostureUnresolved, "%v; pick another with /posture, or /posture off", own.Unresolved)
	}
	own.Disposition = narrowest(own.Disposition, dispositionOf(req.GetIntake(), own.Mode))
	// The model may leave its plan phase within the turn; a crew of its may not.
	own.PlanPhase = own.PlanPhase && len(req.GetParentGrant()) > 0
	own.ReadOnly, g.Round = req.GetReadOnly(), req.GetRound()
	if g.ForClient = req.GetForClient(); g.ForClient {
		own = own.ForClient()
	}
	for _, tool := range req.GetTools() {
		g.Tools = append(g.Tools, tool.GetName())
		if tool.GetKind() == reinsv1.ToolKind_TOOL_KIND_PERMISSION_REQUEST {
			g.Asker = tool.GetName()
		}
	}
	t := &turn{grant: g, frozen: []judge.Side{own}}
	if len(req.GetParentGrant()) > 0 {
		if err := s.inherit(t, req.GetParentGrant()); err != nil {
			return nil, fault.New(fault.InvalidArgument, "the parent's grant cannot be used: %v", err)
		}
	}
	for _, side := range t.frozen {
		g.Terms = append(g.Terms, side.Terms)
	}
	sealed, err := grant.Seal(s.key, g)
	if err != nil {
		return nil, fault.New(fault.Internal, "sealing a grant: %v", err)
	}
	s.turns.put(sealed, t)
	j, err := s.judgeUnder(t, req.GetLive())
	if err != nil {
		return nil, err
	}
	return &internalv1.FreezeResponse{
		Grant: sealed, Callable: j.Callable(req.GetTools(), 0), FloorSummary: own.FloorSummary(g.Scope.Workspace), Disposition: own.Disposition,
	}, nil
}

// inherit puts a crew's turn under every limit of its parent's.
func (s *Service) inherit(t *turn, parentGrant []byte) error {
	parent, err := s.open(parentGrant)
	if err != nil {
		return err
	}
	scope := t.grant.Scope
	if scope.Turn = parent.grant.Scope.Turn; scope != parent.grant.Scope {
		return errOtherScope
	}
	t.grant.Tools = slices.DeleteFunc(t.grant.Tools, func(name string) bool { return !slices.Contains(parent.grant.Tools, name) })
	for _, side := range parent.frozen {
		side.Parent = true
		t.frozen = append(t.frozen, side)
	}
	return nil
}

// Authorize implements internalv1.PolicyServiceServer.
func (s *Service) Authorize(_ context.Context, req *internalv1.AuthorizeRequest) (*internalv1.AuthorizeResponse, error) {
	authority := req.GetAuthority()
	if running := req.GetRunning(); running != nil {
		authority = &internalv1.Authority{Scope: authority.GetScope(), Grant: authority.GetGrant(), Live: controlsFor(running, authority.GetLive())}
	}
	j, err := s.judgeOf(authority)
	if err != nil {
		return &internalv1.AuthorizeResponse{Verdict: unusable(err)}, nil
	}
	verdict, profile := j.Authorize(req.GetTool(), req.GetActions(), req.GetAuthority().GetCallCount())
	resp := &internalv1.AuthorizeResponse{Verdict: verdict, Profile: profile}
	if profile != nil {
		// A process that may write the whole host has no sandbox, or one with the host's
		// own /tmp. Narrower walls would show it other files.
		if req.GetReadOnly() && !slices.Contains(profile.WritePaths, "/") {
			profile.WritePaths = nil
		}
		resp.DeniedPathsDigest = j.DeniedDigest()
		if resp.DeniedPathsDigest != nil && bytes.Equal(resp.DeniedPathsDigest, req.GetKnownDeniedPaths()) {
			profile.DeniedPaths = nil
		}
	}
	return resp, nil
}

func unusable(err error) *reinsv1.Verdict {
	return judge.Deny(reinsv1.Layer_LAYER_GRANT, "invalid grant", "Every call of this turn", err.Error(), "End the turn; the next one gets a new grant.")
}

// ListCallable implements internalv1.PolicyServiceServer.
func (s *Service) ListCallable(_ context.Context, req *internalv1.ListCallableRequest) (*internalv1.ListCallableResponse, error) {
	var callable []string
	// Under a grant that cannot be used, Authorize refuses every tool.
	if j, err := s.judgeOf(req.GetAuthority()); err == nil {
		callable = j.Callable(req.GetTools(), req.GetAuthority().GetCallCount())
	}
	return &internalv1.ListCallableResponse{Callable: callable}, nil
}

// ReviewProfiles implements internalv1.PolicyServiceServer.
func (s *Service) ReviewProfiles(_ context.Context, req *internalv1.ReviewProfilesRequest) (*internalv1.ReviewProfilesResponse, error) {
	g, side, err := s.draftGrant(req.GetScope(), controlsFor(nil, req.GetLive()))
	shared := map[bool]*judge.Judge{} // by for_client, for those that used no grant
	judgeFor := func(running *internalv1.RunningProfile) *judge.Judge {
		side, forClient, plain := side, running.GetProfile().GetForClient(), len(running.GetUsedGrants()) == 0
		if plain && shared[forClient] != nil {
			return shared[forClient]
		}
		if forClient {
			side = side.ForClient()
		}
		j := judge.New(g, []judge.Side{side}, controlsFor(running, req.GetLive()).GetHumanGrants())
		if plain {
			shared[forClient] = j
		}
		return j
	}
	var revoked []string
	for _, running := range req.GetRunning() {
		// Controls that cannot be read allow nothing to go on.
		if err != nil || !judgeFor(running).Tolerates(running) {
			revoked = append(revoked, running.GetId())
		}
	}
	return &internalv1.ReviewProfilesResponse{RevokedIds: revoked}, nil
}

// ExplainAction implements internalv1.PolicyServiceServer.
func (s *Service) ExplainAction(_ context.Context, req *internalv1.ExplainActionRequest) (*internalv1.ExplainActionResponse, error) {
	authority, tool := req.GetAuthority(), req.GetTool()
	var actions []*reinsv1.Action
	if req.GetAction().GetTarget() != nil {
		actions = append(actions, req.GetAction())
	}
	if tool.GetName() == "" && actions == nil {
		return nil, fault.New(fault.InvalidArgument, "name an action or a tool to explain")
	}
	var j *judge.Judge
	if len(authority.GetGrant()) == 0 {
		g, side, err := s.draftGrant(authority.GetScope(), authority.GetLive())
		if err != nil {
			return nil, err
		}
		g.Asker = "request_permissions"
		g.Tools = []string{tool.GetName(), g.Asker}
		j = judge.New(g, []judge.Side{side}, authority.GetLive().GetHumanGrants())
	} else {
		var err error
		if j, err = s.judgeOf(authority); err != nil {
			return &internalv1.ExplainActionResponse{Explanation: &reinsv1.Explanation{Verdict: unusable(err)}}, nil
		}
	}
	return &internalv1.ExplainActionResponse{Explanation: j.Explain(tool, actions, authority.GetCallCount())}, nil
}

// CheckControls implements internalv1.PolicyServiceServer.
func (s *Service) CheckControls(_ context.Context, req *internalv1.CheckControlsRequest) (*internalv1.CheckControlsResponse, error) {
	side, err := s.liveSide(req.GetTenant(), &internalv1.LiveControls{Controls: req.GetControls()})
	if err != nil {
		return nil, err
	}
	ceiling := side.Tenant.Ceiling
	switch level := req.GetControls().GetPermission(); {
	case side.Unresolved != nil:
		return nil, fault.New(fault.PostureUnresolved, "%v", side.Unresolved)
	case level != 0 && names.Of(level) == "":
		return nil, fault.New(fault.InvalidArgument, "%d is not a permission level", level)
	case level > ceiling:
		return nil, fault.New(fault.Forbidden, "%s is above this tenant's ceiling; choose %s or lower, or ask the operator to raise it", names.Of(level), names.Of(ceiling))
	}
	return &internalv1.CheckControlsResponse{DefaultPermission: min(ceiling, reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE)}, nil
}

// CompareControls implements internalv1.PolicyServiceServer.
func (s *Service) CompareControls(_ context.Context, req *internalv1.CompareControlsRequest) (*internalv1.CompareControlsResponse, error) {
	g, before, errBefore := s.draftGrant(req.GetScope(), &internalv1.LiveControls{Controls: req.GetBefore()})
	_, after, errAfter := s.draftGrant(req.GetScope(), &internalv1.LiveControls{Controls: req.GetAfter()})
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return nil, err
	}
	lower := after.Permission < before.Permission
	covered := judge.New(g, []judge.Side{after}, nil).Covers(judge.New(g, []judge.Side{before}, nil))
	return &internalv1.CompareControlsResponse{Narrows: lower || !covered, LowersLevel: lower}, nil
}

// draftGrant returns the empty grant of a turn that would start now, and the terms that it would have before an intake clamps them.
func (s *Service) draftGrant(scope *internalv1.Scope, live *internalv1.LiveControls) (*grant.Grant, judge.Side, error) {
	if ws := scope.GetWorkspacePath(); !path.IsAbs(ws) || path.Clean(ws) != ws {
		return nil, judge.Side{}, fault.New(fault.InvalidArgument, "the workspace must be a clean absolute path, not %q", ws)
	}
	if top := scope.GetRepositoryPath(); top != "" && (top == "/" || !pathname.Within(scope.GetWorkspacePath(), top)) {
		return nil, judge.Side{}, fault.New(fault.InvalidArgument, "the repository must be a folder that holds the workspace, not %q", top)
	}
	side, err := s.liveSide(scope.GetTenant(), live)
	return &grant.Grant{Scope: scopeOf(scope)}, side, err
}

func scopeOf(scope *internalv1.Scope) grant.Scope {
	return grant.Scope{
		Tenant: scope.GetTenant(), Session: scope.GetSessionId(), Turn: scope.GetTurnId(),
		Workspace: scope.GetWorkspacePath(), Repository: scope.GetRepositoryPath(),
	}
}
