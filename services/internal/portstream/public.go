package portstream

import (
	"context"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// OpenPublic connects to a session's port through the public API. The connection ends with ctx.
func OpenPublic(ctx context.Context, sessions reinsv1.SessionServiceClient, session string, port uint32) (End, error) {
	stream, err := sessions.ForwardPort(ctx)
	if err != nil {
		return End{}, err
	}
	return Open(stream, &reinsv1.ForwardPortRequest{SessionId: session, Port: port},
		func(data []byte) *reinsv1.ForwardPortRequest { return &reinsv1.ForwardPortRequest{Data: data} })
}

// ServePublic is Serve for the public API.
func ServePublic(stream reinsv1.SessionService_ForwardPortServer, first *reinsv1.ForwardPortRequest, far End) error {
	return Serve(stream.Context(), stream, first, func(data []byte, end bool) *reinsv1.ForwardPortResponse {
		return &reinsv1.ForwardPortResponse{Data: data, End: end}
	}, far)
}
