// Package mediatest makes images and PDFs for tests.
package mediatest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/png"
	"math/rand/v2"
	"strings"
)

// Screenshot returns a PNG that is mostly flat, and differs with the seed.
func Screenshot(width, height, seed int) []byte {
	m := image.NewGray(image.Rect(0, 0, width, height))
	copy(m.Pix, fmt.Sprint(seed))
	return PNG(m)
}

// Noise returns a PNG that does not compress.
func Noise(width, height int, seed byte) []byte {
	m := image.NewRGBA(image.Rect(0, 0, width, height))
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(m.Pix)
	for i := 3; i < len(m.Pix); i += 4 {
		m.Pix[i] = 255
	}
	return PNG(m)
}

// PNG encodes an image.
func PNG(m image.Image) []byte {
	var out bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&out, m); err != nil {
		panic(err)
	}
	return out.Bytes()
}

// Claiming returns a small PNG whose header claims a size.
func Claiming(width, height uint32) []byte {
	data := Screenshot(8, 8, 0)
	binary.BigEndian.PutUint32(data[16:], width)
	binary.BigEndian.PutUint32(data[20:], height)
	binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
	return data
}

// PDF returns a document of empty pages, with a comment in it.
func PDF(pages int, comment string) []byte {
	var kids strings.Builder
	objects := []string{"<< /Type /Catalog /Pages 2 0 R >>", ""}
	for i := range pages {
		fmt.Fprintf(&kids, "%d 0 R ", i+3)
		objects = append(objects, "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] >>")
	}
	objects[1] = fmt.Sprintf("<< /Type /Pages /Kids [%s] /Count %d >>", &kids, pages)
	file, table := fmt.Appendf(nil, "%%PDF-1.4\n%%%s\n", comment), fmt.Appendf(nil, "xref\n0 %d\n0000000000 65535 f \n", len(objects)+1)
	for i, object := range objects {
		table = fmt.Appendf(table, "%010d 00000 n \n", len(file))
		file = fmt.Appendf(file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Appendf(file, "%strailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n", table, len(objects)+1, len(file))
}
