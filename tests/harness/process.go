package harness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/reins/reins/internal/testkit"
)

// Process is one "reins serve". It keeps its address and its log across restarts.
type Process struct {
	Addr string

	env    *Env
	args   []string
	logs   Dir
	cmd    *exec.Cmd
	exited chan struct{}
	pids   []int // of every start
}

// Process prepares "reins ARGS --listen ADDR" on a free port, and does not start it.
func (e *Env) Process(args ...string) *Process {
	e.T.Helper()
	p := &Process{Addr: FreeAddr(e.T), env: e, logs: TempDir(e.T)}
	p.args = append(append(p.args, args...), "--listen", p.Addr)
	p.logs.Write("log", "")
	e.T.Cleanup(func() {
		p.Kill()
		for _, pid := range p.pids { // No later server may come to remove them.
			for _, folder := range Cgroups(pid) {
				RemoveCgroup(folder)
			}
		}
		log := p.Log()
		if strings.Contains(log, "\npanic: ") || strings.Contains(log, "WARNING: DATA RACE") {
			e.T.Errorf("reins %s crashed or raced", p.args)
		}
		if e.T.Failed() {
			e.T.Logf("log of reins %s:\n%s", p.args, log[max(0, len(log)-8<<10):])
		}
	})
	return p
}

// Start launches the process and waits until it reports that it is serving.
func (p *Process) Start() {
	p.env.T.Helper()
	p.Launch()
	p.WaitReady()
}

// Launch is Start without the wait.
func (p *Process) Launch() {
	t := p.env.T
	t.Helper()
	if p.Running() {
		t.Fatalf("reins %s is already running", p.args)
	}
	log, err := os.OpenFile(p.logs.Join("log"), os.O_WRONLY|os.O_APPEND, 0)
	Must(t, err)
	defer log.Close()
	cmd, exited := p.env.Command(p.args...), make(chan struct{})
	// The cleanup ends it, after those registered later have had their use of it.
	cmd.Stdout, cmd.Stderr, cmd.Cancel, cmd.WaitDelay = log, log, nil, 0
	Must(t, cmd.Start())
	p.cmd, p.exited, p.pids = cmd, exited, append(p.pids, cmd.Process.Pid)
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
}

// WaitReady waits until the process reports that it is serving.
func (p *Process) WaitReady() {
	t := p.env.T
	t.Helper()
	conn := connect(t, p.Addr)
	defer conn.Close()
	testkit.Eventually(t, fmt.Sprintf("reins %s to be ready", p.args), func() bool {
		if !p.Running() {
			t.Fatalf("reins %s ended: %v", p.args, p.cmd.ProcessState)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		health, _ := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
		return health.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING
	})
}

// Running reports whether the process was started and has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// PID returns the id of the latest process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, such as SIGSTOP, SIGCONT or SIGHUP, if the process is running.
func (p *Process) Signal(signal os.Signal) {
	if p.Running() {
		_ = p.cmd.Process.Signal(signal)
	}
}

// Freeze stops the process with SIGSTOP, and waits until it no longer answers.
func (p *Process) Freeze() {
	t := p.env.T
	t.Helper()
	p.Signal(syscall.SIGSTOP)
	testkit.Eventually(t, fmt.Sprintf("reins %s to be stopped", p.args), func() bool {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.PID()))
		Must(t, err)
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, err := os.ReadFile(path)
			return err == nil && !strings.Contains(string(status), "State:\tT")
		})
	})
}

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Wait waits for the process to end, and returns its exit code.
func (p *Process) Wait() int {
	p.env.T.Helper()
	testkit.Eventually(p.env.T, fmt.Sprintf("reins %s to end", p.args), func() bool { return !p.Running() })
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop() {
	p.env.T.Helper()
	p.Signal(syscall.SIGTERM)
	if code := p.Wait(); code != 0 {
		p.env.T.Fatalf("after SIGTERM, reins %s exited with %d", p.args, code)
	}
}

// Drain sends SIGTERM, and waits only until the process has begun to drain.
func (p *Process) Drain() {
	t := p.env.T
	t.Helper()
	conn := connect(t, p.Addr)
	defer conn.Close()
	health, err := grpc_health_v1.NewHealthClient(conn).Watch(Context(t), &grpc_health_v1.HealthCheckRequest{})
	Must(t, err)
	_, err = health.Recv()
	Must(t, err)
	p.Signal(syscall.SIGTERM)
	for serving := true; serving; {
		now, _ := health.Recv()
		serving = now.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING
	}
}

// Kill ends the process as a crash would.
func (p *Process) Kill() {
	p.env.T.Helper()
	if p.Running() {
		p.Signal(syscall.SIGKILL)
		p.Wait()
	}
}

// Restart is Stop and Start.
func (p *Process) Restart() {
	p.env.T.Helper()
	p.Stop()
	p.Start()
}

// Reload saves the Env's config, and waits until the process has taken or refused it.
func (p *Process) Reload() {
	p.env.T.Helper()
	before := strings.Count(p.Log(), "reloaded")
	p.env.WriteConfig()
	p.Signal(syscall.SIGHUP)
	testkit.Eventually(p.env.T, "the config to be reloaded", func() bool { return strings.Count(p.Log(), "reloaded") > before })
}

// Log returns all that the process has printed.
func (p *Process) Log() string { return p.logs.Read("log") }

// FreeAddr returns a loopback address that stays this test's own, even while
// nothing listens on it. Its port is below those that the kernel hands out, and
// holding the UDP port of the same number tells other tests that it is taken.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if listener, err := net.Listen("tcp", addr); err == nil {
			Must(t, listener.Close())
			return addr
		}
	}
	t.Fatal("no free port")
	return ""
}

func connect(t testing.TB, addr string, options ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+addr, append(options,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 5 * time.Millisecond, Multiplier: 1.5, MaxDelay: 100 * time.Millisecond},
			MinConnectTimeout: testkit.Patience,
		}))...)
	Must(t, err)
	return conn
}
