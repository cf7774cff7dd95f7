package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

func sessionsResumeGoals(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume-goals",
		Short: "Arm the Goals that a crash or a storage error disarmed, as an operator",
		Long: `Arm the Goals that a crash, a stop with no handover or a storage error disarmed,
and no others. They go on in the server, with what is left of their budgets.
It exits 1 if any could not be armed. Repeating it is harmless.`,
		Example: "  reins sessions resume-goals --server 127.0.0.1:7070 --tenant payments",
		Args:    cobra.NoArgs,
	}
	tenant := cmd.Flags().String("tenant", "", "only those of the tenant `NAME` (default: every tenant's)")
	l := &link{start: start}
	l.add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// Services in this process would end with it, and disarm the Goals again.
		if l.server == "" {
			return repl.Usagef("the Goals need a server to go on in; name it with --server HOST:PORT, or finish one here with: reins run --goal --session SESSION")
		}
		return l.do(cmd.Context(), args, func(ctx context.Context, c call) error { return resumeGoals(ctx, c, *tenant) })
	}
	return cmd
}

func resumeGoals(ctx context.Context, c call, tenant string) error {
	r, err := c.Admin.ResumeInterruptedGoals(ctx, &reinsv1.ResumeInterruptedGoalsRequest{Tenant: tenant})
	if err != nil {
		return err
	}
	var lines []string
	for _, s := range r.GetSessions() {
		lines = append(lines, render.OneLine("Resumed the Goal of "+s.GetId()+", of tenant "+s.GetTenant()+"."))
	}
	if err := c.show(r, render.Lines(lines...)); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(r.GetFailures())) {
		c.progress("reins: " + render.OneLine("the Goal of "+id+" was not resumed: "+r.GetFailures()[id]))
	}
	if len(r.GetFailures()) > 0 {
		return exitFailed
	}
	if len(lines) == 0 && !c.json {
		c.progress("No Goal was interrupted.")
	}
	return nil
}
