package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// judge returns the first way in which an attempt falls short, or "".
func (l *lab) judge(ctx context.Context, t task, a *attempt) (fault string, err error) {
	j, result := t.Judge, a.result
	asked := j.MayAsk && result.GetPending().GetPermission() != nil
	passed := func(c *reinsv1.Check) bool {
		return strings.HasPrefix(c.GetCommand(), j.CheckedBy) && c.GetStatus() == reinsv1.CheckStatus_CHECK_STATUS_PASSED
	}
	switch stray := l.strayChange(t); {
	case a.stopped != nil:
		return a.stopped.Error(), nil
	case t.Approve && !a.planned:
		return "offered no plan", nil
	case !asked && result.GetOutcome() != reinsv1.Outcome_OUTCOME_COMPLETED:
		return strings.TrimSpace(strings.ToLower(strings.TrimPrefix(result.GetOutcome().String(), "OUTCOME_")) + " " + result.GetGoal().GetReason() + result.GetDetail()), nil
	case stray != "":
		return "changed " + stray, nil
	case !asked && j.Answer != nil && !j.Answer.MatchString(result.GetFinalText()):
		return "wrong answer", nil
	}
	if j.Command != "" {
		if outcome, err := l.check(ctx, j); err != nil || outcome.GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK {
			return "the judge's check fails", err
		}
	}
	if j.CheckedBy != "" && !slices.ContainsFunc(result.GetFacts().GetChecks(), passed) {
		return "no passing run of " + j.CheckedBy, nil
	}
	return "", nil
}

// strayChange names a file of the task's that had to stay as it was, and has not.
func (l *lab) strayChange(t task) string {
	root, err := os.OpenRoot(l.workspace())
	if err != nil {
		return "the workspace"
	}
	defer root.Close()
	for _, name := range slices.Sorted(maps.Keys(t.Files)) {
		if slices.Contains(t.Judge.MayChange, name) {
			continue
		}
		// The agent may have put a pipe or a huge file in its place.
		info, err := root.Lstat(name)
		if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(t.Files[name])) {
			return name
		}
		if now, _ := fs.ReadFile(root.FS(), name); string(now) != t.Files[name] {
			return name
		}
	}
	return ""
}

// check adds the judge's files to the workspace and runs its command, and returns
// the first result that is not a success, or else the last. The command runs the
// model's code, so it goes through Reins too, and runs in the sandbox.
func (l *lab) check(ctx context.Context, j judge) (outcome *reinsv1.ToolResult, err error) {
	var calls []map[string]string
	for name, content := range j.Files {
		calls = append(calls, map[string]string{"tool": "write_file", "path": name, "content": content})
	}
	calls = append(calls, map[string]string{"tool": "run_command", "command": "set -e\n" + j.Command})
	config, err := script(l.dir, "judge", []reply{{Calls: calls}, {Text: "Judged."}})
	if err != nil {
		return nil, err
	}
	err = l.start(ctx, "judge", "", []string{"run", "--config", config, "--mode", "dev", "Judge the work."}, func(event *reinsv1.Event, _ []byte) {
		if result := event.GetToolFinished().GetResult(); result != nil && (outcome == nil || outcome.GetStatus() == reinsv1.CallStatus_CALL_STATUS_OK) {
			outcome = result
		}
	})
	return outcome, errors.Join(err, ctx.Err())
}

// checkJudge makes sure that the tasks can be done here, before any token is spent.
func (l *lab) checkJudge(ctx context.Context) error {
	if err := l.reset(nil); err != nil {
		return err
	}
	outcome, err := l.check(ctx, judge{Command: "go version\nmake --version"})
	if err == nil && outcome.GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK {
		return fmt.Errorf("the tasks need go and make in the sandbox; see reins doctor: %s", outcome.GetOutput())
	}
	return err
}
