package render

import (
	"slices"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Order rearranges a session's events so that calls which ran side by side read as
// if they had run in turn: each call, then its crew's work, then its result. An
// agent's first open call is shown as it happens, and the others wait for it.
// The zero Order is ready, and may start anywhere in a log.
type Order struct {
	agents map[string]*agent
	// ended is the call of the crew that the last event ended.
	ended *call
	// answered says that the last event closed an interaction.
	answered bool
}

type agent struct {
	// caller started it, and is nil for the session's own agent.
	caller *call
	// asked are the calls of its last reply, and open those that have started and
	// whose results have not been let through.
	asked []*reinsv1.ToolCall
	open  []*call
	// heading is the call that a result would now stand under.
	heading *call
	// thinking is set while it reasons, and reported once it has given its report.
	thinking, reported bool
}

type call struct {
	by      *agent
	started *reinsv1.Event
	crew    *agent
	// held is what will be shown once the calls before it have finished.
	held []entry
	// beside is set if it was open together with another call of its agent.
	beside, finished bool
}

// entry is an event and, for a start or a result, its call.
type entry struct {
	*reinsv1.Event
	of *call
}

// Add takes the session's next event, and returns those that can be shown now. It
// repeats or makes up a tool_started event where a result would lack its call,
// and leaves deltas out.
func (o *Order) Add(e *reinsv1.Event) []*reinsv1.Event {
	var ready []entry
	switch root := o.root(); {
	case e.GetDelta() != nil:
		if a := o.agents[e.GetAgentId()]; a != nil {
			a.thinking = e.GetDelta().GetReasoning() != ""
		}
		return nil
	case e.GetTurnEnded() != nil, e.GetInteractionRaised() != nil, e.GetResult() != nil:
		ready = root.release()
	}
	shown := o.headed(append(ready, o.route(e)...))
	if e.GetTurnEnded() != nil {
		*o = Order{}
	}
	return shown
}

// Flush returns all that is held back, for a reader who stops before the turn ends.
func (o *Order) Flush() []*reinsv1.Event { return o.headed(o.root().release()) }

func (o *Order) route(e *reinsv1.Event) []entry {
	ended, answered := o.ended, o.answered
	o.ended, o.answered = nil, e.GetInteractionClosed() != nil
	if crew := e.GetCrewStarted(); crew != nil {
		o.startCrew(e, crew)
	}
	a, ready := o.agentOf(e)
	switch kind := e.GetKind().(type) {
	case *reinsv1.Event_ModelReplied:
		a.asked = kind.ModelReplied.GetReply().GetCalls()
		a.thinking, a.reported = false, len(a.asked) == 0
	case *reinsv1.Event_HostMessage, *reinsv1.Event_Compacted:
		a.thinking, a.reported = false, false
	case *reinsv1.Event_CrewEnded:
		o.ended = a.caller
		delete(o.agents, e.GetAgentId())
	case *reinsv1.Event_ToolStarted:
		c := a.start(e)
		return append(ready, c.pass(entry{e, c})...)
	case *reinsv1.Event_ToolFinished:
		c := a.find(kind.ToolFinished.GetCallId())
		switch {
		case c == nil && ended != nil:
			c = ended
		case c == nil && answered:
			// It stands under the question, which is all that was seen of its call.
			return append(ready, a.caller.pass(entry{Event: e})...)
		case c == nil:
			return append(ready, a.caller.pass(entry{e, a.unseen(e)})...)
		}
		return append(ready, c.finish(e)...)
	}
	return append(ready, a.caller.pass(entry{Event: e})...)
}

func (o *Order) root() *agent {
	if o.agents == nil {
		o.agents = map[string]*agent{"": {}}
	}
	return o.agents[""]
}

func (o *Order) startCrew(e *reinsv1.Event, crew *reinsv1.CrewStarted) {
	parent := o.agents[crew.GetParentAgentId()]
	if parent == nil {
		return
	}
	if c := parent.find(crew.GetCallId()); c != nil {
		o.addCrew(e, c)
	}
}

func (o *Order) addCrew(e *reinsv1.Event, caller *call) {
	caller.crew = &agent{caller: caller}
	o.agents[e.GetAgentId()] = caller.crew
}

// agentOf makes up the call of a crew that began before the first event, so that its
// work is kept together too. It also returns that call's start, if it can be shown.
func (o *Order) agentOf(e *reinsv1.Event) (*agent, []entry) {
	root := o.root()
	if known := o.agents[e.GetAgentId()]; known != nil {
		return known, nil
	}
	c := root.start(startOf(&reinsv1.ToolCall{Name: "crew"}, max(e.GetDepth(), 1)-1))
	o.addCrew(e, c)
	return c.crew, c.pass(entry{c.started, c})
}

func startOf(c *reinsv1.ToolCall, depth uint32) *reinsv1.Event {
	return &reinsv1.Event{Depth: depth, Kind: &reinsv1.Event_ToolStarted{ToolStarted: &reinsv1.ToolStarted{Call: c}}}
}

func (a *agent) start(e *reinsv1.Event) *call {
	c := &call{by: a, started: e, beside: len(a.open) > 0}
	a.open = append(a.open, c)
	a.open[0].beside = a.open[0].beside || c.beside
	return c
}

func (a *agent) find(id string) *call {
	if i := slices.IndexFunc(a.open, func(c *call) bool { return c.started.GetToolStarted().GetCall().GetId() == id }); i >= 0 {
		return a.open[i]
	}
	return nil
}

// unseen is the call of a result that had no start: it never ran, or began before the first event.
func (a *agent) unseen(e *reinsv1.Event) *call {
	asked := &reinsv1.ToolCall{Name: e.GetToolFinished().GetTool()}
	if i := slices.IndexFunc(a.asked, func(c *reinsv1.ToolCall) bool { return c.GetId() == e.GetToolFinished().GetCallId() }); i >= 0 {
		asked = a.asked[i]
	}
	return &call{by: a, started: startOf(asked, e.GetDepth())}
}

// pass returns entries of c if they can be shown now. Otherwise the first call that
// waits for another holds them. A nil call stands for the session's own agent.
func (c *call) pass(entries ...entry) []entry {
	for ; c != nil; c = c.by.caller {
		if slices.Index(c.by.open, c) > 0 {
			c.held = append(c.held, entries...)
			return nil
		}
	}
	return entries
}

func (c *call) finish(e *reinsv1.Event) []entry {
	a := c.by
	c.finished = true
	ready := c.pass(entry{e, c})
	for len(a.open) > 0 && a.open[0].finished {
		if a.open = a.open[1:]; len(a.open) > 0 {
			next := a.open[0]
			ready, next.held = append(ready, a.caller.pass(next.held...)...), nil
		}
	}
	return ready
}

func (a *agent) release() (all []entry) {
	for _, c := range a.open {
		all, c.held = append(all, c.held...), nil
		if c.crew != nil {
			all = append(all, c.crew.release()...)
		}
	}
	return all
}

// headed puts a call before each result that has something to say and would stand under another.
func (o *Order) headed(entries []entry) (shown []*reinsv1.Event) {
	for _, e := range entries {
		switch root := o.root(); {
		case e.of == nil:
			if root.heading != nil && root.heading.beside && e.GetDepth() == 0 && (Screen{}).Event(e.Event) != "" {
				root.heading = nil
			}
		case e.GetToolStarted() != nil:
			e.of.by.heading = e.of
		case e.of.by.heading != e.of && (Screen{}).Event(e.Event) != "":
			shown, e.of.by.heading = append(shown, e.of.started), e.of
		}
		shown = append(shown, e.Event)
	}
	return shown
}
