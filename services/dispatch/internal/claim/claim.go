// Package claim lets one dispatch replica at a time serve a workspace.
//
// A replica claims a workspace by locking a file on the volume that they share.
// The lock goes when its process does, along with the commands that it ran. A
// replica that is merely paused keeps it, since its commands may still be writing.
package claim

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/redirect"
)

// linger is how long an unused claim is kept. It outlasts warm sandboxes and
// what dispatch remembers of a session.
const linger = time.Hour

// Claims are the workspaces that this replica serves.
type Claims struct {
	config  *config.Source
	address string

	mu   sync.Mutex
	held map[string]*claim // by lock file
}

type claim struct {
	file  *os.File
	calls int
	// jobs holds the sessions that have used the workspace, and how many background
	// jobs each was last seen to have.
	jobs   map[string]int
	expiry *time.Timer
}

// New returns the claims of the replica that others reach at address.
func New(cfg *config.Source, address string) *Claims {
	return &Claims{config: cfg, address: address, held: map[string]*claim{}}
}

// UnaryInterceptor lets a call through if this replica has its workspace or can
// claim it, and redirects it otherwise.
func (c *Claims) UnaryInterceptor(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	scope := redirect.Scope(req)
	tenant, known := c.config.Current().Tenant(scope.GetTenant())
	if !known {
		return handler(ctx, req)
	}
	name := sha256.Sum256([]byte(scope.GetWorkspacePath()))
	held, err := c.enter(filepath.Join(tenant.WorkspaceRoot, ".claims", hex.EncodeToString(name[:16])))
	if _, stops := req.(*internalv1.EnforceRequest); stops && errors.Is(err, syscall.ENOSPC) {
		return handler(ctx, req) // There is no file, so no other replica has the workspace.
	} else if err != nil {
		return nil, err
	}
	defer func() { c.leave(held, req, resp, err) }()
	return handler(ctx, req)
}

// StreamInterceptor is UnaryInterceptor for each message of a stream that names a workspace.
func (c *Claims) StreamInterceptor(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return handler(srv, claimedStream{stream, c})
}

type claimedStream struct {
	grpc.ServerStream
	claims *Claims
}

func (s claimedStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	_, err := s.claims.UnaryInterceptor(s.Context(), m, nil, func(context.Context, any) (any, error) { return nil, nil })
	return err
}

func (c *Claims) enter(path string) (*claim, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.held[path]
	if held == nil {
		file, holder, err := lock(path, c.address)
		if err != nil {
			return nil, fault.New(fault.WorkspaceUnavailable, "dispatch cannot claim the workspace: %w; its workspace_root must be writable and support flock", err)
		} else if file == nil {
			return nil, redirect.To(holder)
		}
		held = &claim{file: file, jobs: map[string]int{}}
		held.expiry = time.AfterFunc(linger, func() { c.expire(held) })
		c.held[path] = held
	}
	held.calls++
	return held, nil
}

// leave ends a call. The claim goes with the last session that was using it.
func (c *Claims) leave(held *claim, req, resp any, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held.calls--
	held.expiry.Reset(linger)
	session := redirect.Scope(req).GetSessionId()
	enforce, _ := req.(*internalv1.EnforceRequest)
	listed, hasJobs := resp.(interface{ GetJobs() *internalv1.Jobs })
	switch {
	case err != nil || !hasJobs:
		if _, known := held.jobs[session]; !known {
			held.jobs[session] = 0
		}
	case enforce.GetPurge():
		delete(held.jobs, session)
	default:
		held.jobs[session] = len(listed.GetJobs().GetRunning())
	}
	if held.calls == 0 && len(held.jobs) == 0 {
		c.drop(held)
	}
}

func (c *Claims) expire(held *claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, jobs := range held.jobs {
		if jobs > 0 {
			return
		}
	}
	if held.calls == 0 {
		c.drop(held)
	}
}

// Close gives up every claim. The replica's commands must have ended.
func (c *Claims) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, held := range c.held {
		c.drop(held)
	}
}

// drop removes the file while it is still locked, so that it is nobody else's.
func (c *Claims) drop(held *claim) {
	held.expiry.Stop()
	if path := held.file.Name(); c.held[path] == held {
		os.Remove(path)
		held.file.Close()
		delete(c.held, path)
	}
}

// lock locks a file and writes address in it, or else returns the holder's address.
func lock(path, address string) (locked *os.File, holder string, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, "", err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, "", err
	}
	defer func() {
		if locked == nil {
			file.Close()
		}
	}()
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		data, err := io.ReadAll(file)
		return nil, string(data), err
	} else if err != nil {
		return nil, "", err
	}
	// The last holder may have removed the file since it was opened. The caller is
	// then sent to no replica in particular, which makes it try again.
	opened, err := file.Stat()
	if current, _ := os.Stat(path); err != nil || !os.SameFile(opened, current) {
		return nil, "", err
	}
	if err := file.Truncate(0); err != nil {
		return nil, "", err
	}
	// On a network volume, other machines see only what has been flushed.
	// On a full disk the lock has to do, and callers try replicas until they come here.
	_, err = file.WriteString(address)
	if err = errors.Join(err, file.Sync()); err != nil && !errors.Is(err, syscall.ENOSPC) {
		return nil, "", err
	}
	return file, "", nil
}
