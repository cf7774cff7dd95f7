package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/toolspec"
)

const maxListed = 1000

type listArguments struct {
	Path string `json:"path,omitempty" doc:"The default is the workspace."`
}

func prepareList(call *tool.Call, args listArguments) (tool.Plan, error) {
	return plan(call, cmp.Or(args.Path, "."), list, tool.Read)
}

func list(ctx context.Context, t target) (*reinsv1.ToolResult, error) {
	dir, err := nofollow.OpenDir(t.Real)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, total, err := firstNames(ctx, dir, t)
	if err != nil {
		return nil, err
	}
	out := page{room: t.room()}
	for _, name := range names {
		if !out.add(describe(dir, name)) {
			break
		}
		total--
	}
	switch {
	case total > 0:
		return toolspec.OK(out.end(fmt.Sprintf("%d more not shown. Use find_files with a pattern.", total))), nil
	case len(names) == 0:
		return toolspec.OK("[The folder is empty.]"), nil
	}
	return toolspec.OK(out.end("")), nil
}

// firstNames returns the first maxListed names in order, and how many there are.
func firstNames(ctx context.Context, dir nofollow.Dir, t target) (names []string, total int, err error) {
	folder, err := dir.Folder(".")
	if err != nil {
		return nil, 0, err
	}
	defer folder.Close()
	for ctx.Err() == nil {
		batch, err := folder.Readdirnames(4 * maxListed)
		if errors.Is(err, io.EOF) {
			return names, total, nil
		} else if err != nil {
			return nil, 0, err
		}
		batch = slices.DeleteFunc(batch, func(name string) bool { return t.view.HidesEntry(filepath.Join(t.Real, name)) })
		total += len(batch)
		names = append(names, batch...)
		slices.Sort(names)
		names = names[:min(len(names), maxListed)]
	}
	return nil, 0, ctx.Err()
}

func describe(dir nofollow.Dir, name string) string {
	stat, _ := dir.Stat(name) // One that has just gone is listed by its name alone.
	switch nofollow.Kind(stat) {
	case unix.S_IFDIR:
		return printable(name + "/")
	case unix.S_IFREG:
		return fmt.Sprintf("%s\t%d", printable(name), stat.Size)
	case unix.S_IFLNK:
		if target, err := dir.Readlink(name); err == nil {
			return printable(name) + " -> " + printable(target[:min(len(target), 1024)])
		}
	}
	return printable(name)
}
