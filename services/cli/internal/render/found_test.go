package render_test

import (
	"strings"
	"testing"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

func TestACallThatOnlyLooksSaysWhatItFound(t *testing.T) {
	for _, c := range [][3]string{
		{"grep", "a.go:1:x\na.go:9:x\n2026-01-02.md:3:x", "3 matches in 2 files"},
		{"grep", "a.go-1-at 10:30:00\na.go:2:x\n--\nMakefile-4-echo 1:2:3", "1 match"},
		{"grep", "a.go\nb.go", "2 files"},
		{"grep", "[No matches. Files that git ignores were not searched.]", "No matches. Files that git ignores were not searched."},
		{"grep", "a:1:x\nb:1:x\n[These are the first 2 matching lines.]", "2 matches in 2 files. These are the first 2 matching lines."},
		{"find_files", "a.tsx\n[id].tsx", "2 files"},
		{"list_dir", "[The folder is empty.]", "The folder is empty."},
		{"read_git", "## main\n M a.go\n", "2 lines ## main M a.go"},
		{"read_git", "## main", "## main"},
		{"use_capability", `["a", "b"]`, `["a", "b"]`},
		{"job", "ready\n[until matched: ready]\n[job 1: still running]", "job 1: still running ready until matched: ready"},
		{"job", "There are no jobs.", "There are no jobs."},
		{"read_file", "1\ttext", ""},
	} {
		call := &reinsv1.CallEntry{Call: &reinsv1.ToolCall{Name: c[0]}, Result: &reinsv1.ToolResult{Status: reinsv1.CallStatus_CALL_STATUS_OK, Output: c[1]}}
		shown := render.Screen{Width: 50}.Progress(transcript.Change{Kind: transcript.Finished, Entry: &reinsv1.Entry{Kind: &reinsv1.Entry_Call{Call: call}}})
		if got := strings.Join(strings.Fields(strings.TrimPrefix(shown, "  └ ")), " "); got != c[2] {
			t.Errorf("%s with %q shows %q, want %q", c[0], c[1], got, c[2])
		}
	}
}
