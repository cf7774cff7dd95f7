package main

import (
	"fmt"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// A score is the counts of one task, or of several.
type score struct {
	tasks, solved, steps  int
	input, cached, output uint64
	// A call has failed if the tool could not do it. A command that ran has not, whatever its exit code.
	calls, failed, denied int
}

func (s *score) count(event *reinsv1.Event) {
	if event.GetModelReplied() != nil {
		s.steps++
	}
	// Each result has the session's total so far, with its summaries and the replies that broke off.
	if usage := event.GetResult().GetUsage(); usage != nil {
		s.input, s.cached, s.output = usage.GetInputTokens(), usage.GetCachedTokens(), usage.GetOutputTokens()
	}
	if result := event.GetToolFinished().GetResult(); result != nil {
		s.calls++
		switch status := result.GetStatus(); {
		case status == reinsv1.CallStatus_CALL_STATUS_DENIED:
			s.denied++
		case status == reinsv1.CallStatus_CALL_STATUS_TIMED_OUT, status == reinsv1.CallStatus_CALL_STATUS_FAILED && result.ExitCode == nil:
			s.failed++
		}
	}
}

func (s *score) add(other score) {
	s.tasks += other.tasks
	s.solved += other.solved
	s.steps += other.steps
	s.input += other.input
	s.cached += other.cached
	s.output += other.output
	s.calls += other.calls
	s.failed += other.failed
	s.denied += other.denied
}

const tableHead = `| Task | Solved | Steps | Input tokens | Cached | Output tokens | Calls | Failed | Denied | Fault |
|---|---|---|---|---|---|---|---|---|---|`

func (s score) row(name, fault string) string {
	// A fault may quote a provider.
	fault = strings.Trim(fmt.Sprintf("%.200q", strings.ReplaceAll(fault, "|", "/")), `"`)
	return fmt.Sprintf("| %s | %d of %d | %d | %d | %.0f%% | %d | %d | %d | %d | %s |", name, s.solved, s.tasks, s.steps,
		s.input, 100*float64(s.cached)/float64(max(s.input, 1)), s.output, s.calls, s.failed, s.denied, fault)
}
