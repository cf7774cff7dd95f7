package render

import (
	"cmp"
	"fmt"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
)

// maxMargins is how many levels of crews are told apart by their indentation.
const maxMargins = 3

// Transcript is Event with the words of the human and the model.
func (s Screen) Transcript(e *reinsv1.Event) string {
	var words string
	switch input := cmp.Or(e.GetTurnStarted().GetInput(), e.GetInputDelivered().GetInput()); {
	case e.GetDepth() > 0:
	case input.GetText() != "" && input.GetCommand() == nil: // a command is shown when it starts
		words = s.Input(input.GetText())
	case e.GetModelReplied() != nil:
		words = s.Reply(e.GetModelReplied().GetReply().GetText())
	}
	return Lines(words, s.Event(e))
}

// Reply shows the model's words. They keep off the margin, where only the host's marks stand.
func (s Screen) Reply(markdown string) string {
	if strings.TrimSpace(markdown) == "" {
		return ""
	}
	return indent("  ", s.inset(2).Markdown(markdown))
}

// Event tells what the host did or saw, or returns "" for an event that is bookkeeping.
func (s Screen) Event(e *reinsv1.Event) string {
	if e.GetDepth() == 0 {
		return s.event(e)
	}
	margin := strings.Repeat("    ", min(int(e.GetDepth()), maxMargins))
	text := s.inset(len(margin)).event(e)
	if text == "" {
		return ""
	}
	return indent(margin, text)
}

func (s Screen) event(e *reinsv1.Event) string {
	switch kind := e.GetKind().(type) {
	case *reinsv1.Event_ToolStarted:
		if e.GetCause() == reinsv1.Cause_CAUSE_HUMAN {
			return s.Hang(s.Paint(Accent, "$ "), Plain, subject(kind.ToolStarted.GetCall()))
		}
		return s.callStarted(kind.ToolStarted.GetCall())
	case *reinsv1.Event_ToolFinished:
		if kind.ToolFinished.GetByClient() {
			return s.commandFinished(kind.ToolFinished.GetResult())
		}
		return s.callFinished(kind.ToolFinished.GetResult())
	case *reinsv1.Event_TurnStarted:
		return Lines(s.parts(kind.TurnStarted.GetInput().GetParts()), s.turnStarted(kind.TurnStarted))
	case *reinsv1.Event_InputDelivered:
		return s.parts(kind.InputDelivered.GetInput().GetParts())
	case *reinsv1.Event_TurnEnded:
		return s.stopped("The turn", kind.TurnEnded.GetStopReason(), kind.TurnEnded.GetDetail())
	case *reinsv1.Event_CrewEnded:
		return s.stopped("The crew", kind.CrewEnded.GetStopReason(), kind.CrewEnded.GetDetail())
	case *reinsv1.Event_InteractionRaised:
		return s.Interaction(kind.InteractionRaised.GetInteraction())
	case *reinsv1.Event_InteractionClosed:
		return s.answered(kind.InteractionClosed.GetAnswer())
	case *reinsv1.Event_LedgerChanged:
		return s.Steps(kind.LedgerChanged.GetSteps())
	case *reinsv1.Event_GoalChanged:
		return Lines(s.goalChanged(kind.GoalChanged), s.parts(kind.GoalChanged.GetParts()))
	case *reinsv1.Event_ControlsChanged:
		return s.Note(controlChange(kind.ControlsChanged))
	case *reinsv1.Event_SettingsChanged:
		return s.Note(settingChange(kind.SettingsChanged))
	case *reinsv1.Event_ConversationStarted:
		return s.Note("New conversation. The controls are as they were.")
	case *reinsv1.Event_InstructionsRead:
		if paths := kind.InstructionsRead.GetPaths(); len(paths) > 0 && e.GetDepth() == 0 {
			return s.Note("Instructions: " + OneLine(strings.Join(paths, ", ")))
		}
	case *reinsv1.Event_Compacted:
		return s.Note("A summary now stands in for the earlier conversation.")
	case *reinsv1.Event_InputReturned:
		var lines []string
		for _, input := range kind.InputReturned.GetInputs() {
			lines = append(lines, s.mark("!", Warn, Plain, "Not run: "+s.inset(11).clip(OneLine(Typed(input)))))
		}
		return Lines(lines...)
	case *reinsv1.Event_FilesRestored:
		return s.Restored(kind.FilesRestored, false)
	case *reinsv1.Event_Notice:
		return s.Warning(kind.Notice.GetText())
	case *reinsv1.Event_StopRequested:
		// The end of a turn, and the results of its calls, tell of any other stop.
		if stop := kind.StopRequested; stop.GetJobs() && stop.GetStopReason() == reinsv1.StopReason_STOP_REASON_UNSPECIFIED {
			return s.Note("The session was stopped, which ends any background jobs.")
		}
	case *reinsv1.Event_HandedOver:
		return s.Note("The server is stopping, and has left the work for the next one.")
	case *reinsv1.Event_TakenOver:
		return s.Note("A server has taken the work over.")
	}
	return ""
}

// Typed is an input as a human would type it in the chat.
func Typed(input *reinsv1.Input) string {
	if input.GetCommand() != nil {
		return "!" + input.GetText()
	}
	return input.GetText()
}

// Input shows a human's message.
func (s Screen) Input(text string) string {
	return s.mark("›", Accent, Bold, Clean(text))
}

// Note is a quiet line from the host.
func (s Screen) Note(text string) string { return s.mark("·", Dim, Dim, Clean(text)) }

// Warning is something that a human should know.
func (s Screen) Warning(text string) string { return s.mark("!", Warn, Plain, Clean(text)) }

// Failure is something that went wrong.
func (s Screen) Failure(text string) string { return s.mark("✗", Bad, Plain, Clean(text)) }

// Error is a call that failed, or only a warning if its change is stored and will come to hold.
func (s Screen) Error(reason reinsv1.ErrorReason, text string) string {
	if reason == reinsv1.ErrorReason_ERROR_REASON_NOT_ENFORCED {
		return s.Warning(text)
	}
	return s.Failure(text)
}

func (s Screen) mark(symbol string, symbolStyle, style Style, text string) string {
	return s.Hang(s.Paint(symbolStyle, symbol)+" ", style, text)
}

func (s Screen) turnStarted(t *reinsv1.TurnStarted) string {
	var round, style string
	if t.GetOrigin() == reinsv1.TurnOrigin_TURN_ORIGIN_ROUND {
		round = s.mark("◆", Accent, Plain, fmt.Sprintf("Round %d", t.GetRound()))
	}
	if intake := t.GetIntake(); intake.GetRequestClass() != reinsv1.RequestClass_REQUEST_CLASS_UNSPECIFIED {
		style = s.Note(fmt.Sprintf("Style: %s. %s", names.Of(intake.GetStyle()), intake.GetWhy()))
	}
	return Lines(round, style)
}

func (s Screen) stopped(who string, reason reinsv1.StopReason, detail string) string {
	switch reason {
	case reinsv1.StopReason_STOP_REASON_COMPLETED, reinsv1.StopReason_STOP_REASON_COMMAND_FAILED:
		return ""
	case reinsv1.StopReason_STOP_REASON_CANCELLED:
		return s.Warning(who + " was cancelled.")
	default:
		return s.Failure(join(": ", fmt.Sprintf("%s stopped (%s)", who, names.Of(reason)), detail))
	}
}

func controlChange(c *reinsv1.ControlsChanged) string {
	now := c.GetControls()
	switch c.GetControl() {
	case "mode":
		return "Mode: " + names.Of(now.GetMode())
	case "permission":
		return "Permission: " + names.Of(now.GetPermission())
	case "posture":
		return "Posture: " + cmp.Or(now.GetPosture(), "off")
	case "plan_gate":
		if now.GetPlanGateClosed() {
			return "Plan gate closed: nothing is written until you approve a plan."
		}
		return "Plan gate open."
	default:
		return "Changed: " + c.GetControl()
	}
}

func settingChange(c *reinsv1.SettingsChanged) string {
	now := c.GetSettings()
	switch c.GetSetting() {
	case "persona":
		return "Persona: " + cmp.Or(now.GetPersona(), "default")
	case "backend":
		return "Backend: " + join(" ", cmp.Or(now.GetBackend(), "default"), now.GetModel())
	default:
		return "Changed: " + c.GetSetting()
	}
}
