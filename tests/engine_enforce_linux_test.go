package tests

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// pulse holds a pipe in the workspace open for as long as it lives.
const pulse = "rm -f pulse; mkfifo pulse; exec 3<>pulse; sleep 600"

// pulseModel runs pulse as a job or as a command, if the prompt asks for either.
func pulseModel(r *pt.Request) pt.Reply {
	switch prompt := r.LastUser(); {
	case r.Step() > 0, strings.HasSuffix(prompt, "Go on."):
	case strings.Contains(prompt, "Start a job."):
		return pt.Calls(backgroundCall(pulse))
	case strings.Contains(prompt, "Run a command."):
		return pt.Run(pulse)
	}
	return pt.Say("Done.")
}

// A pulsing is a session with a workspace of its own, in which it runs pulse.
type pulsing struct {
	*harness.Session
	t   *testing.T
	dir harness.Dir
}

func newPulsing(t *testing.T, c *harness.Client) pulsing {
	dir := harness.TempDir(t)
	return pulsing{c.NewSession(&reinsv1.SessionOptions{Workspace: dir.Path}), t, dir}
}

func (p pulsing) alive() bool { return pulseIn(p.dir) }

func (p pulsing) withJob() pulsing {
	p.t.Helper()
	p.Skip().Send("Start a job.").WantCalls(p.t, harness.OK)
	testkit.Eventually(p.t, "the job to begin", p.alive)
	return p
}

func (p pulsing) withCommand() pulsing {
	p.t.Helper()
	p.Start("Run a command.")
	testkit.Eventually(p.t, "the command to begin", p.alive)
	return p
}

func (p pulsing) want(alive bool, when string) {
	p.t.Helper()
	if p.alive() != alive {
		p.t.Fatalf("%s, the process is alive: %v", when, !alive)
	}
}

func (p pulsing) awaitEnd(of string) {
	p.t.Helper()
	testkit.Eventually(p.t, of+" to end the process", func() bool { return !p.alive() })
}

// An order is a call that ends processes. Its request id makes each use after the first a repeat.
type order func(ctx context.Context, c *harness.Client, session string) error

var orders = map[string]order{
	"CancelTurn": func(ctx context.Context, c *harness.Client, id string) error {
		return errorOf(c.Sessions.CancelTurn(ctx, &reinsv1.CancelTurnRequest{RequestId: "order", SessionId: id}))
	},
	"StopSession": func(ctx context.Context, c *harness.Client, id string) error {
		return errorOf(c.Sessions.StopSession(ctx, &reinsv1.StopSessionRequest{RequestId: "order", SessionId: id}))
	},
	"StopAnySession": func(ctx context.Context, c *harness.Client, id string) error {
		return errorOf(c.Admin.StopAnySession(ctx, &reinsv1.StopAnySessionRequest{SessionId: id}))
	},
	"DeleteSession": func(ctx context.Context, c *harness.Client, id string) error {
		return errorOf(c.Sessions.DeleteSession(ctx, &reinsv1.DeleteSessionRequest{RequestId: "order", SessionId: id}))
	},
	"SetPlanGate": func(ctx context.Context, c *harness.Client, id string) error {
		return errorOf(c.Sessions.SetPlanGate(ctx, &reinsv1.SetPlanGateRequest{RequestId: "order", SessionId: id, Closed: true}))
	},
	"SetPermission": func(ctx context.Context, c *harness.Client, id string) error {
		return errorOf(c.Sessions.SetPermission(ctx, &reinsv1.SetPermissionRequest{RequestId: "order", SessionId: id, Permission: readOnlyLevel}))
	},
}

// busyTries is how often a call is made before a late answer is blamed on Reins, and not on a busy machine.
const busyTries = 12

// withinASecond makes the call with a deadline of one second, and returns the answer
// that Reins gives before it.
func (o order) withinASecond(t *testing.T, c *harness.Client, session string) error {
	t.Helper()
	for range busyTries {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		err := o(ctx, c, session)
		if cancel(); status.Code(err) != codes.DeadlineExceeded {
			return err
		}
	}
	t.Fatal("every call ran into their deadline")
	return nil
}

// untilItHolds repeats the call for as long as Reins asks for that.
func (o order) untilItHolds(t *testing.T, c *harness.Client, session string) {
	t.Helper()
	testkit.Eventually(t, "the order to hold", func() bool {
		err := o(harness.Context(t), c, session)
		if status.Code(err) != codes.Unavailable {
			harness.Must(t, err)
		}
		return err == nil
	})
}

// wantNotEnforced allows for a machine that is too busy to store the order within a second.
func (o order) wantNotEnforced(t *testing.T, c *harness.Client, session string) {
	t.Helper()
	err := o.withinASecond(t, c, session)
	for try := 0; harness.Reason(err) == "STORAGE_FAILED" && try < busyTries; try++ {
		err = o.withinASecond(t, c, session)
	}
	harness.WantReason(t, err, "NOT_ENFORCED", "stored", "repeat")
}

func TestARepeatedOrderEndsNothingThatBeganSince(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"StopSession", "CancelTurn", "SetPlanGate"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			srv := harness.NewFunc(t, "", pulseModel).Serve()
			p, start := newPulsing(t, srv.Client), pulsing.withJob
			if name == "CancelTurn" {
				start = pulsing.withCommand
			}
			start(p)
			orders[name].untilItHolds(t, srv.Client, p.ID)
			p.want(false, "after the first call")

			p.SetPlanGate(false)
			start(p)
			orders[name].untilItHolds(t, srv.Client, p.ID)
			p.want(true, "after the repeat")
		})
	}
}

func TestAnOrderThatDispatchHasNotConfirmedSaysSoAndIsEnforcedLater(t *testing.T) {
	t.Parallel()
	for name, order := range orders {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.NewFunc(t, "", pulseModel).Cluster(harness.Replicas{})
			srv, dispatch := c.Session[0], c.Dispatch[0]
			p := newPulsing(t, srv.Client)
			if name == "CancelTurn" {
				p.withCommand()
			} else {
				p.withJob()
			}
			dispatch.Freeze()
			order.wantNotEnforced(t, srv.Client, p.ID)
			order.wantNotEnforced(t, srv.Client, p.ID)
			p.want(true, "while dispatch is frozen")
			dispatch.Thaw()
			p.awaitEnd("the stored order")
			order.untilItHolds(t, srv.Client, p.ID)
			if name == "CancelTurn" {
				return
			}

			// A replica that starts while dispatch is frozen cannot connect, so only the database has its order.
			p = newPulsing(t, srv.Client).withJob()
			dispatch.Freeze()
			srv.Kill()
			srv.Start()
			order.wantNotEnforced(t, srv.Client, p.ID)
			srv.Kill()
			dispatch.Thaw()
			dispatch.WaitReady()
			p.want(true, "with no session replica")
			srv.Start()
			p.awaitEnd("the next replica")
			order.untilItHolds(t, srv.Client, p.ID)
		})
	}
}

func TestAReloadEndsTheJobsThatItForbidsAndNoOthers(t *testing.T) {
	t.Parallel()
	const keeper = "[tenants.keeper]\n"
	for name, narrower := range map[string]string{
		"a prohibited file":    "[tenants.acme]\nprohibit.paths = [\"pulse\"]\n",
		"a prohibited program": "[tenants.acme]\nprohibit.commands = [\"sleep\"]\n",
		"a lower ceiling":      "[tenants.acme]\nceiling = \"read-only\"\n",
		"a removed tenant":     "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.NewFunc(t, keeper+"[tenants.acme]\n", pulseModel)
			c := env.Cluster(harness.Replicas{})
			job := func(tenant string) pulsing {
				s := adminSession(c.Session[0].As(tenant, reinsv1.Role_ROLE_MEMBER))
				created := s.History()[0].GetSessionCreated()
				return pulsing{s, t, harness.DirAt(t, created.GetWorkspacePath())}.withJob()
			}
			forbidden, kept := job("acme"), job("keeper")
			// Dispatch asks about its jobs before policy has read the new file.
			c.Policy[0].Freeze()
			env.Config = keeper + narrower
			c.Dispatch[0].Reload()
			c.Policy[0].Thaw()

			forbidden.awaitEnd("the reload")
			kept.Send("Anything.")
			kept.want(true, "in the other tenant")
		})
	}
}

func TestAnOutageOfPolicyEndsNoJobAndDelaysOnlyANarrowing(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "[limits]\noutage_wait = \"100ms\"\n", pulseModel)
	c := env.Cluster(harness.Replicas{})
	srv, policy := c.Session[0], c.Policy[0]
	untouched, unchanged, narrowed := newPulsing(t, srv.Client).withJob(), newPulsing(t, srv.Client).withJob(), newPulsing(t, srv.Client).withJob()
	stopped := newPulsing(t, srv.Client).withJob()
	attempt, release := held(pt.Run("true"))
	requests := env.Model.Count()
	env.Model.Enqueue(attempt)
	untouched.Start("Try.")
	env.Model.Wait(requests + 1)
	policy.Kill()

	// Each of these makes dispatch ask policy about a job.
	release()
	untouched.Settle().WantCalls(t, harness.Denied)
	env.Config += "[tenants.added]\n"
	c.Dispatch[0].Reload()
	sameGate := order(func(ctx context.Context, c *harness.Client, id string) error {
		return errorOf(c.Sessions.SetPlanGate(ctx, &reinsv1.SetPlanGateRequest{SessionId: id}))
	})
	sameGate.wantNotEnforced(t, srv.Client, unchanged.ID)
	orders["SetPlanGate"].wantNotEnforced(t, srv.Client, narrowed.ID)
	orders["StopSession"].untilItHolds(t, srv.Client, stopped.ID)
	stopped.want(false, "after a stop, which needs no policy")

	policy.Start()
	narrowed.awaitEnd("policy's return")
	sameGate.untilItHolds(t, srv.Client, unchanged.ID)
	for _, p := range []pulsing{untouched, unchanged} {
		p.want(true, "with no control changed")
		if log := fmt.Sprint(p.History()); strings.Contains(log, "no longer allowed") {
			t.Error(log)
		}
	}
}
