package cli

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/term"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/services/cli/internal/render"
)

// output sends what was asked for to stdout, and all else to stderr.
type output struct {
	json           bool
	stdout, stderr render.Screen
}

func newOutput(json bool) output {
	return output{json: json, stdout: screenOf(os.Stdout), stderr: screenOf(os.Stderr)}
}

func screenOf(f *os.File) render.Screen {
	width, _, err := term.GetSize(int(f.Fd()))
	if err != nil {
		return render.Screen{}
	}
	return render.Screen{Width: width, Color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// print writes rendered text to stdout.
func (output) print(text string) error {
	if text == "" {
		return nil
	}
	_, err := fmt.Println(text)
	return err
}

// progress writes rendered text to stderr.
func (output) progress(text string) {
	if text != "" {
		fmt.Fprintln(os.Stderr, text)
	}
}

// show prints m under --json, and otherwise the text that describes it.
func (o output) show(m proto.Message, text string) error {
	if o.json {
		return render.WriteJSON(os.Stdout, m)
	}
	return o.print(text)
}

// content prints a file or a patch. A pipe gets the exact bytes, and a terminal
// what display makes of them.
func (o output) content(m proto.Message, exact string, display func(string) string) error {
	if o.json {
		return render.WriteJSON(os.Stdout, m)
	}
	if isTerminal(os.Stdout) {
		exact = display(exact)
	}
	_, err := os.Stdout.WriteString(exact)
	return err
}

// A diff is the answer to a call for a patch.
type diff interface {
	proto.Message
	GetPatch() string
	GetPatchData() []byte
	GetTruncated() bool
}

// patch prints a diff, and then fails if that is not whole.
func (o output) patch(d diff) error {
	if err := o.content(d, d.GetPatch()+string(d.GetPatchData()), o.stdout.Diff); err != nil || !d.GetTruncated() {
		return err
	}
	return errors.New("files were left out of the diff; if it is too large, name fewer paths")
}

// listing prints the items of a paged call as a table, or as JSON lines.
type listing[M proto.Message] struct {
	header []string
	row    func(M) []string
	page   func(token string) (items []M, next string, err error)
	// limit is 0 for all.
	limit int
	empty string
}

func (l listing[M]) print(o output) error {
	rows := [][]string{nil}
	for _, title := range l.header {
		rows[0] = append(rows[0], o.stdout.Paint(render.Dim, title))
	}
	count, token := 0, ""
	for more := true; more; more = token != "" {
		items, next, err := l.page(token)
		if err != nil {
			return err
		}
		token = next
		if left := l.limit - count; l.limit > 0 && (len(items) > left || len(items) == left && next != "") {
			items, token = items[:left], ""
			defer o.progress(o.stderr.Note("There are more; --limit 0 lists all."))
		}
		count += len(items)
		for _, item := range items {
			if !o.json {
				rows = append(rows, cells(l.row(item)))
			} else if err := render.WriteJSON(os.Stdout, item); err != nil {
				return err
			}
		}
	}
	switch {
	case o.json:
		return nil
	case count == 0:
		o.progress(l.empty)
		return nil
	}
	return o.print(render.Screen{}.Table(rows))
}

func cells(row []string) []string {
	for i, cell := range row {
		if row[i] = render.OneLine(cell); row[i] == "" {
			row[i] = "-"
		}
	}
	return row
}
