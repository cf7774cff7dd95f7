package render

import (
	"fmt"
	"path"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
)

const (
	maxListedFiles = 20
	// maxCommandFiles is how many are listed beneath a command.
	maxCommandFiles = 5
	// maxIgnoredFiles is how many ignored files get a line each.
	maxIgnoredFiles = 3
)

// fileRows returns a label and a text for each of the first changes, and sums up the others.
func (s Screen) fileRows(files []*reinsv1.FileChange, most int) (rows [][2]string) {
	ignored := slices.DeleteFunc(slices.Clone(files), func(f *reinsv1.FileChange) bool { return !f.GetIgnored() })
	fold := len(ignored) > maxIgnoredFiles
	if fold {
		files = slices.DeleteFunc(slices.Clone(files), (*reinsv1.FileChange).GetIgnored)
	}
	for _, file := range files[:min(len(files), most)] {
		rows = append(rows, [2]string{names.Of(file.GetKind()), s.fileName(file)})
	}
	if len(files) > most {
		rows = append(rows, [2]string{"files", fmt.Sprintf("and %d more", len(files)-most) + s.unrestorable(files[most:])})
	}
	if fold {
		rows = append(rows, [2]string{"ignored", Count(len(ignored), "file") + ": " + places(ignored) + s.unrestorable(ignored)})
	}
	return rows
}

func (s Screen) fileName(file *reinsv1.FileChange) string {
	name := exact(file.GetPath())
	if from := file.GetFromPath(); from != "" {
		name = exact(from) + " → " + name
	}
	if file.GetIgnored() {
		name += s.Paint(Dim, " (ignored)")
	}
	if file.GetNotRestorable() {
		name += s.Paint(Warn, " (not restorable)")
	}
	return name
}

func (s Screen) unrestorable(files []*reinsv1.FileChange) string {
	if lost := slices.DeleteFunc(slices.Clone(files), func(f *reinsv1.FileChange) bool { return !f.GetNotRestorable() }); len(lost) > 0 {
		return s.Paint(Warn, fmt.Sprintf(" (%d not restorable)", len(lost)))
	}
	return ""
}

// places names the first few topmost folders or files that hold some changes.
func places(files []*reinsv1.FileChange) string {
	var tops []string
	for _, file := range files {
		top := file.GetPath()
		if path.IsAbs(top) {
			top = path.Dir(top) + "/"
		} else if i := strings.IndexByte(top, '/'); i >= 0 {
			top = top[:i+1]
		}
		if top = exact(top); slices.Contains(tops, top) {
			continue
		} else if len(tops) > maxIgnoredFiles {
			return strings.Join(tops, ", ") + ", …"
		}
		tops = append(tops, top)
	}
	return strings.Join(tops, ", ")
}

func (s Screen) fileTable(margin string, rows [][2]string) string {
	var table [][]string
	for _, row := range rows {
		table = append(table, []string{margin + s.Paint(Dim, row[0]), row[1]})
	}
	return s.Table(table)
}

// Files lists the files of a diff, among them those of which a patch can say nothing.
func (s Screen) Files(files []*reinsv1.FileChange) string {
	if len(files) == 0 {
		return s.Note("No file changed.")
	}
	return s.fileTable("", s.fileRows(files, maxListedFiles))
}

// Restored tells what an undo did or, in a dry run, would do. It names each path that was left alone.
func (s Screen) Restored(undo *reinsv1.FilesRestored, dryRun bool) string {
	verb, would := "Undid", "Would undo"
	if undo.GetRedo() {
		verb, would = "Redid", "Would redo"
	}
	if dryRun {
		verb = would
	}
	head := verb + " " + Count(len(undo.GetTurnIds()), "turn")
	if len(undo.GetKept()) > 0 {
		head += ", except for " + Count(len(undo.GetKept()), "path")
	}
	rows := s.fileRows(undo.GetRestored(), maxListedFiles)
	if len(rows) == 0 {
		rows = append(rows, [2]string{"files", "none changed"})
	}
	for _, kept := range undo.GetKept() {
		rows = append(rows, [2]string{"left alone", exact(kept.GetPath()) + ": " + s.Paint(Warn, whyKept(kept))})
	}
	if undo.GetTruncated() {
		rows = append(rows, [2]string{"files", s.Paint(Warn, "there are more than can be listed")})
	}
	return Lines(s.mark("↶", Accent, Plain, head+"."), s.fileTable("  ", rows))
}

func whyKept(kept *reinsv1.KeptFile) string {
	switch kept.GetReason() {
	case reinsv1.KeptReason_KEPT_REASON_CHANGED_SINCE:
		return "someone else has changed it since"
	case reinsv1.KeptReason_KEPT_REASON_NOT_HELD:
		return "the history does not hold it"
	case reinsv1.KeptReason_KEPT_REASON_SHARED:
		return "another session's command may have changed it"
	case reinsv1.KeptReason_KEPT_REASON_FAILED:
		return "it could not be written (" + OneLine(kept.GetDetail()) + "); repeat the undo"
	default:
		return names.Of(kept.GetReason())
	}
}
