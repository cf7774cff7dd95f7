package repl

import (
	"context"
	"errors"
	"strconv"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

// ParseTurn reads a turn's number, as `reins sessions turns` shows it, or else its id.
func ParseTurn(text string) (id string, number uint32, err error) {
	n, err := strconv.ParseInt(text, 10, 32)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return text, 0, nil
	case err != nil || n < 1:
		return "", 0, Usagef("there is no turn %s; turns are counted from 1", text)
	}
	return "", uint32(n), nil
}

func (c Chat) undo(ctx context.Context, turn string) (Reply, error) {
	id, number, err := ParseTurn(turn)
	if err != nil {
		return Reply{}, err
	}
	return done(c.Client.Sessions.RestoreFiles(ctx, &reinsv1.RestoreFilesRequest{SessionId: c.Session, TurnId: id, Turn: number}))
}

func (c Chat) redo(ctx context.Context, _ string) (Reply, error) {
	return done(c.Client.Sessions.RestoreFiles(ctx, &reinsv1.RestoreFilesRequest{SessionId: c.Session, Redo: true}))
}

func (c Chat) diff(ctx context.Context, turn string) (Reply, error) {
	id, number, err := ParseTurn(turn)
	if err != nil {
		return Reply{}, err
	}
	r, err := c.Client.Sessions.GetTurnDiff(ctx, &reinsv1.GetTurnDiffRequest{SessionId: c.Session, TurnId: id, Turn: number})
	if err != nil {
		return Reply{}, err
	}
	text := render.Lines(c.Screen.Files(r.GetFiles()), c.Screen.Diff(strings.TrimSuffix(r.GetPatch()+string(r.GetPatchData()), "\n")))
	if r.GetTruncated() {
		text = render.Lines(text, c.Screen.Warning("Files were left out. `reins sessions diff` takes the paths to show."))
	}
	return Reply{Text: text}, nil
}
