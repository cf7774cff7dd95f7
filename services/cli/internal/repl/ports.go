package repl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/portstream"
)

// A Mapping says which port of this machine leads to which of a session.
type Mapping struct{ Local, Session uint16 }

// ParseMapping reads PORT, or LOCAL:PORT.
func ParseMapping(text string) (Mapping, error) {
	local, session, both := strings.Cut(text, ":")
	if !both {
		session = local
	}
	from, errFrom := config.ParsePort(local)
	to, errTo := config.ParsePort(session)
	if errFrom != nil || errTo != nil {
		return Mapping{}, errors.New("write PORT or LOCAL:PORT, each a number from 1 to 65535")
	}
	return Mapping{from, to}, nil
}

func (m Mapping) String() string {
	if m.Local == m.Session {
		return fmt.Sprint(m.Local)
	}
	return fmt.Sprintf("%d:%d", m.Local, m.Session)
}

// Describe says what a mapping that is in force does.
func (m Mapping) Describe() string {
	return fmt.Sprintf("http://localhost:%d leads to port %d of the session.", m.Local, m.Session)
}

// Ports brings ports of the session that the human is in to this machine's loopback.
type Ports struct {
	client *client.Client
	// inProcess says that the session's commands run on this machine.
	inProcess bool

	mu      sync.Mutex
	session string
	warn    func(string)
	open    map[uint16]*published // by local port
}

type published struct {
	Mapping
	close context.CancelFunc
	// failure is the last that was reported, since a browser tries again and again.
	failure string
}

// NewPorts returns Ports that tell warn of connections that fail.
func NewPorts(c *client.Client, inProcess bool, warn func(string)) *Ports {
	return &Ports{client: c, inProcess: inProcess, warn: warn, open: map[uint16]*published{}}
}

// WarnTo replaces the function that was given to NewPorts.
func (p *Ports) WarnTo(warn func(string)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.warn = warn
}

// Follow leads new connections to a session.
func (p *Ports) Follow(session string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.session = session
}

// Publish listens until Close. The session need not have a server yet.
func (p *Ports) Publish(m Mapping) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if old := p.open[m.Local]; old != nil && old.Mapping == m {
		return nil
	}
	listeners, err := listenOnLoopback(m.Local)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("port %d is taken on this machine; stop what uses it, or give another first, as in %d:%d", m.Local, m.Local%50000+10000, m.Session)
	case err != nil:
		return fmt.Errorf("port %d cannot be opened on this machine: %w", m.Local, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	port := &published{Mapping: m, close: func() {
		cancel()
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}}
	p.open[m.Local] = port
	for _, listener := range listeners {
		go p.accept(ctx, listener, port)
	}
	return nil
}

// YieldToHostJobs closes the ports that commands with no sandbox would need for themselves. The
// session is one that exists, or else one with the options.
func (p *Ports) YieldToHostJobs(ctx context.Context, session string, options *reinsv1.SessionOptions) {
	if len(p.describe()) == 0 || !p.sharesLoopback(ctx, session, options) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for local, port := range p.open {
		if port.Session == local {
			port.close()
			delete(p.open, local)
		}
	}
}

// sharesLoopback reports whether a session's jobs listen on this machine's own loopback.
func (p *Ports) sharesLoopback(ctx context.Context, session string, options *reinsv1.SessionOptions) bool {
	if !p.inProcess {
		return false
	}
	// What fails here fails again, and is reported, when work starts.
	answer, _ := p.client.Sessions.Explain(ctx, &reinsv1.ExplainRequest{SessionId: session, Session: options, Tool: "run_command"})
	return answer.GetExplanation().GetUnsandboxed()
}

// listenOnLoopback takes both addresses of localhost, or a browser could reach another program.
func listenOnLoopback(port uint16) ([]net.Listener, error) {
	v4, err := net.Listen("tcp4", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, err
	}
	switch v6, err := net.Listen("tcp6", fmt.Sprint("[::1]:", port)); {
	case err == nil:
		return []net.Listener{v4, v6}, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, errors.Join(err, v4.Close())
	}
	return []net.Listener{v4}, nil // this machine has no IPv6
}

func (p *Ports) accept(ctx context.Context, listener net.Listener, port *published) {
	for ctx.Err() == nil {
		if conn, err := listener.Accept(); err == nil {
			go p.carry(ctx, conn, port)
		} else if ctx.Err() == nil { // out of descriptors, for now
			time.Sleep(time.Second)
		}
	}
}

func (p *Ports) carry(ctx context.Context, conn net.Conn, port *published) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	p.mu.Lock()
	session := p.session
	p.mu.Unlock()
	if session == "" {
		return
	}
	job, err := portstream.OpenPublic(ctx, p.client.Sessions, session, uint32(port.Session))
	if ctx.Err() == nil {
		p.report(port, err)
	}
	if err == nil && portstream.Join(ctx, portstream.OfConn(conn), job) != nil {
		// A reset keeps half an answer from passing for a whole one.
		_ = conn.(*net.TCPConn).SetLinger(0)
	}
}

func (p *Ports) report(port *published, err error) {
	var failure string
	if err != nil {
		failure = fmt.Sprintf("--publish %v: %v", port.Mapping, err)
	}
	p.mu.Lock()
	news, warn := failure != "" && failure != port.failure, p.warn
	port.failure = failure
	p.mu.Unlock()
	if news {
		warn(failure)
	}
}

// Close ends every port, and its connections.
func (p *Ports) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, port := range p.open {
		port.close()
	}
	clear(p.open)
}

func (p *Ports) describe() (lines []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, local := range slices.Sorted(maps.Keys(p.open)) {
		lines = append(lines, p.open[local].Describe())
	}
	return lines
}

func (c Chat) publish(ctx context.Context, argument string) (Reply, error) {
	var lines []string
	shared := c.Ports.sharesLoopback(ctx, c.Session, nil)
	for _, word := range strings.Fields(argument) {
		if strings.EqualFold(word, "off") {
			c.Ports.Close()
			continue
		}
		m, err := ParseMapping(word)
		if err == nil && shared {
			lines = append(lines, fmt.Sprintf("Commands have no sandbox, so a job's port is at http://localhost:%d already.", m.Session))
		} else if err == nil {
			err = c.Ports.Publish(m)
		}
		if err != nil {
			return Reply{}, Usagef("/publish %s: %w", word, err)
		}
	}
	if lines = append(lines, c.Ports.describe()...); len(lines) == 0 {
		lines = []string{"No port is published. /publish 5173 brings a job's port to this machine."}
	}
	for i, line := range lines {
		lines[i] = c.Screen.Note(line)
	}
	return Reply{Text: render.Lines(lines...)}, nil
}
