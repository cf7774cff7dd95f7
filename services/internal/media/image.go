package media

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"io"
	"math"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

// What an image is made to fit. These are Anthropic's limits, which are within OpenAI's.
const (
	// maxEdge is the limit in a request with more than 20 images. An image that has
	// been sent cannot shrink later, so it holds from the first.
	maxEdge = 2000
	// maxPatches of patchEdge pixels square is the area that every Claude model reads in full.
	patchEdge, maxPatches = 28, 1568
	// maxImageBytes lets fifty images, in base64, leave room in a request of 32 MB.
	maxImageBytes = 400_000
)

const (
	// maxPixels takes in a photograph of 50 megapixels.
	maxPixels = 52_000_000
	// maxDecodeTime ends the decoding of a file that is small and takes hours, as a JPEG of many scans can.
	maxDecodeTime = 30 * time.Second
)

func prepareImage(ctx context.Context, tenant string, f *format, data []byte) ([]*reinsv1.Part, error) {
	if f.decode == nil {
		return nil, fault.New(fault.InvalidArgument, "is an image in the %s format, which models do not take; convert it to PNG or JPEG", f.name)
	}
	if len(data) > MaxBytes {
		return nil, fault.New(fault.LimitExceeded, "is an image of more than %d MiB; scale it down or crop it first", MaxBytes>>20)
	}
	traits := f.inspect(data)
	if len(traits.dropped) > 0 {
		data = without(data, traits.dropped)
	}
	if traits.animated {
		return nil, fault.New(fault.InvalidArgument, "is an animated WebP, which models do not take; save one frame as PNG")
	}
	config, err := f.config(bytes.NewReader(data))
	if err != nil || config.Width < 1 || config.Height < 1 {
		return nil, unreadable(f, err)
	}
	weight := int64(1)
	if traits.costly {
		weight = 2
	}
	pixels := int64(config.Width) * int64(config.Height)
	if pixels > maxPixels/weight {
		return nil, fault.New(fault.LimitExceeded, "is an image of %dx%d pixels, and the limit for its kind is %d million; scale it down or crop it first",
			config.Width, config.Height, maxPixels/weight/1_000_000)
	}
	done, err := admit(ctx, tenant, pixels*weight)
	if err != nil {
		return nil, err
	}
	defer done()

	// Even an image that fits is decoded: a provider would refuse the whole conversation for a damaged one.
	ctx, cancel := context.WithTimeout(ctx, maxDecodeTime)
	defer cancel()
	decoded, err := f.decode(interruptible{ctx, bytes.NewReader(data)})
	switch {
	case ctx.Err() != nil:
		return nil, fault.New(fault.LimitExceeded, "is an image that takes more than %v to decode; save it again as a smaller PNG or JPEG", maxDecodeTime)
	case err != nil && traits.costly && traits.restarts:
		// Go's decoder counts the blocks between restart markers wrongly in some sound files.
		return nil, fault.New(fault.InvalidArgument, "is a progressive JPEG with restart markers, which could not be decoded (%v); convert it to PNG or a baseline JPEG", err)
	case err != nil || decoded.Bounds().Empty():
		return nil, unreadable(f, err)
	}
	whole, photo := decoded.Bounds(), f.mediaType == JPEG
	size := whole.Size()
	if traits.orientation > upright {
		return []*reinsv1.Part{redraw(decoded, whole, traits.orientation, photo)}, nil
	}
	// No provider says what it puts behind a transparent image, and the wrong colour hides the drawing.
	if f.mediaType != "" && fit(size) == size && len(data) <= maxImageBytes && config.ColorModel != color.CMYKModel && isOpaque(decoded) {
		return []*reinsv1.Part{{MediaType: f.mediaType, Data: data, Width: uint32(size.X), Height: uint32(size.Y)}}, nil
	}
	var parts []*reinsv1.Part
	for _, band := range bands(whole) {
		part := redraw(decoded, band, upright, photo)
		if parts = append(parts, part); band != whole {
			part.Name = bandName(band, whole)
		}
	}
	return parts, nil
}

func unreadable(f *format, cause error) error {
	if cause == nil {
		cause = errors.New("it has no pixels")
	}
	return fault.New(fault.InvalidArgument, "is a %s image that is damaged or incomplete (%v); make or save it again", f.name, cause)
}

// fit returns the largest size of the same shape that is within the limits.
func fit(size image.Point) image.Point {
	scale := min(1, maxEdge/float64(max(size.X, size.Y)), math.Sqrt(maxPatches*patchEdge*patchEdge/float64(size.X*size.Y)))
	for ; ; scale *= 0.998 {
		if fitted := scaled(size, scale); Patches(fitted.X, fitted.Y, patchEdge) <= maxPatches {
			return fitted
		}
	}
}

func scaled(size image.Point, scale float64) image.Point {
	return image.Pt(max(1, int(math.Round(float64(size.X)*scale))), max(1, int(math.Round(float64(size.Y)*scale))))
}

// Patches counts the squares that cover an image.
func Patches(width, height, edge int) int {
	return ((width + edge - 1) / edge) * ((height + edge - 1) / edge)
}

// redraw encodes an area of an image upright, opaque and within the limits.
func redraw(source image.Image, area image.Rectangle, o orientation, photo bool) *reinsv1.Part {
	whole := area.Size()
	for size := fit(whole); ; size = scaled(size, 0.75) {
		drawn := o.apply(flatten(shrink(source, area, size)))
		part := encode(drawn, photo)
		if part == nil {
			continue
		}
		part.Width, part.Height = uint32(drawn.Rect.Dx()), uint32(drawn.Rect.Dy())
		if original := o.size(whole); size != whole {
			part.OriginalWidth, part.OriginalHeight = uint32(original.X), uint32(original.Y)
		}
		return part
	}
}

// encode prefers PNG, which keeps text sharp. It returns nil if no encoding is small enough.
func encode(drawn *image.RGBA, photo bool) *reinsv1.Part {
	var out bounded
	if !photo && png.Encode(&out, drawn) == nil {
		return &reinsv1.Part{MediaType: PNG, Data: out}
	}
	for _, quality := range []int{88, 75, 60} {
		if out = out[:0]; jpeg.Encode(&out, drawn, &jpeg.Options{Quality: quality}) == nil {
			return &reinsv1.Part{MediaType: JPEG, Data: out}
		}
	}
	return nil
}

// bounded fails an encoder as soon as it has written too much.
type bounded []byte

func (b *bounded) Write(p []byte) (int, error) {
	if len(*b)+len(p) > maxImageBytes {
		return 0, io.ErrShortWrite
	}
	*b = append(*b, p...)
	return len(p), nil
}

// interruptible fails a decoder when its context ends.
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
