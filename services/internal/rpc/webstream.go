package rpc

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
)

// A channel carries the messages of one streaming call.
type channel interface {
	// Receive returns an error that is io.EOF after the last message.
	Receive(into any) error
	// Send sends only the headers if the message is nil.
	Send(message any) error
	ResponseHeader() http.Header
}

// A webStream shows a channel to a gRPC handler.
type webStream struct {
	ctx     context.Context
	channel channel
	out     http.ResponseWriter

	// A handler may leave a goroutine that still sends or receives, which gRPC allows and net/http does not.
	sending, receiving sync.Mutex
	ended, received    bool
}

var errEnded = errors.New("the call has ended")

// end takes both locks, so that nothing touches the response once the handler has returned. A send or
// receive that holds one may wait for the client for ever, and is first cut off by a deadline.
func (s *webStream) end() {
	for lock, interrupt := range map[*sync.Mutex]func(*http.ResponseController, time.Time) error{
		&s.sending: (*http.ResponseController).SetWriteDeadline, &s.receiving: (*http.ResponseController).SetReadDeadline,
	} {
		if !lock.TryLock() {
			_ = interrupt(http.NewResponseController(s.out), time.Now())
			lock.Lock()
		}
		defer lock.Unlock()
	}
	s.ended = true
}

func (s *webStream) Context() context.Context { return s.ctx }

func (s *webStream) SetHeader(md metadata.MD) error {
	for name, values := range md {
		s.channel.ResponseHeader()[http.CanonicalHeaderKey(name)] = values
	}
	return nil
}

func (s *webStream) SendHeader(md metadata.MD) error {
	_ = s.SetHeader(md)
	return s.SendMsg(nil)
}

// SetTrailer has nothing to do, since no handler sets one.
func (s *webStream) SetTrailer(metadata.MD) {}

func (s *webStream) SendMsg(m any) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	if s.ended {
		return errEnded
	}
	return statusError(s.channel.Send(m))
}

func (s *webStream) RecvMsg(m any) error {
	s.receiving.Lock()
	defer s.receiving.Unlock()
	if s.ended {
		return errEnded
	}
	if !s.received { // Nothing is read for a caller who has not been admitted.
		s.received = true
		awaitBody(s.out)
	}
	err := s.channel.Receive(m)
	if errors.Is(err, io.EOF) {
		return io.EOF
	}
	return statusError(err)
}
