package cli

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/config"
)

// The files end in .txt so that Go takes the sample for no part of this module.
//
//go:embed tour
var tourFiles embed.FS

const (
	tourIntro = `This tour is scripted: no model is called, and its replies come from a file. The services, the policy, the sandbox and the tests are real. They work on a copy of a small Go project, which is deleted afterwards.`
	tourOutro = `That was the scripted tour. To use a real model, set ANTHROPIC_API_KEY or OPENAI_API_KEY and run "reins chat", or run "reins chat --backend ollama". "reins tour --console" shows the web console.`
)

func tourCommand(start Start, host Host) *cobra.Command {
	cmd := &cobra.Command{Use: "tour", Short: "Watch scripted agents, with no model needed", Long: `Watch a scripted agent fix a failing test, which needs Go. With --console, which
needs git, open the web console on scripted sessions in every state.`, Args: cobra.NoArgs}
	var level reinsv1.PermissionLevel
	permissionFlag(cmd, &level)
	inConsole := cmd.Flags().Bool("console", false, "show the web console, until Ctrl-C")
	web := newWebConsole(cmd, host)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *inConsole:
			return web.tour(cmd.Context(), level)
		case web.listen != "" || web.noBrowser:
			return repl.Usagef("--listen and --no-browser are for the web console; add --console")
		}
		return tour(cmd.Context(), start, level)
	}
	return cmd
}

func tour(ctx context.Context, start Start, level reinsv1.PermissionLevel) error {
	if _, err := exec.LookPath("go"); err != nil {
		return errors.New("the tour runs the tests of a Go project, and there is no go on PATH; install Go, or go straight to `reins chat`")
	}
	dir, err := unpackTour()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, stop := interruptible(ctx)
	defer stop()
	l := &link{start: start, local: config.Options{Path: filepath.Join(dir, "tour", "reins.toml"), DataDir: filepath.Join(dir, "data")}}
	return l.do(ctx, nil, func(ctx context.Context, c call) error {
		r, err := c.Sessions.CreateSession(ctx, &reinsv1.CreateSessionRequest{Session: &reinsv1.SessionOptions{
			Workspace: filepath.Join(dir, "tour", "project"), Controls: &reinsv1.Controls{Permission: level},
		}})
		if err != nil {
			return err
		}
		return playTour(ctx, &follower{call: c, session: r.GetSession().GetId(), transcript: true})
	})
}

// unpackTour returns a temporary folder with the tour's files.
func unpackTour() (string, error) {
	dir, err := os.MkdirTemp("", "reins-tour-")
	if err != nil {
		return "", err
	}
	if err := copyTour(dir); err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return dir, nil
}

func copyTour(dir string) error {
	return fs.WalkDir(tourFiles, "tour", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		path := filepath.Join(dir, strings.TrimSuffix(name, ".txt"))
		if entry.IsDir() {
			return os.Mkdir(path, 0o755)
		}
		data, err := tourFiles.ReadFile(name)
		if err != nil {
			return err
		}
		return os.WriteFile(path, data, 0o644)
	})
}

func playTour(interrupted context.Context, f *follower) error {
	s := f.stdout
	caption := func(text string) string { return "\n" + s.Hang("", render.Warn, text) + "\n" }
	chat := repl.Chat{Client: f.Client, Screen: s, Session: f.session}
	for _, step := range []struct{ caption, line string }{
		{tourIntro + "\n\n1. In plan mode the host refuses every write, whatever the model tries.", "/mode plan"},
		{"", "Plan a fix for the failing test."},
		{"2. In dev mode it may work, with its commands in a sandbox.", "/mode dev"},
		{"", "Fix the failing test."},
		{"3. The facts come from the host, not from the model.", "/facts"},
	} {
		var before string
		if step.caption != "" {
			before = caption(step.caption)
		}
		if repl.IsCommand(step.line) {
			before = render.Lines(before, s.Input(step.line))
		}
		reply, err := chat.Submit(context.WithoutCancel(interrupted), step.line)
		if err = errors.Join(err, f.print(render.Lines(before, reply.Text))); err != nil {
			return err
		}
		result, err := f.await(interrupted, repl.Work{}, false)
		switch {
		case interrupted.Err() != nil:
			return exitCancelled
		case err != nil:
			return err
		case result.GetOutcome() == reinsv1.Outcome_OUTCOME_FAILED:
			return errors.New("the tour did not go as its script expects; `reins doctor` checks the sandbox, and where there is none, as on macOS, run `reins tour --permission full-access`")
		}
	}
	return f.print(caption(tourOutro))
}
