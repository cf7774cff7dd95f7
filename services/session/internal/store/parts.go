package store

import (
	"context"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/media"
)

// Part is the content of an image, a PDF or an attached text. A tenant holds it
// once, for as long as one of its sessions has an event that names it.
type Part struct {
	Hash, MediaType string
	Data            []byte
	// Seq is that of the event which names it.
	Seq uint64
}

// usedBytes adds up the parts of the uses that a condition picks.
const usedBytes = `SELECT coalesce(sum(length(data)), 0) FROM part_uses JOIN parts USING (tenant, hash) WHERE `

// PartBytes returns the size of a tenant's parts. Each counts for every session that
// uses it, or the total would tell whether a private session holds a given file.
func (s *Store) PartBytes(ctx context.Context, tenant string) (uint64, error) {
	var size int64
	_, err := s.one(ctx, `SELECT part_bytes FROM tenants WHERE name = $1`, []any{tenant}, &size)
	return uint64(max(size, 0)), err
}

// addParts also mends a stored copy that has been damaged.
func (w *write) addParts(session string, parts []Part) {
	for _, part := range parts {
		w.exec(`INSERT INTO parts (tenant, hash, media_type, data) VALUES ($1, $2, $3, $4)
			ON CONFLICT (tenant, hash) DO UPDATE SET data = excluded.data WHERE parts.data <> excluded.data`,
			w.tenant, part.Hash, part.MediaType, append([]byte{}, part.Data...))
		w.exec(`UPDATE tenants SET part_bytes = part_bytes + $4
			WHERE name = $3 AND NOT EXISTS (SELECT 1 FROM part_uses WHERE number = `+numberOf+` AND hash = $2)`,
			session, part.Hash, w.tenant, int64(len(part.Data)))
		w.exec(`INSERT INTO part_uses (number, hash, tenant, seq) VALUES (`+numberOf+`, $2, $3, $4) ON CONFLICT DO NOTHING`,
			session, part.Hash, w.tenant, int64(part.Seq))
	}
}

// copyParts lets a fork use the parts of the events that it takes.
func (w *write) copyParts(parent, id string, through uint64) {
	w.exec(`INSERT INTO part_uses (number, hash, tenant, seq)
		SELECT (SELECT number FROM sessions WHERE id = $2), hash, tenant, seq FROM part_uses WHERE number = `+numberOf+` AND seq <= $3`,
		parent, id, int64(through))
	w.exec(`UPDATE tenants SET part_bytes = part_bytes + (`+usedBytes+`number = `+numberOf+`) WHERE name = $2`, id, w.tenant)
}

// dropPart ends a session's use of a part, and removes the part if no other session uses it.
func (w *write) dropPart(session int64, hash string) {
	w.exec(`UPDATE tenants SET part_bytes = part_bytes - (`+usedBytes+`number = $1 AND hash = $2) WHERE name = $3`, session, hash, w.tenant)
	w.exec(`DELETE FROM part_uses WHERE number = $1 AND hash = $2`, session, hash)
	w.exec(`DELETE FROM parts WHERE tenant = $1 AND hash = $2 AND NOT EXISTS (SELECT 1 FROM part_uses WHERE tenant = $1 AND hash = $2)`, w.tenant, hash)
}

// Part returns the media type and content of a part that one of the session's own
// events names. That another session has it makes no difference.
func (s *Store) Part(ctx context.Context, session, hash string) (*reinsv1.Part, error) {
	part := &reinsv1.Part{Hash: hash}
	found, err := s.one(ctx, `SELECT media_type, data FROM part_uses JOIN parts USING (tenant, hash) WHERE number = `+numberOf+` AND hash = $2`,
		[]any{session, hash}, &part.MediaType, &part.Data)
	switch {
	case err != nil:
		return nil, err
	case !found:
		return nil, fault.New(fault.NotFound, "the session has no part %.80q; take the hash from one of its events", hash)
	case media.Hash(part.Data) != hash:
		return nil, fault.New(fault.SessionDamaged, "part %s is damaged; attach or read the file again, or restore the database from a backup", hash)
	}
	return part, nil
}
