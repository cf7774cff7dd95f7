package sandbox

import (
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
)

// patience is how long a guest has to kill its processes before it is killed itself.
const patience = 10 * time.Second

// box is a running sandbox.
type box struct {
	link     *link
	family   uint32
	isolated bool
	limits   limits
	walls    Walls
	guard    *guard   // nil without a sandbox
	cleanups []func() // run when the guest is gone
	gone     chan struct{}

	sending sync.Mutex // keeps requests whole and in order, and guards guard

	mu        sync.Mutex
	lastID    uint32
	commands  map[uint32]func(Exit) // nil once the guest is gone
	kills     map[uint32]chan struct{}
	lingering bool // processes have outlived their commands
	closing   bool
}

type limits struct{ processes, memory uint64 }

func (b *box) start(cmd Command, files streams, exited func(Exit)) (uint32, error) {
	fds := []int{int(files.stdout.Fd()), int(files.stderr.Fd())}
	if files.stdin != nil {
		fds = append(fds, int(files.stdin.Fd()))
	}
	if cmd.Report != nil {
		fds = append(fds, int(cmd.Report.Fd()))
	}
	b.sending.Lock()
	defer b.sending.Unlock()
	if b.guard.outdated() || b.shield() != nil {
		return 0, errGone
	}

	b.mu.Lock()
	if b.commands == nil || b.closing {
		b.mu.Unlock()
		return 0, errGone
	}
	b.lastID++
	id := b.lastID
	b.commands[id] = b.guard.watching(exited)
	b.mu.Unlock()

	err := b.link.send(&guest.Request{Verb: guest.Start, ID: id, Dir: cmd.Dir, Args: cmd.Args, Env: cmd.Env, Reports: cmd.Report != nil}, fds...)
	if err != nil && b.take(id) != nil {
		return 0, errGone
	}
	return id, nil
}

// shield covers the files that have appeared or been replaced since it was last called.
func (b *box) shield() error {
	if b.guard == nil || !b.isolated || !b.guard.stale() {
		return nil
	}
	mounts, forbidden := b.guard.survey()
	return b.link.send(&guest.Request{Verb: guest.Shield, Mounts: mounts, Forbidden: forbidden})
}

func (b *box) busy() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.commands != nil && (len(b.commands) > 0 || b.lingering)
}

// tend keeps the shields current while anything runs.
func (b *box) tend() {
	if b.busy() {
		b.sending.Lock()
		defer b.sending.Unlock()
		_ = b.shield() // listen sees a dead guest
	}
}

func (b *box) request(verb guest.Verb, id uint32) {
	b.sending.Lock()
	defer b.sending.Unlock()
	_ = b.link.send(&guest.Request{Verb: verb, ID: id}) // listen sees a dead guest
}

func (b *box) terminate(id uint32) { b.request(guest.Terminate, id) }

// kill returns when nothing that the command started is left.
func (b *box) kill(id uint32) {
	b.mu.Lock()
	killed := b.kills[id]
	if killed == nil {
		killed = make(chan struct{})
		b.kills[id] = killed
	}
	b.mu.Unlock()
	b.request(guest.Kill, id)
	b.await(killed)
}

// close ends the sandbox, and returns when its processes are gone.
func (b *box) close() {
	b.mu.Lock()
	b.closing = true
	b.mu.Unlock()
	_ = b.link.conn.CloseWrite()
	b.await(nil)
}

// await waits for the guest to answer or to go, and makes it go if it does neither.
func (b *box) await(answer <-chan struct{}) {
	select {
	case <-answer:
	case <-b.gone:
	case <-time.After(patience):
		_ = b.link.conn.Close()
		<-b.gone
	}
}

// take removes a command, so that only one caller reports its end.
func (b *box) take(id uint32) func(Exit) {
	b.mu.Lock()
	defer b.mu.Unlock()
	exited := b.commands[id]
	delete(b.commands, id)
	return exited
}

// listen delivers the guest's replies until it is gone.
func (b *box) listen() {
	reason := "its first process was killed"
	for {
		var reply guest.Reply
		if _, err := b.link.receive(&reply); err != nil {
			break
		}
		b.mu.Lock()
		b.lingering = reply.Lingering
		closing := b.closing
		if killed := b.kills[reply.ID]; killed != nil && reply.News == guest.Killed {
			close(killed)
			delete(b.kills, reply.ID)
		}
		b.mu.Unlock()
		switch reply.News {
		case guest.Failed:
			reason = reply.Text
		case guest.Exited:
			if exited := b.take(reply.ID); exited != nil {
				exited(Exit{Code: exitCode(syscall.WaitStatus(reply.Status)), Stopped: closing, Survivors: reply.Survivors, Note: b.explain(reply)})
			}
		}
	}
	b.cleanUp(reason)
}

func (b *box) cleanUp(reason string) {
	b.link.abandon()
	b.mu.Lock()
	lost, closing, lingering := b.commands, b.closing, b.lingering
	b.commands = nil
	b.mu.Unlock()
	if !b.isolated && (len(lost) > 0 || lingering) {
		guest.KillFamily(b.family)
	}
	for _, exited := range lost {
		exited(Exit{Code: -1, Stopped: closing, Note: "The sandbox ended while the command ran (" + reason + "). The next command gets a new one."})
	}
	for _, cleanup := range b.cleanups {
		cleanup()
	}
	close(b.gone)
}

func (b *box) explain(reply guest.Reply) string {
	switch reply.Cause {
	case guest.TooManyProcesses:
		return fmt.Sprintf("The command was killed for running more than %d processes at once (limits.processes).", b.limits.processes)
	case guest.TooMuchMemory:
		return fmt.Sprintf("The command was killed for using more than %d MiB of memory (limits.memory_bytes).", b.limits.memory>>20)
	case guest.ForbiddenFile:
		return "The sandbox removed " + reply.Text + " and ended its processes: that file would redirect the host's git to other config and hooks."
	default:
		return ""
	}
}
