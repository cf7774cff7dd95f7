// Package gitread has the tool that reads a repository's state and history.
//
// It counts as a read, so it must stay one whatever the repository says: git
// runs in a sandbox with nothing writable, with every setting that names a
// program switched off, and its output is filtered by path.
package gitread

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolspec"
)

//go:embed read_git.md
var description string

const (
	timeout          = time.Minute
	defaultCommits   = 20
	maxRevisionBytes = 256
	maxNumber        = 1 << 28
)

var errTimeout = fmt.Errorf("git took longer than %v; narrow the call with path or limit", timeout)

type arguments struct {
	Operation string `json:"operation" enum:"status,diff,log,show,blame"`
	Path      string `json:"path,omitempty" doc:"Only this file or folder."`
	Revision  string `json:"revision,omitempty"`
	Staged    bool   `json:"staged,omitempty"`
	Offset    int    `json:"offset,omitempty" doc:"Commits of log to skip, or the first line of blame." min:"0"`
	Limit     int    `json:"limit,omitempty" doc:"How many commits or lines." min:"0"`
}

// Tool returns read_git.
func Tool(pool *sandbox.Pool) tool.Tool {
	return toolspec.Define("read_git", reinsv1.ToolKind_TOOL_KIND_READ, description, func(call *tool.Call, args arguments) (tool.Plan, error) {
		workspace := call.Scope.GetWorkspacePath()
		path, err := view.Locate(workspace, cmp.Or(args.Path, "."))
		if err != nil {
			return tool.Plan{}, err
		}
		words, err := args.gitWords()
		if err != nil {
			return tool.Plan{}, err
		}
		actions := path.Actions(tool.Read)
		top, found := tree.Repository(path.Real)
		if found && !pathname.Within(top, workspace) {
			// The history of an enclosing repository is more than the path itself.
			if found = call.Tenant.IsLocal(); found {
				actions = append(actions, tool.Read(filepath.Join(top, ".git")))
			}
		}
		q := query{arguments: args, call: call, path: path, top: top, words: words}
		return tool.Plan{Actions: actions, Run: func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
			visible := view.New(call.Config, workspace, permit.Profile)
			if err := visible.Check(path); err != nil {
				return nil, err
			}
			if !found || visible.Hides(filepath.Join(top, ".git")) {
				return nil, fmt.Errorf("%s is not in a git repository that can be read", path.Shown)
			}
			return q.run(ctx, newRepository(pool, call, permit, top), visible)
		}}, nil
	})
}

// A query is a call whose arguments are understood.
type query struct {
	arguments
	call  *tool.Call
	path  view.Path
	top   string // the checkout that holds path
	words []string
}

func (q query) run(ctx context.Context, repo repository, visible *view.View) (*reinsv1.ToolResult, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	repo, err := repo.withFilters(ctx)
	if err != nil {
		return nil, err
	}
	hides := func(name string) bool { return visible.Hides(filepath.Join(q.top, name)) }
	words, name := q.words, pathname.Relative(q.top, q.path.Real)
	if q.Operation == "blame" {
		words = append(words, name)
	} else if name != "." {
		words = append(words, ":(literal)"+name)
	}
	untouched, note, err := q.misjudged(ctx, repo, name, hides)
	if err != nil {
		return nil, err
	}
	if q.Operation == "diff" && !q.Staged {
		exclusions, err := repo.exclusions(ctx, hides)
		if err != nil {
			return nil, err
		}
		words = append(words, exclusions...)
	}
	out := &filter{operation: q.Operation, untouched: untouched, room: q.call.Tenant.Limits.ToolOutputBytes, full: cancel, shows: func(name string) bool {
		return pathname.Within(filepath.Join(q.top, name), q.path.Real) && !hides(name)
	}}
	if err := repo.read(ctx, out, words); err != nil && !out.stopped {
		return nil, err
	}
	return toolspec.OK(out.text() + note), nil
}

// misjudged returns the files that the query would wrongly show as changed in the working tree, and a note on those that it may.
func (q query) misjudged(ctx context.Context, repo repository, below string, hides func(name string) bool) (untouched map[string]bool, note string, err error) {
	if q.Operation != "status" && (q.Operation != "diff" || q.Staged || strings.Contains(q.Revision, "..")) {
		return nil, "", nil
	}
	if below == "." {
		below = ""
	}
	base, _ := commits(q.Revision, false) // gitWords has checked it.
	if untouched, err = repo.untouchedLFS(ctx, below, base, hides); err == nil {
		note, err = repo.unfilteredNote(ctx, below, hides)
	}
	return untouched, note, err
}

// gitWords returns git's arguments, up to the "--" that a path may follow. They fix
// the form of the output, which the filter depends on.
func (args arguments) gitWords() ([]string, error) {
	revision, err := commits(args.Revision, args.Operation == "diff" || args.Operation == "log")
	if err != nil {
		return nil, err
	}
	patch := []string{"--patch", "--no-color", "--no-renames", "--no-relative", "--no-ext-diff", "--no-textconv",
		"--src-prefix=a/", "--dst-prefix=b/", "-O/dev/null", "--submodule=short", "--ignore-submodules=dirty"}
	history := []string{"--no-color", "--no-show-signature", "--no-notes", "--no-use-mailmap", "--decorate=short"}
	offset, limit := min(args.Offset, maxNumber), min(args.Limit, maxNumber)
	var options []string
	switch args.Operation {
	case "status":
		if revision != nil {
			return nil, errors.New("status takes no revision; use diff to compare with one")
		}
		options = []string{"--porcelain=v1", "--branch", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty"}
	case "diff":
		if options = patch; args.Staged {
			options = append(options, "--cached")
		}
	case "log":
		options = append(history, "-O/dev/null", "--format=%h %as %an%d: %s", "--skip="+strconv.Itoa(offset), "--max-count="+strconv.Itoa(cmp.Or(limit, defaultCommits)))
	case "show":
		options = slices.Concat(patch, history, []string{"--format=medium", "--date=iso", "--diff-merges=first-parent", "--root"})
	case "blame":
		if args.Path == "" {
			return nil, errors.New("blame needs the path of a file")
		}
		options = []string{"--no-textconv", "--no-ignore-revs-file", "--date=short"}
		if offset > 0 || limit > 0 {
			options = append(options, fmt.Sprintf("-L%d,+%d", max(offset, 1), cmp.Or(limit, maxNumber)))
		}
	}
	return slices.Concat([]string{args.Operation}, options, revision, []string{"--"}), nil
}

// commits checks a revision or a range, and makes git take each end as a commit.
// A blob or a tree, as in HEAD:.env, would show content under no path or a false one.
func commits(revision string, mayBeRange bool) ([]string, error) {
	if revision = strings.TrimSpace(revision); revision == "" {
		return nil, nil
	}
	dots := "..."
	if !strings.Contains(revision, dots) {
		dots = ".."
	}
	ends := strings.Split(revision, dots)
	if len(ends) > 2 || len(ends) > 1 && !mayBeRange {
		return nil, fmt.Errorf("the revision %.60q must name one commit", revision)
	}
	for i, end := range ends {
		end = cmp.Or(end, "HEAD")
		odd := func(r rune) bool { return r == ':' || unicode.IsSpace(r) || unicode.IsControl(r) }
		if len(end) > maxRevisionBytes || end[0] == '-' || end[0] == '^' || strings.ContainsFunc(end, odd) {
			return nil, fmt.Errorf("the revision %.60q is not a commit, branch or tag; give a file as path", revision)
		}
		ends[i] = end + "^{commit}"
	}
	return []string{strings.Join(ends, dots)}, nil
}
