package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// The audit trail and the feed outlast a session, so its words are taken out of them.

// rewriteBatch is how many rows one commit rewrites.
const rewriteBatch = 200

// quotes reports whether a record has anything that unquote would change.
func quotes(record *reinsv1.AuditRecord) bool {
	for _, verdict := range record.GetVerdicts() {
		if verdict.GetReason() != "" || verdict.GetAction() != nil {
			return true
		}
	}
	return len(record.GetGrants()) > 0
}

// unquote leaves who decided what by which rule, and enough to confirm a guess at the action.
func unquote(record *reinsv1.AuditRecord) {
	for _, verdict := range record.GetVerdicts() {
		verdict.Reason, verdict.WayOut = "", ""
		digestTarget(verdict.GetAction())
	}
	for _, grant := range record.GetGrants() {
		digestTarget(grant.GetAction())
	}
}

func digestTarget(action *reinsv1.Action) {
	var text *string
	switch target := action.GetTarget().(type) {
	case *reinsv1.Action_Command:
		text = &target.Command
	case *reinsv1.Action_ReadPath:
		text = &target.ReadPath
	case *reinsv1.Action_WritePath:
		text = &target.WritePath
	case *reinsv1.Action_Host:
		text = &target.Host
	}
	// Where a tenant's secret went is the tenant's to know, and the operator chose those hosts.
	if text != nil && action.GetSecret() == "" {
		*text = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(*text)))
	}
}

// unquoteAudit rewrites the records of a deleted session.
func (s *Store) unquoteAudit(ctx context.Context, r remains) error {
	return s.rewrite(ctx, r.tenant, `SELECT at, seq, record FROM audit WHERE tenant = $1 AND session = $2 AND quotes = 1`, []any{r.tenant, r.session},
		func(w *write, rows *sql.Rows) (err error) {
			var at, seq int64
			var data []byte
			if err := rows.Scan(&at, &seq, &data); err != nil {
				return err
			}
			if record := new(reinsv1.AuditRecord); proto.Unmarshal(data, record) == nil {
				unquote(record)
				data, err = proto.Marshal(record)
			}
			w.exec(`UPDATE audit SET record = $5, quotes = 0 WHERE tenant = $1 AND at = $2 AND session = $3 AND seq = $4 AND quotes = 1`, r.tenant, at, r.session, seq, data)
			return err
		})
}

// unlabelFeeds gives the changes that the first version stored the form of the others.
func (s *Store) unlabelFeeds(ctx context.Context) error {
	for {
		var tenant string
		if found, err := s.one(ctx, `SELECT tenant FROM changes WHERE session = '' LIMIT 1`, nil, &tenant); !found || err != nil {
			return err
		}
		err := s.rewrite(ctx, tenant, `SELECT position, summary FROM changes WHERE tenant = $1 AND session = ''`, []any{tenant}, func(w *write, rows *sql.Rows) (err error) {
			var position int64
			var data []byte
			if err := rows.Scan(&position, &data); err != nil {
				return err
			}
			summary := new(reinsv1.SessionSummary)
			if proto.Unmarshal(data, summary) == nil {
				data, err = encodeForFeed(summary)
			}
			w.exec(`UPDATE changes SET summary = $3, session = $4 WHERE tenant = $1 AND position = $2`, tenant, position, data, cmp.Or(summary.GetId(), "damaged"))
			return err
		})
		if err != nil {
			return err
		}
	}
}

// rewrite commits what change writes for each row of a query, a batch at a time, until the query finds none.
func (s *Store) rewrite(ctx context.Context, tenant, query string, args []any, change func(*write, *sql.Rows) error) error {
	for {
		w := &write{tenant: tenant}
		err := s.each(ctx, fmt.Sprint(query, ` LIMIT `, rewriteBatch), args, func(rows *sql.Rows) error { return change(w, rows) })
		if err != nil || len(w.statements) == 0 {
			return err
		}
		s.db.oweErasure(w)
		if err := s.apply(ctx, w); err != nil {
			return err
		}
	}
}
