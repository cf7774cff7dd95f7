package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

func quotasCommand(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "quotas",
		Short:   "Show what is used and what is left of each quota",
		Example: "  reins quotas --server reins.example.com:7070\n  reins quotas --tenant payments --json",
		Args:    cobra.NoArgs,
	}
	request := &reinsv1.GetQuotasRequest{}
	cmd.Flags().StringVar(&request.Tenant, "tenant", "", "as an operator, show those of the tenant `NAME`")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		r, err := c.Admin.GetQuotas(ctx, request)
		if err != nil {
			return err
		}
		rows := [][]string{nil}
		for _, title := range []string{"QUOTA", "LIMIT", "USED", "LEFT", "RESETS"} {
			rows[0] = append(rows[0], c.stdout.Paint(render.Dim, title))
		}
		for _, q := range r.GetQuotas() {
			row := []string{q.GetName(), "none", quotaAmount(q, q.Used), quotaAmount(q, q.Left), ""}
			if q.GetLimit() != 0 {
				row[1] = quotaAmount(q, &q.Limit)
			}
			if q.GetResetsAt() != nil {
				row[4] = timestamp(q.GetResetsAt())
			}
			rows = append(rows, cells(row))
		}
		return c.show(r, render.Screen{}.Table(rows))
	})
}

func quotaAmount(q *reinsv1.Quota, amount *uint64) string {
	switch {
	case amount == nil:
		return ""
	case strings.HasSuffix(q.GetName(), "cost"):
		return render.Cost(*amount)
	case strings.HasSuffix(q.GetName(), "_bytes"):
		return fmt.Sprintf("%.1f MiB", float64(*amount)/(1<<20))
	}
	return fmt.Sprint(*amount)
}
