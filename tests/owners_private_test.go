package tests

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// ownersRequests returns a method's usual request, and one more if it can also open a session on the workspace.
func ownersRequests(t *testing.T, m accessMethod, ids accessIDs, hash string) (all []*dynamicpb.Message, names bool) {
	req, names := m.request(t, ids)
	fields := m.Input().Fields()
	if f := fields.ByName("hash"); f != nil {
		req.Set(f, protoreflect.ValueOfString(hash))
	}
	if id, options := fields.ByName("session_id"), fields.ByName("session"); id != nil && options != nil {
		opening, _ := m.request(t, ids)
		opening.Clear(id)
		tenancySet(opening, []protoreflect.FieldDescriptor{options, options.Message().Fields().ByName("workspace")}, ids.workspace)
		return []*dynamicpb.Message{req, opening}, names
	}
	return []*dynamicpb.Message{req}, names
}

func TestEveryRPCTreatsAPrivateSessionAndItsWorkspaceAsUnknown(t *testing.T) {
	t.Parallel()
	t.Run("one server", func(t *testing.T) {
		t.Parallel()
		_, srv := ownersServer(t, "")
		walkPrivate(t, srv, srv)
	})
	t.Run("another replica over Connect", func(t *testing.T) {
		t.Parallel()
		replicas := ownersEnv(t, "").Cluster(harness.Replicas{Session: 2}).Session
		walkPrivate(t, replicas[0], replicas[1].Over(harness.Wire{Protocol: "connect-json", HTTP: "1"}))
	})
}

// walkPrivate makes a private session on srv, and has outsiders call every method on front.
func walkPrivate(t *testing.T, srv, front *harness.Server) {
	ann, boss := adminKey(t, srv, "ann", ownersMember), adminKey(t, srv, "boss", ownersAdmin)
	tags := map[string]string{"about": "confidential"}
	ids := accessIDs{key: "none", workspace: harness.Call(t, ann.Workspaces.CreateWorkspace, &reinsv1.CreateWorkspaceRequest{Labels: tags}).GetWorkspace().GetId()}
	s := ann.NewSession(&reinsv1.SessionOptions{Workspace: ids.workspace, Private: true, Labels: tags})
	harness.ToResult(t, harness.Call(t, ann.Sessions.Run, &reinsv1.RunRequest{
		SessionId: s.ID, Prompt: "$ echo confidential > notes.txt", Attachments: []*reinsv1.Attachment{{Name: "memo", Data: []byte("confidential")}},
	})).WantCalls(t, harness.OK)
	ids.session = s.ID
	hash, before := fmt.Sprintf("%x", sha256.Sum256([]byte("confidential"))), s.History().String()

	for _, m := range accessMethods() {
		requests, names := ownersRequests(t, m, ids, hash)
		for _, insider := range []*harness.Client{ann, boss} {
			if names && m.is(accessReads) && !m.is(accessNeedsMore) {
				if _, err := m.send(t, insider, requests[0]); err != nil {
					t.Errorf("%s fails for the creator or an admin: %v", m.Name(), err)
				}
			}
		}
	}

	harness.Call(t, boss.Admin.RevokeKey, &reinsv1.RevokeKeyRequest{KeyId: "ann"})
	unknown := accessIDs{session: "ses_" + strings.Repeat("a", 20), workspace: "ws_" + strings.Repeat("a", 24), key: "none"}
	sameIDs := strings.NewReplacer(unknown.session, ids.session, unknown.workspace, ids.workspace)
	outsiders := map[string]*harness.Client{
		"a member": adminKey(t, front, "bob", ownersMember), "a viewer": adminKey(t, front, "eve", ownersViewer),
		"a new key of the creator's name": adminKey(t, front, "ann", ownersMember), "an operator": front.As("local", reinsv1.Role_ROLE_OPERATOR),
	}
	// The second round finds the session in the database, and not in memory.
	for range 2 {
		for who, outsider := range outsiders {
			for _, m := range accessMethods() {
				// Each of these has a test of its own, or takes long and names nothing.
				if m.is(accessInternal + `|AdminService\.(StopAnySession|ResumeInterruptedGoals)|SessionService\.(WatchTenant|CheckHealth)`) {
					continue
				}
				requests, names := ownersRequests(t, m, ids, hash)
				others, _ := ownersRequests(t, m, unknown, hash)
				for i, req := range requests {
					got, err := m.send(t, outsider, req)
					if strings.Contains(got, "confidential") || strings.Contains(got, ids.session) || strings.Contains(got, ids.workspace) {
						t.Errorf("%s revealed it to %s: %s", m.Name(), who, got)
					}
					if !names {
						continue
					}
					other, otherErr := m.send(t, outsider, others[i])
					if got != other || status.Convert(err).Message() != sameIDs.Replace(status.Convert(otherErr).Message()) {
						t.Errorf("%s lets %s tell it from an unknown one:\n%s %v\n%s %v", m.Name(), who, got, err, other, otherErr)
					}
				}
			}
		}
		srv.Restart()
	}
	if after := s.Via(boss).History().String(); after != before {
		t.Errorf("the session changed:\n%s", strings.TrimPrefix(after, before))
	}
	harness.Contains(t, harness.Call(t, boss.Workspaces.ReadFile, &reinsv1.ReadFileRequest{WorkspaceId: ids.workspace, Path: "notes.txt"}).GetText(), "confidential")
}

// The guard and the walk find what a request names by the names of its fields, and
// the guard filters a stream by the summary that each message has as "session".
func TestEveryRPCNamesSessionsAndWorkspacesAsTheGuardExpects(t *testing.T) {
	t.Parallel()
	known := []protoreflect.Name{"request_id", "session_id", "workspace_id", "turn_id", "input_id", "interaction_id", "key_id", "job_id", "call_id"}
	for _, m := range accessMethods() {
		for i := 0; i < m.Input().Fields().Len() && !m.is(accessInternal); i++ {
			name := m.Input().Fields().Get(i).Name()
			if last := name[strings.LastIndexByte(string(name), '_')+1:]; (last == "id" || last == "ids") && !slices.Contains(known, name) {
				t.Errorf("%s takes %s: if that names a session or a workspace, call it session_id or workspace_id; otherwise list it here", m.Name(), name)
			}
		}
		for i := 0; i < m.Output().Fields().Len() && m.IsStreamingServer(); i++ {
			if f := m.Output().Fields().Get(i); f.Message() != nil && f.Message().Name() == "SessionSummary" && (f.Name() != "session" || f.IsList()) {
				t.Errorf("%s streams summaries as %s, where the guard does not look", m.Name(), f.Name())
			}
		}
	}
}

func TestAPrivateSessionIsInNoFeedOrReportOfOthers(t *testing.T) {
	t.Parallel()
	_, srv := ownersServer(t, "")
	ann, bob, boss := adminKey(t, srv, "ann", ownersMember), adminKey(t, srv, "bob", ownersMember), adminKey(t, srv, "boss", ownersAdmin)
	operator := srv.As("local", reinsv1.Role_ROLE_OPERATOR)
	feeds := map[*harness.Client]grpc.ServerStreamingClient[reinsv1.WatchTenantResponse]{}
	for _, c := range []*harness.Client{ann, bob, boss} {
		feeds[c] = harness.Call(t, c.Sessions.WatchTenant, &reinsv1.WatchTenantRequest{})
		_, err := feeds[c].Header()
		harness.Must(t, err)
	}
	hidden := ownersPrivate(ann)
	hidden.Send("Think it over.")
	stopped := harness.Call(t, operator.Admin.StopAnySession, &reinsv1.StopAnySessionRequest{SessionId: hidden.ID}).GetSession()
	if want := (&reinsv1.SessionSummary{Id: hidden.ID, Status: reinsv1.SessionStatus_SESSION_STATUS_IDLE, Private: true}); !proto.Equal(stopped, want) {
		t.Errorf("an operator's stop shows %v", stopped)
	}
	remove := &reinsv1.DeleteSessionRequest{RequestId: "1", SessionId: hidden.ID}
	harness.Call(t, ann.Sessions.DeleteSession, remove)
	harness.Call(t, ann.Sessions.DeleteSession, remove)
	_, err := bob.Sessions.DeleteSession(harness.Context(t), remove)
	harness.WantReason(t, err, "NOT_FOUND")
	shared := adminSession(ann)
	shared.Send("confidential")

	for c, feed := range feeds {
		change, err := feed.Recv()
		if harness.Must(t, err); (change.GetSession().GetId() == hidden.ID) != (c != bob) {
			t.Errorf("a feed starts with %v", change)
		}
	}
	if listed := harness.Call(t, operator.Admin.ListAllSessions, &reinsv1.ListAllSessionsRequest{}).String(); strings.Contains(listed, "confidential") || !strings.Contains(listed, shared.ID) {
		t.Errorf("an operator sees %s", listed)
	}
	_, err = operator.Admin.ListAllSessions(harness.Context(t), &reinsv1.ListAllSessionsRequest{Filter: &reinsv1.SessionFilter{Title: "confidential"}})
	harness.WantReason(t, err, "INVALID_ARGUMENT")
	for _, by := range []reinsv1.UsageDimension{reinsv1.UsageDimension_USAGE_DIMENSION_SESSION, reinsv1.UsageDimension_USAGE_DIMENSION_REQUEST} {
		for _, c := range []*harness.Client{boss, operator, srv.Client} {
			report := harness.Call(t, c.Admin.ReportUsage, &reinsv1.ReportUsageRequest{Tenant: "acme", GroupBy: []reinsv1.UsageDimension{by}})
			if text := report.String(); len(report.GetRows()) != 2 || !strings.Contains(text, shared.ID) || strings.Contains(text, hidden.ID) != (c == boss) {
				t.Errorf("usage by %s: %s", by, text)
			}
		}
	}
	for id, want := range map[string]uint64{hidden.ID: 0, shared.ID: 1} {
		report := harness.Call(t, operator.Admin.ReportUsage, &reinsv1.ReportUsageRequest{Tenant: "*", SessionId: id})
		if report.GetRows()[0].GetUsage().GetRequests() != want {
			t.Errorf("an operator who names %s gets %v", id, report)
		}
	}
}

func TestAWorkspaceIsPrivateWithItsSessionsAndSoAreTheirCopies(t *testing.T) {
	t.Parallel()
	_, srv := ownersServer(t, "")
	ann, bob, boss := adminKey(t, srv, "ann", ownersMember), adminKey(t, srv, "bob", ownersMember), adminKey(t, srv, "boss", ownersAdmin)
	refused := func(c *harness.Client, workspace string, private bool, why string) {
		t.Helper()
		_, err := c.Sessions.CreateSession(harness.Context(t), &reinsv1.CreateSessionRequest{Session: &reinsv1.SessionOptions{Workspace: workspace, Private: private}})
		harness.WantReason(t, err, "WORKSPACE_UNAVAILABLE", why)
	}
	fork := func(c *harness.Client, req *reinsv1.ForkSessionRequest) *reinsv1.SessionSummary {
		t.Helper()
		return harness.Call(t, c.Sessions.ForkSession, req).GetSession().GetSummary()
	}
	listed := func(c *harness.Client) (ids []string) {
		for req := (&reinsv1.ListWorkspacesRequest{PageSize: 1}); ; {
			page := harness.Call(t, c.Workspaces.ListWorkspaces, req)
			if ids = append(ids, page.GetWorkspaces()[0].GetId()); req.PageToken != "" && req.PageToken != ids[len(ids)-1] {
				t.Errorf("the page token names %s, which is not listed", req.PageToken)
			}
			if req.PageToken = page.GetNextPageToken(); req.PageToken == "" {
				return ids
			}
		}
	}

	// Nobody takes a workspace from those who use it.
	open, touched := adminSession(ann), ann.NewWorkspace()
	shared := open.Get().GetSummary().GetWorkspace()
	refused(bob, touched, true, "use a copy")
	harness.Call(t, bob.Workspaces.WriteFile, &reinsv1.WriteFileRequest{WorkspaceId: touched, Path: "AGENTS.md"})
	refused(ann, touched, true, "use a copy")
	refused(ann, shared, true, "use a copy")
	_, err := ann.Sessions.ForkSession(harness.Context(t), &reinsv1.ForkSessionRequest{SessionId: open.ID, Private: true})
	harness.WantReason(t, err, "WORKSPACE_UNAVAILABLE")

	s := ann.Session(fork(ann, &reinsv1.ForkSessionRequest{SessionId: open.ID, Private: true, CopyWorkspace: true}).GetId()).Skip()
	s.Send("$ echo confidential | tee notes.txt ~/.cache/pip/note").WantCalls(t, harness.OK)
	own := s.Get().GetSummary().GetWorkspace()
	refused(ann, own, false, "is private")
	refused(boss, own, false, "is private")
	refused(boss, own, true, "use a copy")
	beside, apart := fork(ann, &reinsv1.ForkSessionRequest{SessionId: s.ID}), fork(boss, &reinsv1.ForkSessionRequest{SessionId: s.ID, CopyWorkspace: true})
	if !beside.GetPrivate() || !apart.GetPrivate() || apart.GetCreatedBy() != "boss" {
		t.Errorf("the forks are %v and %v", beside, apart)
	}
	copied := harness.Call(t, ann.Workspaces.CopyWorkspace, &reinsv1.CopyWorkspaceRequest{WorkspaceId: own}).GetWorkspace().GetId()
	harness.Call(t, ann.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: beside.GetId()})

	// The tenant's sessions share caches, and a private one has its own.
	open.Send("$ echo common > ~/.cache/pip/common").WantCalls(t, harness.OK)
	if seen := adminSession(bob).Send("$ cat ~/.cache/pip/common ~/.cache/pip/note").Results()[0].String(); !strings.Contains(seen, "common") || strings.Contains(seen, "confidential") {
		t.Errorf("another's session finds in its cache: %s", seen)
	}
	bobs := harness.Call(t, bob.Sessions.ListSessions, &reinsv1.ListSessionsRequest{Filter: &reinsv1.SessionFilter{Mine: true}}).GetSessions()[0].GetWorkspace()

	// The files stay private when their sessions are gone.
	harness.Call(t, ann.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: s.ID})
	for c, want := range map[*harness.Client][]string{bob: {}, ann: {own, copied}, boss: {own, copied, apart.GetWorkspace()}} {
		want = slices.Sorted(slices.Values(append(want, shared, touched, bobs)))
		if got := listed(c); !slices.Equal(got, want) {
			t.Errorf("listed %v, want %v", got, want)
		}
	}
}

func TestAPrivateSessionIsHiddenOnEveryReplica(t *testing.T) {
	t.Parallel()
	cluster := ownersEnv(t, "").Cluster(harness.Replicas{Session: 2})
	ann, bob := adminKey(t, cluster.Session[0], "ann", ownersMember), adminKey(t, cluster.Session[1], "bob", ownersMember)
	s := ownersPrivate(ann)
	s.Via(cluster.Session[1].Dial(ann.Key)).Send("Think it over.").WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
	_, err := bob.Sessions.StopSession(harness.Context(t), &reinsv1.StopSessionRequest{SessionId: s.ID})
	harness.WantReason(t, err, "NOT_FOUND")
	_, err = harness.Call(t, bob.Sessions.WatchSession, &reinsv1.WatchSessionRequest{SessionId: s.ID}).Recv()
	harness.WantReason(t, err, "NOT_FOUND")

	// An operator arms its Goal after a crash, and is not told of it.
	env := harness.NewFunc(t, "[tenants.acme]", func(*pt.Request) pt.Reply { return pt.Hang() })
	srv := env.Serve()
	s = ownersPrivate(adminKey(t, srv, "ann", ownersMember))
	s.SetGoal("Go on.", nil)
	env.Model.Wait(1)
	srv.Kill()
	srv.Start()
	testkit.Eventually(t, "the Goal to be disarmed", func() bool { return !s.Get().GetGoal().GetArmed() })
	if armed := harness.Call(t, srv.Admin.ResumeInterruptedGoals, &reinsv1.ResumeInterruptedGoalsRequest{}); proto.Size(armed) > 0 || !s.Get().GetGoal().GetArmed() {
		t.Errorf("the operator was told %v, and the Goal is %v", armed, s.Get().GetGoal())
	}
	s.Cancel()
}
