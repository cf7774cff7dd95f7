package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/dispatch/internal/share"
	"github.com/reins/reins/services/internal/config"
)

const namespacesFix = "To allow namespaces, see docs/sandbox.md: on Ubuntu an AppArmor profile for the reins binary, in a container a seccomp profile and an unmasked /proc."

// host holds what a pool has learnt about this machine.
type host struct {
	env        environ
	toolchains func() *toolchains
	git        func() gitSettings
	landlock   func() landlockABI
	spares     spares
	indexes    indexes
	loopbacks  loopbacks
	histories  histories
	shares     *share.Keeper // nil for none

	namespacesWork atomic.Bool
	noNamespaces   atomic.Pointer[error] // why they do not, once that is known
}

func newHost(env environ) *host {
	tools := sync.OnceValue(func() *toolchains { return findToolchains(env) })
	return &host{
		env:        env,
		toolchains: tools,
		git:        sync.OnceValue(func() gitSettings { return readGitSettings(env, tools().LookPath("git"), "/") }),
		landlock:   sync.OnceValue(probeLandlock),
		loopbacks:  loopbacks{inUse: map[loopbackKey]*loopback{}},
	}
}

// use gives the host the pool in which it runs git.
func (h *host) use(pool *Pool) { h.histories.run = pool.Run }

// open builds a sandbox in the strongest tier that the host and the config allow.
func (h *host) open(cfg *config.Config, spec Spec) (*box, error) {
	if spec.Unconfined {
		return h.boot(cfg, spec, nil, h.planUnconfined)
	}
	tier := cfg.For(spec.Tenant).Sandbox.Tier
	if h.tier(tier) == config.TierNamespaces {
		b, err := h.bootIsolated(cfg, spec)
		if err == nil {
			h.namespacesWork.Store(true)
		}
		if err == nil || h.namespacesWork.Load() || h.probeNamespaces() == nil {
			return b, err
		}
	}
	if err := h.refuseWeakerTier(cfg, tier); err != nil {
		return nil, err
	}
	return h.boot(cfg, spec, nil, h.planLandlock)
}

// tier returns the one that sandboxes get, as far as is known so far.
func (h *host) tier(configured config.Tier) config.Tier {
	if configured == config.TierLandlock || h.noNamespaces.Load() != nil {
		return config.TierLandlock
	}
	return config.TierNamespaces
}

// probeNamespaces tells a host without namespaces from a spec that cannot be built, which must
// never lower the tier.
func (h *host) probeNamespaces() error {
	l, err := launch(true, nil)
	if err == nil {
		defer l.abandon()
		plan := guest.Plan{Isolated: true, NewNetwork: true, Mounts: []guest.Mount{{Op: guest.OpProc, Path: "/proc"}, device("/dev/null")}}
		plan.UIDMap, plan.GIDMap = currentUser().maps()
		var fds []int
		_, fds, err = l.build(&plan)
		closeFDs(fds)
	}
	if err != nil && !isShortage(err) {
		h.noNamespaces.Store(&err)
		return err
	}
	return nil
}

func (h *host) whyWeaker(tier config.Tier) string {
	if err := h.noNamespaces.Load(); err != nil && tier != config.TierLandlock {
		return fmt.Sprintf("this host does not allow namespaces (%v)", *err)
	}
	return `sandbox.tier is "landlock"`
}

func (h *host) refuseWeakerTier(cfg *config.Config, tier config.Tier) error {
	why := h.whyWeaker(tier)
	switch {
	case tier == config.TierNamespaces:
		return fmt.Errorf(`no sandbox: sandbox.tier is "namespaces", but %s. %s`, why, namespacesFix)
	case cfg.MultiTenant():
		return fmt.Errorf("no sandbox: %s, and Landlock alone cannot keep several tenants apart. %s", why, namespacesFix)
	case h.landlock() < abiTruncate:
		return fmt.Errorf("no sandbox: %s, and the fallback needs Landlock from Linux 6.2 or later. %s "+
			"To run commands with no sandbox, choose --permission full-access", why, namespacesFix)
	}
	return nil
}

// planner fills in a plan, and whatever the box needs to go with it.
type planner func(cfg *config.Config, spec Spec, plan *guest.Plan, b *box) (serve func(fds []int) error, err error)

// bootIsolated builds a sandbox of the namespaces tier on its session's loopback.
func (h *host) bootIsolated(cfg *config.Config, spec Spec) (*box, error) {
	n, release := h.loopbacks.acquire(loopbackKey{spec.Tenant, spec.Session, spec.Service})
	defer release() // the sandbox takes a hold of its own
	n.building.Lock()
	defer n.building.Unlock()
	return h.boot(cfg, spec, n, h.planNamespaces)
}

// boot starts the guest first, so that it loads while the plan is drawn up. Only a sandbox with
// namespaces has a loopback.
func (h *host) boot(cfg *config.Config, spec Spec, n *loopback, draw planner) (*box, error) {
	var network *os.File
	if n != nil {
		network = n.namespace
	}
	l, err := launch(n != nil, network)
	if err != nil {
		return nil, fmt.Errorf("the sandbox could not be built: %w", err)
	}
	b := &box{
		link:     l,
		family:   1 + rand.Uint32N(1<<31),
		loopback: n,
		spares:   &h.spares,
		gone:     make(chan struct{}),
		commands: map[uint32]*command{},
		answers:  map[uint32]*awaited{},
	}
	if !spec.Unconfined {
		most := cfg.For(spec.Tenant).Limits
		b.limits = limits{processes: uint64(most.Processes), memory: uint64(most.MemoryBytes)}
	}
	plan := &guest.Plan{Isolated: n != nil, NewNetwork: network == nil, Family: b.family, MaxProcesses: b.limits.processes, MaxMemory: b.limits.memory}
	serve, err := draw(cfg, spec, plan, b)
	if err != nil {
		b.cleanUp("")
		return nil, err
	}
	b.env = plan.Env
	fds, err := h.buildInShare(cfg, spec, plan, b)
	if err == nil {
		err = serve(fds)
	}
	if err != nil {
		b.cleanUp("")
		return nil, fmt.Errorf("the sandbox could not be built: %w", err)
	}
	go b.listen()
	if n != nil {
		if err := n.add(b.member); err != nil {
			b.close()
			return nil, fmt.Errorf("the sandbox could not be built: %w", err)
		}
	}
	return b, nil
}

// planUnconfined uses a guest with no walls, so that process trees end as they do in a sandbox.
func (h *host) planUnconfined(cfg *config.Config, _ Spec, plan *guest.Plan, _ *box) (func([]int) error, error) {
	plan.Env = h.env.public(cfg).unattended()
	return func([]int) error { return nil }, nil
}

// isShortage reports an error that says nothing about what the host allows.
func isShortage(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno.Temporary() || errno == syscall.ENOMEM
}
