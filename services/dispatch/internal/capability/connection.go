package capability

import (
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/config"
)

// maxMessage bounds one message from a server.
const maxMessage = 16 << 20

// connections are one session's. No other session shares them, and calls share
// one only under the same profile.
type connections struct {
	mu   sync.Mutex
	open []*connection
}

// A connection is to one server, and is made on first use.
type connection struct {
	server  *config.MCP
	profile *internalv1.Profile
	permit  atomic.Pointer[tool.Permit] // of the latest call
	stop    func()                      // returns when the server is gone

	abandoned atomic.Bool

	connecting sync.Once
	connectErr error

	owner *connections // its lock guards the next two
	users int
	idle  *time.Timer

	mu      sync.Mutex
	stopped bool
	link    link
	session *mcp.ClientSession
	tools   []*mcp.Tool // as last listed
}

// A link carries messages to a server: a process's pipes, or HTTP.
type link interface {
	mcp.Transport
	// setVersion tells the link which version of the protocol was agreed.
	setVersion(version string)
	// unread reports whether the server is known not to have read what it was sent.
	unread() bool
	// close ends the link, and fails whatever is waiting on it.
	close(*mcp.ClientSession)
	// lastWords is what a closed link knows about why it failed.
	lastWords() string
	// secrets are the values that the operator gave the server.
	secrets() []string
}

func (cs *connections) acquire(server *config.MCP, permit *tool.Permit, action *reinsv1.Action) *connection {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	i := slices.IndexFunc(cs.open, func(c *connection) bool {
		return proto.Equal(c.profile, permit.Profile) && (c.server == server || reflect.DeepEqual(c.server, server))
	})
	if i < 0 {
		i, cs.open = len(cs.open), append(cs.open, cs.newConnection(server, permit, action))
	}
	c := cs.open[i]
	c.users++
	c.permit.Store(permit)
	return c
}

func (cs *connections) newConnection(server *config.MCP, permit *tool.Permit, action *reinsv1.Action) *connection {
	c := &connection{server: server, profile: permit.Profile, owner: cs}
	var gone func()
	c.stop = sync.OnceFunc(func() {
		c.withdraw(true)
		c.mu.Lock()
		c.stopped = true
		link, session := c.link, c.session
		c.mu.Unlock()
		if link != nil {
			link.close(session)
		}
		gone()
	})
	c.idle = time.AfterFunc(server.IdleTimeout.Duration, func() {
		if c.withdraw(false) {
			c.stop()
		}
	})
	gone = permit.Keep(tool.Resident{Actions: []*reinsv1.Action{action}, Stop: c.stop})
	return c
}

// withdraw keeps later calls from finding c. Unless forced, it leaves one that is in use.
func (c *connection) withdraw(force bool) bool {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	if c.users > 0 && !force {
		return false
	}
	c.idle.Stop()
	c.owner.open = slices.DeleteFunc(c.owner.open, func(other *connection) bool { return other == c })
	return true
}

// release ends a call's use of c. A connection that was withdrawn goes with its last user.
func (c *connection) release() {
	c.owner.mu.Lock()
	c.users--
	unused, open := c.users == 0, slices.Contains(c.owner.open, c)
	if unused && open {
		c.idle.Reset(c.server.IdleTimeout.Duration)
	}
	c.owner.mu.Unlock()
	if unused && !open {
		c.stop()
	}
}

// abandon stops the server because a call has timed out or was cancelled. A
// server may ignore a cancellation, and only stopping it ends its work for sure.
func (c *connection) abandon() {
	c.abandoned.Store(true)
	c.stop()
}

func (c *connection) current() (link, *mcp.ClientSession) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link, c.session
}

func (c *connection) lastWords() string {
	if link, _ := c.current(); link != nil {
		return c.redact(link.lastWords())
	}
	return ""
}

// redact removes the server's secrets from what it said. It guards against a
// careless server, and cannot against one that means to leak them.
func (c *connection) redact(text string) string {
	if link, _ := c.current(); link != nil {
		for _, secret := range link.secrets() {
			// Anything shorter would be found in ordinary words.
			if len(secret) >= 8 {
				text = strings.ReplaceAll(text, secret, "[secret]")
			}
		}
	}
	return text
}
