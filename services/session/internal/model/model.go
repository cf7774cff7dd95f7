// Package model sends a conversation to a model and streams back its reply.
//
// A Window holds the body of the next request. Each history item is encoded
// when it is appended and never again, so a step costs the same however long
// the conversation is, and each request extends the one before byte for byte,
// which is what keeps a provider's prompt cache warm.
package model

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"go.opentelemetry.io/otel"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
)

// ErrContextOverflow means that the request does not fit the model's context.
var ErrContextOverflow = errors.New("the conversation does not fit the model's context window")

// Prefix is what precedes the history in every request of a Window.
type Prefix struct {
	// Base and Ephemeral are the system prompt: the part that is fixed for the
	// conversation, and the part that may differ in a later Window.
	Base, Ephemeral string
	Tools           []*reinsv1.ToolSpec
	// CacheKey is the same for requests that share a prefix. Providers route by it.
	CacheKey string
}

// Request is what varies between the requests of a Window, beside its history.
type Request struct {
	// OnDelta, if set, receives the reply as it is written.
	OnDelta func(*reinsv1.Delta)
	// OnRetry, if set, is told why and for how long a request is held back.
	OnRetry func(*reinsv1.Notice)
	// OnDiscard, if set, is told the usage that no Response will hold: that of a reply which
	// broke off, or of a first try at a summary when the second fails.
	OnDiscard func(*reinsv1.Usage)
	// Summarize, if set, is a last user message for this request alone. The
	// reply to it has no calls, and no text if the model would not write one.
	Summarize string
	// Position counts the replies so far in the conversation, compacted ones
	// too. A script takes its place from it, and a server that has given any is
	// waited for if it cannot be reached.
	Position int

	discard func(*draft)
}

// Response is the outcome of a request.
type Response struct {
	// Reply's calls have ids that are new to the Window, and either valid
	// arguments or a defect.
	Reply *reinsv1.Reply
	// Replay belongs in the Item that holds Reply. It is often nil.
	Replay *internalv1.Replay
	// Usage is an estimate if the provider reported none.
	Usage *reinsv1.Usage
	// Warnings are for the human.
	Warnings []string
}

// Backends opens Windows that share a pool of connections. It is safe for
// concurrent use.
type Backends struct {
	client      *http.Client
	instruments instruments
	keyCommands keyCommands
}

// NewBackends returns Backends with no connection open.
func NewBackends() *Backends {
	return &Backends{
		client: newHTTPClient(), instruments: newInstruments(otel.GetTracerProvider(), otel.GetMeterProvider()),
		keyCommands: keyCommands{all: map[string]*keyCommand{}},
	}
}

// Close closes the connections that are not in use.
func (b *Backends) Close() { b.client.CloseIdleConnections() }

// Fingerprint differs between two backends, or two versions of Reins, that would
// encode one conversation differently. A change of it is a break in the prompt.
func Fingerprint(cfg *config.Backend) string {
	// Raise this with any change to the bytes that a stored conversation gives.
	const revision = 2
	text := fmt.Sprintf("%s %s %s %s provider=%t revision=%d", cfg.Name, cfg.API, cfg.Model, cfg.PromptLayout, cfg.AtProvider(), revision)
	if cfg.Images != nil || cfg.PDFs != nil {
		text += fmt.Sprintf(" images=%t pdfs=%t", cfg.TakesImages(), cfg.TakesPDFs())
	}
	return text
}

// Check reports what would keep Open from working. It contacts no server.
func Check(cfg *config.Backend) error {
	if cfg.API == config.Script {
		_, err := loadScript(cfg.Script)
		return err
	}
	_, keyErr := cfg.APIKey()
	_, headerErr := cfg.Header()
	return cmp.Or(keyErr, headerErr, checkKeyCommand(cfg))
}

// Open returns an empty Window on the backend. It contacts no server.
func (b *Backends) Open(cfg *config.Backend, p Prefix) (*Window, error) {
	w := &Window{cfg: cfg, instruments: &b.instruments}
	var err error
	if cfg.API == config.Script {
		w.source, err = loadScript(cfg.Script)
	} else {
		w.source, err = newRemote(cfg, b.client, b.keyCommands.of(cfg))
	}
	if err != nil {
		return nil, err
	}
	if w.history, err = newHistory(cfg, p); err != nil {
		return nil, err
	}
	for _, tool := range p.Tools {
		w.tools = append(w.tools, tool.GetName())
	}
	return w, nil
}
