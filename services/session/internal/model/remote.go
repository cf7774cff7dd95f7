package model

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/openai/openai-go/v3/packages/ssestream"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
)

const (
	// maxReplyBytes is several times the longest reply that a model can write.
	maxReplyBytes = 3 << 20
	maxErrorBytes = 64 << 10
	// keepAliveFactor is how many idle timeouts may pass with nothing but keep-alives.
	// By default that is an hour, which is more than a model can think unseen.
	keepAliveFactor = 12
	// linger is how long a server may take to end its response after the last
	// event, and still keep the connection.
	linger = 250 * time.Millisecond
)

// remote is a backend that is reached over HTTP.
type remote struct {
	cfg     *config.Backend
	client  *http.Client
	header  http.Header
	command *keyCommand // or nil

	// key is the one in use, and refusedKey the last from command that was not accepted.
	key, refusedKey string
	answered        bool
}

func newRemote(cfg *config.Backend, client *http.Client, command *keyCommand) (r *remote, err error) {
	r = &remote{cfg: cfg, client: client, command: command}
	if r.key, err = cfg.APIKey(); err != nil {
		return nil, err
	}
	r.header, err = cfg.Header()
	return r, err
}

func (r *remote) answer(ctx context.Context, h *history, body []byte, req Request) (*draft, error) {
	tries := retries{limit: r.cfg.MaxAttempts, answered: r.answered || req.Position > 0}
	for renewed := false; ; {
		d := &draft{onDelta: req.OnDelta, model: r.cfg.Model}
		if !r.cfg.AtProvider() {
			d.inline = &splitter{}
		}
		f := r.attempt(ctx, h, body, d)
		if f == nil {
			r.answered, d.objection = true, r.printable(d.objection)
			return d, nil
		}
		h.detach()
		if d.size > 0 {
			req.discard(d)
			tries.answered = true
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if d.streamed {
			req.OnDelta(&reinsv1.Delta{Restart: true})
		}

		f.backend, f.detail = r.cfg.Name, r.printable(f.detail)
		expired := f.kind == kindAuthentication && r.command != nil
		if expired {
			r.refusedKey = r.key
		}
		if renewed = expired && !renewed; renewed {
			continue
		}
		wait, again := tries.next(f)
		if !again {
			return nil, f
		}
		if req.OnRetry != nil {
			req.OnRetry(tries.notice(f, wait))
		}
		if err := sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
}

func (r *remote) printable(text string) string {
	if text == "" {
		return ""
	}
	return printable(text, append(r.cfg.Secrets(), r.key)...)
}

// attempt makes one request and reads its reply into d.
func (r *remote) attempt(ctx context.Context, h *history, body []byte, d *draft) *failure {
	if r.command != nil {
		key, err := r.command.get(ctx, r.refusedKey)
		if err != nil {
			return noKey(err)
		}
		r.key, r.refusedKey = key, ""
	}
	ctx, watch := newWatchdog(ctx, r.cfg.IdleTimeout.Duration)
	defer watch.stop()
	f := r.exchange(ctx, h, body, d, watch)
	if timedOut, ok := errors.AsType[*failure](context.Cause(ctx)); ok && f != nil && f.kind == kindConnection {
		return timedOut
	}
	return f
}

func (r *remote) exchange(ctx context.Context, h *history, body []byte, d *draft, watch *watchdog) *failure {
	res, err := r.post(ctx, h.terms, body, h.body.splices)
	if err != nil {
		return unreachable(err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBytes))
		return refused(r.cfg, res, text)
	}

	kind, stream := res.Header.Get("Content-Type"), bufio.NewReaderSize(liveBody{res.Body, watch}, 16)
	// Some gateways answer 200 and then an error.
	if first, _ := stream.Peek(1); bytes.ContainsAny(first, "{[") {
		text, _ := io.ReadAll(io.LimitReader(stream, maxErrorBytes))
		if !json.Valid(text) || nestedCause(text, maxErrorDepth) == "" {
			return notAStream(kind)
		}
		return interrupted(r.cfg, streamError(text))
	}
	events := ssestream.NewDecoder(&http.Response{Body: io.NopCloser(stream)})
	read, seen := h.dialect.reader(d), false
	for !d.ended && events.Next() {
		seen = true
		size, finished := d.size, d.finished()
		if err := read(events.Event().Type, events.Event().Data); err != nil {
			return interrupted(r.cfg, err)
		}
		if d.size > maxReplyBytes {
			return tooLong()
		}
		if d.size != size || d.finished() != finished {
			watch.progressed(d.finished())
		}
	}
	switch {
	case d.finished():
		watch.silence.Reset(linger)
		_, _ = io.Copy(io.Discard, res.Body)
		return nil
	case !seen && events.Err() == nil && kind != "" && !strings.Contains(kind, "event-stream"):
		return notAStream(kind)
	case seen && events.Err() == nil:
		return endedEarly()
	default:
		return disconnected("closed the stream before the reply was complete", events.Err())
	}
}

// watchdog ends an attempt that has fallen silent, or that sends only keep-alives.
// The cause of its context is then the failure.
type watchdog struct {
	patience            time.Duration
	silence, standstill *time.Timer
	cancel              context.CancelCauseFunc
}

func newWatchdog(ctx context.Context, patience time.Duration) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	const longest = 10_000 * time.Hour // as good as never, and far from overflow
	patience = min(patience, longest)
	return ctx, &watchdog{
		patience: patience, cancel: cancel,
		silence:    time.AfterFunc(patience, func() { cancel(silent(patience)) }),
		standstill: time.AfterFunc(keepAliveFactor*patience, func() { cancel(onlyKeptAlive(keepAliveFactor * patience)) }),
	}
}

// progressed notes that the reply has grown. Once it is whole, only its usage is waited for.
func (w *watchdog) progressed(whole bool) {
	if whole {
		w.standstill.Reset(w.patience)
	} else {
		w.standstill.Reset(keepAliveFactor * w.patience)
	}
}

func (w *watchdog) stop() {
	w.silence.Stop()
	w.standstill.Stop()
	w.cancel(nil)
}

// liveBody tells the watchdog for as long as bytes arrive.
type liveBody struct {
	io.Reader
	watch *watchdog
}

func (b liveBody) Read(p []byte) (int, error) {
	b.watch.silence.Reset(b.watch.patience)
	return b.Reader.Read(p)
}
