package engine

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"strings"

	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/label"
)

// ownRequestID is the call's request id as it is stored, with the caller's id so that two callers can
// use the same one. The first version stored request ids bare. Those were valid UTF-8, which
// "\xff" is not, so the two forms never collide.
func (c Call) ownRequestID() string { return "\xff" + c.CallerID + "\xff" + c.RequestID }

// requestDigest is ownRequestID as text, or empty for a call that has no request id.
func (c Call) requestDigest() string {
	if c.RequestID == "" {
		return ""
	}
	return c.madeSession(c.ownRequestID())
}

// madeSession returns the id of the session that the call makes under a request id.
func (c Call) madeSession(requestID string) string {
	sum := sha256.Sum256([]byte(c.Tenant + "\x00" + c.Session + "\x00" + requestID))
	return "ses_" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:20])
}

// findRequest looks in a session for an earlier try of the call, and returns its cursor.
func (e *Engine) findRequest(ctx context.Context, id string, call Call) (cursor uint64, seen bool, err error) {
	if err := label.CheckRequestID(call.RequestID); err != nil || call.RequestID == "" {
		return 0, false, err
	}
	stored, seen, err := e.Store.FindRequest(ctx, id, call.ownRequestID())
	if !seen || err != nil {
		return 0, false, err
	}
	return call.repeats(stored)
}

// findBareRequest is findRequest for what the first version stored. Such a request was
// the caller's if the event that it caused has the caller's name.
func (e *Engine) findBareRequest(ctx context.Context, id string, call Call) (cursor uint64, seen bool, err error) {
	stored, seen, err := e.Store.FindRequest(ctx, id, call.RequestID)
	if !seen || err != nil || len(stored) < 8 {
		return 0, false, err
	}
	caused, err := e.Store.Events(ctx, id, binary.BigEndian.Uint64(stored[len(stored)-8:]), 1)
	if err != nil || len(caused) > 0 && caused[0].Actor != "" && caused[0].Actor != call.Actor {
		return 0, false, err
	}
	return call.repeats(stored)
}

// repeats fails unless the call asks for the same as the stored request with its id.
func (c Call) repeats(stored []byte) (cursor uint64, seen bool, err error) {
	rest, same := bytes.CutPrefix(stored, c.Digest)
	if !same || len(rest) != 8 {
		return 0, true, fault.New(fault.RequestIDReused, "request_id %q was already used for a different request; send a new id", c.RequestID)
	}
	return binary.BigEndian.Uint64(rest), true, nil
}

// findMade returns the id of the session that the call makes, and whether an earlier try has made it.
func (e *Engine) findMade(ctx context.Context, call Call) (id string, cursor uint64, seen bool, err error) {
	if call.RequestID == "" {
		return newID("ses"), 0, false, nil
	}
	id = call.madeSession(call.ownRequestID())
	if cursor, seen, err = e.findRequest(ctx, id, call); seen || err != nil {
		return id, cursor, seen, err
	}
	bare := call.madeSession(call.RequestID)
	if cursor, seen, err = e.findBareRequest(ctx, bare, call); seen {
		id = bare
	}
	return id, cursor, seen, err
}

// findApplied is findRequest for a session that is loaded, and may be one of the first version.
func (s *session) findApplied(ctx context.Context, call Call) (cursor uint64, seen bool, err error) {
	if cursor, seen, err = s.e.findRequest(ctx, s.id, call); seen || err != nil || call.RequestID == "" || s.st.Origin.CreatorId != "" {
		return cursor, seen, err
	}
	return s.e.findBareRequest(ctx, s.id, call)
}
