package media

import (
	"bytes"
	"image"
	"image/jpeg"
	"slices"
	"testing"

	"github.com/reins/reins/internal/mediatest"
)

// FuzzHeaders calls our own readers directly, since Prepare would recover from their panics.
func FuzzHeaders(f *testing.F) {
	const exif = "Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00"
	var photo bytes.Buffer
	_ = jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 8, 8)), nil)
	f.Add(slices.Concat([]byte("\xff\xd8\xff\xe1\x00\x1e"+exif), photo.Bytes()[2:]))
	f.Add([]byte("RIFF\x00\x00\x00\x00WEBPEXIF\x1c\x00\x00\x00" + exif))
	f.Add(mediatest.Noise(2, 2, 1))
	f.Add(mediatest.PDF(2, ""))
	f.Add([]byte("%PDF-1.5<</Type/ObjStm>>stream <</Type/Page/T(a\\))/I<00>>>endstream %%EOF"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if kind := formatOf(data); kind != nil && kind.inspect != nil {
			if found := kind.inspect(data); found.orientation > 8 || len(without(data, found.dropped)) > len(data) {
				t.Errorf("found %+v", found)
			}
		} else if parts, err := preparePDF(data); err == nil && (parts[0].Pages < 1 || parts[0].Pages > maxPages) {
			t.Errorf("counted %d pages", parts[0].Pages)
		}
	})
}
