package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// An agent is a running harness: Reins, a peer or the bare loop.
type agent interface {
	// open starts a session in a folder.
	open(workspace string) (session string, err error)
	// turn sends a prompt and waits for the turn to end well.
	turn(session, prompt string) error
	stop()
}

// A server is an agent that holds all its sessions in one process.
type server interface {
	agent
	// pursue sets a goal and lets it run for at least so many rounds.
	pursue(session, objective string, rounds int) error
	memory() (mib float64)
}

// A task is a job with a session and a workspace of its own.
type task struct {
	*job
	agent              agent
	session, workspace string
}

func (l *lab) newTask(a agent, j *job) (t task, err error) {
	t.job, t.agent = l.model.add(j), a
	if t.workspace, err = l.workspace(); err == nil {
		t.session, err = a.open(t.workspace)
	}
	return t, err
}

// perform runs one turn of so many shell steps in a new session.
func (l *lab) perform(a agent, steps int) (task, error) {
	t, err := l.newTask(a, &job{steps: steps})
	if err != nil {
		return t, err
	}
	return t, t.run()
}

func (t task) run() error {
	if err := t.agent.turn(t.session, t.prompt()); err != nil {
		return err
	}
	return t.verify(t.steps)
}

// verify makes sure that time was not saved by skipping or refusing the work.
func (t task) verify(commands int) error {
	data, _ := os.ReadFile(filepath.Join(t.workspace, proofFile))
	if ran := strings.Count(string(data), "\n"); ran < commands {
		return fmt.Errorf("only %d of %d commands ran", ran, commands)
	}
	return nil
}

// each calls do with 0 to n-1, at most width at a time.
func each(n, width int, do func(int) error) error {
	var group errgroup.Group
	group.SetLimit(width)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}
