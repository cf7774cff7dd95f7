package engine

import (
	"slices"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/skills"
	"github.com/reins/reins/services/session/internal/intake"
	"github.com/reins/reins/services/session/internal/model"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/tools"
)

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
func (s *session) changePrompt(agent, turnID string, next *internalv1.Prompt) {
	var reason string
	switch current := s.st.Thread(agent).Prompt; {
	case current == nil:
		reason = "conversation"
	case next.Base != "" && next.Persona == current.Persona:
		reason = "tools"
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
		AgentId: agent,
		TurnId:  turnID,
		Kind:    &reinsv1.Event_PromptChanged{PromptChanged: &reinsv1.PromptChanged{Reason: reason}},
	}, &internalv1.HostData{Prompt: next})
}

// followBackend records a break if the backend, or Reins's way of writing to it, has
// changed since the prompt was made, as it can while a turn waits.
func (a *agent) followBackend(backend *config.Backend) {
	now := a.thread().Prompt
	a.changePrompt(a.id, "", &internalv1.Prompt{Persona: now.Persona, Ephemeral: now.Ephemeral, Offered: now.Offered, Backend: model.Fingerprint(backend)})
}

// renarrow keeps the prompt of a backend with the narrow layout, which offers only the callable
// tools, in step with controls that change mid-turn.
func (a *agent) renarrow(backend *config.Backend) error {
	for backend.PromptLayout == config.LayoutNarrow && a.narrowedAt != a.st.Live.Version {
		authority := a.authority(a.id, nil)
		callable, err := a.callable(authority)
		if err != nil {
			return err
		}
		a.narrowedAt = authority.Live.Version
		if current := a.thread().Prompt; !slices.Equal(callable, current.Offered) {
			next := livePrompt(current.Persona, backend, a.st.Turn.Started.Controls.Mode, a.intakeNow().Style, nil, callable)
			next.Ephemeral += prompt.PostureOf(current.Ephemeral)
			a.changePrompt(a.id, "", next)
		}
	}
	return nil
}

// intakeNow is the turn's intake, with the style that the plan phase now makes it.
func (s *session) intakeNow() *reinsv1.Intake {
	return intake.WithPlanPhase(s.st.Turn.Started.Intake, s.st.Live.PlanPhase)
}

// header gathers the facts that the model is told, all from host state.
func (s *session) header(in *reinsv1.Intake, callable []string, outputSchema string) prompt.Header {
	header := prompt.Header{
		Date: time.Now().Format(time.DateOnly), Intake: in, Controls: s.st.Controls(), Callable: callable, OutputSchema: outputSchema,
	}
	if ledger := s.st.Thread(state.Root).Ledger; slices.ContainsFunc(ledger, func(step *reinsv1.PlanStep) bool { return step.Status != reinsv1.StepStatus_STEP_STATUS_COMPLETED }) {
		header.Ledger = ledger
	}
	if goal.Open(s.st.Goal()) {
		header.Goal = s.st.Goal()
	}
	if tenant := s.e.Config.Current().For(s.tenant); slices.Contains(callable, commandTool) {
		header.HostPorts = tenant.Network.HostPorts
		for _, name := range config.Names(tenant.Secrets) {
			header.Secrets = append(header.Secrets, tenant.Secrets[name])
		}
	}
	if slices.Contains(callable, tools.UseCapability) {
		for _, tool := range s.st.Settings.ClientTools {
			header.ClientTools = append(header.ClientTools, tool.Name)
		}
	}
	return header
}
