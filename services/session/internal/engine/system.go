package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/skills"
	"github.com/reins/reins/services/session/internal/model"
	"github.com/reins/reins/services/session/internal/prompt"
)

// draft is the part of a prompt that is known before the turn's grant is.
type draft struct {
	tenant *config.Tenant
	tools  []*reinsv1.ToolSpec
	// persona is set if the base and tools are to be frozen anew.
	persona *prompt.Persona
	posture *prompt.Posture
}

func (s *session) draftPrompt(ctx context.Context, tenant *config.Tenant) (draft, error) {
	current := s.st.Thread().Prompt
	posture, err := findPosture(tenant, s.st.Controls().Posture)
	if err != nil {
		return draft{}, err
	}
	d := draft{tenant: tenant, tools: current.GetTools(), posture: posture}
	if current.GetPersona() == cmp.Or(s.st.Settings.Persona, prompt.DefaultPersona) {
		return d, nil
	}
	persona, err := prompt.FindPersona(tenant, s.st.Settings.Persona)
	if err != nil {
		return draft{}, fault.New(fault.InvalidArgument, "%w", err)
	}
	all, err := s.e.tools(ctx)
	if err != nil {
		return draft{}, err
	}
	d.persona = &persona
	d.tools = slices.DeleteFunc(slices.Clone(all), func(tool *reinsv1.ToolSpec) bool {
		return !persona.Has(tool.Name) || tool.Kind == reinsv1.ToolKind_TOOL_KIND_CREW && tenant.Orchestration == nil
	})
	return d, nil
}

// findPosture returns nil for no posture.
func findPosture(tenant *config.Tenant, name string) (*prompt.Posture, error) {
	if name == "" {
		return nil, nil
	}
	posture, _, err := tenant.Posture(name)
	if err != nil {
		return nil, fault.New(fault.PostureUnresolved, "%w", err)
	}
	found := &prompt.Posture{Name: name, Framing: posture.Framing}
	if posture.Skill != "" {
		skill, err := skills.Find(tenant.Skills.Search, posture.Skill)
		if err != nil {
			return nil, fault.New(fault.PostureUnresolved, "posture %s needs its skill: %w", name, err)
		}
		found.Skill = skill.Body
	}
	return found, nil
}

// composePrompt returns the prompt for a turn. It has a base and tools only if
// those are frozen anew.
func (s *session) composePrompt(ctx context.Context, d draft, backend *config.Backend, style reinsv1.Mode, frozen *internalv1.FreezeResponse, authority *internalv1.Authority) (*internalv1.Prompt, error) {
	if d.posture != nil {
		d.posture.Floor = frozen.FloorSummary
	}
	current := s.st.Conversation.Thread.Prompt
	next := livePrompt(current.GetPersona(), backend, authority.Live.Controls.Mode, style, d.posture, frozen.Callable)
	if d.persona == nil {
		return next, nil
	}
	next.Persona, next.Tools, next.Guidance = d.persona.Name, d.tools, current.GetGuidance()
	if current == nil {
		guidance, err := ask(ctx, s.e.Dispatch.ReadGuidance, &internalv1.ReadGuidanceRequest{Authority: authority})
		if err != nil {
			return nil, err
		}
		next.Guidance = guidance.Text
	}
	base := prompt.Base{Persona: d.persona.Text, Workspace: s.st.Origin.WorkspacePath, Platform: s.st.Origin.Platform, Guidance: next.Guidance}
	if d.persona.Has(useSkill) {
		base.Skills, _ = skills.List(d.tenant.Skills.Search) // use_skill reports those that can't be read
	}
	next.Base = base.String()
	return next, nil
}

// livePrompt composes the parts of a prompt that follow live state.
func livePrompt(persona string, backend *config.Backend, mode, style reinsv1.Mode, posture *prompt.Posture, callable []string) *internalv1.Prompt {
	next := &internalv1.Prompt{Persona: persona, Backend: model.Fingerprint(backend)}
	modes := names.All[reinsv1.Mode]()
	if backend.PromptLayout == config.LayoutNarrow {
		modes, next.Offered = []reinsv1.Mode{style}, callable
		if mode == reinsv1.Mode_MODE_AUTO {
			modes = append(modes, mode)
		}
	}
	next.Ephemeral = prompt.Ephemeral(modes, posture)
	return next
}

// changePrompt records a break in the request prefix, if next makes one.
func (s *session) changePrompt(turnID string, next *internalv1.Prompt) {
	var reason string
	switch current := s.st.Thread().Prompt; {
	case current == nil:
		reason = "conversation"
	case next.Base != "":
		reason = "persona"
	case next.Backend != current.Backend:
		reason = "backend"
	case !slices.Equal(next.Offered, current.Offered):
		reason = "callable"
	case next.Ephemeral != current.Ephemeral:
		reason = "guidance"
	default:
		return
	}
	s.emitWith(&reinsv1.Event{
		Depth:  uint32(s.st.Depth()),
		TurnId: turnID,
		Kind:   &reinsv1.Event_PromptChanged{PromptChanged: &reinsv1.PromptChanged{Reason: reason}},
	}, &internalv1.HostData{Prompt: next})
}

// renarrow keeps a narrow prompt in step with controls that change mid-turn.
func (r *run) renarrow(backend *config.Backend) error {
	if backend.PromptLayout != config.LayoutNarrow || r.narrowedAt == r.st.Live.Version {
		return nil
	}
	callable, err := r.callable(r.ctx)
	if err != nil {
		return err
	}
	r.narrowedAt = r.st.Live.Version
	current, started := r.st.Thread().Prompt, r.st.Turn.Started
	if slices.Equal(callable, current.Offered) {
		return nil
	}
	next := livePrompt(current.Persona, backend, started.Controls.Mode, r.intakeNow().Style, nil, callable)
	next.Ephemeral += prompt.PostureOf(current.Ephemeral)
	r.changePrompt("", next)
	return nil
}
