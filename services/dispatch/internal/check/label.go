package check

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/shell"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	maxLabelBytes  = 512
	minSecretBytes = 8
)

// label is a check's identity: its folder, variables and words. It goes into the log,
// so the value of a variable appears only if the line, typed, holds it.
func (t trial) label(typed, workspace string) string {
	args, assigns := t.bare()
	values := map[string]string{}
	for _, name := range t.changed() {
		values[name] = t.Env[name]
	}
	maps.Copy(values, assigns)
	var words, unseen, secrets []string
	if t.Dir != workspace {
		words = append(words, "cd", shell.Quote(pathname.Relative(workspace, t.Dir)), "&&")
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if value := values[name]; value != "" && strings.Contains(typed, value) {
			words = append(words, name+"="+shell.Quote(value))
		} else {
			unseen, secrets = append(unseen, name), append(secrets, value)
		}
	}
	for _, arg := range args {
		for _, name := range slices.Sorted(maps.Keys(t.Env)) {
			if value := t.Env[name]; len(value) >= minSecretBytes && strings.Contains(arg, value) && !strings.Contains(typed, value) {
				if arg = strings.ReplaceAll(arg, value, "$"+name); !slices.Contains(unseen, name) {
					unseen, secrets = append(unseen, name), append(secrets, value)
				}
			}
		}
		words = append(words, shell.Quote(arg))
	}
	if t.isShadowed() {
		words = append(words, "# a shell", t.Type)
	} else if t.Type == "file" && t.Functions != t.start.Functions || !strings.HasSuffix(t.Path, "/"+t.line.Programs[0].Name) && t.Type == "file" {
		words = append(words, "# with commands redefined")
	}
	if len(unseen) > 0 {
		words = append(words, "# with", strings.Join(unseen, ", "), digest(strings.Join(secrets, "\x00")))
	}
	return fit(strings.Join(words, " "))
}

// bare returns the words without the wrappers that change nothing of a check, and what env sets.
func (t trial) bare() (args []string, assigns map[string]string) {
	args, assigns = t.Args, map[string]string{}
	for i, p := range t.line.Programs[1:] {
		outer := t.line.Programs[i]
		if !wraps(outer, p) || len(p.Args)+2 > len(args) || outer.Dir != "" && !t.trusts(outer.Dir) {
			break
		}
		own := args[1 : len(args)-len(p.Args)-1]
		switch plain := !slices.ContainsFunc(own, isOption); {
		case outer.Name == "env" && plain:
			for _, assign := range own {
				name, value, _ := strings.Cut(assign, "=")
				assigns[name] = value
			}
		case plain && slices.Contains([]string{"timeout", "gtimeout", "time", "nice", "nohup", "command", "exec", "npx"}, outer.Name):
		default:
			return args, assigns
		}
		args = args[len(own)+1:]
	}
	return args, assigns
}

// unobservedLabel names a check whose folder and variables are not known, so that it replaces no other.
func unobservedLabel(c check) string {
	words := []string{c.Dir + c.Name}
	for _, arg := range c.Args {
		if arg.Kind == shell.Literal {
			words = append(words, shell.Quote(arg.Text))
		} else {
			words = append(words, arg.Text+"…")
		}
	}
	return fit(strings.Join(words, " ") + " # not observed")
}

// restLabel names as one the checks that a line has too many.
func restLabel(rest []check) string {
	if len(rest) == 1 {
		return unobservedLabel(rest[0])
	}
	return fit(fmt.Sprintf("%s, nor the %d after it", unobservedLabel(rest[0]), len(rest)-1))
}

// fit shortens a label, and keeps it apart from others that start the same.
func fit(label string) string {
	if len(label) <= maxLabelBytes {
		return toolspec.Valid(label)
	}
	return clip.Head(toolspec.Valid(label), maxLabelBytes-20) + "… " + digest(label)
}

func digest(text string) string { return fmt.Sprintf("(%.4x)", sha256.Sum256([]byte(text))) }
