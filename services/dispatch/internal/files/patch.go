package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/changelist"
	"github.com/reins/reins/services/internal/patch"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	maxPatchPaths = 500
	// maxPatchDiffBytes is how much diff one result carries. Files past it are listed without theirs.
	maxPatchDiffBytes = 256 << 10
)

type patchArguments struct {
	Patch string `json:"patch"`
}

// patchTool also takes its argument under the name that OpenAI's own examples give it.
func patchTool() tool.Tool {
	t := define(patch.Tool, writes, preparePatch)
	return tool.Tool{Spec: t.Spec, Prepare: func(call *tool.Call, arguments string) (tool.Plan, error) {
		if args, err := toolspec.Decode[struct {
			Patch string `json:"input"`
		}](arguments); err == nil {
			return preparePatch(call, patchArguments(args))
		}
		return t.Prepare(call, arguments)
	}}
}

// A step is a section with its paths resolved.
type step struct {
	patch.Section
	path, moveTo view.Path
}

func preparePatch(call *tool.Call, args patchArguments) (p tool.Plan, _ error) {
	if len(args.Patch) > maxEditBytes {
		return p, fmt.Errorf("the patch is larger than %d MiB; have a command make the change", maxEditBytes>>20)
	}
	sections, err := patch.Parse(args.Patch)
	if err != nil {
		return p, unapplied(err)
	}
	if n := len(patch.Paths(sections)); n > maxPatchPaths {
		return p, fmt.Errorf("the patch names %d files, and may name %d; send it in parts", n, maxPatchPaths)
	}
	steps, paths := make([]step, len(sections)), []view.Path(nil)
	for i, section := range sections {
		s := &steps[i]
		if *s, err = locateStep(call.Scope.GetWorkspacePath(), section); err != nil {
			return p, unapplied(err)
		}
		// Each section is judged as the tool that would otherwise do its work.
		paths, p.Actions = append(paths, s.path), append(p.Actions, s.path.Actions(tool.Write)...)
		switch s.Operation {
		case patch.Add:
			p.StandsFor = append(p.StandsFor, "write_file")
		case patch.Delete:
			p.StandsFor = append(p.StandsFor, "delete_file")
		case patch.Update:
			p.Actions = append(p.Actions, s.path.Actions(tool.Read)...)
		}
		if s.MoveTo != "" {
			paths, p.Actions = append(paths, s.moveTo), append(p.Actions, s.moveTo.Actions(tool.Write)...)
			p.StandsFor = append(p.StandsFor, "write_file", "delete_file")
		}
	}
	slices.Sort(p.StandsFor)
	p.StandsFor = slices.Compact(p.StandsFor)
	p.OnlyDeletes = !slices.ContainsFunc(steps, func(s step) bool { return s.Operation != patch.Delete })
	inTmp := func(path view.Path, profile *internalv1.Profile) bool {
		return call.Tmp.MayHold(path, call.Scope.GetWorkspacePath(), call.Tenant.IsLocal()) && call.Tmp.Holds(path, profile)
	}
	if slices.ContainsFunc(paths, func(path view.Path) bool { return inTmp(path, nil) }) {
		p.NeedsNoActions = func(profile *internalv1.Profile) bool {
			return slices.ContainsFunc(paths, func(path view.Path) bool { return inTmp(path, profile) })
		}
	}
	p.Run = func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
		visible := view.New(call.Config, call.Scope.GetWorkspacePath(), permit.Profile)
		result, err := runPatch(ctx, steps, func(path view.Path) (target, error) {
			t := target{path, call, permit.Profile, visible}
			switch {
			case inTmp(path, permit.Profile):
				return t.inTmp()
			case len(permit.Actions) == 0:
				return t, errors.New("the session's temporary files need a patch of their own, apart from " + path.Shown)
			}
			return t, nil
		})
		return result, unapplied(err)
	}
	return p, nil
}

// unapplied adds to an error that nothing has changed, if that is so.
func unapplied(err error) error {
	if _, partly := errors.AsType[*partialError](err); err == nil || partly {
		return err
	}
	return fmt.Errorf("no file was changed: %w", err)
}

func locateStep(workspace string, section patch.Section) (s step, err error) {
	locate := func(typed string) (view.Path, error) {
		if strings.HasSuffix(typed, "/") {
			return view.Path{}, fmt.Errorf("%.200s names a folder; a patch names files, and creates their folders", typed)
		}
		return view.Locate(workspace, typed)
	}
	s.Section = section
	if s.path, err = locate(s.Path); err == nil && s.MoveTo != "" {
		if s.moveTo, err = locate(s.MoveTo); s.moveTo.Entry == s.path.Entry {
			s.MoveTo = ""
		}
	}
	if s.Operation == patch.Delete || s.MoveTo != "" {
		s.path = s.path.Unfollowed() // A link goes; its target is not touched.
	}
	return s, err
}

// runPatch works out in memory what every file becomes, and only then changes any.
func runPatch(ctx context.Context, steps []step, aim func(view.Path) (target, error)) (*reinsv1.ToolResult, error) {
	var b batch
	defer b.close()
	enlist := func(path view.Path) (*member, error) {
		t, err := aim(path)
		if err == nil {
			err = t.view.Check(t.Path)
		}
		if err == nil {
			err = t.checkGit()
		}
		return b.add(t), err
	}
	from, to := make([]*member, len(steps)), make([]*member, len(steps))
	var err error
	for i, s := range steps {
		if from[i], err = enlist(s.path); err == nil && s.MoveTo != "" {
			to[i], err = enlist(s.moveTo)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := b.open(ctx); err != nil {
		return nil, err
	}
	lines := make([]string, len(steps))
	for i, s := range steps {
		// Links were resolved before anything changed.
		for j, earlier := range from[:i] {
			if link := steps[j].path.Shown; earlier.isLink && (pathname.Within(s.path.Shown, link) || pathname.Within(s.moveTo.Shown, link)) {
				return nil, fmt.Errorf("%s is a symbolic link; delete it in a patch of its own before you use its name again", link)
			}
		}
		if lines[i], err = s.apply(from[i], to[i]); err != nil {
			return nil, from[i].explain(err)
		}
	}
	if err := b.commit(ctx); err != nil {
		return nil, err
	}
	return b.result(lines), nil
}

// apply changes what the members will hold, and returns the line that tells the model so.
func (s step) apply(m, destination *member) (string, error) {
	switch {
	case !m.present && s.Operation != patch.Add:
		return "", unix.ENOENT
	case m.exists && m.isOutdated(m.slot):
		return "", m.outdated()
	case s.Operation == patch.Add:
		return m.create(s.Content)
	case s.Operation == patch.Delete:
		m.present = false
		return "Deleted " + m.Shown + ".", nil
	case m.isLink:
		return "", fmt.Errorf("%s is a symbolic link, which a patch cannot move; use a command", m.Shown)
	case m.tooLarge:
		return "", m.tooLargeToEdit()
	}
	var where string
	if len(s.Hunks) > 0 {
		at, err := m.update(s.Hunks)
		if err != nil {
			return "", err
		}
		where = " at line " + strings.Join(at, ", ")
	}
	switch {
	case destination == nil:
		return "Edited " + m.Shown + where + "." + m.linkNote(), nil
	case destination.present:
		return "", fmt.Errorf("%s cannot move to %s, which exists; to replace that, delete it earlier in the patch", m.Shown, destination.Shown)
	}
	destination.present, destination.next, destination.origin, m.present = true, m.next, m.origin, false
	if where != "" {
		where = ", and edited it" + where
	}
	return "Moved " + m.Shown + " to " + destination.Shown + where + ".", nil
}

// create lets a file be added over one that the model has read, as models do to rewrite it.
func (m *member) create(content string) (string, error) {
	if hasRead := m.call.History.HasSeen(m.Real); m.present && (!hasRead || m.next != m.content) {
		return "", fmt.Errorf("%s exists; update it, or to replace it delete it earlier in the patch", m.Shown)
	}
	if m.present, m.next, m.origin = true, content, m; !m.exists {
		return "Created " + m.Shown + ".", nil
	}
	if err := m.checkReplacement(m.slot, content); err != nil {
		return "", err
	}
	m.next, _ = inStyleOf(m.content, content)
	return "Replaced " + m.Shown + ".", nil
}

// update returns the numbers of the lines at which the hunks landed.
func (m *member) update(hunks []patch.Hunk) (numbers []string, _ error) {
	if isUTF16([]byte(m.next[:min(len(m.next), 2)])) {
		return nil, m.inUTF16()
	}
	if strings.Contains(m.next, "\r") && !strings.Contains(m.next, "\n") {
		return nil, fmt.Errorf("the lines of %s end in CR alone, which a patch cannot match; change it with a command", m.Shown)
	}
	var added, old strings.Builder
	for _, hunk := range hunks {
		for _, line := range hunk.Lines {
			if line.Mark == patch.Added {
				added.WriteString(line.Text)
			} else {
				old.WriteString(line.Text)
			}
		}
	}
	if wouldGarble(m.next, old.String(), added.String()) {
		return nil, m.notUTF8()
	}
	next, at, err := patch.Apply(m.next, hunks)
	if mismatch, ok := errors.AsType[*patch.Mismatch](err); ok {
		return nil, fmt.Errorf("in %s, %w. %s", m.Shown, err, nearest(withLF(m.next), mismatch.Old))
	} else if err != nil {
		return nil, fmt.Errorf("in %s, %w", m.Shown, err)
	} else if len(next) > maxEditBytes {
		return nil, fmt.Errorf("%s would grow past %d MiB", m.Shown, maxEditBytes>>20)
	}
	m.next = next
	for _, line := range at[:min(len(at), maxPlacesShown)] {
		numbers = append(numbers, strconv.Itoa(line))
	}
	if len(at) > maxPlacesShown {
		numbers = append(numbers, "and more")
	}
	return numbers, nil
}

// result lists a move as a deletion and a creation, as the history does, with the diff between the two.
func (b *batch) result(lines []string) *reinsv1.ToolResult {
	changed := b.changed()
	if len(changed) == 0 {
		return toolspec.OK("The files already have this content.")
	}
	var changes []*reinsv1.FileChange
	var diffBytes int
	var inTmp bool
	for _, m := range changed {
		if pathname.Within(m.Real, m.call.Tmp.Host) {
			inTmp = true
			continue
		}
		kind, before, after := changelist.Modified, m.content, m.next
		shown := diffBytes < maxPatchDiffBytes && !m.tooLarge
		switch {
		case !m.present:
			kind, after = changelist.Deleted, ""
			shown = shown && !slices.ContainsFunc(changed, func(other *member) bool { return other.present && other.origin == m })
		case !m.exists:
			kind, before = changelist.Created, m.origin.content
		}
		if !shown {
			before, after = "", ""
		}
		from := m.Real
		if m.present && !m.exists && m.origin.exists {
			from = m.origin.Real
		}
		change := m.change(kind, from, before, after)
		if from != m.Real && !m.origin.present && !pathname.Within(from, m.call.Tmp.Host) {
			change.FromPath = pathname.Relative(m.workspace(), from)
		}
		changes, diffBytes = append(changes, change), diffBytes+len(change.Diff)
	}
	if inTmp {
		lines = append(lines, tmpNote)
	}
	result := toolspec.OK(strings.Join(lines, "\n"))
	result.Changes = changes
	return result
}
