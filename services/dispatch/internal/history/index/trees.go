package index

import (
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/pathname"
)

const (
	permissions = 0o7777
	usualFolder = 0o755
)

// Checkpoint stores a tree of all that the index knows, from "/" down. Unlike git's
// own trees it has each entry's real permissions, and a gitlink for a file that is not held.
func (x *Index) Checkpoint() (objects.ID, error) { return x.checkpoint(x.top) }

func (x *Index) checkpoint(f *folder) (id objects.ID, err error) {
	if f.checkpoint != id {
		return f.checkpoint, nil
	}
	entries := make([]objects.Entry, len(f.entries))
	for i := range f.entries {
		e := &f.entries[i]
		entries[i] = objects.Entry{Name: e.name, Mode: e.treeMode(), ID: e.ID}
		if e.folder != nil {
			if entries[i].ID, err = x.checkpoint(e.folder); err != nil {
				return id, err
			}
		}
	}
	if id, err = x.Store.PutTree(entries); err == nil {
		f.checkpoint = id
	}
	return id, err
}

// treeMode spells the usual cases as git does, so that a folder's tree is often one that the repository has.
func (v Version) treeMode() uint32 {
	switch {
	case v.IsFolder():
		return objects.Folder | (v.Mode^usualFolder)&permissions
	case v.IsLink() && v.Held:
		return objects.Link
	case v.IsLink():
		return objects.Gitlink | permissions
	case v.Held:
		return v.Mode
	}
	return objects.Gitlink | v.Mode&permissions
}

// VersionOf undoes the way in which Checkpoint stores an entry.
func VersionOf(e objects.Entry) Version {
	switch bits := e.Mode & permissions; e.Mode & objects.TypeBits {
	case objects.Folder:
		return Version{Mode: unix.S_IFDIR | (bits ^ usualFolder), Held: true}
	case objects.Link:
		return Version{Mode: linkMode, ID: e.ID, Held: true}
	case objects.Gitlink:
		if bits == permissions {
			return Version{Mode: linkMode, ID: e.ID}
		}
		return Version{Mode: unix.S_IFREG | bits, ID: e.ID}
	}
	return Version{Mode: e.Mode, ID: e.ID, Held: e.Mode != 0}
}

// GitMode is the mode that git would give a file, link or submodule.
func (v Version) GitMode() uint32 {
	switch {
	case v.Mode == objects.Gitlink:
		return objects.Gitlink
	case v.IsLink():
		return objects.Link
	case v.Mode&0o100 != 0:
		return objects.Executable
	}
	return objects.File
}

var emptyTree = objects.Sum(objects.Tree, nil)

// Tree returns the id of the tree that a push of the workspace's files has: that of Files. It stores nothing.
func (x *Index) Tree() objects.ID {
	if e := x.entryAt(x.Workspace); e != nil && e.folder != nil {
		return e.folder.tree(x.gitlinks())
	}
	return emptyTree
}

// tree keeps no id for a folder above a submodule, since that changes with no file.
func (f *folder) tree(links gitlinks) objects.ID {
	_, aboveLink := links[f]
	if f.source != (objects.ID{}) && !aboveLink {
		return f.source
	}
	entries := make([]objects.Entry, 0, len(f.entries))
	for e, version := range f.pushed(links) {
		if !version.IsFolder() {
			entries = append(entries, objects.Entry{Name: e.name, Mode: version.GitMode(), ID: version.ID})
		} else if id := e.folder.tree(links); id != emptyTree {
			entries = append(entries, objects.Entry{Name: e.name, Mode: objects.Folder, ID: id})
		}
	}
	id := objects.Sum(objects.Tree, objects.EncodeTree(entries))
	if !aboveLink {
		f.source = id
	}
	return id
}

// pushed yields the entries that a push takes or looks into, each with what it is there.
func (f *folder) pushed(links gitlinks) iter.Seq2[*entry, Version] {
	return func(yield func(*entry, Version) bool) {
		for i := range f.entries {
			e := &f.entries[i]
			// Git refuses its own folder's name in any letter case.
			if e.zone == Git || e.folder == nil && e.zone != Source || strings.EqualFold(e.name, ".git") {
				continue
			}
			version := e.Version
			if e.folder != nil && links.has(e.folder) {
				version = Version{Mode: objects.Gitlink, ID: links[e.folder]}
			}
			if !yield(e, version) {
				return
			}
		}
	}
}

// A File is one of those that Tree covers.
type File struct {
	// Path is relative to the workspace.
	Path string
	Version
	Size int64
	// Hashed says that ID is that of the file's blob, or of the submodule's commit.
	Hashed bool
	stamp  uint64
}

// Files lists the files and submodules that Tree covers. The list is never nil.
func (x *Index) Files() []File {
	links, files := x.gitlinks(), make([]File, 0, x.entries.Load())
	var list func(*folder)
	list = func(f *folder) {
		for e, version := range f.pushed(links) {
			switch path := pathname.Relative(x.Workspace, join(f.path, e.name)); {
			case version.IsFolder():
				list(e.folder)
			case e.folder != nil:
				files = append(files, File{Path: path, Version: version, Hashed: true})
			default:
				files = append(files, File{path, version, e.size, e.hashed, e.stamp})
			}
		}
	}
	if root := x.entryAt(x.Workspace); root != nil && root.folder != nil {
		list(root.folder)
	}
	return files
}

// Is reports whether a file on the disk has not been touched since it was listed.
func (f File) Is(stat *unix.Stat_t) bool { return f.stamp == stampOf(stat) }

// Untouched reports whether the entry of an open folder is what the last look found at its path.
func (x *Index) Untouched(dir nofollow.Dir, path string) bool {
	stat, err := dir.Stat(filepath.Base(path))
	e := x.entryAt(path)
	if err != nil || e == nil {
		return err != nil && e == nil
	}
	return e.stamp == 0 || e.stamp == stampOf(&stat) // A loose object has no stamp.
}

// Names returns what the last look found in a folder.
func (x *Index) Names(path string) (names []string) {
	if e := x.entryAt(path); e != nil && e.folder != nil {
		for i := range e.folder.entries {
			names = append(names, e.folder.entries[i].name)
		}
	}
	return names
}

// Since returns how the files at and beneath root differ from those of a checkpoint.
func (x *Index) Since(r *objects.Reader, checkpoint objects.ID, root string) ([]Change, error) {
	then := objects.Entry{Mode: objects.Folder, ID: checkpoint}
	for name := range strings.SplitSeq(root[1:], "/") {
		entries, err := r.Tree(then.ID)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(entries, func(e objects.Entry) bool { return e.Name == name })
		if i < 0 {
			return nil, nil // The checkpoint does not cover it.
		}
		then = entries[i]
	}
	if _, err := x.Checkpoint(); err != nil {
		return nil, err
	}
	c := comparison{Index: x, reader: r}
	err := c.compare(x.find(root).folder, root, then, x.entryAt(root), nil)
	return c.changes, err
}

type comparison struct {
	*Index
	reader  *objects.Reader
	changes []Change
}

// compare takes the entries of one path, of which either may be missing. near is the closest
// folder above it that still exists, and above is the change of the folder that held it, if that is gone.
func (c *comparison) compare(near *folder, path string, then objects.Entry, now *entry, above *Change) (err error) {
	change := Change{Path: path, Before: VersionOf(then), Zone: near.zone, Group: near.group}
	if above != nil {
		change.Zone, change.Group = above.Zone, above.Group
	}
	zone := change.Zone
	if now != nil {
		change.After, zone = now.Version, now.zone
	} else if zone <= Ignored {
		// A checkpoint does not record zones, so that of a path which is gone is judged by its name.
		if named := c.zoneOf(near, filepath.Base(path), path, change.Before.IsFolder()); named != litter {
			zone = max(zone, named)
		}
	}
	if zone != change.Zone {
		change.Zone, change.Group = zone, path
	}
	if !change.Before.Same(change.After) {
		c.changes = append(c.changes, change)
	}
	var before []objects.Entry
	var after []entry
	if above = &change; now != nil && now.folder != nil {
		if now.folder.checkpoint == then.ID {
			return nil
		}
		near, after, above = now.folder, now.folder.entries, nil
	}
	if change.Before.IsFolder() {
		before, err = c.reader.Tree(then.ID)
	}
	old := make(map[string]objects.Entry, len(before))
	for _, e := range before {
		old[e.Name] = e
	}
	for i := 0; i < len(after) && err == nil; i++ {
		err = c.compare(near, join(path, after[i].name), old[after[i].name], &after[i], nil)
		delete(old, after[i].name)
	}
	for name, e := range old {
		if err == nil {
			err = c.compare(near, join(path, name), e, nil, above)
		}
	}
	return err
}
