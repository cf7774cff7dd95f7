package acp

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/pathname"
)

const (
	maxTitleBytes = 400
	maxLocations  = 50
	// printPause is the least time between two updates of a command's output, since each replaces the last.
	printPause = 200 * time.Millisecond
)

// tools says how an editor shows a call. The verb is the host's, so that no model can write a title of its own.
var tools = [...]struct {
	name, verb string
	kind       sdk.ToolKind
}{
	{"read_file", "Read", sdk.ToolKindRead},
	{"list_dir", "List", sdk.ToolKindRead},
	{"read_git", "Read git", sdk.ToolKindRead},
	{"use_skill", "Use skill", sdk.ToolKindRead},
	{"find_files", "Find", sdk.ToolKindSearch},
	{"grep", "Search", sdk.ToolKindSearch},
	{"write_file", "Write", sdk.ToolKindEdit},
	{"edit_file", "Edit", sdk.ToolKindEdit},
	{"apply_patch", "Patch", sdk.ToolKindEdit},
	{"delete_file", "Delete", sdk.ToolKindDelete},
	{"run_command", "Run", sdk.ToolKindExecute},
	{"job", "Job", sdk.ToolKindExecute},
	{"web_fetch", "Fetch", sdk.ToolKindFetch},
	{"update_plan", "Update the plan", sdk.ToolKindThink},
	{"complete_step", "Complete a step", sdk.ToolKindThink},
	{"create_goal", "Set a Goal", sdk.ToolKindThink},
	{"update_goal", "Declare the Goal", sdk.ToolKindThink},
	{"crew", "Start a crew", sdk.ToolKindThink},
	{"enter_plan_mode", "Start planning", sdk.ToolKindSwitchMode},
	{"exit_plan_mode", "Stop planning", sdk.ToolKindSwitchMode},
	{"select_operating_mode", "Pick a style", sdk.ToolKindSwitchMode},
	{"use_capability", "Use", sdk.ToolKindOther},
	{"ask_user", "Ask a question", sdk.ToolKindOther},
	{"request_permissions", "Ask for permission", sdk.ToolKindOther},
}

func describe(entry *reinsv1.Entry) (title string, kind sdk.ToolKind) {
	call := entry.GetCall()
	for _, tool := range tools {
		if tool.name == call.GetCall().GetName() {
			title, kind = tool.verb, tool.kind
		}
	}
	if title == "" {
		title, kind = "Call "+brief(call.GetCall().GetName()), sdk.ToolKindOther
	}
	if strings.TrimSpace(call.GetSubject()) != "" {
		title += " " + brief(call.GetSubject())
	}
	if entry.GetDepth() > 0 {
		title = "Crew: " + title
	}
	return title, kind
}

// brief is text for a title.
func brief(text string) string {
	if len(text) > maxTitleBytes {
		return codeSpan(clip.Head(text, maxTitleBytes)) + "…"
	}
	return codeSpan(text)
}

func statusOf(result *reinsv1.ToolResult) sdk.ToolCallStatus {
	switch {
	case result == nil:
		return sdk.ToolCallStatusInProgress
	case result.GetStatus() == reinsv1.CallStatus_CALL_STATUS_OK:
		return sdk.ToolCallStatusCompleted
	}
	return sdk.ToolCallStatusFailed
}

// showCall names a call by its entry, since a model's ids are unique only within a conversation.
func (s *session) showCall(c transcript.Change) {
	id, call := sdk.ToolCallId(c.Entry.GetId()), c.Entry.GetCall()
	switch name := call.GetCall().GetName(); {
	case name == "ask_user", name == "request_permissions":
		// Its interaction stands for it, unless there is a failure to explain.
		if result := call.GetResult(); result != nil && result.GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK {
			s.startCall(id, c.Entry)
		}
	case c.Kind == transcript.Added:
		s.startCall(id, c.Entry)
	case c.Kind == transcript.Printed:
		s.showPrinted(id, c.Entry)
	case c.Kind == transcript.Finished:
		s.send(sdk.UpdateToolCall(id, sdk.WithUpdateStatus(statusOf(call.GetResult())),
			sdk.WithUpdateContent(s.resultContent(call.GetResult())), sdk.WithUpdateLocations(s.locations(call))))
	}
}

func (s *session) startCall(id sdk.ToolCallId, entry *reinsv1.Entry) {
	call := entry.GetCall()
	title, kind := describe(entry)
	start := &sdk.SessionUpdateToolCall{
		ToolCallId: id, Title: title, Name: optional(render.OneLine(call.GetCall().GetName())), Kind: kind,
		Status: statusOf(call.GetResult()), Content: s.resultContent(call.GetResult()), Locations: s.locations(call),
	}
	if arguments := []byte(call.GetCall().GetArguments()); json.Valid(arguments) {
		start.RawInput = arguments
	}
	s.send(sdk.SessionUpdate{ToolCall: start})
}

// showPrinted sends a command's output now, or at the end of the pause after the last.
func (s *session) showPrinted(id sdk.ToolCallId, entry *reinsv1.Entry) {
	live := entry.GetCall().GetLive()
	if s.printing[entry] || live == nil {
		return
	}
	text := live.GetText()
	if live.GetSkipped() {
		text = "…" + text
	}
	s.send(sdk.UpdateToolCall(id, sdk.WithUpdateContent(preformatted(text))))
	s.printing[entry] = true
	time.AfterFunc(printPause, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.printing, entry); entry.GetCall().GetLive() != live {
			s.showPrinted(id, entry)
		}
	})
}

func preformatted(text string) []sdk.ToolCallContent {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	return []sdk.ToolCallContent{sdk.ToolContent(sdk.TextBlock(codeBlock(text)))}
}

// resultContent has a file tool's diffs in place of its output, which says the same.
func (s *session) resultContent(result *reinsv1.ToolResult) (content []sdk.ToolCallContent) {
	var undiffed []*reinsv1.FileChange
	for _, change := range result.GetChanges() {
		hunks, cut := parseDiff(change.GetDiff())
		path, _ := s.paths.inEditor(change.GetPath())
		for _, h := range hunks {
			diff := &sdk.ToolCallContentDiff{Path: path, NewText: render.Clean(h.after)}
			if change.GetKind() != reinsv1.ChangeKind_CHANGE_KIND_CREATED || change.GetFromPath() != "" {
				diff.OldText = new(render.Clean(h.before))
			}
			content = append(content, sdk.ToolCallContent{Diff: diff})
		}
		if cut {
			content = append(content, sdk.ToolContent(sdk.TextBlock("The diff of "+codeSpan(change.GetPath())+" goes on; /diff shows all of it.")))
		}
		if hunks == nil {
			undiffed = append(undiffed, change)
		}
	}
	if content == nil || result.GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK {
		content = slices.Concat(preformatted(result.GetOutput()), content)
	}
	if undiffed != nil {
		content = append(content, preformatted(plain.Files(undiffed[:min(len(undiffed), maxLocations)]))...)
	}
	if more := len(undiffed) - maxLocations; more > 0 {
		content = append(content, sdk.ToolContent(sdk.TextBlock("And "+render.Count(more, "more file")+".")))
	}
	for _, part := range result.GetParts() {
		content = append(content, sdk.ToolContent(s.blockOf(part)))
	}
	return content
}

// locations leaves out what lies outside the workspace, since an editor that follows the agent opens them.
func (s *session) locations(call *reinsv1.CallEntry) (all []sdk.ToolCallLocation) {
	changed := map[string]uint32{}
	for _, change := range call.GetResult().GetChanges() {
		if hunks, _ := parseDiff(change.GetDiff()); hunks != nil {
			path, _ := s.paths.inEditor(change.GetPath())
			changed[path] = hunks[0].line
		}
	}
	for _, location := range call.GetLocations() {
		path, inside := s.paths.inEditor(location.GetPath())
		if !inside || len(all) == maxLocations || slices.ContainsFunc(all, func(l sdk.ToolCallLocation) bool { return l.Path == path }) {
			continue
		}
		at := sdk.ToolCallLocation{Path: path}
		if line := cmp.Or(changed[path], location.GetLine()); line > 0 {
			at.Line = new(int64(line))
		}
		all = append(all, at)
	}
	return all
}

// paths has the workspace's folder as each side knows it. They differ by a link, or by a machine.
type paths struct{ editor, server string }

// inEditor turns a path of the agent's into an absolute one of the editor's.
func (p paths) inEditor(path string) (_ string, inside bool) {
	if filepath.IsAbs(path) {
		path = pathname.Relative(p.server, filepath.Clean(path))
	}
	path = pathname.Absolute(p.editor, path)
	return path, pathname.Within(path, p.editor)
}

// forAgent turns an absolute path of the editor's into one that the agent's tools take.
func (p paths) forAgent(path string) string { return pathname.Relative(p.editor, filepath.Clean(path)) }
