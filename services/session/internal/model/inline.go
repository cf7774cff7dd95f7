package model

import (
	"strings"
	"unicode"
)

// thoughtTags are the marks that open models put around their reasoning. A server
// with no parser for them leaves them at the start of the reply's text.
var thoughtTags = [][2]string{
	{"<think>", "</think>"}, {"<thinking>", "</thinking>"}, {"<thought>", "</thought>"},
	{"[THINK]", "[/THINK]"}, {"◁think▷", "◁/think▷"}, {"<seed:think>", "</seed:think>"},
}

// splitter parts such reasoning from the answer, wherever the stream cuts the
// text. A tag later in the text is the answer's own, and stays.
type splitter struct {
	stage   splitStage
	space   []byte // that leads the text
	held    string // what may be the start of a tag
	closing string
}

type splitStage int

const (
	beforeTag splitStage = iota
	inThought
	afterThought
	inAnswer
)

// feed returns as much of each kind as is now certain.
func (s *splitter) feed(text string) (reasoning, answer string) {
	text, s.held = s.held+text, ""
	if s.stage == beforeTag {
		text = s.open(text)
	}
	if s.stage == inThought {
		var closed bool
		if reasoning, text, closed = strings.Cut(text, s.closing); closed {
			s.stage = afterThought
		} else {
			reasoning, s.held = cutStartOf(s.closing, reasoning)
		}
	}
	if s.stage == afterThought {
		if text = strings.TrimLeftFunc(text, unicode.IsSpace); text != "" {
			s.stage = inAnswer
		}
	}
	return reasoning, text
}

// open looks for an opening tag, and returns the text that is not held back.
func (s *splitter) open(text string) string {
	word := strings.TrimLeftFunc(text, unicode.IsSpace)
	s.space = append(s.space, text[:len(text)-len(word)]...)
	for _, tag := range thoughtTags {
		if rest, found := strings.CutPrefix(word, tag[0]); found {
			s.stage, s.closing = inThought, tag[1]
			return rest
		}
		if strings.HasPrefix(tag[0], word) {
			s.held = word
			return ""
		}
	}
	s.stage = inAnswer
	return string(s.space) + word
}

// flush returns what was held back, once the text has ended.
func (s *splitter) flush() (reasoning, answer string) {
	if s.stage == beforeTag {
		return "", string(s.space) + s.held
	}
	return s.held, ""
}

// cutStartOf splits off the longest end of text that tag starts with.
func cutStartOf(tag, text string) (before, start string) {
	for i := max(0, len(text)-len(tag)); i < len(text); i++ {
		if strings.HasPrefix(tag, text[i:]) {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// splitThought parts a whole text. The answer is always an end of the text.
// parsed says that the server has a field of its own for reasoning.
func splitThought(text string, parsed bool) (reasoning, answer string) {
	// Some chat templates write the opening tag themselves, so that the reply has
	// only the closing one, on a line of its own.
	before, after, found := strings.Cut(text, "\n</think>\n")
	if found && !parsed && !strings.Contains(before, "<think>") && strings.Count(before, "```")%2 == 0 {
		return strings.TrimSpace(before), strings.TrimLeftFunc(after, unicode.IsSpace)
	}
	var s splitter
	reasoning, answer = s.feed(text)
	moreReasoning, moreAnswer := s.flush()
	return strings.TrimSpace(reasoning + moreReasoning), answer + moreAnswer
}
