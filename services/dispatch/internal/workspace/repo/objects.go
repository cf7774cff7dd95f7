package repo

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/dispatch/internal/workspace/budget"
	"github.com/reins/reins/services/internal/fault"
)

// ask runs one of git's batch commands, and lets talk put one question to it at a time.
func (r Repo) ask(ctx context.Context, args []string, talk func(questions io.Writer, answers *bufio.Reader) error) error {
	stdin, questions, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	return r.stream(ctx, command{args: args, stdin: stdin}, func(stdout io.Reader) error {
		defer questions.Close()
		return talk(questions, bufio.NewReader(stdout))
	})
}

// Reader returns a reader of the repository's objects, which must be closed.
func (r Repo) Reader(ctx context.Context) *objects.Reader { return r.objects().Reader(ctx) }

// List visits every object, whether or not a ref leads to it.
func (r Repo) List(ctx context.Context, visit func(objects.ID, objects.Kind)) error {
	args := []string{"cat-file", "--batch-all-objects", "--unordered", "--buffer", "--batch-check=%(objectname) %(objecttype)"}
	return r.stream(ctx, command{args: args}, func(stdout io.Reader) error {
		lines := bufio.NewScanner(stdout)
		for lines.Scan() {
			name, kind, _ := strings.Cut(lines.Text(), " ")
			id, _ := objects.ParseID(name)
			visit(id, objects.Kind(kind))
		}
		return lines.Err()
	})
}

// Import takes in a commit of another repository, with all beneath it that r lacks. They
// wait in the new folder scratch, and none is kept unless git finds all well formed.
func (r Repo) Import(ctx context.Context, scratch, commit string, read func(objects.ID) (objects.Kind, []byte, error)) error {
	waiting, err := objects.Open(scratch)
	if err != nil {
		return fault.Volume(err)
	}
	defer waiting.Close()
	spent := budget.New("the agent's history", r.Limits)
	err = r.ask(ctx, []string{"cat-file", "--batch-check"}, func(questions io.Writer, answers *bufio.Reader) error {
		seen := map[string]bool{}
		for todo := []string{commit}; len(todo) > 0; {
			name := todo[len(todo)-1]
			if todo = todo[:len(todo)-1]; seen[name] {
				continue
			}
			seen[name] = true
			fmt.Fprintln(questions, name)
			if answer, err := answers.ReadString('\n'); err != nil {
				return err
			} else if !strings.HasSuffix(answer, " missing\n") {
				continue
			}
			id, _ := objects.ParseID(name)
			kind, content, err := read(id)
			if err != nil {
				return fault.New(fault.GitFailed, "the agent's commits need the object %s, which cannot be read: %v", id, err)
			}
			if err := cmp.Or(spent.File(int64(len(content))), fault.Volume(waiting.Put(id, kind, content))); err != nil {
				return err
			}
			todo = append(todo, links(kind, content)...)
		}
		return fault.Volume(waiting.Seal())
	})
	if err != nil {
		return err
	}
	packs, _ := fs.Glob(os.DirFS(scratch), "objects/pack/*.pack")
	for _, name := range packs {
		pack, err := os.Open(filepath.Join(scratch, name))
		if err != nil {
			return fault.Volume(err)
		}
		_, err = r.output(ctx, command{args: []string{"index-pack", "--stdin", "--strict"}, stdin: pack})
		if pack.Close(); err != nil {
			return err
		}
	}
	return nil
}

// links returns the ids that an object names. What it cannot parse, git will refuse.
func links(kind objects.Kind, content []byte) (ids []string) {
	switch kind {
	case objects.Commit:
		for line := range bytes.Lines(content) {
			field, id, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), " ")
			if field != "tree" && field != "parent" || !IsID(id) {
				break
			}
			ids = append(ids, id)
		}
	case objects.Tree:
		for {
			entry, rest, _ := bytes.Cut(content, []byte{0})
			if len(rest) < idBytes {
				break
			}
			if content = rest[idBytes:]; !bytes.HasPrefix(entry, []byte(Submodule)) {
				ids = append(ids, hex.EncodeToString(rest[:idBytes]))
			}
		}
	}
	return ids
}

const idBytes = 20

// IsID reports whether text is an object's full id, as git writes it.
func IsID(text string) bool {
	return len(text) == 2*idBytes && strings.Trim(text, "0123456789abcdef") == ""
}

// Pack writes the given objects and all beneath them, less what the commit has, into the
// folder dir. It returns the names of the pack and of its index, in that order. The one
// who has that commit lacks the parents of the shallow ones.
func (r Repo) Pack(ctx context.Context, dir string, ids []string, has string, shallow []string) ([]string, error) {
	var list strings.Builder
	for _, commit := range shallow {
		if IsID(commit) {
			fmt.Fprintln(&list, "--shallow", commit)
		}
	}
	fmt.Fprintf(&list, "%s\n^%s\n", strings.Join(ids, "\n"), has)
	name, err := r.output(ctx, command{
		args:  []string{"pack-objects", "--quiet", "--revs", "--non-empty", filepath.Join(dir, "pack")},
		stdin: strings.NewReader(list.String()),
	})
	if name == "" || err != nil {
		return nil, err
	}
	return []string{"pack-" + name + ".pack", "pack-" + name + ".idx"}, nil
}

// WriteIndex makes a git index of the entries, in a new file. They keep the flags that they had in the one before.
func (r Repo) WriteIndex(ctx context.Context, file string, entries Files, before []tree.IndexEntry) error {
	// Git wants a working tree in order to take paths, though it reads no file for these options.
	update := func(list io.Reader, options ...string) error {
		_, err := r.output(ctx, command{
			args: append([]string{"update-index", "--force-write-index", "-z"}, options...),
			env:  []string{"GIT_INDEX_FILE=" + file, "GIT_DIR=" + r.Dir, "GIT_WORK_TREE=" + filepath.Dir(file)}, stdin: list,
		})
		return err
	}
	var list bytes.Buffer
	for _, path := range slices.Sorted(maps.Keys(entries)) {
		fmt.Fprintf(&list, "%s %s\t%s\x00", entries[path].Mode, entries[path].ID, path)
	}
	err := update(&list, "--index-info")
	for flag, option := range map[tree.Flags]string{tree.SkipWorktree: "--skip-worktree", tree.AssumeUnchanged: "--assume-unchanged"} {
		var paths bytes.Buffer
		for _, old := range before {
			if _, stays := entries[old.Path]; stays && old.Flags&flag != 0 {
				paths.WriteString(old.Path + "\x00")
			}
		}
		if paths.Len() > 0 && err == nil {
			err = update(&paths, option, "--stdin")
		}
	}
	return err
}
