package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A Word is an argument, as far as it is known before the command runs.
type Word struct {
	// Text is the whole value of a Literal, and otherwise a prefix of it.
	Text string
	Kind Kind
}

// Kind says how much of a Word is known.
type Kind uint8

const (
	// Literal is known in full.
	Literal Kind = iota
	// Computed is exactly one argument, such as "$x".
	Computed
	// Globbed is one or more arguments that all start with Text, such as src/*.
	Globbed
	// Split is any number of arguments of any value, such as $x.
	Split
)

func (w Word) is(text string) bool { return w.Kind == Literal && w.Text == text }

// single reports whether the word is sure to become exactly one argument.
func (w Word) single() bool { return w.Kind <= Computed }

// mayBeOption reports whether the word is, or may turn out to be, an option.
func (w Word) mayBeOption() bool {
	if w.Kind == Literal {
		return isOption(w.Text)
	}
	return w.Text == "" || w.Text[0] == '-'
}

func isOption(text string) bool { return len(text) > 1 && text[0] == '-' }

// unknownText stands for an expansion in a word's outline.
const unknownText = "\x00"

// outline is a word with its quotes removed and its expansions blanked.
type outline struct {
	text strings.Builder
	kind Kind
}

func evaluate(word *syntax.Word) (text string, kind Kind) {
	var o outline
	for i, part := range word.Parts {
		if lit, ok := part.(*syntax.Lit); ok {
			o.unquoted(lit.Value, i < len(word.Parts)-1)
		} else {
			o.part(part, false)
		}
	}
	return o.text.String(), o.kind
}

func newWord(word *syntax.Word) Word {
	text, kind := evaluate(word)
	if kind == Split {
		return Word{Kind: Split}
	}
	prefix, _, _ := strings.Cut(text, unknownText)
	return Word{Text: prefix, Kind: kind}
}

// assignment reads an assignment as the word NAME=value.
func assignment(assign *syntax.Assign) Word {
	switch {
	case assign.Name == nil: // export "$name=value", or an option of export
		return newWord(assign.Value)
	case assign.Naked, assign.Append, assign.Array != nil:
		return Word{Text: assign.Name.Value + "=", Kind: Computed}
	case assign.Value == nil:
		return Word{Text: assign.Name.Value + "="}
	}
	value := newWord(assign.Value)
	return Word{Text: assign.Name.Value + "=" + value.Text, Kind: min(value.Kind, Computed)}
}

func (o *outline) unknown(kind Kind) {
	o.text.WriteString(unknownText)
	o.kind = max(o.kind, kind)
}

func (o *outline) part(part syntax.WordPart, quoted bool) {
	switch part := part.(type) {
	case *syntax.Lit:
		o.text.WriteString(unescapeQuoted.Replace(part.Value))
	case *syntax.SglQuoted:
		if before, _, escaped := strings.Cut(part.Value, `\`); escaped && part.Dollar {
			o.text.WriteString(before)
			o.unknown(Computed)
		} else {
			o.text.WriteString(part.Value)
		}
	case *syntax.DblQuoted:
		for _, inner := range part.Parts {
			o.part(inner, true)
		}
	case *syntax.ParamExp:
		list := part.Param == nil || part.Param.Value == "@" || part.Index != nil || part.Excl || part.Exp != nil && mayExpandList(part.Exp.Word)
		if quoted && !list {
			o.unknown(Computed)
		} else {
			o.unknown(Split)
		}
	case *syntax.ProcSubst:
		o.text.WriteString("/dev/fd/")
		o.unknown(Computed)
	case *syntax.ExtGlob:
		o.unknown(Globbed)
	default:
		if quoted {
			o.unknown(Computed)
		} else {
			o.unknown(Split)
		}
	}
}

// mayExpandList reports whether the default in "${x:-word}" could be "$@".
func mayExpandList(word *syntax.Word) bool { return word != nil && word.Lit() == "" }

var (
	unescapeQuoted  = strings.NewReplacer(`\$`, `$`, "\\`", "`", `\"`, `"`, `\\`, `\`, "\\\n", "")
	unescapeHeredoc = strings.NewReplacer(`\$`, `$`, "\\`", "`", `\\`, `\`, "\\\n", "")
)

// unquoted adds bare text, in which globs and braces expand. If more parts
// follow, one of them may close a bracket or brace that opens here.
func (o *outline) unquoted(text string, more bool) {
	// Positions are looked up once, so that a long word takes linear time.
	bracket := strings.LastIndexByte(text, ']')
	brace := max(strings.LastIndexByte(text, ','), strings.LastIndex(text, ".."))
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			i++
			o.text.WriteByte(text[i])
		case c == '*', c == '?', c == '[' && (more || i < bracket), c == '{' && (more || i < brace):
			o.unknown(Globbed)
		default:
			o.text.WriteByte(c)
		}
	}
}

// heredoc returns the text that a redirection feeds to a command, if it is known.
func heredoc(r *syntax.Redirect) (text string, known bool) {
	switch r.Op {
	case syntax.WordHdoc:
		word := newWord(r.Word)
		return word.Text, word.Kind == Literal
	case syntax.Hdoc, syntax.DashHdoc:
		if r.Hdoc == nil {
			return "", true
		}
		text = r.Hdoc.Lit()
		if delimiter := r.Word.Lit(); delimiter != "" && !strings.Contains(delimiter, `\`) {
			text = unescapeHeredoc.Replace(text)
		}
		return text, text != ""
	}
	return "", false
}

// Quote returns text as one word of a command line.
func Quote(text string) string {
	plain := func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r > 0x7f || strings.ContainsRune("%+,-./:=@^_", r)
	}
	if text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !plain(r) }) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
