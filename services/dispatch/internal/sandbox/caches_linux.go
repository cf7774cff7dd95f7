package sandbox

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/pathrule"
	"github.com/reins/reins/services/internal/toolchain"
)

// userCache is a cache of the local user's on the host. Commands read it and never write it, so that
// what builds offline on the host does here.
type userCache struct {
	toolchain.Cache
	dir     string
	project func() bool // the workspace holds a project of its toolchain
}

// addCaches shows the user's caches, or else makes sure that no toolchain's folder brings them along.
func (l *layout) addCaches(t *toolchains) {
	for _, row := range toolchain.All() {
		for _, cache := range row.Caches {
			c := userCache{cache, t.FindExisting(cache.Place), func() bool { return l.holds(row.Projects) }}
			folders := slices.DeleteFunc(c.Folders(c.dir), func(dir string) bool { return c.dir == "" || !exists(dir) })
			switch {
			case len(folders) == 0:
			case !l.shareCaches:
				l.hidden = append(l.hidden, slices.DeleteFunc(folders, func(dir string) bool {
					return !view(t.mounts).shows(resolve(dir)) || pathname.WithinAny(resolve(dir), l.read)
				})...)
			case !slices.ContainsFunc(folders, l.holdsSecrets):
				l.userCaches = append(l.userCaches, c)
				for _, dir := range folders {
					if c.Layer != toolchain.TenantLayer {
						l.support = append(l.support, expose(dir)...)
					}
				}
			}
		}
	}
	// A tool that is pointed at the user's cache looks for its settings there too.
	for _, file := range t.Copies {
		if file.Whole && slices.ContainsFunc(l.userCaches, func(c userCache) bool { return c.dir == filepath.Dir(file.Source) }) {
			l.support = append(l.support, expose(file.Source)...)
		}
	}
}

// holdsSecrets reports a folder that overlaps what is hidden. A layer would show that under another name.
func (l *layout) holdsSecrets(dir string) bool {
	dir, home := resolve(dir), resolve(l.host.get("HOME"))
	secrets := slices.Concat(l.hidden, pathrule.Credentials(home, []string{home}))
	return slices.ContainsFunc(secrets, func(secret string) bool { return overlap(dir, secret) }) ||
		slices.ContainsFunc(l.patterns, func(pattern string) bool {
			base, _ := doublestar.SplitPattern(pattern)
			return pathname.Within(base, dir)
		})
}

// holds reports whether one of some files lies in the workspace, just beneath it or at its repository's top.
func (l *layout) holds(names string) bool {
	return slices.ContainsFunc(strings.Fields(names), func(name string) bool {
		return slices.ContainsFunc(l.projectDirs(), func(dir string) bool { return exists(filepath.Join(dir, name)) })
	})
}

// projectDirs returns the folders in which projects are looked for.
func (l *layout) projectDirs() []string {
	const most = 256
	if l.projects == nil {
		l.projects = []string{l.spec.Workspace}
		for dir := l.spec.Workspace; dir != l.spec.top(); l.projects = append(l.projects, dir) {
			dir = filepath.Dir(dir)
		}
		entries, _ := os.ReadDir(l.spec.Workspace)
		for _, entry := range entries {
			if entry.IsDir() && len(l.projects) < most {
				l.projects = append(l.projects, filepath.Join(l.spec.Workspace, entry.Name()))
			}
		}
	}
	return l.projects
}

// useUnlayered has a tool use a cache that has no layer: directly, or as a source for the tenant's.
func (l *layout) useUnlayered(c userCache) {
	t := l.tools
	pinned := slices.ContainsFunc(strings.Fields(c.Pinned), func(name string) bool { return t.Get(name) != "" })
	unusable := slices.ContainsFunc(t.Copies, func(file toolchain.Copy) bool { return !file.Whole && c.dir == filepath.Dir(file.Source) })
	switch {
	case c.Direct && !unusable && (pinned || !l.online() && !exists(filepath.Join(l.caches, c.Home, c.Filled))):
		l.env = l.env.with(c.Variable + "=" + c.dir)
	case c.Feed != nil:
		l.env = l.env.with(c.Feed(l.env.get, c.dir, l.online()))
	case c.Seed != "" && c.project():
		seed(l.caches, c)
	}
}

func (l *layout) online() bool { return len(l.spec.Hosts) > 0 }

// seed gives the tenant's cache what the user's has and it lacks: links to the archives, and copies
// of the files that the tool rewrites. The tool downloads what this fails to bring.
func seed(caches string, c userCache) {
	root, err := os.OpenRoot(caches) // commands can write here, links too
	if err != nil {
		return
	}
	defer root.Close()
	for part := range strings.FieldsSeq(c.Seed) {
		_ = root.MkdirAll(filepath.Dir(filepath.Join(c.Home, part)), 0o755)
		_ = fs.WalkDir(os.DirFS(c.dir), part, func(path string, entry fs.DirEntry, err error) error {
			source, name := filepath.Join(c.dir, path), filepath.Join(c.Home, path)
			switch {
			case err != nil:
			case entry.IsDir():
				_ = root.Mkdir(name, 0o755)
			case slices.Contains([]string{".crate", ".pack", ".idx", ".jar", ".pom", ".sha1"}, filepath.Ext(path)) &&
				(c.Built == "" || !exists(filepath.Join(filepath.Dir(source), c.Built))):
				_ = root.Symlink(source, name)
			case entry.Type().IsRegular():
				copyIfNewer(root, name, source)
			}
			return nil
		})
	}
}

func copyIfNewer(root *os.Root, name, source string) {
	theirs, err := os.Stat(source)
	if ours, missing := root.Lstat(name); err != nil || missing == nil && !theirs.ModTime().After(ours.ModTime()) {
		return
	}
	if file, err := os.Open(source); err == nil {
		defer file.Close()
		_ = root.Remove(name)
		createIn(root, name, file)
	}
}

// createIn writes a file that does not exist yet, and so cannot be a link or a pipe.
func createIn(root *os.Root, name string, content io.Reader) {
	if file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
		_, _ = io.Copy(file, content)
		_ = file.Close()
	}
}
