package workspace

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/reins/reins/services/internal/label"
)

// A change is a request that alters one workspace, its base or its pushes.
type change struct {
	// kind names the call.
	kind    string
	request interface {
		GetRequestId() string
		GetWorkspaceId() string
	}
	// needs is the least room on the disk that it takes. With 0 it goes ahead whatever the room, as a push does, which saves work elsewhere.
	needs int64
	// check refuses a bad request, and returns a digest of what a good one asks for.
	check func(*workspace) (string, error)
	// run returns the answer, which a repeat of the request gets too.
	run func(context.Context, *workspace) (string, error)
}

// change runs one change of a workspace at a time, over all replicas.
func (s *Service) change(ctx context.Context, c change) (answer string, err error) {
	w, err := s.open(ctx, c.request.GetWorkspaceId())
	if err == nil {
		err = label.CheckRequestID(c.request.GetRequestId())
	}
	if err != nil {
		return "", err
	}
	asked, err := c.check(w)
	if err != nil {
		return "", err
	}
	ctx, done, err := s.job(ctx, w.volume, 0)
	if err != nil {
		return "", err
	}
	defer done()
	w, unlock, err := w.volume.openLocked(ctx, w.ID, exclusive)
	if err != nil {
		return "", err
	}
	defer unlock()

	receipt := filepath.Join(w.dir, c.kind+"-"+digest(w.volume.caller, c.request.GetRequestId()))
	// The first version gave a request id to the whole tenant.
	shared, _ := os.ReadFile(filepath.Join(w.dir, c.kind+"-"+digest(c.request.GetRequestId())))
	if answer, same := strings.CutPrefix(string(shared), asked+" "); same {
		return answer, nil
	}
	if earlier, _ := os.ReadFile(receipt); len(earlier) > 0 {
		if answer, same := strings.CutPrefix(string(earlier), asked+" "); same {
			return answer, nil
		}
		return "", errReused()
	}
	defer s.shares.Writes(w.volume.tenant.Name, w.dir)
	if c.needs > 0 {
		if err := s.takeRoom(ctx, w.volume, c.needs); err != nil {
			return "", err
		}
		var done func()
		ctx, done = s.shares.Watch(ctx, w.volume.tenant.Name, w.dir)
		defer done()
	}
	w.repo().ClearLocks()
	if answer, err = c.run(ctx, w); err == nil && c.request.GetRequestId() != "" {
		// The change has happened. Without the receipt, a repeat finds nothing left to do.
		_ = os.WriteFile(receipt, []byte(asked+" "+answer), 0o600)
	}
	return answer, err
}
