package acp

import (
	"bytes"
	"strings"
	"sync"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"

	"github.com/reins/reins/services/cli/internal/render"
)

// An editor shows all text as Markdown. So what is not Markdown goes in code, and in
// what is, images and HTML are escaped: an editor that fetched an image would carry
// whatever the model put in its address past the session's network rules.

// codeBlock fences text so that nothing in it can end the block.
func codeBlock(content string) string {
	content = strings.TrimRight(render.Clean(content), "\n")
	fence := strings.Repeat("`", max(3, longestTicks(content)+1))
	return fence + "\n" + content + "\n" + fence
}

// codeSpan is codeBlock within a line.
func codeSpan(content string) string {
	content = render.OneLine(content)
	ticks := strings.Repeat("`", longestTicks(content)+1)
	if len(ticks) > 1 {
		content = " " + content + " "
	}
	return ticks + content + ticks
}

func longestTicks(content string) (longest int) {
	run := 0
	for i := range len(content) {
		if run++; content[i] != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	return longest
}

// literal shows text as it is: a simple sentence bare, and anything else in a block.
func literal(content string) string {
	if content = render.Clean(content); content == "" || strings.ContainsAny(content, "\n`*_[]<>\\&~|#$") || strings.ContainsAny(content[:1], " \t-+=0123456789") {
		return codeBlock(content)
	}
	return content
}

// inert returns Markdown with no image, HTML or control character. Its code is left as it is.
func inert(markdown string) string {
	var s inertStream
	return s.add(markdown) + s.end()
}

// inertStream is inert for a text that comes in pieces. It holds back what may start an
// image or a tag until it is known whether that is in code.
type inertStream struct {
	source []byte
	// source[:sent] has been returned, source[:lines] is its whole lines, and
	// source[:parsed] is what was last parsed.
	sent, lines, parsed int
}

func (s *inertStream) add(piece string) string {
	piece = render.Clean(piece)
	if i := strings.LastIndexByte(piece, '\n'); i >= 0 {
		s.lines = len(s.source) + i + 1
	}
	s.source = append(s.source, piece...)
	ready := s.harmless()
	// Waiting for the text to grow by a share keeps the cost of all the parses in proportion to it.
	if s.lines > s.sent && s.lines-s.parsed > s.parsed/16 {
		s.parsed = s.lines
		code, settled := findCode(s.source[:s.lines])
		ready += s.escape(settled, code) + s.harmless()
	}
	return ready
}

func (s *inertStream) end() string {
	ready := s.harmless()
	if s.sent == len(s.source) {
		return ready
	}
	code, _ := findCode(s.source)
	return ready + s.escape(len(s.source), code)
}

// harmless returns the text up to the next thing that may need an escape.
func (s *inertStream) harmless() string {
	from := s.sent
	for ; s.sent < len(s.source); s.sent++ {
		last := s.sent == len(s.source)-1
		if c := s.source[s.sent]; last && (c == '!' || c == '<') || opens(s.source, s.sent) {
			break
		}
	}
	return string(s.source[from:s.sent])
}

// escape returns the text up to an offset.
func (s *inertStream) escape(to int, code []text.Segment) string {
	var out strings.Builder
	for ; s.sent < to; s.sent++ {
		for len(code) > 0 && code[0].Stop <= s.sent {
			code = code[1:]
		}
		if opens(s.source, s.sent) && (len(code) == 0 || s.sent < code[0].Start) {
			out.WriteByte('\\')
		}
		out.WriteByte(s.source[s.sent])
	}
	return out.String()
}

// opens reports whether an image or a tag could start at an offset, were it outside code.
func opens(source []byte, at int) bool {
	if c := source[at]; c != '!' && c != '<' || at+1 == len(source) {
		return false
	}
	next := source[at+1]
	isTag := source[at] == '<' && (next == '/' || next == '!' || next == '?' || 'a' <= next|0x20 && next|0x20 <= 'z')
	backslashes := at - len(bytes.TrimRight(source[:at], `\`))
	return (isTag || source[at] == '!' && next == '[') && backslashes%2 == 0
}

var markdownParser = sync.OnceValue(func() parser.Parser { return goldmark.New(goldmark.WithExtensions(extension.Table)).Parser() })

// findCode returns where the code is, in order, and the offset up to which no later line can change that.
func findCode(source []byte) (code []text.Segment, settled int) {
	// An escape can change where code starts, so the text is parsed as it will be with its escapes.
	masked := bytes.Clone(source)
	for i := range source {
		if opens(source, i) {
			masked[i] = '%'
		}
	}
	if i := bytes.LastIndex(source, []byte("\n\n")); i >= 0 {
		settled = i + 2
	}
	_ = ast.Walk(markdownParser().Parse(text.NewReader(masked)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		switch piece, isText := node.(*ast.Text); {
		case !entering:
		case isText && node.Parent().Kind() == ast.KindCodeSpan:
			// On a span's later lines, a tag would start a block and so end the span.
			if bytes.HasSuffix(bytes.TrimRight(source[:piece.Segment.Start], " "), []byte("`")) {
				code = append(code, piece.Segment)
			}
		case node.Kind() == ast.KindFencedCodeBlock, node.Kind() == ast.KindCodeBlock:
			for i := range node.Lines().Len() {
				line := node.Lines().At(i)
				code, settled = append(code, line), max(settled, line.Stop)
			}
		}
		return ast.WalkContinue, nil
	})
	return code, settled
}
