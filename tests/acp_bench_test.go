package tests

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// skim waits for a response without parsing what precedes it, so that only Reins is timed.
func (e *editor) skim(id int) {
	for line := range e.incoming {
		if strings.HasPrefix(line, `{"jsonrpc":"2.0","id":`+strconv.Itoa(id)+`,"result"`) {
			return
		}
	}
	e.t.Fatal("the agent ended")
}

// stepping is a model that runs a command this many times in each turn.
func stepping(b *testing.B, steps int, command string) *harness.Env {
	return harness.NewFunc(b, "", func(r *pt.Request) pt.Reply {
		if r.Step() == steps {
			return pt.Say("Done.")
		}
		reply := pt.Run(fmt.Sprint(command, " # ", r.Step()))
		reply.Text = "I will run the next command."
		return reply
	})
}

func BenchmarkACPStep(b *testing.B) {
	const steps = 20
	env := stepping(b, steps, "true")
	srv := env.Serve()
	timed := func(name string, turn func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				turn()
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*steps), "ms/step")
		})
	}
	timed("gRPC", func() {
		request := &reinsv1.RunRequest{Session: &reinsv1.SessionOptions{Workspace: env.Workspace.Path}, Prompt: "Go.", Deltas: true, CommandOutput: true}
		harness.ToResult(b, harness.Call(b, srv.Sessions.Run, request))
	})
	for name, e := range map[string]*editor{"ACP to a server": connectEditor(env, "--server", srv.Addr), "ACP in process": connectEditor(env, "--data-dir", harness.TempDir(b).Path)} {
		timed(name, func() {
			e.session = e.ok("session/new", object{"cwd": env.Workspace.Path, "mcpServers": []object{}}).Result.SessionID
			e.skim(e.send("Go."))
		})
	}
}

func BenchmarkACPReplayOf10000Events(b *testing.B) {
	env := stepping(b, 20, "seq 500")
	srv := env.Serve()
	session := srv.NewSession(nil)
	for session.Get().GetCursor() < 10_000 {
		session.Send("Go.")
		harness.Call(b, srv.Sessions.NewConversation, &reinsv1.NewConversationRequest{SessionId: session.ID})
	}
	b.Run("gRPC", func(b *testing.B) {
		for b.Loop() {
			harness.ToResult(b, harness.Call(b, srv.Sessions.WatchSession, &reinsv1.WatchSessionRequest{SessionId: session.ID, UntilSettled: true}))
		}
	})
	e := connectEditor(env, "--server", srv.Addr)
	b.Run("ACP", func(b *testing.B) {
		for b.Loop() {
			e.skim(e.begin("session/load", object{"sessionId": session.ID, "cwd": env.Workspace.Path, "mcpServers": []object{}}))
		}
	})
}
