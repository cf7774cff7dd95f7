package model

import (
	"bytes"
	"crypto/rand"
	"io"
	"sync"
)

// A splice is base64 that belongs at an offset in a list. It is kept apart, so that
// megabytes are not copied as the history grows, and do not count as text.
type splice struct {
	at      int
	content []byte
}

// placeholder stands for a splice while a value is encoded. It never leaves the
// process, so no text can hold it.
var placeholder = sync.OnceValue(rand.Text)

// hole returns the text that stands for content in the next value to be added. A
// value's holes must be made in the order in which they are encoded.
func (l *list) hole(content []byte) string {
	l.holes = append(l.holes, content)
	return placeholder()
}

// cutHoles turns the placeholders from an offset on into splices.
func (l *list) cutHoles(at int) {
	for _, content := range l.holes {
		at += bytes.Index(l.data[at:], []byte(placeholder()))
		l.data = append(l.data[:at], l.data[at+len(placeholder()):]...)
		l.splices = append(l.splices, splice{at, content})
	}
	l.holes = nil
}

// spliced returns a reader of a whole request, and its length.
func spliced(text []byte, splices []splice) (io.Reader, int) {
	if len(splices) == 0 {
		return bytes.NewReader(text), len(text)
	}
	readers, from, size := make([]io.Reader, 0, 2*len(splices)+1), 0, len(text)
	for _, s := range splices {
		readers = append(readers, bytes.NewReader(text[from:s.at]), bytes.NewReader(s.content))
		from, size = s.at, size+len(s.content)
	}
	return io.MultiReader(append(readers, bytes.NewReader(text[from:]))...), size
}
