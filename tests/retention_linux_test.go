package tests

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"image"
	"image/png"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// canaryPlaces names the files under a folder that have a text in their name or content, and the git repositories that have it in an object.
func canaryPlaces(dir, canary string) (places []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		switch {
		case err != nil:
			return nil // It has just been deleted.
		case entry.Type().IsRegular():
			content, _ = os.ReadFile(path)
		case entry.Name() == "objects":
			content, _ = exec.Command("git", "--git-dir", filepath.Dir(path), "cat-file", "--batch-all-objects", "--batch").Output()
		}
		if bytes.Contains(content, []byte(canary)) || strings.Contains(entry.Name(), canary) {
			places = append(places, path[len(dir):])
		}
		return nil
	})
	return places
}

// plantCanary has a session put a new canary wherever a session can. Its workspace has it in the file left.txt.
func plantCanary(t *testing.T, c *harness.Client, s *harness.Session) (canary string) {
	canary = "canary" + rand.Text()
	var picture bytes.Buffer
	harness.Must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 40, 40))))
	script := `$ echo C | tee gone.txt C.txt ~/home.txt ~/.cache/cached.txt /tmp/tmp.txt; yes C | head -20000`
	harness.ToResult(t, harness.Call(t, c.Sessions.Run, &reinsv1.RunRequest{
		RequestId: canary, SessionId: s.ID, Prompt: strings.ReplaceAll(script, "C", canary),
		Attachments: []*reinsv1.Attachment{{Name: "a.png", Data: append(picture.Bytes(), canary...)}, {Name: "a.txt", Data: []byte(canary)}},
	})).WantCalls(t, harness.OK)
	s.Skip().Send("$ mv gone.txt left.txt; rm canary*.txt").WantCalls(t, harness.OK)
	harness.Call(t, c.Sessions.SetProhibitions, &reinsv1.SetProhibitionsRequest{SessionId: s.ID, Prohibitions: &reinsv1.Prohibitions{Commands: []string{"curl"}}})
	s.Skip().Send("$ curl --version "+canary).WantCalls(t, harness.Denied)
	harness.ToResult(t, harness.Call(t, c.Sessions.RunCommand, &reinsv1.RunCommandRequest{
		SessionId: s.ID, Command: "yes " + canary + " | head -20000", Options: &reinsv1.CommandOptions{Background: true},
	}))
	harness.Call(t, c.Sessions.UpdateSession, &reinsv1.UpdateSessionRequest{SessionId: s.ID, Title: &canary, Labels: map[string]string{canary: canary}})
	s.Skip().SetGoal("Find "+canary, &reinsv1.GoalBudgets{MaxRounds: new(uint32(1))})
	s.Settle()
	return canary
}

func wantCanaryEverywhere(t *testing.T, env *harness.Env, canary string) {
	t.Helper()
	harness.Contains(t, strings.Join(canaryPlaces(env.DataDir.Path, canary), "\n")+"\n", "/reins.db", "/home.txt", "/cached.txt", "/tmp.txt", "/left.txt", ".log\n", "/objects\n", "/output/")
}

func TestADeletedSessionIsNowhereInTheDataFolder(t *testing.T) {
	t.Parallel()
	env, srv := ownersServer(t, "")
	ann := adminKey(t, srv, "ann", ownersMember)
	remove := func(s *harness.Session) {
		harness.Call(t, ann.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: s.ID})
	}
	wantNowhere := func(canary string) {
		t.Helper()
		// A busy machine can make the erasure outlast the delete's wait for it.
		testkit.Eventually(t, "the database's files to be erased", func() bool {
			places := canaryPlaces(env.DataDir.Path, canary)
			if slices.ContainsFunc(places, func(place string) bool { return !strings.HasPrefix(place, "/reins.db") }) {
				t.Fatalf("the canary is in %v", places)
			}
			return len(places) == 0
		})
	}

	// Another session keeps the workspace and its history.
	neighbour := adminSession(ann)
	neighbour.Send("$ echo kept > kept.txt").WantCalls(t, harness.OK)
	workspace := neighbour.Get().GetSummary().GetWorkspace()
	s := ann.NewSession(&reinsv1.SessionOptions{Workspace: workspace})
	canary := plantCanary(t, ann, s)
	wantCanaryEverywhere(t, env, canary)
	_, err := ann.Sessions.ForkSession(harness.Context(t), &reinsv1.ForkSessionRequest{SessionId: s.ID, Private: true})
	harness.WantReason(t, err, "WORKSPACE_UNAVAILABLE") // A fork that is refused keeps nothing either.
	_, err = harness.Call(t, ann.Sessions.Run, &reinsv1.RunRequest{
		Session: &reinsv1.SessionOptions{Workspace: workspace, Private: true, Controls: s.Get().GetControls()}, Prompt: "$ touch new.txt",
	}).Recv()
	harness.WantReason(t, err, "WORKSPACE_UNAVAILABLE") // Nor does a new session.
	harness.ToResult(t, harness.Call(t, ann.Sessions.RunCommand, &reinsv1.RunCommandRequest{SessionId: s.ID, Command: "sleep 0.1"}))
	harness.Must(t, os.Remove(filepath.Join(s.Get().GetWorkspacePath(), "left.txt")))
	remove(s)
	wantNowhere(canary)
	harness.Contains(t, harness.Call(t, ann.Sessions.GetTurnDiff, &reinsv1.GetTurnDiffRequest{SessionId: neighbour.ID}).GetPatch(), "+kept")

	// A fork outlives its parent whole, and takes the rest with it.
	s = ann.NewSession(&reinsv1.SessionOptions{Workspace: workspace})
	canary = plantCanary(t, ann, s)
	fork := ann.Session(harness.Call(t, ann.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: s.ID}).GetSession().GetId())
	log := fork.History()
	remove(s)
	srv.Restart()
	if now := fork.History(); now.String() != log.String() {
		t.Errorf("the fork's log is now:\n%s", now)
	}
	for i := range 2 {
		part := harness.All(log, (*reinsv1.Event).GetTurnStarted)[0].GetInput().GetParts()[i]
		harness.Contains(t, string(harness.Call(t, ann.Sessions.GetPart, &reinsv1.GetPartRequest{SessionId: fork.ID, Hash: part.GetHash()}).GetData()), canary)
	}
	harness.Contains(t, harness.Call(t, ann.Sessions.GetTurnDiff, &reinsv1.GetTurnDiffRequest{SessionId: fork.ID, Turn: 1}).GetPatch(), "+"+canary)
	harness.Call(t, ann.Sessions.RestoreFiles, &reinsv1.RestoreFilesRequest{SessionId: fork.ID, Turn: 1})
	remove(fork)
	wantNowhere(canary)

	// In mid-command, and as the workspace's last session.
	canary = "canary" + rand.Text()
	neighbour.Start("$ echo " + canary + " | tee last.txt ~/home.txt; while sleep 0.01; do echo " + canary + " | tee -a last.txt /tmp/t; done")
	testkit.Eventually(t, "the command to write", func() bool { return strings.Contains(fmt.Sprint(canaryPlaces(env.DataDir.Path, canary)), "/tmp/t") })
	remove(neighbour)
	harness.Call(t, ann.Workspaces.DeleteWorkspace, &reinsv1.DeleteWorkspaceRequest{WorkspaceId: workspace})
	wantNowhere(canary)
}

func TestRetentionDeletesWhatIsOldAndNothingInUse(t *testing.T) {
	t.Parallel()
	const ages = `retention = { sessions = "1s", workspaces = "1s", audit = "1s", usage = "1s" }`
	const tenants = "\n[tenants.keeps]\nretention = { sessions = \"0s\", audit = \"0s\" }\n[tenants.capped]\nretention.workspaces = \"0s\"\nquotas = { tokens = 100, period = \"monthly\" }"
	env, srv := ownersServer(t, tenants)
	ann, keeper, capped := adminKey(t, srv, "ann", ownersAdmin), srv.As("keeps", ownersAdmin), srv.As("capped", ownersAdmin)
	canary := plantCanary(t, ann, adminSession(ann))
	wantCanaryEverywhere(t, env, canary)
	env.Workspace.Write("mine.txt", "mine")
	srv.NewSession(nil).Send("$ echo yours > yours.txt").WantCalls(t, harness.OK)
	kept := adminSession(keeper)
	adminSession(capped).Send("Spend it.")

	running, serving, waiting, watched := adminSession(ann), adminSession(ann), adminSession(ann), adminSession(ann)
	running.Start("$ until [ -e go ]; do sleep 0.05; done")
	harness.ToResult(t, harness.Call(t, ann.Sessions.RunCommand, &reinsv1.RunCommandRequest{SessionId: serving.ID, Command: "sleep 600", Options: &reinsv1.CommandOptions{Background: true}}))
	running.Until(harness.Is((*reinsv1.Event).GetToolStarted))
	env.Model.Enqueue(pt.Use("ask_user", pt.Args{"question": "Which?"}))
	waiting.Send("Choose.")
	_, err := harness.Call(t, ann.Sessions.WatchSession, &reinsv1.WatchSessionRequest{SessionId: watched.ID}).Recv()
	harness.Must(t, err)
	// It is the youngest, so that its going shows that the others have been passed over.
	last := adminSession(ann).Get().GetSummary()

	env.Config = ages + env.Config
	srv.Reload()
	sessions := func(c *harness.Client) []string {
		return slices.Sorted(slices.Values(summaryIDs(harness.Call(t, c.Sessions.ListSessions, &reinsv1.ListSessionsRequest{}).GetSessions())))
	}
	records := func(c *harness.Client) (audit, usage int) {
		each := &reinsv1.ReportUsageRequest{GroupBy: []reinsv1.UsageDimension{reinsv1.UsageDimension_USAGE_DIMENSION_REQUEST}}
		return len(harness.Call(t, c.Admin.ListAuditRecords, &reinsv1.ListAuditRecordsRequest{}).GetRecords()), len(harness.Call(t, c.Admin.ReportUsage, each).GetRows())
	}
	testkit.Eventually(t, "the old data to go", func() bool {
		audit, usage := records(ann)
		_, spent := records(capped)
		_, err := ann.Workspaces.GetWorkspace(harness.Context(t), &reinsv1.GetWorkspaceRequest{WorkspaceId: last.GetWorkspace()})
		return err != nil && audit+usage+spent+len(sessions(srv.Client)) == 0 && len(canaryPlaces(env.DataDir.Path, canary)) == 0
	})

	if got, want := sessions(ann), slices.Sorted(slices.Values([]string{running.ID, serving.ID, waiting.ID, watched.ID})); !slices.Equal(got, want) {
		t.Fatalf("the sessions are %v, want %v", got, want)
	}
	if audit, _ := records(keeper); audit == 0 || !slices.Equal(sessions(keeper), []string{kept.ID}) {
		t.Errorf("the tenant that keeps its data has %d audit records and the sessions %v", audit, sessions(keeper))
	}
	harness.Call(t, keeper.Workspaces.ListFiles, &reinsv1.ListFilesRequest{WorkspaceId: kept.Get().GetSummary().GetWorkspace()})
	if files := env.Workspace.Read("mine.txt") + env.Workspace.Read("yours.txt"); files != "mineyours\n" {
		t.Errorf("the user's folder has %q", files)
	}
	_, err = harness.Call(t, capped.Sessions.Run, &reinsv1.RunRequest{Session: &reinsv1.SessionOptions{Workspace: capped.NewWorkspace()}, Prompt: "More."}).Recv()
	harness.WantReason(t, err, "QUOTA_EXCEEDED")

	// What was in use is whole, and goes when it no longer is.
	ending := harness.Call(t, ann.Sessions.WatchSession, &reinsv1.WatchSessionRequest{SessionId: running.ID, UntilSettled: true})
	_, err = ending.Recv()
	harness.Must(t, err)
	harness.Call(t, ann.Workspaces.WriteFile, &reinsv1.WriteFileRequest{WorkspaceId: running.Get().GetSummary().GetWorkspace(), Path: "go"})
	harness.ToResult(t, ending).WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
	harness.Call(t, ann.Sessions.StopSession, &reinsv1.StopSessionRequest{SessionId: serving.ID})
	testkit.Eventually(t, "those two to go", func() bool { return len(sessions(ann)) == 2 })
}

func TestReplicasExpireEachSessionOnceOnPostgreSQL(t *testing.T) {
	t.Parallel()
	database := pgtest.Start(t).Database(t)
	env := ownersEnv(t, fmt.Sprintf("storage.postgres_url = %q", database))
	cluster := env.Cluster(harness.Replicas{Session: 2})
	ann := adminKey(t, cluster.Session[0], "ann", ownersAdmin)
	canary, want := plantCanary(t, ann, ownersPrivate(ann)), 1
	for ; want < 12; want++ {
		adminSession(cluster.Session[want%2].Dial(ann.Key))
	}
	inDatabase := func() bool {
		dump := pgtest.Dump(t, database)
		return strings.Contains(dump, canary) || strings.Contains(dump, fmt.Sprintf("%x", canary))
	}
	if !inDatabase() {
		t.Fatal("the dump does not show the canary")
	}
	// The sessions of one replica have no owner any more, so both look at them.
	cluster.Session[1].Restart()
	env.Config += `retention = { sessions = "500ms", workspaces = "500ms" }`
	for _, replica := range cluster.Session {
		replica.Reload()
	}
	testkit.Eventually(t, "all to expire", func() bool {
		return len(harness.Call(t, ann.Workspaces.ListWorkspaces, &reinsv1.ListWorkspacesRequest{}).GetWorkspaces()) == 0 &&
			len(canaryPlaces(env.DataDir.Path, canary)) == 0
	})
	var deletions int
	for _, record := range harness.Call(t, ann.Admin.ListAuditRecords, &reinsv1.ListAuditRecordsRequest{Kind: reinsv1.AuditKind_AUDIT_KIND_SESSION}).GetRecords() {
		if record.GetActor() == "reins:retention" && record.GetAction() == "deleted" {
			deletions++
		}
	}
	if deletions != want || inDatabase() {
		t.Errorf("%d deletions of %d sessions are on record; the database has the canary: %t", deletions, want, inDatabase())
	}
	for _, dir := range cluster.NATS {
		if places := canaryPlaces(dir.Dir(), canary); len(places) > 0 {
			t.Errorf("NATS has it in %v", places)
		}
	}
}
