package store

import (
	"context"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

// A tombstone outlasts a deleted session or workspace, so that a call which is
// late, or repeated, cannot bring it back. Its arguments are the tenant and the id.
const hasTombstone = `EXISTS (SELECT 1 FROM tombstones WHERE tenant = $1 AND id = $2)`

func (w *write) addTombstone(id string) {
	w.exec(`INSERT INTO tombstones (tenant, id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, w.tenant, id)
}

// Deleted reports whether the tenant had a session of this id, and deleted it.
func (s *Store) Deleted(ctx context.Context, tenant, id string) (deleted bool, err error) {
	_, err = s.one(ctx, `SELECT `+hasTombstone, []any{tenant, id}, &deleted)
	return deleted, err
}

// RetireWorkspace comes before a workspace's files are deleted. It fails while
// the workspace has a session, and afterwards none can be created there.
func (s *Store) RetireWorkspace(ctx context.Context, tenant, id string) error {
	w := &write{tenant: tenant}
	used := fault.New(fault.WorkspaceUnavailable, "this workspace has sessions; list them with the workspace filter, and delete them first")
	w.require(used, `NOT EXISTS (SELECT 1 FROM sessions WHERE tenant = $1 AND workspace = $2)`, tenant, id)
	w.addTombstone(id)
	return s.recordWorkspace(ctx, w, &reinsv1.AuditRecord{Action: "deleted", SubjectId: id})
}

// RecordWorkspace notes that the caller created a workspace. One that is made
// from a deleted one's request id has its id too, and takes its place.
func (s *Store) RecordWorkspace(ctx context.Context, tenant string, made *reinsv1.Workspace) error {
	w := &write{tenant: tenant}
	w.exec(`DELETE FROM tombstones WHERE tenant = $1 AND id = $2`, tenant, made.GetId())
	return s.recordWorkspace(ctx, w, &reinsv1.AuditRecord{Action: "created", SubjectId: made.GetId(), GitUrl: made.GetGitUrl(), GitRef: made.GetGitRef()})
}

// RecordWorkspaceChange notes that the caller wrote to, synced or pushed a workspace.
func (s *Store) RecordWorkspaceChange(ctx context.Context, tenant string, record *reinsv1.AuditRecord) error {
	return s.recordWorkspace(ctx, &write{tenant: tenant}, record)
}

func (s *Store) recordWorkspace(ctx context.Context, w *write, record *reinsv1.AuditRecord) error {
	record.Kind = reinsv1.AuditKind_AUDIT_KIND_WORKSPACE
	if err := s.audit(ctx, w, record); err != nil {
		return err
	}
	return s.apply(ctx, w)
}
