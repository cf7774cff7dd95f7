//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/reins/reins/services/dispatch/internal/share"
	"github.com/reins/reins/services/internal/config"
)

var errNeedsLinux = errors.New("commands need a sandbox, and " + runtime.GOOS + " has none that Reins can use. " +
	"Run Reins in a Linux virtual machine or container, connect to a Linux server with --server, " +
	"or run commands with no sandbox by choosing --permission full-access")

type host struct {
	env    environ
	shares *share.Keeper
}

func newHost(env environ) *host { return &host{env: env} }

func (h *host) use(*Pool) {}

func (h *host) tier(config.Tier) config.Tier { return "" }

func (h *host) dial(context.Context, string, string, uint16) (net.Conn, error) {
	return nil, ErrNoLoopback
}

func (h *host) open(cfg *config.Config, spec Spec) (*box, error) {
	if !spec.Unconfined {
		return nil, errNeedsLinux
	}
	return &box{env: h.env.public(cfg).unattended(), groups: map[uint32]bool{}}, nil
}

// box runs unconfined commands, each as a process group whose id is the command's.
type box struct {
	env   environ
	walls Walls
	seat  *share.Seat // always nil

	mu     sync.Mutex
	groups map[uint32]bool // nil once closed
	wg     sync.WaitGroup
}

func (b *box) start(cmd Command, files streams, exited func(Exit), emptied func()) (uint32, error) {
	c := exec.Command(cmd.Args[0], cmd.Args[1:]...)
	c.Dir, c.Env = cmd.Dir, append(append([]string{}, b.env...), cmd.Env...)
	c.Stdout, c.Stderr, c.SysProcAttr = files.stdout, files.stderr, &syscall.SysProcAttr{Setsid: true}
	if files.stdin != nil {
		c.Stdin = files.stdin
	}
	if cmd.Report != nil {
		c.ExtraFiles = append(make([]*os.File, ReportFD-3), cmd.Report)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.groups == nil {
		return 0, errGone
	}
	if err := c.Start(); err != nil {
		return 0, fmt.Errorf("cannot run %s: %w", cmd.Args[0], err)
	}
	id := uint32(c.Process.Pid)
	b.groups[id] = true
	b.wg.Go(func() {
		exit := Exit{Code: -1}
		if _ = c.Wait(); c.ProcessState != nil {
			exit.Code = exitCode(c.ProcessState.Sys().(syscall.WaitStatus))
		}
		b.signal(id, 0)
		b.mu.Lock()
		exit.Stopped, exit.Survivors = b.groups == nil, b.groups[id]
		b.mu.Unlock()
		exited(exit)
		for b.signal(id, 0) {
			time.Sleep(100 * time.Millisecond)
		}
		emptied()
	})
	return id, nil
}

// signal forgets a group that has emptied, since its number may be given out again.
func (b *box) signal(id uint32, signal syscall.Signal) (alive bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.groups[id] && syscall.Kill(-int(id), signal) != nil {
		delete(b.groups, id)
	}
	return b.groups[id]
}

func (b *box) terminate(id uint32) { b.signal(id, syscall.SIGTERM) }

func (b *box) kill(id uint32) { b.signal(id, syscall.SIGKILL) }

func (b *box) busy() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.groups) > 0
}

func (b *box) tend() {}

func (b *box) wallAt(string) Wall { return NoWall }

// Here a script is always the shell's argument.

func (b *box) pipeScript(cmd Command) (Command, string, bool) {
	return withScriptAsArgument(cmd), "", false
}

func (b *box) startSpare() {}

func (b *box) useSpare(*Process, Command, string, func()) bool { return false }

func (b *box) layersAreStale() bool { return false }

func (b *box) close() {
	b.mu.Lock()
	for id := range b.groups {
		_ = syscall.Kill(-int(id), syscall.SIGKILL)
	}
	b.groups = nil
	b.mu.Unlock()
	b.wg.Wait()
}
