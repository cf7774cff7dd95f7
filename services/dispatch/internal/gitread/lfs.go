package gitread

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/internal/clip"
)

// untouchedLFS returns the files of Git LFS, at or below a path, that git would take to be
// changed and that are not. With its filters off, git compares a file whose times have
// changed with the pointer that stands for it, so here the pointer is worked out instead.
// base is the commit that the files are compared with, or empty for the index.
func (r repository) untouchedLFS(ctx context.Context, below string, base []string, hides func(name string) bool) (map[string]bool, error) {
	if !usesLFS(r.top) {
		return nil, nil
	}
	command, suspects := "diff-files", clip.Buffer{Limit: maxIndexBytes}
	if len(base) > 0 {
		command = "diff-index"
	}
	words := slices.Concat([]string{command, "--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules"}, base, []string{"--", ":(attr:filter=lfs,literal,top)" + below})
	if err := r.read(ctx, &suspects, words); err != nil {
		return nil, err
	}
	same := map[string]bool{}
	for fields := strings.Split(string(suspects.Data), "\x00"); len(fields) > 2; fields = fields[2:] {
		// ":OLDMODE NEWMODE OLDID NEWID STATUS", and then the name.
		entry, name := strings.Fields(strings.TrimPrefix(fields[0], ":")), fields[1]
		if len(entry) == 5 && entry[0] == entry[1] && entry[4] == "M" && filepath.IsLocal(name) && !hides(name) && hasPointer(ctx, filepath.Join(r.top, name), entry[2]) {
			same[name] = true
		}
	}
	return same, context.Cause(ctx)
}

// usesLFS looks for the folder in which LFS keeps its objects, which linked worktrees share.
func usesLFS(top string) bool {
	_, err := os.Lstat(filepath.Join(tree.CommonDir(tree.GitDir(top)), "lfs"))
	return err == nil
}

// hasPointer reports whether id is that of the blob which LFS would make of a file.
func hasPointer(ctx context.Context, path, id string) bool {
	file, err := nofollow.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	content := sha256.New()
	size, err := io.Copy(content, file)
	pointer, blob := objects.LFSPointer(content.Sum(nil), size), sha1.New()
	if len(id) == 2*sha256.Size {
		blob = sha256.New()
	}
	fmt.Fprintf(blob, "blob %d\x00%s", len(pointer), pointer)
	return err == nil && hex.EncodeToString(blob.Sum(nil)) == id
}
