package tests

import (
	"os"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestAClientFindsAndReadsOnlyTheFilesThatItsSessionMay(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	large := strings.Repeat("0123456789", 300_000)
	env.Workspace.Fill(map[string]string{".gitignore": "out/\n", "out/key.o": "built", "src/my key.go": large, "secret/key.txt": "hidden"})
	env.Home.Write("key", "outside")
	harness.Must(t, os.Symlink("secret/key.txt", env.Workspace.Join("inner")))
	harness.Must(t, os.Symlink(env.Home.Join("key"), env.Workspace.Join("outer")))
	env.Workspace.Commit()
	env.Workspace.Git("checkout", "-b", "topic")
	srv := env.Serve()
	open := srv.NewSession(nil)
	closed := srv.NewSession(&reinsv1.SessionOptions{Controls: &reinsv1.Controls{PlanGateClosed: true, Prohibitions: &reinsv1.Prohibitions{Paths: []string{"secret/**"}}}})
	read := func(s *harness.Session, path string, offset uint64) (*reinsv1.FetchSessionFileResponse, error) {
		return srv.Sessions.FetchSessionFile(harness.Context(t), &reinsv1.FetchSessionFileRequest{SessionId: s.ID, Path: path, Offset: offset})
	}

	for s, want := range map[*harness.Session]string{open: "secret/key.txt|src/my key.go", closed: "src/my key.go"} {
		if got := strings.Join(harness.Call(t, srv.Sessions.FindFiles, &reinsv1.FindFilesRequest{SessionId: s.ID, Query: "KEY"}).GetPaths(), "|"); got != want {
			t.Errorf("found %q, want %q", got, want)
		}
	}
	for _, path := range []string{"secret/key.txt", "inner"} {
		if file, err := read(open, path, 0); string(file.GetData()) != "hidden" {
			t.Errorf("with no prohibition, %s holds %q: %v", path, file.GetData(), err)
		}
	}
	for path, reason := range map[string]string{
		"secret/key.txt": "FORBIDDEN", "inner": "FORBIDDEN", "outer": "FORBIDDEN", "../home/key": "INVALID_ARGUMENT", "src": "NOT_FOUND", "nothing": "NOT_FOUND",
	} {
		_, err := read(closed, path, 0)
		harness.WantReason(t, err, reason, path)
	}
	first, err := read(closed, "src/my key.go", 0)
	harness.Must(t, err)
	rest, err := read(closed, "src/my key.go", first.GetNextOffset())
	if err != nil || string(first.GetData())+string(rest.GetData()) != large || rest.GetNextOffset() != 0 {
		t.Errorf("two pages of %d and %d bytes are not the file: %v", len(first.GetData()), len(rest.GetData()), err)
	}
	if got := harness.Call(t, srv.Sessions.GetBranch, &reinsv1.GetBranchRequest{SessionId: closed.ID}).GetBranch(); got != "topic" {
		t.Errorf("the branch is %q", got)
	}
}

func TestAClientListsReadsAndStopsOneJobAndTheModelIsTold(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", cliBackground("sleep 600"), cliBackground("echo two; sleep 601"),
		providertest.Use("job", providertest.Args{"id": 2, "until": "two"}), providertest.Say("Started."), providertest.Say("Noted."))
	srv := env.Serve()
	s := srv.NewSession(nil)
	s.Send("Start them")
	stop := &reinsv1.StopJobRequest{RequestId: "once", SessionId: s.ID, JobId: 2}

	harness.Call(t, srv.Sessions.StopJob, stop)
	harness.Call(t, srv.Sessions.StopJob, stop)

	jobs := harness.Call(t, srv.Sessions.ListJobs, &reinsv1.ListJobsRequest{SessionId: s.ID}).GetJobs()
	if len(jobs) != 2 || jobs[0].GetEnding() != "" || !strings.HasPrefix(jobs[1].GetEnding(), "stopped") {
		t.Fatalf("want the first to run and the second stopped, got %v", jobs)
	}
	if got := harness.Call(t, srv.Sessions.ReadCommandOutput, &reinsv1.ReadCommandOutputRequest{SessionId: s.ID, CallId: jobs[1].GetCallId()}).GetText(); got != "two\n" {
		t.Errorf("the job printed %q", got)
	}
	if notices := harness.All(s.Send("Go on"), (*reinsv1.Event).GetNotice); len(notices) != 1 || !env.Model.Last().Contains("[Host: job 2") {
		t.Errorf("want one notice, and the model told; got %v", notices)
	}
	_, err := srv.Sessions.StopJob(harness.Context(t), &reinsv1.StopJobRequest{SessionId: s.ID, JobId: 9})
	harness.WantReason(t, err, "NOT_FOUND", "no job 9")
}
