package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/cli/internal/sampleremote"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/names"
)

const consoleTourIntro = `This tour is scripted: no model is called, its replies come from files, and its prices are made up. The services, the policy, the sandbox and the git remote are real. All is deleted afterwards.`

// A scene is one session of the console's tour. It plays the script of its name.
type scene struct {
	name, title, prompt string
	// want is how it must end. Unspecified is for one that goes on.
	want    reinsv1.Outcome
	goal    bool
	planned bool
	// feedback, if set, sends its plan back for a revision.
	feedback string
}

func scenes() []scene {
	const done, waits = reinsv1.Outcome_OUTCOME_COMPLETED, reinsv1.Outcome_OUTCOME_NEEDS_HUMAN
	return []scene{
		{name: "fix", title: "a fix to undo or push", prompt: "Fix the failing test.", want: done},
		{name: "claim", title: "a claim that the facts contradict", prompt: "Make quantities count, and check that the tests pass.", want: done},
		{name: "live", title: "a command with live output", prompt: "Run a day's orders through the till."},
		{name: "question", title: "a question", prompt: "Add a ten per cent discount.", want: waits},
		{name: "permission", title: "a permission request", prompt: "Add totals in euros.", want: waits},
		{name: "plan", title: "a revised plan", prompt: "Add printed receipts.", want: reinsv1.Outcome_OUTCOME_PLAN_READY, planned: true, feedback: "Document it too."},
		{name: "goal-active", title: "a Goal at work", prompt: "Keep the tests passing.", goal: true},
		{name: "goal-complete", title: "a completed Goal", prompt: "Make every test pass.", goal: true, want: done},
		{name: "goal-blocked", title: "a blocked Goal", prompt: "Add sales tax for every region.", goal: true, want: reinsv1.Outcome_OUTCOME_GOAL_STOPPED},
		{name: "failure", title: "a failed turn", prompt: "Rewrite the README.", want: reinsv1.Outcome_OUTCOME_FAILED},
		{name: "crew", title: "two crews", prompt: "Review the project.", want: done},
		{name: "image", title: "an image", prompt: "What does sales.png show?", want: done},
	}
}

// tour serves the console on a temporary data folder, with a session in every state.
func (w *webConsole) tour(ctx context.Context, level reinsv1.PermissionLevel) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	dir, err := unpackTour()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	files := filepath.Join(dir, "tour", "console")
	remote, err := sampleremote.Start(filepath.Join(files, "project"))
	if err != nil {
		return err
	}
	defer remote.Close()
	w.local = config.Options{Path: filepath.Join(files, "reins.toml"), DataDir: filepath.Join(dir, "data")}
	if err := addSceneBackends(w.local.Path, remote.RefusingURL); err != nil {
		return err
	}
	return w.do(ctx, nil, func(ctx context.Context, c call) error {
		c.progress(c.stderr.Note(consoleTourIntro))
		c.progress("Data folder: " + w.local.DataDir)
		defer stopAll(context.WithoutCancel(ctx), c)
		var playing sync.WaitGroup
		for _, s := range scenes() {
			playing.Go(func() {
				if err := s.play(ctx, c, remote.URL, level); err != nil && ctx.Err() == nil {
					c.progress(c.stderr.Warning(fmt.Sprintf("The session with %s did not go as its script expects: %s. `reins doctor` checks the sandbox; where there is none, add --permission full-access.", s.title, describe(err))))
				}
			})
		}
		if playing.Wait(); ctx.Err() != nil {
			return exitCancelled
		}
		return w.run(ctx, c)
	})
}

// addSceneBackends adds a backend for each script, and one whose server refuses every request.
func addSceneBackends(configFile, refusingURL string) error {
	settings, err := os.ReadFile(configFile)
	scripts, listErr := os.ReadDir(filepath.Join(filepath.Dir(configFile), "scripts"))
	if err := errors.Join(err, listErr); err != nil {
		return err
	}
	const backend = "\n[backends.scripted-%s]\nmodel = 'scripted'\nprices = { input = 3, output = 15 }\n%s\n"
	for _, script := range scripts {
		settings = fmt.Appendf(settings, backend, strings.TrimSuffix(script.Name(), ".toml"), "api = 'script'\nscript = 'scripts/"+script.Name()+"'")
	}
	settings = fmt.Appendf(settings, backend, "failure", "api = 'openai-chat'\nbase_url = '"+refusingURL+"'")
	return os.WriteFile(configFile, settings, 0o600)
}

func (s scene) play(ctx context.Context, c call, gitURL string, level reinsv1.PermissionLevel) error {
	labels := map[string]string{"scripted": "true", "scene": s.name}
	cloned, err := c.Workspaces.CreateWorkspace(ctx, &reinsv1.CreateWorkspaceRequest{Labels: labels, Source: &reinsv1.CreateWorkspaceRequest_Git{Git: &reinsv1.GitSource{Url: gitURL}}})
	if err != nil {
		return err
	}
	if s.want == reinsv1.Outcome_OUTCOME_NEEDS_HUMAN { // These run no command, and full access would leave nothing to ask for.
		level = reinsv1.PermissionLevel_PERMISSION_LEVEL_UNSPECIFIED
	}
	request := &reinsv1.RunRequest{Prompt: s.prompt, Session: &reinsv1.SessionOptions{
		Workspace: cloned.GetWorkspace().GetId(), Title: "Scripted: " + s.title, Labels: labels,
		Controls: &reinsv1.Controls{Mode: reinsv1.Mode_MODE_DEV, Permission: level, PlanGateClosed: s.planned},
		Settings: &reinsv1.Settings{Backend: "scripted-" + s.name},
	}}
	if s.goal {
		request.Goal = &reinsv1.GoalBudgets{MaxRoundsWithoutProgress: new(uint32)}
	}
	var last *reinsv1.Event
	for last, err = range c.Run(ctx, request) {
		if err != nil || s.want == reinsv1.Outcome_OUTCOME_UNSPECIFIED && last.GetToolStarted() != nil {
			return err
		}
	}
	if plan := last.GetResult().GetPending(); plan.GetPlan() != nil && s.feedback != "" {
		if last, err = revise(ctx, c, last.GetSessionId(), plan, s.feedback); err != nil {
			return err
		}
	}
	if result := last.GetResult(); result.GetOutcome() != s.want {
		return fmt.Errorf("it ended as %s: %s", names.Of(result.GetOutcome()), result.GetDetail())
	}
	return nil
}

// revise sends a plan back, and returns the event with the result.
func revise(ctx context.Context, c call, session string, plan *reinsv1.Interaction, feedback string) (last *reinsv1.Event, err error) {
	answer := repl.Decide(plan, reinsv1.PlanDecision_PLAN_DECISION_REVISE, feedback)
	_, err = c.Sessions.AnswerInteraction(ctx, &reinsv1.AnswerInteractionRequest{SessionId: session, InteractionId: plan.GetId(), Answer: answer})
	if err != nil {
		return nil, err
	}
	for e, err := range c.Watch(ctx, &reinsv1.WatchSessionRequest{SessionId: session, UntilSettled: true}) {
		if last = e; err != nil {
			return nil, err
		}
	}
	return last, nil
}

// stopAll spares the tour's end the wait for steps that nobody will see.
func stopAll(ctx context.Context, c call) {
	// If a call fails, the services' own stop ends the work a little later.
	listed, _ := c.Sessions.ListSessions(ctx, &reinsv1.ListSessionsRequest{PageSize: 500})
	for _, session := range listed.GetSessions() {
		if session.GetStatus() != reinsv1.SessionStatus_SESSION_STATUS_IDLE {
			_, _ = c.Sessions.StopSession(ctx, &reinsv1.StopSessionRequest{SessionId: session.GetId()})
		}
	}
}
