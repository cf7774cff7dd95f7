package project

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/shell"
)

// maxLooks bounds the names that one call has looked up, however many it touches.
const maxLooks = 512

// othersCode names the folders whose instructions were written for another project.
var othersCode = []string{".git", "node_modules", "vendor", "site-packages", ".venv"}

// Observe adds to a plan the search for instructions in the folders that its call touches: those
// of the paths that it reads or writes, that its command line names, and that it changes.
func Observe(call *tool.Call, plan tool.Plan) tool.Plan {
	observed := plan
	observed.Run = func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
		result, err := plan.Run(ctx, permit)
		t := touches{workspace: call.Scope.GetWorkspacePath()}
		for _, action := range permit.Actions {
			t.path(cmp.Or(action.GetReadPath(), action.GetWritePath()))
			t.command(action.GetCommand())
		}
		for _, change := range result.GetChanges() {
			if !change.GetIgnored() {
				t.path(filepath.Dir(pathname.Absolute(t.workspace, change.GetPath())))
			}
		}
		call.InstructionFolders = t.found
		return result, err
	}
	return observed
}

type touches struct {
	workspace string
	// isFolder has every name that has been looked up.
	isFolder map[string]bool
	found    []string
}

// path looks in each folder on the way from the workspace to a path.
func (t *touches) path(path string) {
	if path == t.workspace || !pathname.Within(path, t.workspace) || !utf8.ValidString(path) {
		return
	}
	if t.isFolder == nil {
		t.isFolder = map[string]bool{}
	}
	folder := t.workspace
	for name := range strings.SplitSeq(pathname.Relative(t.workspace, path), "/") {
		folder = filepath.Join(folder, name)
		if _, looked := t.isFolder[folder]; !looked && len(t.isFolder) < maxLooks && !slices.Contains(othersCode, name) {
			info, err := os.Lstat(folder)
			if t.isFolder[folder] = err == nil && info.IsDir(); t.isFolder[folder] && firstOf(folder, exactNames) != "" {
				t.found = append(t.found, pathname.Relative(t.workspace, folder))
			}
		}
		if !t.isFolder[folder] {
			return
		}
	}
}

// command takes each word for a path, from wherever the line's last cd has led.
func (t *touches) command(line string) {
	if line == "" {
		return
	}
	folder := t.workspace
	for _, program := range shell.Parse(line).Programs {
		t.path(pathname.Absolute(folder, program.Dir))
		for _, word := range program.Args {
			name := word.Text
			if strings.HasPrefix(name, "-") {
				_, name, _ = strings.Cut(name, "=")
			}
			if word.Kind != shell.Literal {
				name, _ = filepath.Split(name)
			}
			if t.path(pathname.Absolute(folder, name)); program.Name == "cd" || program.Name == "pushd" {
				folder = pathname.Absolute(folder, name)
			}
		}
	}
}
