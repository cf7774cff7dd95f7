package tests

import (
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// modelThinks answers each input with two calls and then a text, all with
// reasoning, which a provider may bind to the prefix. In a Goal's second round
// it declares the Goal complete.
func modelThinks() func(*pt.Request) pt.Reply {
	return func(r *pt.Request) pt.Reply {
		reply := pt.Reply{Reasoning: "About request " + strings.Repeat("I", r.N)}
		switch {
		case r.Step() > 0:
			reply.Text = "Done."
		case strings.Contains(r.LastUser(), "Round 2"):
			reply.Calls = []pt.Call{pt.Tool("update_goal", pt.Args{"status": "complete"})}
		default:
			reply.Calls = []pt.Call{pt.Tool("list_dir", pt.Args{"path": "."}), modelWrite("note.txt")}
		}
		return reply
	}
}

// modelBreaks counts the requests that do not extend the one before.
func modelBreaks(p *pt.Server) (reasons []string) {
	requests := p.Requests()
	for i, r := range requests[1:] {
		if err := r.Extends(requests[i]); err != nil {
			reasons = append(reasons, err.Error())
		}
	}
	return reasons
}

// modelRecordedBreaks lists the breaks in a log, after the conversation's start.
func modelRecordedBreaks(s *harness.Session) (reasons []string) {
	for _, changed := range harness.All(s.History(), (*reinsv1.Event).GetPromptChanged)[1:] {
		reasons = append(reasons, changed.GetReason())
	}
	return reasons
}

func TestEachRequestExtendsTheLastWhateverTheControls(t *testing.T) {
	onEachModelAPI(t, modelThinks, func(t *testing.T, env *harness.Env, api pt.API) {
		env.Workspace.Write("AGENTS.md", "Use tabs.")
		env.Workspace.Commit()
		srv := env.Serve()
		// With one such tool from the start, others cost no cache.
		s := srv.NewSession(&reinsv1.SessionOptions{Settings: &reinsv1.Settings{ClientTools: []*reinsv1.ToolSpec{{Name: "first", Description: "Is there."}}}})
		s.Send("start")
		for mode := reinsv1.Mode(1); reinsv1.Mode_name[int32(mode)] != ""; mode++ {
			s.SetMode(mode)
			s.Send("fix the bug").WantOutcome(t, modelCompleted)
		}
		s.SetMode(reinsv1.Mode_MODE_DEV)
		for _, level := range []reinsv1.PermissionLevel{
			reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY, reinsv1.PermissionLevel_PERMISSION_LEVEL_FULL_ACCESS,
			reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE,
		} {
			s.SetPermission(level)
			s.Send("go").WantOutcome(t, modelCompleted)
		}

		s.SetPlanGate(true)
		s.Send("plan it").WantOutcome(t, reinsv1.Outcome_OUTCOME_PLAN_READY)
		s.Send("simpler").WantOutcome(t, reinsv1.Outcome_OUTCOME_PLAN_READY)
		env.Workspace.Write("AGENTS.md", "Use spaces.")
		env.Workspace.Commit()
		env.Config, _ = mcpCommand(t)
		srv.Restart()
		approval := &reinsv1.PlanAnswer{Revision: 2, Decision: reinsv1.PlanDecision_PLAN_DECISION_APPROVE}
		s.Answer(&reinsv1.Answer{Kind: &reinsv1.Answer_Plan{Plan: approval}}).WantOutcome(t, modelCompleted)

		s.SetGoal("finish it", nil)
		s.Settle().WantOutcome(t, modelCompleted)
		harness.Call(t, srv.Sessions.SetTaskContract, &reinsv1.SetTaskContractRequest{SessionId: s.ID, Contract: &reinsv1.TaskContract{Context: "a library"}})
		harness.Call(t, srv.Sessions.SetClientTools, &reinsv1.SetClientToolsRequest{
			SessionId: s.ID, Tools: []*reinsv1.ToolSpec{{Name: "lookup", Description: "Looks up.", InputSchema: `{"type":"object"}`}},
		})
		env.Model.Enqueue(pt.Calls(mcpList()))
		harness.Contains(t, s.Send("go").WantCalls(t, harness.OK)[0].GetOutput(), "test.write", "lookup")
		srv.Kill()
		srv.Start()
		harness.Call(t, srv.Sessions.ResumeSession, &reinsv1.ResumeSessionRequest{SessionId: s.ID})
		s.Send("go").WantOutcome(t, modelCompleted)

		before := env.Model.Last()
		fork := srv.Session(harness.Call(t, srv.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: s.ID}).GetSession().GetId())
		fork.Send("go your own way").WantOutcome(t, modelCompleted)

		if breaks, recorded := modelBreaks(env.Model), modelRecordedBreaks(fork); len(breaks)+len(recorded) > 0 {
			t.Errorf("breaks: %q; recorded: %q", breaks, recorded)
		}
		if after := env.Model.Last(); after.CacheKey != before.CacheKey || api == pt.Responses && after.CacheKey == "" {
			t.Errorf("the cache key went from %q to %q in the fork", before.CacheKey, after.CacheKey)
		}
	})
}

func TestOnlyRecordedEventsBreakThePrefix(t *testing.T) {
	onEachModelAPI(t, modelThinks, func(t *testing.T, env *harness.Env, api pt.API) {
		other := pt.APIs()[(slices.Index(pt.APIs(), api)+1)%3]
		env.Config = "[modes.audit]\nframing = \"Report findings only.\"\n"
		env.Backend += env.Model.NamedConfig("other", other)
		srv := env.Serve()
		s := srv.NewSession(nil)
		s.Send("start")
		posture := func(name string) func() {
			return func() {
				harness.Call(t, srv.Sessions.SetPosture, &reinsv1.SetPostureRequest{SessionId: s.ID, Posture: name})
			}
		}
		backend := func(name string) func() {
			return func() {
				harness.Call(t, srv.Sessions.SetBackend, &reinsv1.SetBackendRequest{SessionId: s.ID, Backend: name})
			}
		}
		persona := func() {
			harness.Call(t, srv.Sessions.SetPersona, &reinsv1.SetPersonaRequest{SessionId: s.ID, Persona: "minimal"})
		}
		for i, change := range []func(){posture("audit"), posture("off"), backend("other"), backend("main"), persona} {
			change()
			s.Send("go").WantOutcome(t, modelCompleted)
			if has := strings.Contains(env.Model.Last().System, "Report findings only."); has != (i == 0) {
				t.Errorf("after change %d the posture's text is present: %v", i+1, has)
			}
		}
		srv.Restart()
		s.Send("go").WantOutcome(t, modelCompleted)
		want := []string{"guidance", "guidance", "backend", "backend", "persona"}
		if breaks, recorded := modelBreaks(env.Model), modelRecordedBreaks(s); len(breaks) != len(want) || !slices.Equal(recorded, want) {
			t.Errorf("breaks: %q; recorded: %q", breaks, recorded)
		}
		if !env.Model.Last().Contains("start") {
			t.Error("the history was lost")
		}
	})
}

func TestNarrowLayoutSendsOnlyWhatCanBeCalled(t *testing.T) {
	onEachModelAPI(t, modelThinks, func(t *testing.T, env *harness.Env, api pt.API) {
		env.Backend += "prompt_layout = \"narrow\"\n" + env.Model.NamedConfig("stable", api)
		srv := env.Serve()
		s := srv.NewSession(nil)
		s.SetMode(reinsv1.Mode_MODE_PLAN)
		turn := s.Send("look")
		turn.WantCalls(t, harness.OK, harness.Denied)
		narrow := env.Model.Last()
		callable := harness.All(turn, (*reinsv1.Event).GetTurnStarted)[0].GetCallableTools()
		if offered := narrow.ToolNames(); slices.Contains(offered, "write_file") || !slices.Equal(slices.Sorted(slices.Values(offered)), slices.Sorted(slices.Values(callable))) {
			t.Errorf("offered %q; callable: %q", offered, callable)
		}
		s.Send("look again")
		s.SetMode(reinsv1.Mode_MODE_DEV)
		s.Send("do it").WantCalls(t, harness.OK, harness.OK)
		if breaks, recorded := modelBreaks(env.Model), modelRecordedBreaks(s); len(breaks) != 1 || len(recorded) != 1 {
			t.Errorf("breaks: %q; recorded: %q", breaks, recorded)
		}

		srv.NewSession(&reinsv1.SessionOptions{
			Controls: &reinsv1.Controls{Mode: reinsv1.Mode_MODE_PLAN}, Settings: &reinsv1.Settings{Backend: "stable"},
		}).Send("look").WantCalls(t, harness.OK, harness.Denied)
		stable := env.Model.Last()
		if !slices.Contains(stable.ToolNames(), "write_file") || len(stable.System) <= len(narrow.System) || strings.Contains(stable.LastUser(), "write_file") {
			t.Errorf("the stable layout offers %q with the header %q", stable.ToolNames(), stable.LastUser())
		}
	})
}
