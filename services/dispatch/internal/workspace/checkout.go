package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/dispatch/internal/workspace/repo"
	"github.com/reins/reins/services/internal/fault"
)

// The agent's own repository is read and written here as plain files. Git never runs on it.

// readSmall returns a regular file's text, or "".
func readSmall(root *os.Root, name string) string {
	file, _, err := openRegular(root, name)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, 64<<20))
	return string(data)
}

// gitFolder opens the agent's repository, or returns nil if it has none in the usual place.
func (w *workspace) gitFolder() *os.Root {
	files, err := os.OpenRoot(w.files())
	if err != nil {
		return nil
	}
	defer files.Close()
	if info, err := files.Lstat(".git"); err != nil || !info.IsDir() {
		return nil
	}
	git, _ := enter(files, ".git")
	return git
}

// readHead returns the agent's last commit, or "", and the file that moves it.
func readHead(git *os.Root) (commit, ref string) {
	commit = strings.TrimSpace(readSmall(git, "HEAD"))
	ref, symbolic := strings.CutPrefix(commit, "ref: ")
	if !symbolic {
		ref = "HEAD"
	} else if commit = strings.TrimSpace(readSmall(git, ref)); commit == "" {
		packed, _, _ := strings.Cut(readSmall(git, "packed-refs")+"\n", " "+ref+"\n")
		commit = packed[strings.LastIndexByte(packed, '\n')+1:]
	}
	if !repo.IsID(commit) || symbolic && !strings.HasPrefix(path.Clean(ref), "refs/heads/") {
		return "", ""
	}
	return commit, ref
}

// staged returns the entries of the agent's index, or nil if it cannot be read.
func (w *workspace) staged() []tree.IndexEntry {
	return tree.Entries(filepath.Join(nofollow.Resolve(w.files()), ".git"))
}

// checkRestageable refuses an index that a sync would have to rebuild with a loss.
func checkRestageable(git *os.Root, entries []tree.IndexEntry) error {
	refuse := func(what, command string) error {
		return fault.New(fault.GitFailed, "a sync cannot keep git's index, which %s; have the agent run `git %s`", what, command)
	}
	shared, _ := fs.Glob(git.FS(), "sharedindex.*")
	if len(shared) > 0 {
		// A split index names the file that has the rest. One that it no longer uses lingers.
		content := readSmall(git, "index")
		if slices.ContainsFunc(shared, func(name string) bool {
			id, ok := objects.ParseID(strings.TrimPrefix(name, "sharedindex."))
			return ok && strings.Contains(content, string(id[:]))
		}) {
			return refuse("is split", "update-index --no-split-index")
		}
	}
	for _, entry := range entries {
		switch {
		case repo.ModeOf(entry.Mode) == repo.Folder:
			return refuse("is sparse", "sparse-checkout disable")
		case entry.Flags&tree.IntentToAdd != 0:
			return refuse(fmt.Sprintf("has only the intent to add %.200q", entry.Path), "add")
		}
	}
	return nil
}

// importHead puts the agent's commits in the host's repository. It returns the last, or "" if there is none.
func (s *snapshot) importHead(ctx context.Context) (string, error) {
	git := s.w.gitFolder()
	if git == nil {
		return "", nil
	}
	defer git.Close()
	if _, err := git.Lstat("reftable"); err == nil {
		return "", fault.New(fault.GitFailed, "the agent's commits cannot be read, because its repository keeps refs in the reftable format")
	}
	head, _ := readHead(git)
	if head == "" {
		return "", nil
	}
	scratch := s.w.volume.temp(newID(""))
	defer removeAll(scratch)
	return head, s.w.repo().Import(ctx, scratch, head, s.reader.Read)
}

// A checkout is what a sync is to write into the agent's repository, so that its log has upstream's
// commits and its status only the agent's own changes. The zero value writes nothing.
type checkout struct {
	git *os.Root
	// head is where the repository stood, and sameIndex reports whether its index still holds what it did then.
	head      string
	sameIndex func() bool
	// Each file goes from the scratch folder to its name in the repository, in order.
	scratch string
	files   [][2]string
}

func (c *checkout) close() {
	if c.git != nil {
		c.git.Close()
		removeAll(c.scratch)
	}
}

// planCheckout changes nothing yet. Merged is what the workspace's files will be.
func (s *snapshot) planCheckout(ctx context.Context, m merge, merged repo.Files) (_ *checkout, err error) {
	c := &checkout{git: s.w.gitFolder(), scratch: s.w.volume.temp(newID(""))}
	if c.git == nil {
		return c, nil
	}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	entries := s.w.staged()
	c.sameIndex = func() bool { return slices.Equal(s.w.staged(), entries) }
	conflicted := slices.ContainsFunc(entries, func(entry tree.IndexEntry) bool { return entry.Stage > 0 })
	if conflicted || slices.ContainsFunc([]string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"}, func(name string) bool {
		_, err := c.git.Lstat(name)
		return err == nil
	}) {
		return nil, fault.New(fault.WorkspaceBusy, "the workspace's repository is in the middle of a merge or rebase; have the agent finish or abort it")
	}
	if c.head, err = s.importHead(ctx); c.head == "" || err != nil {
		return c, err
	}
	r := s.w.repo()
	next, err := nextHead(ctx, r, c.head, m)
	if next == "" || err != nil {
		return c, err
	}
	if err := checkRestageable(c.git, entries); err != nil {
		return nil, err
	}
	trees, err := r.Trees(ctx, c.head, next)
	if err != nil {
		return nil, err
	}
	restaged, blobs := restage(entries, trees[0], trees[1], merged)
	if err := os.MkdirAll(c.scratch, 0o700); err != nil {
		return nil, fault.Volume(err)
	}
	packs, err := r.Pack(ctx, c.scratch, append(blobs, next, m.Commit), c.head, strings.Fields(readSmall(c.git, "shallow")))
	if err = cmp.Or(err, r.WriteIndex(ctx, filepath.Join(c.scratch, "index"), restaged, entries)); err != nil {
		return nil, err
	}
	for _, name := range packs {
		c.files = append(c.files, [2]string{name, "objects/pack/" + name})
	}
	_, ref := readHead(c.git)
	if c.files = append(c.files, [2]string{"index", "index"}, [2]string{"head", ref}); m.Branch != "" {
		c.files = append(c.files, [2]string{"origin", "refs/remotes/origin/" + strings.TrimPrefix(m.Branch, "refs/heads/")})
	}
	return c, fault.Volume(errors.Join(
		os.WriteFile(filepath.Join(c.scratch, "head"), []byte(next+"\n"), 0o600),
		os.WriteFile(filepath.Join(c.scratch, "origin"), []byte(m.Commit+"\n"), 0o600),
	))
}

// nextHead returns the commit that "git pull" would leave the agent on, or "" if its history is another project's.
func nextHead(ctx context.Context, r repo.Repo, head string, m merge) (string, error) {
	if related, err := r.Related(ctx, head, m.Theirs); !related || err != nil {
		return "", err
	}
	if behind, err := r.Follows(ctx, m.Theirs, head); behind || err != nil {
		return m.Commit, err
	}
	if ahead, err := r.Follows(ctx, head, m.Commit); ahead && m.Replaced == "" || err != nil {
		return head, err
	}
	files, conflicts, err := r.Merge(ctx, head, m.Theirs)
	if err != nil {
		return "", err
	}
	// No commit may hold a marker. The agent's side stays in the files, as changes to commit again.
	if len(conflicts) > 0 {
		files = m.Commit + "^{tree}"
	}
	return r.Commit(ctx, files, []string{head, m.Commit}, repo.Signature{Message: "Merge upstream's commit " + m.Commit})
}

// restage moves an index from one commit's files to the next one's. What the agent had staged
// or tracked stays so, as it is in the merged files; blobs lists those versions.
func restage(entries []tree.IndexEntry, head, next, merged repo.Files) (restaged repo.Files, blobs []string) {
	staged := repo.Files{}
	for _, entry := range entries {
		staged[entry.Path] = repo.Entry{Mode: repo.ModeOf(entry.Mode), ID: entry.ID.String()}
	}
	if entries == nil {
		staged = head
	}
	restaged = maps.Clone(staged)
	for _, name := range head.Differences(next) {
		entry, committed := next[name]
		if mine, tracked := staged[name]; !mine.Same(entry) && (!mine.Same(head[name]) || tracked && !committed) {
			if entry = merged[name]; entry.Mode != "" && entry.Mode != repo.Submodule {
				blobs = append(blobs, entry.ID)
			}
		}
		restaged.Set(name, entry)
	}
	return restaged, blobs
}

// write can be cut off anywhere: objects come before what names them, and the next sync plans the rest.
func (c *checkout) write() error {
	if len(c.files) == 0 {
		return nil
	}
	if head, _ := readHead(c.git); head != c.head || !c.sameIndex() {
		return fault.New(fault.SyncUnfinished, "the agent used git during the sync; sync the workspace again")
	}
	for _, file := range c.files {
		if err := replaceIn(c.git, file[1], filepath.Join(c.scratch, file[0])); err != nil {
			return fault.New(fault.SyncUnfinished, "%q cannot be written: %v; mend that, and sync the workspace again", ".git/"+file[1], fault.Cause(err))
		}
	}
	return nil
}

// replaceIn puts a copy of a file in place at once, and on the disk.
func replaceIn(root *os.Root, name, source string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	draft := index.TempPrefix + rand.Text()
	to, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err = errors.Join(err, to.Sync(), to.Close(), root.MkdirAll(path.Dir(name), 0o755)); err == nil {
		err = root.Rename(draft, name)
	}
	if err != nil {
		return errors.Join(err, root.Remove(draft))
	}
	folder, err := root.Open(path.Dir(name) + "/.")
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
