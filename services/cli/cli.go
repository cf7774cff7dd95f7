// Package cli is the reins command, but for `reins serve`. It reaches the
// services over gRPC like any other client, and imports none of them.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/config"
)

// version is set by the linker in a release build.
var version string

// Start runs all the services in this process. Calls on conn are the local
// user's, and stop drains and closes the services.
type Start func(ctx context.Context, cfg *config.Source) (conn grpc.ClientConnInterface, stop func(), err error)

// Options are what the binary adds to the client.
type Options struct {
	Start Start
	Host  Host
	// Commands are listed with those for operators.
	Commands []*cobra.Command
}

// Main runs the command line and returns the exit code.
func Main(opts Options) int {
	root := newRoot(opts)
	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		parsed = true
		return refuseEmpty(cmd)
	}
	cmd, err := root.ExecuteC()
	if err != nil && !parsed {
		err = repl.Usagef("%w\nSee `%s --help`.", err, cmd.CommandPath())
	}
	if _, silent := errors.AsType[exitStatus](err); err != nil && !silent {
		fmt.Fprintln(os.Stderr, "reins:", describe(err))
	}
	return int(statusOf(err))
}

func newRoot(opts Options) *cobra.Command {
	root := &cobra.Command{
		Use:   "reins",
		Short: "Run coding agents under controls that the host enforces",
		Long: `Reins runs coding agents in a sandbox, under controls that the host enforces
whatever the model says. Commands start the services in this process, unless
--server names a running one.`,
		Example: `  reins tour                        see it work, with no model needed
  reins chat                        work with an agent in this folder
  reins run "Fix the failing test"  run one task and print the answer
  reins console                     watch and approve in a browser
  reins serve                       offer the gRPC API`,
		Version:       Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	start := opts.Start
	add("Work", chatCommand(start), runCommand(start), acpCommand(start), consoleCommand(opts.Host), tourCommand(start, opts.Host), sessionsCommand(start), workspacesCommand(start))
	add("Check", doctorCommand(start), configCommand(), policyCommand(start))
	add("Operate", append(opts.Commands, keysCommand(start), auditCommand(start), usageCommand(start), quotasCommand(start))...)
	return root
}

// Version is the release's, or else the module's as Go recorded it.
func Version() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return cmp.Or(version, module, "(devel)")
}

// group returns a command that only holds others. It is runnable so that cobra
// refuses an unknown subcommand.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		var known []string
		for _, command := range commands {
			known = append(known, command.Name())
		}
		return fmt.Errorf("unknown command %q; choose from %s", args[0], strings.Join(known, ", "))
	}
	cmd.AddCommand(commands...)
	return cmd
}

// takesText is for a command whose arguments are free text, which may look like a flag.
func takesText(cmd *cobra.Command) {
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if errors.As(err, new(*pflag.NotExistError)) || errors.As(err, new(*pflag.InvalidSyntaxError)) {
			return fmt.Errorf("%w; if it is meant as text, put -- before it", err)
		}
		return err
	})
}

// needs accepts from least to most arguments; most < 0 is any number.
func needs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("wrong number of arguments; the form is: %s", cmd.UseLine())
		}
		return nil
	}
}
