package sandbox

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// ExcludesFile returns the ignore file that the local user's git reads in a folder, besides
// those of the repository. It asks git, which only reads its config for this and runs nothing.
func ExcludesFile(ctx context.Context, dir string) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	env := environ(os.Environ())
	// A repository that git cannot open must not hide the user's own setting.
	for _, from := range []string{dir, "/"} {
		cmd := exec.CommandContext(ctx, "git", "config", "--null", "--path", "--get", "core.excludesFile")
		cmd.Dir, cmd.Env = from, env.pick("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM").with("LC_ALL=C")
		if out, err := cmd.Output(); err == nil {
			return strings.TrimSuffix(string(out), "\x00")
		}
	}
	return env.defaultExcludesFile()
}

func (e environ) defaultExcludesFile() string {
	return filepath.Join(e.dir("XDG_CONFIG_HOME", ".config"), "git", "ignore")
}
