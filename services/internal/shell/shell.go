// Package shell reads a bash command line without running it, and reports
// which programs it names and whose exit code reaches the line's own.
//
// It judges what was typed. It follows chains, substitutions, functions,
// "sh -c", eval and wrappers such as env, but it does not open scripts or
// interpret other languages: "make deploy" runs make, and nothing more is known.
package shell

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

// A line past one of these limits is opaque.
const (
	maxLength  = 1 << 20 // bytes
	maxScripts = 8       // scripts within scripts, as with sh -c and eval
	maxDepth   = 500     // statements and wrappers within each other
	maxFrames  = 5000    // of the parser's stack
)

// A Line is what can be told about a command line.
type Line struct {
	// Programs lists every command that may run. A wrapper and the command
	// that it wraps are both listed.
	Programs []Program
	// Opaque is empty if Programs is complete. Otherwise it says what hides
	// the rest, as a clause such as "the script given to eval is computed".
	Opaque string
	// Unordered reports that something may run later than where it stands, as
	// a background job, a function or a trap does.
	Unordered bool
	// Assigns lists every NAME=value that the line gives to a variable, to env or the like.
	Assigns []Word
}

// A Program is one simple command.
type Program struct {
	// Name is the program without its directory: "git" for /usr/bin/git.
	Name string
	// Dir is the directory as typed, with its final slash, or empty when the
	// shell looks the program up.
	Dir string
	// Args are its arguments. For git they start at the subcommand.
	Args []Word
	// Inert marks what only changes the shell's own state, such as cd and
	// set, and calls of functions that the line itself defines.
	Inert bool
	// ExitVisible reports that the line can exit 0 only if this program ran
	// and exited 0. It is false whenever that is in doubt.
	ExitVisible bool
	// Offset is where, in the line, the simple command starts that runs it. A
	// wrapper shares it with all that it wraps.
	Offset int
	// Step is the offset in the line of the pipeline, loop or other command that
	// holds it. Unless the line is Unordered, all before that has ended.
	Step int
}

// Parse analyses a command line. A syntax error makes the line opaque, since
// bash still runs whatever precedes the error.
func Parse(command string) Line {
	var w walker
	if len(command) > maxLength {
		return Line{Opaque: "it is longer than 1 MiB"}
	}
	w.script(command, position{sure: true, last: true, fatal: true, step: true})
	return w.line
}

// ParseArgs analyses a command whose words have already been expanded.
func ParseArgs(args []string) Line {
	words := make([]Word, len(args))
	for i, arg := range args {
		words[i] = Word{Text: arg}
	}
	w := walker{scripts: 1}
	w.run(words, nil, position{sure: true, last: true, fatal: true})
	return w.line
}

var parsers = sync.Pool{New: func() any { return syntax.NewParser() }}

func parse(script string) (*syntax.File, error) {
	var input io.Reader = strings.NewReader(script)
	if len(script) > maxFrames {
		input = stackGuard{input}
	}
	parser := parsers.Get().(*syntax.Parser)
	defer parsers.Put(parser)
	return parser.Parse(input, "")
}

// stackGuard stops the parser when it has recursed too far. The parser has no
// such limit, and a stack overflow cannot be recovered from.
type stackGuard struct{ io.Reader }

var errTooDeep = errors.New("it is nested too deeply")

func (g stackGuard) Read(p []byte) (int, error) {
	var pc [1]uintptr
	if runtime.Callers(maxFrames, pc[:]) > 0 {
		return 0, errTooDeep
	}
	return g.Reader.Read(p)
}
