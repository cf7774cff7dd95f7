package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reins/reins/services/cli/internal/acp"
	"github.com/reins/reins/services/cli/internal/repl"
)

func acpCommand(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "acp",
		Short: "Be an editor's agent, over the Agent Client Protocol",
		Long: `Speak the Agent Client Protocol on stdin and stdout. An editor starts this
command, and names the folder of each session. The flags say how a new session
starts; one that is loaded keeps its own controls.`,
		Example: `  reins acp
  reins acp --mode dev --plan
  reins acp --server reins.example.com:7070 --workspace ws_abc123`,
		Args: needs(0, 0),
	}
	flags := newSessionFlags(cmd, start)
	cmd.Flags().Lookup("workspace").Usage = "`FOLDER` to work in, or a workspace's id (default: the editor's folder)"
	// These are about one session, or about what is printed.
	unfit := []string{"continue", "session", "title", "publish", "json"}
	for _, name := range unfit {
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, name := range unfit {
			if cmd.Flags().Changed(name) {
				return repl.Usagef("--%s does not go with acp, where the editor opens the sessions and reads the output", name)
			}
		}
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		// An editor that has closed its end must not kill the process before that has ended its commands.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		return flags.link.do(ctx, args, func(ctx context.Context, c call) error { return serveEditor(ctx, c, flags) })
	}
	return cmd
}

func serveEditor(interrupted context.Context, c call, flags *sessionFlags) error {
	options, err := flags.options(interrupted, c.Client)
	if err != nil {
		return err
	}
	if flags.workspace == "" {
		options.Workspace = ""
	}
	if isTerminal(os.Stdin) {
		c.progress(c.stderr.Note("This command is for an editor to start. At a terminal, use `reins chat`. Ctrl-D leaves."))
	}
	acp.Serve(interrupted, acp.Options{
		Client: c.Client, InProcess: flags.link.server == "", Session: options, Resolve: resolveWorkspace,
		Goal: flags.goal, Budgets: &flags.budgets, Version: Version(),
		Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}, os.Stdin, os.Stdout)
	return nil
}
