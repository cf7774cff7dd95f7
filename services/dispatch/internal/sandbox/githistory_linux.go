package sandbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/pathrule"
)

// A history that holds a prohibited file would give its text to `git log -p`, so commands are not
// shown such a repository's git folder. All of the folder is covered, or a command could delete
// the refs that led to the file and then read the objects.

const (
	scanTimeout = 2 * time.Minute
	maxScans    = 1024 // that are remembered
	// maxRefFolders bounds the stats before each command, since some servers give every ref a folder.
	maxRefFolders = 256
)

func closedHistory(repository, because string) string {
	return "Commands can't use git in " + repository + ", because its history " + because + ". read_git still works. " +
		"The user can allow git, which then shows that history, with sandbox.show_prohibited_history = true in the config."
}

// histories finds prohibited paths in repositories, and remembers its findings while they stand.
type histories struct {
	run func(context.Context, Spec, Command) (Exit, error)

	mu    sync.Mutex
	scans map[string]*scan
}

// scan is the search of one checkout's history for one list of patterns.
type scan struct {
	mu      sync.Mutex
	basis   stamps // nil before the first search
	finding string // why the history is closed, or ""
}

// prohibitions returns the spec's hidden patterns, less the files of Reins: a config file that is
// kept in a repository is no secret from those who work on it.
func prohibitions(cfg *config.Config, spec Spec) []string {
	tenant := cfg.For(spec.Tenant)
	if spec.WholeHistory || tenant.Sandbox.ShowProhibitedHistory {
		return nil
	}
	private := cfg.PrivatePathsFor(tenant)
	return slices.DeleteFunc(slices.Clone(spec.Hidden), func(pattern string) bool {
		path, plain := pathrule.Plain(pattern)
		return plain && slices.Contains(private, path)
	})
}

// closedHistories returns the git folders to cover, of the repositories around the roots and around
// the given prohibited files. It notes in seen what the answer rests on.
func (l *layout) closedHistories(v view, matches []string, seen stamps) (closed []string) {
	if len(l.prohibited) == 0 {
		return nil
	}
	survey := gitSurvey{reaches: v.shows, observe: func(path string, content bool) { seen.add(watched{path, content}) }}
	survey.around(slices.Concat([]string{l.spec.Workspace}, l.read, l.write, l.hidden, matches), l.host)
	for _, c := range survey.checkouts {
		if finding := l.histories.search(l, c, seen); finding != "" {
			closed = append(closed, c.dir, filepath.Join(c.top, ".git"))
			if l.spec.Notify != nil {
				l.spec.Notify(closedHistory(c.top, finding))
			}
		}
	}
	return closed
}

// doWithoutGit keeps Go from failing for want of the commit that it would stamp a program with.
func (l *layout) doWithoutGit(closed []string) {
	if len(closed) > 0 {
		l.env = l.env.with(strings.TrimSpace("GOFLAGS=-buildvcs=false " + l.env.get("GOFLAGS")))
	}
}

func (h *histories) search(l *layout, c checkout, seen stamps) string {
	patterns := slices.DeleteFunc(slices.Clone(l.prohibited), func(pattern string) bool {
		return !search{pattern: pattern}.reaches(c.top)
	})
	if len(patterns) == 0 {
		return ""
	}
	own, common := gitDirs(c.top)
	if common != c.dir {
		own = c.dir
	}
	// Commits that were cut off by a shallow clone may arrive later, beneath those that were searched.
	key := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", []any{c.top, c.dir, patterns, readSmall(filepath.Join(c.dir, "shallow"))})))
	s := h.scanFor(l.spec.Tenant + "/" + key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.basis == nil || s.basis.changed() != "" {
		s.basis = historyStamps(own, c.dir)
		spec := Spec{
			Tenant: l.spec.Tenant, Session: l.spec.Session, Service: "git history", Workspace: l.spec.Workspace,
			Read: slices.Concat(l.read, l.write), WholeHistory: true,
		}
		ctx, cancel := context.WithTimeout(context.Background(), scanTimeout)
		defer cancel()
		git := func(stdin io.Reader, stdout io.Writer, args ...string) error {
			return h.git(ctx, spec, own, stdin, stdout, args)
		}
		names := &nameMatcher{top: c.top}
		for _, pattern := range patterns {
			names.patterns = append(names.patterns, pathrule.Compile(pattern))
		}
		err := listNewNames(git, filepath.Join(l.searched, key), names)
		if s.finding = ""; names.found != "" {
			s.finding = fmt.Sprintf("holds the prohibited path %q", names.found)
		} else if err != nil {
			s.finding = fmt.Sprintf("could not be searched for prohibited paths (%v)", err)
			if ctx.Err() == nil {
				s.basis = nil // it costs little to try again
			}
		}
	}
	maps.Copy(seen, s.basis)
	return s.finding
}

// historyStamps notes what changes when a checkout's index does, or when any worktree of the
// repository gains a commit. Git writes a ref by a rename, so a folder stands for all the refs in it.
func historyStamps(own, common string) stamps {
	s := stamps{}
	note := func(dir string, names ...string) {
		for _, name := range names {
			s.noteContent(filepath.Join(dir, name))
		}
	}
	// A folder is noted before it is listed, so that no new entry is missed.
	foldersIn := func(dir string) (folders []string) {
		s.noteContent(dir)
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.IsDir() {
				folders = append(folders, filepath.Join(dir, entry.Name()))
			}
		}
		return folders
	}
	note(own, "index", "FETCH_HEAD")
	note(common, "packed-refs", "objects/pack")
	for _, dir := range append(foldersIn(filepath.Join(common, "worktrees")), own, common) {
		note(dir, "HEAD", "logs/HEAD", "reftable")
	}
	queue := slices.Compact([]string{filepath.Join(own, "refs"), filepath.Join(common, "refs")})
	for n := 0; n < maxRefFolders && len(queue) > 0; n++ {
		queue = append(queue[1:], foldersIn(queue[0])...)
	}
	// For the refs that are left, notice the commit itself: a loose object is in one of 256 folders.
	if len(queue) > 0 {
		note("", foldersIn(filepath.Join(common, "objects"))...)
	}
	return s
}

func (h *histories) scanFor(key string) *scan {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.scans[key] == nil {
		if h.scans == nil || len(h.scans) >= maxScans {
			h.scans = map[string]*scan{}
		}
		h.scans[key] = &scan{}
	}
	return h.scans[key]
}

// git runs in a sandbox that no command of the agent's shares.
func (h *histories) git(ctx context.Context, spec Spec, dir string, stdin io.Reader, stdout io.Writer, args []string) error {
	complaint := clip.Buffer{Limit: 200}
	exit, err := h.run(ctx, spec, Command{
		Args: append([]string{"git", "--no-replace-objects", "-c", "core.fsmonitor="}, args...),
		Env:  []string{"GIT_DIR=" + dir, "GIT_WORK_TREE=/", "GIT_GRAFT_FILE=/none", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL="},
		Dir:  "/", Stdin: stdin, Stdout: stdout, Stderr: &complaint,
	})
	if err == nil && exit.Code != 0 {
		err = fmt.Errorf("git exited with %d: %s", exit.Code, bytes.TrimSpace(complaint.Data))
	}
	return errors.Join(ctx.Err(), err)
}

// listNewNames writes the names in the index, and in each commit that a ref or a reflog leads to.
// A file lists the newest commits that an earlier search found clean, whose ancestors are skipped.
func listNewNames(git func(io.Reader, io.Writer, ...string) error, file string, names *nameMatcher) error {
	if err := git(nil, names, "ls-files", "-z"); err != nil || names.found != "" {
		return err
	}
	var listing, commits, skipped bytes.Buffer
	newest := map[string]bool{}
	for commit := range strings.FieldsSeq(readSmall(file)) {
		newest[commit] = true
		fmt.Fprintf(&skipped, "^%s\n", commit)
	}
	err := git(&skipped, &listing, "rev-list", "--ignore-missing", "--all", "--reflog", "--parents", "--topo-order", "--reverse", "--stdin")
	if err != nil || listing.Len() == 0 {
		return err
	}
	for line := range strings.Lines(listing.String()) {
		commit, parents, _ := strings.Cut(strings.TrimSpace(line), " ")
		fmt.Fprintln(&commits, commit)
		newest[commit] = true
		for parent := range strings.FieldsSeq(parents) {
			delete(newest, parent)
		}
	}
	err = git(&commits, names, "diff-tree", "--stdin", "--root", "-r", "-c", "--no-commit-id", "--no-renames", "--name-only", "-z")
	if err == nil && names.found == "" && os.MkdirAll(filepath.Dir(file), 0o700) == nil {
		_ = os.WriteFile(file, []byte(strings.Join(slices.Collect(maps.Keys(newest)), "\n")), 0o600) // without it, all is searched again
	}
	return err
}

// nameMatcher takes names that each end in a NUL, and keeps the first that is prohibited.
type nameMatcher struct {
	top      string
	patterns []pathrule.Pattern
	partial  []byte
	found    string
}

func (m *nameMatcher) Write(p []byte) (int, error) {
	for rest := p; m.found == ""; m.partial = m.partial[:0] {
		part, after, ended := bytes.Cut(rest, []byte{0})
		if m.partial, rest = append(m.partial, part...), after; !ended {
			break
		}
		for path := filepath.Join(m.top, string(m.partial)); path != m.top && pathname.Within(path, m.top); path = filepath.Dir(path) {
			if slices.ContainsFunc(m.patterns, func(pattern pathrule.Pattern) bool { return pattern.Matches(path) }) {
				m.found = string(m.partial)
			}
		}
	}
	return len(p), nil
}
