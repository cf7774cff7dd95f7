package tests

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/internal/pgtest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

var upgradeWrite = flag.String("upgrade.write", "", "a folder of testdata, such as format2, for TestUpgrade to fill from $REINS_BIN first")

const fixtureSettings = `[orchestration]
[tenants.acme]
network.allow_private = ["127.0.0.1"]
[tenants.crashed]
`

// writeFixture has the binary under test fill a machine, and packs that.
func writeFixture(t *testing.T, format, database string) {
	f := newFixture(t, format, database)
	f.manifest = manifest{Settings: fixtureSettings, Sessions: map[string]string{}, Histories: map[string][]string{}}
	f.Config = f.Settings
	f.Vars = append(f.Vars, "PATH=/usr/bin:/bin")
	for name, key := range map[string]string{"local.key": fixtureLocalKey, "policy.key": fixturePolicyKey} {
		harness.Must(t, os.WriteFile(f.DataDir.Join(name), []byte(key+"\n"), 0o600))
	}
	f.Workspace.Fill(harness.MakeProject().Files)

	srv := f.Serve()
	f.writeKeys(srv)
	f.writeConversations(srv)
	f.writeGrants(srv)
	f.writeClone(srv)
	f.writeWaitingTurns(srv)
	f.writeGoals(srv)
	srv.Stop()

	srv.Start()
	crashed := srv.Dial(fixtureCrashedKey)
	s := crashed.NewSession(&reinsv1.SessionOptions{Workspace: crashed.NewWorkspace()})
	f.hangInARound(s)
	f.Crashed = s.ID
	for _, event := range s.History() {
		f.CrashedEvents = append(f.CrashedEvents, everyField(t, event))
	}
	srv.Kill()

	if f.postgres != "" {
		// The killed server's lease is over, whatever the clock says where the fixture is read.
		f.edit(`UPDATE replicas SET expires_at = '2000-01-01'`)
		f.top.Write("postgres.sql", pgtest.Dump(t, f.postgres))
	}
	f.pack(func() {
		srv.Start()
		defer srv.Stop()
		f.Answers = f.record(f.read(srv))
		f.Facts = f.record(f.facts(srv))
		for _, name := range []string{"long", "compacted", "fork", "failed", "steered"} {
			f.Histories[name] = f.goOn(srv, name)
		}
	})
}

// pack archives the machine as it is, with the manifest as complete leaves it.
func (f *fixture) pack(complete func()) {
	plain := harness.TempDir(f.t).Join("fixture.tar")
	anonymous := []string{"--owner=0", "--group=0", "--numeric-owner"}
	f.tar(append(anonymous, "-cf", plain, "--exclude=./home/.config", ".")...)
	complete()
	text, err := json.MarshalIndent(f.manifest, "", " ")
	harness.Must(f.t, err)
	f.top.Write("manifest.json", string(text))
	f.tar(append(anonymous, "-rf", plain, "./manifest.json")...)
	harness.Must(f.t, os.MkdirAll(filepath.Dir(f.archive), 0o755))
	harness.Must(f.t, os.WriteFile(f.archive, []byte(harness.Run(f.t, exec.Command("gzip", "-9nc", plain)).Want(0).Stdout), 0o644))
}

func (f *fixture) edit(statement string) {
	if f.postgres != "" {
		pgtest.Exec(f.t, f.postgres, statement)
	} else {
		storageEdit(f.t, f.Env, statement)
	}
}

// session creates one of the local user's sessions, and queues the model's replies.
func (f *fixture) session(srv *harness.Server, name string, controls *reinsv1.Controls, replies ...pt.Reply) *harness.Session {
	s := srv.NewSession(&reinsv1.SessionOptions{Controls: controls, Labels: map[string]string{"name": name}})
	f.Sessions[name] = s.ID
	f.Model.Enqueue(replies...)
	return s
}

// writeKeys issues keys, and swaps their random secrets for ones that nobody can take for real.
func (f *fixture) writeKeys(srv *harness.Server) {
	issue := func(tenant, name string, role reinsv1.Role, secret string) string {
		key := harness.Call(f.t, srv.Admin.CreateKey, &reinsv1.CreateKeyRequest{Tenant: tenant, Name: name, Role: role}).GetKey()
		blob := `x'%x'`
		if f.postgres != "" {
			blob = `'\x%x'`
		}
		f.edit(fmt.Sprintf(`UPDATE api_keys SET hash = `+blob+` WHERE id = '%s'`, sha256.Sum256([]byte(secret)), key.GetId()))
		harness.Call(f.t, srv.Dial(secret).Sessions.ListSessions, &reinsv1.ListSessionsRequest{})
		return key.GetId()
	}
	issue("acme", "admin", reinsv1.Role_ROLE_ADMIN, fixtureAdminKey)
	issue("acme", "viewer", reinsv1.Role_ROLE_VIEWER, fixtureViewerKey)
	issue("crashed", "member", reinsv1.Role_ROLE_MEMBER, fixtureCrashedKey)
	revoked := issue("acme", "revoked", reinsv1.Role_ROLE_MEMBER, fixtureRevokedKey)
	harness.Call(f.t, srv.Admin.RevokeKey, &reinsv1.RevokeKeyRequest{Tenant: "acme", KeyId: revoked})
}

func (f *fixture) writeConversations(srv *harness.Server) {
	t, project := f.t, harness.MakeProject()
	talk := func(s *harness.Session, from, to int) {
		for n := from; n <= to; n++ {
			f.Model.Enqueue(pt.Say(fmt.Sprintf("Noted fact %d.", n)))
			s.Send(fmt.Sprintf("Remember fact %d.", n)).WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
		}
	}
	long := f.session(srv, "long", nil, project.Repair()...)
	long.Send("Fix the test.").WantCalls(t, harness.Failed, harness.OK, harness.OK, harness.OK)
	talk(long, 1, 30)
	// A snapshot is taken when the log has grown well beyond the conversation.
	for range 360 {
		long.SetMode(reinsv1.Mode_MODE_CHAT)
		long.SetMode(reinsv1.Mode_MODE_DEV)
	}
	talk(long, 31, 35)
	if f.postgres != "" {
		f.edit(`SELECT must(EXISTS (SELECT 1 FROM snapshots))`)
	} else {
		f.edit(`UPDATE snapshots SET seq = seq`) // This fails if there is none.
	}

	compacted := f.session(srv, "compacted", nil, pt.Calls(oneStepPlan("in_progress")), pt.Say("Planned."))
	compacted.Send("Make a plan.")
	talk(compacted, 1, 3)
	f.Model.Enqueue(pt.Say("The user gave three facts."))
	harness.Call(t, srv.Sessions.Compact, &reinsv1.CompactRequest{SessionId: compacted.ID})
	compacted.Until(harness.Is((*reinsv1.Event).GetCompacted))
	compacted.Settle()
	talk(compacted, 4, 5)

	fork := harness.Call(t, srv.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: compacted.ID}).GetSession()
	f.Sessions["fork"] = fork.GetId()
	talk(srv.Session(fork.GetId()).Skip(), 6, 6)

	f.session(srv, "failed", nil, pt.Run("echo before the failure"), pt.Fail(401, "the key is wrong")).
		Send("Try.").WantOutcome(t, reinsv1.Outcome_OUTCOME_FAILED)

	held, release := pt.Run("echo first"), make(chan struct{})
	held.Hold = release
	steered, requests := f.session(srv, "steered", nil, held, pt.Say("Steered.")), f.Model.Count()
	steered.Start("Start.")
	f.Model.Wait(requests + 1)
	harness.Call(t, srv.Sessions.SteerTurn, &reinsv1.SteerTurnRequest{SessionId: steered.ID, Text: "Turn left."})
	close(release)
	steered.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)

	f.Sessions["requests"] = harness.Call(t, srv.Sessions.CreateSession, f.createRequest()).GetSession().GetId()
	f.Model.Enqueue(pt.Say("One."), pt.Say("Two."))
	harness.Call(t, srv.Sessions.SendInput, f.inputRequest())
	srv.Session(f.Sessions["requests"]).Settle()
	f.repeatableRun(srv)
}

func (f *fixture) writeGrants(srv *harness.Server) {
	grant := func(name string) *harness.Session {
		dir := f.top.Sub(name)
		s := f.session(srv, name, nil, pt.Calls(askToWrite(dir.Path), writeTo(dir.Join("before"))), pt.Say("Written."))
		s.Send("Write outside.").WantOutcome(f.t, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN)
		s.Answer(permitForSession).WantCalls(f.t, harness.OK, harness.OK)
		return s
	}
	grant("granted")
	cleared := grant("cleared")
	cleared.SetPermission(readOnlyLevel)
	cleared.SetPermission(workspaceWriteLevel)
}

func (f *fixture) writeClone(srv *harness.Server) {
	t, project, acme := f.t, harness.MakeProject(), srv.Dial(fixtureAdminKey)
	origin := gittest.Start(t, project.Files)
	origin.Git("bundle", "create", f.top.Join("origin.bundle"), "trunk")
	f.Clone = harness.Call(t, acme.Workspaces.CreateWorkspace, &reinsv1.CreateWorkspaceRequest{
		Source: &reinsv1.CreateWorkspaceRequest_Git{Git: &reinsv1.GitSource{Url: origin.URL, Credential: &reinsv1.GitCredential{Token: gittest.Token}}},
	}).GetWorkspace().GetId()
	s := acme.NewSession(&reinsv1.SessionOptions{Workspace: f.Clone})
	f.CloneSession = s.ID
	f.Model.Enqueue(project.Repair()...)
	s.Send("Fix the test.").WantCalls(t, harness.Failed, harness.OK, harness.OK, harness.OK)
	// This leaves the check stale, as unpacking the files would.
	f.Model.Enqueue(pt.Run("echo notes >NOTES"), pt.Say("Noted."))
	s.Send("Take notes.").WantCalls(t, harness.OK)
}

// writeWaitingTurns leaves turns that wait for a human, with calls that have run and calls that have not.
func (f *fixture) writeWaitingTurns(srv *harness.Server) {
	ask := pt.Tool("ask_user", pt.Args{"question": "Which colour?"})
	f.session(srv, "crew", nil,
		pt.Calls(pt.Command("echo root-before >>crew.log"), pt.Tool("crew", pt.Args{"prompt": "Find the colour."}), pt.Command("echo root-after >>crew.log")),
		pt.Calls(pt.Command("echo crew-before >>crew.log"), ask, pt.Command("echo crew-after >>crew.log")),
	).Send("Paint it.").WantOutcome(f.t, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN)

	f.session(srv, "plan", &reinsv1.Controls{Mode: reinsv1.Mode_MODE_DEV, PlanGateClosed: true}, pt.Calls(oneStepPlan("pending")), pt.Say("That is the plan.")).
		Send("Write the file.").WantOutcome(f.t, reinsv1.Outcome_OUTCOME_PLAN_READY)

	asked := f.top.Sub("asked")
	f.session(srv, "permission", nil, pt.Calls(askToWrite(asked.Path), pt.Command("echo once >>"+asked.Join("log")), writeTo(asked.Join("twice")))).
		Send("Write outside.").WantOutcome(f.t, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN)

	// This turn's grant is narrower than its session's controls have since become.
	narrow := f.session(srv, "narrow", &reinsv1.Controls{Permission: readOnlyLevel}, pt.Calls(ask, writeTo("narrow")))
	narrow.Send("Write inside.").WantOutcome(f.t, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN)
	narrow.SetPermission(workspaceWriteLevel)
}

func (f *fixture) writeGoals(srv *harness.Server) {
	complete := f.session(srv, "complete goal", nil, pt.Run("echo 1 >>goal.log"), pt.Say("Halfway."), pt.Use("update_goal", pt.Args{"status": "complete"}), pt.Say("Reached."))
	complete.SetGoal("Count to one.", nil)
	complete.Settle().WantOutcome(f.t, reinsv1.Outcome_OUTCOME_COMPLETED)
	f.hangInARound(f.session(srv, "stopped goal", nil))
}

// hangInARound leaves a Goal armed, with a model request under way.
func (f *fixture) hangInARound(s *harness.Session) {
	requests := f.Model.Count()
	f.Model.Enqueue(pt.Run("echo round >>rounds.log"), pt.Hang())
	s.SetGoal("Keep going.", nil)
	f.Model.Wait(requests + 2)
	if !s.Get().GetGoal().GetArmed() {
		f.t.Fatal("the Goal is not armed")
	}
}
