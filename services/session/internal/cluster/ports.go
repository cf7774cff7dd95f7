package cluster

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/portstream"
	"github.com/reins/reins/services/internal/redirect"
)

// UsePort connects to a session's port, on the replica that holds its workspace, for as long as use runs.
func (r *Router) UsePort(ctx context.Context, scope *internalv1.Scope, port uint32, use func(portstream.End) error) error {
	var connected bool
	attempt := func(conn grpc.ClientConnInterface) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := internalv1.NewDispatchServiceClient(conn).ForwardPort(ctx)
		if err != nil {
			return err
		}
		job, err := portstream.Open(stream, &internalv1.ForwardPortRequest{Scope: scope, Port: port},
			func(data []byte) *internalv1.ForwardPortRequest { return &internalv1.ForwardPortRequest{Data: data} })
		if connected = err == nil; !connected {
			return err
		}
		return use(job)
	}
	for retry := (retrier{patience: redirectWait}); ; {
		address := r.route(scope.WorkspacePath)
		err := r.at(address, attempt)
		holder, redirected := redirect.Target(err)
		if connected || !redirected && (address == "" || !unanswered(err)) {
			return err
		}
		if r.setRoute(scope.WorkspacePath, holder); !retry.again(ctx) {
			return err
		}
	}
}

// forwardPort passes a connection on to its session's owner, which may have a dispatch of its own.
func (f *Forwarder) forwardPort(srv any, stream grpc.ServerStream, handler grpc.StreamHandler) error {
	// An open connection would otherwise hold up the server's stop.
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(f.stopped, cancel)()
	s := &portStream{ServerStream: stream, ctx: ctx}
	return f.run(ctx, call{
		serve: func() error { return handler(srv, s) },
		forward: func(ctx context.Context, owner grpc.ClientConnInterface) error {
			job, err := portstream.OpenPublic(ctx, reinsv1.NewSessionServiceClient(owner), s.first.SessionId, s.first.Port)
			if err != nil {
				return err
			}
			return portstream.ServePublic(&grpc.GenericServerStream[reinsv1.ForwardPortRequest, reinsv1.ForwardPortResponse]{ServerStream: s}, s.first, job)
		},
		begun:  s.begun.Load,
		resume: func() bool { return false },
	})
}

// portStream gives each attempt the first message, until one of them has connected.
type portStream struct {
	grpc.ServerStream
	ctx   context.Context
	first *reinsv1.ForwardPortRequest
	begun atomic.Bool
}

func (s *portStream) Context() context.Context { return s.ctx }

func (s *portStream) RecvMsg(m any) error {
	switch {
	case s.first == nil:
		s.first = m.(*reinsv1.ForwardPortRequest)
	case !s.begun.Load():
		proto.Merge(m.(proto.Message), s.first)
		return nil
	}
	return s.ServerStream.RecvMsg(m)
}

func (s *portStream) SendMsg(m any) error {
	s.begun.Store(true)
	return s.ServerStream.SendMsg(m)
}
