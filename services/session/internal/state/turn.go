package state

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/usage"
)

// applyToTurn folds in the events that a turn's own work produces.
func (s State) applyToTurn(e Entry) {
	switch kind := e.Kind.(type) {
	case *reinsv1.Event_TurnStarted:
		s.startTurn(e, kind.TurnStarted)
	case *reinsv1.Event_TurnEnded:
		s.endTurn(e, kind.TurnEnded)
	case *reinsv1.Event_PromptChanged:
		s.changePrompt(e)
	case *reinsv1.Event_ModelReplied:
		s.reply(e, kind.ModelReplied)
	case *reinsv1.Event_ReplyDiscarded:
		s.charge(e, kind.ReplyDiscarded.Usage)
	case *reinsv1.Event_HostMessage:
		s.Frame().Nudges++
		s.tell(kind.HostMessage.Text)
	case *reinsv1.Event_ToolStarted:
		s.Frame().CallStarted = true
		s.Turn.CallCount++
	case *reinsv1.Event_ToolFinished:
		s.finishCall(e, kind.ToolFinished)
	case *reinsv1.Event_Compacted:
		s.charge(e, kind.Compacted.Usage)
		s.replaceThread(s.Thread().Prompt, nil)
		s.tell(e.Host.GetModelText())
		if s.Depth() == 0 {
			s.Conversation.ContextTokens = estimateTokens(s.Thread())
		}
	case *reinsv1.Event_CrewStarted:
		s.Turn.Frames = append(s.Turn.Frames, &internalv1.Frame{
			Grant:  e.Host.GetGrant(),
			Thread: &internalv1.Thread{Prompt: overlay(e.Host.GetPrompt(), s.Thread().Prompt)},
			Crew:   kind.CrewStarted,
			Brief:  e.Host.GetRequest(),
			Tally:  &internalv1.Tally{},
		})
		s.tell(e.Host.GetModelText())
	case *reinsv1.Event_CrewEnded:
		s.Turn.Frames = s.Turn.Frames[:s.Depth()]
	}
}

func (s State) startTurn(e Entry, started *reinsv1.TurnStarted) {
	c := s.Conversation
	s.dequeue(started.Input)
	s.Turn = &internalv1.TurnState{
		Id:        e.TurnId,
		Started:   started,
		Frames:    []*internalv1.Frame{{Grant: e.Host.GetGrant(), Tally: &internalv1.Tally{}}},
		Clock:     e.Time,
		OnGoal:    goal.Runnable(c.Goal),
		KnowsGoal: goal.Open(c.Goal),
	}
	c.OnGoal = s.Turn.OnGoal
	if started.Origin == reinsv1.TurnOrigin_TURN_ORIGIN_COMPACTION {
		return
	}
	s.Frame().Brief = e.Host.GetRequest() + started.Input.GetText()
	c.ContractChanged = false
	if started.UsedPick {
		c.PickedStyle = reinsv1.Mode_MODE_UNSPECIFIED
	}
	if s.InRound() {
		c.Goal = goal.Spend(c.Goal, 1, nil, 0)
	}
	s.tell(e.Host.GetModelText() + started.Input.GetText())
}

func (s State) endTurn(e Entry, ended *reinsv1.TurnEnded) {
	// An interrupted turn may be ended long after its last sign of life.
	if ended.StopReason != reinsv1.StopReason_STOP_REASON_INTERRUPTED {
		s.charge(e, nil)
	}
	turn, c := s.Turn, s.Conversation
	if turn.OnGoal {
		c.Goal = goal.EndTurn(c.Goal, s.InRound(), turn.Progressed)
	}
	s.Turn, c.LastTurn = nil, ended
	s.dropGrants((*reinsv1.HumanGrant).GetOnce)
	if turn.LeavePlanPhase {
		s.changeLive(func(live *internalv1.LiveControls) { live.PlanPhase = false })
	}
}

// charge adds a request's usage, and the time since the last charge, to
// everything that has a budget.
func (s State) charge(e Entry, used *reinsv1.Usage) {
	turn := s.Turn
	elapsed := max(e.Time.AsTime().Sub(turn.Clock.AsTime()), 0)
	turn.Clock, turn.Elapsed = e.Time, durationpb.New(turn.Elapsed.AsDuration()+elapsed)
	if turn.OnGoal {
		s.Conversation.Goal = goal.Spend(s.Goal(), 0, used, elapsed)
	}
	if used == nil {
		return
	}
	s.Usage = usage.Sum(s.Usage, used)
	for _, frame := range turn.Frames {
		frame.Usage = usage.Sum(frame.Usage, used)
	}
}

func (s State) tell(text string) {
	s.remember(&internalv1.Item{Content: &internalv1.Item_UserText{UserText: text}})
}

func (s State) remember(item *internalv1.Item) {
	thread := s.Thread()
	thread.Items = append(thread.Items, item)
}

func (s State) replaceThread(prompt *internalv1.Prompt, items []*internalv1.Item) {
	next := &internalv1.Thread{Prompt: prompt, Items: items, Ledger: s.Thread().Ledger}
	if s.Depth() == 0 {
		s.Conversation.Thread = next
	} else {
		s.Frame().Thread = next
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

// estimateTokens stands in for the provider's count until the next reply.
func estimateTokens(thread *internalv1.Thread) uint64 {
	const bytesPerToken = 4
	// The guidance is stored twice, and sent once as part of the base.
	return uint64(proto.Size(thread)-len(thread.Prompt.GetGuidance())) / bytesPerToken
}

func (s State) changePrompt(e Entry) {
	old := s.Thread()
	items := make([]*internalv1.Item, len(old.Items))
	for i, item := range old.Items {
		items[i] = &internalv1.Item{Content: item.Content, Replay: item.Replay, BeforeBreak: true}
	}
	s.replaceThread(overlay(e.Host.GetPrompt(), old.Prompt), items)
	if s.Conversation.CacheKey == "" {
		s.Conversation.CacheKey = e.TurnId
	}
}

func (s State) reply(e Entry, replied *reinsv1.ModelReplied) {
	s.charge(e, replied.Usage)
	s.Turn.Steps++
	c, frame, reply := s.Conversation, s.Frame(), replied.Reply
	put(&c.Replies, replied.Backend, c.Replies[replied.Backend]+1)
	if s.Depth() == 0 {
		c.ContextTokens = usage.Tokens(replied.Usage)
	}
	frame.FinalText, frame.Calls, frame.StepFailed = reply.GetText(), reply.GetCalls(), false
	if len(frame.Calls) > 0 {
		frame.Nudges = 0
	}
	if !Blank(reply) {
		s.remember(&internalv1.Item{Content: &internalv1.Item_Reply{Reply: reply}, Replay: e.Host.GetReplay()})
	}
}

func (s State) finishCall(e Entry, finished *reinsv1.ToolFinished) {
	frame, result := s.Frame(), finished.Result
	call := frame.Calls[0]
	frame.Calls, frame.CallStarted = frame.Calls[1:], false
	ok := result.Status == reinsv1.CallStatus_CALL_STATUS_OK
	s.remember(&internalv1.Item{Content: &internalv1.Item_Output{
		Output: &internalv1.CallOutput{CallId: call.Id, Text: result.Output, IsError: !ok},
	}})
	switch result.Status {
	case reinsv1.CallStatus_CALL_STATUS_UNKNOWN, reinsv1.CallStatus_CALL_STATUS_NOT_STARTED, reinsv1.CallStatus_CALL_STATUS_INTERRUPTED:
		// These may be written by a later owner, whose clock says nothing about the call.
	default:
		s.charge(e, nil)
	}
	if ok {
		s.noteSuccess(digest(call.Name, call.Arguments, result.Output))
	} else {
		s.noteFailure(digest(call.Name, call.Arguments))
	}
	for _, verdict := range finished.Verdicts {
		s.dropGrants(func(g *reinsv1.HumanGrant) bool { return g.Once && slices.Contains(verdict.UsedGrantIds, g.Id) })
	}
	if finished.RunningJobs != nil {
		s.RunningJobs = *finished.RunningJobs
	}
	s.record(result)
}

func (s State) noteSuccess(call uint64) {
	turn, frame, c := s.Turn, s.Frame(), s.Conversation
	if !turn.Calls[call] {
		put(&turn.Calls, call, true)
		frame.Failures, frame.FailedSteps = nil, 0
	}
	if turn.OnGoal && !c.GoalCalls[call] {
		put(&c.GoalCalls, call, true)
		turn.Progressed = true
	}
}

func (s State) noteFailure(call uint64) {
	frame := s.Frame()
	put(&frame.Failures, call, frame.Failures[call]+1)
	if !frame.StepFailed {
		frame.StepFailed = true
		frame.FailedSteps++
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

// put stores into a map field, which is nil after a snapshot if it was empty.
func put[K comparable, V bool | uint32 | reinsv1.ChangeKind](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
