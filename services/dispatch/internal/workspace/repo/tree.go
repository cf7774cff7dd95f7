package repo

import (
	"bufio"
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

// An Editor records how a new tree differs from its base.
type Editor struct{ out *bufio.Writer }

var quoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Put adds or replaces a file or link, whose content has to be of the entry's size.
func (e Editor) Put(path string, entry Entry, content func(io.Writer) error) error {
	fmt.Fprintf(e.out, "M %s inline \"%s\"\ndata %d\n", entry.Mode, quoter.Replace(path), entry.Size)
	return content(e.out)
}

// Set is Put for a submodule, or for content that the repository has.
func (e Editor) Set(path string, entry Entry) {
	fmt.Fprintf(e.out, "M %s %s \"%s\"\n", entry.Mode, entry.ID, quoter.Replace(path))
}

// Turn makes the changes from one set of files to another, whose content the repository has.
func (e Editor) Turn(from, to Files) {
	paths := from.Differences(to)
	for _, path := range paths {
		e.Delete(path)
	}
	for _, path := range paths {
		if entry, ok := to[path]; ok {
			e.Set(path, entry)
		}
	}
}

// Delete removes whatever is at path.
func (e Editor) Delete(path string) { fmt.Fprintf(e.out, "D \"%s\"\n", quoter.Replace(path)) }

// Edit stores base with the changes that edit makes, and returns the commit.
func (r Repo) Edit(ctx context.Context, base string, edit func(Editor) error) (string, error) {
	const ref = "refs/reins/edit"
	reader, writer := io.Pipe()
	edited := make(chan error, 1)
	go func() {
		out := bufio.NewWriterSize(writer, 64<<10)
		const message = "Import the workspace\n"
		fmt.Fprintf(out, "commit %s\nmark :1\ncommitter %s <%s> now\ndata %d\n%s", ref, defaultName, defaultEmail, len(message), message)
		if base != "" {
			fmt.Fprintf(out, "from %s\n", base)
		}
		err := edit(Editor{out})
		if err == nil {
			fmt.Fprint(out, "\nget-mark :1\ndone\n")
			err = out.Flush()
		}
		writer.Close()
		edited <- err
	}()
	commit, err := r.output(ctx, command{
		args:   []string{"fast-import", "--quiet", "--force", "--done", "--date-format=now"},
		config: []string{"core.bigFileThreshold=16m", "fastimport.unpackLimit=0"},
		stdin:  reader,
	})
	reader.Close()
	if cause := <-edited; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return "", cause
	}
	return commit, err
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
