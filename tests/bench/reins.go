package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// reins is "reins serve", and a client of it.
type reins struct {
	*process
	lab      *lab
	home     string
	conn     *grpc.ClientConn
	sessions reinsv1.SessionServiceClient
	ctx      context.Context // carries the key
}

// wholeHistory is a context window that no row fills.
const wholeHistory = 1_000_000

// reinsHome makes a fresh home. In its config, a backend's table comes last and settings follow it.
func (l *lab) reinsHome(settings string) (string, error) {
	if !strings.Contains(settings, "context_window") {
		settings = fmt.Sprintln("context_window =", wholeHistory) + settings
	}
	if !strings.Contains(settings, "base_url") {
		settings = l.model.backend("openai-chat") + settings
	}
	return l.folder(map[string]string{".config/reins/reins.toml": "[backends.main]\nmodel = \"scripted\"\n" + settings + "\n"})
}

func (l *lab) serveReins(settings string) (*reins, error) {
	home, err := l.reinsHome(settings)
	if err != nil {
		return nil, err
	}
	r := &reins{lab: l, home: home}
	return r, r.start()
}

func (r *reins) start(flags ...string) error {
	if err := r.launch(append([]string{"serve"}, flags...)...); err != nil {
		return err
	}
	key, err := r.secret("local.key")
	r.sessions, r.ctx = reinsv1.NewSessionServiceClient(r.conn), r.as(key)
	return err
}

// launch starts the process on a free port, and waits until it is serving.
func (r *reins) launch(args ...string) error {
	addr, err := freeAddr()
	if err != nil {
		return err
	}
	if r.process, err = r.lab.start(r.lab.command(r.home, r.lab.reins, append(args, "--listen", addr)...)); err != nil {
		return err
	}
	retry := backoff.Config{BaseDelay: 2 * time.Millisecond, Multiplier: 1, MaxDelay: 2 * time.Millisecond}
	r.conn, err = grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: time.Minute}))
	for err == nil {
		health, _ := grpc_health_v1.NewHealthClient(r.conn).Check(r.lab.ctx, &grpc_health_v1.HealthCheckRequest{})
		if health.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING {
			return nil
		}
		select {
		case <-r.exited:
			err = errors.New("reins ended before it was ready")
		case <-time.After(2 * time.Millisecond):
		}
	}
	return err
}

func (r *reins) stop() {
	_ = r.conn.Close()
	r.process.stop()
}

// secret reads a key that the server generated.
func (r *reins) secret(name string) (string, error) {
	key, err := os.ReadFile(filepath.Join(r.home, ".local/share/reins", name))
	return strings.TrimSpace(string(key)), err
}

func (r *reins) as(key string) context.Context {
	return metadata.AppendToOutgoingContext(r.lab.ctx, "authorization", "Bearer "+key)
}

func (r *reins) open(workspace string) (string, error) {
	created, err := r.sessions.CreateSession(r.ctx, &reinsv1.CreateSessionRequest{Session: &reinsv1.SessionOptions{Workspace: workspace}})
	return created.GetSession().GetId(), err
}

func (r *reins) turn(session, prompt string) error {
	_, err := r.run(&reinsv1.RunRequest{SessionId: session, Prompt: prompt}, reinsv1.Outcome_OUTCOME_COMPLETED)
	return err
}

func (r *reins) pursue(session, objective string, rounds int) error {
	budgets := &reinsv1.GoalBudgets{MaxRounds: new(uint32(rounds))}
	_, err := r.run(&reinsv1.RunRequest{SessionId: session, Prompt: objective, Goal: budgets}, reinsv1.Outcome_OUTCOME_GOAL_STOPPED)
	return err
}

// run follows a request to its result, as any client would. Every call on the way has to succeed.
func (r *reins) run(req *reinsv1.RunRequest, want reinsv1.Outcome) (*reinsv1.Result, error) {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	stream, err := r.sessions.Run(ctx, req)
	for err == nil {
		var resp *reinsv1.RunResponse
		resp, err = stream.Recv()
		call, result := resp.GetEvent().GetToolFinished().GetResult(), resp.GetEvent().GetResult()
		switch {
		case call != nil && call.GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK:
			return nil, fmt.Errorf("a call went wrong: %v", call)
		case result != nil && result.GetOutcome() != want:
			return nil, fmt.Errorf("the outcome is not %v: %v", want, result)
		case result != nil:
			return result, nil
		}
	}
	return nil, err
}
