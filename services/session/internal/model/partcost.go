package model

import (
	"encoding/base64"
	"math"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/media"
)

// load is what parts take of a request.
type load struct {
	// pictures counts images and the pages of PDFs, and bytes their base64.
	pictures, bytes, tokens int
}

func (l load) plus(m load) load {
	return load{l.pictures + m.pictures, l.bytes + m.bytes, l.tokens + m.tokens}
}

func (l load) within(most load) bool {
	return l.pictures <= most.pictures && l.bytes <= most.bytes && l.tokens <= most.tokens
}

func followsAnthropic(cfg *config.Backend) bool {
	return cfg.API == config.Anthropic || claude(cfg.Model).named()
}

// requestLimit is what the provider takes in one request, less room for its text.
func requestLimit(cfg *config.Backend) load {
	if followsAnthropic(cfg) {
		return load{pictures: 100, bytes: 28_000_000, tokens: math.MaxInt}
	}
	return load{pictures: 500, bytes: 46_000_000, tokens: math.MaxInt}
}

// loadOf counts a part by the provider's rule.
func loadOf(cfg *config.Backend, part *reinsv1.Part) load {
	// A page is sent as its text and a picture of it. Only the provider knows how much text that is.
	// Too low a guess is mended by a compaction, where too high a one keeps a document from the model.
	const pageTokens = 2400
	size := base64.StdEncoding.EncodedLen(int(part.GetSize()))
	switch pages := int(part.GetPages()); part.GetMediaType() {
	case media.Text:
		return load{tokens: int(part.GetSize()) / bytesPerToken}
	case media.PDF:
		return load{pages, size, pages * pageTokens}
	}
	return load{1, size, imageTokens(cfg, int(part.GetWidth()), int(part.GetHeight()))}
}

func imageTokens(cfg *config.Backend, width, height int) int {
	switch {
	case followsAnthropic(cfg):
		return media.Patches(width, height, 28)
	case mentions(cfg.Model, "gpt-4o", "gpt-4.1") && !mentions(cfg.Model, "mini", "nano"):
		// These bring the shorter side down to 768 pixels, and count tiles.
		short := max(min(width, height), 768)
		return 85 + 170*media.Patches(width*768/short, height*768/short, 512)
	}
	return (6*media.Patches(width, height, 32) + 4) / 5
}
