package repl

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/internal/changelist"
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

// Restoring is the request that /undo makes of its argument.
func (c Chat) Restoring(turn string) (*reinsv1.RestoreFilesRequest, error) {
	id, number, err := ParseTurn(turn)
	return &reinsv1.RestoreFilesRequest{SessionId: c.Session, TurnId: id, Turn: number}, err
}

func (c Chat) undo(ctx context.Context, turn string) (Reply, error) {
	request, err := c.Restoring(turn)
	if err != nil {
		return Reply{}, err
	}
	return done(c.Client.Sessions.RestoreFiles(ctx, request))
}

func (c Chat) redo(ctx context.Context, _ string) (Reply, error) {
	return done(c.Client.Sessions.RestoreFiles(ctx, &reinsv1.RestoreFilesRequest{SessionId: c.Session, Redo: true}))
}

// maxWholeBytes is where the fetching of a diff or an output stops.
const maxWholeBytes = 16 << 20

// Diff is what a turn or a session changed.
type Diff struct {
	Files []*reinsv1.FileChange
	Patch string
	// Partial says that files were left out.
	Partial bool
}

// Diff returns the changes of a turn, or with none of the session, to some paths or to all.
func (c Chat) Diff(ctx context.Context, turn string, paths ...string) (Diff, error) {
	id, number, err := ParseTurn(turn)
	if err != nil {
		return Diff{}, err
	}
	return c.diffWithin(ctx, &reinsv1.GetTurnDiffRequest{SessionId: c.Session, TurnId: id, Turn: number, Paths: paths}, maxWholeBytes)
}

// diffWithin asks for half of the files at a time where one answer does not hold them all.
func (c Chat) diffWithin(ctx context.Context, request *reinsv1.GetTurnDiffRequest, room int) (Diff, error) {
	r, err := c.Client.Sessions.GetTurnDiff(ctx, request)
	files := r.GetFiles()
	diff := Diff{Files: files, Patch: r.GetPatch() + string(r.GetPatchData()), Partial: r.GetTruncated()}
	// The longest list of files may itself be cut, and then there is no telling which to ask for.
	if err != nil || !diff.Partial || len(files) < 2 || len(files) >= changelist.Most || len(diff.Patch) >= room {
		return diff, err
	}
	whole := Diff{Files: files}
	for half := range slices.Chunk(files, (len(files)+1)/2) {
		if len(whole.Patch) >= room {
			whole.Partial = true
			break
		}
		narrower := proto.CloneOf(request)
		narrower.Paths = Paths(half)
		// A folder's entry can stand for the others, and then nothing would get smaller.
		if len(request.GetPaths()) > 0 && len(narrower.Paths) >= len(request.GetPaths()) {
			return diff, nil
		}
		part, err := c.diffWithin(ctx, narrower, room-len(whole.Patch))
		if err != nil {
			return Diff{}, err
		}
		whole.Patch, whole.Partial = whole.Patch+part.Patch, whole.Partial || part.Partial
	}
	// If every file fitted at once, something else is missing, such as the turns before an upgrade.
	whole.Partial = whole.Partial || len(whole.Patch) == len(diff.Patch)
	return whole, nil
}

// Paths returns those of some changes, with both ends of a move.
func Paths(files []*reinsv1.FileChange) (paths []string) {
	for _, file := range files {
		if paths = append(paths, file.GetPath()); file.GetFromPath() != "" {
			paths = append(paths, file.GetFromPath())
		}
	}
	return paths
}

// Warning says that files were left out, if they were.
func (d Diff) Warning(s render.Screen) string {
	if !d.Partial {
		return ""
	}
	return s.Warning("Files were left out. `reins sessions diff` takes the paths to show.")
}

func (c Chat) diff(ctx context.Context, turn string) (Reply, error) {
	diff, err := c.Diff(ctx, turn)
	if err != nil {
		return Reply{}, err
	}
	return Reply{Text: render.Lines(c.Screen.Files(diff.Files), c.Screen.Diff(strings.TrimSuffix(diff.Patch, "\n")), diff.Warning(c.Screen))}, nil
}
