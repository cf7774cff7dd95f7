package files

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	maxDiffBytes = 16 << 10
	// maxComparedBytes bounds the work on a file that differs throughout.
	maxComparedBytes = 256 << 10
	contextLines     = 3
)

// changed is the result of a call that changed its target from before to after.
func (t target) changed(kind reinsv1.ChangeKind, summary, before, after string) *reinsv1.ToolResult {
	result := toolspec.OK(summary)
	result.Changes = []*reinsv1.FileChange{t.change(kind, t.Real, before, after)}
	return result
}

// change describes the target's change. source is where before was found: the target, unless it was moved here.
func (t target) change(kind reinsv1.ChangeKind, source, before, after string) *reinsv1.FileChange {
	path := pathname.Relative(t.workspace(), t.Real)
	from, to := "a/"+strings.TrimPrefix(pathname.Relative(t.workspace(), source), "/"), "b/"+strings.TrimPrefix(path, "/")
	switch {
	case kind == reinsv1.ChangeKind_CHANGE_KIND_CREATED && source == t.Real:
		from = "/dev/null"
	case kind == reinsv1.ChangeKind_CHANGE_KIND_DELETED:
		to = "/dev/null"
	}
	return &reinsv1.FileChange{Path: path, Kind: kind, Diff: diff(printable(from), printable(to), before, after)}
}

// diff returns a unified diff, cut short if it is long.
func diff(from, to, before, after string) string {
	if isBinary([]byte(before[:min(len(before), sniffBytes)])) || isBinary([]byte(after[:min(len(after), sniffBytes)])) {
		return fmt.Sprintf("Binary files %s and %s differ\n", from, to)
	}
	start, tail := commonLines(before, after)
	old, changed := before[start:len(before)-tail], after[start:len(after)-tail]
	whole := max(len(old), len(changed)) <= maxComparedBytes
	if !whole {
		old, changed = old[:min(len(old), maxComparedBytes)], changed[:min(len(changed), maxComparedBytes)]
	}
	edits := udiff.Lines(old, changed)
	for i := range edits {
		edits[i].Start += start
		edits[i].End += start
	}
	text, _ := udiff.ToUnified(from, to, before, edits, contextLines) // The edits are its own, and so in order.
	if text = toolspec.Valid(text); len(text) > maxDiffBytes || !whole {
		text = clip.Head(text, maxDiffBytes)
		text = text[:strings.LastIndexByte(text, '\n')+1] + "[The diff goes on.]\n"
	}
	return text
}

// commonLines returns how many bytes of whole lines a and b share at each end.
func commonLines(a, b string) (head, tail int) {
	for head < len(a) && head < len(b) && a[head] == b[head] {
		head++
	}
	head = strings.LastIndexByte(a[:head], '\n') + 1
	for tail < len(a)-head && tail < len(b)-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	_, rest, _ := strings.Cut(a[len(a)-tail:], "\n")
	return head, len(rest)
}
