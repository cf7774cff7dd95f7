package providertest

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	_ "image/jpeg" // The types that every provider and local server takes.
	_ "image/png"
	"regexp"
	"strings"
	"sync"
)

const pdfType = "application/pdf"

// File is an image or a PDF in a request.
type File struct {
	MediaType            string
	Data                 []byte
	Width, Height, Pages int

	encodedBytes int
}

// fileRules are a provider's published limits. Where they differ by model or platform, these are the usual ones.
type fileRules struct {
	requestBytes, imageBytes int
	images, pages            int
	// An image's edges may be longest, or longestOfMany in a request with more than many images.
	longest, many, longestOfMany int
}

func rulesOf(api API) fileRules {
	if api == Anthropic {
		return fileRules{requestBytes: 32_000_000, imageBytes: 5 << 20, images: 100, pages: 100, longest: 8000, many: 20, longestOfMany: 2000}
	}
	return fileRules{requestBytes: 50_000_000, imageBytes: 20_000_000, images: 500, pages: 100, longest: 6000, many: 500, longestOfMany: 6000}
}

// checked has each file that has been found sound, by its type and the hash of its base64.
var checked sync.Map

var pdfPage = regexp.MustCompile(`/Type\s*/Page\b`)

// decodeFile refuses content that is damaged, or not of its declared type.
func decodeFile(mediaType, encoded string) (f File, err error) {
	key := fmt.Sprint(mediaType, sha256.Sum256([]byte(encoded)))
	if known, ok := checked.Load(key); ok {
		return known.(File), nil
	}
	f = File{MediaType: mediaType, encodedBytes: len(encoded)}
	if f.Data, err = base64.StdEncoding.DecodeString(encoded); err != nil {
		return f, fmt.Errorf("a file's data is not base64: %w", err)
	}
	if mediaType == pdfType {
		if !bytes.HasPrefix(f.Data, []byte("%PDF-")) || !bytes.Contains(f.Data, []byte("%%EOF")) || bytes.Contains(f.Data, []byte("/Encrypt")) {
			return f, errors.New("the PDF is not valid, or is encrypted")
		}
		f.Pages = max(1, len(pdfPage.FindAllIndex(f.Data, -1)))
	} else if decoded, format, err := image.Decode(bytes.NewReader(f.Data)); err != nil || "image/"+format != mediaType {
		return f, fmt.Errorf("could not process the image: it is not a whole %s", mediaType)
	} else {
		f.Width, f.Height = decoded.Bounds().Dx(), decoded.Bounds().Dy()
	}
	checked.Store(key, f)
	return f, nil
}

// content gathers the blocks of one message.
type content struct {
	text  string
	files []File
}

func (c *content) addText(text string) error {
	if blank(text) {
		return errBlank
	}
	if c.text != "" {
		c.text += "\n\n"
	}
	c.text += text
	return nil
}

func (c *content) addFile(mediaType, encoded string, asPDF bool) error {
	if asPDF != (mediaType == pdfType) {
		return fmt.Errorf("this kind of block cannot hold %q", mediaType)
	}
	file, err := decodeFile(mediaType, encoded)
	c.files = append(c.files, file)
	return err
}

func (c *content) addImageURL(url string) error { return c.addURL(url, false) }

func (c *content) addPDFURL(name, url string) error {
	if !strings.HasSuffix(name, ".pdf") {
		return errors.New("file_data needs a filename that ends in .pdf")
	}
	return c.addURL(url, true)
}

func (c *content) addURL(url string, asPDF bool) error {
	rest, isData := strings.CutPrefix(url, "data:")
	mediaType, encoded, isBase64 := strings.Cut(rest, ";base64,")
	if !isData || !isBase64 {
		return errors.New("a file must be a data URL in base64")
	}
	return c.addFile(mediaType, encoded, asPDF)
}

// Files returns the request's images and PDFs, in order.
func (r *Request) Files() (files []File) {
	for _, m := range r.sent {
		files = append(files, m.Files...)
	}
	return files
}

func (r *Request) validateFiles() error {
	rules := rulesOf(r.API)
	var images, pages, longest int
	for _, f := range r.Files() {
		if pages += f.Pages; f.Pages > 0 {
			continue
		}
		if images, longest = images+1, max(longest, f.Width, f.Height); f.encodedBytes > rules.imageBytes {
			return fmt.Errorf("an image of %d bytes exceeds the maximum of %d", f.encodedBytes, rules.imageBytes)
		}
	}
	switch {
	case len(r.Body) > rules.requestBytes:
		return fmt.Errorf("a request of %d bytes exceeds the maximum of %d", len(r.Body), rules.requestBytes)
	case images > rules.images:
		return fmt.Errorf("too many images: %d, and the maximum is %d", images, rules.images)
	case pages > rules.pages:
		return fmt.Errorf("too many PDF pages: %d, and the maximum is %d", pages, rules.pages)
	case longest > rules.longest, images > rules.many && longest > rules.longestOfMany:
		return fmt.Errorf("an image has an edge of %d pixels, which is too long in a request with %d", longest, images)
	}
	return nil
}

// tokens counts patches of 28 pixels for Anthropic, and 1.2 times those of 32 for OpenAI.
func (f File) tokens(api API) int {
	const pageTokens = 2000
	if api == Anthropic {
		return f.Pages*pageTokens + ((f.Width+27)/28)*((f.Height+27)/28)
	}
	return f.Pages*pageTokens + ((f.Width+31)/32)*((f.Height+31)/32)*6/5
}
