package cli

import (
	"context"

	"github.com/spf13/cobra"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/repl"
)

// turnFlag adds --turn. An empty value is refused, since a script's unset variable must not choose another turn.
func turnFlag(cmd *cobra.Command, id *string, number *uint32, usage string) {
	cmd.Flags().Var(parsed(func(text string) (err error) {
		if text == "" {
			return repl.Usagef("give a turn's number or id")
		}
		*id, *number, err = repl.ParseTurn(text)
		return err
	}), "turn", usage+": its number, from 1, or its id")
}

func sessionsUndo(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undo SESSION",
		Short: "Take back what a session's last turn did to the files",
		Long: `Take back the last turn that changed files, what its commands did included.
What someone else has changed since is left alone, and named.

Exit codes:
  0  all was taken back
  1  there is nothing to undo, the checkpoint is gone, or a path could not be written
  2  bad usage
  3  some paths were left alone`,
		Example: "  reins sessions undo SESSION\n  reins sessions undo SESSION --turn 2 --dry-run\n  reins sessions undo SESSION --redo",
		Args:    needs(1, 1),
	}
	request := &reinsv1.RestoreFilesRequest{}
	turnFlag(cmd, &request.TurnId, &request.Turn, "take back all from this `TURN` on")
	cmd.Flags().BoolVar(&request.Redo, "redo", false, "take back the last undo")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only say what would happen")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		request.SessionId = c.args[0]
		r, err := c.Sessions.RestoreFiles(ctx, request)
		if err == nil {
			err = c.show(r.GetResult(), c.stdout.Restored(r.GetResult(), request.GetDryRun()))
		}
		if err != nil {
			return err
		}
		status := exitOK
		for _, kept := range r.GetResult().GetKept() {
			if status = exitHeld; kept.GetReason() == reinsv1.KeptReason_KEPT_REASON_FAILED {
				return exitFailed
			}
		}
		return status
	})
}

func sessionsDiff(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "diff SESSION [PATH]...",
		Short:   "Print what a session, or one turn, changed in the files",
		Long:    "Print what a session, or one turn, changed in the files. The patch goes to stdout,\nand the list of files to stderr. Paths are relative to the workspace.",
		Example: "  reins sessions diff SESSION src\n  reins sessions diff SESSION --turn 2 | git apply",
		Args:    needs(1, -1),
	}
	request := &reinsv1.GetTurnDiffRequest{}
	turnFlag(cmd, &request.TurnId, &request.Turn, "only this `TURN`")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		request.SessionId, request.Paths = c.args[0], c.args[1:]
		r, err := c.Sessions.GetTurnDiff(ctx, request)
		if err != nil {
			return err
		} else if !c.json {
			c.progress(c.stderr.Files(r.GetFiles()))
		}
		return c.patch(r)
	})
}
