package engine

import (
	"errors"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/usage"
	"github.com/reins/reins/services/session/internal/model"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
)

// maxNudges is how often in a row the host asks again for a usable reply.
const maxNudges = 2

// step makes one model request. It returns why the working agent is done, or nil.
func (r *run) step() *stop {
	tenant, backend, err := r.backend()
	if err != nil {
		return failed(err)
	}
	if end := r.checkBounds(tenant); end != nil {
		return end
	}
	if r.st.Origin.Caps.GetMaxCostMicros() != 0 && backend.Prices == (config.Prices{}) {
		return stopped(reinsv1.StopReason_STOP_REASON_BUDGET,
			"the session has a cost cap, but backend %s has no prices to count with; give it prices in the config, or start a session with a token cap", backend.Name)
	}
	if err := r.renarrow(backend); err != nil {
		return failed(err)
	}
	w, err := r.window(backend)
	if err != nil {
		return failed(err)
	}
	switch {
	case r.compacting():
		if err := r.compact(w, r.st.Turn.Started.Input.GetText(), false); err != nil {
			return failed(err)
		}
		return completed()
	case w.nearlyFull():
		return r.compactAndGoOn(w, false)
	case r.deliverSteering():
		return nil
	}

	response, err := r.complete(w.Window, backend, "")
	switch {
	case errors.Is(err, model.ErrContextOverflow) && len(w.thread.Items) > 1:
		return r.compactAndGoOn(w, true)
	case err != nil:
		return failed(err)
	}
	r.emitWith(&reinsv1.Event{
		Depth: uint32(r.st.Depth()),
		Kind: &reinsv1.Event_ModelReplied{ModelReplied: &reinsv1.ModelReplied{
			Reply: response.Reply, Usage: response.Usage, Backend: backend.Name, Model: backend.Model,
		}},
	}, &internalv1.HostData{Replay: response.Replay})
	for _, warning := range response.Warnings {
		r.notice(warning)
	}
	if len(response.Reply.Calls) > 0 {
		return nil
	}
	return r.judgeFinal(response.Reply)
}

// complete sends the window to the model, once all before it is stored.
func (r *run) complete(w *model.Window, backend *config.Backend, summarize string) (response *model.Response, err error) {
	request := model.Request{Summarize: summarize, Position: int(r.st.Conversation.Replies[backend.Name])}
	turnID, depth := r.st.Turn.Id, uint32(r.st.Depth())
	if summarize == "" {
		request.OnDelta = func(delta *reinsv1.Delta) {
			r.hub.publish(r.id, &reinsv1.Event{TurnId: turnID, Depth: depth, Kind: &reinsv1.Event_Delta{Delta: delta}})
		}
	}
	request.OnRetry = func(notice *reinsv1.Notice) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.emit(&reinsv1.Event{Kind: &reinsv1.Event_Notice{Notice: notice}})
		_ = r.flush() // a failure ends the request's context
	}
	var wasted *reinsv1.Usage
	request.OnDiscard = func(used *reinsv1.Usage) { wasted = usage.Sum(wasted, used) }
	if gone := r.outside(func() { response, err = w.Complete(r.ctx, request) }); gone != nil {
		return nil, gone
	}
	r.discard(backend, wasted)
	return response, err
}

// discard charges for replies that came to nothing, if there were any.
func (r *run) discard(backend *config.Backend, used *reinsv1.Usage) {
	if used != nil {
		discarded := &reinsv1.ReplyDiscarded{Usage: used, Backend: backend.Name, Model: backend.Model}
		r.emitWork(&reinsv1.Event{Kind: &reinsv1.Event_ReplyDiscarded{ReplyDiscarded: discarded}})
	}
}

// judgeFinal decides whether a reply with no calls ends the agent's work, or is
// asked for again.
func (r *run) judgeFinal(reply *reinsv1.Reply) *stop {
	switch {
	case reply.FinishReason == reinsv1.FinishReason_FINISH_REASON_REFUSAL:
		return stopped(reinsv1.StopReason_STOP_REASON_REFUSAL, "the model or its provider declined to answer; reword the request")
	case reply.FinishReason == reinsv1.FinishReason_FINISH_REASON_LENGTH:
		return r.nudge(prompt.Cut(), stopped(reinsv1.StopReason_STOP_REASON_OUTPUT_LIMIT,
			"the model's replies keep being cut off; raise the backend's max_output_tokens, or ask for less at once"))
	case state.Blank(reply):
		return r.nudge(prompt.Empty(), stopped(reinsv1.StopReason_STOP_REASON_EMPTY_REPLY,
			"the model sent %d empty replies in a row; send the request again, or try another backend", maxNudges+1))
	}
	if schema := r.outputSchema(); schema != "" {
		if err := matchSchema(schema, unfence(reply.Text)); err != nil {
			return r.nudge(prompt.Mismatch(err), stopped(reinsv1.StopReason_STOP_REASON_SCHEMA_MISMATCH,
				"the final answer does not match the output schema: %v", err))
		}
	}
	return completed()
}

func (r *run) nudge(text string, giveUp *stop) *stop {
	if r.st.Frame().Nudges >= maxNudges {
		return giveUp
	}
	r.emitWork(&reinsv1.Event{Kind: &reinsv1.Event_HostMessage{HostMessage: &reinsv1.HostMessage{Text: text}}})
	return nil
}

// outputSchema binds only the session's own agent.
func (s *session) outputSchema() string {
	if s.st.Depth() > 0 {
		return ""
	}
	return s.st.Turn.Started.Input.GetOutputSchema()
}
