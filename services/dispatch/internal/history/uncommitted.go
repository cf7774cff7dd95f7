package history

import (
	"context"
	"time"

	"github.com/reins/reins/services/dispatch/internal/gitstatus"
	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
)

// catchUpWait is how long an answer waits for the index while others have it.
const catchUpWait = 50 * time.Millisecond

// Uncommitted says whether the workspace differs from its last commit. It never starts the first walk, or waits for it.
func (h *History) Uncommitted(ctx context.Context, r gitstatus.Repository, hides func(string) bool) gitstatus.State {
	from := gitstatus.Sources{Hides: hides, TreeOf: func(ctx context.Context, folder string, commit objects.ID) (objects.ID, error) {
		h.open()
		return h.store.TreeOf(ctx, folder, commit)
	}}
	if h.walkTime.Load() > 0 {
		from.CatchUp = h.catchUp
	}
	return h.status.State(ctx, r, from)
}

// ReadyToTellUncommitted reports whether Uncommitted has done the part of its work that grows with the workspace.
func (h *History) ReadyToTellUncommitted() bool { return h.status.Following() }

func (h *History) catchUp(ctx context.Context, during func(*index.Index)) bool {
	ctx, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	return h.do(ctx, func() error {
		if h.look(); h.index != nil {
			during(h.index)
		}
		return h.errBlind()
	}) == nil
}
