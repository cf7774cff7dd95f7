package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/dispatch/internal/share"
)

// patience is how long a guest has to kill its processes before it is killed itself.
const patience = 10 * time.Second

// box is a running sandbox.
type box struct {
	link     *link
	family   uint32
	loopback *loopback // nil without namespaces
	member   *member   // likewise
	limits   limits
	env      environ // that commands start with
	spares   *spares // the pool's
	pace     atomic.Pointer[pace]
	walls    Walls
	guard    *guard   // nil without a sandbox
	cleanups []func() // run when the guest is gone
	gone     chan struct{}

	// These are unset without a sandbox.
	seat   *share.Seat
	pid    int // the guest's
	notify func(text string)

	changedBeneath func() bool // its layers; nil if it has none that another sandbox writes beneath

	sending   sync.Mutex // keeps requests whole and in order, and guards guard and these two
	lastShell Command
	spare     *spareShell

	mu        sync.Mutex
	lastID    uint32
	commands  map[uint32]*command // nil once the guest is gone
	answers   map[uint32]*awaited
	lingering bool // processes have outlived their commands
	closing   bool
	note      string // why it was ended at a limit of its tenant's
}

// command is kept until nothing that it started is left.
type command struct {
	exited  func(Exit) // nil once it has been called
	emptied func()
	trusted bool
	spare   bool   // it is a shell that waits, and has neither function
	note    string // why it was ended at a limit of its tenant's
}

// awaited is the guest's answer to a request. The other fields are set before done is closed.
type awaited struct {
	done chan struct{}
	text string
	file *os.File
}

type limits struct{ processes, memory uint64 }

func (b *box) start(cmd Command, files streams, exited func(Exit), emptied func()) (uint32, error) {
	b.sending.Lock()
	defer b.sending.Unlock()
	b.dropSpare()
	if files.script != nil {
		b.lastShell = Command{Args: cmd.Args, Dir: cmd.Dir, Env: cmd.Env, maxFile: cmd.maxFile}
	}
	if b.guard.outdated() || b.shield() != nil {
		return 0, errGone
	}
	return b.request(cmd, files, &command{exited: b.guard.watching(exited), emptied: emptied, trusted: cmd.Trusted})
}

// request asks the guest to start a command. It needs the lock for sending.
func (b *box) request(cmd Command, files streams, c *command) (uint32, error) {
	r := &guest.Request{Verb: guest.Start, Dir: cmd.Dir, Args: cmd.Args, Env: cmd.Env, Waits: c.spare, MaxFile: int(cmd.maxFile)}
	var fds []int
	for _, f := range []struct {
		number int
		file   *os.File
	}{{1, files.stdout}, {2, files.stderr}, {0, files.stdin}, {scriptFD, files.script}, {ReportFD, cmd.Report}} {
		if f.file != nil {
			fds, r.Numbers = append(fds, int(f.file.Fd())), append(r.Numbers, f.number)
		}
	}

	b.mu.Lock()
	if b.commands == nil || b.closing {
		b.mu.Unlock()
		return 0, errGone
	}
	b.lastID++
	r.ID, b.commands[b.lastID] = b.lastID, c
	b.mu.Unlock()

	if b.link.send(r, fds...) != nil && b.take(r.ID) != nil {
		return 0, errGone
	}
	return r.ID, nil
}

// layersAreStale reports that the sandbox may not see all that the session's others have written: a layer
// remembers that a file was missing beneath it.
func (b *box) layersAreStale() bool { return b.changedBeneath != nil && b.changedBeneath() }

func (b *box) needsShields() bool { return b.guard != nil && b.loopback != nil && b.guard.stale() }

// shield covers the files that have appeared or been replaced since it was last called.
func (b *box) shield() error {
	if !b.needsShields() {
		return nil
	}
	mounts, forbidden := b.guard.survey()
	return b.link.send(&guest.Request{Verb: guest.Shield, Mounts: mounts, Forbidden: forbidden})
}

func (b *box) busy() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.commands {
		if !c.spare {
			return true
		}
	}
	return b.commands != nil && len(b.commands) == 0 && b.lingering
}

// tend keeps the shields current while anything runs.
func (b *box) tend() {
	if b.busy() {
		b.sending.Lock()
		defer b.sending.Unlock()
		_ = b.shield() // listen sees a dead guest
	}
}

func (b *box) send(r *guest.Request) {
	b.sending.Lock()
	defer b.sending.Unlock()
	_ = b.link.send(r) // listen sees a dead guest
}

func (b *box) terminate(id uint32) { b.send(&guest.Request{Verb: guest.Terminate, ID: id}) }

// kill returns when nothing that the command started is left.
func (b *box) kill(id uint32) { b.ask(&guest.Request{Verb: guest.Kill, ID: id}) }

// socket returns a TCP socket of the sandbox's network that suits an address.
func (b *box) socket(ip netip.Addr) (*os.File, error) {
	b.mu.Lock()
	b.lastID++
	id := b.lastID
	b.mu.Unlock()
	a := b.ask(&guest.Request{Verb: guest.Open, ID: id, IPv6: ip.Is6()})
	if a.file == nil && a.text == "" {
		return nil, errGone
	} else if a.file == nil {
		return nil, errors.New(a.text)
	}
	return a.file, nil
}

// ask sends a request and waits for the answer, which is empty if the guest is gone.
func (b *box) ask(r *guest.Request) *awaited {
	b.mu.Lock()
	a := b.answers[r.ID]
	if a == nil {
		a = &awaited{done: make(chan struct{})}
		b.answers[r.ID] = a
	}
	b.mu.Unlock()
	b.send(r)
	b.await(a.done)
	return a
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
func (b *box) take(id uint32) *command {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.commands[id]
	delete(b.commands, id)
	return c
}

// listen delivers the guest's replies until it is gone.
func (b *box) listen() {
	reason := "its first process was killed"
	for {
		var reply guest.Reply
		fds, err := b.link.receive(&reply)
		if err != nil {
			break
		}
		b.mu.Lock()
		b.lingering = reply.Lingering
		b.mu.Unlock()
		switch reply.News {
		case guest.Failed:
			reason = reply.Text
		case guest.Exited:
			b.reportExit(reply)
		case guest.Emptied:
			if c := b.take(reply.ID); c != nil {
				c.emptied()
			}
		case guest.Killed, guest.Opened:
			b.deliver(reply, fds)
		case guest.Measured:
			b.takeMeasurement(reply.Memory)
		}
	}
	b.cleanUp(reason)
}

func (b *box) reportExit(reply guest.Reply) {
	b.mu.Lock()
	c, closing := b.commands[reply.ID], b.closing
	if c != nil && !c.spare && reply.Survivors {
		b.commands[reply.ID] = &command{emptied: c.emptied, note: c.note}
	} else {
		delete(b.commands, reply.ID)
	}
	b.mu.Unlock()
	if c == nil || c.spare {
		return
	}
	if b.seat.Wrote(int64(reply.Written)); !reply.Survivors {
		c.emptied()
	}
	// What is left of a command that was killed is only slow to die.
	note := cmp.Or(b.explain(reply), c.note)
	c.exited(Exit{Code: exitCode(syscall.WaitStatus(reply.Status)), Stopped: closing, Survivors: reply.Survivors && note == "", Note: note})
}

func (b *box) deliver(reply guest.Reply, fds []int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.answers[reply.ID]; a != nil {
		if a.text = reply.Text; len(fds) > 0 {
			a.file = os.NewFile(uintptr(fds[0]), "socket")
		}
		close(a.done)
		delete(b.answers, reply.ID)
	}
}

// cleanUp follows the guest's end.
func (b *box) cleanUp(reason string) {
	b.link.abandon()
	b.sending.Lock()
	b.dropSpare()
	b.mu.Lock()
	lost, closing, lingering := b.commands, b.closing, b.lingering
	note := cmp.Or(b.note, "The sandbox ended while the command ran ("+reason+").")
	b.commands = nil
	b.mu.Unlock()
	b.sending.Unlock()
	if b.loopback == nil && (len(lost) > 0 || lingering) {
		guest.KillFamily(b.family)
	}
	for _, c := range lost {
		if c.emptied(); c.exited != nil {
			c.exited(Exit{Code: -1, Stopped: closing, Note: note + " The next command gets a new sandbox."})
		}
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
