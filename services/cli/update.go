package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

func sessionsRename(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rename SESSION TITLE...",
		Short:   "Give a session another title",
		Example: `  reins sessions rename SESSION Fix the overflow in billing`,
		Args:    needs(2, -1),
	}
	return connected(cmd, start, func(ctx context.Context, c call) error {
		title := strings.ToValidUTF8(strings.Join(c.args[1:], " "), "\uFFFD")
		r, err := c.Sessions.UpdateSession(ctx, &reinsv1.UpdateSessionRequest{SessionId: c.args[0], Title: &title})
		if err != nil {
			return err
		}
		return c.show(r.GetSession().GetSummary(), "Renamed "+render.OneLine(c.args[0])+".")
	})
}

func sessionsLabel(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "label SESSION [KEY=VALUE...]",
		Short:   "Add, replace or remove a session's labels",
		Example: `  reins sessions label SESSION team=payments --remove draft`,
		Args:    needs(1, -1),
	}
	remove := cmd.Flags().StringArray("remove", nil, "remove the label with this `KEY`; may be repeated")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		request := &reinsv1.UpdateSessionRequest{SessionId: c.args[0], Labels: map[string]string{}, RemoveLabels: *remove}
		for _, pair := range c.args[1:] {
			if err := setLabel(request.Labels, pair); err != nil {
				return repl.Usagef("label %q: %w", pair, err)
			}
		}
		r, err := c.Sessions.UpdateSession(ctx, request)
		if err != nil {
			return err
		}
		return c.show(r.GetSession().GetSummary(), render.Labels(r.GetSession().GetSummary().GetLabels()))
	})
}
