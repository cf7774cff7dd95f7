package acp

import (
	"context"
	"errors"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"google.golang.org/protobuf/encoding/protojson"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/names"
)

// resultKey, in the _meta of a prompt's response, has the API's Result.
const resultKey = "reins/result"

// Prompt lasts until the work that the prompt started has ended: a turn, or all the rounds of a Goal.
// The SDK ends ctx at a session/cancel, and at the session's next prompt.
func (a *agent) Prompt(ctx context.Context, req sdk.PromptRequest) (sdk.PromptResponse, error) {
	blocks := a.wire.blocksOf(req)
	s, err := a.session(req.SessionId)
	if err != nil {
		return sdk.PromptResponse{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	select {
	case s.prompting <- struct{}{}:
		defer func() { <-s.prompting }()
	case <-ctx.Done():
		return respond(nil, sdk.StopReasonCancelled), nil
	}
	s.follow()
	s.setPrompt(cancel)
	defer s.setPrompt(nil)
	result, err := s.prompt(ctx, blocks)
	switch {
	case ctx.Err() != nil, errors.Is(err, errDismissed):
		return respond(result, sdk.StopReasonCancelled), nil
	case err != nil:
		return sdk.PromptResponse{}, protocolError(s.id, err)
	}
	reason, ok := stopReason(result)
	if !ok {
		why := render.Clean("the turn stopped (" + names.Of(result.GetStopReason()) + "): " + result.GetDetail())
		return sdk.PromptResponse{}, sdk.NewRequestError(codeInternal, why, errorData{s.id, strings.TrimPrefix(result.GetStopReason().String(), "STOP_REASON_")})
	}
	return respond(result, reason), nil
}

func (s *session) setPrompt(cancel context.CancelFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancelPrompt, s.spoke = cancel, false; s.unstarted != "" {
		s.say(plain.Warning(s.unstarted))
		s.unstarted = ""
	}
}

func respond(result *reinsv1.Result, reason sdk.StopReason) sdk.PromptResponse {
	r := sdk.PromptResponse{StopReason: reason}
	if encoded, err := protojson.Marshal(result); err == nil && result != nil {
		r.Meta = sdk.Meta{resultKey: encoded}
	}
	return r
}

// stopReason is false for a failure, which the protocol has no reason for. The result is nil if no work was started.
func stopReason(r *reinsv1.Result) (sdk.StopReason, bool) {
	switch r.GetOutcome() {
	case reinsv1.Outcome_OUTCOME_CANCELLED:
		return sdk.StopReasonCancelled, true
	case reinsv1.Outcome_OUTCOME_GOAL_STOPPED:
		switch r.GetGoal().GetReason() {
		case goal.MaxTokens:
			return sdk.StopReasonMaxTokens, true
		case goal.MaxRounds, goal.MaxTime, goal.NoProgress:
			return sdk.StopReasonMaxTurnRequests, true
		}
	case reinsv1.Outcome_OUTCOME_FAILED:
		switch r.GetStopReason() {
		case reinsv1.StopReason_STOP_REASON_OUTPUT_LIMIT, reinsv1.StopReason_STOP_REASON_BUDGET:
			return sdk.StopReasonMaxTokens, true
		case reinsv1.StopReason_STOP_REASON_STEP_LIMIT:
			return sdk.StopReasonMaxTurnRequests, true
		case reinsv1.StopReason_STOP_REASON_REFUSAL:
			return sdk.StopReasonRefusal, true
		case reinsv1.StopReason_STOP_REASON_COMMAND_FAILED:
		default:
			return "", false
		}
	}
	return sdk.StopReasonEndTurn, true
}

func (s *session) prompt(ctx context.Context, blocks []sdk.ContentBlock) (*reinsv1.Result, error) {
	typed, err := s.read(ctx, blocks)
	if err != nil || ctx.Err() != nil {
		return nil, err
	}
	reply, cursor, err := s.submit(ctx, typed)
	if err != nil {
		return nil, err
	}
	if reply.Work != nil {
		return s.followToEnd(ctx, *reply.Work)
	}
	return nil, s.reach(ctx, cursor)
}

// startingContext is for a call that starts work. It outlasts the prompt by windDown, because only
// the call's answer names the work that then has to be cancelled.
func (s *session) startingContext(prompt context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(s.life)
	stop := context.AfterFunc(prompt, func() { time.AfterFunc(windDown, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}

// submit acts on a line, and returns the last event that this caused.
func (s *session) submit(ctx context.Context, typed line) (_ repl.Reply, cursor uint64, _ error) {
	ctx, stop := s.startingContext(ctx)
	defer stop()
	// No event is shown until it is known which are the line's own.
	s.mu.Lock()
	defer s.mu.Unlock()
	chat := s.chat(s.pending)
	chat.Given = typed.files
	reply, err := s.act(ctx, chat, typed.text)
	if err != nil {
		return repl.Reply{}, 0, err
	}
	s.say(reply.Text)
	// If this fails, so will the wait that follows.
	if state, err := s.state(ctx); err == nil {
		s.typedUntil = state.GetCursor()
		s.showTitle(state.GetSummary().GetTitle())
	}
	return reply, s.typedUntil, nil
}

func (s *session) act(ctx context.Context, chat repl.Chat, text string) (repl.Reply, error) {
	if repl.IsCommand(text) || repl.IsShell(text) {
		return chat.Submit(ctx, text)
	}
	if s.selected.goalNext && !goal.Open(s.selected.goal) && chat.Pending == nil {
		return chat.SetGoal(ctx, text)
	}
	var (
		reply repl.Reply
		err   error
	)
	if chat.Pending.GetPermission() != nil {
		// Words allow nothing here, since a program may send them blind. The request is put again.
		reply, err = repl.Reply{Work: &repl.Work{}}, chat.Steer(ctx, text)
	} else {
		reply, err = chat.Submit(ctx, text)
	}
	if err == nil && s.selected.goalNext && goal.Open(s.selected.goal) {
		resumed, err := chat.ResumeGoal(ctx)
		if err == nil {
			return resumed, nil
		}
		s.say(plain.Warning("The Goal was not resumed: " + err.Error()))
	}
	return reply, err
}

// followToEnd follows work to its end, and asks the human whatever it waits for.
func (s *session) followToEnd(ctx context.Context, work repl.Work) (*reinsv1.Result, error) {
	for {
		result, err := s.result(ctx, work)
		if ctx.Err() != nil {
			return s.cancel(work, false), nil
		}
		// A command of the human's own leaves a plan waiting as it was.
		pending := result.GetPending()
		if err != nil || pending == nil || result.GetCommandResult() != nil {
			return result, err
		}
		next, err := s.ask(ctx, pending)
		switch {
		case ctx.Err() != nil, errors.Is(err, errDismissed):
			if next != nil && pending.GetPlan() != nil {
				work = *next
			}
			return s.cancel(work, next == nil), errDismissed
		case err != nil || next == nil:
			return result, err
		case pending.GetPlan() != nil:
			work = *next
		}
	}
}

// result waits until the work has one, and the editor has been shown all that led to it.
func (s *session) result(ctx context.Context, work repl.Work) (*reinsv1.Result, error) {
	s.mu.Lock()
	request := work.Watch(string(s.id), max(s.cursor, s.typedUntil))
	s.mu.Unlock()
	for e, err := range s.agent.Client.Watch(ctx, request) {
		if err != nil {
			return nil, err
		}
		if result := e.GetResult(); result != nil {
			return result, s.reach(ctx, result.GetCursor())
		}
	}
	return nil, errors.New("the server ended the stream without a result; /status shows where the session stands")
}

// cancel ends a prompt's work, and returns its result if that comes soon. An editor that has gone
// cancels only what would end with this process anyway: a server works on, and what waits stays.
func (s *session) cancel(work repl.Work, waiting bool) *reinsv1.Result {
	over := s.life.Err() != nil
	if over && (waiting || !s.agent.InProcess || s.agent.life.Err() == nil) {
		return nil
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(s.life), windDown)
	defer stop()
	if !s.cancelInput(ctx, work.InputID) || over {
		return nil
	}
	result, _ := s.result(ctx, work)
	return result
}

// cancelInput tells the human if the work may go on, as the protocol has no error for a cancel.
func (s *session) cancelInput(ctx context.Context, id string) (stored bool) {
	reply, err := s.chat(nil).CancelInput(ctx, id)
	if err != nil {
		reply.Text = plain.Failure("The turn could not be cancelled: " + err.Error())
	}
	if reply.Text != "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.say(reply.Text)
	}
	return err == nil
}

// Cancel is for work that the editor only watches. The SDK has already told any prompt.
func (a *agent) Cancel(ctx context.Context, req sdk.CancelNotification) error {
	if s, _ := a.session(req.SessionId); s != nil && len(s.prompting) == 0 {
		s.cancelWatched(ctx)
	}
	return nil
}

func (s *session) cancelWatched(ctx context.Context) {
	ctx, stop := context.WithTimeout(ctx, windDown)
	defer stop()
	if state, _ := s.state(ctx); repl.Working(state) {
		s.cancelInput(ctx, "")
	}
}

// interrupt does what session/cancel does, and returns when any prompt has ended.
func (s *session) interrupt(ctx context.Context) {
	s.mu.Lock()
	cancel := s.cancelPrompt
	s.mu.Unlock()
	if cancel == nil {
		s.cancelWatched(ctx)
		return
	}
	cancel()
	select {
	case s.prompting <- struct{}{}:
		<-s.prompting
	case <-ctx.Done():
	}
}
