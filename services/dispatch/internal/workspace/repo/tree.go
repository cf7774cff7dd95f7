package repo

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/workspace/budget"
	"github.com/reins/reins/services/internal/fault"
)

// Mode is the kind of a tree's entry, as git writes it.
type Mode string

// The kinds of entries.
const (
	File       Mode = "100644"
	Executable Mode = "100755"
	Link       Mode = "120000"
	Folder     Mode = "040000"
	Submodule  Mode = "160000"
)

// emptyTree is known to every repository.
const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

// ModeOf returns the Mode with git's bits.
func ModeOf(bits uint32) Mode { return Mode(fmt.Sprintf("%06o", bits)) }

// Bits undoes ModeOf.
func (m Mode) Bits() uint32 {
	bits, _ := strconv.ParseUint(string(m), 8, 32)
	return uint32(bits)
}

// An Entry is a file, link or submodule. The zero value is none.
type Entry struct {
	Mode Mode
	ID   string
	Size int64
}

// Same compares all but the sizes, which an index does not give.
func (e Entry) Same(other Entry) bool { return e.Mode == other.Mode && e.ID == other.ID }

// Files are the entries of a tree and its folders, by path.
type Files map[string]Entry

// Set deletes a path for the zero Entry.
func (f Files) Set(path string, entry Entry) {
	if f[path] = entry; entry.Mode == "" {
		delete(f, path)
	}
}

// Differences returns, in order, the paths at which two sets of files differ.
func (f Files) Differences(other Files) (paths []string) {
	for path, entry := range f {
		if !entry.Same(other[path]) {
			paths = append(paths, path)
		}
	}
	for path := range other {
		if _, known := f[path]; !known {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// Trees calls Tree for each commit.
func (r Repo) Trees(ctx context.Context, commits ...string) (trees []Files, err error) {
	trees = make([]Files, len(commits))
	for i := 0; i < len(commits) && err == nil; i++ {
		trees[i], err = r.Tree(ctx, commits[i])
	}
	return trees, err
}

// Tree returns the files of a commit or tree; the commit "" has none. A few objects
// can describe billions of files, so it stops at the limits.
func (r Repo) Tree(ctx context.Context, commit string) (Files, error) {
	tree := Files{}
	if commit == "" {
		return tree, nil
	}
	spent := budget.New("the repository's tree", r.Limits)
	return tree, r.stream(ctx, command{args: []string{"ls-tree", "-r", "-t", "-l", "-z", commit}}, func(stdout io.Reader) error {
		for lines := bufio.NewReaderSize(stdout, 4<<10); ; {
			line, err := lines.ReadSlice(0)
			switch {
			case errors.Is(err, io.EOF):
				return nil
			case errors.Is(err, bufio.ErrBufferFull):
				return fault.New(fault.LimitExceeded, "the repository has a path that is too long for a file")
			case err != nil:
				return err
			}
			head, path, _ := strings.Cut(string(line[:len(line)-1]), "\t")
			fields := strings.Fields(head)
			if len(fields) != 4 {
				return fault.New(fault.GitFailed, "git listed a tree as %.100q", head)
			}
			entry := Entry{Mode: Mode(fields[0]), ID: fields[2]}
			entry.Size, _ = strconv.ParseInt(fields[3], 10, 64) // Only a blob has a size.
			if err := spent.File(entry.Size); err != nil {
				return err
			}
			if entry.Mode != Folder {
				tree[path] = entry
			}
		}
	})
}

var quoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Edit stores base with the changes from one set of files to another, and returns the commit.
// The repository must have the new files' content.
func (r Repo) Edit(ctx context.Context, base string, from, to Files) (string, error) {
	const ref, message = "refs/reins/edit", "Import the workspace\n"
	var script bytes.Buffer
	fmt.Fprintf(&script, "commit %s\nmark :1\ncommitter %s <%s> now\ndata %d\n%s", ref, defaultName, defaultEmail, len(message), message)
	if base != "" {
		fmt.Fprintf(&script, "from %s\n", base)
	}
	// Deletions go first, since a folder may have become a file.
	paths := from.Differences(to)
	for _, path := range paths {
		if _, was := from[path]; was {
			fmt.Fprintf(&script, "D \"%s\"\n", quoter.Replace(path))
		}
	}
	for _, path := range paths {
		if entry, is := to[path]; is {
			fmt.Fprintf(&script, "M %s %s \"%s\"\n", entry.Mode, entry.ID, quoter.Replace(path))
		}
	}
	script.WriteString("\nget-mark :1\ndone\n")
	return r.output(ctx, command{
		args:   []string{"fast-import", "--quiet", "--force", "--done", "--date-format=now"},
		config: []string{"fastimport.unpackLimit=0"},
		stdin:  &script,
	})
}

// Patch returns the difference between two commits. Past limit bytes, it leaves
// out whole files and says so.
func (r Repo) Patch(ctx context.Context, base, commit string, limit int) (patch []byte, truncated bool, err error) {
	patch, truncated, err = r.objects().Patch(ctx, cmp.Or(base, emptyTree), commit, false, limit)
	if errors.Is(err, objects.ErrDamaged) {
		err = fault.New(fault.GitFailed, "the files cannot be compared with the base: %v", err)
	}
	return patch, truncated, err
}
