package workspace

import (
	"context"

	"github.com/reins/reins/services/internal/config"
)

// Count returns how many workspaces a tenant has.
func Count(tenant *config.Tenant) (int, error) {
	ids, err := volume{tenant: tenant}.ids()
	return len(ids), err
}

// checkRoom fails unless the tenant has room on the disk for so many more bytes. The folders have just been written.
func (s *Service) checkRoom(ctx context.Context, v volume, needs int64, written ...string) error {
	if room := s.shares.Room(ctx, v.tenant.Name, needs, written...); room.Bytes < needs {
		return room.Err()
	}
	return nil
}
