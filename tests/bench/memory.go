package main

import (
	"fmt"
	"net/http"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// coolDown outlasts the 30 seconds for which Reins keeps a sandbox warm.
const coolDown = 35 * time.Second

func idleMemory(l *lab) ([]finding, error) {
	sessions := l.size(50, 3)
	found, err := l.onServers(func(s server) (float64, error) {
		after := func(n int) (float64, error) {
			err := each(n, 1, func(int) error { _, err := l.perform(s, 1); return err })
			if !l.quick {
				l.sleep(coolDown)
			}
			return s.memory(), err
		}
		one, err := after(1)
		if err != nil {
			return 0, err
		}
		all, err := after(sessions - 1)
		return (all - one) / float64(sessions-1) * 1024, err
	})
	return []finding{found.versus(codexServer, "Memory for an idle session, after one step", "KiB", atMost(1.0/10))}, err
}

// A gate holds the model's replies at one step of each turn.
type gate struct {
	step    int
	arrived chan struct{}
	open    chan struct{}
}

func newGate(step int) *gate { return &gate{step, make(chan struct{}), make(chan struct{})} }

func (g *gate) hold(step int, request *http.Request) {
	if step != g.step {
		return
	}
	for arrived := g.arrived; ; arrived = nil {
		select {
		case arrived <- struct{}{}:
		case <-g.open:
			return
		case <-request.Context().Done():
			return
		}
	}
}

// await waits for n more requests to reach the gate.
func (g *gate) await(l *lab, n int) error {
	for i := range n {
		select {
		case <-g.arrived:
		case <-l.ctx.Done():
			return l.ctx.Err()
		case <-time.After(time.Minute):
			return fmt.Errorf("only %d of %d turns reached step %d", i, n, g.step)
		}
	}
	return nil
}

// send starts a turn and does not follow it.
func (r *reins) send(session string, j *job) error {
	_, err := r.sessions.SendInput(r.ctx, &reinsv1.SendInputRequest{SessionId: session, Text: r.lab.model.add(j).prompt()})
	return err
}

func capacity(l *lab) ([]finding, error) {
	open, busy := l.size(10_000, 20), l.size(1000, 3)
	// Idle sessions are kept in memory, which they would otherwise leave.
	r, err := l.serveReins("[limits]\nsession_idle = \"1h\"")
	if err != nil {
		return nil, err
	}
	workspace, err := l.workspace()
	if err != nil {
		return nil, err
	}
	sessions := make([]string, open)
	if err := each(open, 16, func(i int) (err error) { sessions[i], err = r.open(workspace); return err }); err != nil {
		return nil, err
	}
	first, second := newGate(0), newGate(1)
	hold := func(step int, request *http.Request) {
		first.hold(step, request)
		second.hold(step, request)
	}
	defer close(second.open)
	if err := each(busy, 16, func(i int) error { return r.send(sessions[i], &job{steps: 1, before: hold}) }); err != nil {
		return nil, err
	}
	if err := first.await(l, busy); err != nil {
		return nil, err
	}
	thinking := r.memory()
	close(first.open)
	if err := second.await(l, busy); err != nil {
		return nil, err
	}
	measure := fmt.Sprintf("%d open sessions, %d of them ", open, busy)
	return []finding{
		{measure + "waiting for the model", "MiB", thinking, "budget", 1024, atMost(1)},
		{measure + "waiting again after a shell step", "MiB", r.memory(), "budget", 1024, atMost(1)},
	}, task{workspace: workspace}.verify(busy)
}
