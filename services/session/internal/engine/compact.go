package engine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/media"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/internal/usage"
	"github.com/reins/reins/services/session/internal/model"
	"github.com/reins/reins/services/session/internal/prompt"
)

// minTranscriptBytes is where shortening a transcript that overflows is given up.
const minTranscriptBytes = 2048

// compacting reports whether the turn is one that a human started only to compact.
func (s *session) compacting() bool {
	return s.st.Turn.Started.Origin == reinsv1.TurnOrigin_TURN_ORIGIN_COMPACTION
}

func (a *agent) compactAndGoOn(w *window, overflowed bool) *stop {
	if err := a.compact(w, "", overflowed); err != nil {
		return failed(err)
	}
	return nil
}

// compact replaces the agent's history with a summary and the host's state.
func (a *agent) compact(w *window, instructions string, overflowed bool) error {
	callable, err := a.callable(a.authority(a.id, nil))
	if err != nil {
		return err
	}
	summary, used, err := a.summarize(w, prompt.Summarize(instructions), overflowed)
	if err != nil {
		a.discard(&w.backend, used)
		return fmt.Errorf("the conversation could not be compacted: %w", err)
	}
	briefing, gone := a.briefAfresh(&w.backend, nil)
	if gone != nil {
		return gone
	}
	authority, specs := a.authority(a.id, nil), a.thread().Prompt.Tools
	var surroundings *internalv1.DescribeResponse
	if err := a.outside(func() { surroundings = a.e.describeSurroundings(a.ctx, authority, specs, callable) }); err != nil {
		return err
	}
	// A token is about four bytes, so this is a quarter of the window.
	text := prompt.Compacted{Summary: toolspec.Clip(summary, w.backend.ContextWindow), Request: a.state().Brief}
	header := a.header(a.intakeNow(), callable, a.outputSchema())
	header.Ledger, header.Surroundings = a.thread().Ledger, surroundings
	if a.isRoot() {
		header.Contract = a.st.Settings.Contract
		text.Approved, text.Waiting = a.st.Conversation.ApprovedPlan, a.st.Conversation.Plan.GetPlan()
		if phase := a.st.Goal().GetPhase(); a.st.Turn.KnowsGoal && (phase == goal.Completed || phase == goal.Blocked) {
			header.Goal = a.st.Goal()
			text.Request = strings.Replace(text.Request, prompt.Round(a.st.Turn.Started.Round), prompt.Declared(), 1)
		}
	} else {
		header.Goal = nil
	}
	text.Header = header.String()
	a.record(&reinsv1.Event{
		Kind: &reinsv1.Event_Compacted{Compacted: &reinsv1.Compacted{Summary: text.Summary, Usage: used, Backend: w.backend.Name, Model: w.backend.Model}},
	}, &internalv1.HostData{ModelText: briefing.opening() + text.String(), Parts: w.Carried()})
	a.recordBriefing(a.id, briefing, "")
	return nil
}

// summarize first asks at the end of the window as it is, which the provider has
// cached. If that does not fit, it sends a transcript with its middle cut out,
// halving it until it does.
func (a *agent) summarize(w *window, request string, overflowed bool) (summary string, used *reinsv1.Usage, err error) {
	// A local server would not refuse what is too long, but drop its start.
	if !overflowed && w.Tokens() < w.backend.ContextWindow {
		response, err := a.complete(w.Window, &w.backend, request)
		switch {
		case err == nil && checkSummary(response.Reply) == nil:
			return response.Reply.Text, response.Usage, nil
		case err == nil:
			used = response.Usage
		case !errors.Is(err, model.ErrContextOverflow):
			return "", nil, err
		}
	}
	whole := transcript(w.thread.Items)
	for limit := min(2*w.backend.ContextWindow, len(whole)); ; limit /= 2 {
		short, err := a.e.backends.Open(&w.backend, model.Prefix{Base: w.thread.Prompt.Base, CacheKey: a.st.Conversation.CacheKey})
		if err != nil {
			return "", used, err
		}
		short.Append(&internalv1.Item{Content: &internalv1.Item_UserText{UserText: toolspec.Clip(whole, limit)}})
		response, err := a.complete(short, &w.backend, request)
		switch {
		case errors.Is(err, model.ErrContextOverflow) && limit > minTranscriptBytes:
			continue
		case err != nil:
			return "", used, err
		}
		return response.Reply.Text, usage.Sum(used, response.Usage), checkSummary(response.Reply)
	}
}

func checkSummary(reply *reinsv1.Reply) error {
	switch {
	case reply.FinishReason == reinsv1.FinishReason_FINISH_REASON_REFUSAL:
		return errors.New("the model or its provider declined to write a summary; try another backend, or start a new conversation")
	case strings.TrimSpace(reply.Text) == "":
		return errors.New("the model sent an empty summary; try again, or start a new conversation")
	}
	return nil
}

func transcript(items []*internalv1.Item) string {
	var out strings.Builder
	for _, item := range items {
		for _, part := range item.Parts {
			fmt.Fprintf(&out, "[%s]\n", media.Label(part))
		}
		switch content := item.Content.(type) {
		case *internalv1.Item_UserText:
			fmt.Fprintf(&out, "[user]\n%s\n\n", content.UserText)
		case *internalv1.Item_Reply:
			fmt.Fprintf(&out, "[you]\n%s\n", content.Reply.Text)
			for _, call := range content.Reply.Calls {
				fmt.Fprintf(&out, "%s %s\n", call.Name, call.Arguments)
			}
		case *internalv1.Item_Output:
			fmt.Fprintf(&out, "[result]\n%s\n\n", content.Output.Text)
		}
	}
	return out.String()
}
