package model

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/openai/openai-go/v3/packages/ssestream"
	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
)

const (
	// maxReplyBytes is several times the longest reply that a model can write.
	maxReplyBytes = 3 << 20
	maxErrorBytes = 64 << 10
	// maxWait is the longest Retry-After that a turn sits out.
	maxWait    = 2 * time.Minute
	maxBackoff = 30 * time.Second
	// linger is how long a server may take to end its response after the last
	// event, and still keep the connection.
	linger = 250 * time.Millisecond
)

var errIdle = errors.New("idle")

// remote is a backend that is reached over HTTP.
type remote struct {
	cfg    *config.Backend
	key    string
	client *http.Client
}

func newRemote(cfg *config.Backend, client *http.Client) (*remote, error) {
	key, err := cfg.APIKey()
	if err != nil {
		return nil, err
	}
	return &remote{cfg: cfg, key: key, client: client}, nil
}

func (r *remote) answer(ctx context.Context, h *history, body []byte, req Request) (*draft, error) {
	for attempt := 1; ; attempt++ {
		d := &draft{onDelta: req.OnDelta}
		f := r.attempt(ctx, body, h.dialect, d)
		if f == nil {
			d.objection = printable(d.objection, r.key)
			return d, nil
		}
		h.detach()
		if d.size > 0 {
			req.discard(d)
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}

		f.backend, f.detail = r.cfg.Name, printable(f.detail, r.key)
		wait := f.wait(attempt)
		switch {
		case f.backoff == 0:
			return nil, f
		case attempt >= r.cfg.MaxAttempts:
			f.attempts = attempt
			return nil, f
		case wait > maxWait:
			f.fix = fmt.Sprintf("It asks for a wait of %v; try again after that.", wait.Round(time.Second))
			return nil, f
		}
		if d.streamed {
			req.OnDelta(&reinsv1.Delta{Restart: true})
		}
		if req.OnRetry != nil {
			req.OnRetry(&reinsv1.Notice{RetryAt: timestamppb.New(time.Now().Add(wait)), Text: fmt.Sprintf("Backend %s. Trying again in %v (attempt %d of %d).",
				f.summary(), wait.Round(100*time.Millisecond), attempt+1, r.cfg.MaxAttempts)})
		}
		if err := sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
}

// wait is the server's figure, or else a doubling one with jitter, so that
// sessions that failed together do not return together.
func (f *failure) wait(attempt int) time.Duration {
	if f.retryAfter != nil {
		return *f.retryAfter
	}
	full := min(f.backoff<<min(attempt-1, 10), maxBackoff)
	return full - rand.N(full/4+1)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// attempt makes one request and reads its reply into d.
func (r *remote) attempt(ctx context.Context, body []byte, dialect dialect, d *draft) *failure {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := r.cfg.IdleTimeout.Duration
	idle := time.AfterFunc(patience, func() { cancel(errIdle) })
	defer idle.Stop()
	broken := func(problem string, err error) *failure {
		if errors.Is(context.Cause(ctx), errIdle) {
			return stalled(patience)
		}
		return disconnected(problem, err)
	}

	res, err := r.post(ctx, body)
	if err != nil {
		return broken("could not be reached", err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBytes))
		return refused(r.cfg, res, text)
	}

	events := ssestream.NewDecoder(&http.Response{Body: liveBody{res.Body, idle, patience}})
	read, seen := dialect.reader(d), false
	for !d.ended && events.Next() {
		seen = true
		if err := read(events.Event().Type, events.Event().Data); err != nil {
			return interrupted(r.cfg, err)
		}
		if d.size > maxReplyBytes {
			return tooLong()
		}
	}
	switch kind := res.Header.Get("Content-Type"); {
	case d.finished():
		idle.Reset(linger)
		_, _ = io.Copy(io.Discard, res.Body)
		return nil
	case !seen && events.Err() == nil && kind != "" && !strings.Contains(kind, "event-stream"):
		return notAStream(kind)
	case seen && events.Err() == nil:
		return endedEarly()
	default:
		return broken("closed the stream before the reply was complete", events.Err())
	}
}

// liveBody holds off the idle timer for as long as bytes arrive.
type liveBody struct {
	io.ReadCloser
	idle     *time.Timer
	patience time.Duration
}

func (b liveBody) Read(p []byte) (int, error) {
	b.idle.Reset(b.patience)
	return b.ReadCloser.Read(p)
}
