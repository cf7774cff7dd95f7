package sandbox

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/pathrule"
)

// view is a file tree, as mounts in an order that puts each after those that hold it.
type view []guest.Mount

// view joins a tier's own mounts with the layout's, and leaves out those that add nothing.
func (l *layout) view(own []guest.Mount) view {
	workspace := l.spec.Workspace
	hidden := make(pathrule.Private, len(l.hidden))
	for i, path := range l.hidden {
		hidden[i] = resolve(path)
	}

	candidates := slices.Clone(own)
	for _, m := range l.support {
		if (workspace == "/" || !pathname.Within(m.Path, workspace)) && !pathname.WithinAny(m.Path, hidden) {
			candidates = append(candidates, m)
		}
	}
	// A hidden folder that holds the workspace is blanked here, and the others by the guard.
	for _, path := range hidden {
		if pathname.Within(workspace, path) {
			candidates = append(candidates, blank(path))
		}
	}
	roots := slices.DeleteFunc(slices.Concat(l.write, l.read), func(root string) bool {
		return root != workspace && hidden.Covers(root, workspace)
	})
	if workspace != "/" && !slices.Contains(roots, workspace) {
		if pathname.WithinAny(workspace, roots) { // said again, in case a blank or the private /tmp comes between
			roots = append(roots, workspace)
		} else { // commands need it to start in
			candidates = append(candidates, blank(workspace))
		}
	}
	// Or a write beside a workspace in the host's /tmp would seem to work, and land in the private one.
	top := pathrule.TmpEntry(workspace)
	if top != "" && top != workspace && !pathname.WithinAny(top, roots) {
		candidates = append(candidates, blank(top))
	}
	for _, root := range roots {
		op := guest.OpReadOnly
		if pathname.WithinAny(root, l.write) {
			op = guest.OpWritable
		}
		candidates = append(candidates, guest.Mount{Op: op, Path: root, Source: root})
	}
	slices.SortStableFunc(candidates, func(a, b guest.Mount) int { return strings.Compare(a.Path, b.Path) })

	var v view
	for _, m := range candidates {
		needed := !v.shows(m.Path)
		if m == blank(m.Path) {
			needed = v.shows(m.Path) || m.Path == workspace || m.Path == top
		} else if m.Op == guest.OpWritable {
			needed = !v.writable(m.Path)
		} else if m.Op == guest.OpLink { // it gives way to a root or toolchain beneath it, as /var/tmp may have
			needed = needed && !slices.ContainsFunc(candidates, func(other guest.Mount) bool { return other != m && pathname.Within(other.Path, m.Path) })
		}
		if needed {
			v = append(v, m)
		}
	}
	return v
}

// blank is an empty folder in which other mounts can be placed.
func blank(path string) guest.Mount {
	return guest.Mount{Op: guest.OpTmpfs, Path: path, Source: "mode=755"}
}

// seals returns the mounts that make each blank read-only, once what lies in it is mounted.
func (v view) seals() []guest.Mount {
	var seals []guest.Mount
	for _, m := range v {
		if m == blank(m.Path) && v.over(m.Path) == m {
			seals = append(seals, guest.Mount{Op: guest.OpSeal, Path: m.Path})
		}
	}
	return seals
}

// over returns the innermost mount that holds path.
func (v view) over(path string) guest.Mount {
	for _, m := range slices.Backward(v) {
		if pathname.Within(path, m.Path) {
			return m
		}
	}
	return guest.Mount{}
}

// shows reports whether commands find the host's own file at path.
func (v view) shows(path string) bool {
	m := v.over(path)
	return m.Path != "" && m.Source == m.Path && (m.Op == guest.OpReadOnly || m.Op == guest.OpWritable)
}

func (v view) writable(path string) bool { return v.shows(path) && v.over(path).Op == guest.OpWritable }

// expose returns the mounts that let a path be read as it is on the host, if it exists.
func expose(path string) []guest.Mount {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || !filepath.IsAbs(path) || resolved == "/" {
		return nil
	}
	mounts := []guest.Mount{{Op: guest.OpReadOnly, Path: resolved, Source: resolved}}
	if path = filepath.Clean(path); resolved != path {
		mounts = append(mounts, guest.Mount{Op: guest.OpLink, Path: path, Source: resolved})
	}
	return mounts
}
