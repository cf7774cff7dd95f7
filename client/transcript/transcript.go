// Package transcript folds a session's events into what a reader sees: messages,
// replies, calls with their output and crews, interactions, notices and facts.
//
// The fold does no I/O and reads no clock. It may start anywhere in the log, an
// event that it has seen changes nothing, and a replay of the stored events gives
// the same entries as watching live did.
//
//	fold := transcript.New()
//	for event, err := range c.Watch(ctx, request) {
//		...
//		for _, change := range fold.Apply(event) {
//			// Draw change.Entry, or all of fold.Transcript().
//		}
//	}
package transcript

import (
	"strconv"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Kind is what happened to an entry.
type Kind int

const (
	// Added is a new entry. A call or an interaction whose start was not seen is added complete.
	Added Kind = iota + 1
	// Printed is more live output of a call.
	Printed
	// CrewStarted gives a call its crew.
	CrewStarted
	// CrewEnded ends a call's crew. The call's result follows.
	CrewEnded
	// Finished gives a call its result.
	Finished
	// Closed answers or withdraws an interaction.
	Closed
)

// Change tells a reader who prints as things happen what an event did.
type Change struct {
	Kind  Kind
	Entry *reinsv1.Entry
	// Parent is the call whose crew the entry belongs to, or nil for the session's own agent.
	Parent *reinsv1.Entry
}

// Fold keeps one session's transcript. It is not safe for concurrent use.
type Fold struct {
	transcript *reinsv1.Transcript
	// agents are those at work, by id. The session's own is always there, as "".
	agents map[string]*agent
	// waiting are the interactions that are still open, by id.
	waiting map[string]Change
	// inferred is set if the last stored event ended a crew that began before the first event.
	// It is the call that was inferred for that crew, to which the next result belongs.
	inferred *Change
	changes  []Change
}

// agent is a thread, and what is needed to add to it.
type agent struct {
	*reinsv1.Thread
	// caller is the call that started it. Its Entry is nil for the session's own agent.
	caller Change
	// asked are the calls of its last reply, and running those that have no result yet.
	asked           []*reinsv1.ToolCall
	running         map[string]*reinsv1.Entry
	text, reasoning strings.Builder
}

func newAgent(caller Change) *agent {
	return &agent{Thread: &reinsv1.Thread{}, caller: caller, running: map[string]*reinsv1.Entry{}}
}

// New returns an empty Fold.
func New() *Fold {
	own := newAgent(Change{})
	return &Fold{transcript: &reinsv1.Transcript{Thread: own.Thread}, agents: map[string]*agent{"": own}, waiting: map[string]Change{}}
}

// Transcript returns the transcript, which later events go on changing. It shares
// parts of the events, and neither may be modified.
func (f *Fold) Transcript() *reinsv1.Transcript { return f.transcript }

// Forget drops the entries so far, for a reader who has printed them. Changes to them are still reported.
func (f *Fold) Forget() { f.transcript.Thread.Entries = nil }

// Apply takes in the next event, and returns what it did to the entries. A delta changes only a thread's draft.
func (f *Fold) Apply(e *reinsv1.Event) []Change {
	f.changes = nil
	switch {
	case e.GetSeq() == 0:
		f.applyLive(e)
	case e.GetSeq() > f.transcript.GetCursor():
		f.transcript.Cursor = e.GetSeq()
		f.applyStored(e)
	}
	return f.changes
}

// applyLive infers nothing about an unknown agent or call, since a replay could not do the same.
func (f *Fold) applyLive(e *reinsv1.Event) {
	a := f.agents[e.GetAgentId()]
	if a == nil {
		return
	}
	if delta := e.GetDelta(); delta != nil {
		a.write(delta)
	} else if piece := e.GetCommandOutput(); piece != nil {
		if call := a.running[piece.GetCallId()]; call != nil && addOutput(call.GetCall(), piece) {
			f.changes = append(f.changes, Change{Printed, call, a.caller.Entry})
		}
	}
}

func (f *Fold) applyStored(e *reinsv1.Event) {
	inferred := f.inferred
	f.inferred = nil
	if started := e.GetCrewStarted(); started != nil {
		f.startCrew(e, started)
		return
	}
	a, t := f.agent(e, e.GetAgentId(), e.GetDepth()), f.transcript
	switch kind := e.GetKind().(type) {
	case *reinsv1.Event_TurnStarted:
		f.addMessage(a, e, kind.TurnStarted.GetInput())
		f.add(a, e, &reinsv1.Entry{Kind: &reinsv1.Entry_TurnStarted{TurnStarted: kind.TurnStarted}})
		t.HandedOver = false
	case *reinsv1.Event_InputDelivered:
		f.addMessage(a, e, kind.InputDelivered.GetInput())
	case *reinsv1.Event_ModelReplied:
		f.addReply(a, e, kind.ModelReplied.GetReply())
	case *reinsv1.Event_HostMessage:
		a.Answered = false
	case *reinsv1.Event_ToolStarted:
		f.startCall(a, e, kind.ToolStarted.GetCall())
	case *reinsv1.Event_ToolFinished:
		f.finishCall(a, e, kind.ToolFinished, inferred)
	case *reinsv1.Event_CrewEnded:
		f.endCrew(a, e, kind.CrewEnded)
	case *reinsv1.Event_InteractionRaised:
		raised := &reinsv1.InteractionEntry{Interaction: kind.InteractionRaised.GetInteraction(), Verdict: kind.InteractionRaised.GetVerdict()}
		f.waiting[raised.GetInteraction().GetId()] = f.add(a, e, &reinsv1.Entry{Kind: &reinsv1.Entry_Interaction{Interaction: raised}})
	case *reinsv1.Event_InteractionClosed:
		f.closeInteraction(a, e, kind.InteractionClosed)
	case *reinsv1.Event_LedgerChanged:
		f.add(a, e, &reinsv1.Entry{Kind: &reinsv1.Entry_Ledger{Ledger: kind.LedgerChanged}})
	case *reinsv1.Event_GoalChanged:
		f.add(a, e, &reinsv1.Entry{Kind: &reinsv1.Entry_Goal{Goal: kind.GoalChanged}})
	case *reinsv1.Event_Notice:
		if at := kind.Notice.GetRetryAt(); at != nil {
			a.RetryAt = at
		}
		f.add(a, e, &reinsv1.Entry{Kind: &reinsv1.Entry_Notice{Notice: kind.Notice}})
	case *reinsv1.Event_TurnEnded:
		f.add(a, e, &reinsv1.Entry{Kind: &reinsv1.Entry_TurnEnded{TurnEnded: kind.TurnEnded}})
		f.endTurn()
	case *reinsv1.Event_StopRequested:
		// The end of a turn, and the results of its calls, tell of any other stop.
		if kind.StopRequested.GetStopReason() != reinsv1.StopReason_STOP_REASON_UNSPECIFIED {
			t.Stopping = true
		} else if kind.StopRequested.GetJobs() {
			f.addNote(a, e)
		}
	case *reinsv1.Event_HandedOver, *reinsv1.Event_TakenOver:
		f.endRequests()
		t.HandedOver = e.GetHandedOver() != nil
		f.addNote(a, e)
	case *reinsv1.Event_InstructionsRead:
		if len(kind.InstructionsRead.GetPaths()) > 0 && e.GetDepth() == 0 {
			f.addNote(a, e)
		}
	case *reinsv1.Event_Compacted:
		a.endRequest()
		a.Answered = false
		f.addNote(a, e)
	case *reinsv1.Event_ControlsChanged, *reinsv1.Event_SettingsChanged, *reinsv1.Event_ConversationStarted,
		*reinsv1.Event_SessionForked, *reinsv1.Event_InputReturned, *reinsv1.Event_FilesRestored:
		f.addNote(a, e)
	}
}

// add completes an entry from its event. The entry's Id, if it has one, is a suffix.
func (f *Fold) add(a *agent, e *reinsv1.Event, entry *reinsv1.Entry) Change {
	entry.Id = strconv.FormatUint(e.GetSeq(), 10) + entry.GetId()
	entry.Time, entry.TurnId, entry.Actor = e.GetTime(), e.GetTurnId(), e.GetActor()
	if caller := a.caller.Entry; caller != nil {
		entry.Depth = caller.GetDepth() + 1
	}
	a.Entries = append(a.Entries, entry)
	change := Change{Added, entry, a.caller.Entry}
	f.changes = append(f.changes, change)
	return change
}

func (f *Fold) report(kind Kind, of Change) {
	f.changes = append(f.changes, Change{kind, of.Entry, of.Parent})
}

func (f *Fold) addNote(a *agent, e *reinsv1.Event) {
	f.add(a, e, &reinsv1.Entry{Kind: &reinsv1.Entry_Note{Note: e}})
}

func (f *Fold) addMessage(a *agent, e *reinsv1.Event, input *reinsv1.Input) {
	if input.GetCommand() == nil && (input.GetText() != "" || len(input.GetParts()) > 0) {
		f.add(a, e, &reinsv1.Entry{Id: ".input", Kind: &reinsv1.Entry_Message{Message: input}})
	}
}

func (f *Fold) addReply(a *agent, e *reinsv1.Event, reply *reinsv1.Reply) {
	a.endRequest()
	a.asked, a.Answered = reply.GetCalls(), len(reply.GetCalls()) == 0
	if reply.GetText() != "" || reply.GetReasoning() != "" {
		f.add(a, e, &reinsv1.Entry{Kind: &reinsv1.Entry_Reply{Reply: &reinsv1.Reply{Text: reply.GetText(), Reasoning: reply.GetReasoning()}}})
	}
}

func (f *Fold) closeInteraction(a *agent, e *reinsv1.Event, closed *reinsv1.InteractionClosed) {
	id := closed.GetInteractionId()
	raised, seen := f.waiting[id]
	if delete(f.waiting, id); seen {
		f.report(Closed, raised)
	} else {
		unseen := &reinsv1.InteractionEntry{Interaction: &reinsv1.Interaction{Id: id}}
		raised = f.add(a, e, &reinsv1.Entry{Kind: &reinsv1.Entry_Interaction{Interaction: unseen}})
	}
	raised.Entry.GetInteraction().Closed, raised.Entry.GetInteraction().ClosedBy = closed, e.GetActor()
}

func (f *Fold) endTurn() {
	f.endRequests()
	own := f.agents[""]
	own.asked = nil
	clear(own.running)
	f.agents = map[string]*agent{"": own}
	f.transcript.Stopping, f.transcript.HandedOver = false, false
}

func (f *Fold) endRequests() {
	for _, a := range f.agents {
		a.endRequest()
	}
}

// endRequest drops what was known of the agent's model request.
func (a *agent) endRequest() {
	a.text.Reset()
	a.reasoning.Reset()
	a.Draft, a.RetryAt = nil, nil
}

func (a *agent) write(delta *reinsv1.Delta) {
	if a.RetryAt = nil; delta.GetRestart() {
		a.endRequest()
	}
	if delta.GetText() != "" || delta.GetReasoning() != "" {
		a.text.WriteString(delta.GetText())
		a.reasoning.WriteString(delta.GetReasoning())
		a.Draft = &reinsv1.Reply{Text: a.text.String(), Reasoning: a.reasoning.String()}
	}
}
