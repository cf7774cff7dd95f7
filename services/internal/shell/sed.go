package shell

import "strings"

// sedReads reports whether sed, given these arguments, only prints.
func sedReads(args []Word) bool {
	flags := wrapper{short: "nErsuz", long: "quiet silent regexp-extended null-data separate"}
	var scripts []Word
	for len(args) > 0 && isOption(args[0].Text) && !args[0].is("--") {
		if len(args) > 1 && (args[0].is("-e") || args[0].is("-ne")) {
			scripts, args = append(scripts, args[1]), args[2:]
			continue
		}
		if _, known := flags.option(args[0], map[string]Word{}); !known {
			return false
		}
		args = args[1:]
	}
	if len(scripts) == 0 && len(args) > 0 {
		scripts, args = args[:1], args[1:]
	}
	// sed also takes options that follow a file's name.
	separated := len(args) > 0 && args[0].is("--")
	return (separated || all(args, func(w Word) bool { return !w.mayBeOption() })) &&
		all(scripts, func(w Word) bool { return w.Kind == Literal && scriptPrints(w.Text) })
}

// scriptPrints reports whether a sed script is made of addresses, substitutions
// and commands without an argument. That leaves out w, W and e, also as flags of s.
func scriptPrints(script string) bool {
	for ok := true; ok; {
		script = strings.TrimLeft(script, "0123456789$,~+!I \t\n;{}=pPdDqQnNgGhHxlz")
		switch {
		case script == "":
			return true
		case script[0] == '/':
			script, ok = afterDelimiter(script[1:], '/', true)
		case len(script) > 1 && script[0] == 's' && strings.IndexByte("/|#,:@!%", script[1]) >= 0:
			delimiter := script[1]
			if script, ok = afterDelimiter(script[2:], delimiter, true); ok {
				script, ok = afterDelimiter(script, delimiter, false)
				script = strings.TrimLeft(script, "gpiI")
			}
		default:
			return false
		}
	}
	return false
}

// afterDelimiter skips a pattern or a replacement. Versions of sed differ on
// whether a delimiter within brackets ends a pattern, so that is refused.
func afterDelimiter(text string, delimiter byte, isPattern bool) (rest string, ok bool) {
	for i := 0; i < len(text) && text[i] != '\n'; i++ {
		switch {
		case text[i] == delimiter:
			return text[i+1:], true
		case text[i] == '\\':
			i++
		case text[i] == '[' && isPattern:
			n := bracketLength(text[i:])
			if n == 0 || strings.IndexByte(text[i:i+n], delimiter) >= 0 {
				return "", false
			}
			i += n - 1
		}
	}
	return "", false
}

// bracketLength measures the bracket expression that text starts with, or is 0 if it has no end.
func bracketLength(text string) int {
	i := 1
	for _, literal := range []string{"^", "]"} {
		if strings.HasPrefix(text[i:], literal) {
			i++
		}
	}
	for ; i < len(text); i++ {
		switch {
		case text[i] == ']':
			return i + 1
		case text[i] == '[' && i+1 < len(text) && strings.IndexByte(":.=", text[i+1]) >= 0:
			end := strings.Index(text[i+2:], text[i+1:i+2]+"]")
			if end < 0 {
				return 0
			}
			i += end + len("[:]")
		}
	}
	return 0
}
