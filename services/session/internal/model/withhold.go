package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reins/reins/services/internal/media"
)

// namesParts reports whether a server's error speaks of images or PDFs.
func namesParts(text string) bool {
	return mentions(text, "image", "multimodal", "multi-modal", "mmproj", "pdf")
}

// blamesParts reports whether a failure is known to come from the request's images or PDFs.
func (h *history) blamesParts(f *failure) bool {
	if errors.Is(f, ErrContextOverflow) {
		// A compaction is the remedy for too many tokens, unless there is nothing to summarize.
		return f.tooManyBytes || !h.replied
	}
	return (f.kind == kindInvalid || f.kind == kindNotFound || f.kind == kindPermission) && namesParts(f.said)
}

// mayBlameParts reports whether a request is worth making without them. Servers have
// no common words for the refusal, and some just fall over.
func mayBlameParts(f *failure) bool {
	return f.kind == kindInvalid || f.outlook == doubtful && f.kind != kindIdle
}

// withhold takes the likeliest culprits out of the request, and returns a warning
// that says so, or "" if it has none. Left in, they would fail every later request too.
func (w *Window) withhold(f *failure) string {
	h := w.history
	old, fresh := h.shown[:h.answered], h.shown[h.answered:]
	images, pdfs := only(fresh, media.PNG, media.JPEG), only(fresh, media.PDF)
	old = only(old, media.PNG, media.JPEG, media.PDF)
	suspects := [][]shownPart{pdfs, images, old}
	switch {
	case f.tooManyBytes || mentions(f.said, "at most", "too many", "maximum of", "maximum number"):
		suspects = [][]shownPart{old, pdfs, images}
	case mentions(f.said, "image") && !mentions(f.said, "pdf", "file", "document"):
		suspects = [][]shownPart{images, pdfs, old}
	}
	if errors.Is(f, ErrContextOverflow) && !h.replied {
		suspects = append(suspects, fresh)
	}
	i := slices.IndexFunc(suspects, func(group []shownPart) bool { return len(group) > 0 })
	if i < 0 {
		return ""
	}
	for _, p := range suspects[i] {
		h.withheld, w.unrecorded = append(h.withheld, p.number), append(w.unrecorded, p.number)
	}
	h.rebuild(h.terms.refused, h.plain)
	return fmt.Sprintf("Backend %s. The conversation goes on without %d of its images, PDFs or attachments, and the model is told so. "+
		"If the model cannot see, set the backend's images or pdfs to false.", f.summary(), len(suspects[i]))
}

func only(parts []shownPart, mediaTypes ...string) []shownPart {
	return slices.DeleteFunc(slices.Clone(parts), func(p shownPart) bool { return !slices.Contains(mediaTypes, p.mediaType) })
}
