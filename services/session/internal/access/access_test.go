package access

import (
	"context"
	"testing"

	"google.golang.org/grpc"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/workspaceid"
	"github.com/reins/reins/services/session/internal/store"
)

func newGuard(t *testing.T) *Guard {
	db, err := store.Open(t.Context(), store.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return &Guard{Store: db, InMemory: func(_, id string) (string, bool) { return "ann", id == "here" }}
}

func member(ctx context.Context, id string) context.Context {
	return identity.With(ctx, identity.Principal{Tenant: "acme", Role: identity.Member, ID: id})
}

func TestWithoutTheDatabaseAStopReachesItsSessionAndNothingElseIsLetIn(t *testing.T) {
	t.Parallel()
	g := newGuard(t)
	if err := g.Store.Close(); err != nil {
		t.Fatal(err)
	}
	call := func(caller, method, session string) error {
		_, err := g.UnaryInterceptor(member(t.Context(), caller), &reinsv1.StopSessionRequest{SessionId: session}, &grpc.UnaryServerInfo{FullMethod: method},
			func(context.Context, any) (any, error) { return &reinsv1.StopSessionResponse{}, nil })
		return err
	}
	const stop, resume = reinsv1.SessionService_StopSession_FullMethodName, reinsv1.SessionService_ResumeSession_FullMethodName
	if own, other := call("ann", stop, "here"), call("bob", stop, "here"); own != nil || fault.ReasonOf(other) != fault.NotFound {
		t.Errorf("on the owner, the creator got %v and another member %v", own, other)
	}
	if err := call("ann", stop, "elsewhere"); !store.IsElsewhere(err) {
		t.Errorf("a stop is not sent on to the other replicas: %v", err)
	}
	if err := call("ann", resume, "elsewhere"); fault.ReasonOf(err) != fault.StorageFailed || store.IsElsewhere(err) {
		t.Errorf("another call got %v", err)
	}
}

func TestAReadOfAWorkspaceThatBecomesPrivateMeanwhileIsWithheld(t *testing.T) {
	t.Parallel()
	g, id := newGuard(t), workspaceid.From("one")
	read := func(meanwhile func() error) (any, error) {
		return g.UnaryInterceptor(member(t.Context(), "bob"), &reinsv1.ReadFileRequest{WorkspaceId: id}, &grpc.UnaryServerInfo{},
			func(context.Context, any) (any, error) { return &reinsv1.ReadFileResponse{}, meanwhile() })
	}
	if resp, err := read(func() error { return nil }); resp == nil || err != nil {
		t.Fatal(err)
	}
	if resp, err := read(func() error { return g.Store.ReserveWorkspace(member(t.Context(), "ann"), id) }); resp != nil || fault.ReasonOf(err) != fault.NotFound {
		t.Errorf("got %v, %v", resp, err)
	}
}
