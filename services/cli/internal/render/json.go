package render

import (
	"bytes"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// WriteJSON writes a message as one line of protojson. JSON may hold some
// control characters raw; they are escaped too, which changes no value.
func WriteJSON(w io.Writer, m proto.Message) error {
	line, err := protojson.Marshal(m)
	if err != nil {
		return err
	}
	if bytes.ContainsFunc(line, isUnsafe) {
		var escaped []byte
		for _, r := range string(line) {
			if isUnsafe(r) {
				escaped = fmt.Appendf(escaped, `\u%04x`, r)
			} else {
				escaped = append(escaped, string(r)...)
			}
		}
		line = escaped
	}
	_, err = w.Write(append(line, '\n'))
	return err
}
