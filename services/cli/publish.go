package cli

import (
	"context"

	"github.com/spf13/cobra"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/repl"
)

func sessionsPublish(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "publish SESSION PORT...",
		Short:   "Bring a running session's ports to this machine's loopback, until Ctrl-C",
		Example: "  reins sessions publish --server reins.example.com:7070 SESSION 5173 8081:8080",
		Args:    needs(2, -1),
	}
	return connected(cmd, start, func(ctx context.Context, c call) error {
		ctx, stop := interruptible(ctx)
		defer stop()
		if _, err := c.Sessions.GetSession(ctx, &reinsv1.GetSessionRequest{SessionId: c.args[0]}); err != nil {
			return err
		}
		c.ports.Follow(c.args[0])
		for _, arg := range c.args[1:] {
			m, err := repl.ParseMapping(arg)
			if err == nil {
				err = c.ports.Publish(m)
			}
			if err != nil {
				return repl.Usagef("publish %s: %w", arg, err)
			}
			c.progress(c.stderr.Note(m.Describe()))
		}
		<-ctx.Done()
		return exitCancelled
	})
}
