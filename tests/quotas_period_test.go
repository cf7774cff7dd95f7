package tests

import (
	"fmt"
	"testing"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestAMonthlyCapBindsUntilTheNextMonthAndATenantReadsWhatIsLeft(t *testing.T) {
	t.Parallel()
	database := pgtest.Start(t).Database(t)
	env := harness.NewFunc(t, failoverConfig(database, "10s")+`[tenants.a]
quotas = { tokens = 150, period = "monthly", sessions = 5, workspaces = 3, disk_bytes = 1_000_000_000 }
[tenants.b]`, func(*providertest.Request) providertest.Reply {
		return providertest.Reply{Text: "Done.", Usage: providertest.Usage{Input: 90, Output: 10}}
	})
	server := env.Serve()
	member, viewer := server.As("a", reinsv1.Role_ROLE_MEMBER), server.As("a", reinsv1.Role_ROLE_VIEWER)
	quota := func(name string) *reinsv1.Quota {
		for _, q := range harness.Call(t, viewer.Admin.GetQuotas, &reinsv1.GetQuotasRequest{}).GetQuotas() {
			if q.GetName() == name {
				return q
			}
		}
		return nil
	}
	want := func(name string, used, left uint64) {
		t.Helper()
		if q := quota(name); q.GetUsed() != used || q.Left == nil || q.GetLeft() != left {
			t.Errorf("%s: got %v, want %d used and %d left", name, q, used, left)
		}
	}
	s := member.NewSession(&reinsv1.SessionOptions{Workspace: member.NewWorkspace()})
	s.Send("work")
	want("tokens", 100, 50)
	want("sessions", 1, 4)
	want("workspaces", 1, 2)
	if disk := quota("disk_bytes"); disk.Used == nil || disk.GetUsed()+disk.GetLeft() != 1e9 || quota("cost").Left != nil {
		t.Errorf("got %v and %v", disk, quota("cost"))
	}
	s.Send("work")
	want("tokens", 200, 0)
	resets := quota("tokens").GetResetsAt().AsTime()
	if resets.Day() != 1 || resets.Hour() != 0 || time.Until(resets) < 0 || time.Until(resets) > 31*24*time.Hour {
		t.Errorf("it resets at %v", resets)
	}
	_, err := member.Sessions.SendInput(harness.Context(t), &reinsv1.SendInputRequest{SessionId: s.ID, Text: "work"})
	harness.WantReason(t, err, "QUOTA_EXCEEDED", "monthly cap of 150 tokens", resets.Format(time.RFC3339), "quotas.tokens")

	_, err = server.As("b", reinsv1.Role_ROLE_ADMIN).Admin.GetQuotas(harness.Context(t), &reinsv1.GetQuotasRequest{Tenant: "a"})
	harness.WantReason(t, err, "FORBIDDEN")
	env.CLI("quotas", "--tenant", "a", "--server", server.Addr).Want(0, "LEFT", "tokens", "150", "200", "953.7 MiB")
	env.CLI("quotas", "--tenant", "nobody", "--server", server.Addr).Want(2, "not in the server's config")

	// What was used is now last month's.
	pgtest.Exec(t, database, fmt.Sprintf(`UPDATE tenants SET month = %d`, resets.AddDate(0, -2, 0).UnixMicro()))
	want("tokens", 0, 150)
	s.Send("work").WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
	want("tokens", 100, 50)
}
