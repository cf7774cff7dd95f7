package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/names"
)

func sessionsCommand(start Start) *cobra.Command {
	return group("sessions", "List, inspect, rename, undo, fork, stop and delete sessions, and run commands in them",
		sessionsList(start), sessionsShow(start), sessionsTurns(start), sessionsWatch(start), sessionsDiff(start), sessionsUndo(start),
		sessionsExec(start), sessionsPublish(start), sessionsFork(start), sessionsRename(start), sessionsLabel(start),
		sessionsStop(start), sessionsDelete(start), sessionsResumeGoals(start))
}

func sessionsList(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List sessions, the most recently active first",
		Example: "  reins sessions list --workspace .\n  reins sessions list --status waiting --label team=payments\n  reins sessions list --outcome failed\n  reins sessions list --mine --title overflow --created-after 7d",
		Args:    cobra.NoArgs,
	}
	filter := &reinsv1.SessionFilter{Labels: labelFlag(cmd, "only those with the label")}
	enumFlag(cmd, &filter.Status, "status", "only those with this `STATUS`")
	enumFlag(cmd, &filter.GoalPhase, "goal", "only those whose Goal is in this `PHASE`")
	enumFlag(cmd, &filter.LastOutcome, "outcome", "only those whose latest work had this `OUTCOME`")
	wordFlag(cmd, &filter.GoalReason, goal.Reasons, "goal-reason", "only those whose Goal stopped for this `REASON`")
	cmd.Flags().BoolVar(&filter.Mine, "mine", false, "only those that you created")
	cmd.Flags().StringVar(&filter.CreatedBy, "created-by", "", "only those of this `CREATOR`: a key's name, oidc:SUBJECT or local")
	cmd.Flags().StringVar(&filter.Title, "title", "", "only those whose title contains `TEXT`, in any letter case")
	timeFlag(cmd, &filter.CreatedAfter, past, "created-after", "only those created since this `TIME`: a date, or a span such as 7d")
	timeFlag(cmd, &filter.CreatedBefore, past, "created-before", "only those created before this `TIME`")
	timeFlag(cmd, &filter.ActiveAfter, past, "active-after", "only those whose status has changed since this `TIME`")
	timeFlag(cmd, &filter.ActiveBefore, past, "active-before", "only those whose status has not changed since this `TIME`")
	workspace := cmd.Flags().StringP("workspace", "w", "", "only those of this `FOLDER` or workspace id")
	everyone := cmd.Flags().Bool("all-tenants", false, "list every tenant's, as an operator")
	limit := cmd.Flags().Int("limit", 50, "list at most `N`; 0 lists all")
	return connected(cmd, start, func(ctx context.Context, c call) (err error) {
		if *workspace != "" {
			if filter.Workspace, err = resolveWorkspace(*workspace); err != nil {
				return err
			}
		}
		list := listing[*reinsv1.SessionSummary]{
			header: []string{"SESSION", "STATUS", "SINCE", "OUTCOME", "GOAL", "REASON", "WORKSPACE", "LABELS", "CREATOR", "TITLE"},
			limit:  *limit,
			empty:  "No sessions.",
			page: func(token string) ([]*reinsv1.SessionSummary, string, error) {
				r, err := c.Sessions.ListSessions(ctx, &reinsv1.ListSessionsRequest{Filter: filter, PageToken: token})
				return r.GetSessions(), r.GetNextPageToken(), err
			},
			row: func(s *reinsv1.SessionSummary) []string {
				return append(summaryRow(s), render.Labels(s.GetLabels()), render.Creator(s), s.GetTitle())
			},
		}
		if *everyone {
			list.header = append(list.header[:len(list.header)-3], "TENANT", "CREATOR")
			list.row = func(s *reinsv1.SessionSummary) []string {
				return append(summaryRow(s), s.GetTenant(), render.Creator(s))
			}
			list.page = func(token string) ([]*reinsv1.SessionSummary, string, error) {
				r, err := c.Admin.ListAllSessions(ctx, &reinsv1.ListAllSessionsRequest{Filter: filter, PageToken: token})
				return r.GetSessions(), r.GetNextPageToken(), err
			}
		}
		return list.print(c.output)
	})
}

func summaryRow(s *reinsv1.SessionSummary) []string {
	state := render.GoalState(&reinsv1.Goal{Phase: s.GetGoalPhase(), Armed: s.GetGoalArmed()})
	return []string{s.GetId(), render.Status(s), render.Ago(s.GetSince()), names.Of(s.GetLastOutcome()), state, s.GetGoalReason(), s.GetWorkspace()}
}

func sessionsShow(start Start) *cobra.Command {
	cmd := &cobra.Command{Use: "show SESSION", Short: "Show a session's controls, Goal, facts and what it waits for", Args: needs(1, 1)}
	return connected(cmd, start, func(ctx context.Context, c call) error {
		r, err := c.Sessions.GetSession(ctx, &reinsv1.GetSessionRequest{SessionId: c.args[0]})
		if err != nil {
			return err
		}
		if err := c.show(r.GetSession(), c.stdout.Session(r.GetSession())); err != nil || c.json {
			return err
		}
		facts, err := c.Sessions.GetFacts(ctx, &reinsv1.GetFactsRequest{SessionId: c.args[0]})
		if err != nil {
			return err
		}
		return c.print(c.stdout.Facts(facts.GetFacts()))
	})
}

func sessionsWatch(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch [SESSION]",
		Short: "Print a session's history and follow it, or follow all sessions",
		Long: `Print a session's history, and follow it until it is idle or waits for an
answer. With no session, print each change of any session's status until Ctrl-C.
Watching changes nothing: Ctrl-C leaves the session running.`,
		Args: needs(0, 1),
	}
	cursor := cmd.Flags().Uint64("cursor", 0, "start after the event with the sequence number `N`")
	forever := cmd.Flags().BoolP("follow", "f", false, "keep following when the session is idle")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		ctx, stop := interruptible(ctx)
		defer stop()
		var err error
		if len(c.args) == 0 {
			err = watchTenant(ctx, c)
		} else {
			err = watchSession(ctx, c, &reinsv1.WatchSessionRequest{SessionId: c.args[0], Cursor: *cursor, UntilSettled: !*forever})
		}
		if ctx.Err() != nil {
			return exitCancelled
		}
		return err
	})
}

func watchSession(ctx context.Context, c call, request *reinsv1.WatchSessionRequest) error {
	f := follower{call: c, transcript: true}
	for e, err := range c.Watch(ctx, request) {
		if err == nil {
			err = f.event(e)
		}
		if err != nil {
			return errors.Join(err, f.flush())
		}
	}
	return nil
}

func watchTenant(ctx context.Context, c call) error {
	c.progress(c.stderr.Note("Changes from now on, until Ctrl-C. `reins sessions list` shows how things stand."))
	for change, err := range c.WatchTenant(ctx, "") {
		if err != nil {
			return err
		}
		s := change.GetSession()
		row := []string{timestamp(s.GetSince()), s.GetId(), render.Status(s), names.Of(s.GetGoalPhase()), s.GetWorkspace(), names.Of(s.GetLastOutcome())}
		if change.GetDeleted() {
			// Its summary is the last one, and has that one's time.
			row[0], row[2] = timestamp(timestamppb.Now()), "deleted"
		}
		if err := c.show(change, render.Screen{}.Table([][]string{cells(row)})); err != nil {
			return err
		}
	}
	return nil
}

func sessionsFork(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "fork SESSION",
		Short:   "Copy a session's history and controls, and print the copy's id",
		Example: `  reins chat --session "$(reins sessions fork SESSION)"`,
		Args:    needs(1, 1),
	}
	turn := cmd.Flags().String("turn", "", "copy only up to the end of this `TURN`: its number, from 1, or its id")
	files := cmd.Flags().Bool("copy", false, "give it a workspace of its own, with the files as they were then")
	private := cmd.Flags().Bool("private", false, "hide it from all but you and the tenant's admins")
	labels := labelFlag(cmd, "in place of the parent's labels, tag the copy with")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		id, err := repl.Chat{Client: c.Client, Session: c.args[0]}.TurnID(ctx, *turn)
		if err != nil {
			return err
		}
		r, err := c.Sessions.ForkSession(ctx, &reinsv1.ForkSessionRequest{SessionId: c.args[0], TurnId: id, Labels: labels, CopyWorkspace: *files, Private: *private})
		if err != nil {
			return err
		}
		if workspace := r.GetSession().GetSummary().GetWorkspace(); *files && !c.json {
			c.progress(render.OneLine(fmt.Sprintf("Its workspace is %s, in %s. See its changes with: reins workspaces diff %[1]s", workspace, r.GetSession().GetWorkspacePath())))
		}
		return c.show(r.GetSession(), render.OneLine(r.GetSession().GetId()))
	})
}

func sessionsStop(start Start) *cobra.Command {
	cmd := &cobra.Command{Use: "stop SESSION...", Short: "End a session's turn, queue and jobs, and pause its Goal", Args: needs(1, -1)}
	anyTenant := cmd.Flags().Bool("any-tenant", false, "stop any tenant's session, as an operator")
	return connected(cmd, start, forEachArgument(func(ctx context.Context, c call, id string) error {
		stopped := "Stopped " + render.OneLine(id) + "."
		if *anyTenant {
			r, err := c.Admin.StopAnySession(ctx, &reinsv1.StopAnySessionRequest{SessionId: id})
			if err != nil {
				return err
			}
			return c.show(r.GetSession(), stopped)
		}
		r, err := c.Sessions.StopSession(ctx, &reinsv1.StopSessionRequest{SessionId: id})
		if err != nil {
			return err
		}
		return c.show(r.GetSession().GetSummary(), stopped)
	}))
}

func sessionsDelete(start Start) *cobra.Command {
	cmd := &cobra.Command{Use: "delete SESSION...", Short: "Erase a session; its workspace, audit trail and usage remain", Args: needs(1, -1)}
	return connected(cmd, start, forEachArgument(func(ctx context.Context, c call, id string) error {
		r, err := c.Sessions.DeleteSession(ctx, &reinsv1.DeleteSessionRequest{SessionId: id})
		// A server clears only its own data folder, so a session that is gone may still have its lines here.
		if reason := client.Reason(err); err == nil || reason == reinsv1.ErrorReason_ERROR_REASON_NOT_ENFORCED || reason == reinsv1.ErrorReason_ERROR_REASON_NOT_FOUND {
			if history, none := c.link.history(); none == nil {
				if err := history.Forget(id); err != nil {
					c.progress(c.stderr.Warning("Its lines stay in the input history: " + err.Error()))
				}
			}
		}
		if err != nil {
			return err
		}
		return c.show(r, "Deleted "+render.OneLine(id)+".")
	}))
}

// forEachArgument goes on past a failure: one bad id must not leave the other sessions running.
func forEachArgument(act func(context.Context, call, string) error) action {
	return func(ctx context.Context, c call) error {
		status := exitOK
		for _, arg := range c.args {
			if err := act(ctx, c, arg); err != nil {
				c.progress("reins: " + describe(err))
				status = statusOf(err)
			}
		}
		return status
	}
}
