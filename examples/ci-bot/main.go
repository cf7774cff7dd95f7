// Command ci-bot has an agent repair a failing build, and pushes exactly the files
// on which the host saw the check pass.
//
//	REINS_API_KEY=... GIT_TOKEN=... ci-bot -repo https://example.com/app.git -check "make test"
//
// With -prepare "npm ci" -attempts 3 it installs once, makes three attempts at the same
// time, each in a copy of the workspace, and pushes the first that passes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"iter"
	"log"
	"os"
	"path"
	"strconv"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

type bot struct {
	*client.Client
	source                 *reinsv1.GitSource
	prepare, check, branch string
	attempts               int
}

func main() {
	b := bot{source: &reinsv1.GitSource{Credential: &reinsv1.GitCredential{Token: os.Getenv("GIT_TOKEN")}}}
	server := flag.String("server", "127.0.0.1:7070", "the address of Reins")
	flag.StringVar(&b.source.Url, "repo", "", "the repository's URL")
	flag.StringVar(&b.source.Ref, "ref", "", "the branch or commit that fails")
	flag.StringVar(&b.prepare, "prepare", "", "a command to run once, before any attempt")
	flag.StringVar(&b.check, "check", "go test ./...", "the command that has to pass")
	flag.StringVar(&b.branch, "branch", "ci-bot/fix", "the branch to push")
	flag.IntVar(&b.attempts, "attempts", 1, "how many attempts to make at the same time")
	if flag.Parse(); b.attempts < 1 {
		log.Fatal("-attempts must be at least 1")
	}

	var err error
	if b.Client, err = client.Dial(*server, client.Options{APIKey: os.Getenv("REINS_API_KEY")}); err != nil {
		log.Fatal(err)
	}
	commit, err := b.repair(context.Background())
	if err != nil {
		log.Fatal("nothing was pushed: ", err)
	}
	fmt.Printf("pushed %s to %s\n", commit, b.branch)
}

func (b bot) repair(ctx context.Context) (commit string, err error) {
	prepared, err := b.prepared(ctx)
	if err != nil {
		return "", err
	}
	type attempt struct {
		workspace, tree string
		err             error
	}
	ended := make(chan attempt, b.attempts)
	for range b.attempts {
		session, err := b.open(ctx, prepared)
		if err != nil {
			return "", err
		}
		// Leaving a Run does not end its work.
		defer b.stop(ctx, session.GetId())
		go func() {
			tree, err := b.attempt(ctx, session.GetId())
			ended <- attempt{session.GetSummary().GetWorkspace(), tree, err}
		}()
	}

	var failures []error
	for range b.attempts {
		a := <-ended
		if a.err == nil {
			// If anything has changed the files since the check, such as a job, the push is refused.
			var pushed *reinsv1.PushBranchResponse
			if pushed, a.err = b.Workspaces.PushBranch(ctx, &reinsv1.PushBranchRequest{
				WorkspaceId: a.workspace, ExpectedTree: a.tree, Branch: b.branch, Message: "Make " + b.check + " pass", Credential: b.source.GetCredential(),
			}); a.err == nil {
				return pushed.GetCommit(), nil
			}
		}
		failures = append(failures, fmt.Errorf("workspace %s: %w", a.workspace, a.err))
	}
	return "", errors.Join(failures...)
}

// prepared clones the repository, and runs the command that prepares it.
func (b bot) prepared(ctx context.Context) (workspace string, err error) {
	created, err := b.Workspaces.CreateWorkspace(ctx, &reinsv1.CreateWorkspaceRequest{Source: &reinsv1.CreateWorkspaceRequest_Git{Git: b.source}})
	if workspace = created.GetWorkspace().GetId(); err != nil || b.prepare == "" {
		return workspace, err
	}
	result, err := follow("prepare", b.RunCommand(ctx, &reinsv1.RunCommandRequest{Session: &reinsv1.SessionOptions{Workspace: workspace}, Command: b.prepare}))
	if err == nil && result.GetOutcome() != reinsv1.Outcome_OUTCOME_COMPLETED {
		err = fmt.Errorf("%s failed: %q", b.prepare, result.GetCommandResult().GetOutput())
	}
	return workspace, err
}

// open returns the session of one attempt. Each of several gets a copy of the workspace.
func (b bot) open(ctx context.Context, workspace string) (*reinsv1.Session, error) {
	if b.attempts > 1 {
		copied, err := b.Workspaces.CopyWorkspace(ctx, &reinsv1.CopyWorkspaceRequest{WorkspaceId: workspace})
		if err != nil {
			return nil, err
		}
		workspace = copied.GetWorkspace().GetId()
	}
	created, err := b.Sessions.CreateSession(ctx, &reinsv1.CreateSessionRequest{
		Session: &reinsv1.SessionOptions{Workspace: workspace, Controls: &reinsv1.Controls{Mode: reinsv1.Mode_MODE_FULL_AUTO}},
	})
	return created.GetSession(), err
}

func (b bot) stop(ctx context.Context, session string) {
	if _, err := b.Sessions.StopSession(ctx, &reinsv1.StopSessionRequest{SessionId: session}); err != nil {
		log.Printf("%s may still be running: %v", session, err)
	}
}

// attempt returns the tree on which the check passed.
func (b bot) attempt(ctx context.Context, session string) (tree string, err error) {
	result, err := follow(session, b.Run(ctx, &reinsv1.RunRequest{
		SessionId: session,
		Prompt:    fmt.Sprintf("Make `%s` pass without weakening any test. Finish by running exactly that command.", b.check),
		Goal:      &reinsv1.GoalBudgets{MaxRounds: new(uint32(10))},
	}))
	if err != nil {
		return "", err
	}
	if result.GetOutcome() != reinsv1.Outcome_OUTCOME_COMPLETED {
		return "", fmt.Errorf("the outcome is %v", result.GetOutcome())
	}
	// The model's word is not enough. A check that ran before the last change is stale, not passed.
	for _, ran := range result.GetFacts().GetChecks() {
		if ran.GetCommand() == b.check && ran.GetStatus() == reinsv1.CheckStatus_CHECK_STATUS_PASSED && ran.GetTree() != "" {
			return ran.GetTree(), nil
		}
	}
	return "", errors.New("the check has not passed on the final files")
}

// follow logs a run's calls, and returns its result.
func follow(name string, events iter.Seq2[*reinsv1.Event, error]) (result *reinsv1.Result, _ error) {
	for event, err := range events {
		if err != nil {
			return nil, err
		}
		// Several calls can be open at once, and a call's id is unique only within its agent.
		callName := func(id string) string { return strconv.Quote(path.Join(name, event.GetAgentId(), id)) }
		if call := event.GetToolStarted().GetCall(); call != nil {
			log.Printf("%s: %q %.120q", callName(call.GetId()), call.GetName(), call.GetArguments())
		}
		if finished := event.GetToolFinished(); finished != nil {
			log.Printf("%s: %v", callName(finished.GetCallId()), finished.GetResult().GetStatus())
		}
		result = event.GetResult()
	}
	return result, nil
}
