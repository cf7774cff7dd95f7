package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	v1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// wideHistory times what can be done to a session with a long log.
func wideHistory(s *stage) {
	s.serve("[modes.audit]\nframing = \"Change nothing.\"")
	events := s.size(2000)
	id, err := s.agent.grow(uint64(events))
	harness.Must(s, err)
	s.analyze()
	s.subject = fmt.Sprint(events, " events")
	api, prompt := s.Sessions, s.lab.model.add(&job{}).prompt()

	rpc(s, flat, api.GetSession, &v1.GetSessionRequest{SessionId: id})
	rpc(s, flat, api.GetFacts, &v1.GetFactsRequest{SessionId: id})
	rpc(s, flat, api.GetUsage, &v1.GetUsageRequest{SessionId: id})
	rpc(s, flat, api.ListEvents, &v1.ListEventsRequest{SessionId: id, Cursor: uint64(events / 2)})
	rpc(s, flat, s.Admin.ListAuditRecords, &v1.ListAuditRecordsRequest{SessionId: id}, "of the session")
	rpc(s, flat, s.Admin.ListAuditRecords, &v1.ListAuditRecordsRequest{Kind: v1.AuditKind_AUDIT_KIND_KEY}, "of a rare kind")
	s.time("WatchSession from the start", linear, func() { s.Session(id).Settle() })
	s.time("Run", flat, func() { harness.Must(s, s.agent.turn(id, prompt)) })
	rpc(s, flat, api.GetTurn, &v1.GetTurnRequest{SessionId: id})
	rpc(s, flat, api.ListTurns, &v1.ListTurnsRequest{SessionId: id, PageSize: 10})
	s.cli("sessions show", flat, id)
	s.cli("sessions watch", linear, id)
	s.cli("sessions fork", linear, id)
	s.cli("audit", flat, "--limit", "50")
	var forks []string
	s.time("ForkSession", linear, func() {
		forks = append(forks, harness.Call(s, api.ForkSession, &v1.ForkSessionRequest{SessionId: id}).GetSession().GetId())
	})
	rpcAfter(s, linear, api.DeleteSession, func() *v1.DeleteSessionRequest {
		defer func() { forks = forks[1:] }()
		return &v1.DeleteSessionRequest{SessionId: forks[0]}
	})
	s.best("GetSession after a restart", flat, func() time.Duration {
		s.Restart()
		harness.Call(s, api.ListChoices, &v1.ListChoicesRequest{})
		return timed(func() { s.Session(id).Get() })
	})
	wideTurns(s, id, prompt)
	wideControls(s, id)
}

// wideTurns times the calls that start, steer and end work.
func wideTurns(s *stage, id, prompt string) {
	api := s.Sessions
	settle := func() {
		testkit.Eventually(s, "the turn to end", func() bool { return s.Session(id).Get().GetTurnId() == "" })
	}
	rpcAfter(s, flat, api.SendInput, func() *v1.SendInputRequest { settle(); return &v1.SendInputRequest{SessionId: id, Text: prompt} })
	rpcAfter(s, flat, api.Compact, func() *v1.CompactRequest {
		harness.Must(s, s.agent.turn(id, prompt))
		settle()
		return &v1.CompactRequest{SessionId: id}
	})
	settle()

	endless := s.lab.model.add(&job{before: func(_ int, r *http.Request) { <-r.Context().Done() }}).prompt()
	begin := func() { settle(); s.Session(id).Start(endless) }
	rpcAfter(s, flat, api.CancelTurn, func() *v1.CancelTurnRequest { begin(); return &v1.CancelTurnRequest{SessionId: id} })
	rpcAfter(s, flat, api.StopSession, func() *v1.StopSessionRequest { begin(); return &v1.StopSessionRequest{SessionId: id} })
	begin()
	rpc(s, flat, api.SteerTurn, &v1.SteerTurnRequest{SessionId: id, Text: endless})
	set, pause := &v1.SetGoalRequest{SessionId: id, Objective: endless}, &v1.PauseGoalRequest{SessionId: id}
	rpc(s, flat, api.SetGoal, set)
	rpcAfter(s, flat, api.PauseGoal, func() *v1.PauseGoalRequest { harness.Call(s, api.SetGoal, set); return pause })
	rpcAfter(s, flat, api.ResumeGoal, func() *v1.ResumeGoalRequest {
		harness.Call(s, api.SetGoal, set)
		harness.Call(s, api.PauseGoal, pause)
		return &v1.ResumeGoalRequest{SessionId: id}
	})
	rpcAfter(s, flat, api.ClearGoal, func() *v1.ClearGoalRequest {
		harness.Call(s, api.SetGoal, set)
		return &v1.ClearGoalRequest{SessionId: id}
	})
	rpc(s, flat, s.Admin.StopAnySession, &v1.StopAnySessionRequest{SessionId: id})
	settle()
}

func wideControls(s *stage, id string) {
	api := s.Sessions
	rpc(s, flat, api.ResumeSession, &v1.ResumeSessionRequest{SessionId: id})
	// A call that changes nothing has nothing to store, so each try sets the other value.
	var flip int
	next := func() int { flip = 1 - flip; return flip }
	rpcAfter(s, flat, api.SetMode, func() *v1.SetModeRequest {
		return &v1.SetModeRequest{SessionId: id, Mode: []v1.Mode{v1.Mode_MODE_CHAT, v1.Mode_MODE_DEV}[next()]}
	})
	rpcAfter(s, flat, api.SetPermission, func() *v1.SetPermissionRequest {
		return &v1.SetPermissionRequest{SessionId: id, Permission: v1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY + v1.PermissionLevel(next())}
	})
	rpcAfter(s, flat, api.SetPosture, func() *v1.SetPostureRequest {
		return &v1.SetPostureRequest{SessionId: id, Posture: []string{"", "audit"}[next()]}
	})
	rpcAfter(s, flat, api.SetPlanGate, func() *v1.SetPlanGateRequest { return &v1.SetPlanGateRequest{SessionId: id, Closed: next() == 1} })
	rpcAfter(s, flat, api.UpdateSession, func() *v1.UpdateSessionRequest {
		return &v1.UpdateSessionRequest{SessionId: id, Title: new(fmt.Sprint("Title ", next()))}
	})
	rpc(s, flat, api.SetPersona, &v1.SetPersonaRequest{SessionId: id, Persona: "minimal"})
	rpc(s, flat, api.SetBackend, &v1.SetBackendRequest{SessionId: id, Backend: "cheap"})
	rpc(s, flat, api.SetTaskContract, &v1.SetTaskContractRequest{SessionId: id, Contract: &v1.TaskContract{Context: "A library."}})
	rpc(s, flat, api.NewConversation, &v1.NewConversationRequest{SessionId: id})
}

// wideCrowd times lists and fan-out on a server with much of everything.
func wideCrowd(s *stage) {
	sessions, tenants := s.size(200), s.size(20)
	var config strings.Builder
	for i := range tenants {
		fmt.Fprintf(&config, "[tenants.team%d]\n", i)
	}
	s.serve(config.String())
	api, prompt := s.Sessions, s.lab.model.add(&job{}).prompt()
	options := func(i int) *v1.SessionOptions {
		return &v1.SessionOptions{Workspace: s.env.Workspace.Path, Labels: map[string]string{"team": "all", "ticket": fmt.Sprint(i)}}
	}
	harness.Must(s, each(sessions, 8, func(i int) error {
		_, err := s.agent.run(&v1.RunRequest{Session: options(i), Prompt: prompt}, v1.Outcome_OUTCOME_COMPLETED)
		return err
	}))
	s.analyze()
	s.subject = fmt.Sprintf("%d sessions, %d tenants", sessions, tenants)
	rpc(s, flat, api.CreateSession, &v1.CreateSessionRequest{Session: options(0)})
	rpc(s, flat, api.ListSessions, &v1.ListSessionsRequest{})
	rpc(s, flat, api.ListSessions, &v1.ListSessionsRequest{Filter: &v1.SessionFilter{Labels: map[string]string{"team": "all"}}}, "by a common label")
	rpc(s, flat, api.ListSessions, &v1.ListSessionsRequest{Filter: &v1.SessionFilter{Labels: options(7).Labels}}, "by a common and a rare label")
	rpc(s, flat, api.ListSessions, &v1.ListSessionsRequest{Filter: &v1.SessionFilter{Status: v1.SessionStatus_SESSION_STATUS_WAITING}}, "by status")
	rpc(s, flat, api.ListSessions, &v1.ListSessionsRequest{Filter: &v1.SessionFilter{Mine: true}}, "by owner")
	rpc(s, linear, api.ListSessions, &v1.ListSessionsRequest{Filter: &v1.SessionFilter{Title: "no such title"}}, "by title")
	rpc(s, flat, s.Admin.GetQuotas, &v1.GetQuotasRequest{})
	rpc(s, flat, s.Admin.ResumeInterruptedGoals, &v1.ResumeInterruptedGoalsRequest{})
	rpc(s, flat, s.Admin.ListAllSessions, &v1.ListAllSessionsRequest{})
	rpc(s, flat, s.Admin.ListAuditRecords, &v1.ListAuditRecordsRequest{})
	rpc(s, flat, s.Admin.ReportUsage, &v1.ReportUsageRequest{}, "in total")
	rpc(s, linear, s.Admin.ReportUsage, &v1.ReportUsageRequest{Tenant: "*", GroupBy: []v1.UsageDimension{v1.UsageDimension_USAGE_DIMENSION_DAY}}, "by day")
	rpc(s, flat, s.Admin.ReportUsage, &v1.ReportUsageRequest{GroupBy: []v1.UsageDimension{v1.UsageDimension_USAGE_DIMENSION_REQUEST}}, "by request")
	rpc(s, flat, api.ListChoices, &v1.ListChoicesRequest{})
	rpc(s, flat, api.CheckHealth, &v1.CheckHealthRequest{})
	s.cli("sessions list", flat, "--limit", "50")
	s.cli("usage", flat)
	s.cli("run", flat, prompt)
	wideWatchers(s, prompt)
	wideKeys(s)
	wideRules(s)
}

func wideWatchers(s *stage, prompt string) {
	watchers, session := s.size(50), s.NewSession(nil)
	s.subject = fmt.Sprint(watchers, " watchers")
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	var waits []func()
	for range watchers {
		stream, err := s.Sessions.WatchSession(ctx, &v1.WatchSessionRequest{SessionId: session.ID})
		harness.Must(s, err)
		waits = append(waits, func() {
			readUntil(s, stream.Recv, func(r *v1.WatchSessionResponse) bool { return r.GetEvent().GetTurnEnded() != nil })
		})
	}
	turn := func() {
		session.Send(prompt)
		for _, wait := range waits {
			wait()
		}
	}
	s.time("WatchSession, a turn to all", linear, turn)
	waits = nil
	for range watchers {
		stream, err := s.Sessions.WatchTenant(ctx, &v1.WatchTenantRequest{})
		harness.Must(s, err)
		_, err = stream.Header() // It says that the watch has begun.
		harness.Must(s, err)
		waits = append(waits, func() {
			readUntil(s, stream.Recv, func(r *v1.WatchTenantResponse) bool {
				return r.GetSession().GetId() == session.ID && r.GetSession().GetStatus() == v1.SessionStatus_SESSION_STATUS_IDLE
			})
		})
	}
	session = s.NewSession(nil)
	for _, wait := range waits {
		wait()
	}
	s.time("WatchTenant, a turn to all", linear, turn)
}

func readUntil[T any](s *stage, receive func() (T, error), last func(T) bool) {
	for done := false; !done; {
		message, err := receive()
		harness.Must(s, err)
		done = last(message)
	}
}

func wideKeys(s *stage) {
	keys := s.size(100)
	s.subject = fmt.Sprint(keys, " keys")
	issue := func() *v1.CreateKeyRequest { keys++; return &v1.CreateKeyRequest{Name: fmt.Sprint("key", keys)} }
	for range keys {
		harness.Call(s, s.Admin.CreateKey, issue())
	}
	rpcAfter(s, flat, s.Admin.CreateKey, issue)
	rpc(s, flat, s.Admin.ListKeys, &v1.ListKeysRequest{})
	rpcAfter(s, flat, s.Admin.RevokeKey, func() *v1.RevokeKeyRequest {
		return &v1.RevokeKeyRequest{KeyId: harness.Call(s, s.Admin.CreateKey, issue()).GetKey().GetId()}
	})
	s.cli("keys list", linear)
	auth := v1.NewAuthServiceClient(s.Conn)
	rpc(s, flat, auth.GetCaller, &v1.GetCallerRequest{})
	rpc(s, flat, auth.CreateSignInLink, &v1.CreateSignInLinkRequest{})
	rpcAfter(s, flat, auth.RedeemSignInLink, func() *v1.RedeemSignInLinkRequest {
		return &v1.RedeemSignInLinkRequest{Code: harness.Call(s, auth.CreateSignInLink, &v1.CreateSignInLinkRequest{}).GetCode()}
	})
}

func wideRules(s *stage) {
	rules := &v1.Prohibitions{}
	for i := range s.size(50) {
		rules.Commands, rules.Paths = append(rules.Commands, fmt.Sprint("program", i)), append(rules.Paths, fmt.Sprintf("**/secret%d/**", i))
	}
	s.subject = fmt.Sprint(2*len(rules.Paths), " rules")
	session := s.scripted(s.env.Workspace.Path)
	s.env.Workspace.Fill(sourceTree(200))
	rpc(s, linear, s.Sessions.SetProhibitions, &v1.SetProhibitionsRequest{SessionId: session.ID, Prohibitions: rules})
	rpc(s, linear, s.Sessions.Explain, &v1.ExplainRequest{SessionId: session.ID, Action: &v1.Action{Target: &v1.Action_Command{Command: "make test"}}})
	s.tool(session, linear, "run_command", providertest.Args{"command": "true"})
	s.tool(session, linear, "grep", providertest.Args{"pattern": "RareHandler"})
}
