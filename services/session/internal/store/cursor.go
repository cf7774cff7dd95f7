package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/services/internal/fault"
)

const (
	defaultPageSize = 50
	maxPageSize     = 500
	// maxPageBytes ends a page early, within the 4 MiB that gRPC clients take by default.
	maxPageBytes = 1 << 20
)

// Page is the part of a request that says which page it wants.
type Page interface {
	GetPageSize() uint32
	GetPageToken() string
}

func pageSize(page Page) int {
	return int(cmp.Or(min(page.GetPageSize(), maxPageSize), defaultPageSize))
}

// place is where a row stands in its list. Each list uses the fields it sorts by.
type place struct {
	time, number int64
	id           string
}

// binding ties a cursor to the request that it came from. It catches mistakes and
// is no secret: a cursor only ever narrows a query that is already the tenant's.
func binding(request ...any) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", request))
	return sum[:8:8]
}

func (p place) cursor(binding []byte) string {
	data := binary.BigEndian.AppendUint64(binding, uint64(p.time))
	data = binary.BigEndian.AppendUint64(data, uint64(p.number))
	return base64.RawURLEncoding.EncodeToString(append(data, p.id...))
}

func parseCursor(cursor string, binding []byte) (place, error) {
	data, err := base64.RawURLEncoding.DecodeString(cursor)
	data, bound := bytes.CutPrefix(data, binding)
	if err != nil || !bound || len(data) < 16 {
		return place{}, fault.New(fault.InvalidArgument, "the page token or cursor is not from this request; repeat the request that returned it, or leave it empty")
	}
	return place{time: int64(binary.BigEndian.Uint64(data)), number: int64(binary.BigEndian.Uint64(data[8:])), id: string(data[16:])}, nil
}

// listing is a query that is read a page at a time.
type listing[Row proto.Message] struct {
	query   clauses
	binding []byte
	// order finishes the query. after is nil on the first page.
	order func(query *clauses, after *place, limit int)
	scan  func(*sql.Rows) (Row, place, error)
}

// page returns the rows of one page, and the token of the next if there is one.
func (l listing[Row]) page(ctx context.Context, s *Store, page Page) (rows []Row, next string, err error) {
	size := pageSize(page)
	var after *place
	if token := page.GetPageToken(); token != "" {
		at, err := parseCursor(token, l.binding)
		if err != nil {
			return nil, "", err
		}
		after = &at
	}
	l.order(&l.query, after, size+1)

	var last place
	var taken int
	err = s.each(ctx, l.query.sql, l.query.args, func(result *sql.Rows) error {
		if len(rows) == size || taken > maxPageBytes {
			next = last.cursor(l.binding)
			return errEnough
		}
		row, at, err := l.scan(result)
		rows, last, taken = append(rows, row), at, taken+proto.Size(row)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	return rows, next, nil
}
