package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

const selectTurns = `SELECT turns.data, started.data, ended.data FROM turns
	JOIN events AS started ON started.position = ` + startOf + ` + first JOIN events AS ended ON ended.position = turns.position
	WHERE turns.position < ` + endOf

func (w *write) addTurns(session string, turns []*reinsv1.Turn) error {
	for _, turn := range turns {
		data, err := proto.Marshal(&reinsv1.Turn{Outcome: turn.Outcome, SteeringInputIds: turn.SteeringInputIds, Usage: turn.Usage, Duration: turn.Duration})
		if err != nil {
			return fmt.Errorf("encoding turn %s: %w", turn.Id, err)
		}
		w.exec(`INSERT INTO turns (position, first, data) VALUES (`+startOf+` + $2, $3, $4)`, session, int64(turn.LastSeq), int64(turn.FirstSeq), data)
		for _, name := range append([]string{turn.Id, turn.Input.GetId()}, turn.SteeringInputIds...) {
			if name != "" {
				w.exec(`INSERT INTO turn_names (number, name, seq) VALUES (`+numberOf+`, $2, $3)`, session, name, int64(turn.LastSeq))
			}
		}
	}
	return nil
}

func (w *write) copyTurns(from, to string, through uint64) {
	const newNumber = `(SELECT number FROM sessions WHERE id = $2)`
	w.exec(`INSERT INTO turns (position, first, data) SELECT (`+newNumber+` << 32) + (position & 4294967295), first, data
		FROM turns WHERE position > `+startOf+` AND position <= `+startOf+` + $3`, from, to, int64(through))
	w.exec(`INSERT INTO turn_names (number, name, seq) SELECT `+newNumber+`, name, seq
		FROM turn_names WHERE number = `+numberOf+` AND seq <= $3`, from, to, int64(through))
}

// Turn returns the ended turn that has this id, or an input with it, or for no
// name the latest. It returns nil if there is none.
func (s *Store) Turn(ctx context.Context, session, name string) (turn *reinsv1.Turn, err error) {
	query := clauses{sql: selectTurns, args: []any{session}}
	if name == "" {
		query.add(`AND turns.position > ` + startOf + ` ORDER BY turns.position DESC LIMIT 1`)
	} else {
		query.add(`AND turns.position = `+startOf+` + (SELECT seq FROM turn_names WHERE number = `+numberOf+` AND name = ?)`, name)
	}
	err = s.each(ctx, query.sql, query.args, func(rows *sql.Rows) error {
		turn, _, err = scanTurn(rows)
		return err
	})
	return turn, err
}

// Turns returns a page of a session's turns, oldest first. running may be nil. It
// comes after the stored turns, unless it has become one of them.
func (s *Store) Turns(ctx context.Context, session string, running *reinsv1.Turn, page Page) ([]*reinsv1.Turn, string, error) {
	list := listing[*reinsv1.Turn]{
		query:   clauses{sql: selectTurns, args: []any{session}},
		binding: binding("turns", session),
		order: func(query *clauses, after *place, limit int) {
			seq := min(max(cmp.Or(after, &place{}).number, 0), maxSeq)
			query.add(`AND turns.position > `+startOf+` + ? ORDER BY turns.position LIMIT ?`, seq, limit)
		},
		scan: scanTurn,
	}
	turns, next, err := list.page(ctx, s, page)
	var last uint64
	if len(turns) > 0 {
		last = turns[len(turns)-1].LastSeq
	}
	switch {
	case err != nil || next != "" || running == nil || running.FirstSeq <= last:
		return turns, next, err
	case len(turns) == pageSize(page):
		return turns, place{number: int64(last)}.cursor(list.binding), nil
	}
	return append(turns, running), "", nil
}

func scanTurn(rows *sql.Rows) (*reinsv1.Turn, place, error) {
	var rest, startedData, endedData sql.RawBytes
	turn, first, last := &reinsv1.Turn{}, &reinsv1.Event{}, &reinsv1.Event{}
	if err := rows.Scan(&rest, &startedData, &endedData); err != nil {
		return nil, place{}, err
	}
	err := cmp.Or(proto.Unmarshal(rest, turn), proto.Unmarshal(startedData, first), proto.Unmarshal(endedData, last))
	started, ended := first.GetTurnStarted(), last.GetTurnEnded()
	turn.Id, turn.Origin, turn.Input, turn.Round = first.TurnId, started.GetOrigin(), started.GetInput(), started.GetRound()
	turn.StopReason, turn.Detail, turn.FinalText, turn.Facts = ended.GetStopReason(), ended.GetDetail(), ended.GetFinalText(), ended.GetFacts()
	turn.CommandResult = ended.GetCommandResult()
	turn.StartedAt, turn.FirstSeq, turn.EndedAt, turn.LastSeq = first.Time, first.Seq, last.Time, last.Seq
	return turn, place{number: int64(turn.LastSeq)}, err
}
