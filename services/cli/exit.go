package cli

import (
	"errors"
	"fmt"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/config"
)

// exitStatus is an exit code. As an error, it ends a command that has already said why.
type exitStatus int

const (
	exitOK        exitStatus = 0
	exitFailed    exitStatus = 1
	exitUsage     exitStatus = 2
	exitHeld      exitStatus = 3
	exitCancelled exitStatus = 130
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

const exitCodesHelp = `Exit codes:
  0    the turn ended normally, the Goal is complete, or a plan is ready
  1    it failed
  2    bad usage or config, or Reins needs an upgrade
  3    the Goal is blocked or held, or a human is needed
  130  it was cancelled`

func outcomeStatus(outcome reinsv1.Outcome) exitStatus {
	switch outcome {
	case reinsv1.Outcome_OUTCOME_COMPLETED, reinsv1.Outcome_OUTCOME_PLAN_READY:
		return exitOK
	case reinsv1.Outcome_OUTCOME_NEEDS_HUMAN, reinsv1.Outcome_OUTCOME_GOAL_STOPPED:
		return exitHeld
	case reinsv1.Outcome_OUTCOME_CANCELLED:
		return exitCancelled
	default:
		return exitFailed
	}
}

// statusOf counts an error as bad usage if the fix lies in the command line, the config or
// the installation. A stop that is not yet enforced is a failure, so that no script relies on it.
func statusOf(err error) exitStatus {
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return status
	}
	if repl.IsUsage(err) || errors.As(err, new(*config.Error)) || client.Reason(err) == reinsv1.ErrorReason_ERROR_REASON_UPGRADE_NEEDED {
		return exitUsage
	}
	return exitFailed
}

func describe(err error) string {
	if client.Unreachable(err) {
		return "the server cannot be reached; check that `reins serve` runs at the address of --server, and whether it uses TLS\n" + render.Clean(err.Error())
	}
	return render.Clean(err.Error())
}
