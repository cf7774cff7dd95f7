package engine

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/skills"
	"github.com/reins/reins/services/session/internal/admission"
	"github.com/reins/reins/services/session/internal/intake"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/tools"
)

// opening is what a turn starts from.
type opening struct {
	origin reinsv1.TurnOrigin
	// request is the host's words, which come before the input's.
	request string
	input   *reinsv1.Input
	round   uint32
	// before emits what must happen only if the turn does start.
	before func()
}

// draft is a turn that has not started. It is made without the session's lock, from
// parts of the state that the fold replaces and never edits.
type draft struct {
	opening
	scope    *internalv1.Scope
	live     *internalv1.LiveControls
	settings *reinsv1.Settings
	created  *reinsv1.SessionCreated
	used     *reinsv1.Usage
	pick     reinsv1.Mode
	current  *internalv1.Prompt
	// instructions is what the conversation has been told of them.
	instructions *internalv1.Instructions
	hasGoal      bool

	// These are filled in by prepare.
	tenant       *config.Tenant
	started      *reinsv1.TurnStarted
	grant        []byte
	next         *internalv1.Prompt
	surroundings *internalv1.DescribeResponse
	// briefing is nil if no instructions are new, and missed is set if that could not be learned.
	briefing *briefing
	missed   *internalv1.Instructions
	// problems are with instructions and skills, and are for the user.
	problems []string
}

// startTurn freezes a grant and emits the turn's first events. If it fails it has
// emitted nothing.
func (s *session) startTurn(ctx context.Context, o opening) error {
	d := &draft{
		opening: o, scope: s.scope(), live: s.st.Live, settings: s.st.Settings, created: s.st.Origin, used: s.st.Usage,
		pick: s.st.Conversation.PickedStyle, current: s.st.Thread(state.Root).Prompt, hasGoal: goal.Open(s.st.Goal()),
		instructions: s.st.Thread(state.Root).Instructions,
	}
	if err := s.admitTurn(func() error { return d.prepare(ctx, s.e) }); err != nil {
		return err
	}
	if o.before != nil {
		o.before()
	}
	s.changePrompt(state.Root, d.scope.TurnId, d.next)
	header := s.header(d.started.Intake, d.started.CallableTools, o.input.GetOutputSchema())
	header.Surroundings = d.surroundings
	// A survey records a job's end, together with what it has written.
	s.jobsInDoubt = s.jobsInDoubt || s.st.AwaitsJob() && s.changedJobs(d.surroundings.GetJobs()) != nil
	if s.st.Conversation.ContractChanged {
		header.Contract, header.ContractLifted = s.st.Settings.Contract, true
	}
	s.emitWith(&reinsv1.Event{TurnId: d.scope.TurnId, Kind: &reinsv1.Event_TurnStarted{TurnStarted: d.started}},
		&internalv1.HostData{Grant: d.grant, ModelText: d.briefing.opening() + header.String() + o.request, Request: o.request, Instructions: d.missed})
	s.recordBriefing(state.Root, d.briefing, "")
	s.reportProblems(d.problems)
	s.readyHistory(&internalv1.Authority{Scope: d.scope, Grant: d.grant, Live: d.live})
	// Not with the session's creation: clients take the event after that for the one that names their input.
	if d.current == nil {
		s.reportUnknownTools()
	}
	if top := d.created.RepositoryPath; top != "" && d.current == nil && d.tenant.Sandbox.EnclosingRepository {
		s.notice("The workspace lies in the repository " + top + ". The agent can read all of it, history included, and must ask " +
			"before it commits or writes above the workspace. Set sandbox.enclosing_repository = false to hide it.")
	}
	return nil
}

// admitTurn runs prepare without the lock, and then finds room for the turn if the
// session is still as prepare saw it.
func (s *session) admitTurn(prepare func() error) (err error) {
	seq := s.st.Seq
	switch gone := s.outside(func() { err = prepare() }); {
	case gone != nil || s.st.Seq != seq:
		return errStale
	case s.e.draining.Load():
		return errStopping()
	case err != nil:
		return err
	}
	return s.takeSlot(s.e.Config.Current().For(s.tenant))
}

// prepare reads the request into an intake, has policy freeze the grant, and composes the prompt.
func (d *draft) prepare(ctx context.Context, e *Engine) (err error) {
	if d.tenant, err = e.tenant(d.scope.Tenant); err != nil {
		return err
	}
	backend, noBackend := openableBackend(d.tenant, d.settings.Backend, d.settings.Model)
	posture, noPosture := findPosture(d.tenant, d.live.Controls.Posture)
	if err := cmp.Or(noBackend, admission.CheckSpend(ctx, e.Store, d.tenant, d.used, d.created.Caps), noPosture); err != nil {
		return err
	}
	persona, specs, err := d.newPersona(ctx, e, backend)
	if err != nil {
		return err
	}
	if d.origin == reinsv1.TurnOrigin_TURN_ORIGIN_PLAN_APPROVED {
		d.live = proto.CloneOf(d.live)
		d.live.Controls.PlanGateClosed = false
	}
	in, usedPick := intake.Read(d.live.Controls.Mode, d.pick, d.origin, d.input)
	in, d.scope.TurnId = intake.WithPlanPhase(in, d.live.PlanPhase), newID("turn")
	frozen, err := askPolicy(ctx, e, e.Policy.Freeze, &internalv1.FreezeRequest{Scope: d.scope, Live: d.live, Intake: in, Round: d.round != 0, Tools: refs(specs)})
	if err != nil {
		return err
	}
	in.Disposition, d.grant = frozen.Disposition, frozen.Grant
	frozen.Callable = offered(backend, specs, frozen.Callable, situation{hasGoal: d.hasGoal, planPhase: d.live.PlanPhase})
	d.surroundings = e.describeSurroundings(ctx, &internalv1.Authority{Scope: d.scope, Grant: d.grant, Live: d.live}, specs, frozen.Callable)
	d.started = &reinsv1.TurnStarted{
		Origin: d.origin, Input: d.input, Intake: in, CallableTools: frozen.Callable,
		Round: d.round, UsedPick: usedPick, Controls: d.live.Controls, Backend: backend.Name, Model: d.settings.Model,
	}
	if posture != nil {
		posture.Floor = frozen.FloorSummary
	}
	d.next = livePrompt(d.current.GetPersona(), backend, d.live.Controls.Mode, in.Style, posture, frozen.Callable)
	if persona != nil {
		d.freezeBase(e, persona, specs)
	} else if len(specs) > len(d.current.Tools) {
		d.next.Base, d.next.Tools, d.next.Guidance = d.current.Base, specs, d.current.Guidance
	}
	if d.origin == reinsv1.TurnOrigin_TURN_ORIGIN_COMPACTION {
		return nil
	}
	return d.brief(ctx, e, backend)
}

// newPersona returns the turn's tools, and its persona if that is not the conversation's.
func (d *draft) newPersona(ctx context.Context, e *Engine, backend *config.Backend) (*prompt.Persona, []*reinsv1.ToolSpec, error) {
	if d.current.GetPersona() == cmp.Or(d.settings.Persona, prompt.DefaultPersona) {
		specs, err := d.keptTools(ctx, e)
		return nil, specs, err
	}
	persona, err := prompt.FindPersona(d.tenant, d.settings.Persona)
	if err != nil {
		return nil, nil, fault.New(fault.InvalidArgument, "%w", err)
	}
	all, err := e.tools(ctx)
	return &persona, slices.DeleteFunc(slices.Clone(all), func(tool *reinsv1.ToolSpec) bool {
		return !persona.Offers(tool.Name, backend.Editor()) || !hasUse(tool, d.tenant, d.settings)
	}), err
}

// freezeBase adds to the next prompt the parts that only a new persona changes.
func (d *draft) freezeBase(e *Engine, persona *prompt.Persona, specs []*reinsv1.ToolSpec) {
	d.next.Persona, d.next.Tools, d.next.Guidance = persona.Name, specs, ""
	base := prompt.Base{Persona: persona.Text, Workspace: d.created.WorkspacePath, Repository: d.created.RepositoryPath, Platform: d.created.Platform}
	if persona.Has(tools.UseSkill) {
		found, err := skills.List(tools.SkillFolders(e.Config.Current(), d.tenant, d.created.WorkspacePath))
		base.Skills, d.problems = found, tools.SkillProblems(err)
	}
	d.next.Base = base.String()
}
