package retention

import (
	"testing"
	"time"

	"github.com/reins/reins/services/internal/config"
)

func TestNothingExpiresForATenantWhoseOwnAgesAreNotKnown(t *testing.T) {
	t.Parallel()
	cfg, err := config.Parse("retention.sessions = '1h'\n[tenants.good]\n[tenants.faulty]", config.Options{DataDir: t.TempDir(), Getenv: func(string) string { return "" }})
	if err != nil {
		t.Fatal(err)
	}
	cfg.Faults = []config.Fault{{Tenant: "faulty", Kept: true}}
	for name, want := range map[string]time.Duration{"good": time.Hour, "faulty": 0, "absent": 0} {
		if got := agesOf(cfg, name).Shortest(); got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
