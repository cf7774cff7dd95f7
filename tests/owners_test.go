package tests

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

const (
	ownersViewer = reinsv1.Role_ROLE_VIEWER
	ownersMember = reinsv1.Role_ROLE_MEMBER
	ownersAdmin  = reinsv1.Role_ROLE_ADMIN
)

// ownersServer has the tenant acme, and a model that runs a prompt which starts with "$ ".
func ownersServer(t *testing.T, config string) (*harness.Env, *harness.Server) {
	env := ownersEnv(t, config)
	return env, env.Serve()
}

func ownersEnv(t *testing.T, config string) *harness.Env {
	return harness.NewFunc(t, config+"\n[tenants.acme]\n", func(r *pt.Request) pt.Reply {
		last := r.Messages[len(r.Messages)-1]
		if _, line, ok := strings.Cut(last.Text, "$ "); ok && last.CallID == "" {
			return adminReply(pt.Run(strings.SplitN(line, "\n", 2)[0]))
		}
		return adminReply(pt.Say("Done."))
	})
}

func ownersPrivate(c *harness.Client) *harness.Session {
	return c.NewSession(&reinsv1.SessionOptions{Workspace: c.NewWorkspace(), Private: true})
}

func TestASessionHasACreatorAndATitleThatCanBeChanged(t *testing.T) {
	t.Parallel()
	_, srv := ownersServer(t, "")
	ann, bob := adminKey(t, srv, "ann", ownersMember), adminKey(t, srv, "bob", ownersMember)
	list := func(filter *reinsv1.SessionFilter) []*reinsv1.SessionSummary {
		return harness.Call(t, bob.Sessions.ListSessions, &reinsv1.ListSessionsRequest{Filter: filter}).GetSessions()
	}
	wantTitle := func(s *harness.Session, want string) {
		t.Helper()
		if got := list(&reinsv1.SessionFilter{Workspace: s.Get().GetSummary().GetWorkspace()})[0].GetTitle(); got != want {
			t.Errorf("the title is %q, want %q", got, want)
		}
	}
	s := adminSession(ann)
	harness.ToResult(t, harness.Call(t, ann.Sessions.RunCommand, &reinsv1.RunCommandRequest{SessionId: s.ID, Command: "true"}))
	wantTitle(s, "")
	s.Skip().Via(bob).Send("\ufeff\r\n Fix\tthe \x1b[2J\u202eoverflow\r\n" + strings.Repeat("é", 100))
	s.Skip().Send("And more.")
	wantTitle(s, "Fix the [2J overflow "+strings.Repeat("é", 38)+"…")
	named := ann.NewSession(&reinsv1.SessionOptions{Workspace: ann.NewWorkspace(), Title: " Nightly\nrun "})
	named.Send("Do it.")
	wantTitle(named, "Nightly run")
	driven := adminSession(ann)
	driven.SetGoal("Make it green.", &reinsv1.GoalBudgets{MaxRounds: new(uint32(1))})
	wantTitle(driven, "Make it green.")
	driven.Settle()

	feed := harness.Call(t, bob.Sessions.WatchTenant, &reinsv1.WatchTenantRequest{})
	_, err := feed.Header()
	harness.Must(t, err)
	harness.Call(t, bob.Sessions.UpdateSession, &reinsv1.UpdateSessionRequest{
		SessionId: s.ID, Title: new("Billing"), Labels: map[string]string{"team": "red"}, RemoveLabels: []string{"ticket"},
	})
	change, err := feed.Recv()
	if harness.Must(t, err); change.GetSession().GetTitle() != "Billing" || change.GetSession().GetLabels()["team"] != "red" {
		t.Errorf("the feed has %v", change)
	}
	harness.Call(t, bob.Sessions.UpdateSession, &reinsv1.UpdateSessionRequest{SessionId: s.ID, Labels: map[string]string{"size": "s"}})
	fork := harness.Call(t, bob.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: s.ID}).GetSession().GetId()
	srv.Restart()
	for _, tc := range []struct {
		filter *reinsv1.SessionFilter
		want   []string
	}{
		{&reinsv1.SessionFilter{Title: "bill", Labels: map[string]string{"team": "red", "size": "s"}}, []string{fork, s.ID}},
		{&reinsv1.SessionFilter{Labels: map[string]string{"ticket": "confidential"}}, []string{driven.ID}},
		{&reinsv1.SessionFilter{CreatedBy: "ann"}, []string{driven.ID, named.ID, s.ID}},
		{&reinsv1.SessionFilter{Mine: true}, []string{fork}},
	} {
		if got := summaryIDs(list(tc.filter)); !slices.Equal(got, tc.want) {
			t.Errorf("%v: got %v, want %v", tc.filter, got, tc.want)
		}
	}

	full := map[string]string{}
	for i := range 31 {
		full[strings.Repeat("k", i+1)] = ""
	}
	for req, reason := range map[*reinsv1.UpdateSessionRequest]string{
		{Title: new(strings.Repeat("x", 257))}:                            "LIMIT_EXCEEDED",
		{Title: new("Lost"), Labels: full}:                                "LIMIT_EXCEEDED",
		{Labels: map[string]string{"a": ""}, RemoveLabels: []string{"a"}}: "INVALID_ARGUMENT",
	} {
		req.SessionId = s.ID
		_, err := ann.Sessions.UpdateSession(harness.Context(t), req)
		harness.WantReason(t, err, reason)
	}
	if got := s.Get().GetSummary(); got.GetTitle() != "Billing" || len(got.GetLabels()) != 2 {
		t.Errorf("a refused update has left %v", got)
	}
}

func TestEveryRPCScopesARequestIDToItsCaller(t *testing.T) {
	t.Parallel()
	_, srv := ownersServer(t, "")
	ann := adminKey(t, srv, "ann", ownersMember)
	var reused int
	for _, m := range accessMethods() {
		field := m.Input().Fields().ByName("request_id")
		if field == nil || m.is(accessInternal) {
			continue
		}
		// Ann has used the id for other requests, wherever one is kept.
		id, bob := string(m.Name()), srv.As("acme", ownersMember)
		ids := accessIDs{workspace: harness.Call(t, ann.Workspaces.CreateWorkspace, &reinsv1.CreateWorkspaceRequest{RequestId: id, Labels: map[string]string{"by": "ann"}}).GetWorkspace().GetId()}
		harness.Call(t, ann.Workspaces.WriteFile, &reinsv1.WriteFileRequest{RequestId: id, WorkspaceId: ids.workspace, Path: "ann.txt"})
		ids.session = harness.Call(t, ann.Sessions.CreateSession, &reinsv1.CreateSessionRequest{RequestId: id, Session: &reinsv1.SessionOptions{Workspace: ids.workspace, Title: "Ann's"}}).GetSession().GetId()
		harness.Call(t, ann.Sessions.ForkSession, &reinsv1.ForkSessionRequest{RequestId: id, SessionId: ids.session, Labels: map[string]string{"by": "ann"}})

		req, _ := m.request(t, ids)
		req.Set(field, protoreflect.ValueOfString(id))
		if _, err := m.send(t, ann, req); harness.Reason(err) == "REQUEST_ID_REUSED" {
			reused++
		} else if !m.is(`.*\.Delete(Session|Workspace)|WorkspaceService\.(PushBranch|SyncWorkspace)`) {
			t.Errorf("%s takes its caller's id twice: %v", m.Name(), err)
		}
		if _, err := m.send(t, bob, req); harness.Reason(err) == "REQUEST_ID_REUSED" {
			t.Errorf("%s: %v", m.Name(), err)
		}
	}
	if reused == 0 {
		t.Error("no request id was refused")
	}

	// The same request under the same id makes one for each caller, a later key of the same name included.
	workspace, made := ann.NewWorkspace(), map[string]bool{}
	for range 2 {
		c := adminKey(t, srv, "ci", ownersMember)
		for range 2 {
			made[harness.Call(t, c.Sessions.CreateSession, &reinsv1.CreateSessionRequest{RequestId: "1", Session: &reinsv1.SessionOptions{Workspace: workspace}}).GetSession().GetId()] = true
			made[harness.Call(t, c.Workspaces.CreateWorkspace, &reinsv1.CreateWorkspaceRequest{RequestId: "1"}).GetWorkspace().GetId()] = true
		}
		harness.Call(t, srv.Admin.RevokeKey, &reinsv1.RevokeKeyRequest{Tenant: "acme", KeyId: "ci"})
	}
	if len(made) != 4 {
		t.Errorf("two keys made %v", made)
	}
}

func TestTheCommandLineShowsAndTakesTitlesCreatorsAndPrivacy(t *testing.T) {
	t.Parallel()
	env := ownersEnv(t, "")
	env.CLI("run", "Mend the \x1b[31mgate").Want(0)
	first := cliLatestSession(t, env)
	env.CLI("run", "--private", "--title", "My review", "Read it").Want(0)
	cliWantRows(t, env.CLI("sessions", "list", "--mine"), `local \(private\) +My review`, `local +Mend the \[31mgate`)
	env.CLI("sessions", "rename", first, "Gate", "work").Want(0, "Renamed")
	env.CLI("sessions", "label", first, "a=1", "b=2").Want(0)
	env.CLI("sessions", "label", first, "--remove", "a").Want(0)
	cliWantRows(t, env.CLI("sessions", "list", "--title", "GATE W", "--created-by", "local", "--created-after", "1d"), ` b=2 +local +Gate work`)
	env.CLI("sessions", "list", "--active-before", "1h").Want(0, "No sessions.")
	env.Pipe("/rename From the chat\n", "chat", "--session", first).Want(0)
	fork := strings.TrimSpace(env.CLI("sessions", "fork", "--private", first).Want(0).Stdout)
	env.CLI("sessions", "show", fork).Want(0, "From the chat", "local (private)")
	// It must not look as if a session that others can read had been hidden.
	env.CLI("run", "--private", "--session", first, "Go on").Want(2, "for a new session only")
}

func TestAProhibitionOfAToolThatDoesNotExistIsReported(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `prohibit.tools = ["Bash"]`, pt.Say("Done."))
	env.CLI("config", "check", "--strict").Want(2, `"Bash" names no built-in tool`, "run_command")
	srv := env.Serve()
	harness.Contains(t, srv.Log(), "names no built-in tool")

	s := srv.NewSession(&reinsv1.SessionOptions{Controls: &reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Tools: []string{"webfetch"}}}})
	harness.Contains(t, s.Send("Hello.").String(), "webfetch", "stops nothing")
	harness.Call(t, srv.Sessions.SetClientTools, &reinsv1.SetClientToolsRequest{SessionId: s.ID, Tools: []*reinsv1.ToolSpec{{Name: "deploy"}}})
	notices := func(tools ...string) string {
		before := len(s.History())
		harness.Call(t, srv.Sessions.SetProhibitions, &reinsv1.SetProhibitionsRequest{SessionId: s.ID, Prohibitions: &reinsv1.Prohibitions{Tools: tools}})
		var texts []string
		for _, notice := range harness.All(s.History()[before:], (*reinsv1.Event).GetNotice) {
			texts = append(texts, notice.GetText())
		}
		return strings.Join(texts, "\n")
	}
	harness.Contains(t, notices("grep", "shell"), `["shell"]`)
	if got := notices("deploy", "Web_Fetch"); got != "" {
		t.Errorf("tools that exist were reported: %s", got)
	}
}
