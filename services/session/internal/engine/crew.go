package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/prompt"
)

type crewArguments struct {
	Prompt   string `json:"prompt" doc:"The task, and what to report back."`
	Context  string `json:"context,omitempty" doc:"What it needs to know that the workspace does not say."`
	PlanStep int    `json:"plan_step,omitempty" doc:"The step of your plan that this is, counting from 1." min:"1"`
	Backend  string `json:"backend,omitempty" doc:"Another configured model to use; by default yours."`
}

// crew pushes a frame for a child agent, which the turn loop then runs as it
// does any other. The parent's thread is not touched until the child's result.
func (r *run) crew(args crewArguments) intent {
	return intent{do: func(verdict *reinsv1.Verdict) *reinsv1.ToolResult {
		if err := r.startCrew(args, verdict); err != nil {
			return toolspec.Failed("%s", fault.Message(err))
		}
		return nil
	}}
}

func (r *run) startCrew(args crewArguments, verdict *reinsv1.Verdict) error {
	tenant, backend, err := r.backend()
	if err != nil {
		return err
	}
	bounds, parent := tenant.Orchestration, r.st.Thread()
	task, err := crewTask(args, bounds, parent.Ledger)
	if err != nil {
		return err
	}
	if args.Backend != "" && args.Backend != backend.Name {
		if !slices.Contains(bounds.Backends, args.Backend) {
			return fmt.Errorf("a crew may not use the backend %q; choose from %s", args.Backend, strings.Join(append([]string{backend.Name}, bounds.Backends...), ", "))
		}
		if backend, err = openableBackend(tenant, args.Backend, ""); err != nil {
			return err
		}
	}
	started, intake := r.st.Turn.Started, r.intakeNow()
	frozen, err := ask(r.ctx, r.e.Policy.Freeze, &internalv1.FreezeRequest{
		Scope: r.scope(), Live: r.st.Live, Intake: intake, Round: r.st.InRound(), ParentGrant: r.st.Frame().Grant, Tools: refs(parent.Prompt.Tools),
	})
	if err != nil {
		return err
	}
	posture, err := findPosture(tenant, started.Controls.Posture)
	if err != nil {
		return err
	}
	if posture != nil {
		posture.Floor = frozen.FloorSummary
	}
	header := r.header(intake, frozen.Callable, "")
	header.Goal, header.Ledger = nil, nil
	r.emitWith(&reinsv1.Event{
		Depth: uint32(r.st.Depth() + 1),
		Kind: &reinsv1.Event_CrewStarted{CrewStarted: &reinsv1.CrewStarted{
			CallId: r.st.Frame().Calls[0].Id, Prompt: args.Prompt, Backend: backend.Name, CallableTools: frozen.Callable,
			MaxTokens: uint64(bounds.MaxTokens), MaxResultBytes: uint32(bounds.MaxResultBytes), Verdict: verdict,
		}},
	}, &internalv1.HostData{
		Grant: frozen.Grant, ModelText: header.String() + task, Request: task,
		Prompt: livePrompt(parent.Prompt.Persona, backend, started.Controls.Mode, intake.Style, posture, frozen.Callable),
	})
	return nil
}

// crewTask composes the capsule, which is all that the child learns from its parent.
func crewTask(args crewArguments, bounds *config.Orchestration, ledger []*reinsv1.PlanStep) (string, error) {
	task := prompt.Crew{Prompt: args.Prompt, Context: args.Context}
	switch size := len(args.Prompt) + len(args.Context); {
	case bounds == nil:
		return "", errors.New("crews are turned off")
	case strings.TrimSpace(args.Prompt) == "":
		return "", errors.New("the prompt is empty")
	case size > bounds.MaxContextBytes:
		return "", fmt.Errorf("the prompt and context are %d bytes, and the limit is %d; name files instead of quoting them", size, bounds.MaxContextBytes)
	case args.PlanStep > len(ledger):
		return "", fmt.Errorf("there is no step %d: the plan has %d", args.PlanStep, len(ledger))
	case args.PlanStep > 0:
		task.Step = ledger[args.PlanStep-1].Step
	}
	return task.String(), nil
}

// endCrew pops the child's frame, and gives the parent's call its bounded result.
func (s *session) endCrew(end *stop) {
	child := s.st.Frame()
	status, report := reinsv1.CallStatus_CALL_STATUS_OK, child.FinalText
	if !end.is(reinsv1.StopReason_STOP_REASON_COMPLETED) {
		status = reinsv1.CallStatus_CALL_STATUS_FAILED
		report = fmt.Sprintf("The crew did not finish (%s): %s.\nIts last words: %s", names.Of(end.reason), end.detail, cmp.Or(report, "none"))
	}
	if end.is(reinsv1.StopReason_STOP_REASON_CANCELLED) || end.is(reinsv1.StopReason_STOP_REASON_INTERRUPTED) {
		status = reinsv1.CallStatus_CALL_STATUS_INTERRUPTED
	}
	s.emitWork(&reinsv1.Event{Kind: &reinsv1.Event_CrewEnded{CrewEnded: &reinsv1.CrewEnded{StopReason: end.reason, Detail: end.detail, Usage: child.Usage}}})
	s.finishCall(toolspec.Result(status, toolspec.Clip(report, int(child.Crew.MaxResultBytes))), child.Crew.Verdict)
}
