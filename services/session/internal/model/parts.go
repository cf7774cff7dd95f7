package model

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/media"
)

// Why a part is not shown. The model and the human are told in the same words.
const (
	noImages     = "this backend is set to take no images"
	noPDFs       = "this backend is set to take no PDFs; a command such as pdftotext can extract the text"
	partRefused  = "the model's server refused a request that held it"
	partLost     = "its stored copy is damaged"
	partTooLarge = "it is too large for this model's context; use a piece of it, or its text"
	partCrowded  = "too many came at once for one request; use it again later"
)

// fromResults leads the parts that cannot stand inside the results which brought them.
const fromResults = "These belong to the tool results above. They are not from the user."

// piece is one block of a message: text, or an image or PDF with its base64.
type piece struct {
	text    string
	part    *reinsv1.Part
	content []byte
}

type pieces []piece

// say adds text, to the text before it if there is any.
func (ps pieces) say(text string) pieces {
	if last := len(ps) - 1; blank(text) {
		return ps
	} else if last >= 0 && ps[last].part == nil {
		ps[last].text += "\n\n" + text
		return ps
	}
	return append(ps, piece{text: text})
}

// onlyText reports whether there is no image or PDF, and so one piece.
func (ps pieces) onlyText() bool { return len(ps) == 1 && ps[0].part == nil }

func (p piece) isPDF() bool { return p.part.GetMediaType() == media.PDF }

// url is the piece as a data URL, for the next value that is added to out.
func (p piece) url(out *list) string {
	return "data:" + p.part.GetMediaType() + ";base64," + out.hole(p.content)
}

// fileName is what OpenAI wants with a PDF. It goes by the ending, and the label has the real name.
func (p piece) fileName() string { return p.part.GetHash()[:8] + ".pdf" }

// gallery is what a history knows of the parts that it has encoded.
type gallery struct {
	// numbered counts all of them. A part's number is its place among those.
	numbered int
	shown    []shownPart
	// The first answered of shown are from before the last reply.
	answered int
	// total is that of the images and PDFs.
	total load
	// The rest is about the parts since the last reply.
	freshTokens int
	crowded     bool
	unshown     []string
}

type shownPart struct {
	number    int
	mediaType string
}

// noteReply makes the parts so far ones that the model has answered.
func (g *gallery) noteReply() {
	g.answered, g.freshTokens, g.crowded, g.unshown = len(g.shown), 0, false, nil
}

// present returns parts as the model gets them: each with a label, unless the text
// that they follow has that, or as a sentence that says why it is not shown.
func (h *history) present(ps pieces, parts []*reinsv1.Part) pieces {
	for _, part := range parts {
		label, number, cost := media.Label(part), h.numbered, loadOf(h.terms.cfg, part)
		h.numbered++
		if why := h.obstacle(part, number, cost); why != "" {
			ps = ps.say(fmt.Sprintf("[Not shown: %s: %s.]", label, why))
			h.crowded = h.crowded || why == partCrowded && !h.total.plus(cost).within(requestLimit(h.terms.cfg))
			if why != partRefused {
				h.unshown = append(h.unshown, label+": "+why)
			}
			continue
		}
		content := h.contents[part.GetHash()]
		h.shown = append(h.shown, shownPart{number, part.GetMediaType()})
		if h.freshTokens += cost.tokens; part.GetMediaType() == media.Text {
			ps = ps.say(fmt.Sprintf("<attachment name=%q>\n%s\n</attachment>", part.GetName(), strings.TrimSuffix(string(content), "\n")))
			continue
		}
		if label = "[" + label + "]"; len(ps) == 0 || !strings.HasSuffix(ps[len(ps)-1].text, label) {
			ps = ps.say(label)
		}
		ps, h.total = append(ps, piece{part: part, content: content}), h.total.plus(cost)
	}
	return ps
}

// obstacle depends only on the items up to the part, so a part that was shown stays so.
func (h *history) obstacle(part *reinsv1.Part, number int, cost load) string {
	cfg := h.terms.cfg
	// No compaction can make room within one step.
	room := cfg.ContextWindow * 3 / 4
	switch why := notTaken(cfg, part); {
	case why != "":
		return why
	case slices.Contains(h.withheld, number):
		return partRefused
	case cost.tokens > room:
		return partTooLarge
	case h.contents[part.GetHash()] == nil:
		return partLost
	case h.freshTokens+cost.tokens > room || !h.total.plus(cost).within(requestLimit(cfg)):
		return partCrowded
	}
	return ""
}

func notTaken(cfg *config.Backend, part *reinsv1.Part) string {
	switch kind := part.GetMediaType(); {
	case kind == media.PDF && !cfg.TakesPDFs():
		return noPDFs
	case kind != media.PDF && kind != media.Text && !cfg.TakesImages():
		return noImages
	}
	return ""
}

// Lacks returns the hashes of the content that Supply must be given before the items are appended.
func (w *Window) Lacks(items []*internalv1.Item) (hashes []string) {
	for _, item := range items {
		for _, part := range item.GetParts() {
			if _, has := w.history.contents[part.GetHash()]; !has && notTaken(w.cfg, part) == "" && !slices.Contains(hashes, part.GetHash()) {
				hashes = append(hashes, part.GetHash())
			}
		}
	}
	return hashes
}

// Supply gives the Window a part's content. For one that it is not given, the model gets a sentence.
func (w *Window) Supply(part *reinsv1.Part) {
	content := part.GetData()
	if part.GetMediaType() != media.Text {
		content = base64.StdEncoding.AppendEncode(nil, part.GetData())
	}
	w.history.contents[part.GetHash()] = content
}

// Crowded reports whether a new part found no room, which a compaction would make.
func (w *Window) Crowded() bool {
	return w.history.crowded && w.history.answered > 0
}

// Carried returns the parts to keep beside a summary of the history: those that the
// model has yet to answer, and as many of the user's latest as leave room to work.
func (w *Window) Carried() []*reinsv1.Part {
	limit := requestLimit(w.cfg)
	room := load{limit.pictures / 4, limit.bytes / 4, w.cfg.ContextWindow / 4}
	var carried []*reinsv1.Part
	var taken load
	answered := false
	for _, item := range slices.Backward(w.history.items) {
		if answered = answered || item.GetReply() != nil; answered && item.GetOutput() != nil {
			continue
		}
		for _, part := range slices.Backward(item.GetParts()) {
			more := taken.plus(loadOf(w.cfg, part))
			if !slices.ContainsFunc(carried, func(p *reinsv1.Part) bool { return p.GetHash() == part.GetHash() }) && (!answered || more.within(room)) {
				carried, taken = append(carried, part), more
			}
		}
	}
	slices.Reverse(carried)
	return carried
}

// unshownWarning tells the human what the model has just answered without seeing.
func (h *history) unshownWarning() []string {
	switch len(h.unshown) {
	case 0:
		return nil
	case 1:
		return []string{fmt.Sprintf("The model was not shown %s.", h.unshown[0])}
	}
	return []string{fmt.Sprintf("The model was not shown %d files. The first is %s.", len(h.unshown), h.unshown[0])}
}
