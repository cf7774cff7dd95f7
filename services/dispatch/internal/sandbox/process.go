package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/reins/reins/services/dispatch/internal/share"
	"github.com/reins/reins/services/internal/config"
)

// grace is how long a process has between SIGTERM and SIGKILL: enough to remove a lock file.
const grace = 300 * time.Millisecond

// Process is a command that has been started.
type Process struct {
	box     *box
	id      uint32
	terms   share.Terms
	outputs []*os.File // the ends of the pipes that are read here

	stopped atomic.Bool
	pending atomic.Int32 // the exit, and each output until it is drained
	exit    Exit
	done    chan struct{}
	pumps   sync.WaitGroup
	gone    chan struct{}
}

// streams holds the files that a process is started with. stdin and script may be nil.
type streams struct{ stdin, stdout, stderr, script *os.File }

// startProcess calls emptied once nothing that the command started is left, unless it returns an error.
func startProcess(b *box, cmd Command, emptied func()) (*Process, error) {
	p := &Process{box: b, done: make(chan struct{}), gone: make(chan struct{})}
	p.pending.Store(1)
	p.terms = b.seat.Begin()
	if cmd.maxFile = p.terms.MaxFile; cmd.Trusted {
		cmd.maxFile = -1
	}
	var startup string
	var ahead bool
	if cmd.Script != "" {
		cmd, startup, ahead = b.pipeScript(cmd)
	}
	ended := func() {
		p.terms.Done()
		emptied()
		go p.awaitLastOutput()
		if ahead {
			go b.startSpare()
		}
	}
	if b.useSpare(p, cmd, startup, ended) {
		return p, nil
	}
	if err := p.start(cmd, startup, ended); err != nil {
		p.terms.Done()
		return nil, err
	}
	return p, nil
}

func (p *Process) start(cmd Command, startup string, emptied func()) (err error) {
	var theirs []*os.File
	defer func() {
		for _, f := range theirs {
			_ = f.Close()
		}
	}()
	output := func(w io.Writer) *os.File {
		if f, ok := w.(*os.File); ok {
			return f
		}
		ours, their, failure := os.Pipe()
		if err = errors.Join(err, failure); failure == nil {
			theirs = append(theirs, their)
			p.read(ours, w, cmd.Later)
		}
		return their
	}
	var feeds []func(started bool)
	input := func(r io.Reader) *os.File {
		if f, ok := r.(*os.File); ok || r == nil {
			return f
		}
		their, ours, failure := os.Pipe()
		if err = errors.Join(err, failure); failure == nil {
			theirs, feeds = append(theirs, their), append(feeds, func(started bool) {
				if started {
					_, _ = io.Copy(ours, r) // a program need not read its input
				}
				_ = ours.Close()
			})
		}
		return their
	}

	files := streams{stdin: input(cmd.Stdin), stdout: output(cmd.Stdout)}
	if files.stderr = files.stdout; cmd.Stderr != cmd.Stdout {
		files.stderr = output(cmd.Stderr)
	}
	if startup != "" {
		files.script = input(strings.NewReader(startup))
	}
	if err == nil {
		p.id, err = p.box.start(cmd, files, p.finish, emptied)
	}
	for _, feed := range feeds {
		go feed(err == nil)
	}
	return err
}

// read starts to copy one of the program's outputs.
func (p *Process) read(pipe *os.File, w, later io.Writer) {
	p.outputs = append(p.outputs, pipe)
	p.pending.Add(1)
	p.pumps.Go(func() { p.pump(cmp.Or(w, io.Discard), cmp.Or(later, io.Discard), pipe) })
}

func (p *Process) finish(exit Exit) {
	exit.Stopped = exit.Stopped || p.stopped.Load()
	if !exit.Stopped && (exit.Note == "" || exit.Code < 0) {
		exit.Note = strings.TrimSpace(exit.Note + " " + p.terms.Note())
	}
	p.exit = exit
	for _, pipe := range p.outputs {
		_ = pipe.SetReadDeadline(time.Unix(1, 0)) // wakes the pump; fails if that has seen the end
	}
	p.countDown()
}

// awaitLastOutput does not wait long for a pipe's end, since a stranger may have been handed it.
func (p *Process) awaitLastOutput() {
	<-p.done
	giveUp := time.AfterFunc(grace, func() {
		for _, pipe := range p.outputs {
			_ = pipe.Close()
		}
	})
	p.pumps.Wait()
	giveUp.Stop()
	close(p.gone)
}

func (p *Process) countDown() {
	if p.pending.Add(-1) == 0 {
		close(p.done)
	}
}

type buffer = [32 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// pump copies output until the program has exited. The pipe's end may come much later, since
// whatever the program left running holds it too, so the pipe is then emptied without waiting.
// What those processes write after that goes to later.
func (p *Process) pump(w, later io.Writer, pipe *os.File) {
	defer pipe.Close()
	buf := buffers.Get().(*buffer)
	var err error
	for err == nil {
		var n int
		if n, err = pipe.Read(buf[:]); n > 0 {
			_, _ = w.Write(buf[:n])
		}
	}
	open := errors.Is(err, os.ErrDeadlineExceeded) && drain(w, pipe, buf[:])
	buffers.Put(buf)
	p.countDown()
	if open {
		_, _ = io.Copy(later, pipe)
	}
}

// drain copies what a pipe holds, and reports whether anything can still write to it.
func drain(w io.Writer, pipe *os.File, buf []byte) (open bool) {
	const largestPipe = 1 << 20
	raw, err := pipe.SyscallConn()
	if err != nil || pipe.SetReadDeadline(time.Time{}) != nil {
		return false
	}
	n := 1
	_ = raw.Control(func(fd uintptr) {
		for total := 0; n > 0 && total < largestPipe; total += n {
			if n, _ = syscall.Read(int(fd), buf); n > 0 {
				_, _ = w.Write(buf[:n])
			}
		}
	})
	return n != 0
}

// Gone is closed when all that the program left running has ended too, and its output has been written.
func (p *Process) Gone() <-chan struct{} { return p.gone }

// WallAt says what keeps the program from a clean, absolute path.
func (p *Process) WallAt(path string) Wall { return p.box.wallAt(path) }

// Tier is empty for no sandbox.
func (p *Process) Tier() config.Tier { return p.box.walls.Tier }

// Wait waits for the exit. When ctx is done first, it stops the process.
func (p *Process) Wait(ctx context.Context) Exit {
	select {
	case <-p.done:
	case <-ctx.Done():
		select {
		case <-p.done:
		default:
			p.Stop()
		}
	}
	return p.exit
}

// Stop ends the program and all that it started, daemons included, and returns when they are
// gone. Other commands in the sandbox are left running.
func (p *Process) Stop() {
	p.stopped.Store(true)
	p.box.terminate(p.id)
	select {
	case <-p.gone:
	case <-time.After(grace):
	}
	p.box.kill(p.id)
	<-p.gone
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
