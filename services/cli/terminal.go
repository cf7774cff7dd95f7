package cli

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/cli/internal/tui"
)

// terminalChat runs the full client, and tidies up after it.
type terminalChat struct {
	*sessionFlags
	opening string
	retries chan struct{}
}

func newTerminalChat(flags *sessionFlags, opening string) *terminalChat {
	flags.attended = true
	t := &terminalChat{flags, opening, make(chan struct{}, 1)}
	flags.link.onRetry = func(error) {
		select {
		case t.retries <- struct{}{}:
		default:
		}
	}
	return t
}

func (t *terminalChat) run(interrupted context.Context, c call) error {
	choices, err := c.Sessions.ListChoices(interrupted, &reinsv1.ListChoicesRequest{})
	if err != nil {
		return err
	}
	if len(choices.GetBackends()) == 0 {
		return repl.Usagef("no model is configured: set ANTHROPIC_API_KEY or OPENAI_API_KEY, pass --backend ollama, " +
			"or add [backends.NAME] to the config\n`reins tour` needs no model.")
	}
	history, err := t.link.history()
	if err != nil {
		return err
	}
	session, err := t.open(interrupted, c.Client)
	if err != nil {
		return err
	}
	c.ports.YieldToHostJobs(interrupted, session.GetId(), nil)
	opts := tui.Options{
		Client: c.Client, Session: session, Screen: c.stdout, Budgets: &t.budgets, Choices: choices, Version: Version(),
		Opening: t.opening, Send: t.opening != "", Retries: t.retries, Ports: c.ports, History: history, InProcess: t.link.server == "",
	}
	if t.goal {
		opts.Opening = "/goal " + t.opening
	}
	opened := proto.CloneOf(session)
	// It fails if the terminal is closed, and that too must not leave a turn running.
	last, err := tui.Run(interrupted, opts)
	if !t.discardIfUnused(interrupted, c, opened) || last.GetId() != opened.GetId() {
		t.leave(interrupted, c, last)
	}
	if interrupted.Err() != nil {
		return exitCancelled
	}
	return err
}

// leave lets a server carry on. Services in this process end with it, so their turn is cancelled.
func (t *terminalChat) leave(ctx context.Context, c call, session *reinsv1.Session) {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	note := "To come back: " + t.link.command("chat", session.GetId())
	switch working := repl.Working(session); {
	case working && t.link.server != "":
		note = "The agent goes on working on the server. " + note
	case working:
		if _, err := (repl.Chat{Client: c.Client, Session: session.GetId()}).Cancel(ctx); err == nil {
			note = "The turn was cancelled. " + note
		}
	}
	c.noteJobs(ctx, session.GetId())
	c.progress(c.stderr.Unwrapped().Note(note))
}

// noteJobs says what becomes of a session's running jobs, now that its chat is over.
func (c call) noteJobs(ctx context.Context, session string) {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	// The chat is over even if they cannot be listed.
	jobs, _ := repl.Chat{Client: c.Client, Session: session}.Jobs(ctx)
	note := "Job %d ends with the chat: %s"
	if c.link.server != "" {
		note = "Job %d goes on running on the server: %s"
	}
	for _, job := range repl.Running(jobs) {
		c.progress(c.stderr.Note(fmt.Sprintf(note, job.GetId(), render.OneLine(job.GetCommand()))))
	}
}
