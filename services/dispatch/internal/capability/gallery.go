package capability

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/media"
)

// A gallery gathers the images and PDFs of one result.
type gallery struct {
	ctx    context.Context
	tenant string
	redact func(string) string
	parts  []*reinsv1.Part
	// sent is their content as the server had it.
	sent [][]byte
}

// add returns what stands for a file in the result's text. One that cannot be
// shown does not fail the call, which has done its work.
func (g *gallery) add(name string, data []byte) string {
	noRoom := fmt.Sprintf("[Not shown: a result may have %d images and PDFs; ask for fewer at once.]", media.MaxInResult)
	if len(g.sent) == media.MaxInResult {
		return noRoom
	}
	g.sent = append(g.sent, data)
	if content := string(data); g.redact(content) != content {
		return "[Not shown: the file holds one of the server's secrets.]"
	}
	parts, err := media.Prepare(g.ctx, g.tenant, g.redact(name), data)
	switch {
	case err != nil:
		return fmt.Sprintf("[Not shown: %v.]", err)
	case len(g.parts)+len(parts) > media.MaxInResult:
		return noRoom
	}
	g.parts = append(g.parts, parts...)
	return media.Caption(parts)
}

// elide takes the files out of a result's structured content, where some servers repeat them.
func (g *gallery) elide(structured string) string {
	for _, data := range g.sent {
		if len(data) > 0 && len(data) < len(structured) {
			structured = strings.ReplaceAll(structured, `"`+base64.StdEncoding.EncodeToString(data)+`"`, `"(as above)"`)
		}
	}
	return structured
}
