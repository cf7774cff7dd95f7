package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/textfile"
)

func chatCommand(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "chat [PROMPT]...",
		Short: "Work with an agent, at a terminal or from a pipe",
		Long: `Work with an agent. /help lists the slash commands, @FILE attaches a file,
and !COMMAND runs a command of your own in the sandbox.

From a pipe, each line is a prompt, an answer or a slash command, and is
finished before the next is read. A line that is refused does not end the chat.
The exit code is that of the first refused line, or else of the last turn.

` + exitCodesHelp,
		Example: `  reins chat
  reins chat --continue
  printf '%s\n' /plan "Add a --verbose flag" "/plan approve" | reins chat`,
	}
	flags := newSessionFlags(cmd, start)
	orTour := cmd.Flags().Bool("or-tour", false, "if no model is configured, play the scripted tour instead")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *orTour && flags.link.server == "" {
			if cfg, err := config.Load(flags.link.local); err == nil && len(cfg.Local().Backends) == 0 {
				fmt.Println("No model is configured, so here is a short tour.")
				return tour(cmd.Context(), start, flags.permission)
			}
		}
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		opening := strings.ToValidUTF8(strings.Join(args, " "), "\uFFFD")
		if isTerminal(os.Stdin) && screenOf(os.Stdout).Width > 0 && !flags.link.json && os.Getenv("TERM") != "dumb" {
			t := newTerminalChat(flags, opening)
			return flags.link.do(ctx, args, t.run)
		}
		return flags.link.do(ctx, args, func(ctx context.Context, c call) error {
			p := &pipedChat{follower: follower{call: c, quiet: true}, flags: flags}
			return p.run(ctx, opening)
		})
	}
	return cmd
}

// pipedChat takes one line at a time, and finishes it before the next.
type pipedChat struct {
	follower
	flags   *sessionFlags
	pending *reinsv1.Interaction
	// waiting is the input that is queued behind a turn which needs an answer.
	waiting []repl.Work
	// last is how the last turn ended, and refused the first line that could not be taken.
	last, refused exitStatus
}

var errQuit = errors.New("quit")

func (p *pipedChat) run(interrupted context.Context, opening string) error {
	session, err := p.flags.open(interrupted, p.Client)
	if err != nil {
		return err
	}
	p.session = session.GetId()
	p.ports.YieldToHostJobs(interrupted, p.session, nil)
	p.ports.Follow(p.session)
	// Under --json, the events have told a program of the session.
	if !p.json {
		defer p.flags.discardIfUnused(interrupted, p.call, session)
		defer func() { p.noteJobs(interrupted, p.session) }()
	}
	if p.flags.existing() {
		if err := p.join(interrupted, session); err != nil {
			return err
		}
	}
	lines, readErr := readLines(os.Stdin)
	for line, more := opening, true; more; {
		err := p.take(interrupted, line)
		switch {
		case interrupted.Err() != nil:
			return exitCancelled
		case errors.Is(err, errQuit):
			return cmp.Or(p.refused, p.last)
		case err != nil:
			return err
		}
		select {
		case <-interrupted.Done():
			return exitCancelled
		case line, more = <-lines:
		}
	}
	if err := readErr(); err != nil {
		return repl.Usagef("read a line of at most %d MiB from stdin: %w", textfile.MaxBytes>>20, err)
	}
	return cmp.Or(p.refused, p.last)
}

// readLines reads in the background, because a read cannot be interrupted.
// Its error may be asked for once the channel is closed.
func readLines(r io.Reader) (<-chan string, func() error) {
	lines, scanner := make(chan string), bufio.NewScanner(r)
	scanner.Buffer(nil, textfile.MaxBytes)
	go func() {
		defer close(lines)
		for scanner.Scan() {
			lines <- textfile.Decode(scanner.Bytes())
		}
	}()
	return lines, scanner.Err
}

// join takes up a session that has a past, and shows what waits in it.
func (p *pipedChat) join(interrupted context.Context, session *reinsv1.Session) error {
	p.session, p.cursor, p.pending = session.GetId(), session.GetCursor(), session.GetPending()
	p.order, p.waiting = render.Order{}, nil
	p.ports.Follow(p.session)
	if p.pending != nil {
		p.waiting = repl.Queued(session)
		p.progress(render.Lines(p.stderr.Interaction(p.pending), p.stderr.HowToAnswer(p.pending)))
		return nil
	}
	return p.finish(interrupted, repl.Work{})
}

// take returns an error only if the chat cannot go on.
func (p *pipedChat) take(interrupted context.Context, line string) error {
	if strings.TrimSpace(line) == "" {
		return nil
	}
	if p.flags.goal && p.pending == nil && !repl.IsCommand(line) && !repl.IsShell(line) {
		line, p.flags.goal = "/goal "+line, false
	}
	chat := repl.Chat{Client: p.Client, Screen: p.stdout, Session: p.session, Pending: p.pending, Budgets: &p.flags.budgets, Ports: p.ports}
	reply, err := chat.Submit(context.WithoutCancel(interrupted), line)
	switch {
	case err != nil:
		p.progress(p.stderr.Error(client.Reason(err), describe(err)))
		p.refused = cmp.Or(p.refused, statusOf(err))
	case reply.Quit:
		return errQuit
	case p.json:
		p.progress(reply.Text)
	default:
		if err := p.print(reply.Text); err != nil {
			return err
		}
	}
	switch {
	case reply.Switched != nil:
		return p.join(interrupted, reply.Switched)
	case reply.Work != nil:
		err = p.finish(interrupted, *reply.Work)
	case p.pending != nil:
		// A command such as /cancel may have ended what waited.
		err = p.finish(interrupted, repl.Work{})
	default:
		err = p.catchUp(interrupted)
	}
	for err == nil && p.pending == nil && len(p.waiting) > 0 {
		next := p.waiting[0]
		p.waiting = p.waiting[1:]
		err = p.finish(interrupted, next)
	}
	return err
}

// catchUp prints what a line has changed, and waits for no work, which would be another client's.
func (p *pipedChat) catchUp(ctx context.Context) error {
	r, err := p.Sessions.GetSession(ctx, &reinsv1.GetSessionRequest{SessionId: p.session})
	if err != nil || r.GetSession().GetCursor() <= p.cursor {
		return err
	}
	p.pending = r.GetSession().GetPending()
	for e, err := range p.Watch(ctx, &reinsv1.WatchSessionRequest{SessionId: p.session, Cursor: p.cursor}) {
		if err == nil {
			err = p.event(e)
		}
		if err != nil || p.cursor >= r.GetSession().GetCursor() {
			p.releaseReply()
			return err
		}
	}
	return nil
}

// finish follows work to its result, and shows that.
func (p *pipedChat) finish(interrupted context.Context, work repl.Work) error {
	result, err := p.await(interrupted, work, false)
	if err != nil {
		return err
	}
	if p.pending = result.GetPending(); work.InputID != "" && p.pending != nil && result.GetTurnId() == "" {
		p.waiting = append(p.waiting, work)
	}
	if !p.worked {
		return nil
	}
	p.last = outcomeStatus(result.GetOutcome())
	switch {
	case p.json:
	case p.pending != nil:
		p.progress(p.stderr.HowToAnswer(p.pending))
	default:
		p.progress(p.summary(result))
	}
	return nil
}
