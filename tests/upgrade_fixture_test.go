package tests

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// The keys of every fixture.
const (
	fixtureLocalKey   = "reins_dummy-local-key-for-tests"
	fixturePolicyKey  = "dummy-policy-key-for-tests-0000000000000000"
	fixtureAdminKey   = "reins_dummy-admin-key-for-tests"
	fixtureViewerKey  = "reins_dummy-viewer-key-for-tests"
	fixtureRevokedKey = "reins_dummy-revoked-key-for-tests"
	fixtureCrashedKey = "reins_dummy-crashed-key-for-tests"
)

// A fixture is a machine as a released version left it. testdata/README.md describes its archive.
type fixture struct {
	*harness.Env
	manifest

	t        *testing.T
	top      harness.Dir
	archive  string
	postgres string // the database's URL, or empty for SQLite
}

// A manifest says what is in a fixture, and what the released version made of it.
type manifest struct {
	Settings string
	// Sessions holds the ids of the local user's sessions, by name.
	Sessions map[string]string
	// Clone is the tenant acme's workspace, and CloneSession the session in it.
	Clone, CloneSession string
	// Crashed belongs to the tenant of that name. Its server was killed in a round of its Goal.
	Crashed string
	// Answers and Facts hold the responses of read and facts, and CrashedEvents the log before the kill.
	Answers, Facts map[string]json.RawMessage
	CrashedEvents  []json.RawMessage
	// Histories holds what the model was sent when a session went on, by the session's name.
	Histories map[string][]string
}

// newFixture prepares an empty machine. Events and sealed grants hold absolute
// paths, so it is always in the same place.
func newFixture(t *testing.T, format, database string) *fixture {
	f := &fixture{t: t, archive: filepath.Join(harness.Root(), "tests", "testdata", format, database+".tar.gz")}
	if database == "postgres" {
		f.postgres = pgtest.Start(t).Database(t)
	}
	f.top = harness.FixedDir(t, format+"-"+database)
	f.Env = harness.NewIn(f.top, "", nil)
	f.Backend += "context_window = 200000\nprices = { input = 1.0, cached = 0.1, output = 5.0 }\n"
	if f.postgres != "" {
		f.Backend += fmt.Sprintf("[storage]\npostgres_url = %q\n", f.postgres)
	}
	// A released version may put two messages of the user's in a row.
	f.Model.AnyOrder.Store(*upgradeWrite != "")
	return f
}

func (f *fixture) tar(args ...string) {
	f.t.Helper()
	harness.Run(f.t, exec.Command("tar", append([]string{"-C", f.top.Path}, args...)...)).Want(0)
}

// unpack fills the machine and its database from the archive.
func (f *fixture) unpack() {
	f.tar("-xzpf", f.archive, "--no-same-owner")
	harness.Must(f.t, json.Unmarshal([]byte(f.top.Read("manifest.json")), &f.manifest))
	f.Config = f.Settings
	if f.postgres != "" {
		pgtest.Exec(f.t, f.postgres, f.top.Read("postgres.sql"))
	}
}

// read makes every call that only reads, and returns the responses by name.
func (f *fixture) read(srv *harness.Server) map[string]proto.Message {
	t, answers := f.t, map[string]proto.Message{}
	acme := srv.Dial(fixtureAdminKey)
	// The lists come first, since they must be right before any session is loaded.
	for tenant, c := range map[string]*harness.Client{"local": srv.Client, "acme": acme} {
		answers["ListSessions "+tenant] = harness.Call(t, c.Sessions.ListSessions, &reinsv1.ListSessionsRequest{})
		answers["ListKeys "+tenant] = harness.Call(t, c.Admin.ListKeys, &reinsv1.ListKeysRequest{Tenant: tenant})
		for page, token := 1, ""; page == 1 || token != ""; page++ {
			records := harness.Call(t, c.Admin.ListAuditRecords, &reinsv1.ListAuditRecordsRequest{PageSize: 100, PageToken: token})
			answers[fmt.Sprint("ListAuditRecords ", tenant, " ", page)] = &reinsv1.ListAuditRecordsResponse{Records: records.GetRecords()}
			token = records.GetNextPageToken()
		}
		for _, by := range []reinsv1.UsageDimension{reinsv1.UsageDimension_USAGE_DIMENSION_TENANT, reinsv1.UsageDimension_USAGE_DIMENSION_SESSION, reinsv1.UsageDimension_USAGE_DIMENSION_REQUEST} {
			answers[fmt.Sprint("ReportUsage ", tenant, " ", by)] = harness.Call(t, c.Admin.ReportUsage,
				&reinsv1.ReportUsageRequest{Tenant: tenant, GroupBy: []reinsv1.UsageDimension{by}, PageSize: 500})
		}
	}
	answers["ListSessions by label"] = harness.Call(t, srv.Sessions.ListSessions,
		&reinsv1.ListSessionsRequest{Filter: &reinsv1.SessionFilter{Labels: map[string]string{"name": "crew"}}})
	answers["ListWorkspaces"] = harness.Call(t, acme.Workspaces.ListWorkspaces, &reinsv1.ListWorkspacesRequest{})
	answers["GetDiff"] = harness.Call(t, acme.Workspaces.GetDiff, &reinsv1.GetDiffRequest{WorkspaceId: f.Clone})

	f.eachSession(srv, func(c *harness.Client, name, id string) {
		answers["GetSession "+name] = harness.Call(t, c.Sessions.GetSession, &reinsv1.GetSessionRequest{SessionId: id})
		answers["GetUsage "+name] = harness.Call(t, c.Sessions.GetUsage, &reinsv1.GetUsageRequest{SessionId: id})
		answers["ListEvents "+name] = &reinsv1.ListEventsResponse{Events: c.Session(id).History()}
	})
	return answers
}

// facts is apart from read, because GetFacts may add to the log: to the host,
// files that were unpacked have changed.
func (f *fixture) facts(srv *harness.Server) map[string]proto.Message {
	answers := map[string]proto.Message{}
	f.eachSession(srv, func(c *harness.Client, name, id string) {
		answers["GetFacts "+name] = harness.Call(f.t, c.Sessions.GetFacts, &reinsv1.GetFactsRequest{SessionId: id})
	})
	return answers
}

func (f *fixture) eachSession(srv *harness.Server, visit func(c *harness.Client, name, id string)) {
	visit(srv.Dial(fixtureAdminKey), "clone", f.CloneSession)
	for name, id := range f.Sessions {
		visit(srv.Client, name, id)
	}
}

func (f *fixture) record(answers map[string]proto.Message) map[string]json.RawMessage {
	recorded := map[string]json.RawMessage{}
	for name, answer := range answers {
		recorded[name] = everyField(f.t, answer)
	}
	return recorded
}

// everyField encodes the fields that are empty too, so that one which has
// gained a value can be told from one that a later version has added.
func everyField(t *testing.T, m proto.Message) json.RawMessage {
	text, err := protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(m)
	harness.Must(t, err)
	return text
}

// goOn sends a session one more message, and returns the history that the model got before it.
func (f *fixture) goOn(srv *harness.Server, name string) (history []string) {
	f.Model.Enqueue(pt.Say("Going on."))
	srv.Session(f.Sessions[name]).Skip().Send("Go on.").WantOutcome(f.t, reinsv1.Outcome_OUTCOME_COMPLETED)
	messages := f.Model.Last().Messages
	for _, m := range messages[:len(messages)-1] {
		text := m.CallID + m.Text
		for _, call := range m.Calls {
			text += call.ID + call.Name + call.Args
		}
		history = append(history, text)
	}
	return history
}

// The requests that a fixture has seen, and that a client may repeat.

func (f *fixture) createRequest() *reinsv1.CreateSessionRequest {
	return &reinsv1.CreateSessionRequest{RequestId: "create-1", Session: &reinsv1.SessionOptions{Workspace: f.Workspace.Path}}
}

func (f *fixture) inputRequest() *reinsv1.SendInputRequest {
	return &reinsv1.SendInputRequest{RequestId: "input-1", SessionId: f.Sessions["requests"], Text: "Say one."}
}

// repeatableRun makes a Run with a request id, and returns its result.
func (f *fixture) repeatableRun(srv *harness.Server) *reinsv1.Result {
	stream := harness.Call(f.t, srv.Sessions.Run, &reinsv1.RunRequest{RequestId: "run-1", SessionId: f.Sessions["requests"], Prompt: "Say two."})
	return harness.ToResult(f.t, stream).Result()
}
