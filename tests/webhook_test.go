package tests

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// hookEnv has a model that never answers "hang", and says "Done." when its queue is empty.
func hookEnv(t *testing.T, config string) *harness.Env {
	env := harness.NewFunc(t, config, func(r *providertest.Request) providertest.Reply {
		if strings.HasSuffix(r.LastUser(), "hang") {
			return providertest.Hang()
		}
		return providertest.Say("Done.")
	})
	env.Vars = append(env.Vars, "HOOK_SECRET="+hookSecret)
	return env
}

func hookLogged(t *testing.T, p *harness.Process, text string) {
	t.Helper()
	testkit.Eventually(t, "the log to say "+text, func() bool { return strings.Contains(p.Log(), text) })
}

func TestEveryEventOf200TurnsOutlivesADeadReceiverAndKilledReplicas(t *testing.T) {
	t.Parallel()
	verify, receiver := hookVerifier(t), newHookReceiver(t)
	env := hookEnv(t, failoverConfig(pgtest.Start(t).Database(t), "4s")+
		"[tenants.a]\nnetwork.allow_private = [\"127.0.0.1\"]\n"+receiver.table("tenants.a.webhooks.bot"))
	replicas := env.Cluster(harness.Replicas{Session: 2}).Session
	first := replicas[0].As("a", reinsv1.Role_ROLE_MEMBER)
	clients, workspace := []*harness.Client{first, replicas[1].Dial(first.Key)}, first.NewWorkspace()
	sessions := make([]*harness.Session, 20)
	for i := range sessions {
		sessions[i] = clients[i%2].NewSession(&reinsv1.SessionOptions{Workspace: workspace})
	}
	for round := range 10 {
		prompt, asked := "work", env.Model.Count()
		if round == 3 || round == 6 {
			prompt = "hang"
		}
		for _, s := range sessions {
			s.Start(prompt)
		}
		if prompt == "hang" {
			// Each replica dies with the turns that it runs, and is back for the next round.
			env.Model.Wait(asked + len(sessions))
			for _, replica := range replicas {
				replica.Kill()
				replica.Start()
			}
		}
		for _, s := range sessions {
			s.Settle()
		}
	}
	want := map[string]bool{}
	for _, s := range sessions {
		for _, turn := range s.Turns() {
			want[turn.GetId()+" "+strings.ToLower(strings.TrimPrefix(turn.GetOutcome().String(), "OUTCOME_"))] = true
		}
	}
	if len(want) != 200 {
		t.Fatalf("%d turns ran", len(want))
	}

	// The receiver comes up, and the one replica that delivers dies in the middle, for good.
	release := make(chan struct{})
	receiver.start(func(n int, _ http.ResponseWriter, _ *http.Request) {
		if n > 50 {
			<-release
		}
	})
	receiver.wait(51)
	delivering := slices.IndexFunc(replicas, func(r *harness.Server) bool {
		return strings.Contains(r.Log()[strings.LastIndex(r.Log(), "msg=serving"):], "delivery failed")
	})
	if delivering < 0 {
		t.Fatal("neither replica has tried to deliver")
	}
	replicas[delivering].Kill()
	close(release)

	var posts []hookPost
	testkit.Eventually(t, "all 200 turns", func() bool {
		got := map[string]bool{}
		posts = receiver.all()
		for _, post := range posts {
			got[post.Data.TurnID+" "+post.Data.Outcome] = true
		}
		return len(got) >= len(want)
	})
	bodies := map[string]string{}
	for _, post := range posts {
		if earlier, repeated := bodies[post.id()]; repeated && earlier != post.Body || !want[post.Data.TurnID+" "+post.Data.Outcome] {
			t.Errorf("got %s, and under its id %s", post.Body, earlier)
		}
		bodies[post.id()] = post.Body
	}
	if accepted := verify(hookSecret, posts); len(bodies) != 200 || accepted != len(posts) {
		t.Errorf("%d posts have %d ids, and %d verify", len(posts), len(bodies), accepted)
	}
	posts[0].Body = strings.Replace(posts[0].Body, `"a"`, `"b"`, 1)
	if verify(hookSecret, posts[:1]) != 0 || verify("whsec_YW5vdGhlci1rZXktMDEyMzQ1Njc4OQ==", posts[1:2]) != 0 {
		t.Error("a changed body or another secret verifies")
	}
	t.Logf("%d posts for 200 events", len(posts))
}

func TestAWebhookGetsIDsAndOutcomesAndNoContent(t *testing.T) {
	t.Parallel()
	receiver := newHookReceiver(t).start(nil)
	env := hookEnv(t, receiver.table("webhooks.bot"))
	server := env.Serve()
	s := server.NewSession(&reinsv1.SessionOptions{Labels: map[string]string{"confidential": "confidential"}})
	var events []string
	expect := func(more ...string) []hookPost {
		t.Helper()
		events = append(events, more...)
		return receiver.want(events...)[len(events)-len(more):]
	}

	env.Model.Enqueue(providertest.Use("ask_user", providertest.Args{"question": "confidential?"}), providertest.Say("confidential"))
	input := s.Start("confidential")
	asked := s.Settle().Result()
	if got := expect("human.needed question")[0].Data; got.InteractionID != asked.GetPending().GetId() || got.SessionID != s.ID || got.Tenant != "local" {
		t.Errorf("got %+v for %v", got, asked)
	}
	s.Answer(&reinsv1.Answer{Kind: &reinsv1.Answer_Text{Text: "confidential"}})
	if got, turn := expect("turn.ended completed")[0].Data, s.Turns()[0]; got.TurnID != turn.GetId() || got.Seq != turn.GetLastSeq() || !slices.Equal(got.InputIDs, []string{input}) {
		t.Errorf("got %+v for %v", got, turn)
	}

	env.Model.Enqueue(providertest.Fail(401, "confidential"))
	s.Send("confidential")
	expect("turn.ended failed")

	// A Goal ends after its last turn, although the model completes it within that.
	env.Model.Enqueue(providertest.Say("confidential"), providertest.Use("update_goal", providertest.Args{"status": "complete"}), providertest.Say("confidential"))
	revision := s.SetGoal("confidential", nil)
	s.Settle()
	if got := expect("turn.ended completed", "turn.ended completed", "goal.ended completed"); got[2].Data.GoalRevision != revision || got[2].Data.TurnID != got[1].Data.TurnID {
		t.Errorf("got %s for revision %d", got[2].Body, revision)
	}
	harness.Call(t, server.Sessions.ClearGoal, &reinsv1.ClearGoalRequest{SessionId: s.ID})
	s.SetGoal("confidential", &reinsv1.GoalBudgets{MaxRounds: new(uint32(1))})
	s.Settle()
	expect("turn.ended completed", "goal.ended goal-stopped max_rounds")

	// A fork's copy of a running Goal never ran, and so does not end.
	env.Model.Enqueue(providertest.Say("confidential"), providertest.Hang())
	asks := env.Model.Count()
	s.SetGoal("confidential again", nil)
	env.Model.Wait(asks + 2)
	harness.Call(t, server.Sessions.ForkSession, &reinsv1.ForkSessionRequest{SessionId: s.ID})
	expect("turn.ended completed")
	queued := s.Start("confidential")
	harness.Call(t, server.Sessions.StopSession, &reinsv1.StopSessionRequest{SessionId: s.ID})
	s.Settle()
	if got := expect("input.returned cancelled", "turn.ended cancelled", "goal.ended cancelled cancelled")[0]; !slices.Equal(got.Data.InputIDs, []string{queued}) {
		t.Errorf("got %s for %s", got.Body, queued)
	}

	env.Model.Enqueue(providertest.Use("update_goal", providertest.Args{"status": "complete"}))
	s.Send("confidential: finish the paused Goal")
	expect("goal.ended completed", "turn.ended completed")

	// Work that goes with its session has ended too.
	env.Model.Enqueue(providertest.Hang())
	asks = env.Model.Count()
	s.SetGoal("confidential", nil)
	env.Model.Wait(asks + 1)
	s.Start("confidential")
	harness.Call(t, server.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: s.ID})
	expect("input.returned cancelled", "turn.ended cancelled", "goal.ended cancelled deleted")

	// A plan is announced once, though it is pending again after a client's command.
	s = server.NewSession(&reinsv1.SessionOptions{Controls: &reinsv1.Controls{PlanGateClosed: true}})
	s.Send("confidential")
	expect("turn.ended plan-ready", "human.needed plan")
	env.CLI("sessions", "exec", s.ID, "echo confidential", "--server", server.Addr).Want(0)
	expect("turn.ended completed")

	server.Stop()
	for _, post := range receiver.want(events...) {
		if sent := fmt.Sprint(post.Body, post.Headers); strings.Contains(sent, "confidential") || strings.Contains(sent, env.Workspace.Path) {
			t.Errorf("the receiver got %s", sent)
		}
	}
	// What was taken before a stop is not sent again.
	server.Start()
	server.NewSession(nil).Send("once more")
	expect("turn.ended completed")
}

func TestAWebhookThatHangsHoldsUpNoTurnAndNoOtherAndEachTenantHearsOnlyItsOwn(t *testing.T) {
	t.Parallel()
	hanging := newHookReceiver(t).start(func(_ int, _ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	all, goals, others, private := newHookReceiver(t).start(nil), newHookReceiver(t).start(nil), newHookReceiver(t).start(nil), newHookReceiver(t).start(nil)
	env := hookEnv(t, "network.allow_private = [\"127.0.0.1\"]\n"+hanging.table("tenants.a.webhooks.hanging")+all.table("tenants.a.webhooks.all")+
		goals.table("tenants.a.webhooks.goals")+"events = [\"goal.ended\"]\n"+private.table("tenants.a.webhooks.private")+"private = true\n"+
		others.table("tenants.b.webhooks.all")+others.table("webhooks.local"))
	server := env.Serve()
	a := server.As("a", reinsv1.Role_ROLE_MEMBER)
	a.NewSession(&reinsv1.SessionOptions{Workspace: a.NewWorkspace(), Private: true}).Send("work")
	private.want("turn.ended completed")
	s := a.NewSession(&reinsv1.SessionOptions{Workspace: a.NewWorkspace()})
	s.Send("work")
	hanging.wait(1)
	s.SetGoal("work", &reinsv1.GoalBudgets{MaxRounds: new(uint32(1))})
	s.Settle()
	all.want("turn.ended completed", "turn.ended completed", "goal.ended goal-stopped max_rounds")
	goals.want("goal.ended goal-stopped max_rounds")
	others.want()
}

func TestAWebhookPassesTheEgressChecksAndFollowsNoRedirect(t *testing.T) {
	t.Parallel()
	elsewhere := newHookReceiver(t).start(nil)
	receiver := newHookReceiver(t).start(func(n int, w http.ResponseWriter, req *http.Request) {
		if n == 1 {
			http.Redirect(w, req, "http://"+elsewhere.addr, http.StatusTemporaryRedirect)
		}
	})
	env := hookEnv(t, receiver.table("tenants.a.webhooks.bot"))
	server := env.Serve()
	a := server.As("a", reinsv1.Role_ROLE_MEMBER)
	a.NewSession(&reinsv1.SessionOptions{Workspace: a.NewWorkspace()}).Send("work")
	hookLogged(t, server.Process, "network.allow_private")
	receiver.want()

	env.Config = "network.allow_private = [\"127.0.0.1\"]\n" + env.Config
	server.Reload()
	if posts := receiver.want("turn.ended completed", "turn.ended completed"); posts[0].id() != posts[1].id() {
		t.Errorf("the ids are %s and %s", posts[0].id(), posts[1].id())
	}
	elsewhere.want()
	if log := server.Log(); !strings.Contains(log, "no redirect is followed") || strings.Contains(log, "in-the-url") || strings.Contains(log, hookSecret[6:]) {
		t.Errorf("the log says:\n%s", log)
	}
}

func TestAWebhookHearsWhatHappensWhileItIsConfiguredAndWaitsForItsSecret(t *testing.T) {
	t.Parallel()
	verify, receiver := hookVerifier(t), newHookReceiver(t).start(nil)
	env := hookEnv(t, "")
	secret := env.Home.Join("secret")
	table := strings.Replace(receiver.table("webhooks.bot"), `secret_env = "HOOK_SECRET"`, fmt.Sprintf("secret_file = %q", secret), 1)
	server := env.Serve()
	s := server.NewSession(nil)
	var heard []string
	for _, config := range []string{"", table, "", table} {
		env.Config = config
		server.Reload()
		if turn := s.Send("work").Result().GetTurnId(); config != "" {
			heard = append(heard, turn)
		}
	}
	hookLogged(t, server.Process, "webhook bot has no secret")
	env.CLI("config", "check", "--strict").Want(2, "webhook bot has no secret")
	const next = "whsec_YW5vdGhlci1rZXktMDEyMzQ1Njc4OQ=="
	env.Home.Write("secret", "\ufeff"+hookSecret+"\r\n"+next+"\r\n")
	posts := receiver.want("turn.ended completed", "turn.ended completed")
	if posts[0].Data.TurnID != heard[0] || posts[1].Data.TurnID != heard[1] || verify(hookSecret, posts) != 2 || verify(next, posts) != 2 {
		t.Errorf("got %s and %s for %v", posts[0].Body, posts[1].Body, heard)
	}
}

func TestReinsRunDeliversBeforeItEndsOrLeavesThatToTheNextProcess(t *testing.T) {
	t.Parallel()
	receiver := newHookReceiver(t)
	env := hookEnv(t, receiver.table("webhooks.bot"))
	env.CLI("run", "work").Want(0)
	receiver.start(nil)
	env.CLI("run", "work").Want(0)
	if posts := receiver.all(); len(posts) != 2 {
		t.Errorf("got %v", posts)
	}
}

func TestEventsThatTheFeedNoLongerHoldsAreReportedAsLost(t *testing.T) {
	t.Parallel()
	database, receiver, metrics := pgtest.Start(t).Database(t), newHookReceiver(t), harness.FreeAddr(t)
	server := hookEnv(t, failoverConfig(database, "10s")+receiver.table("webhooks.bot")).Serve("--metrics-listen", metrics)
	s := server.NewSession(nil)
	s.Send("work")
	kept := s.Send("work").Result().GetTurnId()
	server.Stop()
	pgtest.Exec(t, database, `DELETE FROM changes WHERE position <= (SELECT min(position) FROM changes WHERE notices IS NOT NULL)`)
	receiver.start(nil)
	server.Start()
	posts := receiver.wait(2)
	slices.SortFunc(posts, func(a, b hookPost) int { return strings.Compare(a.Type, b.Type) })
	if posts[0].Type != "events.lost" || posts[1].Data.TurnID != kept {
		t.Errorf("got %s and %s", posts[0].Body, posts[1].Body)
	}
	harness.Contains(t, server.Log(), "a webhook has lost events")
	harness.Contains(t, probePage(metrics+"/metrics"), `reins_webhook_losses_total{reins_tenant="local",reins_webhook="bot"} 1`)
}
