package render

import (
	"fmt"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
)

// Interaction shows what waits for an answer. A plan's text is left out, as it
// is the reply that came just before.
func (s Screen) Interaction(in *reinsv1.Interaction) string {
	switch kind := in.GetKind().(type) {
	case *reinsv1.Interaction_Question:
		return Lines(s.mark("?", Warn, Bold, "The model asks:"), indent("  ", s.quote(s.inset(4).wrap(Clean(kind.Question.GetText())))))
	case *reinsv1.Interaction_Permission:
		lines := []string{s.mark("?", Warn, Bold, "The model asks for permission to:")}
		for _, action := range kind.Permission.GetActions() {
			lines = append(lines, s.Hang("    ", Warn, Action(action)))
		}
		if reason := kind.Permission.GetModelReason(); reason != "" {
			lines = append(lines, s.modelSays("The model's reason", reason))
		}
		return Lines(lines...)
	case *reinsv1.Interaction_Plan:
		head := fmt.Sprintf("Plan revision %d waits for approval. Nothing is written until then.", kind.Plan.GetRevision())
		return Lines(s.mark("?", Warn, Bold, head), s.Steps(kind.Plan.GetSteps()))
	case *reinsv1.Interaction_ClientTool:
		return s.mark("?", Warn, Plain, "Waiting for a client to run its tool "+OneLine(kind.ClientTool.GetName())+".")
	}
	return ""
}

// HowToAnswer says which lines answer an interaction.
func (s Screen) HowToAnswer(in *reinsv1.Interaction) string {
	var lines []string
	switch {
	case in.GetQuestion() != nil:
		for i, option := range in.GetQuestion().GetOptions() {
			lines = append(lines, s.Hang(fmt.Sprintf("  %d. ", i+1), Plain, OneLine(option)))
		}
	case in.GetPermission() != nil:
		lines = append(lines, s.Hang("  ", Dim, "Answer once, session or no. Any other message is a no, and goes to the model."))
	case in.GetPlan() != nil:
		lines = append(lines, s.Hang("  ", Dim, "Answer /plan approve, /plan reject, or a message that says what to change."))
	}
	return Lines(lines...)
}

// Action says exactly what an action does.
func Action(a *reinsv1.Action) string {
	switch target := a.GetTarget().(type) {
	case *reinsv1.Action_ReadPath:
		return "read " + exact(target.ReadPath)
	case *reinsv1.Action_WritePath:
		return "write " + exact(target.WritePath)
	case *reinsv1.Action_Command:
		return "run " + exact(target.Command)
	case *reinsv1.Action_Host:
		if a.GetSecret() != "" {
			return "send the secret " + exact(a.GetSecret()) + " to " + exact(target.Host)
		}
		return "reach " + exact(target.Host)
	case *reinsv1.Action_HostPort:
		return fmt.Sprintf("reach port %d of the host", target.HostPort)
	case *reinsv1.Action_McpTool:
		return "call " + exact(target.McpTool)
	case *reinsv1.Action_ClientTool:
		return "call " + exact(target.ClientTool)
	default:
		return "complete " + exact(a.GetCompletion())
	}
}

func (s Screen) answered(answer *reinsv1.Answer) string {
	var text string
	switch kind := answer.GetKind().(type) {
	case nil:
		text = "withdrawn"
	case *reinsv1.Answer_Text:
		text = "answered: " + Clean(kind.Text)
	case *reinsv1.Answer_Permission:
		text = map[string]string{"deny": "refused", "once": "allowed once", "session": "allowed for the session"}[names.Of(kind.Permission)]
	case *reinsv1.Answer_Plan:
		text = map[string]string{"approve": "approved", "revise": "to be revised", "reject": "rejected"}[names.Of(kind.Plan.GetDecision())]
		text = fmt.Sprintf("plan revision %d %s", kind.Plan.GetRevision(), text)
	case *reinsv1.Answer_ClientTool:
		text = "the client answered"
	}
	return s.outcome(text, "")
}

func (s Screen) quote(text string) string {
	bar := s.Paint(Dim, "│") + " "
	return bar + strings.ReplaceAll(text, "\n", "\n"+bar)
}
