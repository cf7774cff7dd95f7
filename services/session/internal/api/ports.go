package api

import (
	"errors"
	"io"
	"math"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/portstream"
)

func (s *Sessions) ForwardPort(stream reinsv1.SessionService_ForwardPortServer) error {
	ctx := stream.Context()
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if port := first.GetPort(); port == 0 || port > math.MaxUint16 {
		return fault.New(fault.InvalidArgument, "the first message needs a port from 1 to 65535")
	}
	scope, err := s.engine.Scope(ctx, caller(ctx, first.SessionId))
	if err != nil {
		return err
	}
	return s.dispatch.UsePort(ctx, scope, first.Port, func(job portstream.End) error { return portstream.ServePublic(stream, first, job) })
}
