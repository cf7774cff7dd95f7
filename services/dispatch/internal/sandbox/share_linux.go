package sandbox

import (
	"syscall"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/dispatch/internal/share"
	"github.com/reins/reins/services/dispatch/internal/share/procs"
	"github.com/reins/reins/services/internal/config"
)

// buildInShare has the guest build the sandbox in its tenant's cgroup, if there is one, and gives the box its seat.
func (h *host) buildInShare(cfg *config.Config, spec Spec, plan *guest.Plan, b *box) ([]int, error) {
	if spec.Unconfined {
		_, fds, err := b.link.build(plan)
		return fds, err
	}
	var entries []int
	for _, file := range h.shares.Entries(spec.Tenant) {
		defer file.Close()
		entries = append(entries, int(file.Fd()))
	}
	ready, fds, err := b.link.build(plan, entries...)
	if err != nil {
		return nil, err
	}
	b.pid, b.notify = int(ready.ID), spec.Notify
	// The second stands for all of the tenant's caches.
	folders := []string{sessionDir(cfg.DataDir, spec.Tenant, spec.Session), tenantDir(cfg.DataDir, spec.Tenant), spec.Workspace}
	b.seat = h.shares.Seat(share.Sandbox{Tenant: spec.Tenant, Folders: folders, Grouped: ready.Grouped, Processes: b.processes, Trusted: b.isTrusted, End: b.endAtLimit})
	b.cleanups = append(b.cleanups, b.seat.Leave)
	return fds, nil
}

// processes lists those of each command, by the ids that they have on the host.
func (b *box) processes() map[uint32][]int {
	select {
	case <-b.gone: // Its id may be another's by now.
		return nil
	default:
	}
	byCommand := map[uint32][]int{}
	for _, pid := range procs.Beneath(b.pid) {
		if id, _, alive := guest.CommandOf(pid, b.family); alive && b.pid > 0 {
			byCommand[id] = append(byCommand[id], pid)
		}
	}
	return byCommand
}

func (b *box) isTrusted(id uint32) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.commands[id] != nil && b.commands[id].trusted
}

// endAtLimit does not wait for the guest, which shares its processor time with the command.
func (b *box) endAtLimit(id uint32, note string) {
	b.mu.Lock()
	c := b.commands[id]
	unheard := c != nil && c.exited == nil && !c.spare && c.note == ""
	if id == share.Leftovers {
		b.note = note
	} else if c != nil {
		c.note = note
	}
	b.mu.Unlock()
	if id == share.Leftovers {
		_ = b.link.conn.Close()
		return
	}
	for _, pid := range b.processes()[id] {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	go b.send(&guest.Request{Verb: guest.Kill, ID: id}) // for those that were being started
	if unheard && b.notify != nil {
		b.notify("A command had left processes running. " + note)
	}
}

func (b *box) takeMeasurement(uses []guest.Use) {
	memory := make(map[uint32]int64, len(uses))
	for _, use := range uses {
		memory[use.ID] = int64(use.Bytes)
	}
	b.seat.Measured(memory)
}
