package files

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/media"
)

// leftOut ends what read_file shows in place of an image in a notebook.
const leftOut = " of base64 left out by read_file]"

// maxPlotLine is the longest line whose plot is shown.
const maxPlotLine = 8 << 20

// embedded is the start of the line in which a notebook has an image or a PDF.
var embedded = regexp.MustCompile(`^\s*"(image/\w+|application/pdf)": ?\[? ?"([A-Za-z0-9+/]{200})`)

// plots gathers the images on one page of a notebook. In any other file it finds none.
type plots struct {
	ctx          context.Context
	tenant, file string
	inNotebook   bool
	parts        []*reinsv1.Part
}

func newPlots(ctx context.Context, t target) *plots {
	return &plots{ctx: ctx, tenant: t.call.Tenant.Name, file: t.Shown, inNotebook: strings.EqualFold(filepath.Ext(t.Real), ".ipynb")}
}

// lineBytes is how much of each line take needs.
func (p *plots) lineBytes() int {
	if !p.inNotebook {
		return 0
	}
	return maxPlotLine
}

// take shortens the line that was last read if it is base64, which would fill a page
// and tell the model nothing. It also returns the image, if that can be shown.
func (p *plots) take(line string, whole bool, text *lines) (_ string, nowWhole bool, plot []*reinsv1.Part) {
	if !p.inNotebook {
		return line, whole, nil
	}
	at := embedded.FindStringSubmatchIndex(line)
	if at == nil {
		return line, whole, nil
	}
	short := fmt.Sprintf("%s[%s%s", line[:at[4]], count(text.length-at[4], "byte"), leftOut)
	const noRoom = " [To see it, read from this line.]"
	var data []byte
	switch {
	case !strings.HasPrefix(line[at[2]:], "image/"):
		// A notebook has a PDF only as another form of a plot.
		return short, true, nil
	case len(p.parts) == media.MaxInResult:
		return short + noRoom, true, nil
	case json.NewDecoder(strings.NewReader(line[at[4]-1:])).Decode(&data) != nil:
		return short + " [It is too large or damaged, so it is not shown.]", true, nil
	}
	plot, err := media.Prepare(p.ctx, p.tenant, fmt.Sprintf("%s, line %d", p.file, text.number), data)
	switch {
	case err != nil:
		return fmt.Sprintf("%s [Not shown: %v.]", short, err), true, nil
	case len(p.parts)+len(plot) > media.MaxInResult:
		return short + noRoom, true, nil
	}
	return short, true, plot
}

func (p *plots) add(plot []*reinsv1.Part) { p.parts = append(p.parts, plot...) }
