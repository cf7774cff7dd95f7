package media

import (
	"bytes"
	"compress/zlib"
	"io"
	"strconv"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

const (
	// maxPages is what Anthropic takes in one request.
	maxPages    = 100
	maxPDFBytes = 16 << 20
	// maxInflated bounds the object streams that are read, in all.
	maxInflated = 32 << 20
	maxNesting  = 64

	useItsText = "extract its text, as with pdftotext, or split off the pages that matter"
)

func isPDF(head []byte) bool {
	head = fromHeader(head)
	return hasAt(head, 0, "%PDF-1.") || hasAt(head, 0, "%PDF-2.")
}

// fromHeader drops the byte order mark or blank lines that web servers put before a PDF.
// Viewers do too, and count the file's offsets from its header.
func fromHeader(data []byte) []byte { return bytes.TrimLeft(data, "\uFEFF\r\n\t ") }

func preparePDF(data []byte) ([]*reinsv1.Part, error) {
	data = fromHeader(data)
	if len(data) > maxPDFBytes {
		return nil, fault.New(fault.LimitExceeded, "is a PDF of more than %d MiB; %s", maxPDFBytes>>20, useItsText)
	}
	survey := pdfSurvey{room: maxInflated}
	survey.scan(data, true)
	pages := survey.counted
	if pages == 0 {
		pages = survey.leaves
	}
	// Some writers pad a file to the size of a block.
	unpadded := bytes.TrimRight(data, "\x00\r\n ")
	switch {
	case survey.encrypted:
		return nil, fault.New(fault.InvalidArgument, "is an encrypted PDF, which models do not take; decrypt it, as with qpdf --decrypt, or extract its text")
	case pages == 0 || !bytes.Contains(unpadded[max(0, len(unpadded)-4096):], []byte("%%EOF")):
		return nil, fault.New(fault.InvalidArgument, "is a PDF that is damaged or incomplete; make or fetch it again")
	case pages > maxPages:
		return nil, fault.New(fault.LimitExceeded, "is a PDF of %d pages, and the limit is %d; %s", pages, maxPages, useItsText)
	}
	return []*reinsv1.Part{{MediaType: PDF, Data: data, Pages: uint32(pages)}}, nil
}

// pdfSurvey is what one pass over a PDF's dictionaries finds. It follows no
// reference, so no file can make it loop.
type pdfSurvey struct {
	// counted is the largest count in the tree of pages, and leaves the number of page objects.
	counted, leaves int
	encrypted       bool
	room            int64
}

type pdfDictionary struct {
	kind  string
	count int
}

// scan reads a file, or the content of an object stream in one.
func (s *pdfSurvey) scan(data []byte, isFile bool) {
	var open []pdfDictionary
	var closed pdfDictionary
	var key, token []byte
	for ; len(data) > 0; key = token {
		token, data = pdfToken(data)
		top := len(open) - 1
		switch {
		case string(token) == "<<" && len(open) < maxNesting:
			open = append(open, pdfDictionary{})
		case string(token) == "endobj":
			open = open[:0]
		case string(token) == "stream" && isFile:
			var content []byte
			if content, data, _ = bytes.Cut(data, []byte("endstream")); closed.kind == "/ObjStm" {
				s.scan(s.inflate(bytes.TrimLeft(content, " \r\n")), false)
			}
		case top < 0:
		case string(token) == ">>":
			if closed, open = open[top], open[:top]; closed.kind == "/Pages" {
				s.counted = max(s.counted, closed.count)
			} else if closed.kind == "/Page" {
				s.leaves++
			}
		case string(key) == "/Type":
			open[top].kind = string(token)
		case string(key) == "/Count":
			// A second number makes it a reference to the count.
			if next, _ := pdfToken(data); string(next) != "0" {
				open[top].count, _ = strconv.Atoi(string(token))
			}
		case string(token) == "/Encrypt" && top == 0:
			s.encrypted = true
		}
	}
}

// inflate returns as much of a stream as can be read.
func (s *pdfSurvey) inflate(content []byte) []byte {
	const setUpCost = 4 << 10
	if s.room -= setUpCost; s.room <= 0 {
		return nil
	}
	r, err := zlib.NewReader(bytes.NewReader(content))
	if err != nil {
		return content
	}
	plain, _ := io.ReadAll(io.LimitReader(r, s.room))
	s.room -= int64(len(plain))
	return plain
}

// pdfToken returns the next name, word or delimiter. A string or a comment is one token.
func pdfToken(data []byte) (token, rest []byte) {
	const space, delimiters = "\x00\t\n\f\r ", "()<>[]{}/%"
	data = bytes.TrimLeft(data, space)
	end := 1
	switch {
	case len(data) == 0:
		return nil, nil
	case hasAt(data, 0, "<<"), hasAt(data, 0, ">>"):
		end = 2
	case data[0] == '<':
		end = untilAny(data, ">") + 1
	case data[0] == '%':
		end = untilAny(data, "\r\n")
	case data[0] == '(':
		for depth := 1; depth > 0 && end < len(data); end++ {
			switch data[end] {
			case '\\':
				end++
			case '(':
				depth++
			case ')':
				depth--
			}
		}
	case !bytes.ContainsAny(data[:1], ")>[]{}"):
		end = untilAny(data, space+delimiters)
	}
	end = min(end, len(data))
	return data[:end], data[end:]
}

// untilAny returns the length of a token that ends before one of the characters.
func untilAny(data []byte, characters string) int {
	if i := bytes.IndexAny(data[1:], characters); i >= 0 {
		return i + 1
	}
	return len(data)
}
