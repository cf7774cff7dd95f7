package workspace

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
)

// maxSearchedTrees bounds the memory of the search of one repository.
const maxSearchedTrees = 4 << 20

var (
	errProhibited = errors.New("it holds a prohibited file")
	worktreeKey   = regexp.MustCompile(`(?im)^[ \t]*worktree[ \t]*=[ \t]*"?(.*?)"?[ \t\r]*$`)
	sha256Key     = regexp.MustCompile(`(?im)^[ \t]*objectformat[ \t]*=[ \t]*"?sha256`)
)

// dropProhibitedHistories removes from a folder's copy each repository that holds a prohibited file, or
// that cannot be searched for one. ReadFile and a push would give its objects to any key of the tenant.
func (f *fork) dropProhibitedHistories(ctx context.Context, w *workspace) error {
	if !slices.ContainsFunc(f.profile.GetDeniedPaths(), func(pattern string) bool { return !f.isPrivate(pattern) }) {
		return nil
	}
	dir := nofollow.Resolve(w.files())
	checkouts, err := checkoutsIn(dir, w.finalPath())
	if err != nil {
		return fault.Volume(err)
	}
	for _, c := range checkouts {
		if f.searchHistory(ctx, w, c) != nil && ctx.Err() == nil {
			err = errors.Join(err, nofollow.RemoveAll(c.common))
		}
	}
	// The .git file of a submodule or a linked worktree may have led into one.
	for _, c := range checkouts {
		link := filepath.Join(dir, c.top, ".git")
		if _, gone := os.Lstat(c.common); gone != nil && pathname.Within(link, dir) && nofollow.Resolve(filepath.Dir(link)) == filepath.Dir(link) {
			if info, missing := os.Lstat(link); missing == nil && !info.IsDir() {
				err = errors.Join(err, os.Remove(link))
			}
		}
	}
	return cmp.Or(context.Cause(ctx), fault.Volume(err))
}

// A copiedCheckout is a working tree, relative to the copy, with the folders that have its index and its objects.
type copiedCheckout struct{ top, own, common string }

// checkoutsIn lists those of a draft at dir, whose files name it by its final path.
func checkoutsIn(dir, final string) (checkouts []copiedCheckout, err error) {
	inDraft := func(path string) string {
		if rest, ok := strings.CutPrefix(path, final+"/"); ok {
			path = filepath.Join(dir, rest)
		}
		return nofollow.Resolve(path)
	}
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		top, is := worktreeOf(dir, pathname.Relative(dir, path))
		if !is {
			return nil
		}
		c := copiedCheckout{top: top, own: path}
		if !entry.IsDir() {
			c.own = inDraft(tree.GitDir(filepath.Dir(path)))
		}
		c.common = inDraft(pathname.Absolute(c.own, cmp.Or(strings.TrimSpace(readGitFile(c.own, "commondir")), ".")))
		// A .git may name any folder, and only a repository in the copy is ever removed.
		if _, err := os.Lstat(filepath.Join(c.common, "objects")); err == nil && c.common != dir && pathname.Within(c.common, dir) && !slices.Contains(checkouts, c) {
			checkouts = append(checkouts, c)
		}
		return nil
	})
	return checkouts, err
}

// worktreeOf says whether an entry of the copy at dir is a .git or a submodule's repository in one, and where its files belong.
func worktreeOf(dir, name string) (top string, is bool) {
	if filepath.Base(name) == ".git" {
		return filepath.Dir(name), true
	}
	above, module, inModules := strings.Cut("/"+name, "/.git/modules/")
	if !inModules {
		return "", false
	}
	if head, err := os.Lstat(filepath.Join(dir, name, "HEAD")); err != nil || head.IsDir() {
		return "", false
	}
	if _, err := os.Lstat(filepath.Join(dir, name, "objects")); err != nil {
		return "", false
	}
	if key := worktreeKey.FindStringSubmatch(readGitFile(filepath.Join(dir, name), "config")); key != nil && !filepath.IsAbs(key[1]) {
		return filepath.Join(name, key[1]), true
	}
	return filepath.Join(above, strings.ReplaceAll(module, "/modules/", "/")), true
}

func readGitFile(gitDir, name string) string {
	root, err := os.OpenRoot(gitDir)
	if err != nil {
		return ""
	}
	defer root.Close()
	return readSmall(root, name)
}

// A historySearch goes through all the objects of one repository, whether or not a ref leads to them.
type historySearch struct {
	*fork
	reader *objects.Reader
	// nameless are the blobs that neither a commit nor the index has been found to name.
	nameless map[objects.ID]bool
	trees    map[placedTree]bool
	allowed  map[string]bool
}

type placedTree struct {
	path string
	id   objects.ID
}

// searchHistory returns nil if a repository holds nothing prohibited. Git sees its objects, and nothing else of it.
func (f *fork) searchHistory(ctx context.Context, w *workspace, c copiedCheckout) error {
	if sha256Key.MatchString(readGitFile(c.common, "config")) {
		return errors.ErrUnsupported
	}
	scratch := w.volume.temp(newID(""))
	defer removeAll(scratch)
	borrower, err := w.repo().Borrowing(scratch, c.common)
	if err != nil {
		return err
	}
	s := historySearch{f, borrower.Reader(ctx), map[objects.ID]bool{}, map[placedTree]bool{}, map[string]bool{}}
	defer s.reader.Close()
	var commits []objects.ID
	err = borrower.List(ctx, func(id objects.ID, kind objects.Kind) {
		if kind == objects.Commit {
			commits = append(commits, id)
		}
		if kind == objects.Blob {
			s.nameless[id] = true
		}
	})
	if err != nil {
		return err
	}
	top := filepath.Join(f.from, c.top)
	for _, staged := range tree.Entries(c.own) {
		if delete(s.nameless, staged.ID); s.prohibits(filepath.Join(top, staged.Path)) {
			return errProhibited
		}
	}
	for _, commit := range commits {
		_, content, err := s.reader.Read(commit)
		if err != nil {
			return err
		}
		first, _, _ := strings.Cut(string(content), "\n")
		id, _ := objects.ParseID(strings.TrimPrefix(first, "tree "))
		if err := s.searchTree(top, id); err != nil {
			return err
		}
	}
	return s.searchNameless()
}

// prohibits spares Reins's own files: a config that is kept in a repository is no secret from those who work on it.
func (s *historySearch) prohibits(path string) bool {
	if !s.allowed[path] {
		s.allowed[path] = !s.hidden.Hides(path) || s.private.Hides(path)
	}
	return !s.allowed[path]
}

func (s *historySearch) searchTree(path string, id objects.ID) error {
	if s.trees[placedTree{path, id}] {
		return nil
	}
	if s.trees[placedTree{path, id}] = true; len(s.trees) > maxSearchedTrees || len(path) > 2*maxPath {
		return errors.ErrUnsupported
	}
	entries, err := s.reader.Tree(id)
	for i := 0; i < len(entries) && err == nil; i++ {
		e, below := entries[i], filepath.Join(path, entries[i].Name)
		if delete(s.nameless, e.ID); s.prohibits(below) {
			return errProhibited
		} else if e.Mode&objects.TypeBits == objects.Folder {
			err = s.searchTree(below, e.ID)
		}
	}
	return err
}

// searchNameless finds a prohibited file that was staged and never committed, by its present content.
func (s *historySearch) searchNameless() (err error) {
	for i := 0; i < len(s.found) && len(s.nameless) > 0 && err == nil; i++ {
		err = filepath.WalkDir(filepath.Join(s.from, s.found[i]), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && s.nameless[blobOf(path)] {
				return errProhibited
			}
			return nil
		})
	}
	return err
}

// blobOf returns the zero ID for a file that is empty or cannot be read.
func blobOf(path string) (id objects.ID) {
	file, err := nofollow.Open(path)
	if err != nil {
		return id
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > 0 {
		sum := objects.NewHash(objects.Blob, info.Size())
		_, _ = io.Copy(sum, file)
		sum.Sum(id[:0])
	}
	return id
}
