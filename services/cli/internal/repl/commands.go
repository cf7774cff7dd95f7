package repl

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

	run func(Chat, context.Context, string) (Reply, error)
}

// Commands lists the slash commands, in the order of /help.
func Commands() []Command {
	return []Command{
		{"/mode", "[NAME]", "How the agent works", Chat.mode},
		{"/posture", "[NAME|off]", "A configured skill, framing and permission floor", Chat.posture},
		{"/permission", "[LEVEL]", "What the agent may touch", Chat.permission},
		{"/plan", "[approve|revise|reject|off]", "Write nothing until a plan is approved", Chat.plan},
		{"/goal", "[OBJECTIVE|pause|resume|clear]", "Keep working until an objective is met", Chat.goal},
		{"/new", "", "Start a new conversation, and keep the controls", Chat.newConversation},
		{"/resume", "[SESSION]", "Go back to an earlier conversation", Chat.resume},
		{"/fork", "[TURN]", "Go on in a copy of this session, or of its first turns", Chat.fork},
		{"/rename", "TITLE", "Give the session another title", Chat.rename},
		{"/persona", "[NAME]", "The base prompt and tool set", Chat.persona},
		{"/backend", "[NAME [MODEL]]", "The model", Chat.backend},
		{"/compact", "[WHAT TO KEEP]", "Replace the history with a summary", Chat.compact},
		{"/facts", "", "Checks, changed files and todos, as the host saw them", Chat.facts},
		{"/diff", "[TURN]", "What the session, or one turn, changed in the files", Chat.diff},
		{"/undo", "[TURN]", "Take back the last turn's changes, or all from a turn on", Chat.undo},
		{"/redo", "", "Take back the last undo", Chat.redo},
		{"/jobs", "[N|stop N]", "List the background jobs, show one's output, or stop it", Chat.jobs},
		{"/publish", "[PORT|off]", "Bring a job's port to this machine", Chat.publish},
		{"/why", "[ACTION]", "Whether an action is allowed, and which layer decides", Chat.why},
		{"/usage", "", "Tokens, cache hit rate and cost", Chat.usage},
		{"/status", "", "The session and all its controls", Chat.status},
		{"/cancel", "", "End the turn, and withdraw what it asks", Chat.cancel},
		{"/help", "", "These commands", Chat.help},
		{"/quit", "", "Leave; the session is kept", Chat.quit},
	}
}

// Offered lists the slash commands that this client can act on.
func (c Chat) Offered() []Command {
	return slices.DeleteFunc(Commands(), func(command Command) bool { return slices.Contains(c.Omitted, command.Name) })
}

// Split returns the name of the command that a line starts with, and its argument.
func Split(line string) (name, argument string) { return cutWord(line) }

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
		"/bashes": "/jobs", "/tasks": "/jobs", "/ps": "/jobs", "/sessions": "/resume", "/rewind": "/undo", "/context": "/usage",
	}[name]
	if ours != "" {
		return Usagef("there is no command %s; use %s", name, ours)
	}
	return Usagef("there is no command %s; /help lists them, and a message that starts with it needs it in quotes", name)
}

func (c Chat) help(context.Context, string) (Reply, error) {
	var rows [][]string
	for _, command := range c.Offered() {
		usage := c.Screen.Paint(render.Accent, command.Name) + " " + command.Arguments
		rows = append(rows, []string{strings.TrimSpace(usage), command.Summary})
	}
	rows = append(rows, []string{c.Screen.Paint(render.Accent, "!") + "COMMAND", "Run a command of your own in the sandbox"})
	return Reply{Text: c.Screen.Table(rows)}, nil
}

func (Chat) quit(context.Context, string) (Reply, error) { return Reply{Quit: true}, nil }

func (c Chat) cancel(ctx context.Context, _ string) (Reply, error) { return c.Cancel(ctx) }

func (c Chat) status(ctx context.Context, _ string) (Reply, error) {
	session, err := c.state(ctx)
	if err != nil {
		return Reply{}, err
	}
	return Reply{Text: c.Screen.Session(session)}, nil
}

func (c Chat) facts(ctx context.Context, _ string) (Reply, error) {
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

func (c Chat) usage(ctx context.Context, _ string) (Reply, error) {
	r, err := c.Client.Sessions.GetUsage(ctx, &reinsv1.GetUsageRequest{SessionId: c.Session})
	if err != nil {
		return Reply{}, err
	}
	return Reply{Text: c.Screen.Usage(r)}, nil
}

func (c Chat) newConversation(ctx context.Context, _ string) (Reply, error) {
	return done(c.Client.Sessions.NewConversation(ctx, &reinsv1.NewConversationRequest{SessionId: c.Session}))
}

func (c Chat) rename(ctx context.Context, title string) (Reply, error) {
	if title == "" {
		return Reply{}, Usagef("give the title, as in /rename Fix the overflow")
	}
	r, err := c.Client.Sessions.UpdateSession(ctx, &reinsv1.UpdateSessionRequest{SessionId: c.Session, Title: &title})
	if err != nil {
		return Reply{}, err
	}
	return Reply{Text: c.Screen.Note("The title is now: " + r.GetSession().GetSummary().GetTitle())}, nil
}

func (c Chat) compact(ctx context.Context, keep string) (Reply, error) {
	if _, err := c.Client.Sessions.Compact(ctx, &reinsv1.CompactRequest{SessionId: c.Session, Instructions: keep}); err != nil {
		return Reply{}, err
	}
	// Its turn has no input to follow.
	return Reply{Work: &Work{}}, nil
}
