package goal_test

import (
	"os"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/usage"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties()
	os.Exit(m.Run())
}

var defaults = &reinsv1.GoalBudgets{MaxRounds: new(uint32(256)), MaxRoundsWithoutProgress: new(uint32(3))}

func must(g *reinsv1.Goal, err error) *reinsv1.Goal {
	if err != nil {
		panic(err)
	}
	return g
}

func TestEachBudgetStopsTheGoalAndResumeRenewsIt(t *testing.T) {
	for reason, budgets := range map[string]*reinsv1.GoalBudgets{
		goal.MaxRounds:  {MaxRounds: new(uint32(2))},
		goal.MaxTokens:  {MaxTokens: new(uint64(200))},
		goal.MaxTime:    {MaxTime: durationpb.New(2 * time.Second)},
		goal.NoProgress: {MaxRoundsWithoutProgress: new(uint32(2))},
	} {
		g := goal.Set(0, "work", budgets, defaults)
		for range 2 {
			for range 2 {
				if got := goal.Exhausted(g); got != "" {
					t.Fatalf("%s: stopped early with %s", reason, got)
				}
				g = goal.Spend(g, 1, &reinsv1.Usage{InputTokens: 90, OutputTokens: 10}, time.Second)
				g = goal.EndTurn(g, true, goal.Stalled)
			}
			if got := goal.Exhausted(g); got != reason {
				t.Fatalf("Exhausted = %q, want %q", got, reason)
			}
			g = must(goal.Resume(must(goal.Block(g, reason))))
		}
		if got := g.GetSpent().GetRounds(); got != 4 {
			t.Errorf("%s: total rounds = %d, want 4", reason, got)
		}
	}
}

func TestZeroTurnsADefaultOff(t *testing.T) {
	g := goal.Set(0, "work", &reinsv1.GoalBudgets{MaxRounds: new(uint32(0)), MaxRoundsWithoutProgress: new(uint32(0))}, defaults)
	for range 300 {
		g = goal.EndTurn(goal.Spend(g, 1, nil, 0), true, goal.Stalled)
	}
	if got := goal.Exhausted(g); got != "" {
		t.Errorf("Exhausted = %q with both limits off", got)
	}
}

func TestTheModelCanDeclareBlockedFromRoundThreeOrInAHumansTurn(t *testing.T) {
	g := goal.Set(0, "work", nil, defaults)
	for round, accepted := range []bool{true, false, false, true, true} {
		if _, err := goal.DeclareBlocked(g, "stuck", uint32(round), 3); (err == nil) != accepted {
			t.Errorf("round %d: err = %v, want accepted = %t", round, err, accepted)
		}
	}
}

func TestOnlyResumeArmsAndNothingReopensOrRefunds(t *testing.T) {
	type transition func(*reinsv1.Goal) (*reinsv1.Goal, error)
	transitions := map[string]transition{
		"edit":     func(g *reinsv1.Goal) (*reinsv1.Goal, error) { return goal.Edit(g, "other", nil) },
		"pause":    func(g *reinsv1.Goal) (*reinsv1.Goal, error) { return goal.Pause(g, goal.ByHuman) },
		"resume":   goal.Resume,
		"disarm":   func(g *reinsv1.Goal) (*reinsv1.Goal, error) { return goal.Disarm(g, goal.Forked) },
		"block":    func(g *reinsv1.Goal) (*reinsv1.Goal, error) { return goal.Block(g, goal.MaxRounds) },
		"give up":  func(g *reinsv1.Goal) (*reinsv1.Goal, error) { return goal.DeclareBlocked(g, "", 3, 3) },
		"complete": func(g *reinsv1.Goal) (*reinsv1.Goal, error) { return goal.DeclareComplete(g, "") },
	}
	order := []string{"edit", "pause", "resume", "disarm", "block", "give up", "complete"}
	rapid.Check(t, func(t *rapid.T) {
		g := goal.Set(7, "work", nil, defaults)
		for _, name := range rapid.SliceOf(rapid.SampledFrom(order)).Draw(t, "transitions") {
			g = goal.Spend(g, 1, &reinsv1.Usage{InputTokens: 5}, time.Second)
			before := proto.CloneOf(g)
			next, err := transitions[name](g)
			switch {
			case !proto.Equal(g, before):
				t.Fatalf("%s changed its argument", name)
			case err != nil:
				continue
			case !goal.Open(g):
				t.Fatalf("%s changed a complete Goal", name)
			case next.GetRevision() <= g.GetRevision():
				t.Fatalf("%s kept the revision", name)
			case next.GetArmed() && !g.GetArmed() && name != "resume":
				t.Fatalf("%s armed the Goal", name)
			case next.GetArmed() && next.GetPhase() != goal.Active:
				t.Fatalf("%s left an armed Goal in %v", name, next.GetPhase())
			case usage.Tokens(next.GetSpent().GetUsage()) != usage.Tokens(g.GetSpent().GetUsage()) || !proto.Equal(next.GetBudgets(), g.GetBudgets()):
				t.Fatalf("%s changed the spend or the budgets", name)
			}
			g = next
		}
	})
}
