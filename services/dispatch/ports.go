package dispatch

import (
	"context"
	"errors"
	"syscall"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/portstream"
)

// ClosePorts ends the forwarded connections, for which a drain would wait in vain.
func (s *Service) ClosePorts() { s.closePorts() }

// ForwardPort connects to a port of a session's own loopback, and never to one of the host's.
func (s *Service) ForwardPort(stream internalv1.DispatchService_ForwardPortServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	scope, port := first.GetScope(), uint16(first.GetPort())
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	defer context.AfterFunc(s.portsOpen, func() { cancel(fault.New(fault.PortClosed, "the server that runs the session's jobs is stopping")) })()
	conn, err := s.pool.Dial(ctx, scope.GetTenant(), scope.GetSessionId(), port)
	switch {
	case errors.Is(err, sandbox.ErrNoLoopback):
		return fault.New(fault.PortClosed, "nothing listens on port %d, as no job runs in the session's sandbox. "+
			"Jobs with no sandbox listen on the host itself, and the landlock tier lets none listen", port)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fault.New(fault.PortClosed, "nothing listens on port %d in the session; start the server as a job, or check its port", port)
	case err != nil:
		return fault.New(fault.PortClosed, "%w", err)
	}
	defer conn.Close()
	err = portstream.Serve(ctx, stream, first, func(data []byte, end bool) *internalv1.ForwardPortResponse {
		return &internalv1.ForwardPortResponse{Data: data, End: end}
	}, portstream.OfConn(conn))
	if errors.Is(err, syscall.ECONNRESET) {
		return fault.New(fault.PortClosed, "the job on port %d broke the connection off", port)
	}
	return err
}
