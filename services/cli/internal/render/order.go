package render

import (
	"slices"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Order lays a transcript out for a terminal, where nothing that is printed can change. Calls
// that ran side by side read as if they had run in turn: each call, then its crew's work, then
// its result. An agent's first open call is shown as it happens, and the others wait for it.
// The zero Order is ready, and may start anywhere in a log.
type Order struct {
	fold *transcript.Fold
	own  *agent
	// running are the calls that have no result yet.
	running map[*reinsv1.Entry]*call
	// answered says that the last change closed an interaction.
	answered bool
}

type agent struct {
	*reinsv1.Thread
	// caller started it, and is nil for the session's own agent.
	caller *call
	// open are the calls that have started and whose results have not been let through.
	open []*call
	// heading is the call that a result would now stand under.
	heading *call
}

type call struct {
	by    *agent
	entry *reinsv1.Entry
	crew  *agent
	// held is what will be shown once the calls before it have finished.
	held []item
	// beside is set if it was open together with another call of its agent.
	beside, finished bool
}

// item is a change and, for a start or a result, its call.
type item struct {
	transcript.Change
	of *call
}

func (o *Order) root() *agent {
	if o.fold == nil {
		o.fold, o.running = transcript.New(), map[*reinsv1.Entry]*call{}
		o.own = &agent{Thread: o.fold.Transcript().GetThread()}
	}
	return o.own
}

// Now returns the transcript without its entries: the draft, and what the turn waits for.
func (o *Order) Now() *reinsv1.Transcript {
	o.root()
	return o.fold.Transcript()
}

// Add takes the session's next event, and returns the changes that can be shown now. Added stands for
// the start of a call or an interaction alone, and is repeated where a result would lack its call.
func (o *Order) Add(e *reinsv1.Event) []transcript.Change {
	var ready []item
	if root := o.root(); e.GetTurnEnded() != nil || e.GetInteractionRaised() != nil || e.GetResult() != nil {
		ready = root.release()
	}
	for _, change := range o.fold.Apply(e) {
		ready = append(ready, o.route(change)...)
	}
	o.fold.Forget()
	shown := o.headed(ready)
	if e.GetTurnEnded() != nil {
		o.own.open, o.own.heading = nil, nil
		clear(o.running)
	}
	return shown
}

// Flush returns all that is held back, for a reader who stops before the turn ends.
func (o *Order) Flush() []transcript.Change { return o.headed(o.root().release()) }

func (o *Order) route(change transcript.Change) []item {
	a, c, answered := o.own, o.running[change.Entry], o.answered
	if parent := o.running[change.Parent]; parent != nil {
		a = parent.crew
	}
	switch {
	case change.Entry.GetInteraction().GetClosed() != nil:
		change.Kind = transcript.Closed
	case change.Kind == transcript.Added && change.Entry.GetCall().GetResult() != nil:
		change.Kind = transcript.Finished
	}
	o.answered = change.Kind == transcript.Closed
	switch {
	case change.Entry.GetCall() == nil:
		return a.caller.pass(item{Change: change})
	case change.Kind == transcript.Added:
		c = a.start(change.Entry)
		o.running[change.Entry] = c
		return c.pass(item{change, c})
	case c == nil && answered:
		// It stands under the question, which is all that was seen of its call.
		return a.caller.pass(item{Change: change})
	case c == nil:
		return a.caller.pass(item{change, &call{by: a, entry: change.Entry}})
	case change.Kind == transcript.CrewStarted:
		c.crew = &agent{Thread: change.Entry.GetCall().GetCrew().GetThread(), caller: c}
		return nil
	case change.Kind == transcript.Finished:
		delete(o.running, change.Entry)
		return c.finish(change)
	case change.Kind == transcript.Printed && c.waiting() != nil:
		return nil // Its result will say enough.
	}
	return c.pass(item{Change: change})
}

func (a *agent) start(entry *reinsv1.Entry) *call {
	c := &call{by: a, entry: entry, beside: len(a.open) > 0}
	a.open = append(a.open, c)
	a.open[0].beside = a.open[0].beside || c.beside
	return c
}

// waiting returns the first of c and its callers that waits for another call, or nil.
func (c *call) waiting() *call {
	for c != nil && slices.Index(c.by.open, c) <= 0 {
		c = c.by.caller
	}
	return c
}

// pass returns items of c if they can be shown now. Otherwise the call that
// waits holds them. A nil call stands for the session's own agent.
func (c *call) pass(items ...item) []item {
	if holder := c.waiting(); holder != nil {
		holder.held = append(holder.held, items...)
		return nil
	}
	return items
}

func (c *call) finish(change transcript.Change) []item {
	a := c.by
	c.finished = true
	ready := c.pass(item{change, c})
	for len(a.open) > 0 && a.open[0].finished {
		if a.open = a.open[1:]; len(a.open) > 0 {
			next := a.open[0]
			ready, next.held = append(ready, a.caller.pass(next.held...)...), nil
		}
	}
	return ready
}

func (a *agent) release() (all []item) {
	for _, c := range a.open {
		all, c.held = append(all, c.held...), nil
		if c.crew != nil {
			all = append(all, c.crew.release()...)
		}
	}
	return all
}

// headed puts a call before each result that has something to say and would stand under another.
func (o *Order) headed(items []item) (shown []transcript.Change) {
	for _, it := range items {
		switch {
		case it.of == nil:
			if heading := o.own.heading; heading != nil && heading.beside && depthOf(it.Change) == 0 && (Screen{}).Progress(it.Change) != "" {
				o.own.heading = nil
			}
		case it.Kind == transcript.Added:
			it.of.by.heading = it.of
		case it.of.by.heading != it.of && (Screen{}).Progress(it.Change) != "":
			shown, it.of.by.heading = append(shown, transcript.Change{Kind: transcript.Added, Entry: it.Entry, Parent: it.Parent}), it.of
		}
		shown = append(shown, it.Change)
	}
	return shown
}
