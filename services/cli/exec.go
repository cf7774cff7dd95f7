package cli

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

func sessionsExec(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec SESSION [--] COMMAND...",
		Short: "Run your own command in a session's sandbox, with no model request",
		Long: `Run your own command in a session's sandbox. One argument is a shell command
line; several are a program and its arguments. The level, posture, Plan gate and
prohibitions apply, and the mode does not. It is in the log and the facts.

The output goes to stdout as it is printed, and the exit code is the command's.
One that was refused, timed out or cut off gives 1, and one that was cancelled 130.`,
		Example: "  reins sessions exec SESSION --allow-host npm 'npm ci && npm test'\n  reins sessions exec SESSION -- go test -run 'A|B' ./...",
		Args:    needs(2, -1),
	}
	takesText(cmd)
	l := &link{start: start}
	timeout := cmd.Flags().Duration("timeout", 0, "end the command after this `TIME` (default: limits.command_timeout)")
	background := cmd.Flags().Bool("background", false, "leave the command running as a job; needs --server")
	live := cmd.Flags().Bool("command-output", false, "with --json, also print the output while the command runs")
	l.addNetwork(cmd)
	l.addPublish(cmd)
	l.add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		line, err := commandLine(args[1:])
		switch {
		case err != nil:
			return err
		case *timeout < 0 || *timeout > math.MaxInt32*time.Second:
			return repl.Usagef("--timeout is out of range; write a time such as 90s or 1h30m")
		case *background && l.server == "":
			return repl.Usagef("a job would end with this command; start `reins serve`, and add --server")
		}
		request := &reinsv1.RunCommandRequest{
			SessionId: args[0], Command: line,
			Options: &reinsv1.CommandOptions{TimeoutSeconds: uint32(math.Ceil(timeout.Seconds())), Background: *background},
		}
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		return l.do(ctx, args, func(interrupted context.Context, c call) error {
			request.CommandOutput = *live || !c.json
			return execute(interrupted, c, request)
		})
	}
	return cmd
}

// commandLine keeps each of several arguments one word.
func commandLine(args []string) (string, error) {
	if len(args) == 1 && strings.ToValidUTF8(args[0], "") == args[0] {
		return args[0], nil
	} else if len(args) == 1 {
		return "", repl.Usagef("the command line is not valid UTF-8; give the program and its arguments one by one")
	}
	words := make([]string, len(args))
	for i, arg := range args {
		var err error
		if words[i], err = syntax.Quote(arg, syntax.LangBash); err != nil {
			return "", repl.Usagef("argument %d: %w", i+1, err)
		}
	}
	return strings.Join(words, " "), nil
}

func execute(interrupted context.Context, c call, request *reinsv1.RunCommandRequest) error {
	f := &follower{call: c, session: request.GetSessionId(), unnamed: true, ownCommand: true}
	result, err := f.follow(interrupted, c.RunCommand(context.WithoutCancel(interrupted), request))
	switch ran := result.GetCommandResult(); {
	case interrupted.Err() != nil:
		return exitCancelled
	case err != nil:
		return err
	case ran == nil && result.GetPending() != nil:
		c.progress(c.stderr.Note("The command stays queued, and runs once that is answered."))
	case ran == nil:
		c.progress(c.stderr.Failure("The command did not run: " + result.GetDetail()))
	case !c.json && len(ran.GetChecks())+len(result.GetFacts().GetFilesChanged()) > 0:
		c.progress(c.stderr.Facts(result.GetFacts()))
	}
	if code := result.GetCommandResult().GetExitCode(); code != 0 {
		return exitStatus(code)
	}
	return outcomeStatus(result.GetOutcome())
}

// showOwnCommand prints the result of the command that is followed. Its output is what
// was asked for, so what is left of that goes to stdout.
func (f *follower) showOwnCommand(result *reinsv1.ToolResult) error {
	rest, known := f.live.unprinted(render.Printed(result))
	if !known {
		f.progress(f.stderr.Warning("The live output broke off. What was stored of it follows, from its start."))
		rest = render.Printed(result)
	}
	if result.ExitCode == nil && result.GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK {
		f.progress(f.stderr.Failure(strings.TrimLeft(rest, "\n")))
		return nil
	}
	defer f.progress(f.stderr.Exit(result))
	if !f.live.whole {
		return f.content(result, rest, render.Clean)
	}
	// Only the host's notes are left. They must not stand on an unfinished line.
	if !strings.HasSuffix(f.live.end, "\n") && isTerminal(os.Stdout) {
		fmt.Println()
	}
	f.progress(render.Clean(strings.TrimSpace(rest)))
	return nil
}
