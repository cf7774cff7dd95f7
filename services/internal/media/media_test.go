package media_test

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/mediatest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/media"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties()
	m.Run()
}

func attach(t *testing.T, data []byte) (*reinsv1.Part, error) {
	parts, err := media.AttachAll(t.Context(), "a", []*reinsv1.Attachment{{Name: "file", Data: data}})
	if err != nil {
		return nil, err
	}
	if len(parts) != 1 {
		t.Fatalf("got %d parts", len(parts))
	}
	return parts[0], nil
}

// shown returns an image's part and its pixels, having checked the limits.
func shown(t *testing.T, data []byte) (*reinsv1.Part, image.Image) {
	t.Helper()
	part, err := attach(t, data)
	if err != nil {
		t.Fatal(err)
	}
	m, format, err := image.Decode(bytes.NewReader(part.Data))
	if err != nil {
		t.Fatal(err)
	}
	size := m.Bounds().Size()
	if "image/"+format != part.MediaType || format == "gif" || format == "webp" || size != image.Pt(int(part.Width), int(part.Height)) ||
		max(size.X, size.Y) > 2000 || media.Patches(size.X, size.Y, 28) > 1568 || len(part.Data) > 400_000 || part.Hash != media.Hash(part.Data) {
		t.Fatalf("a %s of %v and %d bytes is described as %s, %s", format, size, len(part.Data), part.MediaType, media.Label(part))
	}
	return part, m
}

func grey(c color.Color) int { return int(color.GrayModel.Convert(c).(color.Gray).Y) }

// marked is black, with a white top left quarter.
func marked(width, height int) *image.Gray {
	m := image.NewGray(image.Rect(0, 0, width, height))
	draw.Draw(m, image.Rect(0, 0, width/2, height/2), image.White, image.Point{}, draw.Src)
	return m
}

func whiteCorners(m image.Image) (corners string) {
	right, bottom := m.Bounds().Dx()-1, m.Bounds().Dy()-1
	for i, at := range []image.Point{{0, 0}, {right, 0}, {0, bottom}, {right, bottom}} {
		if grey(m.At(at.X, at.Y)) > 200 {
			corners += []string{"top left", "top right", "bottom left", "bottom right"}[i]
		}
	}
	return corners
}

func asJPEG(m image.Image) []byte {
	var out bytes.Buffer
	_ = jpeg.Encode(&out, m, nil)
	return out.Bytes()
}

func TestAnImageThatFitsIsKeptByteForByte(t *testing.T) {
	t.Parallel()
	for _, data := range [][]byte{mediatest.Screenshot(1280, 720, 1), mediatest.Screenshot(1, 1, 1), asJPEG(marked(64, 32))} {
		if part, _ := shown(t, data); !bytes.Equal(part.Data, data) || part.OriginalWidth != 0 {
			t.Errorf("%s was changed", media.Label(part))
		}
	}
}

func TestDamagedMetadataIsDropped(t *testing.T) {
	t.Parallel()
	data, chunk := mediatest.Screenshot(20, 20, 1), []byte("\x00\x00\x00\x02iCCPabsum!")
	if part, _ := shown(t, slices.Concat(data[:33], chunk, chunk, data[33:])); !bytes.Equal(part.Data, data) {
		t.Errorf("got %q", part.Data)
	}
}

func TestALargeImageKeepsItsShapeAndItsPicture(t *testing.T) {
	t.Parallel()
	for _, size := range []image.Point{{2880, 1800}, {1121, 1121}, {300, 3000}, {1290, 2796}, {2160, 3840}, {5000, 4}} {
		part, m := shown(t, mediatest.PNG(marked(size.X, size.Y)))
		stretch := int(part.Width)*size.Y - int(part.Height)*size.X
		if max(stretch, -stretch) > max(size.X, size.Y) || whiteCorners(m) != "top left" || !strings.HasSuffix(media.Label(part), fmt.Sprintf("from %dx%d", size.X, size.Y)) {
			t.Errorf("%v became %s, white at the %s", size, media.Label(part), whiteCorners(m))
		}
	}
	shown(t, mediatest.Screenshot(90_000, 1, 0))
	shown(t, mediatest.Noise(900, 900, 1))
}

func TestATallImageIsCutIntoBandsThatKeepEveryRow(t *testing.T) {
	t.Parallel()
	const width, height = 1280, 4000
	page := image.NewGray(image.Rect(0, 0, width, height))
	for y := range height {
		page.Pix[y*width] = uint8(y % 251)
	}
	parts, err := media.Prepare(t.Context(), "a", "page.png", mediatest.PNG(page))
	if err != nil {
		t.Fatal(err)
	}
	reached := 0
	for _, part := range parts {
		var top, bottom int
		_, err := fmt.Sscanf(part.Name, "page.png, y %d to %d of 4000", &top, &bottom)
		if err != nil || top > max(0, reached-40) || part.Width != width || int(part.Height) != bottom-top {
			t.Fatalf("after row %d comes %s: %v", reached, media.Label(part), err)
		}
		_, m := shown(t, part.Data)
		for y := top; y < bottom; y++ {
			if got := grey(m.At(0, y-top)); got != y%251 {
				t.Fatalf("row %d is %d", y, got)
			}
		}
		reached = bottom
	}
	if reached != height {
		t.Errorf("the bands end at row %d", reached)
	}

	endless := &reinsv1.Attachment{Data: mediatest.Screenshot(8, 90_000, 1)}
	if parts, err := media.AttachAll(t.Context(), "a", []*reinsv1.Attachment{endless}); err != nil || len(parts) != 10 || parts[0].OriginalHeight == 0 {
		t.Errorf("got %d parts, %v", len(parts), err)
	}
	if _, err := media.AttachAll(t.Context(), "a", slices.Repeat([]*reinsv1.Attachment{endless}, 11)); fault.ReasonOf(err) != fault.LimitExceeded {
		t.Errorf("110 parts give %v", err)
	}
}

func TestWhereAPhotographWasTakenIsNotSent(t *testing.T) {
	t.Parallel()
	photo, drawing := asJPEG(marked(64, 32)), mediatest.PNG(marked(64, 32))
	chunk := func(named string) []byte {
		return binary.BigEndian.AppendUint32(append([]byte{0, 0, 0, byte(len(named) - 4)}, named...), crc32.ChecksumIEEE([]byte(named)))
	}
	for _, c := range [][2][]byte{
		{photo, slices.Concat(photo[:2], []byte("\xff\xe1\x00\x0bExif\x00\x00GPS\xff\xe1\x00\x05XMP"), photo[2:])},
		{drawing, slices.Concat(drawing[:33], chunk("eXIfGPS"), chunk("iTXtXML:com.adobe.xmp\x00GPS"), drawing[33:])},
	} {
		if part, _ := shown(t, c[1]); !bytes.Equal(part.Data, c[0]) {
			t.Errorf("got %.80q", part.Data)
		}
	}
}

func TestAPDFAfterABOMOrBlankLinesIsAPDF(t *testing.T) {
	t.Parallel()
	document := mediatest.PDF(2, "")
	for _, lead := range []string{"\uFEFF", "\r\n\r\n", "\uFEFF\n  "} {
		data := append([]byte(lead), document...)
		if part, err := attach(t, data); err != nil || part.Pages != 2 || !bytes.Equal(part.Data, document) || !media.Recognizes(data[:media.HeadBytes]) {
			t.Errorf("after %q: %s, %v", lead, media.Label(part), err)
		}
	}
}

func TestScalingAveragesFineDetail(t *testing.T) {
	t.Parallel()
	stripes := image.NewGray(image.Rect(0, 0, 4000, 10))
	for i := 0; i < len(stripes.Pix); i += 2 {
		stripes.Pix[i] = 200
	}
	_, m := shown(t, mediatest.PNG(stripes))
	for x := range m.Bounds().Dx() {
		if got := grey(m.At(x, x%5)); got != 100 {
			t.Fatalf("pixel %d is %d", x, got)
		}
	}
}

func TestAnImageIsTurnedAsItsEXIFSays(t *testing.T) {
	t.Parallel()
	corners := []string{"top left", "top right", "bottom right", "bottom left", "top left", "top right", "bottom right", "bottom left"}
	for i, want := range corners {
		for mark, order := range map[string]binary.AppendByteOrder{"II*\x00": binary.LittleEndian, "MM\x00*": binary.BigEndian} {
			exif := order.AppendUint16(order.AppendUint32([]byte(mark), 8), 1)
			exif = append(order.AppendUint16(order.AppendUint32(order.AppendUint16(order.AppendUint16(exif, 0x0112), 3), 1), uint16(i+1)), 0, 0, 0, 0, 0, 0)
			photo, drawing, chunk := asJPEG(marked(64, 32)), mediatest.PNG(marked(64, 32)), append([]byte("eXIf"), exif...)
			for _, data := range [][]byte{
				slices.Concat(photo[:2], []byte{0xff, 0xe1, 0, byte(8 + len(exif))}, []byte("Exif\x00\x00"), exif, photo[2:]),
				slices.Concat(drawing[:33], []byte{0, 0, 0, byte(len(exif))}, binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk)), drawing[33:]),
			} {
				part, m := shown(t, data)
				if whiteCorners(m) != want || (part.Width < part.Height) != (i >= 4) || part.OriginalWidth != 0 {
					t.Errorf("orientation %d gives %s, white at the %s", i+1, media.Label(part), whiteCorners(m))
				}
			}
		}
	}
}

func TestADrawingOnNothingStaysVisible(t *testing.T) {
	t.Parallel()
	for _, ink := range []color.Gray{{0}, {255}} {
		for _, width := range []int{1200, 3000} {
			m := image.NewNRGBA(image.Rect(0, 0, width, 20))
			draw.Draw(m, image.Rect(0, 0, 100, 20), image.NewUniform(ink), image.Point{}, draw.Src)
			if _, got := shown(t, mediatest.PNG(m)); grey(got.At(0, 0)) != int(ink.Y) || grey(got.At(1000, 0)) != 255-int(ink.Y) {
				t.Errorf("ink %d is %v on %v", ink.Y, got.At(0, 0), got.At(1000, 0))
			}
		}
	}
}

func animation() []byte {
	var out bytes.Buffer
	frame := image.NewPaletted(image.Rect(0, 0, 8, 8), color.Palette{color.White, color.Black})
	_ = gif.EncodeAll(&out, &gif.GIF{Image: []*image.Paletted{frame, frame}, Delay: []int{1, 1}})
	return out.Bytes()
}

// redWebP is a red image of 8x4 pixels.
func redWebP() []byte {
	data, _ := base64.StdEncoding.DecodeString("UklGRhwAAABXRUJQVlA4TA8AAAAvB8AAAAcQ/Y/+ByKi/wEA")
	return data
}

func TestGIFAndWebPBecomePNG(t *testing.T) {
	t.Parallel()
	for want, data := range map[color.RGBA][]byte{{255, 255, 255, 255}: animation(), {255, 0, 0, 255}: redWebP()} {
		if part, m := shown(t, data); part.MediaType != media.PNG || color.RGBAModel.Convert(m.At(1, 1)) != want {
			t.Errorf("got a %s with %v, want %v", part.MediaType, m.At(1, 1), want)
		}
	}
}

func packedPDF(objects string) []byte {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write([]byte(objects))
	_ = w.Close()
	return fmt.Appendf(nil, "%%PDF-1.5\n1 0 obj<</Type/ObjStm/Filter/FlateDecode/DecodeParms<</Columns 1>>>>stream\r\n%s\nendstream endobj\n%%%%EOF", &packed)
}

func TestThePagesOfAPDFAreCounted(t *testing.T) {
	t.Parallel()
	for want, data := range map[uint32][]byte{
		1:   mediatest.PDF(1, "<< /Type /Pages /Count 500 /Encrypt >>"),
		3:   append(mediatest.PDF(3, ""), make([]byte, 9000)...),
		100: mediatest.PDF(100, ""),
		7:   packedPDF(`<</Count 7/Resources<</Type/Font>>/Type/Pages>><</Type/Pages/Count 3>><</Type/Outlines/Count 400/T(a \) (<</Encrypt 1>>))>>`),
		2:   packedPDF("<</Type/Pages/Count 900 0 R>><</Type/Page/ID<aa>>><</Type/Page>>"),
	} {
		if part, err := attach(t, data); err != nil || part.Pages != want || !bytes.Equal(part.Data, data) {
			t.Errorf("got %d pages, want %d: %v", part.GetPages(), want, err)
		}
	}
}

func TestTextIsTheSameHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	for _, data := range []string{"a\nb", "\uFEFFa\r\nb", "\xff\xfea\x00\r\x00\n\x00b\x00"} {
		if part, err := attach(t, []byte(data)); err != nil || string(part.Data) != "a\nb" || part.MediaType != media.Text {
			t.Errorf("%q gives %v, %v", data, part, err)
		}
	}
}

func TestWhatCannotBeShownIsRefusedWithTheCauseAndTheRemedy(t *testing.T) {
	t.Parallel()
	shot, photo, document := mediatest.Noise(40, 40, 1), asJPEG(marked(640, 320)), mediatest.PDF(2, "")
	for _, c := range []struct {
		data   []byte
		reason fault.Reason
		says   string
	}{
		{shot[:len(shot)/2], fault.InvalidArgument, "damaged or incomplete"},
		{bytes.ReplaceAll(shot, []byte("\r\n"), []byte("\n")), fault.InvalidArgument, "make or save it again"},
		{photo[:len(photo)/2], fault.InvalidArgument, "JPEG image that is damaged"},
		{mediatest.Claiming(60_000, 60_000), fault.LimitExceeded, "60000x60000 pixels"},
		{append(shot, make([]byte, media.MaxBytes)...), fault.LimitExceeded, "more than 24 MiB; scale it down"},
		{[]byte("\x00\x00\x00\x18ftypheic"), fault.InvalidArgument, "HEIC format"},
		{[]byte("II*\x00\x08"), fault.InvalidArgument, "convert it to PNG"},
		{[]byte("RIFF\x00\x00\x00\x00WEBPANIM\x00\x00\x00\x00"), fault.InvalidArgument, "save one frame"},
		{[]byte("PK\x03\x04\x00\x00"), fault.InvalidArgument, "is not text"},
		{nil, fault.InvalidArgument, "is empty"},
		{bytes.Repeat([]byte("ab\n"), 1<<19), fault.LimitExceeded, "put it in the workspace"},
		{document[:len(document)-40], fault.InvalidArgument, "PDF that is damaged"},
		{bytes.Replace(document, []byte("/Root"), []byte("/Encrypt 9 0 R /Root"), 1), fault.InvalidArgument, "decrypt it"},
		{mediatest.PDF(101, ""), fault.LimitExceeded, "101 pages"},
		{mediatest.PDF(1, strings.Repeat("x", 16<<20)), fault.LimitExceeded, "pdftotext"},
	} {
		if _, err := attach(t, c.data); fault.ReasonOf(err) != c.reason || !strings.HasPrefix(err.Error(), `"file" is `) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("got %v, want %s", err, c.says)
		}
	}
}

func TestADamagedFileIsRefusedOrComesOutWhole(t *testing.T) {
	t.Parallel()
	files := [][]byte{mediatest.Noise(9, 9, 1), asJPEG(marked(16, 16)), animation(), redWebP(), mediatest.PDF(2, ""), packedPDF("<</Type/Page>>")}
	rapid.Check(t, func(r *rapid.T) {
		data := slices.Clone(rapid.SampledFrom(files).Draw(r, "file"))
		for range rapid.IntRange(0, 3).Draw(r, "faults") {
			data[rapid.IntRange(0, len(data)-1).Draw(r, "at")] = rapid.Byte().Draw(r, "byte")
		}
		parts, err := media.Prepare(t.Context(), "a", "", data[:len(data)-rapid.IntRange(0, len(data)).Draw(r, "cut")])
		switch {
		case err != nil && (fault.ReasonOf(err) == 0 || strings.Contains(err.Error(), "could not be decoded")):
			r.Fatal(err)
		case err == nil && parts[0].MediaType != media.PDF:
			shown(t, parts[0].Data)
		}
	})
}
