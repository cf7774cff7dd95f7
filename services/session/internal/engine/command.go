package engine

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/hub"
	"github.com/reins/reins/services/session/internal/prompt"
)

const (
	// commandTool is the tool of dispatch that a client's command is a call of.
	commandTool = "run_command"
	jobTool     = "job"
)

// RunCommand runs a client's own command as a turn of one call, and follows it to its end.
func (e *Engine) RunCommand(ctx context.Context, call Call, req *reinsv1.RunCommandRequest, send Send) error {
	return e.runToEnd(ctx, call, req.Session, hub.Extras{CommandOutput: req.CommandOutput}, send, func(s *session) error {
		return s.send(ctx, &reinsv1.Input{Text: req.Command, Command: cmp.Or(req.Options, &reinsv1.CommandOptions{})})
	})
}

func isPrompt(input *reinsv1.Input) bool { return input.Command == nil }

// startCommand is startTurn for a turn that needs no backend, prompt or intake.
func (s *session) startCommand(ctx context.Context, input *reinsv1.Input) error {
	freeze := &internalv1.FreezeRequest{
		Scope: s.scope(), Live: s.st.Live, ForClient: true,
		Tools: []*internalv1.ToolRef{{Name: commandTool, Kind: reinsv1.ToolKind_TOOL_KIND_COMMAND}},
	}
	freeze.Scope.TurnId = newID("turn")
	var frozen *internalv1.FreezeResponse
	err := s.admitTurn(func() (err error) {
		frozen, err = askPolicy(ctx, s.e, s.e.Policy.Freeze, freeze)
		return err
	})
	if err != nil {
		return err
	}
	arguments, _ := json.Marshal(struct { // plain data, which cannot fail
		Command    string `json:"command"`
		Timeout    uint32 `json:"timeout_seconds,omitempty"`
		Background bool   `json:"background,omitempty"`
	}{input.Text, input.Command.TimeoutSeconds, input.Command.Background})
	started := &reinsv1.TurnStarted{Origin: reinsv1.TurnOrigin_TURN_ORIGIN_COMMAND, Input: input, CallableTools: frozen.Callable, Controls: freeze.Live.Controls}
	s.emitWith(&reinsv1.Event{TurnId: freeze.Scope.TurnId, Kind: &reinsv1.Event_TurnStarted{TurnStarted: started}},
		&internalv1.HostData{Grant: frozen.Grant, Call: &reinsv1.ToolCall{Id: newID("call"), Name: commandTool, Arguments: string(arguments)}})
	return nil
}

// markAsClients sets the events of a client's call apart from those of the model's.
func markAsClients(e *reinsv1.Event) {
	if e.GetToolStarted() != nil {
		e.Cause = reinsv1.Cause_CAUSE_HUMAN
	} else if finished := e.GetToolFinished(); finished != nil {
		finished.ByClient = true
	}
}

func endOfCommand(result *reinsv1.ToolResult) *stop {
	switch {
	case result.Status == reinsv1.CallStatus_CALL_STATUS_OK:
		return completed()
	case result.ExitCode != nil:
		return stopped(reinsv1.StopReason_STOP_REASON_COMMAND_FAILED, "the command exited with %d", result.GetExitCode())
	}
	return stopped(reinsv1.StopReason_STOP_REASON_COMMAND_FAILED, "the command's status is %s; its output says why", names.Of(result.Status))
}

// endCommand leaves the Goal and the Plan alone, and gives the model a report to read at
// its next turn. Of a command that never ran there is nothing to report.
func (s *session) endCommand(ended *reinsv1.TurnEnded) {
	const lineBytes, outputBytes = 1 << 10, 4 << 10
	host := &internalv1.HostData{}
	switch result := ended.CommandResult; result.Status {
	case reinsv1.CallStatus_CALL_STATUS_DENIED, reinsv1.CallStatus_CALL_STATUS_NOT_STARTED:
	default:
		host.ModelText = prompt.Command{
			Line: toolspec.Clip(s.st.Turn.Started.Input.Text, lineBytes), Status: result.Status, Output: toolspec.Clip(result.Output, outputBytes),
		}.String()
	}
	s.emitWith(&reinsv1.Event{Kind: &reinsv1.Event_TurnEnded{TurnEnded: ended}}, host)
	s.e.meters.countTurn(s.tenant, ended.StopReason)
}
