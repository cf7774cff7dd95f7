package repl

import (
	"context"
	"strconv"
	"strings"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// say sends a plain message, which answers a question or a permission request if one waits.
func (c Chat) say(ctx context.Context, text string) (Reply, error) {
	switch {
	case c.Pending.GetQuestion() != nil:
		// An answer is only text, so its files go as steering, which the model reads along with it.
		if c.hasFiles(ctx, text) {
			if err := c.steer(ctx, "These files go with my answer.", text); err != nil {
				return Reply{}, err
			}
		}
		options := c.Pending.GetQuestion().GetOptions()
		return c.Answer(ctx, &reinsv1.Answer{Kind: &reinsv1.Answer_Text{Text: pickOption(options, text)}})
	case c.Pending.GetPermission() != nil:
		answer, ok := PermissionAnswer(text)
		if !ok || c.hasFiles(ctx, text) {
			// Steering first lets the model read the message along with the refusal.
			if err := c.Steer(ctx, text); err != nil {
				return Reply{}, err
			}
		}
		return c.Answer(ctx, Permit(answer))
	}
	files, err := c.attachments(ctx, text)
	if err != nil {
		return Reply{}, err
	}
	r, err := c.Client.Sessions.SendInput(ctx, &reinsv1.SendInputRequest{SessionId: c.Session, Text: text, Attachments: files})
	switch {
	case err != nil:
		return Reply{}, err
	case c.Pending.GetPlan() != nil:
		return Reply{Work: workOfAnswer(r.GetSession(), false, r.GetInputId())}, nil
	}
	return Reply{Work: &Work{InputID: r.GetInputId()}}, nil
}

// pickOption reads a number as the choice of an option, unless an option is that number.
func pickOption(options []string, text string) string {
	word := strings.TrimSpace(text)
	for _, option := range options {
		if option == word {
			return option
		}
	}
	if n, err := strconv.Atoi(word); err == nil && n >= 1 && n <= len(options) {
		return options[n-1]
	}
	return text
}

// PermissionAnswer reads a whole message as an answer. Any other message is a
// refusal, and ok is then false.
func PermissionAnswer(text string) (answer reinsv1.PermissionAnswer, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "y", "yes", "once":
		return reinsv1.PermissionAnswer_PERMISSION_ANSWER_ONCE, true
	case "session", "always":
		return reinsv1.PermissionAnswer_PERMISSION_ANSWER_SESSION, true
	case "n", "no", "deny":
		return reinsv1.PermissionAnswer_PERMISSION_ANSWER_DENY, true
	default:
		return reinsv1.PermissionAnswer_PERMISSION_ANSWER_DENY, false
	}
}

// Permit is the answer to a permission request.
func Permit(answer reinsv1.PermissionAnswer) *reinsv1.Answer {
	return &reinsv1.Answer{Kind: &reinsv1.Answer_Permission{Permission: answer}}
}

// Decide is the answer to the plan of an interaction. It names the revision, so that no later one is taken for it.
func Decide(asked *reinsv1.Interaction, decision reinsv1.PlanDecision, feedback string) *reinsv1.Answer {
	answer := &reinsv1.PlanAnswer{Revision: asked.GetPlan().GetRevision(), Decision: decision, Feedback: feedback}
	return &reinsv1.Answer{Kind: &reinsv1.Answer_Plan{Plan: answer}}
}

// Answer answers the interaction that the human was shown.
func (c Chat) Answer(ctx context.Context, answer *reinsv1.Answer) (_ Reply, err error) {
	// A question's turn is the latest only until it is answered. A plan's has yet to start.
	var turn *reinsv1.Turn
	if c.Pending.GetPlan() == nil {
		if turn, err = c.turn(ctx, ""); err != nil {
			return Reply{}, err
		}
	}
	r, err := c.Client.Sessions.AnswerInteraction(ctx, &reinsv1.AnswerInteractionRequest{
		SessionId: c.Session, InteractionId: c.Pending.GetId(), Answer: answer,
	})
	if started := r.GetSession().GetTurnId(); turn == nil && started != "" {
		turn, err = c.turn(ctx, started)
	}
	if err != nil {
		return Reply{}, err
	}
	return Reply{Work: workOfAnswer(r.GetSession(), turn.GetRound() > 0, turn.GetInput().GetId())}, nil
}

// Steer gives text to the running turn at its next step.
func (c Chat) Steer(ctx context.Context, text string) error { return c.steer(ctx, text, text) }

// steer sends text with the files of a message.
func (c Chat) steer(ctx context.Context, text, message string) error {
	files, err := c.attachments(ctx, message)
	if err != nil {
		return err
	}
	_, err = c.Client.Sessions.SteerTurn(ctx, &reinsv1.SteerTurnRequest{SessionId: c.Session, Text: text, Attachments: files})
	return err
}

// Cancel ends the running turn. It succeeds once the cancel is stored, which can be
// before the turn's end; the reply then says so.
func (c Chat) Cancel(ctx context.Context) (Reply, error) { return c.CancelInput(ctx, "") }

// CancelInput is Cancel for one input's work, which leaves another's turn alone.
// With no id it is Cancel.
func (c Chat) CancelInput(ctx context.Context, id string) (Reply, error) {
	_, err := c.Client.Sessions.CancelTurn(ctx, &reinsv1.CancelTurnRequest{SessionId: c.Session, InputId: id})
	if client.Reason(err) == reinsv1.ErrorReason_ERROR_REASON_NOT_ENFORCED {
		return Reply{Text: c.Screen.Note("The cancel is stored. Commands may run on until it reaches them.")}, nil
	}
	return Reply{}, err
}
