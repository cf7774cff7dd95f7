// Package workspaceid names created workspaces. Session must know an id before
// dispatch makes the workspace, so that a private one is never in sight.
package workspaceid

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/reins/reins/services/internal/fault"
)

const (
	prefix = "ws_"
	digits = 24
	// Fork is the caller of the copy that is made for a fork, whose id is the request id.
	Fork = "fork"
)

// From returns the id that a seed stands for.
func From(seed ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", seed))
	return fmt.Sprintf("%s%x", prefix, sum[:digits/2])
}

// Of returns the id of the workspace that a caller's request makes.
func Of(tenant, caller, requestID string) string { return From(tenant, caller, requestID) }

// Is reports whether text has the form of an id. The local user's folder never has.
func Is(text string) bool {
	rest, ok := strings.CutPrefix(text, prefix)
	return ok && len(rest) == digits && strings.Trim(rest, "0123456789abcdef") == ""
}

// NotFound is the error for a workspace that does not exist for the caller.
func NotFound(id string) error {
	return fault.New(fault.NotFound, "there is no workspace with the id %.80q; ListWorkspaces shows the ids, and the local user's path must be absolute", id)
}
