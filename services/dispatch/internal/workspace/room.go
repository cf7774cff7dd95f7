package workspace

import (
	"context"
	"math"

	"github.com/reins/reins/services/internal/config"
)

// Count returns how many workspaces a tenant has.
func Count(tenant *config.Tenant) (int, error) {
	ids, err := volume{tenant: tenant}.ids()
	return len(ids), err
}

// takeRoom fails unless the tenant has room on the disk for so many more bytes.
func (s *Service) takeRoom(ctx context.Context, v volume, needs int64) error {
	if room := s.shares.Room(ctx, v.tenant.Name, needs); room.Bytes < needs {
		return room.Err()
	}
	s.shares.Wrote(v.tenant.Name, needs)
	return nil
}

// checkFit fails if a draft has taken its tenant past its room. To ask for all the room there is has its files counted.
func (s *Service) checkFit(ctx context.Context, draft *workspace) error {
	if room := s.shares.Room(ctx, draft.volume.tenant.Name, math.MaxInt64, draft.dir); room.Bytes < 0 {
		return room.Err()
	}
	return nil
}
