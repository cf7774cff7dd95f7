package tests

import (
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// slowCommand stops in the middle of a character until the file "go" is there.
var slowCommand = `rm -f go; printf 'first \xc3'; ` + awaitFile("go") + `; printf '\xa9 \xff\n'; echo last >&2`

const slowOutput = "first é \uFFFD\nlast\n"

// wantLive lets slowCommand go on once its first words have come, so it returns only if they come while it runs.
func wantLive[R interface{ GetEvent() *reinsv1.Event }](t *testing.T, env *harness.Env, stream interface{ Recv() (R, error) }, err error) {
	t.Helper()
	harness.Must(t, err)
	var text, call string
	var last bool
	for {
		resp, err := stream.Recv()
		harness.Must(t, err)
		switch e := resp.GetEvent(); {
		case e.GetToolStarted() != nil:
			call = e.GetToolStarted().GetCall().GetId()
		case e.GetCommandOutput() != nil:
			if text, last = text+e.GetCommandOutput().GetText(), e.GetCommandOutput().GetLast(); e.GetSeq() != 0 || e.GetCommandOutput().GetCallId() != call {
				t.Errorf("a piece of call %s is %v", call, e)
			}
			env.Workspace.Write("go", "")
		case e.GetToolFinished() != nil:
			if stored := e.GetToolFinished().GetResult().GetOutput(); text != slowOutput || !last || stored != text+"[exit code 0]" {
				t.Errorf("streamed %q (to its end: %t), and stored %q", text, last, stored)
			}
		case e.GetResult() != nil:
			return
		}
	}
}

func modelRunsSlowCommand(r *pt.Request) pt.Reply {
	if r.Step() == 0 {
		return pt.Run(slowCommand)
	}
	return pt.Say("Done.")
}

func TestACommandsOutputIsStreamedWhileItRunsToThoseWhoAsk(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*harness.Env) (owner, other *harness.Client){
		"together": func(env *harness.Env) (_, _ *harness.Client) { srv := env.Serve(); return srv.Client, srv.Client },
		"apart": func(env *harness.Env) (_, _ *harness.Client) {
			c := env.Cluster(harness.Replicas{Session: 2, Dispatch: 2})
			return c.Session[0].Client, c.Session[1].Client
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.NewFunc(t, "", modelRunsSlowCommand)
			owner, other := start(env)
			s, ctx := owner.NewSession(nil), harness.Context(t)

			run, err := other.Sessions.Run(ctx, &reinsv1.RunRequest{SessionId: s.ID, Prompt: "go", CommandOutput: true})
			wantLive(t, env, run, err)
			own, err := other.Sessions.RunCommand(ctx, &reinsv1.RunCommandRequest{SessionId: s.ID, Command: slowCommand, CommandOutput: true})
			wantLive(t, env, own, err)

			cursor := s.Get().GetCursor()
			s.Start("again")
			plain, err := other.Sessions.WatchSession(ctx, &reinsv1.WatchSessionRequest{SessionId: s.ID, Cursor: cursor, Deltas: true, UntilSettled: true})
			harness.Must(t, err)
			watch, err := other.Sessions.WatchSession(ctx, &reinsv1.WatchSessionRequest{SessionId: s.ID, Cursor: cursor, CommandOutput: true, UntilSettled: true})
			wantLive(t, env, watch, err)
			if pieces := harness.All(append(harness.ToResult(t, plain), s.History()...), (*reinsv1.Event).GetCommandOutput); len(pieces) > 0 {
				t.Errorf("these were stored, or sent to a watcher that did not ask: %v", pieces)
			}
		})
	}
}

func TestAWatcherThatReadsNothingHoldsUpNoCommandAndIsNotCutOff(t *testing.T) {
	t.Parallel()
	const size = 30 << 20
	env := harness.New(t, "", pt.Run("for i in $(seq 60); do yes | head -c 524288; sleep 0.03; done"), pt.Say("Done."))
	srv := env.Serve()
	s := srv.NewSession(nil)
	stuck, err := srv.Dial(env.LocalKey()).Sessions.Run(harness.Context(t), &reinsv1.RunRequest{SessionId: s.ID, Prompt: "go", CommandOutput: true})
	harness.Must(t, err)
	s.Until(harness.Is((*reinsv1.Event).GetTurnEnded)).WantCalls(t, harness.OK)
	events, got := harness.ToResult(t, stuck), 0
	for _, piece := range harness.All(events, (*reinsv1.Event).GetCommandOutput) {
		got += len(piece.GetText())
	}
	if events.WantCalls(t, harness.OK); got == 0 || got >= size {
		t.Errorf("the watcher got %d of %d bytes", got, size)
	}
}

func TestLiveOutputShowsNoMoreThanTheResult(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[secrets.TOKEN]\nfrom_env = \"REAL_TOKEN\"\nhosts = [\"api.example\"]\n")
	env.Vars = append(env.Vars, "REAL_TOKEN=the-real-value-of-it")
	env.Workspace.Fill(map[string]string{"open.txt": "open words\n", "closed.txt": "closed words\n"})
	events := harness.ToResult(t, startOwnCommand(t, env.Serve().Client, &reinsv1.RunCommandRequest{
		Session: &reinsv1.SessionOptions{Workspace: env.Workspace.Path, Controls: &reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Paths: []string{"closed.txt"}}}},
		Command: "env; cat *.txt", CommandOutput: true,
	}))
	var live string
	for _, piece := range harness.All(events, (*reinsv1.Event).GetCommandOutput) {
		live += piece.GetText()
	}
	harness.Contains(t, live, "TOKEN=", "open words")
	if !strings.HasPrefix(events.Result().GetCommandResult().GetOutput(), live) || strings.Contains(live, "the-real-value") || strings.Contains(live, "closed words") {
		t.Errorf("streamed %q", live)
	}
}
