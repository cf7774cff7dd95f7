package pathrule

import "strings"

// Tmp is where a sandbox shows the session's own folder in place of the host's. An entry of the
// host's is shown in it only if it holds the workspace or a path that was granted.
const Tmp = "/tmp"

// TmpEntry returns the entry of [Tmp] that is or holds a path, or "" for a path elsewhere.
func TmpEntry(path string) string {
	rest, inside := strings.CutPrefix(path, Tmp+"/")
	if !inside {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return Tmp + "/" + name
}
