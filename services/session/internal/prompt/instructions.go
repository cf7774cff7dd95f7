package prompt

import (
	"path"
	"regexp"
	"strings"
	"sync"
	"text/template"

	"github.com/reins/reins/gen/reins/internalv1"
)

// hostTag finds the tags that set the host's words apart from a project's.
var hostTag = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)<(\s*/\s*(instructions|skills)|/?turn\s*>)`) })

func inert(text string) string { return hostTag().ReplaceAllString(text, "&lt;$1") }

var instructions = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"own":   path.IsAbs,
		"inert": inert,
	}).ParseFS(files, "text/instructions.tmpl"))
})

// Instructions is what an agent has yet to be told of the user's and the project's own files.
type Instructions struct {
	Files []*internalv1.InstructionFile
	// Gone has the paths of those that it knows and that no longer apply.
	Gone   []string
	Skills []*internalv1.ProjectSkill
}

// String is empty if there is nothing to tell.
func (i Instructions) String() string {
	if len(i.Files)+len(i.Gone)+len(i.Skills) == 0 {
		return ""
	}
	var out strings.Builder
	if err := instructions().ExecuteTemplate(&out, "instructions", i); err != nil {
		panic(err) // as in render
	}
	return out.String()
}
