package tui

import (
	"context"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

// leaving quits, but asks first if that would end jobs, also those of a session that the human has since left.
func (m *model) leaving() action {
	var sessions []string
	if m.opts.InProcess {
		sessions = m.gauges.withJobs(m.session.GetId())
	}
	return func(c repl.Chat, ctx context.Context) (reply, error) {
		// Services that do not answer must not keep the human here.
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		var running []*reinsv1.Job
		for _, c.Session = range sessions {
			jobs, _ := c.Jobs(ctx)
			running = slices.Concat(running, repl.Running(jobs))
		}
		if len(running) == 0 {
			return reply{Reply: repl.Reply{Quit: true}}, nil
		}
		ask := confirmation("Leave, and end "+render.Count(len(running), "job")+"?", "Leave", "Stay", func(m *model) tea.Cmd {
			m.quitting = true
			return nil
		})
		ask.leaves = true
		return reply{repl.Reply{Text: render.Lines(c.Screen.Warning("These jobs end when you leave:"), c.Screen.Jobs(running))}, ask.open}, nil
	}
}

// leaveHint is the hint after one Ctrl-C.
func (m *model) leaveHint() string {
	running := 0
	for _, jobs := range m.gauges.jobs {
		running += len(repl.Running(jobs))
	}
	if running == 0 || !m.opts.InProcess {
		return "Ctrl-C again leaves"
	}
	return m.screen.Paint(render.Warn, "Ctrl-C again leaves, and ends "+render.Count(running, "job"))
}
