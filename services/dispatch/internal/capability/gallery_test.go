package capability

import (
	"strings"
	"testing"

	"github.com/reins/reins/internal/mediatest"
	"github.com/reins/reins/services/internal/media"
)

func TestAResultsFilesAreBoundedAndHoldNoSecret(t *testing.T) {
	g := &gallery{ctx: t.Context(), redact: strings.NewReplacer("hush-hush", "[secret]").Replace}
	if got := g.add("", mediatest.PDF(1, "hush-hush")); !strings.Contains(got, "secrets") || len(g.parts) != 0 {
		t.Errorf("a file with the secret gives %s", got)
	}
	if got := g.add("a?key=hush-hush", mediatest.PDF(1, "")); got != `[PDF "a?key=[secret]", 1 page]` || len(g.parts) != 1 {
		t.Errorf("one without it gives %s", got)
	}
	var last string
	for range media.MaxInResult {
		last = g.add("", mediatest.Screenshot(8, 8, 0))
	}
	if !strings.Contains(last, "ask for fewer") || len(g.parts) > media.MaxInResult {
		t.Errorf("%d parts, and then %s", len(g.parts), last)
	}
}
