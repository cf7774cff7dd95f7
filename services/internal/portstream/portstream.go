// Package portstream carries a TCP connection over ForwardPort streams. Each hop between
// the user's listener and a session's job joins two [End]s.
package portstream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"

	"google.golang.org/grpc"
)

const chunkBytes = 32 << 10

// An End is one side of a connection, whose two directions finish apart.
type End struct {
	// Receive returns io.EOF once that side has finished sending.
	Receive func() ([]byte, error)
	Send    func([]byte) error
	// Finish says that nothing more will be sent.
	Finish func() error
	// drain, if set, waits until that side has taken all that was sent.
	drain func()
}

// Join copies both ways until both have finished, one fails, or ctx ends. After a failure the caller
// must close both ends, which ends what is still being copied.
func Join(ctx context.Context, a, b End) error {
	ended := make(chan error, 2)
	go func() { ended <- carry(a, b) }()
	go func() { ended <- carry(b, a) }()
	for range 2 {
		select {
		case err := <-ended:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for _, end := range []End{a, b} {
		if end.drain != nil {
			end.drain()
		}
	}
	return nil
}

// carry takes a side that accepts no more for the end of this direction only, since
// its answer, or its reason, is still to be read in the other.
func carry(from, to End) error {
	for {
		data, err := from.Receive()
		switch {
		case errors.Is(err, io.EOF):
			_ = to.Finish()
			return nil
		case err != nil:
			return err
		case len(data) > 0 && to.Send(data) != nil:
			return nil
		}
	}
}

// OfConn is the end of a TCP connection.
func OfConn(conn net.Conn) End {
	return End{
		Receive: func() ([]byte, error) {
			data := make([]byte, chunkBytes) // gRPC may keep a message that it has been given
			n, err := conn.Read(data)
			return data[:n], err
		},
		Send: func(data []byte) error {
			_, err := conn.Write(data)
			return err
		},
		Finish: conn.(*net.TCPConn).CloseWrite,
	}
}

type request[Req any] interface {
	*Req
	GetData() []byte
}

type response[Res any] interface {
	*Res
	GetData() []byte
	GetEnd() bool
}

// Open sends a stream's first message, and returns the server's end once that has connected.
func Open[Req, Res any, R response[Res]](stream grpc.BidiStreamingClient[Req, Res], first *Req, wrap func([]byte) *Req) (End, error) {
	_ = stream.Send(first) // a stream that has broken says why on receiving
	_, err := stream.Recv()
	var finished bool
	return End{
		Receive: func() ([]byte, error) {
			m, err := stream.Recv()
			if finished = R(m).GetEnd(); finished {
				err = io.EOF
			}
			return R(m).GetData(), err
		},
		Send:   func(data []byte) error { return stream.Send(wrap(data)) },
		Finish: stream.CloseSend,
		// Leaving the stream before the server does would drop what is still on its way there.
		drain: func() {
			if finished {
				_, _ = stream.Recv()
			}
		},
	}, err
}

// Serve tells the client of a stream, whose first message has been read, that it is connected to far, and joins them.
func Serve[Req, Res any, R request[Req]](ctx context.Context, stream grpc.BidiStreamingServer[Req, Res], first R, wrap func(data []byte, end bool) *Res, far End) error {
	if err := stream.Send(wrap(nil, false)); err != nil {
		return err
	}
	// Unlike a client, a server has no reason still to read when it cannot send.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	send := func(data []byte, end bool) error {
		err := stream.Send(wrap(data, end))
		if err != nil {
			cancel(err)
		}
		return err
	}
	err := Join(ctx, far, End{
		Receive: func() (data []byte, err error) {
			m := first
			if first = nil; m == nil {
				m, err = stream.Recv()
			}
			return m.GetData(), err
		},
		Send:   func(data []byte) error { return send(data, false) },
		Finish: func() error { return send(nil, true) },
	})
	return cmp.Or(err, context.Cause(ctx))
}
