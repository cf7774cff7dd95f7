package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/pathname"
)

// top is where the workspace's checkout begins.
func (s Spec) top() string { return cmp.Or(s.Repository, s.Workspace) }

// addLinkedRepository gives a linked worktree or a submodule the repository that it belongs to, as
// far as the spec gives its .git file. Only the local user has repositories outside a workspace.
func (l *layout) addLinkedRepository() {
	pointer := filepath.Join(l.spec.top(), ".git")
	switch _, common, linked := LinkedRepository(l.spec.top()); {
	case !linked || !l.spec.local():
	case pathname.WithinAny(pointer, l.write):
		l.write = append(l.write, common)
	case pathname.WithinAny(pointer, l.read):
		l.read = append(l.read, common)
	}
}

// protectGit keeps commands from changing the config and hooks that git will use on the host, and
// from reading prohibited files, such as the matches, in its history.
func (g *guard) protectGit(matches []string) {
	g.closed = g.layout.closedHistories(g.view, matches, g.seen)
	for _, path := range g.closed {
		g.shield(guest.OpMask, path)
	}
	if len(g.layout.write) == 0 {
		return
	}
	survey := gitSurvey{reaches: g.view.shows, observe: func(path string, content bool) { g.seen.add(watched{path, content}) }}
	survey.around(append([]string{g.layout.spec.Workspace}, g.layout.write...), g.layout.host)
	for _, c := range survey.checkouts {
		if pointer := filepath.Join(c.top, ".git"); resolve(pointer) != pointer {
			g.shield(guest.OpPin, pointer)
		}
	}
	for _, c := range survey.controls {
		if pathname.WithinAny(c.path, g.closed) {
			continue
		} else if c.kind == mustBeNone && g.view.writable(c.path) {
			g.forbidden = append(g.forbidden, c.path)
		} else if c.kind != mustBeNone && filepath.IsAbs(c.path) {
			g.create(c)
			g.shield(guest.OpFreeze, c.path)
		}
	}
}

// create makes a vital control that is missing, since only what exists can be shielded.
func (g *guard) create(c control) {
	if c.kind == optional || g.reportsOnly || !g.view.writable(c.path) || exists(c.path) {
		return
	}
	dir := g.view.over(c.path).Path
	root, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer root.Close()
	if name := "." + strings.TrimPrefix(c.path, dir); c.kind == vitalDir {
		_ = root.MkdirAll(name, 0o755)
	} else if file, err := root.OpenFile(name, os.O_CREATE|os.O_EXCL, 0o644); err == nil {
		_ = file.Close()
	}
}
