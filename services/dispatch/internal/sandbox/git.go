package sandbox

import (
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/internal/pathname"
)

// Git is never run here on a repository's behalf: the files are read as the untrusted text they are.

// gitDirs returns the workspace's git folder and the one that holds its config and hooks. The two
// differ in a linked worktree.
func gitDirs(workspace string) (own, common string) {
	own = filepath.Join(workspace, ".git")
	if target, ok := strings.CutPrefix(readSmall(own), "gitdir:"); ok {
		own = relativeTo(workspace, target)
	}
	own = resolve(own)
	return own, tree.CommonDir(own)
}

// LinkedRepository returns gitDirs for a linked worktree or a submodule whose repository lies
// elsewhere. A command may have written the .git file, so the repository has to point back.
func LinkedRepository(top string) (own, common string, ok bool) {
	own, common = gitDirs(top)
	if pathname.Within(own, top) || pathname.Within(top, own) || !exists(filepath.Join(common, "objects")) {
		return "", "", false
	}
	back := relativeTo(own, readSmall(filepath.Join(own, "gitdir")))
	if own == common {
		back = filepath.Join(relativeTo(own, last(readGitConfig(filepath.Join(own, "config"))["core.worktree"])), ".git")
	}
	return own, common, resolve(back) == filepath.Join(top, ".git")
}

// EnclosingRepository returns the top of the checkout that holds a workspace which is not one
// itself, or "". It passes over one that holds the home folder or is shared by all, since far more
// than a project lies in it, and one that has another owner, as git does.
func EnclosingRepository(workspace string) string {
	for top := range upFrom(workspace) {
		if _, common := gitDirs(top); !exists(filepath.Join(common, "objects")) {
			continue
		}
		home, _ := os.UserHomeDir()
		info, err := os.Stat(top)
		if err != nil || top == workspace || top == "/" || info.Mode()&fs.ModeSticky != 0 ||
			pathname.Within(resolve(home), top) || ownerOf(top) != ownerOf(workspace) {
			return ""
		}
		return top
	}
	return ""
}

func ownerOf(path string) uint32 {
	var st syscall.Stat_t
	_ = syscall.Stat(path, &st) // what is gone counts as root's
	return st.Uid
}

// upFrom yields a path and each folder above it.
func upFrom(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for below := ""; path != below && yield(path); {
			path, below = filepath.Dir(path), path
		}
	}
}

// GitControls lists, with links resolved, the git folders of each checkout that holds one of the
// paths, and whatever else decides which config and hooks the host's git uses there, whether it
// exists or not.
func GitControls(paths ...string) []string {
	survey := surveyHost(paths...)
	var controls []string
	for _, c := range survey.checkouts {
		if controls = append(controls, filepath.Join(c.top, ".git")); !pathname.Within(paths[0], c.dir) {
			controls = append(controls, c.dir)
		}
	}
	for _, c := range survey.controls {
		if path := resolve(c.path); filepath.IsAbs(path) && !pathname.WithinAny(path, controls) {
			controls = append(controls, path)
		}
	}
	return controls
}

// SteersGit reports whether a resolved path is one that a sandbox keeps read-only whatever is
// granted, because it decides what the host's git runs.
func SteersGit(workspace, path string) bool {
	return slices.ContainsFunc(surveyHost(workspace, filepath.Dir(path)).controls, func(c control) bool {
		return filepath.IsAbs(c.path) && pathname.Within(path, resolve(c.path))
	})
}

// surveyHost surveys the repositories that hold some paths as the server sees them, outside any sandbox.
func surveyHost(paths ...string) *gitSurvey {
	survey := &gitSurvey{reaches: func(string) bool { return true }, observe: func(string, bool) {}}
	survey.around(paths, os.Environ())
	return survey
}

// unfrozenCommonDir is how git.sh spells the commondir of a worktree that a command has added. Such
// a worktree is as untrusted as any repository that a command makes, so commands may remove it. The
// user's own cannot be signed so, since their commondir is frozen.
const unfrozenCommonDir = "../../."

// checkout is a working tree, and the git folder that holds its config and objects.
type checkout struct{ top, dir string }

// control is a path that decides what git runs on the host.
type control struct {
	path string
	kind controlKind
}

type controlKind int

const (
	optional   controlKind = iota // of concern only if it exists
	vitalFile                     // git would read it if it appeared, and takes an empty one as none
	vitalDir                      // likewise
	mustBeNone                    // no good can come of it
)

// gitSurvey finds the controls of repositories, their worktrees and their submodules.
type gitSurvey struct {
	// reaches says whether a path matters, and so may be read.
	reaches func(path string) bool
	// observe is told of each path before its existence or its content is relied on.
	observe   func(path string, content bool)
	controls  []control
	checkouts []checkout
}

func (s *gitSurvey) add(kind controlKind, paths ...string) {
	for _, path := range paths {
		s.controls = append(s.controls, control{path, kind})
	}
}

func (s *gitSurvey) typeOf(path string, content bool) (fs.FileMode, bool) {
	s.observe(path, content)
	info, err := os.Lstat(path)
	if err != nil {
		return 0, false
	}
	return info.Mode().Type(), true
}

// around surveys each repository that holds one of the paths. One that is far above may still keep
// its hooks among them.
func (s *gitSurvey) around(paths []string, env environ) {
	s.add(optional, env.dir("GIT_CONFIG_GLOBAL", ".gitconfig"), filepath.Join(env.dir("XDG_CONFIG_HOME", ".config"), "git", "config"))
	seen := map[string]bool{}
	for _, path := range paths {
		for dir := range upFrom(path) {
			if !seen[dir] && s.reaches(filepath.Join(dir, ".git")) && s.pointer(dir) {
				_, common := gitDirs(dir)
				s.repository(common, dir)
			}
			seen[dir] = true
		}
	}
}

// pointer reports whether a checkout has a .git, and adds that if it is a file.
func (s *gitSurvey) pointer(top string) bool {
	path := filepath.Join(top, ".git")
	kind, found := s.typeOf(path, false)
	if found && kind.IsRegular() {
		s.add(optional, path)
	}
	return found
}

func (s *gitSurvey) repository(dir, top string) {
	if _, found := s.typeOf(filepath.Join(dir, "objects"), false); !found || !s.reaches(dir) {
		return
	}
	s.add(mustBeNone, filepath.Join(dir, "commondir"))
	s.hooks(filepath.Join(dir, "hooks"))
	settings := map[string][]string{}
	s.config(vitalFile, filepath.Join(dir, "config"), settings)
	perWorktree := len(settings["extensions.worktreeconfig"]) > 0
	if perWorktree {
		s.config(vitalFile, filepath.Join(dir, "config.worktree"), settings)
	}
	if worktree := last(settings["core.worktree"]); worktree != "" {
		top = relativeTo(dir, worktree)
		s.pointer(top)
	}
	s.checkouts = append(s.checkouts, checkout{top, dir})

	for _, worktree := range s.entries(filepath.Join(dir, "worktrees"), fs.ModeDir) {
		pointer := relativeTo(worktree, readSmall(filepath.Join(worktree, "gitdir")))
		if filepath.Base(pointer) != ".git" || !exists(pointer) {
			continue // its checkout is in the sandbox's /tmp, or gone: the host has no use for it
		}
		if pointer != filepath.Join(top, ".git") && strings.TrimSpace(readSmall(filepath.Join(worktree, "commondir"))) == unfrozenCommonDir {
			continue
		}
		s.add(optional, pointer, filepath.Join(worktree, "gitdir"), filepath.Join(worktree, "commondir"))
		if perWorktree {
			s.config(vitalFile, filepath.Join(worktree, "config.worktree"), settings)
		}
		s.submodules(filepath.Join(worktree, "modules"))
	}
	for _, hooks := range settings["core.hookspath"] {
		if path := relativeTo(top, hooks); !strings.HasPrefix(hooks, "~") && !pathname.Within(top, path) {
			s.hooks(path)
			// Husky's hooks only run the scripts of the same names in the folder above.
			if above := filepath.Dir(path); filepath.Base(path) == "_" && above != top {
				s.hooks(above)
			}
		}
	}
	s.submodules(filepath.Join(dir, "modules"))
}

// hooks also adds the scripts that hooks are links to.
func (s *gitSurvey) hooks(dir string) {
	if s.add(vitalDir, dir); s.reaches(resolve(dir)) {
		s.add(optional, s.entries(resolve(dir), fs.ModeSymlink)...)
	}
}

// submodules descends as far as it must, since a submodule's name may hold slashes.
func (s *gitSurvey) submodules(dir string) {
	for _, module := range s.entries(dir, fs.ModeDir) {
		if exists(filepath.Join(module, "HEAD")) {
			s.repository(module, module)
		} else {
			s.submodules(module)
		}
	}
}

// config adds a file and those that it includes, and gathers their settings.
func (s *gitSurvey) config(kind controlKind, file string, settings map[string][]string) {
	const mostControls = 10_000 // includes can form a cycle, even one that never repeats a name
	if slices.Contains(s.controls, control{file, kind}) || kind == optional && (len(s.controls) > mostControls || !s.reaches(resolve(file))) {
		return
	}
	s.add(kind, file)
	s.observe(file, true)
	own := readGitConfig(file)
	for key, values := range own {
		settings[key] = append(settings[key], values...)
	}
	for _, include := range slices.Concat(own["include.path"], own["includeif.path"]) {
		s.config(optional, relativeTo(filepath.Dir(file), include), settings)
	}
}

func (s *gitSurvey) entries(dir string, kind fs.FileMode) []string {
	if dirKind, _ := s.typeOf(dir, true); !dirKind.IsDir() {
		return nil
	}
	var paths []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() == kind {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// readGitConfig returns a file's values by "section.key", in lower case and without subsections.
func readGitConfig(file string) map[string][]string {
	settings := map[string][]string{}
	var section string
	for line := range strings.Lines(strings.TrimPrefix(readSmall(file), "\ufeff")) {
		line = strings.TrimSpace(line)
		if header, ok := strings.CutPrefix(line, "["); ok {
			header, line, _ = strings.Cut(header, "]")
			section, _, _ = strings.Cut(header, " ")
		}
		if key, value, ok := strings.Cut(line, "="); ok {
			if value = strings.TrimSpace(value); strings.HasPrefix(value, `"`) {
				value, _, _ = strings.Cut(value[1:], `"`)
			} else if comment := strings.IndexAny(value, "#;"); comment >= 0 {
				value = value[:comment]
			}
			name := strings.ToLower(section + "." + strings.TrimSpace(key))
			settings[name] = append(settings[name], strings.TrimSpace(value))
		}
	}
	return settings
}

// readSmall returns the start of a regular file, and nothing for a pipe or the like.
func readSmall(path string) string {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, _ := io.ReadAll(io.LimitReader(file, 4<<20))
	return string(data)
}

// relativeTo takes a path from one of git's files, where white space may surround it.
func relativeTo(dir, path string) string { return pathname.Absolute(dir, strings.TrimSpace(path)) }

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}
