package sandbox

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/internal/pathname"
)

// goBuildCache returns a layer over the user's Go build cache, which spares a first build the
// standard library and every dependency.
func (l *layout) goBuildCache() layer {
	lower := resolve(l.hostGoCache)
	if !l.shareCaches || !filepath.IsAbs(lower) || !ownedByUser(lower) || !l.buildsGo() {
		return layer{}
	}
	return lockLayer(filepath.Join(l.layers, "go-build"), lower, cachesInside+"/.cache/go-build")
}

// buildsGo reports a Go project that commands may read whole. The cache holds what was compiled
// from it, which would tell on the parts that they may not.
func (l *layout) buildsGo() bool {
	workspace := l.spec.Workspace
	return pathname.WithinAny(workspace, l.read) && (exists(filepath.Join(workspace, "go.mod")) || exists(filepath.Join(workspace, "go.work")))
}

// ownedByUser matters because an overlay cannot copy up a folder whose owner the sandbox does not know.
func ownedByUser(path string) bool {
	var st unix.Stat_t
	return unix.Stat(path, &st) == nil && int(st.Uid) == os.Geteuid() && int(st.Gid) == os.Getegid()
}
