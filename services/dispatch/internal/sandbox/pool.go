package sandbox

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/share"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathrule"
)

// errGone reports a sandbox that died, or went out of date, before a command reached it.
var errGone = errors.New("the sandbox ended before the command could start")

// ErrNoLoopback reports that a session has no loopback of its own: it has run nothing of late, or
// only without namespaces.
var ErrNoLoopback = errors.New("nothing runs in a sandbox of the session that has a loopback of its own")

// maxWarm bounds the sandboxes that are kept, at about a megabyte each. Past it,
// one is dropped as soon as it is idle, and its next command starts a new one.
const maxWarm = 512

// Pool keeps sandboxes warm. It is safe for concurrent use.
type Pool struct {
	config *config.Source
	host   *host
	idle   time.Duration // how long a sandbox with no command is kept
	warm   int           // how many sessions may keep one

	mu       sync.Mutex
	sessions map[string][]*slot // nil once the pool is closed
}

// slot is a sandbox's place in the pool. The pool's mutex guards the second group of fields.
type slot struct {
	spec   Spec
	cfg    *config.Config
	open   func() (*box, error)
	kept   sync.Once
	marked time.Time // when tend last marked the session's folder as used
	gone   func()    // from Spec.Keep

	retired   bool // it takes no more commands, but those it has may finish
	proxy     func(net.Conn)
	hostPort  func(uint16, net.Conn)
	running   int // commands that have a process left
	idleSince time.Time
	timer     *time.Timer
}

// NewPool returns an empty pool. It looks at the host only when the first command is run.
func NewPool(source *config.Source, shares *share.Keeper) *Pool {
	p := newPool(source, os.Environ())
	p.host.shares = shares
	return p
}

// Scratch returns the function that names the folders whose entries are a tenant's caches and its sessions' own folders.
func Scratch(source *config.Source) func(tenant string) []string {
	return func(tenant string) []string {
		dataDir := source.Current().DataDir
		return []string{tenantDir(dataDir, tenant), filepath.Dir(sessionDir(dataDir, tenant, ""))}
	}
}

func newPool(source *config.Source, env environ) *Pool {
	p := &Pool{config: source, host: newHost(env), idle: 30 * time.Second, warm: maxWarm, sessions: map[string][]*slot{}}
	p.host.use(p)
	return p
}

// Run runs a command to its end. When ctx is done first, all that the command started is ended.
func (p *Pool) Run(ctx context.Context, spec Spec, cmd Command) (Exit, error) {
	if err := ctx.Err(); err != nil {
		return Exit{}, err
	}
	process, err := p.Start(spec, cmd)
	if err != nil {
		return Exit{}, err
	}
	return process.Wait(ctx), nil
}

// Start starts a command. An error means that nothing ran, and says what to do about it.
func (p *Pool) Start(spec Spec, cmd Command) (*Process, error) {
	if len(cmd.Args) == 0 && cmd.Script == "" {
		return nil, errors.New("the command is empty")
	}
	if strings.ContainsRune(cmd.Script, 0) || slices.ContainsFunc(cmd.Args, func(arg string) bool { return strings.ContainsRune(arg, 0) }) {
		return nil, errors.New("a command cannot hold a NUL character")
	}
	cmd.Dir, cmd.Trusted = cmp.Or(cmd.Dir, spec.Workspace), cmd.Trusted || spec.WholeHistory
	process, err := p.start(spec, cmd, true)
	if errors.Is(err, errGone) {
		process, err = p.start(spec, cmd, false)
	}
	return process, err
}

// open returns a sandbox that stays until it is released.
func (p *Pool) open(spec Spec) (*slot, *box, error) {
	s, err := p.acquire(spec)
	if err != nil {
		return nil, nil, err
	}
	if spec.Keep != nil {
		s.kept.Do(func() { s.gone = spec.Keep(func() { p.end(s) }) })
	}
	b, err := s.open()
	if err != nil {
		p.end(s)
	}
	return s, b, err
}

// start refuses a sandbox with stale layers only at the first try. That of the second is newer than
// the command, and beside a busy job none would ever be up to date.
func (p *Pool) start(spec Spec, cmd Command, first bool) (process *Process, err error) {
	s, b, err := p.open(spec)
	if err != nil {
		return nil, err
	}
	if err = errGone; !first || !b.layersAreStale() {
		process, err = startProcess(b, cmd, func() { p.release(s) })
	}
	if err != nil {
		p.mu.Lock()
		s.retired = s.retired || errors.Is(err, errGone)
		p.mu.Unlock()
		p.release(s)
	}
	return process, err
}

// end also waits for a sandbox that somebody else is ending.
func (p *Pool) end(s *slot) {
	p.drop(s.spec.Session, s.is)
	s.close()
}

func (p *Pool) acquire(spec Spec) (*slot, error) {
	cfg := p.config.Current()
	if spec.Unconfined && (cfg.MultiTenant() || !spec.local()) {
		return nil, errors.New("a server with several tenants runs no command without a sandbox")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sessions == nil {
		return nil, errors.New("the server is shutting down")
	}
	slots := p.sessions[spec.Session]
	i := slices.IndexFunc(slots, func(s *slot) bool { return !s.retired && s.spec.Equal(spec) && sameWalls(s.cfg, cfg, spec.Tenant) })
	if i < 0 {
		i, slots = len(slots), append(slots, p.newSlot(spec, cfg))
		p.sessions[spec.Session] = slots
	}
	s := slots[i]
	s.running++
	if spec.Proxy != nil {
		s.proxy = spec.Proxy
	}
	if spec.HostPort != nil {
		s.hostPort = spec.HostPort
	}
	return s, nil
}

// sameWalls reports whether a sandbox built under one config is right under another.
func sameWalls(a, b *config.Config, tenant string) bool {
	old, now := a.For(tenant), b.For(tenant)
	return a == b || reflect.DeepEqual(old.Sandbox, now.Sandbox) && old.Limits == now.Limits && a.MultiTenant() == b.MultiTenant() &&
		slices.Equal(a.PrivatePaths(), b.PrivatePaths()) && slices.Equal(a.KeyPrograms(), b.KeyPrograms()) &&
		slices.Equal(a.SecretVariables(), b.SecretVariables())
}

func (p *Pool) newSlot(spec Spec, cfg *config.Config) *slot {
	s := &slot{cfg: cfg}
	spec.Proxy = func(conn net.Conn) {
		p.mu.Lock()
		proxy := s.proxy
		p.mu.Unlock()
		if proxy == nil {
			_ = conn.Close()
			return
		}
		proxy(conn)
	}
	spec.HostPort = func(port uint16, conn net.Conn) {
		p.mu.Lock()
		serve := s.hostPort
		p.mu.Unlock()
		if serve == nil {
			_ = conn.Close()
			return
		}
		serve(port, conn)
	}
	spec.Keep = nil
	s.spec = spec
	s.open = sync.OnceValues(func() (*box, error) { return p.host.open(cfg, spec) })
	s.timer = time.AfterFunc(p.tick(), func() { p.tend(s) })
	return s
}

func (s *slot) is(other *slot) bool { return s == other }

func (p *Pool) release(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.running--
	s.idleSince = time.Now()
	unwanted := func() bool { return s.running == 0 && (s.retired || len(p.sessions) > p.warm) }
	if unwanted() {
		// Not on this goroutine, which has to read the guest's last words.
		go p.drop(s.spec.Session, func(other *slot) bool { return other == s && unwanted() && !s.busy() })
	}
}

// busy reports whether any process is left, even one that cannot be traced to its command.
func (s *slot) busy() bool {
	b, err := s.open()
	return err == nil && b.busy()
}

func (p *Pool) tick() time.Duration { return min(time.Second, p.idle) }

// tend drops a sandbox that has been idle for long enough, and otherwise keeps its shields up to
// date for the processes that are running in it.
func (p *Pool) tend(s *slot) {
	p.drop(s.spec.Session, func(other *slot) bool {
		return other == s && s.running == 0 && time.Since(s.idleSince) >= p.idle
	})
	if b, err := s.open(); err == nil {
		b.tend()
	}
	if time.Since(s.marked) > time.Hour {
		s.marked = time.Now()
		expireScratch(s.cfg.DataDir, s.spec.Tenant, s.spec.Session, s.marked)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Contains(p.sessions[s.spec.Session], s) {
		s.timer.Reset(p.tick())
	}
}

// drop ends those of a session's sandboxes that match, and returns when their processes are gone.
func (p *Pool) drop(session string, match func(*slot) bool) {
	var dropped []*slot
	p.mu.Lock()
	kept := slices.DeleteFunc(p.sessions[session], func(s *slot) bool {
		if !match(s) {
			return false
		}
		dropped = append(dropped, s)
		return true
	})
	if len(kept) == 0 {
		delete(p.sessions, session)
	} else {
		p.sessions[session] = kept
	}
	p.mu.Unlock()
	closeAll(dropped)
}

func closeAll(slots []*slot) {
	var wg sync.WaitGroup
	for _, s := range slots {
		wg.Go(s.close)
	}
	wg.Wait()
}

func (s *slot) close() {
	s.timer.Stop()
	if b, err := s.open(); err == nil {
		b.close()
	}
	if s.kept.Do(func() {}); s.gone != nil {
		s.gone()
	}
}

// Walls builds the sandbox with this spec, if need be, and says what it is made of.
func (p *Pool) Walls(spec Spec) (Walls, error) {
	s, b, err := p.open(spec)
	if err != nil {
		return Walls{}, err
	}
	p.release(s)
	return b.walls, nil
}

// Dial connects to a TCP port that a session's command listens on, at 127.0.0.1 or else ::1. The
// ports on which the server itself answers commands are refused.
func (p *Pool) Dial(ctx context.Context, tenant, session string, port uint16) (net.Conn, error) {
	return p.host.dial(ctx, tenant, session, port)
}

// Purge ends all of a session's sandboxes, and deletes the session's files.
func (p *Pool) Purge(tenant, session string) error {
	p.drop(session, func(s *slot) bool { return s.spec.Tenant == tenant })
	return nofollow.RemoveAll(p.SessionDir(tenant, session))
}

// SessionDir names the folder that holds a session's /tmp and home. Commands see nothing else in it, so
// other files that should go with the session can be kept there. It may not exist yet.
func (p *Pool) SessionDir(tenant, session string) string {
	return sessionDir(p.config.Current().DataDir, tenant, session)
}

// Tmp names a session's folder for temporary files, as its sandboxed commands know it and as the
// server does. Both are empty on a system with no sandbox.
func (p *Pool) Tmp(tenant, session string) (inside, onHost string) {
	cfg := p.config.Current()
	onHost = filepath.Join(sessionDir(resolve(cfg.DataDir), tenant, session), "tmp")
	switch p.host.tier(cfg.For(tenant).Sandbox.Tier) {
	case config.TierNamespaces:
		return pathrule.Tmp, onHost
	case config.TierLandlock:
		return onHost, onHost
	default:
		return "", ""
	}
}

// Close ends every sandbox.
func (p *Pool) Close() {
	var all []*slot
	p.mu.Lock()
	for _, slots := range p.sessions {
		all = append(all, slots...)
	}
	p.sessions = nil
	p.mu.Unlock()
	closeAll(all)
}
