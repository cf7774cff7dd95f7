package shell

import (
	"slices"
	"strings"
)

// A wrapper is a program of the form "NAME [options] [operands] command...".
// An option that is not listed makes the line opaque, because whether it takes
// a value decides which word is the command.
type wrapper struct {
	// short lists option letters as getopt does: ":" follows one that takes a
	// value, and "::" one whose value is optional and attached.
	short string
	// long lists long options; "=" follows one that takes a value.
	long      string
	operands  int
	assigns   bool // NAME=value words may precede the command
	hidesExit bool
}

// wrapperFor describes a wrapper, and returns its arguments after any subcommand.
func wrapperFor(name string, args []Word) (wrapper, []Word, bool) {
	if len(args) > 0 && args[0].Kind == Literal {
		if wrap, ok := wrapperNamed(name + " " + args[0].Text); ok {
			return wrap, args[1:], true
		}
	}
	wrap, ok := wrapperNamed(name)
	return wrap, args, ok
}

func wrapperNamed(name string) (wrapper, bool) {
	switch name {
	case "builtin", "nohup", "busybox", "poetry run", "pipenv run", "pdm run", "bundle exec", "pnpm exec", "yarn exec", "pnpm dlx", "yarn dlx":
		return wrapper{}, true
	case "direnv exec":
		return wrapper{operands: 1}, true
	case "conda run", "mamba run", "micromamba run":
		return wrapper{short: "vn:p:", long: "live-stream no-capture-output cwd= name= prefix="}, true
	case "xvfb-run":
		return wrapper{short: "adle:f:n:s:w:", long: "auto-servernum server-args= server-num="}, true
	case "command":
		return wrapper{short: "pvV"}, true
	case "exec":
		return wrapper{short: "cla:"}, true
	case "env":
		return wrapper{short: "i0vu:C:", long: "ignore-environment null debug unset= chdir=", assigns: true}, true
	case "sudo", "doas":
		return wrapper{short: "AEHknPSu:g:p:C:D:T:", long: "preserve-env set-home non-interactive stdin user= group= chdir=", assigns: true}, true
	case "timeout", "gtimeout":
		return wrapper{short: "fpvk:s:", long: "foreground preserve-status verbose kill-after= signal=", operands: 1}, true
	case "time":
		return wrapper{short: "alpqvf:o:", long: "append portability quiet verbose format= output="}, true
	case "nice":
		return wrapper{short: "0123456789n:", long: "adjustment="}, true
	case "ionice":
		return wrapper{short: "tc:n:", long: "ignore class= classdata="}, true
	case "stdbuf":
		return wrapper{short: "i:o:e:", long: "input= output= error="}, true
	case "taskset", "chrt":
		return wrapper{short: "abcfior", long: "cpu-list", operands: 1}, true
	case "chroot":
		return wrapper{long: "skip-chdir userspec= groups=", operands: 1}, true
	case "unshare":
		return wrapper{short: "cfimnprTuUC", long: "fork mount net pid user map-root-user mount-proc"}, true
	case "strace", "ltrace":
		return wrapper{short: "cfqrtTvye:o:s:"}, true
	case "flock":
		return wrapper{short: "enosuxFw:E:", long: "exclusive nonblock shared close timeout=", operands: 1}, true
	case "setsid":
		return wrapper{short: "cfw", long: "ctty fork wait", hidesExit: true}, true
	case "watch":
		return wrapper{short: "bcdegtxn:", long: "color differences errexit exec no-title interval=", hidesExit: true}, true
	case "xargs":
		return wrapper{
			short:     "0oprtxa:d:E:I:L:n:P:s:e::i::l::",
			long:      "null no-run-if-empty verbose exit replace arg-file= delimiter= max-args= max-procs= max-chars=",
			hidesExit: true,
		}, true
	case "npx", "bunx", "npm exec":
		return wrapper{short: "qyp:w:", long: "yes no no-install offline prefer-offline quiet silent package= workspace= prefix="}, true
	case "uv run", "uvx":
		return wrapper{
			short: "mqvp:w:",
			long: "active all-extras all-groups all-packages dev frozen isolated locked module no-cache no-dev no-project no-sync offline quiet " +
				"directory= env-file= extra= from= group= package= project= python= with=",
		}, true
	}
	return wrapper{}, false
}

// options splits the leading options off args, keyed by letter or long name.
// It returns the word that it could not read, if any.
func (wrap wrapper) options(args []Word) (given map[string]Word, rest []Word, unread *Word) {
	given = map[string]Word{}
	for len(args) > 0 && isOption(args[0].Text) {
		option := &args[0]
		args = args[1:]
		if option.is("--") {
			break
		}
		pending, ok := wrap.option(*option, given)
		if !ok || pending != "" && (len(args) == 0 || !args[0].single()) {
			return given, nil, option
		}
		if pending != "" {
			given[pending], args = args[0], args[1:]
		}
	}
	return given, args, nil
}

// option records one word of options, and names the one whose value is the next word.
func (wrap wrapper) option(word Word, given map[string]Word) (pending string, ok bool) {
	if !word.single() {
		return "", false
	}
	if long, isLong := strings.CutPrefix(word.Text, "--"); isLong {
		name, value, attached := strings.Cut(long, "=")
		known := strings.Fields(wrap.long + " help version")
		given[name] = Word{Text: value, Kind: word.Kind}
		if slices.Contains(known, name+"=") && !attached {
			pending = name
		}
		return pending, (attached || word.Kind == Literal) && (slices.Contains(known, name) || slices.Contains(known, name+"="))
	}
	for i := 1; i < len(word.Text); i++ {
		letter := word.Text[i : i+1]
		_, after, known := strings.Cut(wrap.short, letter)
		if !known || letter == ":" {
			return "", false
		}
		if !strings.HasPrefix(after, ":") {
			given[letter] = Word{}
			continue
		}
		value := Word{Text: word.Text[i+1:], Kind: word.Kind}
		given[letter] = value
		if value.is("") && !strings.HasPrefix(after, "::") {
			return letter, true
		}
		return "", true
	}
	return "", word.Kind == Literal
}

func (w *walker) unwrap(wrap wrapper, c call) {
	given, command, unread := wrap.options(c.args)
	if unread != nil {
		w.opaque("the option %q of %s hides which command it runs", unread.Text, c.name)
		return
	}
	has := func(option string) bool { _, ok := given[option]; return ok }
	if has("help") || has("version") || c.name == "command" && (has("v") || has("V")) {
		return
	}
	for n := wrap.operands; len(command) > 0 && command[0].single(); command = command[1:] {
		if n > 0 {
			n--
		} else if !wrap.assigns || !strings.Contains(command[0].Text, "=") && !command[0].is("-") {
			break
		} else if !command[0].is("-") {
			w.line.Assigns = append(w.line.Assigns, command[0])
		}
	}
	if wrap.hidesExit {
		c.at = position{}
	}
	switch {
	case c.name == "xargs":
		w.run(xargsCommand(command, given), nil, c.at)
	case c.name == "watch" && !has("x") && !has("exec"):
		w.newShell(c.name, command)
	case c.name == "flock" && len(command) > 0 && isOption(command[0].Text):
		w.newShell(c.name, command[1:])
	case len(command) == 0 && (c.name == "chroot" || c.name == "unshare"):
		w.opaque("%s starts a shell that reads its input", c.name)
	case c.name == "exec" && len(command) > 0:
		c.at.last = c.at.fatal
		w.run(command, c.stdin, c.at)
		w.mayHaveExited = true
	default:
		w.run(command, c.stdin, c.at)
	}
}

// xargsCommand is the command that xargs runs once it has added its input.
func xargsCommand(command []Word, given map[string]Word) []Word {
	if len(command) == 0 {
		return nil
	}
	for _, option := range []string{"I", "i", "replace"} {
		if placeholder, ok := given[option]; ok {
			if placeholder.is("") {
				placeholder.Text = "{}"
			}
			return substitute(command, placeholder.Text)
		}
	}
	return append(slices.Clip(command), Word{Kind: Split})
}
