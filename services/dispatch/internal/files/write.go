package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolspec"
)

// guarded is the operation of a tool that changes a file.
func guarded(change operation) operation {
	return func(ctx context.Context, t target) (*reinsv1.ToolResult, error) {
		if err := t.checkGit(); err != nil {
			return nil, err
		}
		return change(ctx, t)
	}
}

// makeDir opens a folder, and creates what is missing of it, but never the workspace itself.
func (t target) makeDir(path string) (nofollow.Dir, error) {
	dir, err := nofollow.OpenDir(t.workspace())
	if err != nil {
		return dir, fmt.Errorf("the workspace %s has been moved or deleted, so nothing was written; stop and tell the user", t.workspace())
	}
	if below, inside := strings.CutPrefix(path+"/", strings.TrimSuffix(t.workspace(), "/")+"/"); inside {
		return dir.Descend(below, true)
	}
	dir.Close()
	return nofollow.MakeDir(path)
}

type writeArguments struct {
	Path    string `json:"path" doc:"A path relative to the workspace."`
	Content string `json:"content" doc:"All of the file's text."`
}

func prepareWrite(call *tool.Call, args writeArguments) (tool.Plan, error) {
	switch {
	case len(args.Content) > maxEditBytes:
		return tool.Plan{}, fmt.Errorf("the content is larger than %d MiB; have a command generate it", maxEditBytes>>20)
	case strings.HasSuffix(args.Path, "/"):
		return tool.Plan{}, errors.New("the path names a folder; name a file, and its folders will be created")
	}
	return plan(call, args.Path, guarded(args.write), tool.Write)
}

func (args writeArguments) write(ctx context.Context, t target) (*reinsv1.ToolResult, error) {
	s, err := openSlot(ctx, t.Real, t.makeDir)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if !s.exists {
		summary := fmt.Sprintf("Created %s (%s).", t.Shown, count(len(args.Content), "byte"))
		return t.changed(reinsv1.ChangeKind_CHANGE_KIND_CREATED, summary, "", args.Content), t.store(ctx, s, args.Content)
	}
	if t.isOutdated(s) {
		return nil, t.outdated()
	}
	if err := t.checkReplacement(s, args.Content); err != nil {
		return nil, err
	}
	content, kept := inStyleOf(s.content, args.Content)
	if content == s.content && !s.tooLarge {
		return toolspec.OK(t.Shown + " already has this content." + kept), nil
	}
	if err := t.checkKnown(s); err != nil {
		return nil, err
	}
	if !utf8.ValidString(s.content) {
		kept += " It was not UTF-8, and now is."
	}
	summary := fmt.Sprintf("Replaced %s (%s).%s%s", t.Shown, count(len(content), "byte"), kept, s.linkNote())
	result := t.changed(reinsv1.ChangeKind_CHANGE_KIND_MODIFIED, summary, s.content, content)
	if s.tooLarge {
		result.Changes[0].Diff = ""
	}
	return result, t.store(ctx, s, content)
}

// checkKnown refuses, once, to replace a file of which the model may not even know that it exists. A repeat
// goes through, since some files cannot be read, and the model may have seen this one through a command.
func (t target) checkKnown(s *slot) error {
	isScratch := t.call.Tmp.Host != "" && pathname.Within(t.Real, t.call.Tmp.Host)
	if t.call.History.HasSeen(t.Real) || s.content == "" && !s.tooLarge || isScratch {
		return nil
	}
	t.call.History.Saw(t.Real, objects.Sum(objects.Blob, []byte(s.content)))
	return fmt.Errorf("%s exists and you have not read it, so it is left as it is; read it first, or repeat the call if you mean to discard all that it holds", t.Shown)
}

// checkReplacement refuses content that has read_file's marks in place of what it could not show of the file.
func (t target) checkReplacement(s *slot, content string) error {
	switch {
	case strings.Count(content, leftOut) > strings.Count(s.content, leftOut) && strings.Contains(s.content, `"cells"`):
		return fmt.Errorf("the content has what read_file shows in place of an image, so %s would lose that image; edit only the lines that change", t.Shown)
	case strings.Contains(content, unreadable) && !utf8.ValidString(s.content):
		return t.notUTF8()
	}
	return nil
}

// inStyleOf gives content the marks of the file that it replaces. read_file does
// not show them, so the model can't be expected to write them.
func inStyleOf(existing, content string) (styled, note string) {
	if crlf := strings.Count(existing, "\r\n"); crlf > strings.Count(existing, "\n")/2 && !strings.Contains(content, "\r") {
		content, note = strings.ReplaceAll(content, "\n", "\r\n"), " It keeps its CRLF line endings; to change those, delete it first."
	}
	if strings.HasPrefix(existing, bom) && !strings.HasPrefix(content, bom) {
		content, note = bom+content, note+" It keeps its byte order mark."
	}
	return content, note
}

type editArguments struct {
	Path       string `json:"path" doc:"A path relative to the workspace."`
	OldText    string `json:"old_text" doc:"The text to replace."`
	NewText    string `json:"new_text" doc:"What to put in its place."`
	ReplaceAll bool   `json:"replace_all,omitempty" doc:"Replace every occurrence."`
}

func prepareEdit(call *tool.Call, args editArguments) (tool.Plan, error) {
	switch {
	case args.OldText == "":
		return tool.Plan{}, errors.New("old_text is empty; to create a file or replace all of it, use write_file")
	case withLF(args.OldText) == withLF(args.NewText):
		return tool.Plan{}, errors.New("old_text and new_text are the same, line endings aside")
	}
	return plan(call, args.Path, guarded(args.edit), tool.Write, tool.Read)
}

func (args editArguments) edit(ctx context.Context, t target) (*reinsv1.ToolResult, error) {
	s, err := openSlot(ctx, t.Real, nofollow.OpenDir)
	if err != nil {
		return nil, err
	}
	defer s.close()
	switch {
	case !s.exists:
		return nil, unix.ENOENT
	case s.tooLarge:
		return nil, t.tooLargeToEdit()
	case isUTF16([]byte(s.content[:min(len(s.content), 2)])):
		return nil, t.inUTF16()
	case t.isOutdated(s):
		return nil, t.outdated()
	case wouldGarble(s.content, args.OldText, args.NewText):
		return nil, t.notUTF8()
	}
	content, n, err := replace(s.content, args.OldText, args.NewText, args.ReplaceAll)
	if err != nil {
		return nil, fmt.Errorf("%s is unchanged: %w", t.Shown, err)
	}
	if content == s.content {
		return toolspec.OK(t.Shown + " already has this content."), nil
	}
	summary := fmt.Sprintf("Edited %s (%s).%s", t.Shown, count(n, "replacement"), s.linkNote())
	result := t.changed(reinsv1.ChangeKind_CHANGE_KIND_MODIFIED, summary, s.content, content)
	if _, hunks, ok := strings.Cut(result.GetChanges()[0].GetDiff(), "\n@@"); ok {
		result.Output += "\n@@" + withLF(hunks)
	}
	return result, t.store(ctx, s, content)
}

// wouldGarble reports whether content is in an encoding in which old cannot be found, or added cannot be written.
func wouldGarble(content, old, added string) bool {
	return !isASCII(added) && isLegacy(content) || strings.Contains(old, unreadable) && !utf8.ValidString(content)
}

func (t target) tooLargeToEdit() error {
	return fmt.Errorf("%s is larger than %d MiB; change it with a command", t.Shown, maxEditBytes>>20)
}

func (t target) inUTF16() error {
	return fmt.Errorf("%s is encoded as UTF-16, which an edit cannot keep; convert it with iconv first", t.Shown)
}

func (t target) notUTF8() error {
	return fmt.Errorf("%s is not UTF-8 (%s stands for the bytes that can't be shown), so this change would garble it; edit only plain ASCII text, or convert the file with iconv first", t.Shown, unreadable)
}

// isOutdated reports whether the model knows the file with other content, and so would overwrite a change that it has not seen.
func (t target) isOutdated(s *slot) bool {
	return t.call.History.Outdated(t.Real, objects.Sum(objects.Blob, []byte(s.content)))
}

func (t target) outdated() error {
	return fmt.Errorf("%s has changed since you last read it, by a job or by someone else, so it is left as it is; read it again, then make your change", t.Shown)
}

func (t target) store(ctx context.Context, s *slot, content string) error {
	err := s.store(content, func(rename func() error) error { return t.record(ctx, rename, t.Real) })
	if err == nil {
		t.call.History.Saw(t.Real, objects.Sum(objects.Blob, []byte(content)))
	}
	return err
}

// record runs the step that changes the paths, as part of the workspace's history.
func (t target) record(ctx context.Context, step func() error, paths ...string) error {
	if t.call.Window == nil {
		return step()
	}
	return t.call.Window.Replace(ctx, step, paths...)
}

type deleteArguments struct {
	Path string `json:"path" doc:"A path relative to the workspace."`
}

func prepareDelete(call *tool.Call, args deleteArguments) (tool.Plan, error) {
	path, err := view.Locate(call.Scope.GetWorkspacePath(), args.Path)
	plan := planAt(call, path.Unfollowed(), guarded(remove), tool.Write) // A link goes; its target is not touched.
	plan.OnlyDeletes = true
	return plan, err
}

func remove(ctx context.Context, t target) (*reinsv1.ToolResult, error) {
	switch t.Real {
	case t.workspace():
		return nil, errors.New("the workspace itself cannot be deleted")
	case t.call.Tmp.Host:
		return nil, fmt.Errorf("%s itself cannot be deleted", t.Shown)
	}
	dir, err := nofollow.OpenDir(filepath.Dir(t.Real))
	if err != nil {
		return nil, err
	}
	s := &slot{dir: dir, name: filepath.Base(t.Real)}
	defer s.close()
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	flags := 0
	if err := s.load(); errors.Is(err, unix.EISDIR) { // The content is only for the diff.
		flags = unix.AT_REMOVEDIR
	} else if s.exists && t.isOutdated(s) {
		return nil, t.outdated()
	}
	if err := t.record(ctx, func() error { return unix.Unlinkat(int(dir), s.name, flags) }, t.Real); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s is a folder that is not empty; delete what is in it first, or use a command", t.Shown)
	} else if err != nil {
		return nil, err
	}
	dir.Flush()
	t.call.History.Saw(t.Real, objects.ID{})
	result := t.changed(reinsv1.ChangeKind_CHANGE_KIND_DELETED, "Deleted "+t.Shown+".", s.content, "")
	if flags != 0 {
		result.Changes = nil // As with a command, a folder that comes or goes is no changed file.
	}
	return result, nil
}
