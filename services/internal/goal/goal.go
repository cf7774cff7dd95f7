// Package goal is the Goal's state machine. Every function is pure: it returns a
// new Goal and leaves its argument alone. Session applies the transitions, and
// the driver asks Exhausted whether another round is due.
package goal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/usage"
)

// The phases.
const (
	Active    = reinsv1.GoalPhase_GOAL_PHASE_ACTIVE
	Paused    = reinsv1.GoalPhase_GOAL_PHASE_PAUSED
	Blocked   = reinsv1.GoalPhase_GOAL_PHASE_BLOCKED
	Completed = reinsv1.GoalPhase_GOAL_PHASE_COMPLETE
)

// Why a Goal is blocked, paused or disarmed.
const (
	MaxRounds    = "max_rounds"
	MaxTokens    = "max_tokens"
	MaxTime      = "max_time"
	NoProgress   = "no_progress"
	ByModel      = "model"
	ByHuman      = "human"
	Cancelled    = "cancelled"
	PlanRejected = "plan_rejected"
	TurnFailed   = "turn_failed"
	Resumed      = "resumed"
	Forked       = "forked"
	OwnerChanged = "owner_changed"
	Shutdown     = "shutdown"
	StorageError = "storage_error"
)

// Reasons lists them all.
var Reasons = []string{
	MaxRounds, MaxTokens, MaxTime, NoProgress, ByModel, ByHuman, Cancelled, PlanRejected, TurnFailed, Resumed, Forked, OwnerChanged, Shutdown, StorageError,
}

// Transitions that the Goal's phase does not allow.
var (
	ErrNone     = errors.New("there is no Goal; set one first")
	ErrComplete = errors.New("the Goal is already complete; set a new one")
)

// Runnable reports whether the driver should continue g, which may be nil.
func Runnable(g *reinsv1.Goal) bool {
	return g.GetPhase() == Active && g.GetArmed()
}

// Open reports whether there is a Goal that is not complete.
func Open(g *reinsv1.Goal) bool {
	return g != nil && g.GetPhase() != Completed
}

// Set makes an armed Goal. lastRevision is the highest that the session has used,
// so that an idle event of an earlier Goal can never match this one.
func Set(lastRevision uint64, objective string, budgets, defaults *reinsv1.GoalBudgets) *reinsv1.Goal {
	return &reinsv1.Goal{
		Objective: objective,
		Revision:  lastRevision + 1,
		Phase:     Active,
		Armed:     true,
		Budgets:   overlay(budgets, defaults),
	}
}

// Edit changes the objective, if one is given, and the budgets that are set.
func Edit(g *reinsv1.Goal, objective string, budgets *reinsv1.GoalBudgets) (*reinsv1.Goal, error) {
	return revise(g, func(g *reinsv1.Goal) {
		g.Objective = cmp.Or(objective, g.GetObjective())
		g.Budgets = overlay(budgets, g.GetBudgets())
	})
}

// Pause stops an active Goal until a human resumes it.
func Pause(g *reinsv1.Goal, reason string) (*reinsv1.Goal, error) {
	if g.GetPhase() == Blocked {
		return nil, errors.New("the Goal is already blocked; resume or clear it")
	}
	return stop(g, Paused, reason, "")
}

// Resume arms a Goal. One that had stopped gets a fresh allowance.
func Resume(g *reinsv1.Goal) (*reinsv1.Goal, error) {
	return revise(g, func(g *reinsv1.Goal) {
		if !Runnable(g) {
			g.AllowanceStart, g.RoundsWithoutProgress, g.RoundsOfRepeats = g.GetSpent(), 0, 0
		}
		g.Phase, g.Armed, g.Reason, g.Declaration = Active, true, "", ""
	})
}

// InterruptedReasons are those of a Goal that was disarmed through no decision of
// a human's, and no fault of its own work.
var InterruptedReasons = []string{OwnerChanged, Shutdown, StorageError}

// Interrupted reports whether g was disarmed for one of the InterruptedReasons.
func Interrupted(g *reinsv1.Goal) bool {
	return g.GetPhase() == Active && slices.Contains(InterruptedReasons, g.GetReason())
}

// Rearm lets an interrupted Goal go on with what is left of its allowance.
func Rearm(g *reinsv1.Goal) (*reinsv1.Goal, error) {
	return revise(g, func(g *reinsv1.Goal) { g.Armed, g.Reason = true, "" })
}

// Disarm keeps the phase and stops the continuation.
func Disarm(g *reinsv1.Goal, reason string) (*reinsv1.Goal, error) {
	return stop(g, g.GetPhase(), reason, g.GetDeclaration())
}

// Block is the host's stop, for a spent budget or a lack of progress.
func Block(g *reinsv1.Goal, reason string) (*reinsv1.Goal, error) {
	return stop(g, Blocked, reason, "")
}

// DeclareBlocked is the model's stop. round is 0 in a human's turn, where it is
// always accepted.
func DeclareBlocked(g *reinsv1.Goal, declaration string, round, minRounds uint32) (*reinsv1.Goal, error) {
	if Open(g) && round != 0 && round < minRounds {
		return nil, fmt.Errorf("this is round %d, and blocked is accepted from round %d; try another approach", round, minRounds)
	}
	return stop(g, Blocked, ByModel, declaration)
}

// DeclareComplete commits the model's word. Nothing evaluates it.
func DeclareComplete(g *reinsv1.Goal, declaration string) (*reinsv1.Goal, error) {
	return stop(g, Completed, "", declaration)
}

// Spend adds to what the Goal has used.
func Spend(g *reinsv1.Goal, rounds uint32, used *reinsv1.Usage, elapsed time.Duration) *reinsv1.Goal {
	next := proto.CloneOf(g)
	next.Spent = &reinsv1.GoalSpend{
		Rounds: g.GetSpent().GetRounds() + rounds,
		Usage:  usage.Sum(g.GetSpent().GetUsage(), used),
		Time:   durationpb.New(g.GetSpent().GetTime().AsDuration() + elapsed),
	}
	return next
}

// Progress is what a turn did that is new to the Goal.
type Progress int

// The degrees of progress.
const (
	// Stalled is a turn with no successful call whose arguments or result are new.
	Stalled Progress = iota
	// Repeated is one that changed no file and only repeated earlier calls, with
	// some new result. Polling looks like this, and so does reading the clock.
	Repeated
	// Advanced is any other.
	Advanced
)

// repeatsFactor gives polling longer than a loop whose results never change.
const repeatsFactor = 4

// EndTurn counts a turn towards the no-progress limits. Only a round can add to
// a count, but progress in any turn clears it.
func EndTurn(g *reinsv1.Goal, round bool, made Progress) *reinsv1.Goal {
	count := func(rounds uint32, clearedBy Progress) uint32 {
		switch {
		case made >= clearedBy:
			return 0
		case round:
			return rounds + 1
		}
		return rounds
	}
	next := proto.CloneOf(g)
	next.RoundsWithoutProgress, next.RoundsOfRepeats = count(g.GetRoundsWithoutProgress(), Repeated), count(g.GetRoundsOfRepeats(), Advanced)
	return next
}

// Exhausted returns why no further round may start, or "" if one may.
func Exhausted(g *reinsv1.Goal) string {
	budgets := g.GetBudgets()
	if reason := Overspent(g); reason != "" {
		return reason
	}
	patience := budgets.GetMaxRoundsWithoutProgress()
	if reached(g.GetRoundsWithoutProgress(), patience) || reached(uint64(g.GetRoundsOfRepeats()), repeatsFactor*uint64(patience)) {
		return NoProgress
	}
	if reached(g.GetSpent().GetRounds()-g.GetAllowanceStart().GetRounds(), budgets.GetMaxRounds()) {
		return MaxRounds
	}
	return ""
}

// Overspent returns the budget that ends even a running turn, or "".
func Overspent(g *reinsv1.Goal) string {
	tokens := usage.Tokens(g.GetSpent().GetUsage()) - usage.Tokens(g.GetAllowanceStart().GetUsage())
	if reached(tokens, g.GetBudgets().GetMaxTokens()) {
		return MaxTokens
	}
	if left, limited := TimeLeft(g); limited && left <= 0 {
		return MaxTime
	}
	return ""
}

// TimeLeft returns what remains of the time budget, if there is one.
func TimeLeft(g *reinsv1.Goal) (left time.Duration, limited bool) {
	budget := g.GetBudgets().GetMaxTime().AsDuration()
	used := g.GetSpent().GetTime().AsDuration() - g.GetAllowanceStart().GetTime().AsDuration()
	return budget - used, budget > 0
}

func reached[N uint32 | uint64](used, limit N) bool {
	return limit != 0 && used >= limit
}

func stop(g *reinsv1.Goal, phase reinsv1.GoalPhase, reason, declaration string) (*reinsv1.Goal, error) {
	return revise(g, func(g *reinsv1.Goal) {
		g.Phase, g.Armed, g.Reason, g.Declaration = phase, false, reason, declaration
	})
}

func revise(g *reinsv1.Goal, change func(*reinsv1.Goal)) (*reinsv1.Goal, error) {
	switch {
	case g == nil:
		return nil, ErrNone
	case !Open(g):
		return nil, ErrComplete
	}
	next := proto.CloneOf(g)
	next.Revision++
	change(next)
	return next, nil
}

func overlay(top, base *reinsv1.GoalBudgets) *reinsv1.GoalBudgets {
	merged := &reinsv1.GoalBudgets{}
	proto.Merge(merged, base)
	proto.Merge(merged, top)
	// Merging would mix the two durations' seconds and nanoseconds.
	merged.MaxTime = cmp.Or(top.GetMaxTime(), base.GetMaxTime())
	return merged
}
