package render

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Doing says in a few words what the turn is busy with, or "" if it waits for the model's text.
func (o *Order) Doing() string {
	switch a := o.atWork(); {
	case len(a.open) > 1:
		return "Running " + Count(len(a.open), "call")
	case len(a.open) == 1:
		return "Running " + a.open[0].name()
	case a.thinking():
		return "Thinking"
	case a.caller != nil:
		return "Running " + a.caller.name()
	}
	return ""
}

// atWork passes over the agents that only wait for one crew.
func (o *Order) atWork() *agent {
	a := o.root()
	for len(a.open) == 1 && a.open[0].crew != nil && !a.open[0].beside {
		a = a.open[0].crew
	}
	return a
}

func (c *call) name() string { return OneLine(c.entry.GetCall().GetCall().GetName()) }

func (a *agent) thinking() bool {
	return a.GetDraft().GetReasoning() != "" && a.GetDraft().GetText() == ""
}

// Countdown says how long is left at now until a model request that failed is sent again, or returns "" if none is held back.
func (o *Order) Countdown(now time.Time) string {
	// Crews that run side by side each have a request.
	held := []time.Time{o.root().GetRetryAt().AsTime()}
	for entry := range o.running {
		held = append(held, entry.GetCall().GetCrew().GetThread().GetRetryAt().AsTime())
	}
	if held = slices.DeleteFunc(held, func(at time.Time) bool { return !at.After(now) }); len(held) == 0 {
		return ""
	}
	left := slices.MinFunc(held, time.Time.Compare).Sub(now)
	return "Asking the model again in " + (left + time.Second - 1).Truncate(time.Second).String()
}

// Running lists the calls that run side by side, a line for each, in at most rows
// lines. If they do not fit, the calls of crews are the first to be left out.
// A lone call is not listed, as it is the last thing that was shown.
func (s Screen) Running(o *Order, rows int) []string {
	a := o.atWork()
	if !slices.ContainsFunc(a.open, func(c *call) bool { return c.beside }) {
		return nil
	}
	var lines []string
	for levels := maxMargins; levels > 0; levels-- {
		if lines = s.running(a, 1, levels); len(lines) <= rows {
			return lines
		}
	}
	shown := max(rows-1, 0)
	return append(lines[:shown], s.Paint(Dim, fmt.Sprintf("  and %d more", len(lines)-shown)))
}

func (s Screen) running(a *agent, level, levels int) (lines []string) {
	for _, c := range a.open {
		var state string
		switch {
		case c.finished, c.crew != nil && c.crew.GetAnswered():
			state = "(done)"
		case c.crew != nil && c.crew.thinking():
			state = "(thinking)"
		case c.crew != nil && len(c.crew.open) > 0 && level == levels:
			state = "(" + Count(len(c.crew.open), "call") + ")"
		}
		line := join(" ", "○", c.name(), state, subject(c.entry.GetCall()))
		lines = append(lines, s.Fit(strings.Repeat("  ", level)+s.Paint(Dim, line)))
		if c.crew != nil && level < levels {
			lines = append(lines, s.running(c.crew, level+1, levels)...)
		}
	}
	return lines
}
