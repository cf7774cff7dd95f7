package acp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/reins/reins/client"
	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

// errDismissed is an editor's cancel of a permission request, which cancels the prompt.
var errDismissed = errors.New("the request was dismissed")

// choice is an option of a permission request. With no answer, it leaves that to the human's next message.
type choice struct {
	sdk.PermissionOption
	answer *reinsv1.Answer
}

// choicesFor puts the plain refusal before any other, as a program that refuses takes the first.
func choicesFor(in *reinsv1.Interaction) (all []choice) {
	add := func(id, name string, kind sdk.PermissionOptionKind, answer *reinsv1.Answer) {
		all = append(all, choice{sdk.PermissionOption{OptionId: sdk.PermissionOptionId(id), Name: name, Kind: kind}, answer})
	}
	switch {
	case in.GetPermission() != nil:
		add("once", "Allow for one call", sdk.PermissionOptionKindAllowOnce, repl.Permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_ONCE))
		add("session", "Allow for this session", sdk.PermissionOptionKindAllowAlways, repl.Permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_SESSION))
		add("deny", "Refuse", sdk.PermissionOptionKindRejectOnce, repl.Permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_DENY))
	case in.GetPlan() != nil:
		add("approve", fmt.Sprint("Approve revision ", in.GetPlan().GetRevision()), sdk.PermissionOptionKindAllowOnce, repl.Decide(in, reinsv1.PlanDecision_PLAN_DECISION_APPROVE, ""))
		add("reject", "Reject", sdk.PermissionOptionKindRejectOnce, repl.Decide(in, reinsv1.PlanDecision_PLAN_DECISION_REJECT, ""))
		add("revise", "Say what to change", sdk.PermissionOptionKindRejectOnce, nil)
	case len(in.GetQuestion().GetOptions()) > 0:
		for i, option := range in.GetQuestion().GetOptions() {
			add(fmt.Sprint(i+1), render.OneLine(option), sdk.PermissionOptionKindAllowOnce, &reinsv1.Answer{Kind: &reinsv1.Answer_Text{Text: option}})
		}
		add("other", "Answer in my own words", sdk.PermissionOptionKindRejectOnce, nil)
	}
	return all
}

// requestOf describes an interaction. Its kind is never one that an editor allows unasked, as it may a read.
func requestOf(in *reinsv1.Interaction) (title string, kind sdk.ToolKind, content []sdk.ToolCallContent) {
	title, kind, content = "Wait for another client", sdk.ToolKindOther, preformatted(plain.Interaction(in))
	switch {
	case in.GetPermission() != nil:
		var actions []string
		for _, action := range in.GetPermission().GetActions() {
			actions = append(actions, codeSpan(render.Action(action)))
		}
		// It is not cut short, since some editors show nothing else.
		title = "Permission to " + strings.Join(actions, ", ")
	case in.GetPlan() != nil:
		title, kind = fmt.Sprint("Plan revision ", in.GetPlan().GetRevision()), sdk.ToolKindSwitchMode
		content = append([]sdk.ToolCallContent{}, preformatted(plain.Steps(in.GetPlan().GetSteps()))...)
		if text := in.GetPlan().GetText(); text != "" {
			content = append(content, sdk.ToolContent(sdk.TextBlock(inert(text))))
		}
	case in.GetQuestion() != nil:
		// An editor's buttons say "allow", so it must be plain that the model's words are only a question.
		title = "Question, which allows nothing: " + brief(in.GetQuestion().GetText())
	}
	return title, kind, content
}

// present shows an interaction, once, as a tool call with its id.
func (s *session) present(in *reinsv1.Interaction) {
	if s.presented == in.GetId() {
		return
	}
	s.presented = in.GetId()
	if question := in.GetQuestion(); question != nil {
		s.speak(&draft{}, inert(question.GetText()))
	}
	title, kind, content := requestOf(in)
	s.send(sdk.StartToolCall(sdk.ToolCallId(in.GetId()), title, sdk.WithStartKind(kind), sdk.WithStartStatus(sdk.ToolCallStatusPending), sdk.WithStartContent(content)))
}

func (s *session) showInteraction(c transcript.Change) {
	in, closed := c.Entry.GetInteraction().GetInteraction(), c.Entry.GetInteraction().GetClosed()
	if c.Kind == transcript.Added && in.GetKind() != nil {
		if s.present(in); s.cancelPrompt == nil && !s.replaying {
			s.showWaiting(in)
		}
	}
	if closed == nil || s.presented != in.GetId() {
		return
	}
	answer, status := closed.GetAnswer(), sdk.ToolCallStatusCompleted
	if answer == nil || answer.GetPermission() == reinsv1.PermissionAnswer_PERMISSION_ANSWER_DENY ||
		answer.GetPlan() != nil && answer.GetPlan().GetDecision() != reinsv1.PlanDecision_PLAN_DECISION_APPROVE {
		status = sdk.ToolCallStatusFailed
	}
	s.send(sdk.UpdateToolCall(sdk.ToolCallId(in.GetId()), sdk.WithUpdateStatus(status)))
	if s.presented = ""; !s.typed {
		s.showHuman(&reinsv1.Input{Id: in.GetId(), Text: answer.GetText()})
	}
}

// showWaiting says how to answer, for when no request is put to the editor.
func (s *session) showWaiting(in *reinsv1.Interaction) {
	s.present(in)
	if in.GetPermission() != nil {
		s.say(plain.Note("A permission request waits. Send a message to be asked, or /cancel."))
	} else {
		s.say(strings.TrimSpace(plain.HowToAnswer(in)))
	}
}

// ask puts an interaction to the human. It returns the work that goes on, or nil if the interaction still waits.
func (s *session) ask(ctx context.Context, in *reinsv1.Interaction) (*repl.Work, error) {
	closed := func() bool { return s.pending.GetId() != in.GetId() }
	s.mu.Lock()
	answered := closed()
	s.mu.Unlock()
	choices := choicesFor(in)
	switch {
	case answered:
		return &repl.Work{}, nil
	case in.GetClientTool() != nil:
		return &repl.Work{}, s.await(ctx, closed)
	case choices == nil:
		return nil, nil
	}

	// Another client may answer first, which withdraws the request.
	asking, withdraw := context.WithCancel(ctx)
	defer withdraw()
	go func() {
		if s.await(asking, closed) == nil {
			withdraw()
		}
	}()
	picked, err := s.request(asking, in, choices)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case asking.Err() != nil:
		return &repl.Work{}, nil
	case errors.Is(err, errDismissed):
		return nil, err
	}
	if picked = s.answerOrDefault(in, picked, err); picked == nil {
		return nil, nil
	}
	s.mu.Lock()
	s.own[in.GetId()] = true
	s.mu.Unlock()
	ctx, stop := s.startingContext(ctx)
	defer stop()
	reply, err := s.chat(in).Answer(ctx, picked)
	if client.Reason(err) == reinsv1.ErrorReason_ERROR_REASON_NOT_PENDING {
		return &repl.Work{}, nil
	}
	return reply.Work, err
}

// request returns the answer of the option that was selected. Only one that was offered has one.
func (s *session) request(ctx context.Context, in *reinsv1.Interaction, choices []choice) (*reinsv1.Answer, error) {
	title, kind, content := requestOf(in)
	req := sdk.RequestPermissionRequest{SessionId: s.id, ToolCall: sdk.ToolCallUpdate{
		ToolCallId: sdk.ToolCallId(in.GetId()), Title: sdk.PatchSet(title), Kind: sdk.PatchSet(kind), Status: sdk.PatchSet(sdk.ToolCallStatusPending), Content: sdk.PatchSet(content),
	}}
	for _, c := range choices {
		req.Options = append(req.Options, c.PermissionOption)
	}
	r, err := s.agent.editor.RequestPermission(ctx, req)
	failure, _ := errors.AsType[*sdk.RequestError](err)
	switch {
	case failure != nil && failure.Code == codeCancelled, err == nil && r.Outcome.Cancelled != nil:
		return nil, errDismissed
	case failure != nil:
		return nil, errors.New(failure.Message)
	case err != nil:
		return nil, err
	}
	i := slices.IndexFunc(choices, func(c choice) bool { return r.Outcome.Selected != nil && c.OptionId == r.Outcome.Selected.OptionId })
	if i < 0 {
		return nil, errors.New("it is none of the options")
	}
	return choices[i].answer, nil
}

// answerOrDefault decides for a request that brought no answer: a permission is refused, and anything else waits for a message.
func (s *session) answerOrDefault(in *reinsv1.Interaction, picked *reinsv1.Answer, failure error) *reinsv1.Answer {
	if picked != nil {
		return picked
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure != nil {
		s.say(plain.Warning("The editor's answer cannot be used, so nothing is allowed: " + failure.Error()))
	}
	if in.GetPermission() != nil {
		return repl.Permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_DENY)
	}
	if in.GetPlan() != nil {
		s.showWaiting(in)
	}
	return nil
}
