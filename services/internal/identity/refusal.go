package identity

import (
	"errors"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

// A refusal is an error with what the log may say of the credential, and the caller is not told.
type refusal struct {
	error
	who Principal
	// cause replaces the error's own words, if it is set.
	cause string
}

func (r refusal) Unwrap() error { return r.error }

func errBadKey() error {
	return fault.New(fault.Unauthenticated, "the key is unknown, revoked or expired; ask an admin for a new one")
}

// KeyEnded is a KeyLookup's error for a key that is revoked or has expired.
func KeyEnded(key *reinsv1.ApiKey) error {
	r := refusal{errBadKey(), holderOf(key), "the key has expired"}
	if key.GetRevokedAt() != nil {
		r.cause = "the key is revoked"
	}
	return r
}

// Refused takes apart the error of a Guard: who it was, as far as is known; the cause, without the
// advice that may quote a token; and the error for the caller. The cause is empty unless the credential was at fault.
func Refused(err error) (who Principal, cause string, forCaller error) {
	if r, ok := errors.AsType[refusal](err); ok {
		who, cause, err = r.who, r.cause, r.error
	}
	if reason := fault.ReasonOf(err); cause == "" && (reason == fault.Unauthenticated || reason == fault.Forbidden) {
		cause, _, _ = strings.Cut(fault.Message(err), ";")
	}
	return who, cause, err
}
