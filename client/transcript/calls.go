package transcript

import (
	"slices"
	"strings"
	"unicode/utf8"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// maxLiveBytes is how much of a running command's output is kept.
const maxLiveBytes = 32 << 10

func (f *Fold) addCall(a *agent, e *reinsv1.Event, suffix string, call *reinsv1.ToolCall) Change {
	entry := &reinsv1.CallEntry{Call: call}
	entry.Subject, entry.Locations = describe(call)
	return f.add(a, e, &reinsv1.Entry{Id: suffix, Kind: &reinsv1.Entry_Call{Call: entry}})
}

func (f *Fold) startCall(a *agent, e *reinsv1.Event, call *reinsv1.ToolCall) {
	if a.running[call.GetId()] == nil {
		entry := f.addCall(a, e, "", call).Entry
		entry.GetCall().ByClient = e.GetCause() == reinsv1.Cause_CAUSE_HUMAN
		a.running[call.GetId()] = entry
	}
}

// askedFor returns a call of the agent's last reply, or what little else is known of it.
func (a *agent) askedFor(id, tool string) *reinsv1.ToolCall {
	if i := slices.IndexFunc(a.asked, func(c *reinsv1.ToolCall) bool { return c.GetId() == id }); i >= 0 {
		return a.asked[i]
	}
	return &reinsv1.ToolCall{Id: id, Name: tool}
}

func (f *Fold) finishCall(a *agent, e *reinsv1.Event, finished *reinsv1.ToolFinished, inferred *Change) {
	id := finished.GetCallId()
	of := Change{Entry: a.running[id], Parent: a.caller.Entry}
	switch delete(a.running, id); {
	case of.Entry != nil:
		f.report(Finished, of)
	case inferred != nil:
		of = *inferred
		of.Entry.GetCall().Call = &reinsv1.ToolCall{Id: id, Name: finished.GetTool()}
		f.report(Finished, of)
	default: // It never ran, or began before the first event.
		of = f.addCall(a, e, "", a.askedFor(id, finished.GetTool()))
	}
	call := of.Entry.GetCall()
	call.Result, call.Verdicts, call.ByClient, call.Live = finished.GetResult(), finished.GetVerdicts(), finished.GetByClient(), nil
	listed := map[string]bool{}
	for _, location := range call.GetLocations() {
		listed[location.GetPath()] = true
	}
	for _, change := range finished.GetResult().GetChanges() {
		if path := change.GetPath(); !listed[path] {
			call.Locations, listed[path] = append(call.Locations, &reinsv1.Location{Path: path}), true
		}
	}
}

// addOutput reports whether the piece was new.
func addOutput(call *reinsv1.CallEntry, piece *reinsv1.CommandOutput) bool {
	had := call.GetLive()
	if piece.GetNextOffset() <= had.GetNextOffset() {
		return false
	}
	live := &reinsv1.LiveOutput{Text: piece.GetText(), NextOffset: piece.GetNextOffset(), Skipped: piece.GetOffset() > 0}
	if piece.GetOffset() == had.GetNextOffset() {
		live.Text, live.Skipped = had.GetText()+piece.GetText(), had.GetSkipped()
	}
	if cut := len(live.Text) - maxLiveBytes; cut > 0 {
		for cut < len(live.Text) && !utf8.RuneStart(live.Text[cut]) {
			cut++
		}
		live.Text, live.Skipped = strings.Clone(live.Text[cut:]), true
	}
	call.Live = live
	return true
}

// agent returns the agent with an id. For a crew that began before the first event it
// infers a call of the session's own agent, so that the crew's work is still kept together.
func (f *Fold) agent(e *reinsv1.Event, id string, depth uint32) *agent {
	if a := f.agents[id]; a != nil {
		return a
	}
	caller := f.addCall(f.agents[""], e, ".crew", &reinsv1.ToolCall{Name: "crew"})
	caller.Entry.Depth = max(depth, 1) - 1
	return f.addCrew(id, caller, nil)
}

func (f *Fold) startCrew(e *reinsv1.Event, started *reinsv1.CrewStarted) {
	parent, id := f.agent(e, started.GetParentAgentId(), max(e.GetDepth(), 1)-1), started.GetCallId()
	if parent.running[id] == nil {
		parent.running[id] = f.addCall(parent, e, "", parent.askedFor(id, "crew")).Entry
	}
	f.addCrew(e.GetAgentId(), Change{Entry: parent.running[id], Parent: parent.caller.Entry}, started)
}

// addCrew gives a call its crew. started is nil for a crew that began before the first event.
func (f *Fold) addCrew(id string, caller Change, started *reinsv1.CrewStarted) *agent {
	crew := newAgent(caller)
	caller.Entry.GetCall().Crew = &reinsv1.CrewEntry{Started: started, Thread: crew.Thread}
	if id != "" { // Nothing displaces the session's own agent.
		f.agents[id] = crew
	}
	f.report(CrewStarted, caller)
	return crew
}

func (f *Fold) endCrew(a *agent, e *reinsv1.Event, ended *reinsv1.CrewEnded) {
	crew := a.caller.Entry.GetCall().GetCrew()
	if crew == nil {
		return
	}
	a.endRequest()
	if crew.Ended = ended; crew.GetStarted() == nil {
		f.inferred = &a.caller
	}
	delete(f.agents, e.GetAgentId())
	f.report(CrewEnded, a.caller)
}
