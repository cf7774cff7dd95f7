package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxReadOnly is the length in bytes of the longest line that ReadsOnly examines.
const maxReadOnly = 16 << 10

// ReadsOnly reports whether a line is made only of programs that read files or
// wait, and redirects to no file. Such a line behaves the same with the
// workspace mounted read-only, among other processes and on another network.
//
// Parse looks for what a line may do; this accepts only syntax, programs and
// arguments that are known to be harmless, and is false in any doubt.
func ReadsOnly(command string) bool {
	if len(command) > maxReadOnly || mayParseDifferently(command) {
		return false
	}
	file, err := parse(command)
	if err != nil {
		return false
	}
	line := readingLine{variables: map[string]contents{}}
	harmless := true
	syntax.Walk(file, func(node syntax.Node) bool {
		harmless = harmless && line.accepts(node)
		return harmless
	})
	// Calls are judged last, because in a loop a later assignment reaches an earlier call.
	return harmless && len(line.calls) > 0 && all(line.calls, func(call *syntax.CallExpr) bool {
		words := make([]Word, len(call.Args))
		for i, arg := range call.Args {
			words[i] = line.word(arg)
		}
		return reads(words)
	})
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// mayParseDifferently finds the corners in which bash and the parser may
// disagree: control characters, escapes within backquotes, and a backslash at
// the end of a comment.
func mayParseDifferently(command string) bool {
	return strings.ContainsFunc(command, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }) ||
		strings.Contains(command, "`") && strings.Contains(command, `\`) ||
		strings.Contains(command, "#") && strings.Contains(command, "\\\n")
}

// contents says what is known of every value that a line gives to a variable.
type contents uint8

const (
	unassigned    contents = iota
	bareOperand            // no option, even if it is used without quotes
	quotedOperand          // no option, as long as it is not split
	anything
)

// A readingLine gathers the calls and the variables of a line.
type readingLine struct {
	calls     []*syntax.CallExpr
	variables map[string]contents
}

// accepts judges one node, and leaves its children to the walk.
func (l *readingLine) accepts(node syntax.Node) bool {
	switch node := node.(type) {
	case nil, *syntax.File, *syntax.BinaryCmd, *syntax.Block, *syntax.Subshell, *syntax.IfClause, *syntax.WhileClause,
		*syntax.CaseClause, *syntax.CaseItem, *syntax.TimeClause, *syntax.TestClause, *syntax.ParenTest,
		*syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted, *syntax.CmdSubst, *syntax.BinaryArithm, *syntax.ParenArithm:
		return true
	case *syntax.Stmt:
		return !node.Background && !node.Coprocess
	case *syntax.CallExpr:
		return l.call(node)
	case *syntax.Assign:
		return node.Index == nil && node.Array == nil && !node.Append
	case *syntax.ForClause:
		return !node.Select
	case *syntax.WordIter:
		return node.InPos.IsValid() && l.assign(node.Name.Value, node.Items...)
	case *syntax.Redirect:
		return opensNothingToWrite(node)
	case *syntax.Word:
		text, _ := evaluate(node)
		return !looksAtTheSystem(text)
	case *syntax.ParamExp:
		return onlyExpands(node)
	case *syntax.ProcSubst:
		return node.Op == syntax.CmdIn
	case *syntax.ArithmExp:
		return isConstant(node.X)
	case *syntax.UnaryTest:
		return !slices.Contains(refusedTests, node.Op.String())
	case *syntax.BinaryTest:
		// The others evaluate their operands as arithmetic, or have a syntax of their own.
		return slices.Contains([]string{"&&", "||", "=", "==", "!=", "<", ">", "-nt", "-ot"}, node.Op.String())
	}
	return false
}

func (l *readingLine) call(call *syntax.CallExpr) bool {
	isRead := false
	if len(call.Args) > 0 {
		l.calls = append(l.calls, call)
		isRead = newWord(call.Args[0]).is("read")
	}
	if isRead {
		for _, arg := range call.Args[1:] {
			l.variables[newWord(arg).Text] = anything
		}
	}
	return all(call.Assigns, func(a *syntax.Assign) bool {
		switch name := a.Name.Value; {
		case name == "IFS":
			return isRead
		case a.Value == nil:
			return l.assign(name)
		case name == "LC_ALL", name == "LANG":
			return a.Value.Lit() == "C" || a.Value.Lit() == "C.UTF-8"
		case name == "PAGER", name == "GIT_PAGER":
			return a.Value.Lit() == "cat"
		default:
			return l.assign(name, a.Value)
		}
	})
}

// assign notes the values of a variable, and reports whether the line may set it.
func (l *readingLine) assign(name string, values ...*syntax.Word) bool {
	for _, value := range values {
		known := bareOperand
		switch word := newWord(value); {
		case word.mayBeOption(), word.is("-"), word.is(""):
			known = anything
		case word.Kind != Literal, strings.ContainsAny(word.Text, " \t\n*?[~"):
			known = quotedOperand
		}
		l.variables[name] = max(l.variables[name], known)
	}
	return isPrivateName(name)
}

// isPrivateName reports whether a variable means nothing to the shell or to a
// reading program. All that do have several letters, in upper case.
func isPrivateName(name string) bool {
	return syntax.ValidName(name) && (len(name) == 1 || name == strings.ToLower(name))
}

// word is newWord, but it knows that "$file" and "$folder/x" are no options
// when the line gives those variables no such value.
func (l *readingLine) word(typed *syntax.Word) Word {
	word := newWord(typed)
	if word.Kind == Literal || word.Text != "" {
		return word
	}
	first, rest, needs := typed.Parts[0], typed.Parts[1:], bareOperand
	if quoted, ok := first.(*syntax.DblQuoted); ok && len(quoted.Parts) > 0 {
		first, needs = quoted.Parts[0], quotedOperand
		rest = append([]syntax.WordPart{&syntax.DblQuoted{Parts: quoted.Parts[1:]}}, rest...)
	}
	variable, ok := first.(*syntax.ParamExp)
	if !ok || variable.Exp != nil || variable.Repl != nil || variable.Param.Value == "_" {
		return word
	}
	if known := l.variables[variable.Param.Value]; known == unassigned || known > needs {
		return word
	}
	// The variable may not be set yet, so what follows it must be no option either.
	if tail := newWord(&syntax.Word{Parts: rest}); !tail.mayBeOption() && !tail.is("-") {
		return Word{Text: "./", Kind: max(tail.Kind, Computed)}
	}
	return word
}

func opensNothingToWrite(r *syntax.Redirect) bool {
	if r.N != nil && !isNumber(r.N.Value) {
		return false
	}
	switch target := newWord(r.Word); r.Op {
	case syntax.RdrIn, syntax.WordHdoc:
		return true
	case syntax.DplIn, syntax.DplOut:
		return target.Kind == Literal && isNumber(target.Text)
	case syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll:
		return target.is("/dev/null")
	default:
		return false
	}
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// looksAtTheSystem reports whether a word leads to processes, the network or a
// device, which differ from one sandbox to the next.
func looksAtTheSystem(text string) bool {
	if strings.HasPrefix(text, "--pid") { // tail's
		return true
	}
	if _, value, found := strings.Cut(text, "="); found && isOption(text) {
		text = value
	}
	top, below, _ := strings.Cut(path.Clean("/" + text)[1:], "/")
	fromRoot := strings.HasPrefix(text, "/") || strings.HasPrefix(text, "../")
	switch top {
	case "proc":
		return fromRoot || below != ""
	case "sys":
		return fromRoot
	case "dev":
		return fromRoot && below != "null" && below != "stdin" && !strings.HasPrefix(below, "fd/")
	}
	return strings.HasPrefix(text, "/") && strings.Contains(top, unknownText)
}

// onlyExpands is false for the expansions that assign, or that evaluate a
// value as a name, a number or a prompt, any of which can run a command.
func onlyExpands(p *syntax.ParamExp) bool {
	isText := func(word *syntax.Word) bool { return word == nil || len(word.Parts) == 0 || word.Lit() != "" }
	switch {
	case p.Param == nil, p.Excl, p.Index != nil, p.Slice != nil:
		return false
	case p.Repl != nil:
		return isText(p.Repl.Orig) && isText(p.Repl.With)
	case p.Exp != nil:
		return isText(p.Exp.Word) && !strings.ContainsAny(p.Exp.Op.String(), "=@")
	}
	return !slices.Contains([]string{"$", "PPID", "BASHPID"}, p.Param.Value)
}

// isConstant reports whether an expression holds only numbers. A variable's
// value would be evaluated in turn, and a subscript in it can run a command.
func isConstant(expr syntax.ArithmExpr) bool {
	switch expr := expr.(type) {
	case *syntax.BinaryArithm:
		return isConstant(expr.X) && isConstant(expr.Y)
	case *syntax.ParenArithm:
		return isConstant(expr.X)
	case *syntax.Word:
		return isNumber(expr.Lit())
	}
	return false
}
