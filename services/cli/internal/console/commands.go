package console

import (
	"context"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

// Command is a slash command.
type Command struct {
	Name string
	// Arguments is empty for a command that takes none.
	Arguments string
	Summary   string

	run func(Console, context.Context, string) (Reply, error)
}

// Commands lists the slash commands, in the order of /help.
func Commands() []Command {
	return []Command{
		{"/mode", "[NAME]", "How the agent works", Console.mode},
		{"/posture", "[NAME|off]", "A configured skill, framing and permission floor", Console.posture},
		{"/permission", "[LEVEL]", "What the agent may touch", Console.permission},
		{"/plan", "[approve|revise|reject|off]", "Write nothing until a plan is approved", Console.plan},
		{"/goal", "[OBJECTIVE|pause|resume|clear]", "Keep working until an objective is met", Console.goal},
		{"/new", "", "Start a new conversation, and keep the controls", Console.newConversation},
		{"/resume", "[SESSION]", "Go back to an earlier session", Console.resume},
		{"/fork", "[TURN]", "Go on in a copy of this session, or of its first turns", Console.fork},
		{"/rename", "TITLE", "Give the session another title", Console.rename},
		{"/persona", "[NAME]", "The base prompt and tool set", Console.persona},
		{"/backend", "[NAME [MODEL]]", "The model", Console.backend},
		{"/compact", "[WHAT TO KEEP]", "Replace the history with a summary", Console.compact},
		{"/facts", "", "Checks, changed files and todos, as the host saw them", Console.facts},
		{"/diff", "[TURN]", "What the session, or one turn, changed in the files", Console.diff},
		{"/undo", "[TURN]", "Take back the last turn's changes, or all from a turn on", Console.undo},
		{"/redo", "", "Take back the last undo", Console.redo},
		{"/publish", "[PORT|off]", "Bring a job's port to this machine", Console.publish},
		{"/why", "[ACTION]", "Whether an action is allowed, and which layer decides", Console.why},
		{"/usage", "", "Tokens, cache hit rate and cost", Console.usage},
		{"/status", "", "The session and all its controls", Console.status},
		{"/cancel", "", "End the turn, and withdraw what it asks", Console.cancel},
		{"/help", "", "These commands", Console.help},
		{"/quit", "", "Leave; the session is kept", Console.quit},
	}
}

// Lookup returns the command that a line starts with.
func Lookup(line string) (Command, bool) {
	name, _ := cutWord(line)
	all := Commands()
	i := slices.IndexFunc(all, func(command Command) bool { return command.Name == name })
	if i < 0 {
		return Command{}, false
	}
	return all[i], true
}

// noSuchCommand knows the names that people bring from other programs.
func noSuchCommand(name string) error {
	ours := map[string]string{
		"/exit": "/quit", "/clear": "/new", "/model": "/backend", "/cost": "/usage",
		"/permissions": "/permission", "/approve": "/plan approve", "/stop": "/cancel",
	}[name]
	if ours != "" {
		return Usagef("there is no command %s; use %s", name, ours)
	}
	return Usagef("there is no command %s; /help lists them, and a message that starts with it needs it in quotes", name)
}

func (c Console) help(context.Context, string) (Reply, error) {
	var rows [][]string
	for _, command := range Commands() {
		usage := c.Screen.Paint(render.Accent, command.Name) + " " + command.Arguments
		rows = append(rows, []string{strings.TrimSpace(usage), command.Summary})
	}
	rows = append(rows, []string{c.Screen.Paint(render.Accent, "!") + "COMMAND", "Run a command of your own in the sandbox"})
	return Reply{Text: c.Screen.Table(rows)}, nil
}

func (Console) quit(context.Context, string) (Reply, error) { return Reply{Quit: true}, nil }

func (c Console) cancel(ctx context.Context, _ string) (Reply, error) { return c.Cancel(ctx) }

func (c Console) status(ctx context.Context, _ string) (Reply, error) {
	session, err := c.state(ctx)
	if err != nil {
		return Reply{}, err
	}
	return Reply{Text: c.Screen.Session(session)}, nil
}

func (c Console) facts(ctx context.Context, _ string) (Reply, error) {
	r, err := c.Client.Sessions.GetFacts(ctx, &reinsv1.GetFactsRequest{SessionId: c.Session})
	if err != nil {
		return Reply{}, err
	}
	var goal string
	if r.GetGoal() != nil {
		goal = c.Screen.Goal(r.GetGoal())
	}
	return Reply{Text: render.Lines(goal, c.Screen.Facts(r.GetFacts()))}, nil
}

func (c Console) usage(ctx context.Context, _ string) (Reply, error) {
	r, err := c.Client.Sessions.GetUsage(ctx, &reinsv1.GetUsageRequest{SessionId: c.Session})
	if err != nil {
		return Reply{}, err
	}
	return Reply{Text: c.Screen.Usage(r)}, nil
}

func (c Console) newConversation(ctx context.Context, _ string) (Reply, error) {
	return done(c.Client.Sessions.NewConversation(ctx, &reinsv1.NewConversationRequest{SessionId: c.Session}))
}

func (c Console) rename(ctx context.Context, title string) (Reply, error) {
	if title == "" {
		return Reply{}, Usagef("give the title, as in /rename Fix the overflow")
	}
	r, err := c.Client.Sessions.UpdateSession(ctx, &reinsv1.UpdateSessionRequest{SessionId: c.Session, Title: &title})
	if err != nil {
		return Reply{}, err
	}
	return Reply{Text: c.Screen.Note("The title is now: " + r.GetSession().GetSummary().GetTitle())}, nil
}

func (c Console) compact(ctx context.Context, keep string) (Reply, error) {
	if _, err := c.Client.Sessions.Compact(ctx, &reinsv1.CompactRequest{SessionId: c.Session, Instructions: keep}); err != nil {
		return Reply{}, err
	}
	// Its turn has no input to follow.
	return Reply{Work: &Work{}}, nil
}
