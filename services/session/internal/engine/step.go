package engine

import (
	"errors"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/usage"
	"github.com/reins/reins/services/session/internal/model"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/schema"
	"github.com/reins/reins/services/session/internal/state"
)

// maxNudges is how often in a row the host asks again for a usable reply.
const maxNudges = 2

// step makes one model request. It returns why the agent is done, or nil.
func (a *agent) step() *stop {
	if a.isRoot() && a.jobsInDoubt {
		a.survey(a.ctx, false)
	}
	tenant, backend, err := a.backend()
	if err != nil {
		return failed(err)
	}
	if end := a.checkBounds(tenant); end != nil {
		return end
	}
	if a.st.Origin.Caps.GetMaxCostMicros() != 0 && backend.Prices == (config.Prices{}) {
		return stopped(reinsv1.StopReason_STOP_REASON_BUDGET,
			"the session has a cost cap, but backend %s has no prices to count with; give it prices in the config, or start a session with a token cap", backend.Name)
	}
	if err := a.readDueInstructions(backend); err != nil {
		return failed(err)
	}
	if err := a.renarrow(backend); err != nil {
		return failed(err)
	}
	w, err := a.openWindow(backend)
	if err != nil {
		return failed(err)
	}
	switch {
	case a.compacting():
		if err := a.compact(w, a.st.Turn.Started.Input.GetText(), false); err != nil {
			return failed(err)
		}
		return completed()
	case w.nearlyFull():
		return a.compactAndGoOn(w, false)
	case !a.mayGoOn(), a.isRoot() && a.deliverNews(), !a.isRoot() && a.tellCrewOfJobs():
		return nil
	}

	response, err := a.complete(w.Window, backend, "")
	switch {
	case errors.Is(err, model.ErrContextOverflow) && len(w.thread.Items) > 1:
		return a.compactAndGoOn(w, true)
	case err != nil:
		return failed(err)
	}
	a.record(&reinsv1.Event{
		Kind: &reinsv1.Event_ModelReplied{ModelReplied: &reinsv1.ModelReplied{
			Reply: response.Reply, Usage: response.Usage, Backend: backend.Name, Model: backend.Model,
		}},
	}, &internalv1.HostData{Replay: response.Replay})
	a.readers = nil
	for _, warning := range response.Warnings {
		a.notice(warning)
	}
	if len(response.Reply.Calls) > 0 {
		return nil
	}
	return a.judgeFinal(response.Reply)
}

// deliverNews tells the session's own agent of undos and of jobs that have ended, and gives
// it the input that was meant for its turn. It reports whether there was any.
func (s *session) deliverNews() bool {
	before := s.st.Seq
	if lost := s.st.LostJobs; len(lost)+len(s.st.UntoldJobs) > 0 || s.st.Files.Untold != "" {
		message := &reinsv1.HostMessage{Text: s.st.Files.Untold + prompt.EndedJobs(s.st.UntoldJobs, s.st.Conversation.Checks)}
		if len(lost) > 0 {
			message.Text += prompt.LostJobs(lost)
		}
		s.emitWith(&reinsv1.Event{Kind: &reinsv1.Event_HostMessage{HostMessage: message}}, &internalv1.HostData{TellsLostJobs: true})
	}
	for _, input := range slices.Clone(s.st.Queue) {
		if input.Steer {
			delivered := &reinsv1.InputDelivered{Input: input}
			s.emitWith(&reinsv1.Event{Kind: &reinsv1.Event_InputDelivered{InputDelivered: delivered}}, &internalv1.HostData{ModelText: prompt.Steer()})
		}
	}
	return s.st.Seq > before
}

// tellCrewOfJobs reports whether any job that the crew started has ended.
func (a *agent) tellCrewOfJobs() bool {
	ended := a.st.EndedJobs(a.id)
	if len(ended) > 0 {
		message := &reinsv1.HostMessage{Text: prompt.EndedJobs(ended, a.st.Conversation.Checks)}
		a.record(&reinsv1.Event{Kind: &reinsv1.Event_HostMessage{HostMessage: message}}, &internalv1.HostData{TellsLostJobs: true})
	}
	return len(ended) > 0
}

// complete sends the window to the model, once all before it is stored.
func (a *agent) complete(w *model.Window, backend *config.Backend, summarize string) (response *model.Response, err error) {
	// Crews that ask at the same time must not be given the same place in a script.
	request := model.Request{Summarize: summarize, Position: int(a.st.Conversation.Replies[backend.Name]) + a.asking[backend.Name]}
	a.asking[backend.Name]++
	defer func() { a.asking[backend.Name]-- }()
	if turnID, depth := a.st.Turn.Id, a.state().Depth; summarize == "" {
		request.OnDelta = func(delta *reinsv1.Delta) {
			a.hub.Publish(&reinsv1.Event{TurnId: turnID, AgentId: a.id, Depth: depth, Cause: reinsv1.Cause_CAUSE_MODEL, Kind: &reinsv1.Event_Delta{Delta: delta}})
		}
	}
	request.OnRetry = func(notice *reinsv1.Notice) {
		a.locked(func() { a.emit(&reinsv1.Event{Kind: &reinsv1.Event_Notice{Notice: notice}}) })
	}
	var wasted *reinsv1.Usage
	request.OnDiscard = func(used *reinsv1.Usage) { wasted = usage.Sum(wasted, used) }
	if gone := a.paced(false, func() { response, err = w.Complete(a.ctx, request) }); gone != nil {
		return nil, gone
	}
	a.discard(backend, wasted)
	return response, err
}

// discard charges for replies that came to nothing, if there were any.
func (a *agent) discard(backend *config.Backend, used *reinsv1.Usage) {
	if used != nil {
		discarded := &reinsv1.ReplyDiscarded{Usage: used, Backend: backend.Name, Model: backend.Model}
		a.record(&reinsv1.Event{Kind: &reinsv1.Event_ReplyDiscarded{ReplyDiscarded: discarded}}, nil)
	}
}

// judgeFinal decides whether a reply with no calls ends the agent's work, or is
// asked for again.
func (a *agent) judgeFinal(reply *reinsv1.Reply) *stop {
	switch {
	case reply.FinishReason == reinsv1.FinishReason_FINISH_REASON_REFUSAL:
		return stopped(reinsv1.StopReason_STOP_REASON_REFUSAL, "the model or its provider declined to answer; reword the request")
	case reply.FinishReason == reinsv1.FinishReason_FINISH_REASON_LENGTH:
		return a.nudge(prompt.Cut(), stopped(reinsv1.StopReason_STOP_REASON_OUTPUT_LIMIT,
			"the model's replies keep being cut off; raise the backend's max_output_tokens, or ask for less at once"))
	case state.Blank(reply):
		return a.nudge(prompt.Empty(), stopped(reinsv1.StopReason_STOP_REASON_EMPTY_REPLY,
			"the model sent %d empty replies in a row; send the request again, or try another backend", maxNudges+1))
	}
	if wanted := a.outputSchema(); wanted != "" {
		if err := schema.Match(wanted, schema.Unfence(reply.Text)); err != nil {
			return a.nudge(prompt.Mismatch(err), stopped(reinsv1.StopReason_STOP_REASON_SCHEMA_MISMATCH,
				"the final answer does not match the output schema: %v", err))
		}
	}
	return completed()
}

func (a *agent) nudge(text string, giveUp *stop) *stop {
	if a.state().Nudges >= maxNudges {
		return giveUp
	}
	a.record(&reinsv1.Event{Kind: &reinsv1.Event_HostMessage{HostMessage: &reinsv1.HostMessage{Text: text}}}, nil)
	return nil
}

// outputSchema binds only the session's own agent.
func (a *agent) outputSchema() string {
	if !a.isRoot() {
		return ""
	}
	return a.st.Turn.Started.Input.GetOutputSchema()
}
