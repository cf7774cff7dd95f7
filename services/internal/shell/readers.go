package shell

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"
)

//go:embed readers.txt
var readersText string

// A reader is a row of readers.txt: it judges the arguments that follow the row's words.
type reader struct {
	rule     string
	never    []string
	options  wrapper
	operands int
}

// longestRow is the most words that a row starts with.
const longestRow = 3

var readers = sync.OnceValue(func() map[string]reader {
	rows := map[string]reader{}
	for line := range strings.Lines(readersText) {
		start, rule, _ := strings.Cut(line, "|")
		name, fields := strings.TrimSpace(start), strings.Fields(rule)
		if name == "" || name[0] == '#' {
			continue
		}
		var row reader
		if len(fields) > 0 {
			row.rule = fields[0]
		}
		switch row.rule {
		case "never":
			row.never = fields[1:]
		case "only":
			row.operands, _ = strconv.Atoi(fields[1])
			row.options = wrapper{short: fields[2], long: strings.Join(fields[3:], " ")}
		}
		rows[name] = row
	}
	return rows
})

// reads reports whether one simple command only reads or waits.
func reads(words []Word) bool {
	shortest := 1
	if words[0].is("git") {
		words, shortest = withoutHarmlessGitOptions(words), 2
		if !lacks(words[1:], readers()["git"].never, true) {
			return false
		}
	}
	for n := min(longestRow, len(words)); n >= shortest; n-- {
		texts := make([]string, n)
		for i, word := range words[:n] {
			texts[i] = word.Text
		}
		row, found := readers()[strings.Join(texts, " ")]
		if found && all(words[:n], func(w Word) bool { return w.Kind == Literal && !strings.Contains(w.Text, " ") }) {
			return row.accepts(texts[0], words[n:])
		}
	}
	return false
}

func withoutHarmlessGitOptions(words []Word) []Word {
	args := words[1:]
	for len(args) > 1 {
		switch {
		case args[0].is("--no-pager"), args[0].is("-P"), args[0].is("--no-optional-locks"):
			args = args[1:]
		case args[0].is("-C") && args[1].Kind == Literal:
			args = args[2:]
		default:
			return append(words[:1:1], args...)
		}
	}
	return append(words[:1:1], args...)
}

func (r reader) accepts(program string, args []Word) bool {
	switch r.rule {
	case "":
		return true
	case "never":
		// find goes on reading its expression after "--".
		return lacks(args, r.never, program != "find")
	case "only":
		_, operands, unread := r.options.options(args)
		return unread == nil && len(operands) <= r.operands &&
			all(operands, func(w Word) bool { return w.single() && !w.mayBeOption() })
	case "runs":
		return wrapsReader(program, args)
	}
	switch program {
	case "sed":
		return sedReads(args)
	case "test", "[":
		return testReads(args)
	case "printf":
		format := withoutSeparator(args)
		return len(format) > 0 && format[0].Kind == Literal && !strings.HasPrefix(format[0].Text, "-v") && !assignsCount(format[0].Text)
	case "read":
		given, names, unread := wrapper{short: "rd:"}.options(args)
		return unread == nil && given["d"].Kind == Literal && all(names, func(w Word) bool { return w.Kind == Literal && isPrivateName(w.Text) })
	case "date":
		// Any operand but a format sets the clock.
		_, operands, unread := wrapper{short: "uRd:r:I::", long: "utc date="}.options(args)
		return unread == nil && all(operands, func(w Word) bool { return strings.HasPrefix(w.Text, "+") })
	}
	return false
}

// lacks reports whether no argument is, or may turn out to be, one of options.
// If separates is set, a computed word after "--" is taken for an operand.
func lacks(args []Word, options []string, separates bool) bool {
	separated := false
	for i, arg := range args {
		named := arg.Kind == Literal || strings.HasPrefix(arg.Text, "--") && strings.Contains(arg.Text, "=")
		if !named && arg.mayBeOption() && !separated ||
			slices.ContainsFunc(options, func(option string) bool { return spells(arg.Text, option) }) {
			return false
		}
		// Right after an option, "--" may be that option's value.
		if separates && arg.is("--") && (i == 0 || args[i-1].Kind == Literal && !isOption(args[i-1].Text)) {
			separated = true
		}
	}
	return true
}

func wrapsReader(program string, args []Word) bool {
	wrap, _ := wrapperNamed(program)
	given, command, unread := wrap.options(args)
	if unread != nil || len(command) < wrap.operands || !all(command[:wrap.operands], Word.single) {
		return false
	}
	options := args[:len(args)-len(command)]
	command = command[wrap.operands:]
	if program == "xargs" {
		_, asks := given["p"]
		_, opensTerminal := given["o"]
		if asks || opensTerminal || !all(options, func(w Word) bool { return w.Kind == Literal }) {
			return false
		}
		if len(command) == 0 {
			return true // It runs echo.
		}
		// Input is added at the end in spite of -I, if a later option cancels that.
		command = append(xargsCommand(command, given), Word{Kind: Split})
	}
	return len(command) > 0 && reads(command)
}

// refusedTests are the test that a read-only mount changes, and those that evaluate a name.
var refusedTests = []string{"-w", "-v", "-R"}

func testReads(args []Word) bool {
	for i, arg := range args {
		if !arg.single() || slices.Contains(refusedTests, arg.Text) {
			return false
		}
		// A computed word could be one of them, unless a comparison or the end follows it.
		if arg.Kind != Literal && arg.mayBeOption() && i+1 < len(args) {
			if next := args[i+1]; next.Kind != Literal || !slices.Contains(afterOperand, next.Text) {
				return false
			}
		}
	}
	return true
}

var afterOperand = []string{"]", "=", "==", "!=", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-a", "-o"}

// assignsCount reports whether a format holds %n, which makes printf set a variable.
func assignsCount(format string) bool {
	return slices.ContainsFunc(strings.Split(format, "%")[1:], func(directive string) bool {
		return strings.HasPrefix(strings.TrimLeft(directive, "#'-+ 0123456789.*hjlLtz"), "n")
	})
}

// OnlyReads reports whether a program, apart from its redirections, only reads or waits.
func (p Program) OnlyReads() bool { return reads(append([]Word{{Text: p.Name}}, p.Args...)) }
