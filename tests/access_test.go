package tests

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	_ "github.com/reins/reins/gen/reins/internalv1" // Its services are walked too.
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// accessMethod is one RPC of the contracts. These tests walk them all, so a
// new one is covered as soon as it is declared.
type accessMethod struct{ protoreflect.MethodDescriptor }

func accessMethods() (all []accessMethod) {
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		for i := 0; i < file.Services().Len() && strings.HasPrefix(string(file.Package()), "reins."); i++ {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				all = append(all, accessMethod{methods.Get(j)})
			}
		}
		return true
	})
	return all
}

func (m accessMethod) is(pattern string) bool {
	return regexp.MustCompile(`^reins\.(internal\.)?v1\.(` + pattern + `)$`).MatchString(string(m.FullName()))
}

const (
	accessInternal = `(Policy|Dispatch|Goal)Service\..*`
	accessOperator = `AdminService\.(ListAllSessions|StopAnySession|ResumeInterruptedGoals)`
	accessOpen     = `AuthService\.(GetSignInOptions|RedeemSignInLink|ExchangeOidcCode)`
	accessReads    = `(Session|Workspace)Service\.(Get|List|Watch|Read|Explain).*`
	// accessNeedsMore are the reads for which the usual request names nothing that exists.
	accessNeedsMore = `WorkspaceService\.ListFiles|SessionService\.ReadCommandOutput`
)

// accessAttached is the content of the part that a request names.
const accessAttached = "confidential"

// accessIDs are the things that a request can name.
type accessIDs struct{ session, workspace, key string }

// request is valid in all but whose things it names. It reports whether it names any.
func (m accessMethod) request(t *testing.T, ids accessIDs) (req *dynamicpb.Message, names bool) {
	named := map[string]string{"session_id": `"` + ids.session + `"`, "workspace_id": `"` + ids.workspace + `"`, "key_id": `"` + ids.key + `"`}
	if m.Input().Fields().ByName("session_id") == nil {
		named["session"] = `{"workspace": "` + ids.workspace + `"}`
	}
	other := map[string]string{
		"prompt": `"hello"`, "command": `"true"`, "port": "3000", "text": `"hello"`, "objective": `"hello"`, "mode": `"MODE_PLAN"`, "permission": `"PERMISSION_LEVEL_READ_ONLY"`,
		"hash": `"` + partsHash([]byte(accessAttached)) + `"`, "interaction_id": `"1"`, "answer": `{"text": "yes"}`, "tool": `"read_file"`, "path": `"notes.txt"`, "branch": `"work"`, "message": `"hello"`,
	}
	var fields []string
	for i := 0; i < m.Input().Fields().Len() && !m.is(accessInternal); i++ {
		name := string(m.Input().Fields().Get(i).Name())
		if value := named[name] + other[name]; value != "" {
			fields, names = append(fields, `"`+name+`": `+value), names || named[name] != ""
		}
	}
	req = dynamicpb.NewMessage(m.Input())
	harness.Must(t, protojson.Unmarshal([]byte("{"+strings.Join(fields, ",")+"}"), req))
	return req, names
}

// call returns the first response, as text.
func (m accessMethod) call(t *testing.T, c *harness.Client, ids accessIDs) (string, error) {
	req, _ := m.request(t, ids)
	return m.send(t, c, req)
}

// send is call with any request.
func (m accessMethod) send(t *testing.T, c *harness.Client, req *dynamicpb.Message) (string, error) {
	ctx, cancel := context.WithCancel(harness.Context(t))
	defer cancel()
	stream, err := c.Conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+string(m.Parent().FullName())+"/"+string(m.Name()))
	harness.Must(t, err)
	if err := stream.SendMsg(req); !errors.Is(err, io.EOF) {
		harness.Must(t, err)
	}
	harness.Must(t, stream.CloseSend())
	resp := dynamicpb.NewMessage(m.Output())
	err = stream.RecvMsg(resp)
	return resp.String(), err
}

// An accessRoute starts a deployment. Sessions are to be made through home, and then called through front.
type accessRoute func(*harness.Env) (home, front *harness.Server)

// onEveryRoute runs a walk over each wire, and through a replica that does not own the sessions.
func onEveryRoute(t *testing.T, walk func(*testing.T, accessRoute)) {
	run := func(name string, route accessRoute) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			walk(t, route)
		})
	}
	for _, wire := range append(webWires(), harness.Wire{}) {
		run(wire.String(), func(env *harness.Env) (_, _ *harness.Server) {
			server := serveOver(env, wire)
			return server, server
		})
	}
	for _, wire := range []harness.Wire{{Protocol: "connect-json", HTTP: "1"}, {Protocol: "grpc-web", HTTP: "1"}} {
		run("another replica "+wire.String(), func(env *harness.Env) (_, _ *harness.Server) {
			replicas := env.Cluster(harness.Replicas{Session: 2}).Session
			return replicas[0], replicas[1].Over(wire)
		})
	}
}

// accessVictim fills tenant a with things that no walk may see or change.
func accessVictim(t *testing.T, route accessRoute) (server *harness.Server, ids accessIDs, wantUntouched func()) {
	env := harness.New(t, "[tenants.a]\n[tenants.b]", providertest.Run("echo confidential > notes.txt"), providertest.Say("confidential"))
	home, server := route(env)
	owner := home.As("a", reinsv1.Role_ROLE_ADMIN)
	ids.workspace = owner.NewWorkspace()
	session := owner.NewSession(&reinsv1.SessionOptions{Workspace: ids.workspace})
	partsSend(t, owner, session, "confidential", []byte(accessAttached))
	session.Settle().WantCalls(t, harness.OK)
	ids.session, ids.key = session.ID, harness.Call(t, owner.Admin.ListKeys, &reinsv1.ListKeysRequest{}).GetKeys()[0].GetId()
	before := session.History().String()
	return server, ids, func() {
		if after := session.History().String(); after != before {
			t.Errorf("the session changed:\n%s", strings.TrimPrefix(after, before))
		}
		notes := harness.Call(t, owner.Workspaces.ReadFile, &reinsv1.ReadFileRequest{WorkspaceId: ids.workspace, Path: "notes.txt"})
		harness.Contains(t, notes.GetText(), "confidential")
	}
}

func TestEveryRPCRefusesABadKeyAndTooLowARole(t *testing.T) {
	t.Parallel()
	onEveryRoute(t, walkWithBadKeys)
}

func walkWithBadKeys(t *testing.T, route accessRoute) {
	server, ids, wantUntouched := accessVictim(t, route)
	issued := harness.Call(t, server.Admin.CreateKey, &reinsv1.CreateKeyRequest{Tenant: "a", Name: "leaver", Role: reinsv1.Role_ROLE_ADMIN})
	revoked := server.Dial(issued.GetSecret())
	revoked.Session(ids.session).Get()
	harness.Call(t, server.Admin.RevokeKey, &reinsv1.RevokeKeyRequest{Tenant: "a", KeyId: issued.GetKey().GetId()})

	for name, c := range map[string]struct {
		client      *harness.Client
		may, reason string
	}{
		"no key":        {server.Dial(""), "", "UNAUTHENTICATED"},
		"a made-up key": {server.Dial("reins_made_up"), "", "UNAUTHENTICATED"},
		"a revoked key": {revoked, "", "UNAUTHENTICATED"},
		"a viewer":      {server.As("a", reinsv1.Role_ROLE_VIEWER), accessReads + `|AdminService\.GetQuotas`, "FORBIDDEN"},
		"a member":      {server.As("a", reinsv1.Role_ROLE_MEMBER), `(Session|Workspace)Service\..*|AdminService\.GetQuotas`, "FORBIDDEN"},
		"an admin":      {server.As("a", reinsv1.Role_ROLE_ADMIN), `(Session|Workspace)Service\..*|AdminService\.(.*Keys?|ListAuditRecords|ReportUsage|GetQuotas)`, "FORBIDDEN"},
		"an operator":   {server.As("local", reinsv1.Role_ROLE_OPERATOR), accessOperator + `|AdminService\.(ReportUsage|GetQuotas)`, "FORBIDDEN"},
	} {
		for _, m := range accessMethods() {
			if m.is(c.may+"|"+accessOpen) || c.may != "" && m.is(`AuthService\..*`) {
				continue
			}
			_, err := m.call(t, c.client, ids)
			if m.is(accessInternal) {
				if code := status.Code(err); code != codes.Unimplemented && code != codes.Unauthenticated {
					t.Errorf("%s, %s: got %v", name, m.FullName(), err)
				}
			} else if harness.Reason(err) != c.reason {
				t.Errorf("%s, %s: got %v, want %s", name, m.FullName(), err, c.reason)
			}
		}
	}
	wantUntouched()
}

func TestEveryRPCTreatsAnotherTenantsIDsAsUnknown(t *testing.T) {
	t.Parallel()
	onEveryRoute(t, walkAsAStranger)
}

func walkAsAStranger(t *testing.T, route accessRoute) {
	server, ids, wantUntouched := accessVictim(t, route)
	alter := func(id string) string {
		return id[:len(id)-1] + map[bool]string{true: "b", false: "a"}[strings.HasSuffix(id, "a")]
	}
	unknown := accessIDs{alter(ids.session), alter(ids.workspace), alter(ids.key)}
	sameIDs := strings.NewReplacer(unknown.session, ids.session, unknown.workspace, ids.workspace, unknown.key, ids.key)
	stranger, viewer := server.As("b", reinsv1.Role_ROLE_ADMIN), server.As("a", reinsv1.Role_ROLE_VIEWER)

	for _, m := range accessMethods() {
		if m.is(accessInternal + "|" + accessOperator + `|SessionService\.(WatchTenant|CheckHealth)`) {
			continue // refused by role, or they name nothing and return nothing of a tenant's at once
		}
		got, err := m.call(t, stranger, ids)
		for _, secret := range []string{"confidential", ids.session, ids.workspace, ids.key} {
			if strings.Contains(got, secret) {
				t.Errorf("%s revealed %s: %s", m.FullName(), secret, got)
			}
		}
		if _, names := m.request(t, ids); !names {
			continue
		}
		// These two take a session as a filter, which then matches nothing.
		if harness.Reason(err) != "NOT_FOUND" && !m.is(`AdminService\.(ListAuditRecords|ReportUsage)`) {
			t.Errorf("%s: got %v, want NOT_FOUND", m.FullName(), err)
		}
		other, otherErr := m.call(t, stranger, unknown)
		if got != other || status.Convert(err).Message() != sameIDs.Replace(status.Convert(otherErr).Message()) {
			t.Errorf("%s tells another tenant's id from an unknown one:\n%s %v\n%s %v", m.FullName(), got, err, other, otherErr)
		}
		if m.is(accessReads) && !m.is(accessNeedsMore) {
			if _, err := m.call(t, viewer, ids); err != nil {
				t.Errorf("%s fails for the tenant's own viewer too: %v", m.FullName(), err)
			}
		}
	}
	wantUntouched()
}

func TestEveryRPCAnswersItsOwnerAlikeOnEveryRoute(t *testing.T) {
	t.Parallel()
	answers := func(t *testing.T, route accessRoute) map[string]string {
		home, front := route(harness.NewFunc(t, "", func(*providertest.Request) providertest.Reply { return providertest.Say("Done.") }))
		got := map[string]string{}
		for _, m := range accessMethods() {
			if m.is(accessInternal + `|SessionService\.(WatchTenant|CheckHealth)`) {
				continue // It has no first answer, or takes seconds.
			}
			ids := accessIDs{key: "none", workspace: home.NewWorkspace()}
			if m.Input().Fields().ByName("session_id") != nil {
				ids.session = home.NewSession(&reinsv1.SessionOptions{Workspace: ids.workspace}).ID
			}
			_, err := m.call(t, front.Client, ids)
			got[string(m.Name())] = status.Code(err).String() + " " + harness.Reason(err)
		}
		return got
	}
	want := answers(t, func(env *harness.Env) (_, _ *harness.Server) {
		server := env.Serve()
		return server, server
	})
	for _, name := range []string{"Run", "SetMode", "ForkSession", "WriteFile", "WatchSession", "ListKeys"} {
		harness.Contains(t, want[name], "OK")
	}
	onEveryRoute(t, func(t *testing.T, route accessRoute) {
		if diff := cmp.Diff(want, answers(t, route)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestInternalServicesTakeNoUsersKey(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	cluster := env.Cluster(harness.Replicas{})
	for methods, process := range map[string]*harness.Process{
		`PolicyService\..*`:               cluster.Policy[0],
		`(Dispatch|Workspace)Service\..*`: cluster.Dispatch[0],
		`GoalService\..*`:                 cluster.Session[0].Process,
	} {
		for _, key := range []string{"", env.LocalKey(), harness.ServiceToken} {
			client := process.Dial(key)
			for _, m := range accessMethods() {
				if !m.is(methods) {
					continue
				}
				if _, err := m.call(t, client, accessIDs{}); harness.Reason(err) != "UNAUTHENTICATED" {
					t.Errorf("%s with the key %q: got %v", m.FullName(), key, err)
				}
			}
		}
	}
}
