package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
)

// landlockABI is the version of Landlock that the kernel offers; 0 is none.
//
// The guest builds the ruleset from a list. go-landlock could build one here, but some rules name
// mounts that exist only in the guest, and it follows links, which a command may have swapped in.
type landlockABI int

// The versions that brought something which is used here.
const (
	abiRefer       landlockABI = 2 // before it, Landlock stops every rename between folders
	abiTruncate    landlockABI = 3
	abiScopes      landlockABI = 6
	abiUnixSockets landlockABI = 9
)

const readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR

func probeLandlock() landlockABI {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return landlockABI(version)
}

func (abi landlockABI) writeRights() uint64 {
	rights := uint64(unix.LANDLOCK_ACCESS_FS_REFER<<1-1) &^ readRights
	if abi >= abiTruncate {
		rights |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if abi >= abiUnixSockets { // a read-only mount does not stop a connection to a socket in it
		rights |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	return rights
}

// secondWall returns the ruleset that backs up the mounts of the namespaces tier. It leaves reading to the mounts.
func (abi landlockABI) secondWall(v view) guest.Landlock {
	if abi < abiRefer {
		return guest.Landlock{}
	}
	ruleset := guest.Landlock{Handled: abi.writeRights(), Rules: []guest.Rule{
		{Path: "/dev", Access: abi.writeRights()}, {Path: cachesInside, Access: abi.writeRights()},
	}}
	if abi >= abiScopes { // such sockets belong to the network, which the session's other sandboxes share
		ruleset.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	for _, m := range v {
		if m.Op == guest.OpWritable || m.Op == guest.OpOverlay && !pathname.Within(m.Path, cachesInside) {
			ruleset.Rules = append(ruleset.Rules, guest.Rule{Path: m.Path, Access: ruleset.Handled})
		}
	}
	return ruleset
}

// planLandlock draws up the weaker tier, in which commands see the host's own tree.
func (h *host) planLandlock(cfg *config.Config, spec Spec, plan *guest.Plan, b *box) (func([]int) error, error) {
	l, err := h.layOut(cfg, spec)
	if err != nil {
		return nil, err
	}
	v := l.view(devices())
	if searches := l.searches(v); len(searches) > 0 {
		return nil, cannotHide(searches[0].pattern, "or remove the prohibition")
	}
	if i := slices.IndexFunc(l.frozen, v.writable); i >= 0 && !slices.Contains(spec.Write, "/") {
		return nil, fmt.Errorf("the Landlock tier cannot keep a command from changing %s, which an api_key_command runs, so nothing was run. "+
			"Use the namespaces tier, or install it outside the workspace. %s", l.frozen[i], namespacesFix)
	}
	if len(l.write) > 0 && !pathname.WithinAny(spec.Workspace, l.write) {
		return nil, fmt.Errorf("the Landlock tier cannot let a command write only some paths, as it could still change the modes and times of "+
			"the workspace's other files, so nothing was run. Use the file tools, or the namespaces tier. %s", namespacesFix)
	}
	gitConfig := filepath.Join(filepath.Dir(l.tmp), "gitconfig")
	if readSmall(gitConfig) != l.gitConfig { // another of the session's sandboxes may be reading it
		if err := os.WriteFile(gitConfig, []byte(l.gitConfig), 0o600); err != nil {
			return nil, err
		}
	}

	abi := h.landlock()
	all := readRights | abi.writeRights()
	plan.Landlock = guest.Landlock{Handled: all, Rules: []guest.Rule{{Path: l.tmp, Access: all}, {Path: l.home, Access: readRights}}}
	if l.writesHome() {
		plan.Landlock.Rules = append(plan.Landlock.Rules, guest.Rule{Path: l.home, Access: all})
	}
	l.linkCaches(l.caches)
	l.adaptToolchainsToLandlock()
	if l.readOnly() {
		own := l.ownCache()
		l.env = l.env.with("XDG_CACHE_HOME=" + own)
		plan.Landlock.Rules = append(plan.Landlock.Rules, guest.Rule{Path: l.caches, Access: readRights}, guest.Rule{Path: own, Access: all})
	} else {
		plan.Landlock.Rules = append(plan.Landlock.Rules, guest.Rule{Path: l.caches, Access: all})
	}
	if abi >= abiScopes {
		plan.Landlock.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	for _, path := range []string{"/proc", "/sys/fs/cgroup", "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/nsswitch.conf", gitConfig} {
		plan.Landlock.Rules = append(plan.Landlock.Rules, guest.Rule{Path: resolve(path), Access: readRights})
	}
	trusted, err := l.writeTrust(b)
	if err != nil {
		return nil, err
	}
	plan.Landlock.Rules = append(plan.Landlock.Rules, trusted.rules()...)
	closed := l.closedHistories(v, nil, l.sources)
	l.doWithoutGit(closed)
	for _, path := range l.hidden {
		closed = append(closed, resolve(path))
	}
	if !v.shows(spec.Workspace) {
		closed = append(closed, spec.Workspace)
	}
	for _, m := range v {
		access := uint64(readRights)
		switch m.Op {
		case guest.OpReadOnly:
		case guest.OpDevice:
			access = all
		case guest.OpWritable:
			access = all
			for _, path := range closed {
				if pathname.Within(path, m.Path) && pathname.Within(path, spec.Workspace) && path != spec.Workspace {
					return nil, cannotHide(path, "or keep it outside the workspace")
				}
			}
		default:
			continue
		}
		plan.Landlock.Rules = appendAround(plan.Landlock.Rules, m.Path, access, closed)
	}

	b.walls = Walls{Tier: config.TierLandlock, Landlock: int(abi), Weakened: h.whyWeaker(cfg.For(spec.Tenant).Sandbox.Tier) + ". " + namespacesFix}
	b.guard = &guard{layout: l, view: v, reportsOnly: true}
	_, plan.Forbidden = b.guard.survey()
	plan.Env = l.environment(l.home, l.tmp, gitConfig).with(h.env.pick("USER", "LOGNAME")...).withSecrets(spec, string(trusted))
	rules := slices.Concat(sharedHostRules(len(l.write) == 0), commonRules())
	plan.Filter, plan.Supervised = compile(rules), compile(slices.Concat(connectRules(), rules))
	return func(fds []int) error {
		if len(fds) > 0 {
			b.supervise(fds[0], newConnector(spec).connect)
		} else if l.online() || len(spec.HostPorts) > 0 {
			return errors.New("the Landlock tier cannot limit hosts where another supervisor already filters system calls; allow no hosts, or use namespaces")
		}
		return nil
	}, nil
}

func cannotHide(path, otherwise string) error {
	return fmt.Errorf("the Landlock tier cannot hide %s from a command, so nothing was run. Use the namespaces tier, %s. %s",
		path, otherwise, namespacesFix)
}

// appendAround grants access beneath path except to the closed paths. Landlock can only add
// rights, so a folder that holds a closed path is granted entry by entry.
func appendAround(rules []guest.Rule, path string, access uint64, closed []string) []guest.Rule {
	if slices.Contains(closed, path) {
		return rules
	}
	if !slices.ContainsFunc(closed, func(c string) bool { return pathname.Within(c, path) }) {
		return append(rules, guest.Rule{Path: path, Access: access})
	}
	rules = append(rules, guest.Rule{Path: path, Access: unix.LANDLOCK_ACCESS_FS_READ_DIR})
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink == 0 {
			rules = appendAround(rules, filepath.Join(path, entry.Name()), access, closed)
		}
	}
	return rules
}
