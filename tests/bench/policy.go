package main

import (
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// authorize is the one row that uses an internal API: it calls policy as dispatch does.
func authorize(l *lab) ([]finding, error) {
	const rules = 1000
	var commands, paths, hosts []string
	for i := range rules / 4 {
		commands = append(commands, fmt.Sprint("program", i), fmt.Sprint("git alias", i))
		paths, hosts = append(paths, fmt.Sprintf("**/secret%d/**", i)), append(hosts, fmt.Sprintf("*.host%d.example", i))
	}
	home, err := l.reinsHome(fmt.Sprintf("[prohibit]\ncommands = %s\npaths = %s\nhosts = %s", encode(commands), encode(paths), encode(hosts)))
	if err != nil {
		return nil, err
	}
	r := &reins{lab: l, home: home}
	if err := r.launch("serve", "policy"); err != nil {
		return nil, err
	}
	defer r.stop()
	token, err := r.secret("service.key")
	if err != nil {
		return nil, err
	}
	ctx := metadata.AppendToOutgoingContext(l.ctx, "reins-service-token", token)
	policy, health := internalv1.NewPolicyServiceClient(r.conn), grpc_health_v1.NewHealthClient(r.conn)

	scope := &internalv1.Scope{Tenant: "local", SessionId: "session", TurnId: "turn", WorkspacePath: "/srv/project"}
	live := &internalv1.LiveControls{Controls: &reinsv1.Controls{Mode: reinsv1.Mode_MODE_DEV, Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_WORKSPACE_WRITE}}
	run := &internalv1.ToolRef{Name: "run_command", Kind: reinsv1.ToolKind_TOOL_KIND_COMMAND}
	read := &internalv1.ToolRef{Name: "read_file", Kind: reinsv1.ToolKind_TOOL_KIND_READ}
	frozen, err := policy.Freeze(ctx, &internalv1.FreezeRequest{
		Scope: scope, Live: live, Tools: []*internalv1.ToolRef{run, read},
		Intake: &reinsv1.Intake{Style: reinsv1.Mode_MODE_DEV, Disposition: reinsv1.Disposition_DISPOSITION_ACT},
	})
	if err != nil {
		return nil, err
	}
	authority := &internalv1.Authority{Scope: scope, Grant: frozen.GetGrant(), Live: live}

	calls := l.size(30_000, 100)
	empty, err := rate(calls, func(int) error { _, err := health.Check(ctx, &grpc_health_v1.HealthCheckRequest{}); return err })
	if err != nil {
		return nil, err
	}
	var known atomic.Pointer[[]byte] // Dispatch too has the list of denied paths sent only once.
	known.Store(new([]byte))
	// No two actions are the same, and all are allowed, so no rule can be skipped.
	ours, err := rate(calls, func(i int) error {
		tool, action := run, &reinsv1.Action{Target: &reinsv1.Action_Command{Command: fmt.Sprintf("git status --short && go test ./pkg%d/...", i)}}
		if i%2 == 0 {
			tool, action = read, &reinsv1.Action{Target: &reinsv1.Action_ReadPath{ReadPath: fmt.Sprintf("/srv/project/pkg%d/main.go", i)}}
		}
		answer, err := policy.Authorize(ctx, &internalv1.AuthorizeRequest{Authority: authority, Tool: tool, Actions: []*reinsv1.Action{action}, KnownDeniedPaths: *known.Load()})
		known.Store(new(answer.GetDeniedPathsDigest()))
		if err == nil && answer.GetVerdict().GetDecision() != reinsv1.Decision_DECISION_ALLOW {
			err = fmt.Errorf("policy refused: %v", answer.GetVerdict())
		}
		return err
	})
	return []finding{{fmt.Sprintf("Authorize over gRPC, %d rules", rules), "calls/s", ours, "an empty call", empty, atLeast(0.6)}}, err
}

// rate makes calls from 16 goroutines, and returns how many a second were made.
func rate(calls int, call func(int) error) (float64, error) {
	const callers = 16
	start := time.Now()
	err := each(callers, callers, func(first int) (err error) {
		for i := first; i < calls && err == nil; i += callers {
			err = call(i)
		}
		return err
	})
	return float64(calls) / time.Since(start).Seconds(), err
}
