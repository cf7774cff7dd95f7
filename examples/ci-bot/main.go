// Command ci-bot has an agent repair a failing build, and pushes the repair to
// a branch only if the host saw the check pass on the final files.
//
//	REINS_API_KEY=... GIT_TOKEN=... ci-bot -repo https://example.com/app.git -check "make test"
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

func main() {
	server := flag.String("server", "127.0.0.1:7070", "the address of Reins")
	repo := flag.String("repo", "", "the repository's URL")
	ref := flag.String("ref", "", "the branch or commit that fails")
	check := flag.String("check", "go test ./...", "the command that has to pass")
	branch := flag.String("branch", "ci-bot/fix", "the branch to push")
	flag.Parse()

	c, err := client.Dial(*server, client.Options{APIKey: os.Getenv("REINS_API_KEY")})
	if err != nil {
		log.Fatal(err)
	}
	source := &reinsv1.GitSource{Url: *repo, Ref: *ref, Credential: &reinsv1.GitCredential{Token: os.Getenv("GIT_TOKEN")}}
	commit, err := repair(context.Background(), c, source, *check, *branch)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("pushed %s to %s\n", commit, *branch)
}

// callName ties a result to its call. Several calls can be open at once, and a call's
// id is unique only within its agent.
func callName(event *reinsv1.Event, id string) string {
	return strconv.Quote(path.Join(event.GetAgentId(), id))
}

func repair(ctx context.Context, c *client.Client, source *reinsv1.GitSource, check, branch string) (commit string, err error) {
	created, err := c.Workspaces.CreateWorkspace(ctx, &reinsv1.CreateWorkspaceRequest{
		Source: &reinsv1.CreateWorkspaceRequest_Git{Git: source},
	})
	if err != nil {
		return "", err
	}
	workspace := created.GetWorkspace().GetId()

	var result *reinsv1.Result
	for event, err := range c.Run(ctx, &reinsv1.RunRequest{
		Session: &reinsv1.SessionOptions{Workspace: workspace, Controls: &reinsv1.Controls{Mode: reinsv1.Mode_MODE_FULL_AUTO}},
		Prompt:  fmt.Sprintf("Make `%s` pass without weakening any test. Finish by running exactly that command.", check),
		Goal:    &reinsv1.GoalBudgets{MaxRounds: new(uint32(10))},
	}) {
		if err != nil {
			return "", err
		}
		if call := event.GetToolStarted().GetCall(); call != nil {
			log.Printf("%s: %q %.120q", callName(event, call.GetId()), call.GetName(), call.GetArguments())
		}
		if finished := event.GetToolFinished(); finished != nil {
			log.Printf("%s: %v", callName(event, finished.GetCallId()), finished.GetResult().GetStatus())
		}
		result = event.GetResult()
	}

	// The model's word is not enough. A check that ran before the last change is stale, not passed.
	passed := slices.ContainsFunc(result.GetFacts().GetChecks(), func(ran *reinsv1.Check) bool {
		return ran.GetCommand() == check && ran.GetStatus() == reinsv1.CheckStatus_CHECK_STATUS_PASSED
	})
	if result.GetOutcome() != reinsv1.Outcome_OUTCOME_COMPLETED || !passed {
		return "", fmt.Errorf("nothing was pushed: outcome %v, check passed: %v; see workspace %s", result.GetOutcome(), passed, workspace)
	}
	pushed, err := c.Workspaces.PushBranch(ctx, &reinsv1.PushBranchRequest{
		WorkspaceId: workspace, Branch: branch, Message: "Make " + check + " pass", Credential: source.GetCredential(),
	})
	return pushed.GetCommit(), err
}
