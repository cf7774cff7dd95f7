package engine

import (
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/intake"
	"github.com/reins/reins/services/session/internal/tools"
)

// perform asks policy about a call of one of session's own tools, and runs it. If a
// human changes a control or the Goal meanwhile, the call is planned and judged again.
func (a *agent) perform(call *internalv1.Call, plan tools.Plan) report {
	ref := findRef(a.thread().Prompt.Tools, call.Call.Name)
	var verdict *reinsv1.Verdict
	var obstacle string
	// Dispatch has no part in this call, and so no chance to tell of a job that ends meanwhile.
	defer func() { a.jobsInDoubt = a.jobsInDoubt || a.st.AwaitsJob() }()
	for {
		authority, revision := a.authority(a.id, call), a.st.Goal().GetRevision()
		if plan.ReportsFacts {
			a.survey(a.ctx, false)
		}
		verdict, obstacle = toolspec.PolicySilent(), ""
		gone := a.outside(func() {
			if answer, err := askPolicy(a.ctx, a.e, a.e.Policy.Authorize, &internalv1.AuthorizeRequest{Authority: authority, Tool: ref, Actions: plan.Actions}); err == nil {
				verdict = answer.Verdict
			}
			if ref.Kind == reinsv1.ToolKind_TOOL_KIND_PERMISSION_REQUEST && verdict.Decision != reinsv1.Decision_DECISION_DENY {
				// If dispatch does not answer, the human is asked: a grant can do no more than policy allows.
				found, _ := askDispatch(a.ctx, a.e, a.e.Dispatch.FindObstacle, &internalv1.FindObstacleRequest{Authority: authority, Actions: plan.Actions})
				obstacle = found.GetObstacle()
			}
		})
		if gone != nil {
			return nil
		}
		if a.ctx.Err() != nil {
			return a.result(call, toolspec.NotStarted(a.whyEnded()))
		}
		if authority.Live == a.st.Live && revision == a.st.Goal().GetRevision() {
			break
		}
		if again, own := a.prepare(call.Call); own {
			plan = again
		}
	}
	permit := &permit{agent: a, call: call, verdict: verdict}
	if verdict.Decision != reinsv1.Decision_DECISION_ALLOW && (!permit.NeedsHuman() || ref.Kind != reinsv1.ToolKind_TOOL_KIND_PERMISSION_REQUEST) {
		return a.result(call, toolspec.Denied(verdict), verdict)
	}
	if obstacle != "" {
		return a.result(call, a.clip(toolspec.Failed("The user was not asked, since a grant would not help: %s.", obstacle)), verdict)
	}
	result := plan.Run(permit)
	if result == nil || a.gone != nil {
		return nil
	}
	return a.result(call, a.clip(result), verdict)
}

// permit implements tools.Permit.
type permit struct {
	agent   *agent
	call    *internalv1.Call
	verdict *reinsv1.Verdict
}

func (p *permit) NeedsHuman() bool { return p.verdict.Decision == reinsv1.Decision_DECISION_ASK }

func (p *permit) Record(e *reinsv1.Event) { p.agent.record(e, nil) }

func (p *permit) Ask(interaction *reinsv1.Interaction) {
	interaction.CallId = p.call.Call.Id
	p.agent.raise(p.agent.id, interaction, p.verdict)
}

func (p *permit) ChangeGoal(change string, next func(*reinsv1.Goal) (*reinsv1.Goal, error)) error {
	return p.agent.changeGoal(change, next)
}

func (p *permit) GoalFacts() *reinsv1.Facts {
	return p.agent.st.Facts(p.agent.st.Conversation.GoalTally)
}

func (p *permit) SetGoal(objective string) error {
	if err := p.agent.limit().Text("the objective", objective); err != nil {
		return err
	}
	return p.agent.setGoal(objective, nil)
}

func (p *permit) Outlook(planPhase bool) (style reinsv1.Mode, callable []string, err error) {
	a := p.agent
	authority := a.authority(a.id, p.call)
	authority.Live = proto.CloneOf(authority.Live)
	authority.Live.PlanPhase = planPhase
	callable, err = a.callable(authority)
	return intake.WithPlanPhase(a.st.Turn.Started.Intake, planPhase).Style, callable, err
}

func (p *permit) StartCrew(crew tools.Crew) error { return p.agent.startCrew(p.call, crew, p.verdict) }
