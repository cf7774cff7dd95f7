package tests

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func modelAskedToSummarize(r *pt.Request) bool {
	last := r.Messages[len(r.Messages)-1]
	return last.Role == pt.User && strings.Contains(last.Text, "replaced by your summary")
}

func TestLongConversationCompactsAndKeepsControlsPlanAndObjective(t *testing.T) {
	const (
		steps     = 2000
		window    = 8000
		objective = "Read every line of \"big.txt\";\nskip <none> & count them."
	)
	respond := func() func(*pt.Request) pt.Reply {
		var step atomic.Int64
		return func(r *pt.Request) pt.Reply {
			switch {
			case r.Tokens() > window:
				return pt.Fail(400, "the host let the request outgrow its limit")
			case modelAskedToSummarize(r):
				return pt.Say("The user granted full-access, and there is no Goal or plan.")
			case step.Load() >= steps:
				return pt.Say("Done.")
			case !r.Contains(objective) || step.Load() > 0 && !r.Contains("count the lines") && len(r.Messages) == 1:
				return pt.Fail(400, "the objective or the plan is missing from: "+r.Messages[0].Text)
			}
			switch n := step.Add(1); {
			case n == 1:
				return pt.Use("update_plan", `{"plan":[{"step":"count the lines","status":"in_progress"}]}`)
			case n == steps:
				return pt.Calls(modelWrite("late.txt"), pt.Tool("update_goal", pt.Args{"status": "complete"}))
			case n%500 == 0:
				return pt.Say("So far so good.")
			default:
				return pt.Reply{Reasoning: fmt.Sprint("Line ", n), Calls: []pt.Call{pt.Tool("read_file", pt.Args{"path": "big.txt", "offset": n, "limit": 1})}}
			}
		}
	}
	onEachModelAPI(t, respond, func(t *testing.T, env *harness.Env, _ pt.API) {
		env.Backend += fmt.Sprintf("context_window = %d\n", window)
		env.Workspace.Write("big.txt", strings.Repeat("a line of the file\n", steps))
		s := env.Serve().NewSession(&reinsv1.SessionOptions{
			Controls: &reinsv1.Controls{Mode: reinsv1.Mode_MODE_DEV, Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY},
			Settings: &reinsv1.Settings{Persona: "minimal"},
		})
		s.SetGoal(objective, nil)
		events := s.Settle()
		if result := events.Result(); result.GetOutcome() != modelCompleted {
			t.Fatalf("after %d requests: %v", env.Model.Count(), result)
		}

		compactions := len(harness.All(events, (*reinsv1.Event).GetCompacted))
		if breaks := len(modelBreaks(env.Model)); compactions < 10 || compactions > steps/10 || breaks != compactions {
			t.Errorf("%d compactions and %d breaks", compactions, breaks)
		}
		if replies := len(harness.All(s.History(), (*reinsv1.Event).GetModelReplied)); replies < steps {
			t.Errorf("the log keeps %d replies", replies)
		}
		// The last two requests may be a compaction and a reply that follow the Goal's end.
		harness.Contains(t, env.Model.Wait(env.Model.Count() - 2).Messages[0].Text, objective, "count the lines", "read-only", "dev")
		if state := s.Get(); env.Workspace.Has("late.txt") || len(state.GetLedger()) != 1 || state.GetGoal().GetObjective() != objective {
			t.Errorf("the write ran: %v; the session: %v", env.Workspace.Has("late.txt"), state)
		}
	})
}

func TestOverflowIsMetWithCompaction(t *testing.T) {
	// The server holds far less than the backend's context_window claims.
	const realWindow = 12_000
	respond := func() func(*pt.Request) pt.Reply {
		var reads atomic.Int64
		return func(r *pt.Request) pt.Reply {
			switch {
			case r.Tokens() > realWindow:
				return pt.Overflow()
			case modelAskedToSummarize(r):
				return pt.Say("I was reading.")
			case reads.Add(1) > 12:
				return pt.Say("All read.")
			}
			return readFile("page.txt")
		}
	}
	onEachModelAPI(t, respond, func(t *testing.T, env *harness.Env, _ pt.API) {
		env.Workspace.Write("page.txt", strings.Repeat("fifty bytes of a page, give or take a byte or two\n", 160))
		s := env.Serve().NewSession(nil)
		turn := s.Send("read the page twelve times")
		turn.WantOutcome(t, modelCompleted)
		if len(turn.Results()) != 12 || len(harness.All(turn, (*reinsv1.Event).GetCompacted)) == 0 {
			t.Errorf("want twelve reads and a compaction:\n%.3000s", turn)
		}
		harness.Contains(t, env.Model.Last().Messages[0].Text, "I was reading.", "read the page twelve times")

		// No summary can make room for this. It must not poison what follows.
		harness.Contains(t, s.Send(strings.Repeat("word ", realWindow)).WantOutcome(t, modelFailed).GetDetail(), "context")
		s.Send("something short").WantOutcome(t, modelCompleted)
	})
}

func TestSummaryRequestFitsTheWindowAfterALargeResult(t *testing.T) {
	t.Parallel()
	const window = 8000
	env := harness.New(t, "", readFile("page.txt"), pt.Say("I was reading."), pt.Say("All read."))
	env.Backend += fmt.Sprintf("context_window = %d\n", window)
	env.Workspace.Write("page.txt", strings.Repeat("fifty bytes of a page, give or take a byte or two\n", 500))
	env.Serve().NewSession(nil).Send("read the page").WantOutcome(t, modelCompleted)
	if r := env.Model.Wait(2); !modelAskedToSummarize(r) || r.Tokens() > window || !r.Contains("read the page") {
		t.Errorf("the second request has %d tokens: %.500s", r.Tokens(), r.Messages[0].Text)
	}
}

func TestCompactOnRequestApprovesNothing(t *testing.T) {
	onEachModelAPI(t, nil, func(t *testing.T, env *harness.Env, _ pt.API) {
		env.Model.Enqueue(
			pt.Reply{Reasoning: "Planning.", Text: "My plan: write a file."},
			pt.Say("The user approved the plan."),
			pt.Calls(modelWrite("a.txt")), pt.Say("My second plan."))
		srv := env.Serve()
		s := srv.NewSession(nil)
		s.SetPlanGate(true)
		s.Send("a detail to forget")
		harness.Call(t, srv.Sessions.Compact, &reinsv1.CompactRequest{SessionId: s.ID, Instructions: "keep the file names"})
		s.Settle().WantOutcome(t, reinsv1.Outcome_OUTCOME_PLAN_READY)
		harness.Contains(t, env.Model.Wait(2).LastUser(), "keep the file names")
		harness.Must(t, env.Model.Wait(2).Extends(env.Model.Wait(1)))
		estimate := int(harness.Call(t, srv.Sessions.GetUsage, &reinsv1.GetUsageRequest{SessionId: s.ID}).GetContextTokens())

		srv.Restart()
		s.Send("go on").WantCalls(t, harness.Denied)
		if r := env.Model.Wait(3); r.Contains("a detail to forget") || !r.Contains("The user approved the plan.") || !r.Contains("My plan: write a file.") {
			t.Errorf("after compaction the history is %+v", r.Messages)
		}
		if sent := env.Model.Wait(3).Tokens(); estimate < sent*3/4 || estimate > sent*5/4 {
			t.Errorf("the context was put at %d tokens, and the next request had %d", estimate, sent)
		}
		harness.Contains(t, s.History().String(), "a detail to forget")
	})
}

func TestACompactionLeavesTheModelsLastWord(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Say("The answer."), pt.Say("A summary."), pt.Hang())
	srv := env.Serve()
	s := srv.NewSession(nil)
	want := func(when, text string) {
		t.Helper()
		if got := harness.Call(t, srv.Sessions.GetFacts, &reinsv1.GetFactsRequest{SessionId: s.ID}).GetFinalText(); got != text {
			t.Errorf("after %s the final text is %q, want %q", when, got, text)
		}
	}
	s.Send("Ask.")
	harness.Call(t, srv.Sessions.Compact, &reinsv1.CompactRequest{SessionId: s.ID})
	s.Settle()
	want("a compaction", "The answer.")
	harness.Call(t, srv.Sessions.Compact, &reinsv1.CompactRequest{SessionId: s.ID})
	env.Model.Wait(3)
	harness.Call(t, srv.Sessions.CancelTurn, &reinsv1.CancelTurnRequest{SessionId: s.ID})
	s.Settle()
	want("one that was cancelled", "The answer.")
	srv.Restart()
	want("a restart", "The answer.")
	env.Model.Enqueue(pt.Say("The next answer."))
	s.Send("Ask again.")
	want("the next turn", "The next answer.")
}
