package store

import (
	"context"
	"database/sql"
	"math"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/workspaceid"
)

// Conditions whose first arguments are a tenant and a workspace's id.
const (
	itsRow      = `SELECT 1 FROM workspaces WHERE tenant = $1 AND id = $2`
	itsSessions = `SELECT 1 FROM sessions WHERE tenant = $1 AND workspace = $2`
)

// WorkspacePrivateTo returns the ID of a private workspace's creator, and "" for any other
// or for none. A workspace can become private, and then stays so.
func (s *Store) WorkspacePrivateTo(ctx context.Context, tenant, id string) (privateTo string, err error) {
	_, err = s.one(ctx, `SELECT private_to FROM workspaces WHERE tenant = $1 AND id = $2`, []any{tenant, id}, &privateTo)
	return privateTo, err
}

// HiddenWorkspaces returns those, in a range of ids, that do not exist for the caller.
func (s *Store) HiddenWorkspaces(ctx context.Context, first, last string) (map[string]bool, error) {
	caller, hidden := identity.From(ctx), map[string]bool{}
	return hidden, s.each(ctx, `SELECT id, private_to FROM workspaces WHERE tenant = $1 AND id >= $2 AND id <= $3 AND private_to <> ''`,
		[]any{caller.Tenant, first, last}, func(rows *sql.Rows) error {
			var id, privateTo string
			err := rows.Scan(&id, &privateTo)
			hidden[id] = !caller.Sees(caller.Tenant, privateTo)
			return err
		})
}

// UseWorkspace comes before a call of the caller's that changes, pushes or copies a workspace. Such a call
// may run long after it was let in, so a workspace that another has used can no longer become private.
func (s *Store) UseWorkspace(ctx context.Context, id string) error {
	caller := identity.From(ctx)
	w := &write{tenant: caller.Tenant}
	if seen := seenBy(caller, caller.Tenant); seen.sql != "" {
		hidden := clauses{`NOT EXISTS (` + itsRow, []any{w.tenant, id}}
		hidden.add(`AND NOT `+seen.sql+`)`, seen.args...)
		w.require(workspaceid.NotFound(id), hidden.sql, hidden.args...)
	}
	w.useWorkspace(id, caller.ID)
	return s.apply(ctx, w)
}

func (w *write) useWorkspace(id, user string) {
	w.exec(`UPDATE workspaces SET used_at = $3, shared = CASE WHEN creator = $4 THEN shared ELSE 1 END WHERE tenant = $1 AND id = $2`,
		w.tenant, id, time.Now().UnixMicro(), user)
}

// openWorkspace lets a new session into a created workspace. What a session writes there is as
// much its own as what it says, so a workspace has either one creator's private sessions or none.
func (w *write) openWorkspace(summary *reinsv1.SessionSummary) {
	id, user := summary.GetWorkspace(), summary.GetCreatorId()
	if !workspaceid.Is(id) {
		return
	}
	refuse := func(why string) error { return fault.New(fault.WorkspaceUnavailable, "workspace %s %s", id, why) }
	if !summary.GetPrivate() {
		w.require(refuse("is private, and takes only its creator's private sessions; make the session private"),
			`NOT EXISTS (`+itsRow+` AND private_to <> '')`, w.tenant, id)
	} else {
		w.require(refuse("cannot become private to you: someone else made it or has used it, or it has sessions that are not private; use a copy of it"),
			`EXISTS (`+itsRow+` AND (private_to = $3 OR creator = $3 AND shared = 0 AND NOT EXISTS (`+itsSessions+`)))`, w.tenant, id, user)
		w.exec(`UPDATE workspaces SET private_to = creator WHERE tenant = $1 AND id = $2`, w.tenant, id)
	}
	w.useWorkspace(id, user)
}

// ReserveWorkspace comes before a workspace is made that must be private to the caller from its start.
func (s *Store) ReserveWorkspace(ctx context.Context, id string) error {
	caller := identity.From(ctx)
	if caller.ID == "" {
		return ErrNoSubject()
	}
	w := &write{tenant: caller.Tenant}
	w.require(fault.New(fault.RequestIDReused, "this request_id has made a workspace that is not private; use a new one"),
		`NOT EXISTS (`+itsRow+` AND private_to <> $3)`, w.tenant, id, caller.ID)
	w.exec(`INSERT INTO workspaces (tenant, id, creator, private_to, used_at) VALUES ($1, $2, $3, $3, $4) ON CONFLICT DO NOTHING`,
		w.tenant, id, caller.ID, time.Now().UnixMicro())
	return s.apply(ctx, w)
}

// ErrNoSubject is the error for a caller to whom nothing can be private.
func ErrNoSubject() error {
	return fault.New(fault.Forbidden, "the token has no subject, so nothing can be private to its holder; have the issuer add the sub claim")
}

// RecordWorkspace notes that the caller created a workspace. One that is made
// from a deleted one's request id has its id too, and takes its place.
func (s *Store) RecordWorkspace(ctx context.Context, tenant string, made *reinsv1.Workspace) error {
	w := &write{tenant: tenant}
	w.exec(`DELETE FROM tombstones WHERE tenant = $1 AND id = $2`, tenant, made.GetId())
	w.exec(`INSERT INTO workspaces (tenant, id, creator, used_at) VALUES ($1, $2, $3, $4) ON CONFLICT (tenant, id) DO UPDATE
		SET used_at = excluded.used_at, creator = CASE WHEN workspaces.creator = '' THEN excluded.creator ELSE workspaces.creator END`,
		tenant, made.GetId(), identity.From(ctx).ID, time.Now().UnixMicro())
	return s.recordWorkspace(ctx, w, &reinsv1.AuditRecord{Action: "created", SubjectId: made.GetId(), GitUrl: made.GetGitUrl(), GitRef: made.GetGitRef()})
}

// RetireWorkspace comes before a workspace's files are deleted. It fails while
// the workspace has a session, and afterwards none can be created there.
func (s *Store) RetireWorkspace(ctx context.Context, tenant, id string) error {
	return s.retire(ctx, tenant, id, math.MaxInt64)
}

// RetireUnused is RetireWorkspace that also fails if the workspace has been used since a time.
func (s *Store) RetireUnused(ctx context.Context, tenant, id string, since time.Time) error {
	return s.retire(ctx, tenant, id, since.UnixMicro())
}

func (s *Store) retire(ctx context.Context, tenant, id string, unusedSince int64) error {
	w := &write{tenant: tenant}
	used := fault.New(fault.WorkspaceUnavailable, "this workspace has sessions; list them with the workspace filter, and delete them first")
	w.require(used, `NOT EXISTS (`+itsSessions+`) AND NOT EXISTS (`+itsRow+` AND used_at >= $3)`, tenant, id, unusedSince)
	w.exec(`INSERT INTO tombstones (tenant, id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, tenant, id)
	return s.recordWorkspace(ctx, w, &reinsv1.AuditRecord{Action: "deleted", SubjectId: id})
}

// ForgetWorkspace comes after a workspace's files have been deleted, since until then they may be private.
func (s *Store) ForgetWorkspace(ctx context.Context, tenant, id string) error {
	w := &write{tenant: tenant}
	w.exec(`DELETE FROM workspaces WHERE tenant = $1 AND id = $2 AND `+hasTombstone, tenant, id)
	return s.apply(ctx, w)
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
