package tui

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"
	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

const (
	// diffRows is how much of a /diff is printed, and undoRows how much of what an undo would take back.
	diffRows, undoRows = 40, 12
	// previewedTurns bounds the diffs that are fetched for one undo.
	previewedTurns = 20
)

// actionOf returns what a line does. Some slash commands get a picker or a preview here, and the rest go to the shared table.
func (m *model) actionOf(line string) action {
	name, argument := repl.Split(line)
	bare := argument == ""
	switch {
	case name == "/help" && bare:
		return help
	case name == "/quit" && bare:
		return m.leaving()
	case name == "/resume" && bare:
		return pickConversation
	case name == "/diff":
		return func(c repl.Chat, ctx context.Context) (reply, error) { return showDiff(ctx, c, argument) }
	case name == "/undo", name == "/redo" && bare:
		return func(c repl.Chat, ctx context.Context) (reply, error) {
			request, err := c.Restoring(argument)
			if request.Redo = name == "/redo"; err != nil {
				return reply{}, err
			}
			return restore(ctx, c, request, nil)
		}
	case name == "/jobs" && !bare && strings.Trim(argument, "0123456789") == "":
		return func(c repl.Chat, ctx context.Context) (reply, error) { return showJob(ctx, c, argument) }
	}
	return plain(func(c repl.Chat, ctx context.Context) (repl.Reply, error) { return c.Submit(ctx, line) })
}

func help(c repl.Chat, ctx context.Context) (reply, error) {
	listed, err := c.Submit(ctx, "/help")
	listed.Text += "\n\n" + c.Screen.Table(keyHelp())
	return reply{Reply: listed}, err
}

func pickConversation(c repl.Chat, ctx context.Context) (reply, error) {
	all, err := c.Pasts(ctx)
	if err != nil {
		return reply{}, err
	}
	p := &picker{title: "Resume a conversation"}
	for _, past := range all {
		about := render.Ago(past.ActiveAt)
		if status := past.Session.GetStatus(); past.LastTurn == "" && status != reinsv1.SessionStatus_SESSION_STATUS_IDLE {
			about += ", " + render.Status(past.Session)
		}
		back := plain(func(c repl.Chat, ctx context.Context) (repl.Reply, error) { return c.Return(ctx, past) })
		p.items = append(p.items, item{
			label: cmp.Or(past.Title, "(no title)"), description: about, id: past.Session.GetId(),
			choose: func(m *model) tea.Cmd { return m.enqueue(request{act: back}) },
		})
	}
	return reply{then: p.open}, nil
}

func showDiff(ctx context.Context, c repl.Chat, turn string) (reply, error) {
	diff, err := c.Diff(ctx, turn)
	if err != nil {
		return reply{}, err
	}
	title := "What the session changed"
	if turn != "" {
		title = "What turn " + turn + " changed"
	}
	return reply{then: func(m *model) tea.Cmd {
		m.scrollback.add(blockNote, render.Lines(m.screen.Files(diff.Files), diff.Warning(m.screen)))
		m.preview(title, diff.Patch, diffRows)
		return nil
	}}, nil
}

// restore undoes or redoes if that would do what the human has agreed to, and otherwise shows what it would do, and asks.
func restore(ctx context.Context, c repl.Chat, wanted *reinsv1.RestoreFilesRequest, agreed *reinsv1.FilesRestored) (reply, error) {
	trial := proto.CloneOf(wanted)
	trial.DryRun = true
	r, err := c.Client.Sessions.RestoreFiles(ctx, trial)
	if err != nil {
		return reply{}, err
	}
	plan, changed := r.GetResult(), ""
	if proto.Equal(plan, agreed) {
		trial.DryRun, trial.ExpectedCursor = false, r.GetCursor()
		_, err := c.Client.Sessions.RestoreFiles(ctx, trial)
		return reply{}, err
	} else if agreed != nil {
		changed = c.Screen.Warning("That is no longer what would happen, so nothing was done.")
	}
	question, title := "Take these changes back?", "What was changed, and would be taken back"
	if wanted.GetRedo() {
		question, title = "Make these changes again?", "What would be changed again"
	}
	patch := patchOf(ctx, c, plan)
	again := func(c repl.Chat, ctx context.Context) (reply, error) { return restore(ctx, c, wanted, plan) }
	return reply{then: func(m *model) tea.Cmd {
		m.scrollback.add(blockNote, render.Lines(changed, m.screen.Restored(plan, true)))
		m.preview(title, patch, undoRows)
		return confirmation(question, "Restore the files", "Leave them as they are", func(m *model) tea.Cmd { return m.enqueue(request{act: again}) }).open(m)
	}}, nil
}

// patchOf returns what the turns of an undo did to the files that it would change.
func patchOf(ctx context.Context, c repl.Chat, plan *reinsv1.FilesRestored) (patch string) {
	const mostPaths = 1000
	turns, paths := plan.GetTurnIds(), repl.Paths(plan.GetRestored())
	if len(paths) == 0 {
		return ""
	} else if earlier := len(turns) - previewedTurns; earlier > 0 {
		turns, patch = turns[earlier:], fmt.Sprintf("[The changes of %s are left out.]\n", render.Count(earlier, "more turn"))
	}
	for _, turn := range turns {
		diff, err := c.Diff(ctx, turn, paths[:min(len(paths), mostPaths)]...)
		if patch += diff.Patch; err != nil {
			patch += "[A turn's changes cannot be shown: " + err.Error() + "]\n"
		} else if diff.Partial {
			patch += "[Files are left out.]\n"
		}
	}
	return patch
}

func showJob(ctx context.Context, c repl.Chat, number string) (reply, error) {
	job, err := c.Job(ctx, number)
	if err != nil {
		return reply{}, err
	}
	p := page{title: fmt.Sprintf("Job %d: %s", job.GetId(), job.GetCommand()), growing: true, load: func(ctx context.Context) string {
		output, err := c.Output(ctx, job.GetCallId())
		if err != nil {
			return "[" + err.Error() + "]"
		}
		return cmp.Or(output, "[It has printed nothing.]")
	}}
	return reply{then: func(m *model) tea.Cmd { return m.openPager([]page{p}, 0) }}, nil
}
