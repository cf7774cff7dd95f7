package store

import (
	"cmp"
	"context"
	"database/sql"
	"math/rand/v2"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// auditRecord returns what the audit trail keeps of an event, or nil for nothing.
// The trail outlives the session, so it takes none of the conversation's text.
func auditRecord(event *reinsv1.Event) *reinsv1.AuditRecord {
	record := func(kind reinsv1.AuditKind, action string) *reinsv1.AuditRecord {
		return &reinsv1.AuditRecord{Time: event.GetTime(), Kind: kind, Action: action, Actor: event.GetActor(), Seq: event.GetSeq(), TurnId: event.GetTurnId()}
	}
	var r *reinsv1.AuditRecord
	switch e := event.GetKind().(type) {
	case *reinsv1.Event_SessionCreated:
		r = record(reinsv1.AuditKind_AUDIT_KIND_SESSION, "created")
		r.Controls = e.SessionCreated.GetControls()
	case *reinsv1.Event_SessionForked:
		r = record(reinsv1.AuditKind_AUDIT_KIND_SESSION, "forked")
		r.Controls, r.SubjectId = e.SessionForked.GetControls(), e.SessionForked.GetParentSessionId()
	case *reinsv1.Event_SessionUpdated:
		r = record(reinsv1.AuditKind_AUDIT_KIND_SESSION, "updated")
	case *reinsv1.Event_ConversationRestored:
		r = record(reinsv1.AuditKind_AUDIT_KIND_SESSION, "resumed")
	case *reinsv1.Event_FilesRestored:
		r = record(reinsv1.AuditKind_AUDIT_KIND_SESSION, "undo")
	case *reinsv1.Event_InputQueued, *reinsv1.Event_TurnStarted:
		// The first of the two has the actor.
		if input := cmp.Or(event.GetInputQueued().GetInput(), event.GetTurnStarted().GetInput()); input.GetCommand() != nil && event.GetActor() != "" {
			r = record(reinsv1.AuditKind_AUDIT_KIND_SESSION, "command")
			r.SubjectId = input.GetId()
		}
	case *reinsv1.Event_ControlsChanged:
		r = record(reinsv1.AuditKind_AUDIT_KIND_CONTROL, e.ControlsChanged.GetControl())
		r.Controls = e.ControlsChanged.GetControls()
	case *reinsv1.Event_SettingsChanged:
		r = record(reinsv1.AuditKind_AUDIT_KIND_CONTROL, e.SettingsChanged.GetSetting())
	case *reinsv1.Event_GoalChanged:
		r = record(reinsv1.AuditKind_AUDIT_KIND_GOAL, e.GoalChanged.GetChange())
	case *reinsv1.Event_InteractionClosed:
		if action, answer := auditAnswer(e.InteractionClosed.GetAnswer()); action != "" {
			r = record(reinsv1.AuditKind_AUDIT_KIND_ANSWER, action)
			r.SubjectId, r.Answer, r.Grants = e.InteractionClosed.GetInteractionId(), answer, e.InteractionClosed.GetGrants()
		}
	case *reinsv1.Event_ToolFinished:
		if verdicts := e.ToolFinished.GetVerdicts(); len(verdicts) > 0 {
			r = record(reinsv1.AuditKind_AUDIT_KIND_VERDICT, e.ToolFinished.GetTool())
			// A verdict is policy's, even when a client's answer caused the event.
			r.Actor, r.SubjectId, r.Verdicts = "", e.ToolFinished.GetCallId(), verdicts
		}
	}
	return r
}

// auditAnswer names the kind of an answer, and keeps its decision but not its words.
func auditAnswer(answer *reinsv1.Answer) (action string, decision *reinsv1.Answer) {
	switch a := answer.GetKind().(type) {
	case *reinsv1.Answer_Permission:
		return "permission", answer
	case *reinsv1.Answer_Plan:
		plan := &reinsv1.PlanAnswer{Revision: a.Plan.GetRevision(), Decision: a.Plan.GetDecision()}
		return "plan", &reinsv1.Answer{Kind: &reinsv1.Answer_Plan{Plan: plan}}
	case *reinsv1.Answer_Text:
		return "question", nil
	case *reinsv1.Answer_ClientTool:
		return "client_tool", nil
	}
	return "", nil
}

// addAudit stores a record. tiebreak sets it apart from others of its time and session.
func (w *write) addAudit(record *reinsv1.AuditRecord, tiebreak int64) error {
	data, err := proto.Marshal(record)
	if err != nil {
		return err
	}
	w.exec(`INSERT INTO audit (tenant, at, session, seq, kind, record, quotes) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		w.tenant, micros(record.GetTime()), record.GetSessionId(), tiebreak, int64(record.GetKind()), data, flag(quotes(record)))
	return nil
}

// audit adds a record that no event stands behind, as the caller's doing.
func (s *Store) audit(ctx context.Context, w *write, record *reinsv1.AuditRecord) error {
	record.Time = timestamppb.Now()
	// A verdict is policy's, whoever's call brought it to light.
	if s.opts.Actor != nil && record.Kind != reinsv1.AuditKind_AUDIT_KIND_VERDICT {
		record.Actor = s.opts.Actor(ctx)
	}
	return failed(ctx, w.addAudit(record, maxSeq+1+rand.Int64N(maxSeq)))
}

// RecordOperatorStop notes in a tenant's trail that the caller stopped one of its sessions.
func (s *Store) RecordOperatorStop(ctx context.Context, tenant, id string) error {
	return s.auditAlone(ctx, tenant, &reinsv1.AuditRecord{Kind: reinsv1.AuditKind_AUDIT_KIND_OPERATOR, Action: "stopped", SessionId: id})
}

// RecordSecretUses notes in a tenant's trail what a session's jobs did between its calls.
func (s *Store) RecordSecretUses(ctx context.Context, tenant, id string, uses []*reinsv1.Verdict) error {
	return s.auditAlone(ctx, tenant, &reinsv1.AuditRecord{Kind: reinsv1.AuditKind_AUDIT_KIND_VERDICT, Action: "job", SessionId: id, Verdicts: uses})
}

func (s *Store) auditAlone(ctx context.Context, tenant string, record *reinsv1.AuditRecord) error {
	w := &write{tenant: tenant}
	if err := s.audit(ctx, w, record); err != nil {
		return err
	}
	return s.apply(ctx, w)
}

// isNoVerdict repeats the condition of a partial index, so that it can be used. 5 is AUDIT_KIND_VERDICT.
const isNoVerdict = `kind <> 5`

// AuditRecords returns a page of a tenant's audit trail, oldest first.
func (s *Store) AuditRecords(ctx context.Context, tenant string, req *reinsv1.ListAuditRecordsRequest) ([]*reinsv1.AuditRecord, string, error) {
	query := s.auditQuery(tenant, req)
	return listing[*reinsv1.AuditRecord]{
		query:   query,
		binding: binding(query.sql, query.args),
		order: func(query *clauses, after *place, limit int) {
			if after != nil {
				query.add(`AND (at, session, seq) > (?, ?, ?)`, after.time, after.id, after.number)
			}
			query.add(`ORDER BY at, session, seq LIMIT ?`, limit)
		},
		scan: func(rows *sql.Rows) (record *reinsv1.AuditRecord, at place, err error) {
			var data sql.RawBytes
			if err := rows.Scan(&at.time, &at.id, &at.number, &data); err != nil {
				return nil, at, err
			}
			record = &reinsv1.AuditRecord{}
			return record, at, proto.Unmarshal(data, record)
		},
	}.page(ctx, s, req)
}

func (s *Store) auditQuery(tenant string, req *reinsv1.ListAuditRecordsRequest) clauses {
	query, kind := clauses{sql: `SELECT at, session, seq, record FROM audit`}, req.GetKind()
	switch {
	case req.GetSessionId() != "":
		query.add(s.db.indexedBy("audit_by_session")+` WHERE tenant = ? AND session = ?`, tenant, req.GetSessionId())
	case kind != 0 && kind != reinsv1.AuditKind_AUDIT_KIND_VERDICT:
		query.add(s.db.indexedBy("audit_by_kind")+` WHERE tenant = ? AND `+isNoVerdict, tenant)
	default:
		query.add(`WHERE tenant = ?`, tenant)
	}
	if query.between(req.GetStartTime(), req.GetEndTime()); kind != 0 {
		query.add(`AND kind = ?`, int64(kind))
	}
	return query
}
