// Package bus carries idle events from session to the drivers over NATS JetStream.
//
// Session repeats an event until it is answered, and admits each at most once.
// So the bus may lose, repeat or reorder events; what it must do is recover by
// itself, and never make a publisher wait long.
package bus

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
)

const (
	streamName     = "REINS_IDLE"
	subjectPrefix  = "reins.idle."
	publishTimeout = time.Second

	// An event takes about 300 bytes, and a session has at most one.
	minStreamBytes, maxStreamBytes = 64 << 10, 16 << 20
	maxBytesRequired               = jetstream.ErrorCode(server.JSStreamMaxBytesRequired)
)

var errClosed = errors.New("the bus is closed")

// Bus publishes and consumes idle events.
type Bus struct {
	log    *slog.Logger
	tracer trace.Tracer
	stream jetstream.StreamConfig
	// connect returns a connection, and what to do once that is closed.
	connect func() (*nats.Conn, func(), error)

	mu      sync.Mutex
	js      jetstream.JetStream // set before started is closed
	release func()
	closed  bool
	started chan struct{}
}

func newBus(log *slog.Logger, storage jetstream.StorageType, replicas int) *Bus {
	return &Bus{
		log:     log,
		tracer:  otel.Tracer("reins"),
		started: make(chan struct{}),
		stream: jetstream.StreamConfig{
			Name:      streamName,
			Subjects:  []string{subjectPrefix + "*"},
			Retention: jetstream.WorkQueuePolicy,
			Storage:   storage,
			Replicas:  replicas,
			// Only a session's newest event matters, so repeats never pile up.
			MaxMsgsPerSubject: 1,
			MaxAge:            10 * time.Minute,
		},
	}
}

// Start connects now, and not at the first event.
func (b *Bus) Start() error {
	_, err := b.jetStream()
	return err
}

func (b *Bus) jetStream() (jetstream.JetStream, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errClosed
	}
	if b.js == nil {
		conn, release, err := b.connect()
		if err != nil {
			return nil, err
		}
		// New fails only on a bad option.
		b.js, _ = jetstream.New(conn)
		b.release = release
		close(b.started)
	}
	return b.js, nil
}

// Connected reports whether NATS is within reach.
func (b *Bus) Connected() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.js != nil && b.js.Conn().IsConnected()
}

// Close disconnects, and stops the embedded server if there is one.
func (b *Bus) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.js != nil && !b.closed {
		b.js.Conn().Close()
		b.release()
	}
	b.closed = true
}

// PublishIdle returns once JetStream has the event, or fails within about a second.
func (b *Bus) PublishIdle(ctx context.Context, event *internalv1.IdleEvent) error {
	ctx, span := b.startSpan(ctx, "send", trace.SpanKindProducer)
	defer span.End()
	if err := b.publish(ctx, event); err != nil {
		span.SetStatus(codes.Error, err.Error())
		return fmt.Errorf("publish to NATS: %w", err)
	}
	return nil
}

func (b *Bus) publish(ctx context.Context, event *internalv1.IdleEvent) error {
	js, err := b.jetStream()
	if err != nil {
		return err
	}
	if !js.Conn().IsConnected() {
		return nats.ErrDisconnected
	}
	// Encoded, so that no id can add a token or a wildcard to the subject.
	msg := nats.NewMsg(subjectPrefix + base64.RawURLEncoding.EncodeToString([]byte(event.GetTenant()+"/"+event.GetSessionId())))
	if msg.Data, err = proto.Marshal(event); err != nil {
		return err
	}
	otel.GetTextMapPropagator().Inject(ctx, propagation.HeaderCarrier(msg.Header))

	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	_, err = js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		// The stream has yet to be made, or NATS has lost it.
		if _, err = b.ensureStream(ctx, js); err == nil {
			_, err = js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
		}
	}
	return err
}

// ensureStream gives the stream a size only where the account requires one, since NATS reserves
// all of it. It takes the largest that the account allows. A full stream drops its oldest event.
func (b *Bus) ensureStream(ctx context.Context, js jetstream.JetStream) (jetstream.Stream, error) {
	config := b.stream
	stream, err := js.CreateOrUpdateStream(ctx, config)
	if refusal, ok := errors.AsType[*jetstream.APIError](err); !ok || refusal.ErrorCode != maxBytesRequired {
		return stream, err
	}
	for config.MaxBytes = maxStreamBytes; config.MaxBytes >= minStreamBytes; config.MaxBytes /= 4 {
		stream, err = js.CreateOrUpdateStream(ctx, config)
		if _, refused := errors.AsType[*jetstream.APIError](err); !refused {
			break
		}
	}
	return stream, err
}

func (b *Bus) startSpan(ctx context.Context, operation string, kind trace.SpanKind) (context.Context, trace.Span) {
	return b.tracer.Start(ctx, operation+" reins.idle", trace.WithSpanKind(kind), trace.WithAttributes(
		attribute.String("messaging.system", "nats"),
		attribute.String("messaging.operation.name", operation),
		attribute.String("messaging.destination.template", subjectPrefix+"*"),
	))
}
