package cluster

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/rpc"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

// replica serves a session if it can lease it, and answers with its name and the
// caller's credential. Given a request id, it answers with that too.
type replica struct {
	reinsv1.UnimplementedSessionServiceServer
	name      string
	store     *store.Store
	forwarder *Forwarder
	client    reinsv1.SessionServiceClient
	// extraEvents are those that only this replica has to send.
	extraEvents uint64
	// then runs in a call once the replica has the lease.
	then func(ctx context.Context, r *replica, requestID string) error
}

// replicas starts an owner of session "s", and another replica.
func replicas(t *testing.T, then func(context.Context, *replica, string) error) (owner, other *replica) {
	dir := t.TempDir()
	start := func(r *replica) *replica {
		listener := listen(t)
		var err error
		r.store, err = store.Open(t.Context(), store.Options{Dir: dir, Address: listener.Addr().String()})
		check(t, err)
		t.Cleanup(func() { r.store.Close() })
		r.forwarder = NewForwarder(ForwarderOptions{Store: r.store, Dial: dial, Lease: 5 * time.Second})
		r.client = reinsv1.NewSessionServiceClient(connect(t, listener.Addr().String()))
		t.Cleanup(r.forwarder.Close)
		serve(t, listener, rpc.ServerOptions{
			Unary:  []grpc.UnaryServerInterceptor{r.forwarder.UnaryInterceptor},
			Stream: []grpc.StreamServerInterceptor{r.forwarder.StreamInterceptor},
		}, func(s grpc.ServiceRegistrar) { reinsv1.RegisterSessionServiceServer(s, r) })
		return r
	}
	owner, other = start(&replica{name: "owner", then: then}), start(&replica{name: "other", extraEvents: 1})
	_, err := owner.store.Create(t.Context(), "acme", "s", store.Batch{Events: []state.Entry{{Event: &reinsv1.Event{Seq: 1, TurnId: "t"}}}, Summary: &reinsv1.SessionSummary{Id: "s"}})
	check(t, err)
	return owner, other
}

func (r *replica) enter(ctx context.Context, session string) (signature string, err error) {
	_, err = r.store.Acquire(ctx, "acme", session)
	return r.name + " " + strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ""), err
}

func (r *replica) SendInput(ctx context.Context, req *reinsv1.SendInputRequest) (*reinsv1.SendInputResponse, error) {
	signature, err := r.enter(ctx, req.GetSessionId())
	if err == nil && r.then != nil {
		err = r.then(ctx, r, req.GetRequestId())
	}
	return &reinsv1.SendInputResponse{Session: &reinsv1.Session{Id: signature, TurnId: req.GetRequestId()}}, err
}

func (r *replica) WatchSession(req *reinsv1.WatchSessionRequest, stream grpc.ServerStreamingServer[reinsv1.WatchSessionResponse]) error {
	signature, err := r.enter(stream.Context(), req.GetSessionId())
	// The log has as many events as the request's goal_revision says.
	for seq := req.GetCursor() + 1; err == nil && seq <= req.GetGoalRevision()+r.extraEvents; seq++ {
		err = stream.Send(&reinsv1.WatchSessionResponse{Event: &reinsv1.Event{Seq: seq, Actor: signature}})
	}
	if err == nil && r.then != nil {
		err = r.then(stream.Context(), r, "")
	}
	return err
}

func caller(t *testing.T, headers ...string) context.Context {
	return metadata.AppendToOutgoingContext(t.Context(), append(headers, "authorization", "key")...)
}

func (r *replica) send(ctx context.Context) (*reinsv1.Session, error) {
	resp, err := r.client.SendInput(ctx, &reinsv1.SendInputRequest{SessionId: "s"})
	return resp.GetSession(), err
}

// watch asks for n events, and returns their signatures.
func (r *replica) watch(ctx context.Context, n uint64) (signatures string, err error) {
	stream, err := r.client.WatchSession(ctx, &reinsv1.WatchSessionRequest{SessionId: "s", GoalRevision: n})
	for err == nil {
		var resp *reinsv1.WatchSessionResponse
		if resp, err = stream.Recv(); err == nil {
			signatures += resp.GetEvent().GetActor() + ";"
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return signatures, err
}

// freeze loses the replica's leases, but keeps the call open, as a paused process does.
func freeze(ctx context.Context, r *replica, _ string) error {
	r.store.Close()
	<-ctx.Done()
	return ctx.Err()
}

func TestCallsReachTheOwnerWithTheCallersCredential(t *testing.T) {
	t.Parallel()
	_, other := replicas(t, nil)
	session, err := other.send(caller(t))
	check(t, err)
	same(t, session.GetId(), "owner key")
	signatures, err := other.watch(caller(t), 2)
	check(t, err)
	same(t, signatures, "owner key;owner key;")
}

func TestAForwardedCallIsNotForwardedAgain(t *testing.T) {
	t.Parallel()
	_, other := replicas(t, nil)
	_, err := other.send(caller(t, hopHeader, hopServe))
	same(t, fault.ReasonOf(err), fault.OwnerChanged)
}

func TestTheOwnersRefusalComesBackAsItIs(t *testing.T) {
	t.Parallel()
	calls := 0
	_, other := replicas(t, func(context.Context, *replica, string) error {
		calls++
		return fault.New(fault.ServiceUnavailable, "policy is down")
	})
	_, err := other.send(caller(t))
	same(t, fault.Message(err), "policy is down")
	same(t, calls, 1)
}

func TestACallOutlivesAPausedOwnerUnderTheSameRequestID(t *testing.T) {
	t.Parallel()
	seen := make(chan string, 1)
	_, other := replicas(t, func(ctx context.Context, r *replica, requestID string) error {
		seen <- requestID
		return freeze(ctx, r, requestID)
	})
	session, err := other.send(caller(t))
	check(t, err)
	same(t, session.GetId(), "other key")
	same(t, session.GetTurnId(), <-seen)
	same(t, session.GetTurnId() == "", false)
}

func TestACallOutlivesAnOwnerThatIsStopping(t *testing.T) {
	t.Parallel()
	owner, other := replicas(t, func(_ context.Context, r *replica, _ string) error {
		r.store.Close()
		return fault.New(fault.ServiceUnavailable, "stopping")
	})
	owner.forwarder.Drain()
	session, err := other.send(caller(t))
	check(t, err)
	same(t, session.GetId(), "other key")
}

func TestAWatcherGoesOnFromItsCursorWhenItsSessionMoves(t *testing.T) {
	t.Parallel()
	begun := make(chan struct{})
	_, other := replicas(t, func(ctx context.Context, r *replica, id string) error {
		select {
		case <-begun:
		case <-ctx.Done():
		}
		return freeze(ctx, r, id)
	})
	stream, err := other.client.WatchSession(caller(t), &reinsv1.WatchSessionRequest{SessionId: "s", GoalRevision: 1})
	check(t, err)
	first, err := stream.Recv()
	check(t, err)
	same(t, first.GetEvent().GetActor(), "owner key")
	close(begun)
	next, err := stream.Recv()
	check(t, err)
	same(t, next.GetEvent().GetSeq(), 2)
	same(t, next.GetEvent().GetActor(), "other key")
}

func TestAStreamThatHasNotBegunMovesWithItsSession(t *testing.T) {
	t.Parallel()
	_, other := replicas(t, freeze)
	_, err := other.watch(caller(t), 0)
	check(t, err)
}
