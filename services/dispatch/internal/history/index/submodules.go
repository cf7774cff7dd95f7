package index

import (
	"path"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/tree"
)

// submodules are the gitlinks of the workspace's tree, with all that they were derived from.
type submodules struct {
	staging  uint64 // the stamp of git's index
	declared uint64 // that of .gitmodules
	base     []string
	commits  map[string]objects.ID // by relative path
}

// BaseSubmodule is how Options.Base names a submodule.
func BaseSubmodule(name, commit string) string { return name + "/\x00" + commit }

// gitlinks has the commit of each folder that is a submodule, and the zero ID for each folder above one.
type gitlinks map[*folder]objects.ID

func (g gitlinks) has(f *folder) bool { return g[f] != objects.ID{} }

// gitlinks leaves out a submodule whose folder is gone.
func (x *Index) gitlinks() gitlinks {
	links := gitlinks{}
	for name, commit := range x.submoduleCommits() {
		if e := x.entryAt(join(x.Workspace, name)); e != nil && e.folder != nil && commit != (objects.ID{}) {
			links[e.folder] = commit
			for f := e.folder.parent; f != nil; f = f.parent {
				if !links.has(f) {
					links[f] = objects.ID{}
				}
			}
		}
	}
	return links
}

// submoduleCommits returns the base's submodules and those that .gitmodules declares, at the commits
// that are staged for them. One of the base ceases to be a submodule once git tracks files in it.
func (x *Index) submoduleCommits() map[string]objects.ID {
	now, r := submodules{base: x.Base()}, x.repositories[x.Workspace]
	if r != nil {
		now.staging = r.index
	}
	if e := x.entryAt(join(x.Workspace, ".gitmodules")); e != nil {
		now.declared = e.stamp
	}
	// A base is never changed in place.
	last := x.submodules
	if now.staging == last.staging && now.declared == last.declared && len(now.base) == len(last.base) && (len(now.base) == 0 || &now.base[0] == &last.base[0]) {
		return last.commits
	}
	now.commits = map[string]objects.ID{}
	for _, entry := range now.base {
		if name, commit, is := strings.Cut(entry, BaseSubmodule("", "")); is {
			now.commits[name], _ = objects.ParseID(commit)
		}
	}
	if declared := tree.Submodules(x.Workspace); r != nil && len(declared)+len(now.commits) > 0 {
		for _, staged := range tree.Entries(r.gitDir) {
			_, known := now.commits[staged.Path]
			if staged.Mode == objects.Gitlink && staged.Stage == 0 && (known || slices.Contains(declared, staged.Path)) {
				now.commits[staged.Path] = staged.ID
			}
			for above := path.Dir(staged.Path); above != "." && above != "/"; above = path.Dir(above) {
				delete(now.commits, above)
			}
		}
	}
	x.submodules = now
	return now.commits
}

// submoduleSum changes with the submodules and their commits, which no file holds.
func (x *Index) submoduleSum() (sum uint64) {
	links := x.gitlinks()
	for f, commit := range links {
		if links.has(f) {
			sum += Version{Mode: objects.Gitlink, ID: commit}.Digest(f.path)
		}
	}
	return sum
}
