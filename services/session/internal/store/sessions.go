package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
)

// ErrExists is the error for a new session whose id is taken.
var ErrExists = errors.New("the session exists")

// ErrMadeAndDeleted is the error for a repeat of the request that made a session which is now deleted.
func ErrMadeAndDeleted() error {
	return fault.New(fault.RequestIDReused, "the session that this request_id made has been deleted; send a new id")
}

// Create stores a new session, leased to this replica. The batch needs a summary,
// whose workspace, creator and privacy are the session's for good.
func (s *Store) Create(ctx context.Context, tenant, id string, batch Batch) (Lease, error) {
	w := &write{tenant: tenant}
	lease := s.addSession(w, id, batch.Summary)
	return s.begin(ctx, w, lease, 0, batch)
}

// Fork is Create for a session whose log starts as a copy of the parent's first
// events. Their audit and usage records remain the parent's alone.
func (s *Store) Fork(ctx context.Context, tenant, parent string, through uint64, id string, batch Batch) (Lease, error) {
	w := &write{tenant: tenant}
	w.require(NotFound(parent), `EXISTS (SELECT 1 FROM sessions WHERE id = $1 AND tenant = $2)`, parent, tenant)
	lease := s.addSession(w, id, batch.Summary)
	w.require(failed(ctx, errNotNext), `EXISTS (SELECT 1 FROM events WHERE position = `+startOf+` + $2)`, parent, int64(through))
	w.exec(`INSERT INTO events (position, epoch, checksum, data)
		SELECT ((SELECT number FROM sessions WHERE id = $2) << 32) + (position & 4294967295), 0, checksum, data
		FROM events WHERE position > `+startOf+` AND position <= `+startOf+` + $3`, parent, id, int64(through))
	w.copyTurns(parent, id, through)
	w.copyParts(parent, id, through)
	return s.begin(ctx, w, lease, through, batch)
}

func (s *Store) addSession(w *write, id string, summary *reinsv1.SessionSummary) Lease {
	w.require(ErrExists, `NOT EXISTS (SELECT 1 FROM sessions WHERE id = $1)`, id)
	w.require(ErrMadeAndDeleted(), `NOT `+hasTombstone, w.tenant, id)
	w.require(fault.New(fault.NotFound, "workspace %s has been deleted; create another", summary.GetWorkspace()), `NOT `+hasTombstone, w.tenant, summary.GetWorkspace())
	if s.opts.SessionQuota != nil {
		if quota := s.opts.SessionQuota(w.tenant); quota > 0 {
			full := fault.New(fault.QuotaExceeded, "the tenant has its quota of %d sessions; delete some, or ask the operator to raise quotas.sessions", quota)
			w.require(full, `NOT EXISTS (SELECT 1 FROM tenants WHERE name = $1 AND sessions >= $2)`, w.tenant, quota)
		}
	}
	w.exec(`INSERT INTO tenants (name, sessions) VALUES ($1, 1) ON CONFLICT (name) DO UPDATE SET sessions = tenants.sessions + 1`, w.tenant)
	w.openWorkspace(summary)
	w.exec(`INSERT INTO sessions (number, id, tenant, epoch, owner, workspace, status, goal_phase, goal_armed, since, summary, creator, private_to)
		VALUES (`+s.db.nextNumber()+`, $1, $2, 1, $3, $4, 1, 0, 0, $5, '', $6, $7)`, id, w.tenant, s.replica, summary.GetWorkspace(), micros(summary.GetSince()), summary.GetCreatorId(), PrivateTo(summary))
	w.addLabels(id, summary.GetLabels())
	return Lease{Tenant: w.tenant, Session: id, Epoch: 1}
}

func (w *write) addLabels(id string, labels map[string]string) {
	for key, value := range labels {
		w.exec(`INSERT INTO labels (number, digest) VALUES (`+numberOf+`, $2)`, id, labelDigest(w.tenant, key, value))
	}
}

// begin commits a new session with its first batch, which follows the copied events.
func (s *Store) begin(ctx context.Context, w *write, lease Lease, copied uint64, batch Batch) (Lease, error) {
	if batch.Summary == nil || len(batch.Events) == 0 || batch.Events[0].GetSeq() != copied+1 {
		return Lease{}, fault.New(fault.Internal, "a new session needs a summary, and events from number %d", copied+1)
	}
	if err := s.CheckRoom(); err != nil {
		return Lease{}, err
	}
	if err := s.addBatch(w, lease, batch); err != nil {
		return Lease{}, failed(ctx, err)
	}
	if err := s.apply(ctx, w); err != nil {
		return Lease{}, err
	}
	return lease, nil
}

// setSummary also tells the tenant's feed.
func (w *write) setSummary(lease Lease, summary *reinsv1.SessionSummary) error {
	return cmp.Or(w.addChange(lease.Session, summary, false), w.storeSummary(lease.Session, summary))
}

func (w *write) storeSummary(id string, summary *reinsv1.SessionSummary) error {
	data, err := proto.Marshal(summary)
	if err != nil {
		return fmt.Errorf("encoding the summary: %w", err)
	}
	w.exec(`UPDATE sessions SET status = $2, goal_phase = $3, goal_armed = $4, since = $5, summary = $6, outcome = $7, goal_reason = $8,
		title = $9, created_by = $10, created_at = $11 WHERE id = $1`,
		id, int64(summary.GetStatus()), int64(summary.GetGoalPhase()), flag(summary.GetGoalArmed()), micros(summary.GetSince()),
		data, int64(summary.GetLastOutcome()), summary.GetGoalReason(), searchable(summary.GetTitle()), summary.GetCreatedBy(), micros(summary.GetCreatedAt()))
	return nil
}

// MarkDamaged makes lists show that a session's log cannot be read.
func (s *Store) MarkDamaged(ctx context.Context, lease Lease) error {
	summary, err := s.Summary(ctx, lease.Session)
	if err != nil {
		return err
	}
	summary.Status, summary.Since = reinsv1.SessionStatus_SESSION_STATUS_DAMAGED, timestamppb.Now()
	summary.WaitingFor, summary.GoalArmed = "", false
	return s.Append(ctx, lease, Batch{Summary: summary})
}

// Delete removes a session, all but its audit trail and its usage. The order, which
// may be nil, takes the place of the session's others. Erase should follow.
func (s *Store) Delete(ctx context.Context, lease Lease, order *Order, notices ...Notice) error {
	summary, err := s.Summary(ctx, lease.Session)
	if fault.ReasonOf(err) == fault.NotFound {
		return errLeaseLost()
	} else if err != nil {
		return err
	}
	w := &write{tenant: lease.Tenant}
	s.requireLease(w, lease)
	if err := s.audit(ctx, w, &reinsv1.AuditRecord{Kind: reinsv1.AuditKind_AUDIT_KIND_SESSION, Action: "deleted", SessionId: lease.Session}); err != nil {
		return err
	}
	if err := errors.Join(w.addChange(lease.Session, summary, true), w.addNotices(notices)); err != nil {
		return failed(ctx, err)
	}
	w.exec(`INSERT INTO tombstones (tenant, id, private_to, deleted_by) VALUES ($1, $2, $3, $4)`, w.tenant, lease.Session, PrivateTo(summary), identity.From(ctx).ID)
	// A workspace's age counts from the last use of any of its sessions.
	w.exec(`UPDATE workspaces SET used_at = (SELECT used_at FROM sessions WHERE id = $1)
		WHERE tenant = $2 AND id = $3 AND used_at < (SELECT used_at FROM sessions WHERE id = $1)`, lease.Session, w.tenant, summary.GetWorkspace())
	w.exec(`DELETE FROM orders WHERE session = $1`, lease.Session)
	if err := s.addOrder(w, order); err != nil {
		return failed(ctx, err)
	}
	w.exec(`INSERT INTO remains (number, tenant, session) VALUES (`+numberOf+`, $2, $1)`, lease.Session, w.tenant)
	w.exec(`DELETE FROM turns WHERE position > `+startOf+` AND position < `+endOf, lease.Session)
	for _, table := range []string{"snapshots", "requests", "turn_names", "labels", "sessions"} {
		w.exec(`DELETE FROM `+table+` WHERE number = `+numberOf, lease.Session)
	}
	w.exec(`UPDATE tenants SET sessions = sessions - 1 WHERE name = $1`, lease.Tenant)
	if err := s.apply(ctx, w); err != nil {
		return err
	}
	// The session is gone whatever comes of this, and the eraser repeats it.
	_ = s.dropRemains(ctx)
	return nil
}
