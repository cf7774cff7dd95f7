package state

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// HasGrantForOneCall reports whether the human has allowed something for one call.
// Such a grant is reserved for whichever call starts: that call runs alone, and
// the next can have the grant only if this one's verdict shows it unused.
func (s State) HasGrantForOneCall() bool {
	return slices.ContainsFunc(s.Live.HumanGrants, (*reinsv1.HumanGrant).GetOnce)
}

func (s State) startCall(e Entry, started *reinsv1.ToolCall) {
	call := s.Call(e.AgentId, started.Id)
	call.Number, call.EarlierCalls = e.Seq, s.Turn.CallCount
	s.Turn.CallCount++
	s.HasCalled = true
}

func (s State) startCrew(e Entry, crew *reinsv1.CrewStarted) {
	s.Call(crew.ParentAgentId, crew.CallId).CrewId = e.AgentId
	parent := s.Thread(crew.ParentAgentId)
	s.Turn.Agents[e.AgentId] = &internalv1.Agent{
		Id: e.AgentId, Depth: e.Depth, Crew: crew, Grant: e.Host.GetGrant(), Brief: e.Host.GetRequest(),
		Thread: &internalv1.Thread{Prompt: overlay(e.Host.GetPrompt(), parent.Prompt), Instructions: Untold(parent.Instructions)},
	}
	s.tell(e.AgentId, e.Host.GetModelText())
}

func (s State) finishCall(e Entry, finished *reinsv1.ToolFinished) {
	result := finished.Result
	call := s.Call(e.AgentId, finished.CallId)
	call.Parts, call.Output = result.Parts, &internalv1.CallOutput{
		CallId: finished.CallId, Text: result.Output + e.Host.GetModelText(), IsError: result.Status != reinsv1.CallStatus_CALL_STATUS_OK,
	}
	if s.InCommand() {
		// The model made no call, so it is told in other words when the turn ends.
		s.Agent(Root).Calls, s.Turn.CommandResult = nil, result
	}
	s.touchFolders(e)
	s.deliverResults(s.Agent(e.AgentId))
	switch result.Status {
	case reinsv1.CallStatus_CALL_STATUS_UNKNOWN, reinsv1.CallStatus_CALL_STATUS_NOT_STARTED, reinsv1.CallStatus_CALL_STATUS_INTERRUPTED:
		// These may be written by a later owner, whose clock says nothing about the call.
	default:
		s.charge(e, nil)
	}
	s.dropGrants(func(g *reinsv1.HumanGrant) bool {
		used := func(verdict *reinsv1.Verdict) bool { return slices.Contains(verdict.GetUsedGrantIds(), g.Id) }
		return g.Once && (result.Status == reinsv1.CallStatus_CALL_STATUS_UNKNOWN || slices.ContainsFunc(finished.Verdicts, used))
	})
	if finished.RunningJobs != nil {
		s.noteJobs(e, *finished.RunningJobs)
	}
	s.addToFacts(e, result)
}

// deliverResults gives the model its results in the order of its calls, however they finished.
func (s State) deliverResults(agent *internalv1.Agent) {
	for len(agent.Calls) > 0 && agent.Calls[0].Output != nil {
		call, output, parts := agent.Calls[0].Call, agent.Calls[0].Output, agent.Calls[0].Parts
		agent.Calls = agent.Calls[1:]
		s.remember(agent.Id, &internalv1.Item{Content: &internalv1.Item_Output{Output: output}, Parts: parts})
		if output.IsError {
			noteFailure(agent, digest(call.Name, call.Arguments))
		} else {
			s.noteSuccess(agent, call, output, parts)
		}
	}
}

func (s State) noteSuccess(agent *internalv1.Agent, call *reinsv1.ToolCall, output *internalv1.CallOutput, parts []*reinsv1.Part) {
	turn, c, said := s.Turn, s.Conversation, []string{call.Name, call.Arguments, output.Text}
	for _, part := range parts {
		said = append(said, part.Hash)
	}
	answered := digest(said...)
	if add(&turn.Calls, answered) {
		agent.Failures, agent.FailedSteps = nil, 0
	}
	if turn.OnGoal && add(&c.GoalCalls, answered) {
		turn.NewResult = true
		turn.NewCall = add(&c.GoalCalls, digest(call.Name, call.Arguments)) || turn.NewCall
	}
}

func noteFailure(agent *internalv1.Agent, call uint64) {
	put(&agent.Failures, call, agent.Failures[call]+1)
	if !agent.StepFailed {
		agent.StepFailed = true
		agent.FailedSteps++
	}
}

// digest must give the same value in every process, because snapshots hold it.
func digest(parts ...string) uint64 {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(append([]byte(part), 0))
	}
	return binary.LittleEndian.Uint64(hash.Sum(nil))
}

// add puts a digest in a set, and reports whether it is new there.
func add(set *map[uint64]bool, digest uint64) bool {
	known := (*set)[digest]
	put(set, digest, true)
	return !known
}

// put stores into a map field, which is nil after a snapshot if it was empty.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
