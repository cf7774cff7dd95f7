// Package files has the tools that read, search and change files. They run
// inside dispatch, so each opens only the resolved path that policy judged, and
// follows no link on the way.
package files

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/toolspec"
)

//go:embed descriptions
var descriptions embed.FS

const (
	reads  = reinsv1.ToolKind_TOOL_KIND_READ
	writes = reinsv1.ToolKind_TOOL_KIND_WRITE
)

// noteBytes is kept free at the end of a listing, to say how to get the rest.
const noteBytes = 160

// Tools returns the file tools.
func Tools(pool *sandbox.Pool) []tool.Tool {
	tools := []tool.Tool{
		define("read_file", reads, prepareRead),
		define("write_file", writes, prepareWrite),
		define("edit_file", writes, prepareEdit),
		patchTool(),
		define("delete_file", writes, prepareDelete),
		define("list_dir", reads, prepareList),
		define("find_files", reads, prepareFind),
		define("grep", reads, prepareGrep),
	}
	for i, t := range tools {
		tools[i].Prepare = func(call *tool.Call, arguments string) (tool.Plan, error) {
			call.Tmp.Inside, call.Tmp.Host = pool.Tmp(call.Scope.GetTenant(), call.Scope.GetSessionId())
			return t.Prepare(call, arguments)
		}
	}
	return tools
}

func define[A any](name string, kind reinsv1.ToolKind, prepare func(*tool.Call, A) (tool.Plan, error)) tool.Tool {
	description, err := descriptions.ReadFile("descriptions/" + name + ".md")
	if err != nil {
		panic(err)
	}
	return toolspec.Define(name, kind, string(description), prepare)
}

// A target is the path that an allowed call works on.
type target struct {
	view.Path
	call    *tool.Call
	profile *internalv1.Profile
	view    *view.View
}

type operation func(context.Context, target) (*reinsv1.ToolResult, error)

// plan is the plan of a call that takes the given actions on one path.
func plan(call *tool.Call, typed string, run operation, actions ...func(string) *reinsv1.Action) (tool.Plan, error) {
	path, err := view.Locate(call.Scope.GetWorkspacePath(), typed)
	return planAt(call, path, run, actions...), err
}

func planAt(call *tool.Call, path view.Path, run operation, actions ...func(string) *reinsv1.Action) (p tool.Plan) {
	for _, action := range actions {
		p.Actions = append(p.Actions, path.Actions(action)...)
	}
	workspace := call.Scope.GetWorkspacePath()
	if call.Tmp.MayHold(path, workspace, call.Tenant.IsLocal()) {
		p.NeedsNoActions = func(profile *internalv1.Profile) bool { return call.Tmp.Holds(path, profile) }
	}
	p.Run = func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
		t := target{path, call, permit.Profile, view.New(call.Config, workspace, permit.Profile)}
		// A permit without the actions is good for nothing else, whatever has changed on disk since.
		if p.NeedsNoActions != nil && (len(permit.Actions) == 0 || p.NeedsNoActions(permit.Profile)) {
			return t.runInTmp(ctx, run)
		}
		return t.run(ctx, run)
	}
	return p
}

func (t target) run(ctx context.Context, run operation) (*reinsv1.ToolResult, error) {
	if err := t.view.Check(t.Path); err != nil {
		return nil, err
	}
	result, err := run(ctx, t)
	if errors.Is(err, fs.ErrNotExist) {
		err = cmp.Or(t.nearPath(), err)
	}
	return result, explain(err, t.Shown)
}

const tmpNote = "[This folder is the session's own: commands see it, and the user does not.]"

// inTmp returns the target as the session's own temporary folder has it.
func (t target) inTmp() (_ target, err error) {
	if err := t.view.CheckLink(t.Path); err != nil {
		return t, err
	}
	t.Path, err = t.call.Tmp.Locate(t.Path, t.workspace())
	t.view = t.view.In(t.call.Tmp)
	return t, err
}

// runInTmp works on the session's own temporary file, a change to which is none of the user's concern.
func (t target) runInTmp(ctx context.Context, run operation) (result *reinsv1.ToolResult, err error) {
	if t, err = t.inTmp(); err != nil {
		return nil, err
	}
	if result, err = t.run(ctx, run); err == nil && len(result.GetChanges()) > 0 {
		result.Changes = nil
		result.Output = strings.TrimSuffix(result.GetOutput(), "\n") + "\n" + tmpNote
	}
	return result, err
}

func (t target) workspace() string { return t.call.Scope.GetWorkspacePath() }

// room is how many bytes of lines a result can hold.
func (t target) room() int { return t.call.Tenant.Limits.ToolOutputBytes - noteBytes }

// explain turns the system's errors into sentences that say what to do.
func explain(err error, path string) error {
	errno, fromSystem := errors.AsType[unix.Errno](err)
	switch {
	case errors.Is(err, nofollow.ErrNotRegular):
		return fmt.Errorf("%s is a device, pipe or socket; the file tools work on regular files only", path)
	case !fromSystem:
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist; look for it with a search that names no path", path)
	case errno == unix.EISDIR:
		return fmt.Errorf("%s is a folder; list it, and name a file in it", path)
	case errno == unix.ENOTDIR:
		return fmt.Errorf("%s, or a name on the way to it, is not a folder", path)
	case errno == unix.ELOOP:
		return fmt.Errorf("%s is a loop of symbolic links, or became a link just now", path)
	}
	return fmt.Errorf("%s: %w", path, errno)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
