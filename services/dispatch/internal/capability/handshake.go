package capability

import (
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// lastInitializeVersion is the last version of the protocol that opens with
	// initialize. Later ones open with server/discover.
	lastInitializeVersion = "2025-11-25"
	// discoverPatience is how long a server may be silent after it has read server/discover.
	discoverPatience = 3 * time.Second
)

var (
	errSilent  = errors.New("it did not answer server/discover")
	errStopped = errors.New("it was stopped")
)

// An opening is one way to begin with a server.
type opening struct {
	version  string        // by default the latest
	patience time.Duration // for an answer to server/discover; by default the call's own time limit
}

// connect makes the handshake, or waits for the call that is making it.
func (c *connection) connect(ctx context.Context, in invocation) error {
	c.connecting.Do(func() { c.connectErr = c.handshake(ctx, in) })
	return c.connectErr
}

// handshake finds the version that the server speaks. An older server that
// refuses server/discover is sent initialize by the SDK. Others exit on it, or
// never answer anything again, so they get initialize on a new link.
func (c *connection) handshake(ctx context.Context, in invocation) error {
	first := c.attempt(ctx, in, opening{patience: min(discoverPatience, c.server.Timeout.Duration/4)})
	if first == nil {
		return nil
	}
	err := c.attempt(ctx, in, opening{version: lastInitializeVersion})
	if err != nil && errors.Is(first, errSilent) {
		// It may be a newer server after all, and only slow.
		return c.attempt(ctx, in, opening{})
	}
	return err
}

// attempt opens a new link and begins a session on it. If that fails, the link is closed.
func (c *connection) attempt(ctx context.Context, in invocation, how opening) error {
	link, err := c.open(ctx, in)
	if err != nil {
		return err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	keep := context.AfterFunc(ctx, func() { link.close(nil) })

	// With no capabilities, a server can ask nothing of the model or the user.
	client := mcp.NewClient(&mcp.Implementation{Name: "reins", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	client.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == "server/discover" && how.patience > 0 {
				answered := make(chan struct{})
				defer close(answered)
				go watchSilence(link, how.patience, answered, giveUp)
			}
			result, err := next(ctx, method, request)
			if agreed, ok := result.(*mcp.InitializeResult); ok && err == nil {
				link.setVersion(agreed.ProtocolVersion) // before the SDK confirms it
			}
			return result, err
		}
	})
	session, err := client.Connect(ctx, &tap{transport: link}, &mcp.ClientSessionOptions{ProtocolVersion: how.version})
	if !keep() {
		err = context.Cause(ctx)
	}
	if err == nil {
		link.setVersion(session.InitializeResult().ProtocolVersion)
		err = c.adopt(session)
	}
	if err != nil {
		link.close(session)
	}
	return err
}

// watchSilence gives up on a server that has read its request and then said
// nothing for too long. One that is still starting has not read it, and is left alone.
func watchSilence(link link, patience time.Duration, answered <-chan struct{}, giveUp context.CancelCauseFunc) {
	const looks = 10
	for silent := 0; silent < looks; silent++ {
		select {
		case <-answered:
			return
		case <-time.After(patience / looks):
		}
		if link.unread() {
			silent = -1
		}
	}
	giveUp(errSilent)
}

// open makes a new link the connection's own.
func (c *connection) open(ctx context.Context, in invocation) (opened link, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.stopped || ctx.Err() != nil:
		return nil, errStopped
	case c.server.URL != "":
		opened, err = dial(c.server, in.Tenant)
	default:
		opened, err = start(in, c.server, c.profile, c.permit.Load)
	}
	if err == nil {
		c.link = opened
	}
	return opened, err
}

// adopt makes a session the connection's own, and ends the connection with it.
func (c *connection) adopt(session *mcp.ClientSession) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return errStopped
	}
	c.session = session
	go func() {
		_ = session.Wait()
		c.stop() // so that the next call starts afresh
	}()
	return nil
}
