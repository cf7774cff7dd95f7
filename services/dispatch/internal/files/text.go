package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reins/reins/services/internal/toolspec"
)

const (
	bom = "\uFEFF"
	// unreadable is shown in place of bytes that are not UTF-8.
	unreadable = "\uFFFD"
	// sniffBytes is how far git, too, looks for the NUL that marks a binary file.
	sniffBytes = 8000
)

var errBinary = errors.New("binary file")

func isBinary(head []byte) bool { return bytes.IndexByte(head[:min(len(head), sniffBytes)], 0) >= 0 }

func isUTF16(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

// isLegacy tells the likes of Latin-1 and GBK from UTF-8 with a stray byte in it.
// In the former, some bytes make a character of UTF-8 by chance.
func isLegacy(text string) bool {
	var valid, stray int
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], unreadable) {
			stray++
		} else if r > unicode.MaxASCII {
			valid++
		}
	}
	return stray > valid
}

// splitsCharacter reports whether an offset in text that is not UTF-8 may lie within a character. In
// Shift-JIS, GBK and Big5 the second byte of one can be a letter, a digit or the likes of a backslash.
func splitsCharacter(text string, at int) bool {
	c := text[at]
	return at > 0 && text[at-1] > unicode.MaxASCII && (c >= '@' || c >= '0' && c <= '9')
}

// isShifted reports whether an offset lies in a run of ISO-2022, which spells its characters in ASCII.
func isShifted(text string, at int) bool {
	const shift, unshift = "\x1b$B", "\x1b("
	return strings.LastIndex(text[:at], shift) > strings.LastIndex(text[:at], unshift)
}

// decoded drops a byte order mark, and converts from UTF-16 if the mark says so.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, xunicode.BOMOverride(transform.Nop))
}

// interruptible stops the reading of a huge file when the call ends.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// lines reads a text file of any size in bounded memory.
type lines struct {
	r *bufio.Reader
	// number is that of the line last returned.
	number int
	// length is that line's in bytes, however much of it was kept.
	length int
	// garbled says that some line that was kept is not UTF-8.
	garbled bool
}

func newLines(ctx context.Context, r io.Reader) (*lines, error) {
	l := &lines{r: bufio.NewReaderSize(decoded(interruptible{ctx, r}), 16<<10)}
	head, err := l.r.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if isBinary(head) {
		return nil, errBinary
	}
	return l, nil
}

// next returns the first keep bytes of the next line, without its ending, and
// whether that is all of it. After the last line the error is io.EOF.
func (l *lines) next(keep int) (line string, whole bool, err error) {
	var kept []byte
	for length, more := 0, true; more; {
		var part []byte
		if part, more, err = l.r.ReadLine(); err != nil && (length == 0 || !errors.Is(err, io.EOF)) {
			return "", false, err
		}
		kept = append(kept, part[:min(len(part), keep-len(kept))]...)
		length += len(part)
		whole, l.length = length <= keep, length
	}
	l.number++
	l.garbled = l.garbled || whole && !utf8.Valid(kept)
	return toolspec.Valid(string(kept)), whole, nil
}

// notUTF8Note explains the marks in garbled lines.
const notUTF8Note = "is not UTF-8, so " + unreadable + " stands for what cannot be shown. To read it, use iconv"

// printable quotes a name that could pass for more than one line of a listing.
func printable(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}

// A page is a listing that stays within a size.
type page struct {
	strings.Builder
	room int
}

// add appends a line if it fits.
func (p *page) add(line string) bool {
	if p.Len()+len(line)+1 > p.room {
		return false
	}
	p.WriteString(line)
	p.WriteByte('\n')
	return true
}

// end returns the listing, with a note in brackets after it unless that is empty.
func (p *page) end(note string) string {
	if note == "" {
		return strings.TrimSuffix(p.String(), "\n")
	}
	return p.String() + "[" + note + "]"
}
