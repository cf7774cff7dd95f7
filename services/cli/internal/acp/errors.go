package acp

import (
	"errors"
	"fmt"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

// The codes of JSON-RPC, and those that the protocol adds.
const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeInvalidParams  = -32602
	codeInternal       = -32603
	codeCancelled      = -32800
	codeAuthRequired   = -32000
	codeNotFound       = -32002
)

// errorData is for programs. The sentence for a human is the error's message, which every editor shows.
type errorData struct {
	SessionID sdk.SessionId `json:"sessionId,omitempty"`
	// Reason is an ErrorReason or a StopReason of the API.
	Reason string `json:"reason,omitempty"`
}

func invalid(format string, args ...any) error {
	return sdk.NewRequestError(codeInvalidParams, render.Clean(fmt.Sprintf(format, args...)), nil)
}

// protocolError gives a failure the protocol's code. id is the session that the request named, if any.
func protocolError(id sdk.SessionId, err error) error {
	if ready, ok := errors.AsType[*sdk.RequestError](err); ok {
		return ready
	}
	if err == nil {
		return nil
	}
	data, message := errorData{SessionID: id}, err.Error()
	if reason := client.Reason(err); reason != reinsv1.ErrorReason_ERROR_REASON_UNSPECIFIED {
		data.Reason = strings.TrimPrefix(reason.String(), "ERROR_REASON_")
	}
	if client.Unreachable(err) {
		message = "the server cannot be reached; check that `reins serve` runs at the address of --server: " + message
	}
	return sdk.NewRequestError(codeOf(err), render.Clean(message), data)
}

func codeOf(err error) int {
	switch reason := client.Reason(err); {
	case reason == reinsv1.ErrorReason_ERROR_REASON_UNAUTHENTICATED:
		return codeAuthRequired
	case reason == reinsv1.ErrorReason_ERROR_REASON_NOT_FOUND:
		return codeNotFound
	case repl.IsUsage(err):
		return codeInvalidParams
	}
	return codeInternal
}
