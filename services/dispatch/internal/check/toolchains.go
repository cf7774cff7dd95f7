package check

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/reins/reins/services/internal/shell"
)

// A row is one rule of toolchains.txt.
type row struct {
	programs []string
	rule     string
	pattern  func() *regexp.Regexp
}

//go:embed toolchains.txt
var toolchainsText string

var rows = sync.OnceValue(func() (all []row) {
	for line := range strings.Lines(toolchainsText) {
		fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
		if len(fields) < 3 || fields[0] == "#" {
			continue
		}
		pattern := fields[2]
		switch fields[1] {
		case "informs", "skips", "selects":
			pattern = `(^| )(` + pattern + `)($|[ =])`
		case "allows", "reads", "obeys":
			pattern = `(?s)^(` + pattern + `)$`
		}
		all = append(all, row{strings.Split(fields[0], ","), fields[1], sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })})
	}
	return all
})

func (r row) is(program, rule string) bool {
	return r.rule == rule && (r.programs[0] == "*" || slices.Contains(r.programs, program))
}

// says reports whether one of a program's rows of that rule matches text.
func says(program, rule, text string) bool {
	return slices.ContainsFunc(rows(), func(r row) bool { return r.is(program, rule) && r.pattern().MatchString(text) })
}

func texts(words []shell.Word) []string {
	all := make([]string, len(words))
	for i, word := range words {
		all[i] = word.Text
	}
	return all
}

func spaced(words []shell.Word) string { return strings.Join(texts(words), " ") }

// skips reports whether arguments may keep a program from doing all its work, or from failing.
func skips(program string, args []string) bool {
	if text := strings.Join(args, " "); says(program, "informs", text) || says(program, "skips", text) {
		return true
	}
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.ContainsFunc(rows(), func(r row) bool { return r.is(program, "allows") }) &&
		slices.ContainsFunc(args, func(arg string) bool { return isOption(arg) && !says(program, "allows", arg) })
}

// optionsIn returns the arguments that a variable's value stands for. Make takes bare letters for options.
func optionsIn(value string) []string {
	words := strings.Fields(strings.NewReplacer(`"`, "", "'", "", `\`, "").Replace(value))
	if len(words) > 0 && !isOption(words[0]) && !strings.Contains(words[0], "=") {
		words[0] = "-" + words[0]
	}
	return words
}

// steers reports whether a variable may make a toolchain skip work. Every toolchain
// counts, since a check such as "make test" runs others.
func steers(name, value string) bool {
	return slices.ContainsFunc(rows(), func(r row) bool {
		switch {
		case value == "":
		case r.rule == "obeys":
			return r.pattern().MatchString(name + "=" + value)
		case r.rule == "reads" && r.pattern().MatchString(name):
			program, args := r.programs[0], optionsIn(value)
			return strings.ContainsAny(value, "$`") || skips(program, args) || says(program, "selects", strings.Join(args, " "))
		}
		return false
	})
}
