package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// An attempt is what the agent did with a task.
type attempt struct {
	score
	result     *reinsv1.Result
	planned    bool  // it offered a plan
	stopped    error // the bound that it met, if any
	transcript []byte
}

// measure has the agent try a task, and judges the attempt. The fault is empty
// if it is solved. An error means that the model could not be measured.
func (l *lab) measure(ctx context.Context, t task) (s score, fault string, err error) {
	if err := l.reset(t.Files); err != nil {
		return s, "", err
	}
	a, err := l.try(ctx, t)
	if err == nil {
		err = os.WriteFile(filepath.Join(l.transcripts, t.name+".jsonl"), a.transcript, 0o644)
	}
	switch {
	case ctx.Err() != nil:
		return s, "", context.Cause(ctx)
	case err != nil:
		return s, "", err
	case a.result.GetStopReason() == reinsv1.StopReason_STOP_REASON_FAILED && a.result.GetUsage().GetRequests() == 0:
		return s, "", fmt.Errorf("the backend gave no reply: %s", a.result.GetDetail())
	}
	fault, err = l.judge(ctx, t, a)
	a.tasks = 1
	if fault == "" {
		a.solved = 1
	}
	return a.score, fault, err
}

func (l *lab) try(ctx context.Context, t task) (*attempt, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, l.timeout, fmt.Errorf("not done in %v", l.timeout))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	a := &attempt{}
	see := func(event *reinsv1.Event, line []byte) {
		a.transcript = append(a.transcript, line...)
		a.count(event)
		if a.steps > l.steps || a.steps == l.steps && len(event.GetModelReplied().GetReply().GetCalls()) > 0 {
			stop(fmt.Errorf("not done in %d steps", l.steps))
		}
		if result := event.GetResult(); result != nil {
			a.result = result
		}
	}
	model := []string{"--backend", l.backend}
	for flag, value := range map[string]string{"--config": l.config, "--model": l.model, "--persona": l.persona} {
		if value != "" {
			model = append(model, flag, value)
		}
	}
	err := l.start(ctx, "agent", "", slices.Concat([]string{"run"}, model, t.Flags, []string{"--", t.Prompt}), see)
	a.planned = a.result.GetOutcome() == reinsv1.Outcome_OUTCOME_PLAN_READY
	if err == nil && t.Approve && a.planned && ctx.Err() == nil {
		err = l.start(ctx, "agent", "/plan approve\n", slices.Concat([]string{"chat", "--continue"}, model), see)
	}
	a.stopped = context.Cause(ctx)
	return a, err
}
