package rpc_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/rpc"
)

func TestAGRPCCallerIsRefusedBeforeItsRequestIsRead(t *testing.T) {
	address := listen(t, answering(t, identity.Services{Token: token}, "found"), "127.0.0.1:0", nil)
	for key, want := range map[string]codes.Code{"wrong": codes.Unauthenticated, token: codes.DeadlineExceeded} {
		ctx, cancel := context.WithTimeout(t.Context(), map[string]time.Duration{"wrong": time.Minute, token: 100 * time.Millisecond}[key])
		defer cancel()
		// It never sends its request.
		stream, err := dial(t, "", key, address).NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, reinsv1.SessionService_GetSession_FullMethodName)
		if err == nil {
			err = stream.RecvMsg(&reinsv1.GetSessionResponse{})
		}
		if status.Code(err) != want {
			t.Errorf("with the key %q: %v", key, err)
		}
	}
}

// inMemory says that it is closed as a socket does.
type inMemory struct{ *bufconn.Listener }

func (l inMemory) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func TestOnlyAnAdmittedCallerMayBeSlowToSendItsBody(t *testing.T) {
	const get, watch = reinsv1.SessionService_GetSession_FullMethodName, reinsv1.SessionService_WatchSession_FullMethodName
	for _, c := range []struct {
		path, key string
		want      int
	}{
		{get, token, http.StatusOK},
		{watch, token, http.StatusOK},
		{get, "wrong", http.StatusUnauthorized},
		{watch, "wrong", http.StatusUnauthorized},
		{"/grpc.health.v1.Health/Check", "", 499}, // Cancelled.
	} {
		synctest.Test(t, func(t *testing.T) {
			listener, server := bufconn.Listen(1<<16), answering(t, identity.Services{Token: token}, "found")
			go func() { _ = server.ServePublic(inMemory{listener}, nil, rpc.Web{}) }()
			conn, err := listener.Dial()
			must(t, err)
			fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: reins\r\nContent-Type: application/json\r\n%s: %s\r\nContent-Length: 2\r\n\r\n{", c.path, identity.ServiceHeader, c.key)
			if time.Sleep(time.Hour); c.want == http.StatusOK {
				_, _ = io.WriteString(conn, "}")
			}
			resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
			if must(t, err); resp.StatusCode != c.want {
				t.Errorf("%s with the key %q: %s", c.path, c.key, resp.Status)
			}
			conn.Close()
			server.Shutdown(t.Context())
			time.Sleep(time.Minute) // net/http lingers after a body that it has not read.
		})
	}
}
