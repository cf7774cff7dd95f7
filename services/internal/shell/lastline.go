package shell

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

var (
	// seesEval matches what can tell a script that eval runs from one that bash runs itself: a
	// trace, and the traps that fire for eval as for any command.
	seesEval = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\bset\s[^\n;]*(-\w*[xv]|xtrace|verbose)|\btrap\s(?s:.*)\b(ERR|DEBUG)\b`)
	})
	// changesParsing matches what must have run before the next line is read.
	changesParsing = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b(shopt|alias|posix)\b`) })
	// looksBack matches what depends on the command before it.
	looksBack = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\$\{?[?_]|PIPESTATUS|\b(exit|eval|source)\b|^\s*\.\s`)
	})
)

// SplitLastLine divides a script into the lines for eval to run, and a last line that can be read
// before they run, and run as if nothing came between. Either may be empty. It reports false for a script that
// only "bash -c" itself runs faithfully, such as one with a syntax error.
func SplitLastLine(script string) (head, last string, ok bool) {
	file, err := parse(script)
	trimmed := strings.TrimRight(script, "\n")
	if err != nil || strings.HasSuffix(trimmed, `\`) {
		return "", "", false
	}
	start := strings.LastIndexByte(trimmed, '\n') + 1
	if start == 0 {
		return "", trimmed, true
	} else if seesEval().MatchString(script) {
		return "", "", false
	}
	head, last = trimmed[:start], trimmed[start:]
	var begins, crosses bool
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			begins = begins || int(node.Pos().Offset()) >= start
			crosses = crosses || int(node.Pos().Offset()) < start && int(node.End().Offset()) > start
		case *syntax.FuncDecl: // it may look back
			crosses = true
		}
		return true
	})
	if !begins || crosses || strings.HasSuffix(head, "\\\n") || looksBack().MatchString(last) || changesParsing().MatchString(head) {
		return script, "", true
	}
	return head, last, true
}

// CannotSeeItsShell reports whether "bash -c" can run a script without the script finding itself in
// a list of processes: bash becomes its one program, or it runs only tools that list none.
func CannotSeeItsShell(script string) bool {
	file, err := parse(script)
	if err != nil || len(file.Stmts) == 0 {
		return false
	}
	runs := func(node syntax.Node, names ...string) bool {
		call, ok := node.(*syntax.CallExpr)
		return ok && len(call.Args) > 0 && slices.Contains(names, call.Args[0].Lit())
	}
	first := file.Stmts[0]
	if _, simple := first.Cmd.(*syntax.CallExpr); simple && !strings.ContainsAny(script, "\n`(&!;#<>") &&
		!runs(first.Cmd, "", ".", "source", "eval", "command", "builtin", "trap") {
		return true
	}
	plain := !strings.Contains(script, "proc")
	syntax.Walk(file, func(node syntax.Node) bool {
		if _, isCall := node.(*syntax.CallExpr); isCall {
			plain = plain && runs(node, "cat", "cd", "cp", "echo", "false", "grep", "head", "ls", "mkdir", "mv", "printf", "pwd", "rm", "sort", "tail", "test", "touch", "true", "wc")
		}
		return plain
	})
	return plain
}
