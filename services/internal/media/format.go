package media

import (
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"

	"golang.org/x/image/webp"
)

// format is a kind of image file. One with no decoder is only known by name.
type format struct {
	name string
	// mediaType is set if every provider takes such a file. Not all take GIF and WebP.
	mediaType string
	config    func(io.Reader) (image.Config, error)
	decode    func(io.Reader) (image.Image, error)
	inspect   func([]byte) traits
}

// formatOf goes by a file's first bytes, since names and declared types are often wrong.
func formatOf(head []byte) *format {
	switch {
	case hasAt(head, 0, "\x89PNG"):
		return &format{"PNG", PNG, png.DecodeConfig, png.Decode, inspectPNG}
	case hasAt(head, 0, "\xff\xd8\xff"):
		return &format{"JPEG", JPEG, jpeg.DecodeConfig, jpeg.Decode, inspectJPEG}
	case hasAt(head, 0, "GIF87a"), hasAt(head, 0, "GIF89a"):
		return &format{"GIF", "", gif.DecodeConfig, gif.Decode, func([]byte) traits { return traits{} }}
	case hasAt(head, 0, "RIFF") && hasAt(head, 8, "WEBP"):
		return &format{"WebP", "", webp.DecodeConfig, webp.Decode, inspectWebP}
	case hasAt(head, 0, "II*\x00"), hasAt(head, 0, "MM\x00*"):
		return &format{name: "TIFF"}
	case hasAt(head, 0, "BM") && hasAt(head, 6, "\x00\x00\x00\x00"):
		return &format{name: "BMP"}
	case hasAt(head, 4, "ftyphei"), hasAt(head, 4, "ftypmif1"):
		return &format{name: "HEIC"}
	case hasAt(head, 4, "ftypavi"):
		return &format{name: "AVIF"}
	}
	return nil
}
