package main

import (
	"errors"
	"fmt"
	"math"
	"os/exec"
	"strings"
	"time"
)

func shellStep(l *lab) ([]finding, error) {
	took, err := l.on(func(a agent, _ contender) (float64, error) {
		t, err := l.perform(a, l.size(50, 3))
		steps, _ := t.gaps()
		return median(steps), err
	}, reinsOnChat, reinsApart, grokBuild, reinsOnResponses, codexServer, noHarness)
	const measure = "Shell step, median"
	return []finding{
		took.versus(grokBuild, measure, "ms", atMost(1.0/8)),
		took.versus(codexServer, measure, "ms", atMost(1.0/20)),
		took.versus(noHarness, measure, "ms", atMost(1)),
		{"The same with the services apart, on PostgreSQL", "ms", took[reinsApart], string(grokBuild), took[grokBuild], atMost(1.0 / 5)},
	}, err
}

func longTurn(l *lab) (found []finding, _ error) {
	n := l.size(500, 20)
	for _, api := range []string{"openai-chat", "openai-responses", "anthropic"} {
		r, err := l.serveReins(l.model.backend(api))
		if err != nil {
			return nil, err
		}
		t, err := l.perform(r, n)
		r.stop()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", api, err)
		}
		steps, _ := t.gaps()
		found = append(found,
			finding{fmt.Sprintf("Shell step, last %d of %d, %s", n/10, n, api), "ms", median(steps[n-n/10:]), fmt.Sprint("the first ", n/10), median(steps[:n/10]), atMost(1.3)},
			finding{fmt.Sprintf("Shell step, p99 of %d, %s", n, api), "ms", quantile(steps, 0.99), "the median", median(steps), atMost(3)})
	}
	return found, nil
}

func throughput(l *lab) ([]finding, error) {
	sessions, steps := l.size(32, 2), l.size(20, 2)
	rates, err := l.on(func(a agent, _ contender) (rate float64, err error) {
		tasks := make([]task, sessions)
		_, err = l.perform(a, 1)
		for i := 0; i < sessions && err == nil; i++ {
			// A first turn without calls takes each harness past what it does only once.
			if tasks[i], err = l.perform(a, 0); err == nil {
				tasks[i].job = l.model.add(&job{steps: steps})
			}
		}
		if err != nil {
			return 0, err
		}
		l.sleep(time.Duration(l.size(1, 0)) * time.Second) // for what opening them set going
		start := time.Now()
		err = each(sessions, sessions, func(i int) error { return tasks[i].run() })
		return float64(sessions*steps) / time.Since(start).Seconds(), err
	}, reinsOnChat, reinsApart, grokBuild, reinsOnResponses, codexServer, noHarness)
	measure := fmt.Sprintf("%d sessions × %d shell steps", sessions, steps)
	return []finding{
		rates.versus(grokBuild, measure, "steps/s", atLeast(8)),
		rates.versus(codexServer, measure, "steps/s", atLeast(20)),
		rates.versus(noHarness, measure, "steps/s", target{}),
		{"The same with the services apart, on PostgreSQL", "steps/s", rates[reinsApart], string(grokBuild), rates[grokBuild], target{}},
	}, err
}

func goalRound(l *lab) ([]finding, error) {
	rounds := l.size(21, 3)
	found, err := l.onServers(func(s server) (float64, error) {
		t, err := l.newTask(s, &job{steps: 1})
		if err == nil {
			err = s.pursue(t.session, t.prompt(), rounds)
		}
		_, turns := t.gaps()
		return median(turns), errors.Join(err, t.verify(rounds))
	})
	return []finding{found.versus(codexServer, "Goal: final reply to the next round's request", "ms", atMost(1.0/15))}, err
}

// timeToRequest returns the median time from calling send to the model's first
// request, each time in a new workspace. A first try warms up and is not counted.
func (l *lab) timeToRequest(send func(workspace, prompt string) error) (float64, error) {
	var times []float64
	for range 1 + l.size(9, 1) {
		workspace, err := l.workspace()
		if err != nil {
			return 0, err
		}
		j := l.model.add(&job{})
		start := time.Now()
		if err := send(workspace, j.prompt()); err != nil {
			return 0, err
		}
		took, err := j.firstRequest(start)
		if err != nil {
			return 0, err
		}
		times = append(times, took)
	}
	return median(times[1:]), nil
}

func newSession(l *lab) ([]finding, error) {
	found, err := l.onServers(func(s server) (float64, error) {
		return l.timeToRequest(func(workspace, prompt string) error {
			session, err := s.open(workspace)
			if err != nil {
				return err
			}
			return s.turn(session, prompt)
		})
	})
	return []finding{found.versus(codexServer, "New session to first request", "ms", atMost(1.0/10))}, err
}

func processStart(l *lab) ([]finding, error) {
	var failures []error
	timed := func(command func(prompt string) *exec.Cmd) float64 {
		took, err := l.timeToRequest(func(workspace, prompt string) error {
			cmd := command(prompt)
			cmd.Dir = workspace
			return l.finish(cmd)
		})
		failures = append(failures, err)
		return took
	}
	home, err := l.reinsHome("")
	if err != nil {
		return nil, err
	}
	ours := timed(func(prompt string) *exec.Cmd { return l.command(home, l.reins, "run", "--json", prompt) })
	limit := timed(func(prompt string) *exec.Cmd {
		cmd := l.bareCommand(home)
		cmd.Stdin = strings.NewReader(prompt)
		return cmd
	})
	theirs := math.NaN()
	if l.codex != "" {
		codex, err := l.codexCommand()
		if err != nil {
			return nil, err
		}
		theirs = timed(func(prompt string) *exec.Cmd { return codex("exec", "--strict-config", "--json", prompt) })
	}
	const measure = "Process start to first request"
	return []finding{
		{measure, "ms", ours, "Codex", theirs, atMost(0.5)},
		{measure, "ms", ours, "no harness", limit, target{}},
	}, errors.Join(failures...)
}
