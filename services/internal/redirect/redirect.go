// Package redirect is how a dispatch replica sends a caller to the replica that
// serves a workspace, and how a caller learns that a call may be sent again.
package redirect

import (
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/fault"
)

const (
	addressKey = "dispatch"
	startedKey = "started"
)

// Scope returns the scope of a request to dispatch, or nil if any replica can serve it.
func Scope(req any) *internalv1.Scope {
	switch req := req.(type) {
	case interface{ GetAuthority() *internalv1.Authority }:
		return req.GetAuthority().GetScope()
	case interface{ GetScope() *internalv1.Scope }:
		return req.GetScope()
	}
	return nil
}

// To is the answer to a call of which nothing was done, because the replica at
// address serves its workspace. The address is empty if it is not known yet.
func To(address string) error {
	return fault.New(fault.ServiceUnavailable, "the workspace is held by the dispatch replica at %s, which does not answer; end that process, or try again", address).
		With(addressKey, "@"+address)
}

// Target undoes To.
func Target(err error) (address string, redirected bool) {
	return strings.CutPrefix(fault.Metadata(err, addressKey), "@")
}

// NotStarted marks the error of a call that no replica began, and that may
// therefore be sent again.
func NotStarted(err error) error {
	marked := fault.New(fault.ServiceUnavailable, "%s", fault.Message(err)).With(startedKey, "no")
	if holder, redirected := Target(err); redirected {
		return marked.With(addressKey, "@"+holder)
	}
	return marked
}

// IsNotStarted undoes NotStarted.
func IsNotStarted(err error) bool { return fault.Metadata(err, startedKey) == "no" }
