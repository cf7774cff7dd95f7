package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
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
	var posts atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { posts.Add(1) }))
	defer receiver.Close()
	settings, err := l.webhookTo(receiver.URL)
	r := &reins{lab: l}
	if err == nil {
		r.home, err = l.reinsHome(settings)
	}
	if err == nil {
		err = r.start("--metrics-listen", metrics)
	}
	if err != nil {
		return nil, err
	}
	transport := &http.Client{Transport: &http.Transport{}}
	clients := []*reins{r, r.overJSON(transport)}
	// Connection pools close after 90 idle seconds, and an idle Go program collects every two minutes.
	rest := time.Duration(l.size(150, 1)) * time.Second
	var lives, handovers atomic.Int64
	var held [2][4]float64
	for i, duration := range []time.Duration{min(l.duration/10, 30*time.Second), l.duration} {
		end := time.Now().Add(duration)
		workers := l.size(16, 2)
		err := each(workers+1, workers+1, func(worker int) (err error) {
			for first := true; err == nil && (first || time.Now().Before(end)); first = false {
				if worker == workers {
					err = r.takeOver(&handovers)
				} else {
					lives.Add(1)
					err = clients[worker%2].sessionLife()
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		transport.CloseIdleConnections()
		l.sleep(rest)
		if held[i], err = r.holdings(metrics); err != nil {
			return nil, err
		}
	}
	if !l.quick && posts.Load() < lives.Load() {
		return nil, fmt.Errorf("%d sessions led to only %d webhooks", lives.Load(), posts.Load())
	}
	var findings []finding
	for i, kind := range []struct {
		unit  string
		slack float64
	}{{"goroutines", 1.1}, {"descriptors", 1.1}, {"processes", 1}, {"MiB of heap", 1.25}} {
		measure := fmt.Sprintf("After %v, %d sessions, %d handovers and %d webhooks", l.duration, lives.Load(), handovers.Load(), posts.Load())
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
		{{"grep", map[string]string{"pattern": "two"}}, {"list_dir", map[string]string{"path": "."}}, shell("cat a.txt"), shell("ls")},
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
		func() error {
			return failure(r.sessions.GetTurnDiff(r.ctx, &reinsv1.GetTurnDiffRequest{SessionId: id}))
		},
		func() error {
			return failure(r.sessions.RestoreFiles(r.ctx, &reinsv1.RestoreFilesRequest{SessionId: id}))
		},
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

// takeOver starts a turn on a second server of the same data folder, stops that server, and sees the turn finish here.
func (r *reins) takeOver(handovers *atomic.Int64) error {
	other := &reins{lab: r.lab, home: r.home}
	if err := other.start(); err != nil {
		return err
	}
	defer other.stop()
	midway := newGate(1)
	t, err := r.lab.newTask(other, &job{steps: 3, before: midway.hold})
	if err != nil {
		return err
	}
	defer r.lab.model.forget(t.job)
	err = failure(other.sessions.SendInput(other.ctx, &reinsv1.SendInputRequest{SessionId: t.session, Text: t.prompt()}))
	if err = cmp.Or(err, midway.await(r.lab, 1)); err != nil {
		return err
	}
	time.AfterFunc(200*time.Millisecond, func() { close(midway.open) })
	other.stop()

	watching, leave := context.WithCancel(r.ctx)
	defer leave()
	stream, err := r.sessions.WatchSession(watching, &reinsv1.WatchSessionRequest{SessionId: t.session, UntilSettled: true})
	var resp *reinsv1.WatchSessionResponse
	for err == nil && resp.GetEvent().GetResult() == nil {
		if resp, err = stream.Recv(); resp.GetEvent().GetTakenOver() != nil {
			handovers.Add(1)
		}
	}
	if result := resp.GetEvent().GetResult(); err == nil && result.GetOutcome() != reinsv1.Outcome_OUTCOME_COMPLETED {
		err = fmt.Errorf("a turn that was handed over ended with %v", result)
	}
	return cmp.Or(err, t.verify(t.steps), failure(r.sessions.DeleteSession(r.ctx, &reinsv1.DeleteSessionRequest{SessionId: t.session})), os.RemoveAll(t.workspace))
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
