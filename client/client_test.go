package client_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// flaky is a server that fails at points which a real one cannot be made to hit
// on cue. The black-box tests restart a real one.
type flaky struct {
	reinsv1.UnimplementedSessionServiceServer
	reinsv1.UnimplementedAdminServiceServer

	mu       sync.Mutex
	failures []error
	seen     []string
}

// note records a call, and returns the next failure.
func (f *flaky) note(what string) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen = append(f.seen, what)
	if len(f.failures) > 0 {
		err, f.failures = f.failures[0], f.failures[1:]
	}
	return err
}

func (f *flaky) calls() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.seen)
}

func (f *flaky) SendInput(_ context.Context, r *reinsv1.SendInputRequest) (*reinsv1.SendInputResponse, error) {
	return &reinsv1.SendInputResponse{}, f.note(r.GetRequestId())
}

func (f *flaky) RestoreFiles(_ context.Context, r *reinsv1.RestoreFilesRequest) (*reinsv1.RestoreFilesResponse, error) {
	return &reinsv1.RestoreFilesResponse{}, f.note(r.GetRequestId())
}

func (f *flaky) GetTurnDiff(context.Context, *reinsv1.GetTurnDiffRequest) (*reinsv1.GetTurnDiffResponse, error) {
	return &reinsv1.GetTurnDiffResponse{}, f.note("GetTurnDiff")
}

func (f *flaky) GetSession(ctx context.Context, _ *reinsv1.GetSessionRequest) (*reinsv1.GetSessionResponse, error) {
	return &reinsv1.GetSessionResponse{}, f.note(strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ","))
}

func (f *flaky) CreateKey(context.Context, *reinsv1.CreateKeyRequest) (*reinsv1.CreateKeyResponse, error) {
	return &reinsv1.CreateKeyResponse{}, f.note("CreateKey")
}

// Run breaks off in the middle of two agents' replies, after event 2 has completed a third's.
func (f *flaky) Run(r *reinsv1.RunRequest, stream grpc.ServerStreamingServer[reinsv1.RunResponse]) error {
	if err := f.note(r.GetRequestId()); err != nil {
		return err
	}
	_ = stream.Send(&reinsv1.RunResponse{Event: &reinsv1.Event{Seq: 1, SessionId: "s"}})
	_ = stream.Send(&reinsv1.RunResponse{Event: &reinsv1.Event{Kind: &reinsv1.Event_Delta{Delta: &reinsv1.Delta{Text: "half"}}}})
	for _, crew := range []string{"crew_a", "crew_b"} {
		_ = stream.Send(&reinsv1.RunResponse{Event: &reinsv1.Event{AgentId: crew, Kind: &reinsv1.Event_Delta{Delta: &reinsv1.Delta{Text: crew}}}})
	}
	_ = stream.Send(&reinsv1.RunResponse{Event: &reinsv1.Event{Seq: 2, SessionId: "s", AgentId: "crew_a", Kind: &reinsv1.Event_ModelReplied{ModelReplied: &reinsv1.ModelReplied{}}}})
	return status.Error(codes.Unavailable, "connection reset")
}

// WatchSession sends one event a stream, and a result after event 3.
func (f *flaky) WatchSession(r *reinsv1.WatchSessionRequest, stream grpc.ServerStreamingServer[reinsv1.WatchSessionResponse]) error {
	if r.GetSessionId() != "s" || !r.GetUntilSettled() || !r.GetDeltas() {
		return status.Errorf(codes.InvalidArgument, "unexpected watch: %v", r)
	}
	if r.GetCursor() == 3 {
		return stream.Send(&reinsv1.WatchSessionResponse{Event: &reinsv1.Event{Kind: &reinsv1.Event_Result{Result: &reinsv1.Result{}}}})
	}
	_ = stream.Send(&reinsv1.WatchSessionResponse{Event: &reinsv1.Event{Seq: r.GetCursor() + 1, SessionId: "s"}})
	return refusal(codes.ResourceExhausted, "WATCHER_TOO_SLOW")
}

// WatchTenant breaks off before any change, and then echoes the cursor that it is given.
func (f *flaky) WatchTenant(r *reinsv1.WatchTenantRequest, stream grpc.ServerStreamingServer[reinsv1.WatchTenantResponse]) error {
	_ = stream.SendHeader(metadata.Pairs("reins-cursor", "start"))
	if err := f.note(r.GetCursor()); err != nil {
		return err
	}
	return stream.Send(&reinsv1.WatchTenantResponse{Cursor: r.GetCursor()})
}

func refusal(code codes.Code, reason string) error {
	s, _ := status.New(code, "what to do").WithDetails(&errdetails.ErrorInfo{Domain: "reins", Reason: reason})
	return s.Err()
}

func serve(t *testing.T, opts client.Options, failures ...error) (*client.Client, *flaky) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f, server := &flaky{failures: failures}, grpc.NewServer()
	reinsv1.RegisterSessionServiceServer(server, f)
	reinsv1.RegisterAdminServiceServer(server, f)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	c, err := client.Dial(listener.Addr().String(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c, f
}

func TestAnUndoIsRetriedUnderOneIDAndALostCheckpointIsFinal(t *testing.T) {
	outage := refusal(codes.Unavailable, "SERVICE_UNAVAILABLE")
	c, f := serve(t, client.Options{}, outage, refusal(codes.FailedPrecondition, "CHECKPOINT_UNAVAILABLE"), outage)
	if _, err := c.Sessions.RestoreFiles(t.Context(), &reinsv1.RestoreFilesRequest{}); client.Reason(err) != reinsv1.ErrorReason_ERROR_REASON_CHECKPOINT_UNAVAILABLE {
		t.Errorf("undo: %v", err)
	}
	if _, err := c.Sessions.GetTurnDiff(t.Context(), &reinsv1.GetTurnDiffRequest{}); err != nil {
		t.Errorf("diff: %v", err)
	}
	if calls := f.calls(); len(calls) != 4 || calls[0] == "" || calls[0] != calls[1] {
		t.Errorf("calls = %q, want one id twice and two diffs", calls)
	}
}

func TestARetryKeepsItsRequestIDAndANewCallGetsAnother(t *testing.T) {
	c, f := serve(t, client.Options{}, refusal(codes.Unavailable, "OWNER_CHANGED"))
	request := &reinsv1.SendInputRequest{Text: "again"}
	for range 2 {
		if _, err := c.Sessions.SendInput(t.Context(), request); err != nil {
			t.Fatal(err)
		}
	}
	if ids := f.calls(); len(ids) != 3 || ids[0] == "" || ids[0] != ids[1] || ids[1] == ids[2] {
		t.Errorf("request ids = %q, want one twice and then another", ids)
	}
}

func TestAReadIsRetriedAndCarriesTheKey(t *testing.T) {
	c, f := serve(t, client.Options{APIKey: "secret"}, refusal(codes.ResourceExhausted, "RATE_LIMITED"))
	if _, err := c.Sessions.GetSession(t.Context(), &reinsv1.GetSessionRequest{}); err != nil {
		t.Fatal(err)
	}
	if got, want := f.calls(), []string{"Bearer secret", "Bearer secret"}; !slices.Equal(got, want) {
		t.Errorf("authorization = %q, want %q", got, want)
	}
}

func TestAChangeWithNoRequestIDIsNotRetried(t *testing.T) {
	c, f := serve(t, client.Options{}, refusal(codes.Unavailable, "SERVICE_UNAVAILABLE"))
	if _, err := c.Admin.CreateKey(t.Context(), &reinsv1.CreateKeyRequest{}); err == nil || len(f.calls()) != 1 {
		t.Errorf("got %v after %d calls, want the failure of the only one", err, len(f.calls()))
	}
}

func TestARefusalKeepsItsReasonCodeAndSentence(t *testing.T) {
	c, _ := serve(t, client.Options{}, refusal(codes.FailedPrecondition, "SESSION_BUSY"))
	_, err := c.Sessions.SendInput(t.Context(), &reinsv1.SendInputRequest{})
	if client.Reason(err) != reinsv1.ErrorReason_ERROR_REASON_SESSION_BUSY || status.Code(err) != codes.FailedPrecondition || err.Error() != "what to do" {
		t.Errorf("got %v, %v, %q", client.Reason(err), status.Code(err), err)
	}
}

func TestAServerThatNeverAnsweredIsNotWaitedFor(t *testing.T) {
	c, f := serve(t, client.Options{}, status.Error(codes.Unavailable, "connection refused"))
	if _, err := c.Sessions.GetSession(t.Context(), &reinsv1.GetSessionRequest{}); !client.Unreachable(err) || len(f.calls()) != 1 {
		t.Errorf("got %v after %d calls, want unreachable after one", err, len(f.calls()))
	}
}

func TestNegativePatienceNeverRetries(t *testing.T) {
	c, _ := serve(t, client.Options{Patience: -1}, refusal(codes.Unavailable, "OWNER_CHANGED"))
	if _, err := c.Sessions.GetSession(t.Context(), &reinsv1.GetSessionRequest{}); err == nil {
		t.Error("the call was retried")
	}
}

func TestRunYieldsEachEventOnceAcrossBrokenStreams(t *testing.T) {
	c, f := serve(t, client.Options{}, status.Error(codes.Unavailable, "connection reset before the first event"))
	var got []string
	for e, err := range c.Run(t.Context(), &reinsv1.RunRequest{Deltas: true}) {
		switch {
		case err != nil:
			t.Fatal(err)
		case e.GetDelta().GetRestart():
			got = append(got, "restart "+e.GetAgentId())
		case e.GetDelta() != nil:
			got = append(got, e.GetDelta().GetText())
		case e.GetResult() != nil:
			got = append(got, "result")
		default:
			got = append(got, string(rune('0'+e.GetSeq())))
		}
	}
	if want := []string{"1", "half", "crew_a", "crew_b", "2", "restart ", "restart crew_b", "3", "result"}; !slices.Equal(got, want) {
		t.Errorf("events = %q, want %q", got, want)
	}
	if ids := f.calls(); len(ids) != 2 || ids[0] == "" || ids[0] != ids[1] {
		t.Errorf("Run was called with the ids %q, want one id twice", ids)
	}
}

func TestDialRefusesAnAddressThatIsNotHostAndPort(t *testing.T) {
	for _, address := range []string{"", "localhost", "localhost:", "http://localhost:7070", "https://localhost"} {
		if _, err := client.Dial(address, client.Options{}); err == nil || !strings.Contains(err.Error(), "HOST:PORT") {
			t.Errorf("Dial(%q) = %v", address, err)
		}
	}
}

func TestOnlyThisMachineCountsAsLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "LocalHost:1": true,
		"localhost.example.com:1": false, "127.0.0.1.example.com:1": false, "192.0.2.1:1": false,
	} {
		if got := client.IsLoopback(address); got != want {
			t.Errorf("IsLoopback(%q) = %v", address, got)
		}
	}
}

func TestATenantWatchThatBreaksBeforeItsFirstChangeMissesNone(t *testing.T) {
	c, f := serve(t, client.Options{}, status.Error(codes.Unavailable, "connection reset"))
	for _, err := range c.WatchTenant(t.Context(), "") {
		if err != nil {
			t.Fatal(err)
		}
	}
	if got := f.calls(); !slices.Equal(got, []string{"", "start"}) {
		t.Errorf("the streams began at %q", got)
	}
}
