package capability

import (
	"context"
	"errors"
	"fmt"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/config"
)

const mayHaveRun = "The call may have done part of its work."

var (
	errSlow      = errors.New("did not answer")
	errAbandoned = errors.New("it was stopped, because another call to it timed out or was cancelled")
)

type work func(context.Context, *connection) error

// use gives work a connection to the server, within the server's time limit.
// Action is what policy allowed, should the server have to be started.
//
// If the connection turns out to be gone, and the server cannot have acted on
// the request, work gets one more, and the note tells the model of that.
func (in invocation) use(ctx context.Context, permit *tool.Permit, server *config.MCP, action *reinsv1.Action, do work) (note string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, server.Timeout.Duration, fmt.Errorf("%w within %v", errSlow, server.Timeout))
	defer cancel()
	open := tool.State[connections](in.Session)
	again, err := in.try(ctx, open.acquire(server, permit, action), do)
	if again {
		note = fmt.Sprintf("[The connection to %s had ended, so this is a new one. The server may have lost its earlier state.]\n", server.Name)
		_, err = in.try(ctx, open.acquire(server, permit, action), do)
	}
	return note, err
}

// try does the work on c and releases it. It reports whether it is both safe and of use to try again.
func (in invocation) try(ctx context.Context, c *connection, do work) (again bool, err error) {
	defer c.release()
	defer context.AfterFunc(ctx, c.abandon)()

	unconnected := c.connect(ctx, in)
	f := &failure{error: unconnected, link: linkBroken}
	if unconnected == nil {
		if err = do(ctx, c); err == nil {
			return false, nil
		}
		if !errors.As(err, &f) {
			f = &failure{error: err}
		}
	}
	if c.abandoned.Load() && (f.unknown || f.link == linkBroken) {
		f = &failure{error: errAbandoned, link: linkBroken, unknown: f.unknown}
	}
	if late := context.Cause(ctx); late != nil {
		c.abandon()
		return false, fmt.Errorf("the MCP server %s %w.%s", c.server.Name, late, c.lastWords())
	}
	text := strings.TrimSuffix(c.redact(f.Error()), ".") + "."
	switch f.link {
	case linkAlive:
	case linkExpired:
		// Other calls that are under way get their own answers first.
		c.withdraw(true)
	case linkBroken:
		c.stop()
		text += c.lastWords()
	}
	if f.unknown {
		text += "\n" + mayHaveRun
	}
	again = f.link != linkAlive && !f.unknown && (unconnected == nil || c.abandoned.Load())
	return again, fmt.Errorf("the MCP server %s failed: %s", c.server.Name, text)
}
