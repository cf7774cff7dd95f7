package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

func sessionsTurns(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "turns SESSION",
		Short:   "List a session's turns, oldest first, with how each ended and what it used",
		Example: "  reins sessions turns SESSION\n  reins sessions turns SESSION --json | jq -r .finalText",
		Args:    needs(1, 1),
	}
	return connected(cmd, start, func(ctx context.Context, c call) error {
		number := 0
		return listing[*reinsv1.Turn]{
			header: []string{"TURN", "OUTCOME", "STARTED", "TIME", "USED", "INPUT"},
			empty:  "No turns.",
			page: func(token string) ([]*reinsv1.Turn, string, error) {
				r, err := c.Sessions.ListTurns(ctx, &reinsv1.ListTurnsRequest{SessionId: c.args[0], PageToken: token})
				return r.GetTurns(), r.GetNextPageToken(), err
			},
			row: func(t *reinsv1.Turn) []string {
				number++
				return []string{
					fmt.Sprint(number), render.TurnOutcome(t), render.Ago(t.GetStartedAt()),
					render.Duration(t.GetDuration().AsDuration()), render.Spend(t.GetUsage()), render.TurnInput(t),
				}
			},
		}.print(c.output)
	})
}
