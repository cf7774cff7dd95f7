package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A call is a simple command on its way to becoming a Program.
type call struct {
	name  string
	args  []Word
	stdin *syntax.Redirect
	at    position
}

func (w *walker) call(expr *syntax.CallExpr, redirects []*syntax.Redirect, p position) {
	if subst := capturedCommand(expr); subst != nil {
		w.subshell(p, func(p position) {
			w.errexit = false // bash clears it inside a substitution
			w.list(subst.Stmts, p)
		})
		return
	}
	w.nested(expr)
	if len(expr.Args) == 0 {
		return
	}
	if w.scripts == 1 {
		w.offset = int(expr.Pos().Offset())
	}
	words := make([]Word, len(expr.Args))
	for i, arg := range expr.Args {
		words[i] = newWord(arg)
	}
	words[0] = anyFolder(words[0], expr.Args[0])
	if len(words) > 1 && slices.Contains([]string{"source", ".", "sh", "bash"}, words[0].Text) {
		if script := anyFolder(words[1], expr.Args[1]); script.Kind == Literal && !words[1].is(script.Text) && isScriptName(script.Text) {
			words[1] = script
		}
	}
	if surely, defined := w.functions[words[0].Text]; defined && words[0].Kind == Literal {
		// The body was visited where it was defined, and may have changed any option.
		w.errexit, w.pipefail = false, false
		if surely {
			w.line.Programs = append(w.line.Programs, Program{Name: words[0].Text, Args: words[1:], Inert: true})
		} else {
			w.run(words, nil, position{})
		}
		return
	}
	w.run(words, stdinOf(redirects), p)
}

// anyFolder reads "$HOME/bin/tool", of which only the folder is unknown, as ".../tool".
func anyFolder(word Word, typed *syntax.Word) Word {
	if word.Kind == Computed && !isOption(word.Text) {
		text, _ := evaluate(typed)
		if i := strings.LastIndexByte(text, '/'); i > strings.LastIndex(text, unknownText) {
			return Word{Text: "..." + text[i:]}
		}
	}
	return word
}

// isScriptName is false if some folder would make the path a descriptor's.
func isScriptName(path string) bool {
	return path != ".../stdin" && strings.Trim(path, "./0123456789") != ""
}

// capturedCommand returns the substitution in a lone "name=$(command)", which
// has the exit code of that command.
func capturedCommand(expr *syntax.CallExpr) *syntax.CmdSubst {
	if len(expr.Args) > 0 || len(expr.Assigns) != 1 {
		return nil
	}
	assign := expr.Assigns[0]
	if assign.Index != nil || assign.Value == nil || len(assign.Value.Parts) != 1 {
		return nil
	}
	part := assign.Value.Parts[0]
	if quoted, ok := part.(*syntax.DblQuoted); ok && len(quoted.Parts) == 1 {
		part = quoted.Parts[0]
	}
	subst, _ := part.(*syntax.CmdSubst)
	return subst
}

func stdinOf(redirects []*syntax.Redirect) *syntax.Redirect {
	for _, r := range slices.Backward(redirects) {
		if r.N != nil && r.N.Value == "0" || r.N == nil && r.Op.String()[0] == '<' {
			return r
		}
	}
	return nil
}

// run records the program that words name, then whatever it runs in turn.
func (w *walker) run(words []Word, stdin *syntax.Redirect, p position) {
	switch {
	case len(words) == 0:
		return
	case words[0].Kind != Literal:
		w.opaque("a program's name is computed (its folder may be, inside double quotes)")
		return
	case w.depth == maxDepth:
		w.opaque("%v", errTooDeep)
		return
	}
	w.depth++
	defer func() { w.depth-- }()

	slash := strings.LastIndexByte(words[0].Text, '/') + 1
	program := Program{
		Dir:         words[0].Text[:slash],
		Name:        words[0].Text[slash:],
		Args:        words[1:],
		ExitVisible: p.sure && !w.mayHaveExited && w.counts(p),
		Offset:      w.offset,
		Step:        w.step,
	}
	if sub, ok := strings.CutPrefix(program.Name, "git-"); ok {
		program.Name, program.Args = "git", append([]Word{{Text: sub}}, program.Args...)
	}
	// Lower case, because macOS finds git under the name GIT.
	c := call{name: strings.ToLower(program.Name), args: program.Args, stdin: stdin, at: p}
	if c.name == "git" {
		c.args = w.gitSubcommand(c.args)
		program.Args = c.args
	}
	program.Inert = program.Dir == "" && isInert(program.Name)
	w.line.Programs = append(w.line.Programs, program)
	if program.Dir == "" {
		w.builtin(c)
	}
	// A project's own ./batch or scripts/parallel is not the system's.
	if !hasOwnSyntax(c.name) || program.Dir == "" || program.Dir[0] == '/' {
		w.launcher(c)
	}
}

func isInert(name string) bool {
	switch name {
	case ":", "true", "false", "test", "[", "cd", "pushd", "popd", "set", "shopt", "unset", "export", "shift",
		"exit", "return", "break", "continue", "wait", "eval", "exec", "command", "builtin", "trap":
		return true
	}
	return false
}

// builtin follows the shell's own commands that run code or change its state.
func (w *walker) builtin(c call) {
	switch c.name {
	case "set":
		w.setOptions(c.args, c.at.sure)
	case "shopt":
		w.errexit, w.pipefail = false, false
	case "unset":
		w.forgetFunctions()
	case "exit", "return":
		if len(c.args) == 0 || c.args[0].Kind != Literal || !isFailure(c.args[0].Text) {
			w.mayHaveExited = true
		}
	case "eval":
		w.joined(c.name, withoutSeparator(c.args), c.at)
	case "trap":
		w.line.Unordered = true
		if args := withoutSeparator(c.args); len(args) > 0 && (len(args) > 1 || !args[0].single()) {
			w.joined(c.name, args[:1], position{})
		}
	case "source", ".":
		if args := withoutSeparator(c.args); len(args) > 0 && !isScriptFile(args[0]) {
			w.opaque("the script given to %s is computed", c.name)
		}
	case "alias":
		if slices.ContainsFunc(c.args, func(a Word) bool { return a.Kind != Literal || strings.Contains(a.Text, "=") }) {
			w.opaque("it defines an alias")
		}
	case "hash", "enable", "mapfile", "readarray", "compgen":
		if slices.ContainsFunc(c.args, func(a Word) bool {
			return a.mayBeOption() && (a.Kind != Literal || strings.ContainsAny(a.Text, "pfC"))
		}) {
			w.opaque("%s can run a program under another name", c.name)
		}
	}
}

func (w *walker) forgetFunctions() {
	doubtful := make(map[string]bool, len(w.functions))
	for name := range w.functions {
		doubtful[name] = false
	}
	w.functions = doubtful
}

func withoutSeparator(args []Word) []Word {
	if len(args) > 0 && args[0].is("--") {
		return args[1:]
	}
	return args
}

// isScriptFile tells a script on disk from one that the line itself feeds in.
func isScriptFile(word Word) bool {
	return word.Kind == Literal && word.Text != "-" && !strings.Contains(word.Text, "dev/fd/") &&
		!strings.Contains(word.Text, "dev/stdin") && !strings.HasPrefix(word.Text, "/proc/")
}

// joined reads words as one script, the way eval does.
func (w *walker) joined(reader string, words []Word, p position) {
	texts := make([]string, len(words))
	for i, word := range words {
		if word.Kind != Literal {
			w.opaque("the script given to %s is computed", reader)
			return
		}
		texts[i] = word.Text
	}
	w.script(strings.Join(texts, " "), p)
}

// setOptions applies the options that set and a shell share, and returns the
// other option letters and the remaining arguments. An option is taken to be
// on only if the command surely runs.
func (w *walker) setOptions(args []Word, surely bool) (letters string, rest []Word) {
	for len(args) > 0 {
		text := args[0].Text
		switch {
		case args[0].Kind != Literal:
			w.errexit, w.pipefail = false, false
			return letters, args
		case text == "--" || text == "-":
			return letters, args[1:]
		case text == "" || text[0] != '-' && text[0] != '+':
			return letters, args
		}
		args = args[1:]
		if strings.HasPrefix(text, "--") {
			if (text == "--rcfile" || text == "--init-file") && len(args) > 0 {
				args = args[1:]
			}
			continue
		}
		on := text[0] == '-'
		for _, letter := range text[1:] {
			name := string(letter)
			if (letter == 'o' || letter == 'O') && len(args) > 0 && args[0].Kind == Literal {
				name, args = args[0].Text, args[1:]
			}
			switch name {
			case "e", "errexit":
				w.errexit = on && (surely || w.errexit)
			case "pipefail":
				w.pipefail = on && (surely || w.pipefail)
			case "n", "noexec":
				w.mayHaveExited = w.mayHaveExited || on
			case "c", "s":
				letters = name + strings.ReplaceAll(letters, name, "")
			}
		}
	}
	return letters, nil
}
