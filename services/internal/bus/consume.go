package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
)

const (
	consumerName = "drivers"
	// maxInFlight bounds the events that one consumer handles at a time.
	maxInFlight  = 1024
	retryDelay   = 250 * time.Millisecond
	setupTimeout = 3 * time.Second
)

var errReconnected = errors.New("the connection was made anew")

// Handler answers an idle event. After an error, the event comes again.
type Handler func(context.Context, *internalv1.IdleEvent) error

// ConsumeIdle shares the events with every other consumer, and handles each on
// a goroutine of its own. It rides out any failure of NATS, and returns when
// ctx has ended and so have the handlers.
func (b *Bus) ConsumeIdle(ctx context.Context, handle Handler) {
	select {
	case <-b.started:
	case <-ctx.Done():
		return
	}
	var handlers errgroup.Group
	handlers.SetLimit(maxInFlight)
	var logged time.Time
	for ctx.Err() == nil {
		err := b.subscribe(ctx, func(msg jetstream.Msg) {
			handlers.Go(func() error {
				b.deliver(ctx, msg, handle)
				return nil
			})
		})
		if ctx.Err() != nil || errors.Is(err, errReconnected) {
			continue
		}
		if time.Since(logged) > 30*time.Second {
			b.log.Warn("idle events are not arriving; trying again", "error", err)
			logged = time.Now()
		}
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
		}
	}
	_ = handlers.Wait() // they return no errors
}

// subscribe receives events until anything goes wrong. Starting over, from
// the stream up, is the one cure that suits every fault.
func (b *Bus) subscribe(ctx context.Context, receive func(jetstream.Msg)) error {
	conn := b.js.Conn()
	reconnected := conn.StatusChanged(nats.CONNECTED)
	defer conn.RemoveStatusListener(reconnected)
	if !conn.IsConnected() {
		return nats.ErrDisconnected
	}
	consumer, err := b.ensureConsumer(ctx)
	if err != nil {
		return err
	}
	messages, failed := make(chan jetstream.Msg), make(chan error, 1)
	left := make(chan struct{})
	defer close(left)
	subscription, err := consumer.Consume(
		func(msg jetstream.Msg) {
			select {
			case messages <- msg:
			case <-left:
			}
		},
		jetstream.PullMaxMessages(256), jetstream.PullExpiry(30*time.Second), jetstream.PullHeartbeat(2*time.Second),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
			select {
			case failed <- err:
			default:
			}
		}))
	if err != nil {
		return err
	}
	defer subscription.Stop()
	for {
		select {
		case msg := <-messages:
			receive(msg)
		case err := <-failed:
			return err
		case <-reconnected:
			return errReconnected
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (b *Bus) ensureConsumer(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	stream, err := b.ensureStream(ctx, b.js)
	if err != nil {
		return nil, err
	}
	return stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable:       consumerName,
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       5 * time.Second,
		MaxDeliver:    20,
		MaxAckPending: -1,
	})
}

// deliver ignores a failed acknowledgement, which costs one harmless repeat.
func (b *Bus) deliver(ctx context.Context, msg jetstream.Msg, handle Handler) {
	ctx = otel.GetTextMapPropagator().Extract(ctx, propagation.HeaderCarrier(msg.Headers()))
	ctx, span := b.startSpan(ctx, "process", trace.SpanKindConsumer)
	defer span.End()

	event := &internalv1.IdleEvent{}
	if err := proto.Unmarshal(msg.Data(), event); err != nil {
		b.log.Error("dropped a message that is not an idle event", "subject", msg.Subject(), "error", err)
		_ = msg.Term()
		return
	}
	if err := handle(ctx, event); err != nil {
		span.SetStatus(codes.Error, err.Error())
		_ = msg.NakWithDelay(retryDelay)
		return
	}
	_ = msg.Ack()
}
