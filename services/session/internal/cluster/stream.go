package cluster

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// StreamInterceptor must come after authentication. A watcher follows its session from
// owner to owner. Any other stream whose owner goes away after it has begun ends
// as unavailable, and the client resumes it from its cursor.
func (f *Forwarder) StreamInterceptor(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if info.FullMethod == reinsv1.SessionService_ForwardPort_FullMethodName {
		return f.forwardPort(srv, stream, handler)
	}
	if info.IsClientStream {
		return handler(srv, stream)
	}
	s := &replayStream{ServerStream: stream, yield: f.yield, midReply: map[string]*reinsv1.Event{}}
	return f.run(stream.Context(), call{
		serve: func() error { return handler(srv, s) },
		forward: func(ctx context.Context, owner grpc.ClientConnInterface) error {
			// A watch may have begun here, before the session had an owner.
			s.resume()
			return s.relay(ctx, owner, info.FullMethod)
		},
		begun:  func() bool { return s.begun },
		resume: s.resume,
	})
}

// replayStream keeps the one request of a stream, so that the call can be made again.
type replayStream struct {
	grpc.ServerStream
	yield   func(context.Context, any) error
	request proto.Message
	// begun says that the caller has been sent something that a new attempt would repeat.
	begun bool
	// cursor is the last stored event that a watcher has been sent.
	cursor uint64
	// midReply has each agent's last delta, until its reply has been sent.
	midReply map[string]*reinsv1.Event
}

func (s *replayStream) RecvMsg(m any) error {
	if s.request != nil {
		proto.Merge(m.(proto.Message), s.request)
		return nil
	}
	s.request = m.(proto.Message)
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	return s.yield(s.Context(), m)
}

func (s *replayStream) SendMsg(m any) error {
	_, resumable := s.request.(*reinsv1.WatchSessionRequest)
	if s.begun = !resumable; resumable {
		event := m.(*reinsv1.WatchSessionResponse).GetEvent()
		s.cursor = max(s.cursor, event.GetSeq())
		if event.GetDelta() != nil {
			s.midReply[event.AgentId] = event
		} else if event.GetModelReplied() != nil {
			delete(s.midReply, event.AgentId)
		}
	}
	return s.ServerStream.SendMsg(m)
}

// resume moves a watcher's request on to what it has been sent, and tells it to drop
// the replies that it has begun. It reports false for any other stream.
func (s *replayStream) resume() bool {
	watch, ok := s.request.(*reinsv1.WatchSessionRequest)
	if !ok {
		return false
	}
	watch.Cursor = max(watch.Cursor, s.cursor)
	defer clear(s.midReply)
	for _, last := range s.midReply {
		restart := &reinsv1.Event{
			SessionId: last.SessionId, TurnId: last.TurnId, AgentId: last.AgentId, Depth: last.Depth, Cause: reinsv1.Cause_CAUSE_HOST,
			Kind: &reinsv1.Event_Delta{Delta: &reinsv1.Delta{Restart: true}},
		}
		if s.ServerStream.SendMsg(&reinsv1.WatchSessionResponse{Event: restart}) != nil {
			return false
		}
	}
	return true
}

func (s *replayStream) relay(ctx context.Context, owner grpc.ClientConnInterface, method string) error {
	empty, err := newResponse(method)
	if err != nil {
		return err
	}
	from, err := owner.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	if err != nil {
		return err
	}
	// A stream that has broken says why on receiving.
	if err := from.SendMsg(repeatable(s.request)); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for {
		response := empty.ProtoReflect().New().Interface()
		if err := from.RecvMsg(response); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := s.SendMsg(response); err != nil {
			return err
		}
	}
}
