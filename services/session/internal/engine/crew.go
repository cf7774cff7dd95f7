package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/tools"
)

// startCrew adds a child agent to the turn, which the turn loop then runs as it
// does any other. The parent's thread is not touched until the child's result.
func (a *agent) startCrew(call *internalv1.Call, crew tools.Crew, verdict *reinsv1.Verdict) error {
	tenant, backend, err := a.backend()
	if err != nil {
		return err
	}
	bounds := tenant.Orchestration
	if bounds == nil {
		return errors.New("crews are turned off")
	}
	if crew.Backend != "" && crew.Backend != backend.Name {
		if !slices.Contains(bounds.Backends, crew.Backend) {
			return fmt.Errorf("a crew may not use the backend %q; choose from %s", crew.Backend, strings.Join(append([]string{backend.Name}, bounds.Backends...), ", "))
		}
		if backend, err = openableBackend(tenant, crew.Backend, ""); err != nil {
			return err
		}
	}
	started, intake, parent := a.st.Turn.Started, a.intakeNow(), a.thread().Prompt
	posture, err := findPosture(tenant, started.Controls.Posture)
	if err != nil {
		return err
	}
	request := &internalv1.FreezeRequest{
		Scope: a.scope(), Live: a.st.Live, Intake: intake, Round: a.st.InRound(),
		ParentGrant: a.state().Grant, Tools: refs(parent.Tools), ReadOnly: crew.ReadOnly,
	}
	var frozen *internalv1.FreezeResponse
	var surroundings *internalv1.DescribeResponse
	gone := a.outside(func() {
		if frozen, err = askPolicy(a.ctx, a.e, a.e.Policy.Freeze, request); err == nil {
			surroundings = a.e.describeSurroundings(a.ctx, &internalv1.Authority{Scope: request.Scope, Grant: frozen.Grant, Live: request.Live}, parent.Tools, frozen.Callable)
		}
	})
	var briefing *briefing
	if gone == nil && err == nil {
		briefing, gone = a.briefAfresh(backend, frozen.Grant)
	}
	if ended := cmp.Or(gone, context.Cause(a.ctx)); ended != nil {
		return ended
	} else if err != nil {
		return errors.New("the policy service did not answer, so the crew did not start")
	}
	if posture != nil {
		posture.Floor = frozen.FloorSummary
	}
	header, task := a.header(intake, frozen.Callable, ""), crew.Task.String()
	header.Goal, header.Ledger, header.Surroundings = nil, nil, surroundings
	id := newID("crew")
	a.emitWith(&reinsv1.Event{
		AgentId: id, Depth: a.state().Depth + 1,
		Kind: &reinsv1.Event_CrewStarted{CrewStarted: &reinsv1.CrewStarted{
			ParentAgentId: a.id, CallId: call.Call.Id, Verdict: verdict, ReadOnly: crew.ReadOnly,
			Prompt: crew.Task.Prompt, Backend: backend.Name, CallableTools: frozen.Callable,
			MaxTokens: uint64(bounds.MaxTokens), MaxResultBytes: uint32(bounds.MaxResultBytes),
		}},
	}, &internalv1.HostData{
		Grant: frozen.Grant, ModelText: briefing.opening() + header.String() + task, Request: task,
		Prompt: livePrompt(parent.Persona, backend, started.Controls.Mode, intake.Style, posture, frozen.Callable),
	})
	a.recordBriefing(id, briefing, "")
	return nil
}

// endCrew removes a child agent, and gives its parent's call the bounded report.
func (s *session) endCrew(id string, end *stop) {
	child := s.st.Agent(id)
	status, report := reinsv1.CallStatus_CALL_STATUS_OK, child.FinalText
	if !end.is(reinsv1.StopReason_STOP_REASON_COMPLETED) {
		status = reinsv1.CallStatus_CALL_STATUS_FAILED
		report = fmt.Sprintf("The crew did not finish (%s): %s.\nIts last words: %s", names.Of(end.reason), end.detail, cmp.Or(report, "none"))
	}
	if end.is(reinsv1.StopReason_STOP_REASON_CANCELLED) || end.is(reinsv1.StopReason_STOP_REASON_INTERRUPTED) {
		status = reinsv1.CallStatus_CALL_STATUS_INTERRUPTED
	}
	s.emit(&reinsv1.Event{AgentId: id, Kind: &reinsv1.Event_CrewEnded{CrewEnded: &reinsv1.CrewEnded{StopReason: end.reason, Detail: end.detail, Usage: child.Usage}}})
	parent, result := child.Crew.ParentAgentId, toolspec.Result(status, toolspec.Clip(report, int(child.Crew.MaxResultBytes)))
	s.finishCall(parent, s.st.Call(parent, child.Crew.CallId).Call, result, child.Crew.Verdict)
}
