package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/pathrule"
)

// layout is a spec applied to this host: what is shown, what is hidden, and where the scratch
// space is. Both tiers are built from it.
type layout struct {
	spec        Spec
	tmp, home   string        // the session's, on the host
	caches      string        // the tenant's, on the host
	layers      string        // where overlays keep what is written to them: the tenant's only if commands may write
	read, write []string      // without symbolic links
	support     []guest.Mount // the system and the toolchains
	sources     stamps        // the spec's roots as they were found
	hidden      []string      // paths
	frozen      []string      // paths that may be read, and not changed
	patterns    []string      // the spec's hidden patterns that are not plain paths
	prohibited  []string      // the spec's hidden patterns that git's history may not hold
	histories   *histories
	searched    string // the folder that records which commits are known to hold none of those
	shareCaches bool   // the user's own caches may be read
	tools       *toolchains
	userCaches  []userCache
	projects    []string // see projectDirs
	gitConfig   string
	host        environ // the server's
	env         environ // what commands get of it
}

func (h *host) layOut(cfg *config.Config, spec Spec) (*layout, error) {
	if !exists(spec.Workspace) {
		return nil, fmt.Errorf("the workspace %s is gone", spec.Workspace)
	}
	dataDir := resolve(cfg.DataDir)
	if spec.Workspace == dataDir {
		return nil, errors.New("the workspace is the data folder of Reins, which commands may not see; choose another --data-dir")
	}
	l := &layout{
		host:        h.env,
		spec:        spec,
		hidden:      slices.Clone(cfg.PrivatePaths()),
		frozen:      cfg.KeyPrograms(),
		shareCaches: spec.local() && !cfg.For(spec.Tenant).Sandbox.PrivateCaches,
		sources:     stamps{},
		prohibited:  prohibitions(cfg, spec),
		histories:   &h.histories,
		searched:    filepath.Join(tenantDir(dataDir, spec.Tenant), "searched"),
	}
	if err := l.placeScratch(dataDir); err != nil {
		return nil, err
	}
	for _, pattern := range spec.Hidden {
		if path, plain := pathrule.Plain(strings.TrimSuffix(pattern, "/**")); plain {
			if pathname.Within(spec.Workspace, path) && !pathname.WithinAny(path, l.hidden) {
				return nil, fmt.Errorf("the workspace lies in the prohibited path %s", path)
			}
			l.hidden = append(l.hidden, path)
		} else if doublestar.ValidatePattern(pattern) {
			l.patterns = append(l.patterns, pattern)
		} else {
			return nil, fmt.Errorf("the prohibited path %q is not a valid pattern", pattern)
		}
	}
	l.read, l.write = l.roots(spec.Read), l.roots(spec.Write)
	l.hidden = append(l.hidden, pathrule.Credentials(resolve(h.env.get("HOME")), slices.Concat(l.read, l.write))...)
	l.addLinkedRepository()

	l.tools = h.toolchains()
	l.addToolchains(l.tools)
	l.addGitConfig(h)
	for _, path := range cfg.For(spec.Tenant).Sandbox.ReadPaths {
		l.support = append(l.support, expose(path)...)
	}
	l.env = l.env.with(h.env.public(cfg).pick(cfg.For(spec.Tenant).Sandbox.PassEnv...)...)
	return l, nil
}

// roots returns those of the spec's paths that can be granted. A path through a symbolic link
// cannot: an earlier command may have made the link, and nobody has agreed to where it leads.
func (l *layout) roots(paths []string) []string {
	var roots []string
	for _, path := range paths {
		if path = filepath.Clean(path); path == "/" {
			roots = append(roots, l.wholeHost()...)
			continue
		} else if path == "/tmp" && l.spec.Workspace != path { // that is the session's own, whatever is granted
			roots = append(roots, l.aroundWorkspace()...)
			continue
		}
		l.sources.note(path)
		if resolved, err := filepath.EvalSymlinks(path); err == nil && resolved == path {
			roots = append(roots, path)
		}
	}
	return roots
}

// wholeHost returns the roots that "/" stands for. The kernel's own trees, /tmp and the sockets in /run
// are never among them. A pattern that may match at any depth anywhere would take a search of
// every disk, so under one the host shrinks to the workspace.
func (l *layout) wholeHost() []string {
	roots := []string{l.spec.Workspace}
	if l.spec.Workspace == "/" {
		roots = nil
	}
	if slices.ContainsFunc(l.patterns, func(p string) bool { return strings.HasPrefix(p, "/**") }) {
		return roots
	}
	entries, _ := os.ReadDir("/")
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() && !slices.Contains([]string{"proc", "sys", "dev", "run", "sandbox", "tmp"}, name) {
			roots = append(roots, "/"+name)
		}
	}
	return append(roots, l.aroundWorkspace()...)
}

// aroundWorkspace returns the entry of the host's /tmp that holds the workspace, if one does.
func (l *layout) aroundWorkspace() []string {
	if entry := pathrule.TmpEntry(l.spec.Workspace); entry != "" {
		return []string{entry}
	}
	return nil
}

func proxyAddress() string { return fmt.Sprint("127.0.0.1:", proxyPort) }

// environment returns the variables that commands start with.
func (l *layout) environment(home, tmp, gitConfig string) environ {
	proxy := "http://" + proxyAddress()
	// Loopback is the sandbox's own, unless the operator has listed the host's.
	direct := slices.DeleteFunc([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}, func(name string) bool {
		return slices.Contains(l.spec.Hosts, name)
	})
	env := environ{"HOME=" + home, "TMPDIR=" + tmp, "SHELL=/bin/sh", "GIT_CONFIG_SYSTEM=" + gitConfig}.unattended()
	for _, entry := range []string{"http_proxy=" + proxy, "https_proxy=" + proxy, "no_proxy=" + strings.Join(direct, ",")} {
		name, value, _ := strings.Cut(entry, "=")
		env = append(env, entry, strings.ToUpper(name)+"="+value)
	}
	for _, entry := range l.env {
		env = env.with(strings.ReplaceAll(entry, "=~/", "="+home+"/"))
	}
	return env
}
