package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// leaks keeps up a mixed load, in which any error fails the row, and then
// compares what the server holds with what it held after a short warm-up.
func leaks(l *lab) ([]finding, error) {
	metrics, err := freeAddr()
	if err != nil {
		return nil, err
	}
	r, err := l.serveReins(fmt.Sprintf("[telemetry]\nmetrics_listen = %q", metrics))
	if err != nil {
		return nil, err
	}
	// Connection pools close after 90 idle seconds, and an idle Go program collects every two minutes.
	rest := time.Duration(l.size(150, 1)) * time.Second
	var lives atomic.Int64
	var held [2][4]float64
	for i, duration := range []time.Duration{min(l.duration/10, 30*time.Second), l.duration} {
		end := time.Now().Add(duration)
		workers := l.size(16, 2)
		err := each(workers, workers, func(int) (err error) {
			for first := true; err == nil && (first || time.Now().Before(end)); first = false {
				lives.Add(1)
				err = r.sessionLife()
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		l.sleep(rest)
		if held[i], err = r.holdings(metrics); err != nil {
			return nil, err
		}
	}
	var findings []finding
	for i, kind := range []struct {
		unit  string
		slack float64
	}{{"goroutines", 1.1}, {"descriptors", 1.1}, {"processes", 1}, {"MiB of heap", 1.25}} {
		measure := fmt.Sprintf("After %v and %d sessions", l.duration, lives.Load())
		findings = append(findings, finding{measure, kind.unit, held[1][i], "before", held[0][i], atMost(kind.slack)})
	}
	return findings, nil
}

// sessionLife does a bit of everything in one session, with a watcher that never reads, and deletes it.
func (r *reins) sessionLife() error {
	workspaces := reinsv1.NewWorkspaceServiceClient(r.conn)
	created, err := workspaces.CreateWorkspace(r.ctx, &reinsv1.CreateWorkspaceRequest{})
	if err != nil {
		return err
	}
	workspace := created.GetWorkspace().GetId()
	id, err := r.open(workspace)
	if err != nil {
		return err
	}
	watching, leave := context.WithCancel(r.ctx)
	defer leave()
	script := [][]call{
		{{"write_file", map[string]string{"path": "a.txt", "content": "one\n"}}},
		{shell("seq 20000; sleep 60 &"), {"read_file", map[string]string{"path": "a.txt"}}},
		{{"edit_file", map[string]string{"path": "a.txt", "old_text": "one", "new_text": "two"}}},
		{{"grep", map[string]string{"pattern": "two"}}, {"list_dir", map[string]string{"path": "."}}},
	}
	work := r.lab.model.add(&job{steps: len(script), calls: func(n int) []call { return script[n-1] }})
	goal, stuck := r.lab.model.add(&job{steps: 1}), newGate(1)
	cancelled := &job{steps: 1, before: stuck.hold}
	defer func() {
		for _, j := range []*job{work, goal, cancelled} {
			r.lab.model.forget(j)
		}
	}()
	for _, step := range []func() error{
		func() error {
			return failure(r.sessions.WatchSession(watching, &reinsv1.WatchSessionRequest{SessionId: id, Deltas: true}))
		},
		func() error { return r.turn(id, work.prompt()) },
		func() error { return r.send(id, cancelled) },
		func() error { return stuck.await(r.lab, 1) },
		func() error { return failure(r.sessions.CancelTurn(r.ctx, &reinsv1.CancelTurnRequest{SessionId: id})) },
		func() error { return r.pursue(id, goal.prompt(), 3) },
		func() error { return failure(r.sessions.GetFacts(r.ctx, &reinsv1.GetFactsRequest{SessionId: id})) },
		func() error { return failure(r.sessions.ListSessions(r.ctx, &reinsv1.ListSessionsRequest{})) },
		func() error {
			return failure(workspaces.GetDiff(r.ctx, &reinsv1.GetDiffRequest{WorkspaceId: workspace}))
		},
		func() error {
			return failure(r.sessions.DeleteSession(r.ctx, &reinsv1.DeleteSessionRequest{SessionId: id}))
		},
		func() error {
			return failure(workspaces.DeleteWorkspace(r.ctx, &reinsv1.DeleteWorkspaceRequest{WorkspaceId: workspace}))
		},
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// holdings counts the server's goroutines, descriptors and processes, and its heap in MiB.
func (r *reins) holdings(metrics string) (held [4]float64, err error) {
	family := r.family()
	descriptors, err := os.ReadDir(family[0] + "/fd")
	if err != nil {
		return held, err
	}
	resp, err := http.Get("http://" + metrics + "/metrics")
	if err != nil {
		return held, err
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	gauge := func(name string) (value float64) {
		_, after, _ := strings.Cut(string(page), "\n"+name+" ")
		if _, missing := fmt.Sscan(after, &value); missing != nil {
			err = fmt.Errorf("the metrics lack %s", name)
		}
		return value
	}
	held = [4]float64{gauge("go_goroutines"), float64(len(descriptors)), float64(len(family)), gauge("go_memstats_heap_alloc_bytes") / (1 << 20)}
	return held, err
}
