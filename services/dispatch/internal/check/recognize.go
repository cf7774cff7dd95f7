// Package check finds the test, lint and build commands in a command line, has
// each report on itself as it runs, and judges what its exit status proves.
package check

import (
	_ "embed"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/shell"
)

const maxChecksPerLine = 64

// A signature is the leading words by which a check is known.
type signature struct {
	kind  reinsv1.CheckKind
	words []string
}

//go:embed checks.txt
var builtInText string

var builtIn = sync.OnceValue(func() (all []signature) {
	for line := range strings.Lines(builtInText) {
		words := strings.Fields(line)
		if kind, err := names.Parse[reinsv1.CheckKind](words[0]); err == nil {
			all = append(all, signature{kind, words[1:]})
		}
	}
	return all
})

func configured(cfg config.Checks) (all []signature) {
	add := func(kind reinsv1.CheckKind, commands []string) {
		for _, command := range commands {
			if words := strings.Fields(command); len(words) > 0 {
				words[0] = path.Base(words[0])
				all = append(all, signature{kind, words})
			}
		}
	}
	add(reinsv1.CheckKind_CHECK_KIND_TEST, cfg.Test)
	add(reinsv1.CheckKind_CHECK_KIND_LINT, cfg.Lint)
	add(reinsv1.CheckKind_CHECK_KIND_BUILD, cfg.Build)
	return all
}

// A check is one test, lint or build command.
type check struct {
	shell.Program
	kind reinsv1.CheckKind
	// own holds the words by which the operator's config knows it, if it does.
	own []string
}

// find returns the checks among programs. With least at Maybe, that includes the
// likes of "make $target", which only their run can tell.
func find(programs []shell.Program, cfg config.Checks, least shell.Match) []check {
	found, _ := findWithRest(programs, cfg, least)
	return found
}

// findWithRest also returns the checks past maxChecksPerLine, which find leaves out.
func findWithRest(programs []shell.Program, cfg config.Checks, least shell.Match) (found, rest []check) {
	own := configured(cfg)
	for _, p := range programs {
		s := match(p, own, least)
		c := check{Program: p, kind: s.kind, own: s.words}
		if c.kind == 0 && !cfg.Replace {
			c.kind = match(usual(p), builtIn(), least).kind
		}
		if c.kind != 0 && !says(family(p.Name), "informs", spaced(p.Args)) {
			found = append(found, c)
		}
	}
	n := min(len(found), maxChecksPerLine)
	return found[:n], found[n:]
}

func match(p shell.Program, signatures []signature, least shell.Match) signature {
	for _, s := range signatures {
		if p.Inert || s.words[0] != p.Name {
			continue
		}
		// Any computed word could be an option, which would make a check of every "python $script".
		fit := p.Matches(s.words...)
		if fit == shell.Yes || fit >= least && !slices.ContainsFunc(s.words, isOption) {
			return s
		}
	}
	return signature{}
}

func isOption(word string) bool { return strings.HasPrefix(word, "-") }

// family returns the name under which the lists know a program.
func family(name string) string {
	if strings.TrimRight(name, "0123456789.") == "python" {
		return "python"
	}
	return name
}

// besides returns the programs that are neither one of the checks nor around one, nor mere trimming.
func besides(programs []shell.Program, checks []check) []shell.Program {
	return slices.DeleteFunc(slices.Clone(programs), func(p shell.Program) bool {
		return isTrimming(p) || slices.ContainsFunc(checks, func(c check) bool { return isPartOf(p, c) })
	})
}

func isPartOf(p shell.Program, c check) bool {
	return p.Offset == c.Offset && (p.Name == c.Name && slices.Equal(p.Args, c.Args) || wraps(p, c.Program) || wraps(c.Program, p))
}

// edits reports whether a line has other programs that may write, before its first check or from there on.
func edits(command string, parsed shell.Line, checks []check) (before, after bool) {
	start := checks[0].Step
	others := slices.DeleteFunc(besides(parsed.Programs, checks), leavesFilesAlone)
	// Where a check's own output goes is no edit.
	printsTo := func(part string, in func(shell.Program) bool) bool {
		return toFile.MatchString(part) && slices.ContainsFunc(parsed.Programs, func(p shell.Program) bool {
			return in(p) && !slices.ContainsFunc(checks, func(c check) bool { return p.Step == c.Step }) && !p.Inert
		})
	}
	early := func(p shell.Program) bool { return p.Step < start }
	late := func(p shell.Program) bool { return p.Step >= start }
	before = slices.ContainsFunc(others, early) || strings.Contains(command[:start], ">")
	after = parsed.Opaque != "" || slices.ContainsFunc(others, late) || printsTo(command[start:], late) || before && parsed.Unordered
	return before, after
}

// toFile finds a redirection that is neither to a descriptor nor to the null device.
var toFile = regexp.MustCompile(`>[>|]?\s*([^&\s/>|]|/[^d])`)

func leavesFilesAlone(p shell.Program) bool {
	return p.Inert || p.Name == "wait" || p.OnlyReads() || slices.ContainsFunc([]string{"add", "commit", "tag", "push", "fetch"}, func(command string) bool { return p.Matches("git", command) == shell.Yes })
}

// prepared returns the names of files that only the steps before a line's checks mention.
func prepared(command string, checks []check) []string {
	start := checks[0].Step
	later := fileNames(command[start:])
	return slices.DeleteFunc(fileNames(command[:start]), func(name string) bool { return slices.Contains(later, name) })
}

// fileNames returns the words of a command that could be the last name of a path.
func fileNames(command string) []string {
	return strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\n/;&|<>()='\"", r) })
}

// usual rewrites the common variants of a command into the form that the list has.
func usual(p shell.Program) shell.Program {
	p.Name = family(p.Name)
	given, targets := p.Args, false
	p.Args = nil
	for i, arg := range given {
		isSetting := p.Name == "make" && (strings.Contains(arg.Text, "=") || i > 0 && isMakeValue(given[i-1].Text, arg.Text))
		targets = targets || !isOption(arg.Text) && !isSetting
		if isSetting {
			continue
		}
		if arg.Text == "clean" || strings.HasPrefix(arg.Text, "+") { // mvn clean test, cargo +nightly test
			continue
		}
		if script, _, ok := strings.Cut(arg.Text, ":"); ok && !isOption(arg.Text) { // npm run test:unit
			arg.Text = script
		}
		p.Args = append(p.Args, arg)
	}
	if p.Name == "make" && !targets {
		p.Args = append(p.Args, shell.Word{Text: "all"})
	}
	return p
}

func isMakeValue(option, word string) bool {
	return option == "-C" || option == "-f" || option == "-j" && strings.Trim(word, "0123456789") == ""
}

// isTrimming knows what models put around a check to set it up or show its output.
func isTrimming(p shell.Program) bool {
	return slices.Contains([]string{"cd", "pushd", "popd", "set", "export", "unset", "source", ".", "echo", "printf", "true", ":", "pwd", "date", "head", "tail", "tee"}, p.Name)
}

// wraps reports whether outer is the likes of timeout or sh -c, running inner.
func wraps(outer, inner shell.Program) bool {
	if i := len(outer.Args) - len(inner.Args) - 1; i >= 0 && path.Base(outer.Args[i].Text) == inner.Name {
		return slices.Equal(outer.Args[i+1:], inner.Args)
	}
	return outer.Name == "sh" && outer.Matches("sh", "-c") == shell.Yes || outer.Matches("bash", "-c") == shell.Yes
}
