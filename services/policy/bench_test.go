package policy

import (
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/policyclient"
)

func serve(t testing.TB, s *Service) *grpc.ClientConn {
	server := grpc.NewServer()
	internalv1.RegisterPolicyServiceServer(server, s)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// BenchmarkAuthorize sets Authorize under 1,000 rules against a call that does
// nothing, over the same loopback connection.
func BenchmarkAuthorize(b *testing.B) {
	s := newService(b, manyRules(1000))
	conn := serve(b, s)

	b.Run("empty call", func(b *testing.B) {
		client := grpc_health_v1.NewHealthClient(conn)
		for b.Loop() {
			must(client.Check(ctx, &grpc_health_v1.HealthCheckRequest{}))(b)
		}
	})
	authority := freeze(b, s, &internalv1.FreezeRequest{Live: controls{}.live(b)})
	for name, a := range map[string]act{"command": {Run: "git status && go test ./... 2>&1 | tail"}, "write": {Write: "src/app/main.go"}} {
		tool, actions := a.call()
		req := &internalv1.AuthorizeRequest{Authority: authority, Tool: tool, Actions: actions}
		b.Run(name, func(b *testing.B) {
			client := policyclient.New(internalv1.NewPolicyServiceClient(conn))
			for b.Loop() {
				if v := must(client.Authorize(ctx, req))(b).Verdict; v.Decision != reinsv1.Decision_DECISION_ALLOW {
					b.Fatal(v)
				}
			}
		})
		b.Run(name+" without gRPC", func(b *testing.B) {
			for b.Loop() {
				must(s.Authorize(ctx, req))(b)
			}
		})
	}
}

func BenchmarkFreeze(b *testing.B) {
	s, live := newService(b, ""), controls{}.live(b)
	for b.Loop() {
		freeze(b, s, &internalv1.FreezeRequest{Live: live})
	}
}
