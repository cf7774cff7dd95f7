package objects

import (
	"context"
	"fmt"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
)

// TreeOf returns the tree of a commit in another repository's folder of objects. Git runs
// with the store's own config, and so heeds nothing else of that repository.
func (s *Store) TreeOf(ctx context.Context, folder string, commit ID) (ID, error) {
	dir, err := nofollow.OpenDir(folder)
	if err != nil {
		return ID{}, err
	}
	dir.Close()
	cmd := s.repository().git(ctx, "rev-parse", "--verify", commit.String()+"^{tree}")
	cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+folder)
	out, _ := cmd.Output()
	if id, ok := ParseID(strings.TrimSpace(string(out))); ok {
		return id, nil
	}
	return ID{}, ErrDamaged
}

// LFSPointer returns the text that Git LFS commits in place of a file with this SHA-256 sum and size.
func LFSPointer(sum []byte, size int64) string {
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n", sum, size)
}
