package store

import (
	"context"
	"database/sql"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
)

// An Order is a stop, a delete or a narrowing that dispatch has yet to confirm. It
// is stored in the commit that makes it necessary, so no crash can lose it.
type Order struct {
	// Seq is the last event of that commit. It is 0 for an order that is not stored.
	Seq     uint64
	Request *internalv1.EnforceRequest
}

// Session returns the id of the session that the order is about.
func (o *Order) Session() string { return o.Request.GetScope().GetSessionId() }

func (s *Store) addOrder(w *write, order *Order) error {
	if order == nil || order.Seq == 0 {
		return nil
	}
	data, err := proto.Marshal(order.Request)
	w.exec(`INSERT INTO orders (session, seq, replica, review, request) VALUES ($1, $2, $3, $4, $5)`,
		order.Session(), int64(order.Seq), s.replica, flag(order.Request.Review), data)
	return err
}

// CloseOrder forgets an order that dispatch has carried out.
func (s *Store) CloseOrder(ctx context.Context, order *Order) error {
	w := &write{tenant: order.Request.GetScope().GetTenant()}
	w.exec(`DELETE FROM orders WHERE session = $1 AND seq = $2`, order.Session(), int64(order.Seq))
	return s.apply(ctx, w)
}

// HasOrders reports whether a session has an open order: of any kind with reviews,
// and otherwise one that needs no word from policy.
func (s *Store) HasOrders(ctx context.Context, session string, reviews bool) (bool, error) {
	return s.one(ctx, `SELECT 1 FROM orders WHERE session = $1 AND review <= $2 LIMIT 1`, []any{session, flag(reviews)}, new(int))
}

// Orders returns the open orders that are this replica's to deliver: its own, and
// those of replicas that are gone. A live replica may have a dispatch of its own,
// and no other dispatch could carry its orders out.
func (s *Store) Orders(ctx context.Context) ([]*Order, error) {
	byReplica := map[string][]*Order{}
	err := s.each(ctx, `SELECT replica, seq, request FROM orders`, nil, func(rows *sql.Rows) error {
		var replica string
		var data sql.RawBytes
		order := &Order{Request: &internalv1.EnforceRequest{}}
		err := rows.Scan(&replica, &order.Seq, &data)
		if err == nil && proto.Unmarshal(data, order.Request) == nil {
			byReplica[replica] = append(byReplica[replica], order)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return unattended(ctx, s, byReplica)
}

// flag is a boolean as both databases store it.
func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
