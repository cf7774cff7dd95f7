package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/internal/usage"
)

const (
	reportPageSize = 500
	sinceUsage     = "only from this `TIME` on, or for a span up to now such as 7d"
	untilUsage     = "only before this `TIME`"
)

func auditCommand(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Print who changed and approved what, and every policy verdict",
		Example: "  reins audit --since 24h --kind answer\n  reins audit --session SESSION --json",
		Args:    cobra.NoArgs,
	}
	request := &reinsv1.ListAuditRecordsRequest{PageSize: reportPageSize}
	cmd.Flags().StringVar(&request.SessionId, "session", "", "only the session with this `ID`")
	enumFlag(cmd, &request.Kind, "kind", "only records of this `KIND`")
	timeFlag(cmd, &request.StartTime, past, "since", sinceUsage)
	timeFlag(cmd, &request.EndTime, past, "until", untilUsage)
	limit := cmd.Flags().Int("limit", 0, "print only the first `N`")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		return listing[*reinsv1.AuditRecord]{
			header: []string{"TIME", "SESSION", "ACTOR", "KIND", "ACTION", "DETAIL"},
			limit:  *limit,
			empty:  "No records.",
			page: func(token string) ([]*reinsv1.AuditRecord, string, error) {
				request.PageToken = token
				r, err := c.Admin.ListAuditRecords(ctx, request)
				return r.GetRecords(), r.GetNextPageToken(), err
			},
			row: func(r *reinsv1.AuditRecord) []string {
				return []string{timestamp(r.GetTime()), r.GetSessionId(), r.GetActor(), names.Of(r.GetKind()), r.GetAction(), auditDetail(r)}
			},
		}.print(c.output)
	})
}

func auditDetail(r *reinsv1.AuditRecord) string {
	parts := []string{names.Of(r.GetAnswer().GetPermission()), names.Of(r.GetAnswer().GetPlan().GetDecision()), r.GetKey().GetName()}
	if r.GetKind() == reinsv1.AuditKind_AUDIT_KIND_WORKSPACE {
		parts = append(parts, r.GetSubjectId(), r.GetGitUrl(), r.GetGitRef())
	}
	if r.GetControls() != nil {
		parts = append(parts, render.Controls(r.GetControls())...)
	}
	for _, grant := range r.GetGrants() {
		parts = append(parts, render.Action(grant.GetAction()))
	}
	for _, v := range r.GetVerdicts() {
		verdict := fmt.Sprintf("%s (%s: %s)", names.Of(v.GetDecision()), names.Of(v.GetLayer()), v.GetRule())
		if v.GetAction() != nil {
			verdict += " " + render.Action(v.GetAction())
		}
		if v.GetUses() > 1 {
			verdict += fmt.Sprintf(" %d times", v.GetUses())
		}
		parts = append(parts, verdict)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func usageCommand(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "usage",
		Short:   "Add up tokens and cost",
		Example: "  reins usage --since 30d --by day,model\n  reins usage --tenant '*' --by tenant",
		Args:    cobra.NoArgs,
	}
	request := &reinsv1.ReportUsageRequest{PageSize: reportPageSize}
	cmd.Flags().StringVar(&request.Tenant, "tenant", "", "as an operator, report on the tenant `NAME`, or * for all")
	cmd.Flags().StringVar(&request.SessionId, "session", "", "only the session with this `ID`")
	timeFlag(cmd, &request.StartTime, past, "since", sinceUsage)
	timeFlag(cmd, &request.EndTime, past, "until", untilUsage)
	cmd.Flags().Var(parsed(func(text string) error {
		for word := range strings.SplitSeq(text, ",") {
			dimension, err := names.Parse[reinsv1.UsageDimension](word)
			if err != nil {
				return err
			}
			request.GroupBy = append(request.GroupBy, dimension)
		}
		return nil
	}), "by", "break it down by a `LIST` of: "+strings.Join(names.Words[reinsv1.UsageDimension](), ", "))
	completeFlag(cmd, "by", names.Words[reinsv1.UsageDimension]())
	return connected(cmd, start, func(ctx context.Context, c call) error {
		var header []string
		for _, dimension := range request.GetGroupBy() {
			header = append(header, strings.ToUpper(names.Of(dimension)))
		}
		return listing[*reinsv1.UsageRow]{
			header: append(header, "REQUESTS", "INPUT", "CACHED", "OUTPUT", "COST"),
			empty:  "No usage.",
			page: func(token string) ([]*reinsv1.UsageRow, string, error) {
				request.PageToken = token
				r, err := c.Admin.ReportUsage(ctx, request)
				return r.GetRows(), r.GetNextPageToken(), err
			},
			row: func(r *reinsv1.UsageRow) []string { return usageRow(r, request.GetGroupBy()) },
		}.print(c.output)
	})
}

func usageRow(r *reinsv1.UsageRow, by []reinsv1.UsageDimension) (row []string) {
	for _, dimension := range by {
		switch dimension {
		case reinsv1.UsageDimension_USAGE_DIMENSION_TENANT:
			row = append(row, r.GetTenant())
		case reinsv1.UsageDimension_USAGE_DIMENSION_SESSION:
			row = append(row, r.GetSessionId())
		case reinsv1.UsageDimension_USAGE_DIMENSION_MODEL:
			row = append(row, strings.TrimSuffix(r.GetBackend()+"/"+r.GetModel(), "/"))
		case reinsv1.UsageDimension_USAGE_DIMENSION_DAY:
			row = append(row, r.GetTime().AsTime().Format(time.DateOnly))
		default:
			row = append(row, timestamp(r.GetTime()))
		}
	}
	u := r.GetUsage()
	cached := fmt.Sprintf("%d (%.0f%%)", u.GetCachedTokens(), 100*usage.CacheHitRate(u))
	return append(row, fmt.Sprint(u.GetRequests()), fmt.Sprint(u.GetInputTokens()), cached, fmt.Sprint(u.GetOutputTokens()), render.Cost(u.GetCostMicros()))
}
