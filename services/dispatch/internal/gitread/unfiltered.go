package gitread

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/clip"
)

// unfilteredNote names the files at or below a path that seem changed and have a filter, such as
// git-crypt's or nbstripout's. Only that program can tell whether they are, and it is not run.
func (r repository) unfilteredNote(ctx context.Context, below string, hides func(name string) bool) (string, error) {
	isOthers := func(setting string) bool { return !strings.HasPrefix(setting, "filter.lfs.") }
	if !slices.ContainsFunc(r.filters, isOthers) {
		return "", nil
	}
	words := []string{"diff-files", "--name-only", "-z", "--diff-filter=M", "--ignore-submodules", "--", ":(literal,top)" + below}
	for _, other := range []string{"!filter", "-filter", "filter=lfs"} {
		words = append(words, ":(exclude,top,attr:"+other+")")
	}
	listed := clip.Buffer{Limit: maxIndexBytes}
	if err := r.read(ctx, &listed, words); err != nil {
		return "", err
	}
	names := slices.DeleteFunc(strings.Split(string(listed.Data), "\x00"), func(name string) bool { return name == "" || hides(name) })
	if len(names) == 0 {
		return "", nil
	}
	const most = 5
	var more string
	if len(names) > most {
		names, more = names[:most], fmt.Sprintf(" and %d more", len(names)-most)
	}
	return fmt.Sprintf("\n[Git's filters are not run here, so a change shown in %.200q%s may be none. Run git as a command to be sure.]", names, more), nil
}
