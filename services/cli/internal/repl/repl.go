// Package repl acts on what a human types: a prompt, an answer or a slash
// command. The terminal client and the piped one share it.
package repl

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

// Chat is one session as its human last saw it.
type Chat struct {
	Client *client.Client
	Screen render.Screen
	// Session is the session's id.
	Session string
	// Pending is the interaction that the human was shown. No other is ever
	// answered, however soon after it another is raised.
	Pending *reinsv1.Interaction
	// Budgets apply to each Goal that is set.
	Budgets *reinsv1.GoalBudgets
	// Ports is what /publish acts on.
	Ports *Ports
	// Verbatim is for text that may come from anywhere: @ means nothing in it, and Files are attached instead.
	Verbatim bool
	Files    []string
	// Pasted is the lines that the human pasted, in which @ means nothing.
	Pasted []string
	// Given is the files that came with the line, already read.
	Given []*reinsv1.Attachment
	// Omitted names the slash commands that this client cannot act on.
	Omitted []string
}

// Reply is what a line gives back directly. What it changed, the session's events tell.
type Reply struct {
	Text string
	// Work is what the line started or let go on, if anything.
	Work *Work
	// Switched is the session to go on with, after /resume or /fork.
	Switched *reinsv1.Session
	// SamePast is set if the human has already seen that session's history.
	SamePast bool
	Quit     bool
}

// UsageError is a command or flag that cannot be used as it was given.
type UsageError struct{ error }

// Usagef formats a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// IsUsage reports whether the fix for an error lies in what was asked for, so that asking again would not help.
func IsUsage(err error) bool {
	switch client.Reason(err) {
	case reinsv1.ErrorReason_ERROR_REASON_INVALID_ARGUMENT,
		reinsv1.ErrorReason_ERROR_REASON_UNAUTHENTICATED,
		reinsv1.ErrorReason_ERROR_REASON_FORBIDDEN,
		reinsv1.ErrorReason_ERROR_REASON_NOT_FOUND,
		reinsv1.ErrorReason_ERROR_REASON_LIMIT_EXCEEDED,
		reinsv1.ErrorReason_ERROR_REASON_POSTURE_UNRESOLVED,
		reinsv1.ErrorReason_ERROR_REASON_BACKEND_UNRESOLVED,
		reinsv1.ErrorReason_ERROR_REASON_WORKSPACE_UNAVAILABLE,
		reinsv1.ErrorReason_ERROR_REASON_NOT_PENDING,
		reinsv1.ErrorReason_ERROR_REASON_GOAL_STATE:
		return true
	}
	return errors.As(err, new(UsageError))
}

// Submit acts on one line, and does not wait for the work that it starts.
func (c Chat) Submit(ctx context.Context, line string) (Reply, error) {
	if IsShell(line) {
		return c.shell(ctx, line[1:])
	}
	if !IsCommand(line) {
		return c.say(ctx, line)
	}
	name, argument := cutWord(line)
	command, ok := Lookup(line)
	switch {
	case !ok:
		return Reply{}, noSuchCommand(name)
	case slices.Contains(c.Omitted, name):
		return Reply{}, Usagef("%s works only in `reins chat`", name)
	case argument != "" && command.Arguments == "":
		return Reply{}, Usagef("%s takes no argument", name)
	}
	return command.run(c, ctx, argument)
}

// IsCommand tells a slash command from a message, which may start with a path.
func IsCommand(line string) bool {
	word, _ := cutWord(line)
	return strings.HasPrefix(word, "/") && !strings.ContainsAny(word[1:], "/.*")
}

// cutWord returns the first word in lower case, and the rest as it was typed.
func cutWord(text string) (word, rest string) {
	word = strings.TrimSpace(text)
	if i := strings.IndexFunc(word, unicode.IsSpace); i >= 0 {
		word, rest = word[:i], strings.TrimSpace(word[i:])
	}
	return strings.ToLower(word), rest
}

func (c Chat) state(ctx context.Context) (*reinsv1.Session, error) {
	r, err := c.Client.Sessions.GetSession(ctx, &reinsv1.GetSessionRequest{SessionId: c.Session})
	return r.GetSession(), err
}

// done is the reply to a change.
func done[R any](_ R, err error) (Reply, error) { return Reply{}, err }

// events yields the stored events after cursor.
func (c Chat) events(ctx context.Context, cursor uint64) iter.Seq2[*reinsv1.Event, error] {
	return func(yield func(*reinsv1.Event, error) bool) {
		for more := true; more; more = cursor > 0 {
			page, err := c.Client.Sessions.ListEvents(ctx, &reinsv1.ListEventsRequest{SessionId: c.Session, Cursor: cursor})
			if err != nil {
				yield(nil, err)
				return
			}
			for _, e := range page.GetEvents() {
				if !yield(e, nil) {
					return
				}
			}
			cursor = page.GetNextCursor()
		}
	}
}
