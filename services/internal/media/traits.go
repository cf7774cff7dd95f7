package media

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// traits are what an image's header says, and Go's decoders do not.
type traits struct {
	orientation orientation
	// costly says that decoding takes twice the usual memory, or more.
	costly bool
	// animated is set for a WebP that the decoder cannot read.
	animated bool
	// restarts is set for a JPEG with restart markers.
	restarts bool
	// dropped is the metadata to leave out, in order: EXIF and XMP, which can say where a photograph
	// was taken, and a PNG's damaged chunks, which viewers skip and Go does not.
	dropped []span
}

type span struct{ start, end int }

func without(data []byte, spans []span) []byte {
	kept, from := make([]byte, 0, len(data)), 0
	for _, s := range spans {
		kept, from = append(kept, data[from:s.start]...), s.end
	}
	return append(kept, data[from:]...)
}

// drop notes a span, as part of the last if they touch.
func (t *traits) drop(start, end int) {
	if last := len(t.dropped) - 1; last >= 0 && t.dropped[last].end == start {
		t.dropped[last].end = end
	} else {
		t.dropped = append(t.dropped, span{start, end})
	}
}

const exifMark = "Exif\x00\x00"

func inspectJPEG(data []byte) (t traits) {
	const progressive, startOfScan, restartInterval, exif = 0xc2, 0xda, 0xdd, 0xe1
	for rest := data[2:]; len(rest) >= 4; {
		// Decoders skip what lies between segments, and the markers that have no length.
		marker := rest[1]
		if rest[0] != 0xff || marker == 0xff || marker == 0 || marker >= 0xd0 && marker <= 0xd7 {
			rest = rest[1:]
			continue
		}
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if marker == startOfScan || end < 4 || end > len(rest) {
			break
		}
		if marker == exif && hasAt(rest[:end], 4, exifMark) && t.orientation == 0 {
			t.orientation = orientationIn(rest[4:end])
		}
		if start := len(data) - len(rest); marker == exif {
			t.drop(start, start+end)
		}
		t.costly, t.restarts, rest = t.costly || marker == progressive, t.restarts || marker == restartInterval, rest[end:]
	}
	return t
}

func inspectPNG(data []byte) (t traits) {
	const signature, bitDepth, framing, optional = 8, 24, 12, 0x20
	t.costly = hasAt(data, bitDepth, "\x10")
	for rest := data[min(signature, len(data)):]; len(rest) >= framing; {
		size := int64(binary.BigEndian.Uint32(rest))
		if size > int64(len(rest)-framing) {
			break
		}
		start, named, sum := len(data)-len(rest), rest[4:8+size], binary.BigEndian.Uint32(rest[8+size:])
		switch rest = rest[framing+size:]; {
		case named[0]&optional != 0 && crc32.ChecksumIEEE(named) != sum, hasAt(named, 0, "iTXtXML:com.adobe.xmp"):
			t.drop(start, len(data)-len(rest))
		case hasAt(named, 0, "eXIf"):
			t.orientation = orientationIn(named[4:])
			t.drop(start, len(data)-len(rest))
		}
	}
	return t
}

func inspectWebP(data []byte) (t traits) {
	const header, framing = 12, 8
	for rest := data[header:]; len(rest) >= framing; {
		size := int64(binary.LittleEndian.Uint32(rest[4:]))
		if size > int64(len(rest)-framing) {
			break
		}
		if hasAt(rest, 0, "EXIF") {
			t.orientation = orientationIn(rest[framing : framing+size])
		}
		t.animated = t.animated || hasAt(rest, 0, "ANIM")
		rest = rest[min(framing+size+size%2, int64(len(rest))):]
	}
	return t
}

// orientationIn reads the one tag from EXIF data, or returns 0.
func orientationIn(exif []byte) orientation {
	const tag, entryBytes = 0x0112, 12
	if exif = bytes.TrimPrefix(exif, []byte(exifMark)); len(exif) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if hasAt(exif, 0, "II") {
		order = binary.LittleEndian
	}
	at := int64(order.Uint32(exif[4:]))
	if at+2 > int64(len(exif)) {
		return 0
	}
	for count, entries := order.Uint16(exif[at:]), exif[at+2:]; count > 0 && len(entries) >= entryBytes; count, entries = count-1, entries[entryBytes:] {
		if value := order.Uint16(entries[8:]); order.Uint16(entries) == tag && value <= 8 {
			return orientation(value)
		}
	}
	return 0
}
