// Package prompt writes the system prompt, the turn's header, the host's messages and the
// descriptions of session's tools, from the text folder. A tool words its own results.
package prompt

import (
	"embed"
	"strings"
	"sync"
	"text/template"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/toolspec"
)

//go:embed text
var files embed.FS

var messages = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"hosts": hostList,
		"inc":   func(i int) int { return i + 1 },
		"inert": inert,
		"join":  strings.Join,
		"word":  names.Of,
	}).ParseFS(files, "text/messages.tmpl", "text/surroundings.tmpl"))
})

// render and read panic on failure, which only an edit of the embedded text can cause.
func render[D any](name string, data D) string {
	var out strings.Builder
	if err := messages().ExecuteTemplate(&out, name, data); err != nil {
		panic(err)
	}
	// The text is stored in events, and may hold a file's name, which can be any bytes.
	return toolspec.Valid(out.String())
}

func read(name string) string {
	text, err := files.ReadFile("text/" + name + ".md")
	if err != nil {
		panic(err)
	}
	return strings.TrimSpace(string(text))
}

// Tool returns the description of one of session's own tools.
func Tool(name string) string { return read("tools/" + name) }

// Mode is what a mode means.
type Mode struct {
	Name     string
	Summary  string
	Guidance string
}

// Describe returns a mode's text, whose first line is its summary.
func Describe(mode reinsv1.Mode) Mode {
	name := names.Of(mode)
	summary, guidance, _ := strings.Cut(read("modes/"+name), "\n")
	return Mode{Name: name, Summary: summary, Guidance: guidance}
}
