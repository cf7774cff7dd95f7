package shell

import (
	"fmt"
	"strconv"
	"strings"
)

// prefix starts every name that an instrumented line adds. None of them is exported.
const prefix = "__reins_"

// A Script is a command line in which some commands report how they were run and how they ended.
type Script struct {
	// Text is for bash. It first reads a key and a newline from its descriptor,
	// and then writes to it what a [Log] reads.
	Text string
	// Sites holds the offsets of the commands that report.
	Sites []int
	// Final is the site whose status is the line's own exit code, or -1. It reports
	// no end, so that bash can still replace itself with the program.
	Final int
}

// Instrument makes the simple commands at offsets, as [Program.Offset] gives them,
// report on the descriptor fd. It leaves out any command for which that could
// change what the line does.
//
// Each command stays where it is and is run by the shell that would have run it,
// and no line is added, so bash's own messages stay the same.
func Instrument(command string, line Line, offsets []int, fd int) Script {
	script, descriptor := Script{Text: command, Final: -1}, strconv.Itoa(fd)
	file, err := parse(command)
	if err != nil {
		return script
	}
	h := habitsOf(command, file, line, descriptor)
	sites := findSites(command, file, h, offsets)
	if h.introspects || len(sites) == 0 {
		return script
	}
	w, done := instrumenter{command: command, fd: descriptor}, 0
	var text strings.Builder
	last, chained := finalStmt(file)
	for _, s := range sites {
		start, end := s.span()
		text.WriteString(command[done:start])
		if done = end; s.stmt == last && !s.exempt && !h.traps {
			script.Final = s.offset()
			text.WriteString(w.final(s, chained))
		} else {
			text.WriteString(w.enclosed(s))
		}
		if s.pipeAll != nil { // The command now has the 2>&1 that this stood for.
			pipe := int(s.pipeAll.OpPos.Offset())
			text.WriteString(command[done:pipe] + "|")
			done = pipe + len("|&")
		}
		script.Sites = append(script.Sites, s.offset())
	}
	// Bash replaces itself with the end of "a && b" only if that is all of a line.
	link := "; "
	if chained && script.Final >= 0 && len(file.Stmts) == 1 && file.Stmts[0].Pos().Line() == 1 {
		link = " && "
	}
	script.Text = w.prelude() + link + text.String() + command[done:]
	return script
}

// An instrumenter writes the shell code. What it adds runs with its errors sent
// to /dev/null, which keeps it out of a trace too.
type instrumenter struct{ command, fd string }

// expand fills in a piece of shell code, in which ~ stands for prefix.
func (w instrumenter) expand(code string) string {
	return strings.NewReplacer("~", prefix, ">&FD", ">&"+w.fd, "-u FD", "-u "+w.fd).Replace(code)
}

// describer is the start of a subshell that defines ~describe. That function
// reports its arguments and the state of the shell, and fails if its first
// argument names no program. One write holds one field, so that the fields of
// commands that run at once do not mix.
const describer = `( builtin set +aeu; ~traps=$(builtin trap -p); ` +
	`~put() { builtin printf '%s %s %s %s\0' "$~key" "$~run" "$1" "$2" >&FD; }; ` +
	`~describe() { ~put b "$1" || builtin return; builtin shift; ` +
	`for ~word; do ~put a "$~word"; done; ` +
	`while IFS= builtin read -r ~word; do ~put v "$~word=${!~word}"; done < <(builtin compgen -e); ` +
	`~type=$(builtin type -t -- "$1"); ~put k "$~type"; ~put p "$(builtin type -P -- "$1")"; ` +
	`~put f "$(builtin declare -Fx)"; ~put t "$~traps"; builtin cd -P . && ~put d "$PWD"; ~put r; ` +
	`[[ $~type != function && $~type != alias ]]; }; `

// prelude takes the key, which is not in the text because other processes can read that.
// It then describes the shell as it starts.
func (w instrumenter) prelude() string {
	return w.expand(`{ ~run=(0 "$_"); builtin read -r -u FD ~key; ` + describer + `~describe -1 ); builtin : "${~run[1]}"; } 2>/dev/null`)
}

// parts returns the code that expands a site's arguments ahead of it, if that is
// needed; the code that reports its start; and the command on one line.
func (w instrumenter) parts(s site) (hoist, begin, command string) {
	name, args := source(w.command, s.call.Args[0]), source(w.command, s.call.Args[1:]...)
	if s.hoists(w.command) {
		hoist, args = w.expand("~args=( ")+args+") || builtin :; ", w.expand(`"${~args[@]}" `)
	}
	var assigns strings.Builder
	for _, assign := range s.call.Assigns {
		if runsCommands(assign) { // It must not run twice, so its text stands for its value.
			_, value, _ := strings.Cut(strings.TrimSpace(source(w.command, assign)), "=")
			assigns.WriteString(assign.Name.Value + "=" + Quote(value) + " ")
		} else {
			assigns.WriteString(source(w.command, assign))
		}
	}
	begin = w.expand(`~run=("${BASHPID-$$}"); `+describer) + assigns.String() + w.expand("~describe ") + fmt.Sprint(s.offset(), " ") + name + args + ")"
	return hoist, begin, source(w.command, s.call.Assigns...) + name + args + source(w.command, s.stmt.Redirs...)
}

// inPlace returns the command with as many line breaks as the original has beyond those of hoist.
func (w instrumenter) inPlace(s site, hoist, command string) string {
	start, end := s.span()
	if hoist == "" {
		return w.command[start:end]
	}
	return command + strings.Repeat("\\\n", strings.Count(w.command[start:end], "\n")-strings.Count(hoist, "\n"))
}

func (w instrumenter) final(s site, chained bool) string {
	hoist, begin, command := w.parts(s)
	link := "; "
	if chained {
		link = " && "
	}
	return "{ " + hoist + "{ " + begin + " || builtin :; } 2>/dev/null; }" + link + w.inPlace(s, hoist, command)
}

// enclosed keeps the command's failure from ending the shell until it has been
// reported. A subshell then fails in its place, with $_ as the command left it.
// A function of the same name runs as typed, since errexit must hold inside it.
func (w instrumenter) enclosed(s site) string {
	hoist, begin, command := w.parts(s)
	var merge, pardon string
	if s.pipeAll != nil {
		merge = " 2>&1"
	}
	if s.exempt {
		pardon = " && { builtin : \"$_\"; } 2>/dev/null"
	}
	const keep = `{ ~end=("$?" "$_"); } 2>/dev/null`
	end := w.expand(` && ` + keep + ` || ` + keep + `; ` +
		`{ builtin printf '%s %s e %s\0' "$~key" "$~run" "$~end" >&FD || builtin :; builtin : "${~end[1]}"; } 2>/dev/null; ` +
		`( { builtin exit "$~end"; } 2>/dev/null )`)
	return "{ " + hoist + "if { " + begin + "; } 2>/dev/null; then " +
		w.inPlace(s, hoist, command) + merge + end + pardon + "; else " + command + merge + "; fi; }"
}
