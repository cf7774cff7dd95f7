package view

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/pathrule"
)

// Tmp is a session's folder for temporary files. The zero value is none.
type Tmp struct {
	// Inside is the name by which sandboxed commands know it.
	Inside string
	// Host is where it really is, in the data folder.
	Host string
}

// Name returns the name by which commands know a path of the host.
func (t Tmp) Name(path string) string { return rebase(path, t.Host, t.Inside) }

func (t Tmp) onHost(name string) string { return rebase(name, t.Inside, t.Host) }

func rebase(path, from, to string) string {
	if !pathname.Within(path, from) {
		return path
	}
	return to + strings.TrimPrefix(path, from)
}

// holds reports whether a name lies in the folder, and not in a workspace that is shown there.
func (t Tmp) holds(name, workspace string) bool {
	return pathname.Within(name, t.Inside) &&
		(t.Inside != pathrule.Tmp || workspace != t.Inside && !pathname.Within(name, pathrule.TmpEntry(workspace)))
}

// MayHold reports whether a path may mean a file of the session, which the profile then decides. For
// the local user, an entry of /tmp that only the host has means the host's.
func (t Tmp) MayHold(p Path, workspace string, local bool) bool {
	entry := pathrule.TmpEntry(p.meant())
	return t.holds(p.meant(), workspace) && (!local || t.Inside != pathrule.Tmp || !exists(entry) || exists(t.onHost(entry)))
}

// Holds reports whether such a path does so under a profile: it does unless there is no sandbox, or
// the host's file was granted.
func (t Tmp) Holds(p Path, profile *internalv1.Profile) bool {
	granted := func(root string) bool {
		return pathrule.TmpEntry(root) != "" && pathname.Within(p.meant(), root) && (exists(root) || !exists(t.onHost(p.meant())))
	}
	return t.Inside != pathrule.Tmp ||
		!profile.GetUnsandboxed() && !slices.ContainsFunc(slices.Concat(profile.GetReadPaths(), profile.GetWritePaths()), granted)
}

// Locate resolves such a path as a command would. Policy has not judged where a link out of the
// folder leads, so that is an error.
func (t Tmp) Locate(p Path, workspace string) (Path, error) {
	resolve := func(name string) string {
		return nofollow.ResolveWith(name, func(name string) (string, error) {
			if !t.holds(name, workspace) {
				return "", os.ErrNotExist
			}
			return os.Readlink(t.onHost(name))
		})
	}
	entry := filepath.Join(resolve(filepath.Dir(p.meant())), filepath.Base(p.meant()))
	resolved := entry
	if !p.unfollowed {
		resolved = resolve(entry)
	}
	if !t.holds(resolved, workspace) || !t.holds(entry, workspace) {
		return Path{}, fmt.Errorf("%s leads through a link to %s; name that path itself", p.Shown, resolved)
	}
	return Path{Real: t.onHost(resolved), Entry: t.onHost(entry), Shown: p.Shown, typed: t.onHost(p.meant())}, os.MkdirAll(t.Host, 0o700)
}

// In returns the view of the session's folder, in which rules apply to the names beneath /tmp.
func (v *View) In(t Tmp) *View {
	in := *v
	in.tmp = t.Host
	return &in
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
