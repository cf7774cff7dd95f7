package command

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/internal/config"
)

// inspection is a throw-away session whose workspace has a file beside it.
type inspection struct {
	pool    *sandbox.Pool
	spec    sandbox.Spec
	outside string
}

func newInspection(pool *sandbox.Pool, tenant string) (*inspection, error) {
	session := "inspect-" + rand.Text()
	dir := pool.SessionDir(tenant, session)
	if err := os.MkdirAll(filepath.Join(dir, "workspace"), 0o700); err != nil {
		return nil, err
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	roots := []string{filepath.Join(dir, "workspace")}
	in := &inspection{
		pool:    pool,
		spec:    sandbox.Spec{Tenant: tenant, Session: session, Workspace: roots[0], Read: roots, Write: roots},
		outside: filepath.Join(dir, "outside"),
	}
	return in, os.WriteFile(in.outside, []byte("outside"), 0o600)
}

func (in *inspection) close() { _ = in.pool.Purge(in.spec.Tenant, in.spec.Session) }

func (in *inspection) run(ctx context.Context, args ...string) (string, error) {
	var out bytes.Buffer
	exit, err := in.pool.Run(ctx, in.spec, sandbox.Command{Args: args, Stdout: &out, Stderr: &out, Trusted: true})
	line, _, _ := strings.Cut(strings.ToValidUTF8(strings.TrimSpace(out.String()), "?"), "\n")
	if err == nil && exit.Code != 0 {
		err = fmt.Errorf("exit code %d: %s", exit.Code, line)
	}
	return line, err
}

// Ready runs a command in the sandbox, and says why if it cannot.
func Ready(ctx context.Context, pool *sandbox.Pool) error {
	in, err := newInspection(pool, config.LocalTenant)
	if err != nil {
		return err
	}
	defer in.close()
	_, err = in.run(ctx, "/bin/sh", "-c", "true")
	return err
}

// Inspect runs real commands as a tenant, and reports which walls hold and which toolchains work.
func Inspect(ctx context.Context, pool *sandbox.Pool, tenant string) *reinsv1.InspectResponse {
	var walls sandbox.Walls
	in, err := newInspection(pool, tenant)
	if err == nil {
		defer in.close()
		walls, err = pool.Walls(in.spec)
	}
	if err == nil {
		_, err = in.run(ctx, "/bin/sh", "-c", "echo written > file && cat file")
	}
	if err != nil {
		detail, fix, _ := strings.Cut(err.Error(), ". ")
		return &reinsv1.InspectResponse{Tier: "none", Walls: []*reinsv1.Finding{{Name: "commands", Detail: detail, Fix: fix}}}
	}
	return &reinsv1.InspectResponse{Tier: string(walls.Tier), Walls: in.walls(ctx, walls), Toolchains: in.toolchains(ctx)}
}

func (in *inspection) walls(ctx context.Context, walls sandbox.Walls) []*reinsv1.Finding {
	holds := func(script string) bool {
		_, err := in.run(ctx, "/bin/sh", "-c", script, "sh", in.outside)
		return err == nil
	}
	const broken = "Do not run agents on this host, and report this as a bug."
	namespaces := walls.Tier == config.TierNamespaces
	ours, _ := os.Readlink("/proc/self/ns/net")
	theirs, _ := in.run(ctx, "readlink", "/proc/self/ns/net")
	return []*reinsv1.Finding{
		finding("commands", true, "a command ran and wrote to its workspace", "", ""),
		finding("files", holds(`! cat "$1" && ! (echo x > "$1")`),
			"a file outside the workspace could be neither read nor written", "a file outside the workspace was within reach", broken),
		finding("privileges", holds(`grep -q '^CapEff:.0*$' /proc/self/status && grep -q '^Seccomp:.2' /proc/self/status`),
			"commands have no capabilities, and seccomp filters their system calls", "commands have capabilities or no seccomp filter", broken),
		finding("landlock", walls.Landlock > 0, fmt.Sprintf("version %d", walls.Landlock),
			"this kernel has no Landlock, so mounts alone confine files", "Use Linux 5.19 or later, with landlock in its lsm= boot parameter."),
		finding("namespaces", namespaces && theirs != ours, "commands have their own processes, /tmp and loopback; git's config and hooks are read-only",
			"Landlock and seccomp alone: one tenant, no local test servers, no prohibited paths in the workspace, and git's config and hooks can be written",
			"The cause: "+walls.Weakened),
	}
}

func finding(name string, ok bool, good, bad, fix string) *reinsv1.Finding {
	if ok {
		return &reinsv1.Finding{Name: name, Ok: true, Detail: good}
	}
	return &reinsv1.Finding{Name: name, Detail: bad, Fix: fix}
}

// toolchains finds fault only with one that works on the host and not in the sandbox.
func (in *inspection) toolchains(ctx context.Context) []*reinsv1.Finding {
	commands := []string{"git --version", "go version", "node --version", "python3 --version", "cargo --version"}
	findings := make([]*reinsv1.Finding, len(commands))
	var wg sync.WaitGroup
	for i, command := range commands {
		wg.Go(func() {
			args := strings.Fields(command)
			path, err := exec.LookPath(args[0])
			if errors.Is(err, exec.ErrNotFound) {
				findings[i] = &reinsv1.Finding{Name: args[0], Ok: true, Detail: "not on PATH, so not tried"}
				return
			}
			version, err := in.run(ctx, args...)
			findings[i] = finding(args[0], err == nil, version, fmt.Sprintf("%s does not run in the sandbox: %v", path, err),
				"If it runs on the host, add the folder that it is installed in to sandbox.read_paths, and any variable it needs to sandbox.pass_env.")
		})
	}
	wg.Wait()
	return findings
}
