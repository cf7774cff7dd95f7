package gitstatus

import (
	"crypto/sha256"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/internal/pathname"
)

// maxHashedBytes is the largest file that is read to see whether it was only touched.
const maxHashedBytes = 8 << 20

// A stage is git's index as it was at one time.
type stage struct {
	Repository
	file         stamp
	files        []tree.IndexEntry
	ignoresModes bool
	// tree is what a commit of it would have.
	tree func() objects.ID
}

// readStage returns nil if the index is of a sort that it does not know.
func readStage(r Repository, file stamp) *stage {
	files := tree.Entries(r.Own)
	if files == nil && file != (stamp{}) || r.hasSplitIndex() {
		return nil
	}
	return &stage{Repository: r, file: file, files: files, ignoresModes: r.ignoresModes(), tree: sync.OnceValue(func() objects.ID { return treeOf(files, 0) })}
}

// treeOf returns the tree of files whose names all start with one folder's, of that length.
func treeOf(files []tree.IndexEntry, start int) objects.ID {
	var entries []objects.Entry
	for len(files) > 0 {
		first, size := files[0], 1
		name, rest, _ := strings.Cut(first.Path[start:], "/")
		entry := objects.Entry{Name: name, Mode: first.Mode, ID: first.ID}
		if rest != "" { // A sparse index has whole folders, whose names end in a slash.
			folder := first.Path[:start+len(name)+1]
			for size < len(files) && strings.HasPrefix(files[size].Path, folder) {
				size++
			}
			entry.Mode, entry.ID = objects.Folder, treeOf(files[:size], len(folder))
		}
		entries, files = append(entries, entry), files[size:]
	}
	return objects.Sum(objects.Tree, objects.EncodeTree(entries))
}

// stagesTheSame overlooks the times of the files, which even "git status" rewrites.
func (s *stage) stagesTheSame(other *stage) bool {
	return other != nil && s.Repository == other.Repository && slices.EqualFunc(s.files, other.files, func(a, b tree.IndexEntry) bool {
		return a.Path == b.Path && a.ID == b.ID && a.Mode == b.Mode && a.Stage == b.Stage && a.Flags == b.Flags
	})
}

// find returns the place of an absolute path's entry.
func (s *stage) find(path string) (int, bool) {
	return slices.BinarySearchFunc(s.files, pathname.Relative(s.Top, path), func(f tree.IndexEntry, name string) int { return strings.Compare(f.Path, name) })
}

func (s *stage) isSubmodule(path string) bool {
	i, found := s.find(path)
	return found && s.files[i].Mode == objects.Gitlink
}

// differences returns the paths of the workspace for which the index and a listing of its files disagree.
func (s *stage) differences(listing []index.File) map[string]bool {
	paths, matched := map[string]bool{}, make([]bool, len(s.files))
	for _, file := range listing {
		path := s.Workspace + "/" + file.Path
		if i, found := s.find(path); found && s.files[i].ID == file.ID && s.files[i].Mode == file.GitMode() && s.files[i].Stage == 0 {
			matched[i] = true
		} else {
			paths[path] = true
		}
	}
	for i, file := range s.files {
		if matched[i] {
			continue
		}
		if path := filepath.Join(s.Top, file.Path); pathname.Within(path, s.Workspace) {
			paths[path] = true
		}
	}
	return paths
}

// judge compares what is at a path with the index. The path is tracked, or no rule ignores it.
func (s *stage) judge(path string) State {
	now := stampOf(path)
	on := index.Version{Mode: now.mode}
	i, tracked := s.find(path)
	if !tracked {
		return dirtyIf(on.Exists() && !on.IsFolder() && !s.overlooks(path))
	}
	file := s.files[i]
	switch {
	case file.Stage > 0:
		return Dirty
	case file.Flags&(tree.AssumeUnchanged|tree.SkipWorktree) != 0, file.Mode == objects.Gitlink:
		return Clean
	case !on.Exists(), on.IsFolder(), on.IsLink() != (file.Mode == objects.Link), on.GitMode() != file.Mode && !s.ignoresModes:
		return Dirty
	// Git writes a size of 0 where it does not vouch for the times.
	case file.Size != 0 && uint32(now.size) != file.Size:
		return Dirty
	// A file as new as the index may have been written again within the clock's tick.
	case uint32(now.size) == file.Size && file.Size != 0 && now.modified == file.Modified && now.changed == file.Changed && now.modified < s.file.modified:
		return Clean
	case now.size > maxHashedBytes:
		return Unknown
	case on.IsLink():
		target, _ := os.Readlink(path)
		return dirtyIf(objects.Sum(objects.Blob, []byte(target)) != file.ID)
	}
	return dirtyIf(!isStoredAs(read(path, maxHashedBytes), file.ID))
}

// overlooks reports whether a path that is not tracked lies in a submodule, or is a tool's cache.
func (s *stage) overlooks(path string) bool {
	for dir := filepath.Dir(path); len(dir) > len(s.Workspace); dir = filepath.Dir(dir) {
		if s.isSubmodule(dir) {
			return true
		}
	}
	return index.IsLitter(pathname.Relative(s.Workspace, path))
}

// isStoredAs tries the forms in which git commonly stores a file: as it is, with LF for CRLF, and as a pointer of Git LFS.
func isStoredAs(content string, id objects.ID) bool {
	is := func(form string) bool { return objects.Sum(objects.Blob, []byte(form)) == id }
	if is(content) || is(strings.ReplaceAll(content, "\r\n", "\n")) {
		return true
	}
	sum := sha256.Sum256([]byte(content))
	return is(objects.LFSPointer(sum[:], int64(len(content))))
}
