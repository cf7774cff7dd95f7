// Package fault makes the errors that cross a gRPC boundary: each has a reason
// from the contract, the status code that goes with it, and a sentence that says
// what to do.
package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"syscall"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

const (
	domain       = "reins"
	reasonPrefix = "ERROR_REASON_"
)

// Reason says why a call failed.
type Reason = reinsv1.ErrorReason

// Short names for the reasons, which errors.proto describes.
const (
	InvalidArgument      = reinsv1.ErrorReason_ERROR_REASON_INVALID_ARGUMENT
	Unauthenticated      = reinsv1.ErrorReason_ERROR_REASON_UNAUTHENTICATED
	Forbidden            = reinsv1.ErrorReason_ERROR_REASON_FORBIDDEN
	NotFound             = reinsv1.ErrorReason_ERROR_REASON_NOT_FOUND
	LimitExceeded        = reinsv1.ErrorReason_ERROR_REASON_LIMIT_EXCEEDED
	QuotaExceeded        = reinsv1.ErrorReason_ERROR_REASON_QUOTA_EXCEEDED
	DiskFull             = reinsv1.ErrorReason_ERROR_REASON_DISK_FULL
	RateLimited          = reinsv1.ErrorReason_ERROR_REASON_RATE_LIMITED
	SessionBusy          = reinsv1.ErrorReason_ERROR_REASON_SESSION_BUSY
	SessionDamaged       = reinsv1.ErrorReason_ERROR_REASON_SESSION_DAMAGED
	StorageFailed        = reinsv1.ErrorReason_ERROR_REASON_STORAGE_FAILED
	ServiceUnavailable   = reinsv1.ErrorReason_ERROR_REASON_SERVICE_UNAVAILABLE
	OwnerChanged         = reinsv1.ErrorReason_ERROR_REASON_OWNER_CHANGED
	PostureUnresolved    = reinsv1.ErrorReason_ERROR_REASON_POSTURE_UNRESOLVED
	BackendUnresolved    = reinsv1.ErrorReason_ERROR_REASON_BACKEND_UNRESOLVED
	WorkspaceUnavailable = reinsv1.ErrorReason_ERROR_REASON_WORKSPACE_UNAVAILABLE
	NotPending           = reinsv1.ErrorReason_ERROR_REASON_NOT_PENDING
	GoalState            = reinsv1.ErrorReason_ERROR_REASON_GOAL_STATE
	RequestIDReused      = reinsv1.ErrorReason_ERROR_REASON_REQUEST_ID_REUSED
	WatcherTooSlow       = reinsv1.ErrorReason_ERROR_REASON_WATCHER_TOO_SLOW
	GitFailed            = reinsv1.ErrorReason_ERROR_REASON_GIT_FAILED
	PortClosed           = reinsv1.ErrorReason_ERROR_REASON_PORT_CLOSED
	ModelFailed          = reinsv1.ErrorReason_ERROR_REASON_MODEL_FAILED
	NotEnforced          = reinsv1.ErrorReason_ERROR_REASON_NOT_ENFORCED
	UpgradeNeeded        = reinsv1.ErrorReason_ERROR_REASON_UPGRADE_NEEDED
	Internal             = reinsv1.ErrorReason_ERROR_REASON_INTERNAL

	GitAuthFailed         = reinsv1.ErrorReason_ERROR_REASON_GIT_AUTH_FAILED
	GitRepositoryNotFound = reinsv1.ErrorReason_ERROR_REASON_GIT_REPOSITORY_NOT_FOUND
	GitRefNotFound        = reinsv1.ErrorReason_ERROR_REASON_GIT_REF_NOT_FOUND
	GitUnreachable        = reinsv1.ErrorReason_ERROR_REASON_GIT_UNREACHABLE
	GitAddressRefused     = reinsv1.ErrorReason_ERROR_REASON_GIT_ADDRESS_REFUSED
	GitBranchMoved        = reinsv1.ErrorReason_ERROR_REASON_GIT_BRANCH_MOVED
	GitPushRejected       = reinsv1.ErrorReason_ERROR_REASON_GIT_PUSH_REJECTED
	NothingToPush         = reinsv1.ErrorReason_ERROR_REASON_NOTHING_TO_PUSH
	TreeChanged           = reinsv1.ErrorReason_ERROR_REASON_TREE_CHANGED
	WorkspaceBusy         = reinsv1.ErrorReason_ERROR_REASON_WORKSPACE_BUSY
	SyncUnfinished        = reinsv1.ErrorReason_ERROR_REASON_SYNC_UNFINISHED
	CheckpointUnavailable = reinsv1.ErrorReason_ERROR_REASON_CHECKPOINT_UNAVAILABLE
	NothingToUndo         = reinsv1.ErrorReason_ERROR_REASON_NOTHING_TO_UNDO
	SessionChanged        = reinsv1.ErrorReason_ERROR_REASON_SESSION_CHANGED
)

func code(r Reason) codes.Code {
	switch r {
	case InvalidArgument, LimitExceeded, PostureUnresolved:
		return codes.InvalidArgument
	case Unauthenticated:
		return codes.Unauthenticated
	case Forbidden:
		return codes.PermissionDenied
	case NotFound:
		return codes.NotFound
	case QuotaExceeded, DiskFull, RateLimited, WatcherTooSlow:
		return codes.ResourceExhausted
	case SessionBusy, BackendUnresolved, WorkspaceUnavailable, NotPending, GoalState, GitFailed, UpgradeNeeded,
		GitAuthFailed, GitRepositoryNotFound, GitRefNotFound, GitUnreachable, GitAddressRefused, GitBranchMoved, GitPushRejected,
		NothingToPush, TreeChanged, WorkspaceBusy, SyncUnfinished, CheckpointUnavailable, NothingToUndo, SessionChanged, PortClosed:
		return codes.FailedPrecondition
	case SessionDamaged:
		return codes.DataLoss
	case StorageFailed, ServiceUnavailable, OwnerChanged, ModelFailed, NotEnforced:
		return codes.Unavailable
	case RequestIDReused:
		return codes.AlreadyExists
	default:
		return codes.Internal
	}
}

// Error is a failure that a handler can return as it is.
type Error struct {
	reason   Reason
	err      error
	metadata map[string]string
}

// New formats an error as fmt.Errorf does, %w included, and gives it a reason.
func New(reason Reason, format string, args ...any) *Error {
	return &Error{reason: reason, err: fmt.Errorf(format, args...)}
}

// With returns a copy that carries one more ErrorInfo metadata entry.
func (e *Error) With(key, value string) *Error {
	metadata := map[string]string{key: value}
	maps.Copy(metadata, e.metadata)
	return &Error{reason: e.reason, err: e.err, metadata: metadata}
}

func (e *Error) Error() string { return e.err.Error() }

func (e *Error) Unwrap() error { return e.err }

// GRPCStatus is what gRPC sends for this error.
func (e *Error) GRPCStatus() *status.Status {
	plain := status.New(code(e.reason), strings.ToValidUTF8(shorten(e.Error()), "\uFFFD"))
	detailed, err := plain.WithDetails(&errdetails.ErrorInfo{
		Domain:   domain,
		Reason:   strings.TrimPrefix(e.reason.String(), reasonPrefix),
		Metadata: e.metadata,
	})
	if err != nil {
		return plain
	}
	return detailed
}

// shorten keeps the cause and the advice of a sentence that quotes a long input.
// A status travels twice in headers, of which many clients take only 8 KiB.
func shorten(message string) string {
	const half = 750
	if len(message) <= 2*half {
		return message
	}
	return message[:half] + "…" + message[len(message)-half:]
}

// ReasonOf returns the reason of an error made here or received over gRPC, and
// the unspecified reason for any other.
func ReasonOf(err error) Reason {
	return Reason(reinsv1.ErrorReason_value[reasonPrefix+info(err).GetReason()])
}

// Metadata returns one ErrorInfo metadata entry of an error, or "".
func Metadata(err error, key string) string {
	return info(err).GetMetadata()[key]
}

// Message returns an error's sentence without gRPC's "rpc error" framing.
func Message(err error) string {
	if local, ok := errors.AsType[*Error](err); ok && local != nil {
		return err.Error()
	}
	return status.Convert(err).Message()
}

func info(err error) *errdetails.ErrorInfo {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == domain {
			return info
		}
	}
	return nil
}

// Cause is the message of an error, less the server's own paths if it comes from the file system.
func Cause(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		return inPath.Err.Error()
	}
	return Message(err)
}

// Volume is the error for a failure of the volume that holds workspaces, or nil for nil.
func Volume(err error) error {
	if err == nil {
		return nil
	}
	return New(StorageFailed, "the workspace volume failed: %s", Cause(err))
}
