package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
)

// maxMargins is how many levels of crews are told apart by their indentation.
const maxMargins = 3

// Transcript is Progress with the words of the human and the model.
func (s Screen) Transcript(c transcript.Change) string {
	var words string
	switch {
	case c.Entry.GetDepth() > 0:
	case c.Entry.GetMessage().GetText() != "":
		words = s.Input(c.Entry.GetMessage().GetText())
	default:
		words = s.Reply(c.Entry.GetReply().GetText())
	}
	return Lines(words, s.Progress(c))
}

// Reply shows the model's words. They keep off the margin, where only the host's marks stand.
func (s Screen) Reply(markdown string) string {
	if strings.TrimSpace(markdown) == "" {
		return ""
	}
	return indent("  ", s.inset(2).Markdown(markdown))
}

// Progress tells what the host did or saw, or returns "" for a change that needs no line.
func (s Screen) Progress(c transcript.Change) string {
	if depthOf(c) == 0 {
		return s.change(c)
	}
	margin := strings.Repeat("    ", min(int(depthOf(c)), maxMargins))
	text := s.inset(len(margin)).change(c)
	if text == "" {
		return ""
	}
	return indent(margin, text)
}

// depthOf puts the end of a crew with that crew's work.
func depthOf(c transcript.Change) uint32 {
	if c.Kind == transcript.CrewEnded {
		return c.Entry.GetDepth() + 1
	}
	return c.Entry.GetDepth()
}

func (s Screen) change(c transcript.Change) string {
	switch call := c.Entry.GetCall(); c.Kind {
	case transcript.Added:
		return s.entry(c.Entry)
	case transcript.Finished:
		if call.GetByClient() {
			return s.commandFinished(call.GetResult())
		}
		return s.callFinished(call)
	case transcript.CrewEnded:
		return s.stopped("The crew", call.GetCrew().GetEnded().GetStopReason(), call.GetCrew().GetEnded().GetDetail())
	case transcript.Closed:
		return s.answered(c.Entry.GetInteraction().GetClosed().GetAnswer())
	default:
		return ""
	}
}

func (s Screen) entry(entry *reinsv1.Entry) string {
	switch kind := entry.GetKind().(type) {
	case *reinsv1.Entry_Message:
		return s.parts(kind.Message.GetParts())
	case *reinsv1.Entry_Call:
		return s.callStarted(kind.Call)
	case *reinsv1.Entry_Interaction:
		return s.Interaction(kind.Interaction.GetInteraction())
	case *reinsv1.Entry_TurnStarted:
		return s.turnStarted(kind.TurnStarted)
	case *reinsv1.Entry_TurnEnded:
		return s.stopped("The turn", kind.TurnEnded.GetStopReason(), kind.TurnEnded.GetDetail())
	case *reinsv1.Entry_Ledger:
		return s.Steps(kind.Ledger.GetSteps())
	case *reinsv1.Entry_Goal:
		return Lines(s.goalChanged(kind.Goal), s.parts(kind.Goal.GetParts()))
	case *reinsv1.Entry_Notice:
		return s.Warning(kind.Notice.GetText())
	case *reinsv1.Entry_Note:
		return s.note(kind.Note)
	}
	return ""
}

func (s Screen) note(e *reinsv1.Event) string {
	switch kind := e.GetKind().(type) {
	case *reinsv1.Event_ControlsChanged:
		return s.Note(controlChange(kind.ControlsChanged))
	case *reinsv1.Event_SettingsChanged:
		return s.Note(settingChange(kind.SettingsChanged))
	case *reinsv1.Event_ConversationStarted:
		return s.Note("New conversation. The controls are as they were.")
	case *reinsv1.Event_InstructionsRead:
		return s.Note("Instructions: " + OneLine(strings.Join(kind.InstructionsRead.GetPaths(), ", ")))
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
	case *reinsv1.Event_StopRequested:
		return s.Note("The session was stopped, which ends any background jobs.")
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
