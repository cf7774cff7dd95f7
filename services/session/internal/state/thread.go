package state

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/usage"
)

// tell adds the user's or the host's words to an agent's history.
func (s State) tell(agent, text string, parts ...*reinsv1.Part) {
	s.remember(agent, &internalv1.Item{Content: &internalv1.Item_UserText{UserText: text}, Parts: parts})
}

func (s State) remember(agent string, item *internalv1.Item) {
	thread := s.Thread(agent)
	thread.Items = append(thread.Items, item)
}

func (s State) hostMessage(e Entry, text string) {
	switch s.tell(e.AgentId, text); {
	case !e.Host.GetTellsLostJobs():
		s.Agent(e.AgentId).Nudges++
	case e.AgentId == Root:
		s.LostJobs, s.UntoldJobs, s.Files.Untold = nil, nil, ""
	default:
		s.UntoldJobs = slices.DeleteFunc(s.UntoldJobs, func(job *internalv1.Job) bool { return s.isNewsFor(e.AgentId, job) })
	}
}

func (s State) reply(e Entry, replied *reinsv1.ModelReplied) {
	s.charge(e, replied.Usage)
	s.Turn.Steps++
	c, agent, reply := s.Conversation, s.Agent(e.AgentId), replied.Reply
	put(&c.Replies, replied.Backend, c.Replies[replied.Backend]+1)
	if e.AgentId == Root {
		c.ContextTokens = usage.Tokens(replied.Usage)
	}
	agent.FinalText, agent.StepFailed = reply.GetText(), false
	for _, call := range reply.GetCalls() {
		agent.Calls, agent.Nudges = append(agent.Calls, &internalv1.Call{Call: call}), 0
	}
	if !Blank(reply) {
		s.remember(e.AgentId, &internalv1.Item{Content: &internalv1.Item_Reply{Reply: reply}, Replay: e.Host.GetReplay()})
	}
}

func (s State) compact(e Entry, compacted *reinsv1.Compacted) {
	s.charge(e, compacted.Usage)
	s.replaceThread(e.AgentId, s.Thread(e.AgentId).Prompt, nil)
	s.Thread(e.AgentId).Instructions = Untold(s.Thread(e.AgentId).Instructions)
	s.tell(e.AgentId, e.Host.GetModelText(), e.Host.GetParts()...)
	if e.AgentId == Root {
		s.Conversation.ContextTokens = estimateTokens(s.Thread(Root))
	}
}

// estimateTokens stands in for the provider's count until the next reply.
func estimateTokens(thread *internalv1.Thread) uint64 {
	const bytesPerToken = 4
	// The guidance is stored twice, and sent once as part of the base.
	return uint64(proto.Size(thread)-len(thread.Prompt.GetGuidance())) / bytesPerToken
}

func (s State) changePrompt(e Entry) {
	old := s.Thread(e.AgentId)
	items := make([]*internalv1.Item, len(old.Items))
	for i, item := range old.Items {
		items[i] = &internalv1.Item{Content: item.Content, Replay: item.Replay, Parts: item.Parts, BeforeBreak: true}
	}
	s.replaceThread(e.AgentId, overlay(e.Host.GetPrompt(), old.Prompt), items)
	if s.Conversation.CacheKey == "" {
		s.Conversation.CacheKey = e.TurnId
	}
}

func (s State) replaceThread(agent string, prompt *internalv1.Prompt, items []*internalv1.Item) {
	next := &internalv1.Thread{Prompt: prompt, Items: items, Ledger: s.Thread(agent).Ledger, Instructions: s.Thread(agent).Instructions}
	if agent == Root {
		s.Conversation.Thread = next
	} else {
		s.Agent(agent).Thread = next
	}
}

// overlay takes from the old prompt the frozen parts, if a change leaves them out.
func overlay(change, old *internalv1.Prompt) *internalv1.Prompt {
	if change.GetBase() != "" {
		return change
	}
	return &internalv1.Prompt{
		Base: old.GetBase(), Tools: old.GetTools(), Guidance: old.GetGuidance(),
		Ephemeral: change.GetEphemeral(), Offered: change.GetOffered(), Persona: change.GetPersona(), Backend: change.GetBackend(),
	}
}
