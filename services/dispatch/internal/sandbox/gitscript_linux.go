package sandbox

import (
	_ "embed"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
)

const scriptsInside = "/sandbox/bin"

//go:embed git.sh
var gitScript string

// addGitScript puts git.sh before git on the PATH, and returns its mount.
func (l *layout) addGitScript() []guest.Mount {
	git := l.tools.LookPath("git")
	if git == "" || l.spec.WholeHistory {
		return nil
	}
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	script := strings.NewReplacer("@GIT@", quote(git), "@BLANK_FILE@", guest.BlankFile, "@BLANK_DIR@", guest.BlankDir,
		"@UNFROZEN@", unfrozenCommonDir, "@CLOSED@", quote(closedHistory("this repository", "holds, or may hold, a prohibited path"))).Replace(gitScript)
	l.env = l.env.with("PATH=" + scriptsInside + ":" + l.env.get("PATH"))
	return []guest.Mount{{Op: guest.OpFile, Path: scriptsInside + "/git", Source: script}}
}
