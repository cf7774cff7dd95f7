package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/usage"
	"github.com/reins/reins/services/session/internal/model"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
	"github.com/reins/reins/services/session/internal/tools"
	"github.com/reins/reins/services/session/internal/valid"
)

// Get returns a session's state.
func (e *Engine) Get(ctx context.Context, call Call) (*reinsv1.Session, error) {
	return with(ctx, e, call, reading, func(s *session) (*reinsv1.Session, error) { return s.st.View(s.id), nil })
}

// Facts returns the conversation's facts, as of now.
func (e *Engine) Facts(ctx context.Context, call Call) (*reinsv1.GetFactsResponse, error) {
	var look *internalv1.SurveyRequest
	var facts func(*reinsv1.WorkspaceSurveyed) *reinsv1.Facts
	response, err := with(ctx, e, call, reading, func(s *session) (*reinsv1.GetFactsResponse, error) {
		c := s.st.Conversation
		look, facts = &internalv1.SurveyRequest{Scope: s.scope(), Place: s.st.Place()}, s.st.FactsAfter()
		return &reinsv1.GetFactsResponse{FinalText: c.FinalText, Goal: c.Goal}, nil
	})
	if err == nil {
		response.Facts = facts(e.peek(ctx, look))
	}
	return response, err
}

// runningTurn also checks that the session is the caller's. It returns nil between turns.
func (e *Engine) runningTurn(ctx context.Context, call Call) (*reinsv1.Turn, error) {
	return with(ctx, e, call, reading, func(s *session) (*reinsv1.Turn, error) { return s.st.RunningTurn(), nil })
}

// Turn returns the turn that has this id, or an input with it, or with neither the latest.
func (e *Engine) Turn(ctx context.Context, call Call, req *reinsv1.GetTurnRequest) (*reinsv1.Turn, error) {
	if req.TurnId != "" && req.InputId != "" {
		return nil, fault.New(fault.InvalidArgument, "give turn_id or input_id, and not both")
	}
	name := req.TurnId + req.InputId
	turn, err := e.runningTurn(ctx, call)
	if err == nil && (turn == nil || !slices.Contains(append([]string{"", turn.Id, turn.Input.GetId()}, turn.SteeringInputIds...), name)) {
		turn, err = e.Store.Turn(ctx, call.Session, name)
	}
	if err == nil && turn == nil {
		return nil, fault.New(fault.NotFound, "the session has no such turn; an input has none while it is queued, or if it was handed back")
	}
	return turn, err
}

// Scope returns what dispatch knows a session by.
func (e *Engine) Scope(ctx context.Context, call Call) (*internalv1.Scope, error) {
	return with(ctx, e, call, reading, func(s *session) (*internalv1.Scope, error) { return s.scope(), nil })
}

// Turns returns a page of a session's turns.
func (e *Engine) Turns(ctx context.Context, call Call, page store.Page) (*reinsv1.ListTurnsResponse, error) {
	running, err := e.runningTurn(ctx, call)
	if err != nil {
		return nil, err
	}
	turns, next, err := e.Store.Turns(ctx, call.Session, running, page)
	return &reinsv1.ListTurnsResponse{Turns: turns, NextPageToken: next}, err
}

// Usage returns what a session has used.
func (e *Engine) Usage(ctx context.Context, call Call) (*reinsv1.GetUsageResponse, error) {
	return with(ctx, e, call, reading, func(s *session) (*reinsv1.GetUsageResponse, error) {
		tenant, err := e.tenant(s.tenant)
		if err != nil {
			return nil, err
		}
		response := &reinsv1.GetUsageResponse{
			Usage: usage.Sum(s.st.Usage, nil), CacheHitRate: usage.CacheHitRate(s.st.Usage), ContextTokens: s.st.Conversation.ContextTokens,
		}
		if backend, err := tenant.Backend(s.st.Settings.Backend); err == nil {
			response.ContextWindow, response.Model = uint64(backend.ContextWindow), cmp.Or(s.st.Settings.Model, backend.Model, backend.Name)
		}
		return response, nil
	})
}

// Explain asks policy about an action, in a session or in one that is only supposed.
func (e *Engine) Explain(ctx context.Context, call Call, req *reinsv1.ExplainRequest) (*reinsv1.Explanation, error) {
	if req.Action.GetTarget() == nil && req.Tool == "" {
		return nil, fault.New(fault.InvalidArgument, "give an action or a tool to explain")
	}
	if err := e.limit(call.Tenant).Size("the command", req.Action.GetCommand()); err != nil {
		return nil, err
	}
	a := req.Action
	for _, target := range []string{req.Tool, a.GetReadPath(), a.GetWritePath(), a.GetHost(), a.GetMcpTool(), a.GetClientTool(), a.GetCompletion(), a.GetSecret()} {
		if len(target) > valid.MaxTargetBytes {
			return nil, fault.New(fault.LimitExceeded, "a path, host or tool may have %d bytes, not %d", valid.MaxTargetBytes, len(target))
		}
	}
	authority, err := e.authorityToExplain(ctx, call, req.Session)
	if err != nil {
		return nil, err
	}
	question := &internalv1.ExplainActionRequest{Authority: authority, Action: req.Action}
	if req.Tool != "" {
		specs, err := e.tools(ctx)
		if err != nil {
			return nil, err
		}
		question.Tool = findRef(specs, req.Tool)
		if req.Action.GetTarget() == nil && strings.Contains(req.Tool, ".") {
			// SERVER.TOOL is called through use_capability.
			question.Tool, question.Action = findRef(specs, tools.UseCapability), &reinsv1.Action{Target: &reinsv1.Action_McpTool{McpTool: req.Tool}}
		}
	}
	answer, err := askOnce(ctx, e.Policy.ExplainAction, question)
	return answer.GetExplanation(), err
}

func (e *Engine) authorityToExplain(ctx context.Context, call Call, supposed *reinsv1.SessionOptions) (*internalv1.Authority, error) {
	if call.Session != "" || supposed == nil {
		return with(ctx, e, call, reading, func(s *session) (*internalv1.Authority, error) {
			if s.st.Turn != nil {
				return s.authority(state.Root, nil), nil
			}
			return &internalv1.Authority{Scope: s.scope(), Live: s.st.Live}, nil
		})
	}
	created, err := e.resolveOptions(ctx, call.Tenant, supposed)
	if err != nil {
		return nil, err
	}
	return &internalv1.Authority{
		Scope: scopeOf(key{tenant: call.Tenant}, created),
		Live:  &internalv1.LiveControls{Controls: created.Controls},
	}, nil
}

// Choices lists what a tenant can choose by name.
func (e *Engine) Choices(call Call) (*reinsv1.ListChoicesResponse, error) {
	tenant, err := e.tenant(call.Tenant)
	if err != nil {
		return nil, err
	}
	choices := &reinsv1.ListChoicesResponse{}
	for _, mode := range names.All[reinsv1.Mode]() {
		text := prompt.Describe(mode)
		choices.Modes = append(choices.Modes, &reinsv1.Choice{Name: text.Name, Description: text.Summary})
	}
	for _, name := range config.Names(tenant.Postures) {
		choices.Postures = append(choices.Postures, &reinsv1.Choice{Name: name, Description: describePosture(tenant.Postures[name])})
	}
	for _, name := range prompt.PersonaNames(tenant) {
		choices.Personas = append(choices.Personas, &reinsv1.Choice{Name: name})
	}
	for _, name := range config.Names(tenant.Backends) {
		choices.Backends = append(choices.Backends, &reinsv1.Choice{Name: name, Description: describeBackend(tenant.Backends[name])})
	}
	return choices, nil
}

func describePosture(posture *config.Posture) string {
	description, _, _ := strings.Cut(posture.Framing, "\n")
	if posture.Skill != "" {
		description += fmt.Sprintf(" Skill: %s.", posture.Skill)
	}
	if posture.Preset != "" {
		description += fmt.Sprintf(" Preset: %s.", posture.Preset)
	}
	return strings.TrimSpace(description)
}

func describeBackend(backend *config.Backend) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s", backend.API, backend.Model))
}

// Health reports the sandbox's walls and whether each backend could be opened.
func (e *Engine) Health(ctx context.Context, call Call) (*reinsv1.CheckHealthResponse, error) {
	tenant, err := e.tenant(call.Tenant)
	if err != nil {
		return nil, err
	}
	sandbox, err := e.Dispatch.Inspect(ctx, &internalv1.InspectRequest{Tenant: call.Tenant})
	if err != nil {
		return nil, err
	}
	health := &reinsv1.CheckHealthResponse{Sandbox: sandbox}
	if _, err := tenant.Backend(""); err != nil {
		health.Backends = append(health.Backends, &reinsv1.Finding{Name: "backend", Detail: "none", Fix: err.Error()})
	}
	for _, name := range config.Names(tenant.Backends) {
		finding := &reinsv1.Finding{Name: name, Ok: true, Detail: describeBackend(tenant.Backends[name]) + " (not contacted)"}
		if err := model.Check(tenant.Backends[name]); err != nil {
			finding.Ok, finding.Fix = false, err.Error()
		}
		health.Backends = append(health.Backends, finding)
	}
	return health, nil
}
