package tui

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

const (
	// gaugePause is the least time between two readings, however busy the session is.
	gaugePause = 500 * time.Millisecond
	// gaugeAge is when a key takes another reading, since the branch can be changed in another window.
	gaugeAge = 3 * time.Second
)

// gauges is what the status line shows and no event tells. An idle chat with no job takes no readings.
type gauges struct {
	usage  *reinsv1.GetUsageResponse
	branch string
	// jobs has those of each session that this chat has been in.
	jobs map[string][]*reinsv1.Job

	// busy lasts from the start of a reading to the end of the pause after it.
	busy, stale bool
	readAt      time.Time
}

type (
	// readingMsg lacks what could not be read.
	readingMsg struct {
		session string
		usage   *reinsv1.GetUsageResponse
		branch  *reinsv1.GetBranchResponse
		jobs    map[string][]*reinsv1.Job
	}
	pausedMsg struct{}
)

// withJobs returns a session, and the others in which jobs were last seen to run.
func (g *gauges) withJobs(session string) []string {
	all := []string{session}
	for id, jobs := range g.jobs {
		if id != session && len(repl.Running(jobs)) > 0 {
			all = append(all, id)
		}
	}
	return all
}

func (m *model) readGauges() tea.Cmd {
	g, chat := &m.gauges, m.chat()
	sessions, all := g.withJobs(chat.Session), g.stale
	if g.busy || m.quitting || m.reconnecting() || !all && len(sessions) == 1 && len(repl.Running(g.jobs[chat.Session])) == 0 {
		return nil
	}
	if g.busy, g.stale = true, false; all {
		g.readAt = time.Now()
	}
	return func() tea.Msg {
		ctx, cancel := context.WithTimeout(m.ctx, 5*time.Second)
		defer cancel()
		msg := readingMsg{session: chat.Session, jobs: map[string][]*reinsv1.Job{}}
		// Whatever keeps these from being read, the session's watch reports.
		if all {
			msg.usage, _ = chat.Client.Sessions.GetUsage(ctx, &reinsv1.GetUsageRequest{SessionId: chat.Session})
			msg.branch, _ = chat.Client.Sessions.GetBranch(ctx, &reinsv1.GetBranchRequest{SessionId: chat.Session})
		}
		for _, chat.Session = range sessions {
			if jobs, err := chat.Jobs(ctx); err == nil || client.Reason(err) == reinsv1.ErrorReason_ERROR_REASON_NOT_FOUND {
				msg.jobs[chat.Session] = jobs
			}
		}
		return msg
	}
}

func (m *model) takeReading(msg readingMsg) tea.Cmd {
	g, own := &m.gauges, m.session.GetId()
	if msg.session == own {
		if g.usage = cmp.Or(msg.usage, g.usage); msg.branch != nil {
			g.branch = cmp.Or(msg.branch.GetBranch(), msg.branch.GetDetachedAt())
		}
	}
	for _, job := range msg.jobs[own] {
		wasRunning := slices.ContainsFunc(repl.Running(g.jobs[own]), func(was *reinsv1.Job) bool { return was.GetCallId() == job.GetCallId() })
		// Whoever stopped a job has said so.
		if wasRunning && job.GetEnding() != "" && !strings.HasPrefix(job.GetEnding(), "stopped") {
			m.scrollback.add(blockNote, m.screen.Note(render.JobState(job)))
		}
	}
	maps.Copy(g.jobs, msg.jobs)
	return tea.Tick(gaugePause, func(time.Time) tea.Msg { return pausedMsg{} })
}
