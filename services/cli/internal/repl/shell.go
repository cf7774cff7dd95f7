package repl

import (
	"cmp"
	"context"
	"errors"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// IsShell reports a line of the form !COMMAND. Prose and Markdown that happen to start
// with the mark, such as "!!" or "![a picture](a.png)", are messages.
func IsShell(line string) bool {
	rest, marked := strings.CutPrefix(line, "!")
	image := strings.HasPrefix(rest, "[") && !strings.HasPrefix(strings.TrimLeft(rest, "["), " ")
	return marked && !image && strings.TrimSpace(rest) != "" && !strings.ContainsAny(rest[:1], "!?=")
}

// shell returns as soon as the command is stored.
func (c Chat) shell(ctx context.Context, line string) (Reply, error) {
	for e, err := range c.Client.RunCommand(ctx, &reinsv1.RunCommandRequest{SessionId: c.Session, Command: strings.TrimSpace(line)}) {
		if err != nil {
			return Reply{}, err
		}
		if input := cmp.Or(e.GetInputQueued().GetInput(), e.GetTurnStarted().GetInput()); input != nil {
			return Reply{Work: &Work{InputID: input.GetId()}}, nil
		}
	}
	return Reply{}, errors.New("the server did not say whether it took the command; /status shows where the session stands")
}
