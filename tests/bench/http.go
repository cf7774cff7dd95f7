package main

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// overJSON sets Connect's JSON on HTTP/1.1 against native gRPC, on one server and in turns.
func overJSON(l *lab) ([]finding, error) {
	r, err := l.serveReins("")
	if err != nil {
		return nil, err
	}
	defer r.stop()
	transport := &http.Client{Transport: &http.Transport{}}
	defer transport.CloseIdleConnections()
	web := r.overJSON(transport)
	nativeHealth := grpc_health_v1.NewHealthClient(r.conn)
	webHealth := connect.NewClient[grpc_health_v1.HealthCheckRequest, grpc_health_v1.HealthCheckResponse](transport, r.url()+grpc_health_v1.Health_Check_FullMethodName, connect.WithProtoJSON())
	emptyCalls := []func() error{
		func() error {
			_, err := webHealth.CallUnary(l.ctx, connect.NewRequest(&grpc_health_v1.HealthCheckRequest{}))
			return err
		},
		func() error { _, err := nativeHealth.Check(l.ctx, &grpc_health_v1.HealthCheckRequest{}); return err },
	}
	var steps, calls [2][]float64
	for range l.size(5, 1) {
		for i, client := range []*reins{web, r} {
			t, err := l.perform(client, l.size(50, 3))
			if err != nil {
				return nil, err
			}
			gaps, _ := t.gaps()
			steps[i] = append(steps[i], gaps...)
			for range l.size(1000, 10) {
				start := time.Now()
				if err := emptyCalls[i](); err != nil {
					return nil, err
				}
				calls[i] = append(calls[i], ms(time.Since(start)))
			}
		}
	}
	return []finding{
		{"Shell step, followed over Connect JSON", "ms", median(steps[0]), "gRPC", median(steps[1]), atMost(1.2)},
		{"An empty call over Connect JSON", "ms", median(calls[0]), "gRPC", median(calls[1]), atMost(3)},
	}, nil
}

func (r *reins) url() string {
	return "http://" + strings.TrimPrefix(r.conn.Target(), "passthrough:///")
}

// overJSON returns a client of the same server whose turns use Connect.
func (r reins) overJSON(transport *http.Client) *reins {
	r.sessions = jsonRuns{r.sessions, connect.NewClient[reinsv1.RunRequest, reinsv1.RunResponse](transport, r.url()+reinsv1.SessionService_Run_FullMethodName, connect.WithProtoJSON())}
	return &r
}

// jsonRuns is a client whose Run uses Connect.
type jsonRuns struct {
	reinsv1.SessionServiceClient
	runs *connect.Client[reinsv1.RunRequest, reinsv1.RunResponse]
}

func (c jsonRuns) Run(ctx context.Context, req *reinsv1.RunRequest, _ ...grpc.CallOption) (grpc.ServerStreamingClient[reinsv1.RunResponse], error) {
	request := connect.NewRequest(req)
	md, _ := metadata.FromOutgoingContext(ctx)
	request.Header()["Authorization"] = md["authorization"]
	stream, err := c.runs.CallServerStream(ctx, request)
	return jsonRun{stream: stream}, err
}

type jsonRun struct {
	grpc.ClientStream
	stream *connect.ServerStreamForClient[reinsv1.RunResponse]
}

func (r jsonRun) Recv() (*reinsv1.RunResponse, error) {
	if !r.stream.Receive() {
		return nil, errors.Join(errors.New("the stream ended"), r.stream.Err())
	}
	return r.stream.Msg(), nil
}
