package patch

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	bom = "\uFEFF"
	// unended is git's note that the line before it has no ending.
	unended = `\ No newline at end of file`
	headers = `"*** Add File: PATH", "*** Update File: PATH" or "*** Delete File: PATH"`
)

// The markers, as marker returns them.
const (
	beginPatch = "begin patch"
	endPatch   = "end patch"
	addFile    = "add file"
	updateFile = "update file"
	deleteFile = "delete file"
	moveTo     = "move to"
	endOfFile  = "end of file"
)

// numbered matches the hunk header of a unified diff, whose numbers models seldom get right.
var numbered = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^-\d+(,\d+)? \+\d+(,\d+)?( @@.*)?$`) })

// Parse reads a patch. It has at least one section.
func Parse(text string) ([]Section, error) {
	p := parser{lines: unwrap(splitLines(text))}
	if last := len(p.lines) - 1; last >= 0 {
		// The end may be written as one more line of a new file or of a hunk.
		if end := strings.TrimLeft(p.lines[last], "+ \t"); end == "*** End Patch" {
			p.lines[last] = end
		}
	}
	var sections []Section
	var open bool
	for p.more() {
		switch name, path := marker(strings.TrimSpace(p.line())); name {
		case beginPatch, endPatch:
			open = name == beginPatch
			p.at++
		case addFile, updateFile, deleteFile:
			section, err := p.section(name, path)
			if err != nil {
				return nil, err
			}
			sections = append(sections, section)
		default:
			if strings.TrimSpace(p.line()) != "" {
				return nil, p.fail("a file's part must start with %s. Unified diffs are not accepted", headers)
			}
			p.at++
		}
	}
	switch {
	case open:
		return nil, errors.New(`the patch does not end with the line "*** End Patch", so it may have been cut off; send all of it`)
	case len(sections) == 0:
		return nil, fmt.Errorf("the patch names no file; start each file's part with %s", headers)
	}
	return sections, nil
}

// marker reads a line such as "*** Add File: a.txt". Any other line has no name.
func marker(line string) (name, path string) {
	rest, ok := strings.CutPrefix(line, "***")
	if !ok {
		return "", ""
	}
	name, path, _ = strings.Cut(rest, ":")
	return strings.ToLower(strings.Trim(name, " \t*")), strings.TrimSpace(path)
}

type parser struct {
	lines []string
	at    int
}

func (p *parser) more() bool   { return p.at < len(p.lines) }
func (p *parser) line() string { return p.lines[p.at] }

func (p *parser) fail(format string, args ...any) error {
	return fmt.Errorf("line %d of the patch, %.80q: %s", p.at+1, p.line(), fmt.Sprintf(format, args...))
}

// bodyEnd returns where the lines before the next marker end, less the empty ones that only set it apart.
func (p *parser) bodyEnd(isMarker func(string) bool) int {
	end := p.at
	for i := p.at; i < len(p.lines) && !isMarker(p.lines[i]); i++ {
		if p.lines[i] != "" {
			end = i + 1
		}
	}
	return end
}

func isMarker(line string) bool { return strings.HasPrefix(line, "***") }

func isHunkHeader(line string) bool { return strings.HasPrefix(line, "@@") }

func (p *parser) skipEmpty() {
	for p.more() && p.line() == "" {
		p.at++
	}
}

// take consumes the next line if it is the given marker.
func (p *parser) take(wanted string) (path string, ok bool) {
	if p.skipEmpty(); !p.more() {
		return "", false
	}
	name, path := marker(p.line())
	if name != wanted {
		return "", false
	}
	p.at++
	return path, true
}

func (p *parser) section(name, path string) (s Section, err error) {
	if path == "" {
		return s, p.fail("the path is missing")
	}
	p.at++
	switch s.Path = path; name {
	case addFile:
		s.Operation = Add
		s.Content, err = p.content()
		p.take(endOfFile)
	case deleteFile:
		s.Operation = Delete
		// Some models list what the file held.
		for p.more() && (strings.HasPrefix(p.line(), "-") || p.line() == "@@") {
			p.at++
		}
	default:
		s.Operation = Update
		err = p.update(&s)
	}
	return s, err
}

func (p *parser) content() (string, error) {
	if p.more() && isHunkHeader(p.line()) {
		p.at++
	}
	var content strings.Builder
	for end := p.bodyEnd(isMarker); p.at < end; p.at++ {
		text, marked := strings.CutPrefix(p.line(), "+")
		switch {
		case p.line() == unended && p.at == end-1:
			p.at++
			return strings.TrimSuffix(content.String(), "\n"), nil
		case !marked && text != "":
			return "", p.fail(`each line of an added file must start with "+"`)
		}
		content.WriteString(text)
		content.WriteByte('\n')
	}
	return content.String(), nil
}

func (p *parser) update(s *Section) error {
	var moved, changes bool
	if s.MoveTo, moved = p.take(moveTo); moved && s.MoveTo == "" {
		p.at--
		return p.fail("the path is missing")
	}
	if rest := p.lines[p.at:]; len(rest) > 2 && strings.HasPrefix(rest[0], "--- ") && strings.HasPrefix(rest[1], "+++ ") && isHunkHeader(rest[2]) {
		p.at += 2
	}
	for p.skipEmpty(); p.more() && !isMarker(p.line()); p.skipEmpty() {
		hunk, err := p.hunk()
		if err != nil {
			return err
		}
		if hunk.changes() || hunk.lastWritten() >= 0 {
			s.Hunks, changes = append(s.Hunks, hunk), changes || hunk.changes()
		}
	}
	switch {
	case changes:
	case moved:
		s.Hunks = nil
	default:
		return fmt.Errorf(`the part for %.200s changes no line; mark old lines with "-" and new ones with "+"`, s.Path)
	}
	return nil
}

func (p *parser) hunk() (h Hunk, _ error) {
	for ; p.more() && isHunkHeader(p.line()); p.at++ {
		anchor := strings.TrimSpace(p.line()[2:])
		if numbered().MatchString(anchor) {
			h.numbered = true
		} else if anchor = strings.TrimSpace(strings.TrimSuffix(anchor, "@@")); anchor != "" {
			h.Anchors = append(h.Anchors, anchor)
		}
	}
	p.skipEmpty()
	for end := p.bodyEnd(func(line string) bool { return isMarker(line) || isHunkHeader(line) }); p.at < end; p.at++ {
		switch line := p.line(); {
		case line == "", line[0] == '\t': // The space was left out.
			h.Lines = append(h.Lines, Line{Kept, line})
		case line == unended && len(h.Lines) > 0:
			last := h.Lines[len(h.Lines)-1].Mark
			h.AtEnd, h.oldUnended, h.newUnended = true, h.oldUnended || last != Added, h.newUnended || last != Removed
		case Mark(line[0]) == Kept, Mark(line[0]) == Removed, Mark(line[0]) == Added:
			h.Lines = append(h.Lines, Line{Mark(line[0]), line[1:]})
		default:
			return h, p.fail(`each line of a hunk must start with a space (kept), "-" (removed) or "+" (added)`)
		}
	}
	if _, ok := p.take(endOfFile); ok {
		h.AtEnd = true
	}
	return h, nil
}

func (h Hunk) changes() bool {
	for _, line := range h.Lines {
		if line.Mark != Kept {
			return true
		}
	}
	return false
}

// old returns the lines that a hunk expects in the file.
func (h Hunk) old() []Line {
	return slices.DeleteFunc(slices.Clone(h.Lines), func(line Line) bool { return line.Mark == Added })
}

// lastWritten returns the index of the last line that is not blank, or -1.
func (h Hunk) lastWritten() int {
	for i, line := range slices.Backward(h.Lines) {
		if strings.TrimSpace(line.Text) != "" {
			return i
		}
	}
	return -1
}
