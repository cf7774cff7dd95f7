package sandbox

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
)

// Secrets lists, with links resolved, what a sandbox with this profile hides besides the
// profile's own patterns. A folder that holds the workspace may be among them, and does not hide it.
func Secrets(cfg *config.Config, profile *internalv1.Profile) []string {
	paths := slices.Clone(cfg.PrivatePaths())
	if !profile.GetUnsandboxed() {
		paths = append(paths, homeSecrets(os.Getenv("HOME"), slices.Concat(profile.GetReadPaths(), profile.GetWritePaths()))...)
	}
	for i, path := range paths {
		paths[i] = resolve(path)
	}
	return paths
}

// GitControls lists, with links resolved, the workspace's git folders and whatever else decides
// which config and hooks the host's git uses there, whether it exists or not.
func GitControls(workspace string) []string {
	own, common := gitDirs(workspace)
	paths := []string{filepath.Join(workspace, ".git")}
	if exists(filepath.Join(common, "objects")) && !pathname.Within(workspace, common) {
		paths = append(paths, own, common)
	}
	survey := gitSurvey{
		reaches: func(path string) bool { return pathname.Within(path, workspace) || pathname.Within(path, common) },
		observe: func(string, bool) {},
	}
	survey.workspace(workspace, os.Environ())
	for _, c := range survey.controls {
		if path := resolve(c.path); filepath.IsAbs(path) && !pathname.WithinAny(path, paths) {
			paths = append(paths, path)
		}
	}
	return paths
}

// homeSecrets lists the secrets in a home folder that roots would show without naming them.
func homeSecrets(home string, roots []string) (secrets []string) {
	if !filepath.IsAbs(home) {
		return nil
	}
	home = resolve(home)
	for _, name := range []string{
		".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass",
		".vault-token", ".password-store", ".bash_history", ".zsh_history", ".mozilla", ".terraform.d", ".m2/settings.xml",
		".cargo/credentials", ".cargo/credentials.toml", ".local/share/keyrings", ".config/gcloud", ".config/gh",
		".config/git/credentials", ".config/google-chrome", ".config/chromium", ".config/reins", ".local/share/reins",
	} {
		secret := filepath.Join(home, name)
		if pathname.WithinAny(secret, roots) && !slices.ContainsFunc(roots, func(root string) bool { return pathname.Within(root, secret) }) {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}
