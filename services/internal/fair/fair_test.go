package fair

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// These tests run on a simulated clock.

const piece = time.Millisecond

// crowd has sessions of a tenant do pieces of work until ctx ends, and counts them.
func crowd(ctx context.Context, g *Gate, wg *sync.WaitGroup, name string, weight, sessions int) (done func() int) {
	var mu sync.Mutex
	var pieces int
	for range sessions {
		wg.Go(func() {
			for ctx.Err() == nil {
				p, _ := g.Enter(ctx, name, weight)
				time.Sleep(piece)
				p.Leave()
				mu.Lock()
				pieces++
				mu.Unlock()
			}
		})
	}
	return func() int { return pieces }
}

func TestATenantThatIsAloneNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Gate{Places: 1, Lease: time.Hour}
		unhindered := func() bool {
			first, _ := g.Enter(t.Context(), "a", 100)
			defer first.Leave()
			brief, cancel := context.WithTimeout(t.Context(), piece)
			defer cancel()
			_, waited := g.Enter(brief, "a", 100)
			return first == nil && waited == 0
		}
		if !unhindered() {
			t.Error("it waited with nobody else about")
		}
		if g.Announce("b"); unhindered() {
			t.Error("it did not wait beside another tenant")
		}
		if time.Sleep(presence); !unhindered() {
			t.Error("it waited after the other had gone")
		}
	})
}

func TestAQuietTenantPassesACrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Gate{Places: 2, Lease: 10 * piece}
		g.Announce("quiet")
		ctx, stop := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		crowd(ctx, g, &wg, "busy", 100, 64)
		for range 20 {
			time.Sleep(7 * piece / 2)
			first, waited := g.Enter(ctx, "quiet", 100)
			second, waitedToo := g.Enter(ctx, "quiet", 100)
			if waited > 0 || waitedToo > 20*piece {
				t.Errorf("its two pieces waited %v and %v", waited, waitedToo)
			}
			first.Leave()
			second.Leave()
		}
		stop()
		wg.Wait()
	})
}

func TestTenantsThatNeverWaitDoNotStarveOneThatDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Gate{Places: 2, Lease: 10 * piece}
		g.Announce("nobody")
		ctx, stop := context.WithTimeout(t.Context(), 200*piece)
		defer stop()
		var wg sync.WaitGroup
		busy := crowd(ctx, g, &wg, "busy", 100, 4)
		for _, name := range []string{"a", "b", "c", "d", "e", "f"} {
			time.Sleep(piece / 7)
			crowd(ctx, g, &wg, name, 100, 1)
		}
		if wg.Wait(); busy() < 150 {
			t.Errorf("it did %d pieces while each of the others did 200", busy())
		}
	})
}

func TestTimeFollowsTheWeightsAndNotTheSessions(t *testing.T) {
	for _, weight := range []int{100, 300, 1000} {
		synctest.Test(t, func(t *testing.T) {
			g := &Gate{Places: 4, Lease: 10 * piece}
			g.Announce("nobody")
			ctx, stop := context.WithTimeout(t.Context(), 1000*piece)
			defer stop()
			var wg sync.WaitGroup
			many, few := crowd(ctx, g, &wg, "many", 100, 64), crowd(ctx, g, &wg, "few", weight, 8)
			wg.Wait()
			if ratio := float64(few()) / float64(many()-64) * 100 / float64(weight); ratio < 0.9 || ratio > 1.1 {
				t.Errorf("with the weights %d and 100 they did %d and %d pieces", weight, few(), many())
			}
			if total := few() + many(); total < 4*1000 {
				t.Errorf("places stood empty: %d pieces were done", total)
			}
		})
	}
}

func TestWorkThatWaitsForSomethingElseLosesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Gate{Places: 1, Lease: piece}
		g.Announce("other")
		slow, _ := g.Enter(t.Context(), "a", 100)
		next, waited := g.Enter(t.Context(), "a", 100)
		if waited != piece || slow.Held() || !next.Held() {
			t.Errorf("waited %v; held: %v and %v", waited, slow.Held(), next.Held())
		}
		if slow.Leave(); !next.Held() || g.taken != 1 {
			t.Error("a late Leave freed another's place")
		}
	})
}

func TestNoOrderOfCallsLosesAPlaceOrStrandsAWaiter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := &Gate{Places: rapid.IntRange(1, 3).Draw(t, "places"), Lease: time.Hour}
		g.Announce("nobody")
		var places []*Place
		for range rapid.IntRange(1, 60).Draw(t, "calls") {
			if len(places) == 0 || rapid.Bool().Draw(t, "enter") {
				p, _ := g.ask(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "tenant"), rapid.IntRange(1, 10_000).Draw(t, "weight"))
				places = append(places, p)
			} else {
				rapid.SampledFrom(places).Draw(t, "place").Leave()
			}
			held := 0
			for _, tenant := range g.tenants {
				if held += tenant.holds; len(tenant.waiting) > 0 && g.taken < g.Places {
					t.Fatalf("%s waits beside a free place", tenant.name)
				}
			}
			for _, p := range places {
				if p.extra && p.Held() {
					held--
				}
			}
			if held != g.taken || held > g.Places {
				t.Fatalf("tenants hold %d places, and %d are taken", held, g.taken)
			}
		}
		for _, p := range places {
			p.Leave()
		}
		if g.taken != 0 || len(g.tenants) != 0 {
			t.Fatalf("%d places and %d tenants are left", g.taken, len(g.tenants))
		}
	})
}
