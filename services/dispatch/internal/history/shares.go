package history

import (
	"context"
	"math"
	"os"
	"sync"

	"github.com/reins/reins/services/internal/config"
)

// Shares keep a tenant's histories to its part of the server. Each function may be nil.
type Shares struct {
	// Room says that a history's folder is about to grow, and returns by how much it may, and what stops it there.
	Room func(tenant *config.Tenant, folder string) (bytes int64, limit error)
	// Scratch returns how much may be written beside a folder by work that then frees about as much.
	Scratch func(folder string) int64
	// Turn waits for the tenant's turn at long work.
	Turn func(ctx context.Context, tenant *config.Tenant) (done func())
}

// fits returns the test of whether the tenant has room for a copy of a file, beside those stored
// from now on. A file that has none is held at a later turn, if there is room by then.
func (h *History) fits() func(path string) bool {
	if h.keeper.Shares.Room == nil {
		return func(string) bool { return true }
	}
	// Most looks store nothing, and never ask.
	most := sync.OnceValues(func() (int64, error) {
		room, limit := h.keeper.Shares.Room(h.tenant, h.dir)
		return h.store.Size() + min(room, h.settings().MaxBytes+h.settings().MaxFileBytes), limit
	})
	return func(path string) bool {
		size, limit := most()
		left := size - h.store.Size()
		if left >= h.settings().MaxFileBytes {
			return true
		}
		if info, err := os.Lstat(path); err == nil && info.Size() > left {
			_ = h.noteFailure(limit)
			return false
		}
		return true
	}
}

func (h *History) roomToRepack() int64 {
	if h.keeper.Shares.Scratch == nil {
		return math.MaxInt64
	}
	return h.keeper.Shares.Scratch(h.dir)
}

// awaitTurn precedes a walk of all the files.
func (h *History) awaitTurn() (done func()) {
	if h.keeper.Shares.Turn == nil {
		return func() {}
	}
	return h.keeper.Shares.Turn(h.ctx, h.tenant)
}
