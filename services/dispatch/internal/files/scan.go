package files

import (
	"bytes"
	"context"
	"io"
	"unicode/utf8"

	"github.com/reins/reins/services/dispatch/internal/linematch"
)

const (
	chunkBytes = 64 << 10
	// maxLineBytes is the longest piece of a line that is searched as one.
	maxLineBytes = 4 << 20
)

// A scanner finds the matching lines of one file after another.
type scanner struct {
	matcher *linematch.Matcher
	buffer  []byte
	// notUTF8, if set, is called for a file that is not.
	notUTF8 func()
}

// scan returns the numbers of the first limit matching lines, and none for a
// binary file. What can't be read does not match.
func (s *scanner) scan(ctx context.Context, file io.Reader, limit int) (numbers []int) {
	filled, err := io.ReadFull(file, s.buffer[:chunkBytes])
	if head := s.buffer[:filled]; isUTF16(head) || bytes.HasPrefix(head, []byte(bom)) {
		file = decoded(io.MultiReader(bytes.NewReader(bytes.Clone(head)), file))
		filled, err = io.ReadFull(file, s.buffer[:chunkBytes])
	}
	if isBinary(s.buffer[:filled]) {
		return nil
	}
	for number := 1; ctx.Err() == nil; {
		end := filled
		if err == nil {
			if end = bytes.LastIndexByte(s.buffer[:filled], '\n') + 1; end == 0 && filled >= maxLineBytes {
				end = filled
			}
		}
		text, counted := s.buffer[:end], 0
		if s.notUTF8 != nil && end < maxLineBytes && !utf8.Valid(text) {
			s.notUTF8()
		}
		for start := range s.matcher.Lines(text) {
			number, counted = number+bytes.Count(text[counted:start], []byte("\n")), start
			if len(numbers) == 0 || numbers[len(numbers)-1] != number {
				numbers = append(numbers, number)
			}
			if len(numbers) == limit {
				return numbers
			}
		}
		if err != nil {
			break
		}
		number += bytes.Count(text[counted:], []byte("\n"))
		if filled = copy(s.buffer, s.buffer[end:filled]); filled > len(s.buffer)/2 {
			s.buffer = append(s.buffer, make([]byte, len(s.buffer))...)
		}
		var n int
		n, err = io.ReadFull(file, s.buffer[filled:])
		filled += n
	}
	return numbers
}
