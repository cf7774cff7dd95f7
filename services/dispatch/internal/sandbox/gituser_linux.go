package sandbox

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// gitSettings is the part of the user's global git config that makes a commit in the sandbox
// the same as one outside it. Credentials, signing and aliases stay behind.
type gitSettings struct {
	text        string
	files       []string
	conditional bool // it depends on the repository
}

// defaultGitConfig lets a commit succeed where nobody has set a name. Git's check of a folder's
// owner guards against running its hooks, which the sandbox contains anyway. A worktree that the
// sandbox does not show is not gone.
const defaultGitConfig = "[user]\n\tname = Reins\n\temail = reins@localhost\n[safe]\n\tdirectory = *\n[gc]\n\tworktreePruneExpire = never\n"

func (l *layout) addGitConfig(h *host) {
	l.gitConfig = defaultGitConfig
	if !l.spec.local() {
		return
	}
	settings := h.git()
	if settings.conditional {
		settings = readGitSettings(h.env, l.tools.LookPath("git"), l.spec.Workspace)
	}
	l.gitConfig += settings.text
	for _, file := range settings.files {
		l.support = append(l.support, expose(file)...)
	}
	l.env = l.env.with(h.env.pick("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")...)
}

// readGitSettings asks git, which reads only the user's own files for this and runs nothing.
func readGitSettings(env environ, git, dir string) gitSettings {
	const wanted = `^(user\.(name|email)|core\.(autocrlf|eol|excludesfile|attributesfile)|init\.defaultbranch|filter\.lfs\..*|includeif\..*)$`
	var settings gitSettings
	home := env.get("HOME")
	xdg := filepath.Join(env.dir("XDG_CONFIG_HOME", ".config"), "git")
	listing := ""
	if ignore := env.defaultExcludesFile(); exists(ignore) {
		listing = "core.excludesfile\n" + ignore + "\x00"
	}
	if git != "" && slices.ContainsFunc(
		[]string{env.get("GIT_CONFIG_GLOBAL"), filepath.Join(home, ".gitconfig"), filepath.Join(xdg, "config")}, exists) {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		cmd := exec.CommandContext(ctx, git, "config", "--global", "--includes", "--null", "--get-regexp", wanted)
		cmd.Dir, cmd.Env = dir, env.pick("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
		out, _ := cmd.Output() // it fails when nothing is set
		listing += string(out)
	}

	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for entry := range strings.SplitSeq(listing, "\x00") {
		name, value, ok := strings.Cut(entry, "\n")
		if !ok {
			continue
		} else if strings.HasPrefix(name, "includeif.") {
			settings.conditional = true
			continue
		}
		if strings.HasSuffix(name, "file") {
			if rest, ok := strings.CutPrefix(value, "~/"); ok {
				value = filepath.Join(home, rest)
			}
			settings.files = append(settings.files, value)
		}
		dot := strings.LastIndexByte(name, '.')
		settings.text += fmt.Sprintf("[%s]\n\t%s = \"%s\"\n", name[:dot], name[dot+1:], quote.Replace(value))
	}
	return settings
}
