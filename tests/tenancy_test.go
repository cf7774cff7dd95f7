package tests

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// tenancyFields lists the paths to every text field of a message, but for those in lists of messages.
func tenancyFields(m protoreflect.MessageDescriptor) (paths [][]protoreflect.FieldDescriptor) {
	for i := range m.Fields().Len() {
		switch f := m.Fields().Get(i); {
		case f.IsMap() || f.Kind() == protoreflect.StringKind:
			paths = append(paths, []protoreflect.FieldDescriptor{f})
		case f.Message() != nil && !f.IsList():
			for _, rest := range tenancyFields(f.Message()) {
				paths = append(paths, append([]protoreflect.FieldDescriptor{f}, rest...))
			}
		}
	}
	return paths
}

func tenancySet(m protoreflect.Message, path []protoreflect.FieldDescriptor, text string) {
	switch f, value := path[0], protoreflect.ValueOfString(text); {
	case len(path) > 1:
		tenancySet(m.Mutable(f).Message(), path[1:], text)
	case f.IsMap():
		m.Mutable(f).Map().Set(value.MapKey(), value)
	case f.IsList():
		m.Mutable(f).List().Append(value)
	default:
		m.Set(f, value)
	}
}

func TestOddTextInAnyFieldIsTakenOrClearlyRefused(t *testing.T) {
	t.Parallel()
	config := fmt.Sprintf("storage.postgres_url = %q\n[tenants.a]", pgtest.Start(t).Database(t))
	srv := harness.NewFunc(t, config, func(*providertest.Request) providertest.Reply { return providertest.Say("Done.") }).Serve()
	admin := srv.As("a", reinsv1.Role_ROLE_ADMIN)
	for _, m := range accessMethods() {
		if m.is(accessInternal) {
			continue
		}
		c := admin
		if m.is(accessOperator) {
			c = srv.Client
		}
		ids := accessIDs{workspace: admin.NewWorkspace(), key: "none"}
		ids.session = admin.NewSession(&reinsv1.SessionOptions{Workspace: ids.workspace}).ID
		for _, path := range tenancyFields(m.Input()) {
			for _, text := range []string{"a\x00b", "../*.> '%\"\r\n", strings.Repeat("é", 50_000)} {
				req, _ := m.request(t, ids)
				tenancySet(req, path, text)
				ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
				stream, err := c.Conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+string(m.Parent().FullName())+"/"+string(m.Name()))
				harness.Must(t, err)
				_, _ = stream.SendMsg(req), stream.CloseSend()
				err = stream.RecvMsg(dynamicpb.NewMessage(m.Output()))
				cancel()
				// Many clients and proxies drop a response with more than 8 KiB of headers.
				unclear := slices.Contains([]string{"", "INTERNAL", "STORAGE_FAILED"}, harness.Reason(err)) || proto.Size(status.Convert(err).Proto()) > 2<<10
				if status.Code(err) != codes.OK && unclear {
					t.Errorf("%s, %s = %.12q: %.200v", m.Name(), path[len(path)-1].Name(), text, err)
				}
			}
		}
	}
}

func TestATenantPastItsOpenCallsIsRefusedUntilOneEnds(t *testing.T) {
	t.Parallel()
	srv := harness.New(t, "[tenants.a]\nquotas.open_calls = 2\n[tenants.b]").Serve()
	a := srv.As("a", reinsv1.Role_ROLE_VIEWER)
	ctx, hangUp := context.WithCancel(harness.Context(t))
	defer hangUp()
	for range 2 {
		feed, err := a.Sessions.WatchTenant(ctx, &reinsv1.WatchTenantRequest{})
		harness.Must(t, err)
		_, err = feed.Header()
		harness.Must(t, err)
	}
	list := func(c *harness.Client) error {
		_, err := c.Sessions.ListSessions(harness.Context(t), &reinsv1.ListSessionsRequest{})
		return err
	}
	harness.WantReason(t, list(a), "RATE_LIMITED", "quotas.open_calls")
	harness.Must(t, list(srv.As("b", reinsv1.Role_ROLE_VIEWER)))
	hangUp()
	for range 5 {
		testkit.Eventually(t, "ended calls to stop counting", func() bool { return list(a) == nil })
	}
}

func TestLargeRecordsDoNotMakeAListUnreadable(t *testing.T) {
	t.Parallel()
	c := harness.New(t, "[tenants.a]").Serve().As("a", reinsv1.Role_ROLE_ADMIN)
	s := c.NewSession(&reinsv1.SessionOptions{Workspace: c.NewWorkspace()})
	long := &reinsv1.Prohibitions{}
	for i := range 200 {
		long.Commands = append(long.Commands, fmt.Sprint("rm ", i, strings.Repeat("x", 1000)))
	}
	const changes = 25
	for range changes {
		harness.Call(t, c.Sessions.SetProhibitions, &reinsv1.SetProhibitionsRequest{SessionId: s.ID, Prohibitions: long})
	}
	req, seen := &reinsv1.ListAuditRecordsRequest{Kind: reinsv1.AuditKind_AUDIT_KIND_CONTROL}, 0
	for more := true; more; more = req.PageToken != "" {
		page := harness.Call(t, c.Admin.ListAuditRecords, req)
		seen, req.PageToken = seen+len(page.GetRecords()), page.GetNextPageToken()
	}
	if seen != changes {
		t.Errorf("listed %d of %d changes", seen, changes)
	}
}

func TestARetryNeitherFailsADeletionNorUndoesIt(t *testing.T) {
	t.Parallel()
	srv := harness.New(t, "[tenants.a]\n[tenants.b]").Serve()
	c := srv.As("a", reinsv1.Role_ROLE_MEMBER)
	create := &reinsv1.CreateSessionRequest{RequestId: "make", Session: &reinsv1.SessionOptions{Workspace: c.NewWorkspace()}}
	remove := &reinsv1.DeleteSessionRequest{RequestId: "remove", SessionId: harness.Call(t, c.Sessions.CreateSession, create).GetSession().GetId()}
	harness.Call(t, c.Sessions.DeleteSession, remove)
	srv.Restart()

	_, err := c.Sessions.CreateSession(harness.Context(t), create)
	harness.WantReason(t, err, "REQUEST_ID_REUSED", "deleted")
	harness.Call(t, c.Sessions.DeleteSession, remove)
	_, err = srv.As("b", reinsv1.Role_ROLE_MEMBER).Sessions.DeleteSession(harness.Context(t), remove)
	harness.WantReason(t, err, "NOT_FOUND")
	_, err = c.Sessions.DeleteSession(harness.Context(t), &reinsv1.DeleteSessionRequest{SessionId: remove.GetSessionId()})
	harness.WantReason(t, err, "NOT_FOUND")
}

func TestOfDeletingAWorkspaceAndOpeningItExactlyOneWins(t *testing.T) {
	t.Parallel()
	c := harness.New(t, "[tenants.a]").Serve().As("a", reinsv1.Role_ROLE_MEMBER)
	for i := range 40 {
		id := c.NewWorkspace()
		var opened error
		var both sync.WaitGroup
		both.Go(func() {
			_, opened = c.Sessions.CreateSession(harness.Context(t), &reinsv1.CreateSessionRequest{Session: &reinsv1.SessionOptions{Workspace: id}})
		})
		time.Sleep(time.Duration(i) * 20 * time.Microsecond) // varies the order; every order is right
		_, deleted := c.Workspaces.DeleteWorkspace(harness.Context(t), &reinsv1.DeleteWorkspaceRequest{WorkspaceId: id})
		both.Wait()
		if got := harness.Reason(opened) + "/" + harness.Reason(deleted); got != "NOT_FOUND/" && got != "/WORKSPACE_UNAVAILABLE" {
			t.Fatalf("opening: %v; deleting: %v", opened, deleted)
		}
	}
}

func TestAWorkspaceThatIsMadeAgainCanBeUsedAndEachChangeIsAudited(t *testing.T) {
	t.Parallel()
	c := adminKey(t, harness.New(t, adminTenants).Serve(), "ann", reinsv1.Role_ROLE_ADMIN)
	create := &reinsv1.CreateWorkspaceRequest{RequestId: "nightly"}
	id := harness.Call(t, c.Workspaces.CreateWorkspace, create).GetWorkspace().GetId()
	for range 2 {
		harness.Call(t, c.Workspaces.DeleteWorkspace, &reinsv1.DeleteWorkspaceRequest{RequestId: "tidy", WorkspaceId: id})
	}
	c.NewSession(&reinsv1.SessionOptions{Workspace: harness.Call(t, c.Workspaces.CreateWorkspace, create).GetWorkspace().GetId()})

	var trail []string
	for _, r := range harness.Call(t, c.Admin.ListAuditRecords, &reinsv1.ListAuditRecordsRequest{}).GetRecords() {
		if r.GetSubjectId() == id {
			trail = append(trail, r.GetActor()+" "+r.GetAction())
		}
	}
	if want := []string{"ann created", "ann deleted", "ann created"}; !slices.Equal(trail, want) {
		t.Errorf("the trail has %q, want %q", trail, want)
	}
}

func TestAnOperatorsStopIsAuditedEvenWithDispatchDown(t *testing.T) {
	t.Parallel()
	c := harness.New(t, adminTenants, providertest.Run("true"), providertest.Say("Done.")).Cluster(harness.Replicas{})
	ann := adminKey(t, c.Session[0], "ann", reinsv1.Role_ROLE_ADMIN)
	s := adminSession(ann)
	s.Send("Work.")
	c.Dispatch[0].Kill()
	_, err := c.Session[0].Admin.StopAnySession(harness.Context(t), &reinsv1.StopAnySessionRequest{SessionId: s.ID})
	harness.WantReason(t, err, "NOT_ENFORCED", "stored")
	trail := harness.Call(t, ann.Admin.ListAuditRecords, &reinsv1.ListAuditRecordsRequest{Kind: reinsv1.AuditKind_AUDIT_KIND_OPERATOR})
	harness.Contains(t, trail.String(), "operator:local")
}

func TestLabelsAndClientToolsAreTakenAtTheirLimitsAndNotPastThem(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	srv := env.Serve()
	for limit, fill := range map[int]func(*reinsv1.SessionOptions, int){
		32:  func(o *reinsv1.SessionOptions, i int) { o.Labels[fmt.Sprint(i)] = "" },
		256: func(o *reinsv1.SessionOptions, _ int) { o.Labels["name"] += "x" },
		128: func(o *reinsv1.SessionOptions, i int) {
			o.Settings.ClientTools = append(o.Settings.ClientTools, &reinsv1.ToolSpec{Name: fmt.Sprint("tool", i)})
		},
	} {
		options := &reinsv1.SessionOptions{Workspace: env.Workspace.Path, Labels: map[string]string{}, Settings: &reinsv1.Settings{}}
		for i := range limit {
			fill(options, i)
		}
		srv.NewSession(options)
		fill(options, limit)
		_, err := srv.Sessions.CreateSession(harness.Context(t), &reinsv1.CreateSessionRequest{Session: options})
		harness.WantReason(t, err, "LIMIT_EXCEEDED", fmt.Sprint(limit))
	}
}
