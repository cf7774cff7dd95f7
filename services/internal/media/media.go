// Package media turns a file's bytes into a part: an image, a PDF or a text in a
// form that every provider takes.
//
// That is done once, when the content arrives. A part then never changes, so a
// request that holds it is extended byte for byte, whichever backend or version
// of Reins sends it.
package media

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/fault"
)

// The media types of parts.
const (
	PNG  = "image/png"
	JPEG = "image/jpeg"
	PDF  = "application/pdf"
	Text = "text/plain"
)

const (
	// MaxBytes is the size of the largest file that can become a part.
	MaxBytes = 24 << 20
	// MaxInResult is how many parts one tool call may bring.
	MaxInResult = 20
	// HeadBytes is how much of a file's start Recognizes needs.
	HeadBytes = 64

	maxNameBytes = 1024
)

// Recognizes reports whether a file starts as an image or a PDF does. Prepare
// then either takes it, or says what to do with it.
func Recognizes(head []byte) bool { return isPDF(head) || formatOf(head) != nil }

// Read is Prepare for a file that is not in memory yet, and stays out of it until its turn.
func Read(ctx context.Context, tenant, name string, file io.Reader) ([]*reinsv1.Part, error) {
	leave, err := reading.enter(ctx, tenant)
	if err != nil {
		return nil, err
	}
	defer leave()
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	return Prepare(ctx, tenant, name, data)
}

// Prepare makes a part, with its content, of a tenant's image or PDF, or several of a tall
// image. Its error is a fault that names the file and says what to do, or else that of ctx.
func Prepare(ctx context.Context, tenant, name string, data []byte) (parts []*reinsv1.Part, err error) {
	// A decoder that trips over a file must not end the process, on whichever goroutine it runs.
	defer func() {
		if cause := recover(); cause != nil {
			parts, err = finish(ctx, name, nil, fault.New(fault.InvalidArgument, "could not be decoded (%v); make or save it again", cause))
		}
	}()
	switch format := formatOf(data); {
	case isPDF(data):
		parts, err = preparePDF(data)
	case format != nil:
		parts, err = prepareImage(ctx, tenant, format, data)
	default:
		err = fault.New(fault.InvalidArgument, "is not a PNG, JPEG, GIF or WebP image or a PDF; convert it to one of those")
	}
	return finish(ctx, name, parts, err)
}

// finish names parts, or makes a sentence of an error that lacks its subject.
func finish(ctx context.Context, name string, parts []*reinsv1.Part, err error) ([]*reinsv1.Part, error) {
	name = clip.Head(strings.ToValidUTF8(name, "\uFFFD"), maxNameBytes)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && name == "":
		return nil, fault.New(fault.ReasonOf(err), "the file %w", err)
	case err != nil:
		return nil, fault.New(fault.ReasonOf(err), "%q %w", name, err)
	}
	for _, part := range parts {
		if name != "" && part.Name != "" {
			part.Name = ", " + part.Name
		}
		part.Name = clip.Head(name, maxNameBytes-len(part.Name)) + part.Name
		part.Hash, part.Size = Hash(part.Data), uint32(len(part.Data))
	}
	return parts, nil
}

// Hash is the name under which content is stored.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Label says in one line what a part is, for a model or a human.
func Label(part *reinsv1.Part) string {
	kind, extent := "image", fmt.Sprintf("%dx%d", part.GetWidth(), part.GetHeight())
	switch {
	case part.GetMediaType() == Text:
		kind, extent = "text", fmt.Sprintf("%d bytes", part.GetSize())
	case part.GetPages() == 1:
		kind, extent = "PDF", "1 page"
	case part.GetMediaType() == PDF:
		kind, extent = "PDF", fmt.Sprintf("%d pages", part.GetPages())
	case part.GetOriginalWidth() != 0:
		extent += fmt.Sprintf(", scaled down from %dx%d", part.GetOriginalWidth(), part.GetOriginalHeight())
	}
	if part.GetName() != "" {
		kind += fmt.Sprintf(" %q", part.GetName())
	}
	return kind + ", " + extent
}

// Caption stands for the parts of one file in a result's text.
func Caption(parts []*reinsv1.Part) string {
	if len(parts) == 1 {
		return "[" + Label(parts[0]) + "]"
	}
	return fmt.Sprintf("[A tall image, shown in %d overlapping pieces]", len(parts))
}

func hasAt(data []byte, offset int, text string) bool {
	return len(data) >= offset && bytes.HasPrefix(data[offset:], []byte(text))
}
