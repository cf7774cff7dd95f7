package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/config"
)

const namespacesFix = "To allow namespaces, see docs/sandbox.md: on Ubuntu an AppArmor profile for the reins binary, in a container a seccomp profile and an unmasked /proc."

// host holds what a pool has learnt about this machine.
type host struct {
	env        environ
	toolchains func() *toolchains
	git        func() gitSettings
	landlock   func() landlockABI
	watcher    watcher

	namespacesWork atomic.Bool
	noNamespaces   atomic.Pointer[error] // why they do not, once that is known
}

func newHost(env environ) *host {
	return &host{
		env:        env,
		toolchains: sync.OnceValue(func() *toolchains { return findToolchains(env) }),
		git:        sync.OnceValue(func() gitSettings { return readGitSettings(env, "/") }),
		landlock:   sync.OnceValue(probeLandlock),
	}
}

func (h *host) close() { h.watcher.close() }

// open builds a sandbox in the strongest tier that the host and the config allow.
func (h *host) open(cfg *config.Config, spec Spec) (*box, error) {
	if spec.Unconfined {
		return h.boot(cfg, spec, false, h.planUnconfined)
	}
	tier := cfg.For(spec.Tenant).Sandbox.Tier
	if tier != config.TierLandlock && h.noNamespaces.Load() == nil {
		b, err := h.boot(cfg, spec, true, h.planNamespaces)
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
	return h.boot(cfg, spec, false, h.planLandlock)
}

// probeNamespaces tells a host without namespaces from a spec that cannot be built, which must
// never lower the tier.
func (h *host) probeNamespaces() error {
	l, err := launch(true)
	if err == nil {
		defer l.abandon()
		plan := guest.Plan{Isolated: true, Mounts: []guest.Mount{{Op: guest.OpProc, Path: "/proc"}, device("/dev/null")}}
		plan.UIDMap, plan.GIDMap = currentUser().maps()
		var fds []int
		fds, err = l.build(&plan)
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

// boot starts the guest first, so that it loads while the plan is drawn up.
func (h *host) boot(cfg *config.Config, spec Spec, isolated bool, draw planner) (*box, error) {
	l, err := launch(isolated)
	if err != nil {
		return nil, fmt.Errorf("the sandbox could not be built: %w", err)
	}
	b := &box{
		link:     l,
		family:   1 + rand.Uint32N(1<<31),
		isolated: isolated,
		gone:     make(chan struct{}),
		commands: map[uint32]func(Exit){},
		kills:    map[uint32]chan struct{}{},
	}
	if !spec.Unconfined {
		most := cfg.For(spec.Tenant).Limits
		b.limits = limits{processes: uint64(most.Processes), memory: uint64(most.MemoryBytes)}
	}
	plan := &guest.Plan{Isolated: isolated, Family: b.family, MaxProcesses: b.limits.processes, MaxMemory: b.limits.memory}
	serve, err := draw(cfg, spec, plan, b)
	if err != nil {
		b.cleanUp("")
		return nil, err
	}
	fds, err := l.build(plan)
	if err == nil {
		err = serve(fds)
	}
	if err != nil {
		b.cleanUp("")
		return nil, fmt.Errorf("the sandbox could not be built: %w", err)
	}
	go b.listen()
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
