package pathrule

import (
	"path"
	"slices"

	"github.com/reins/reins/services/internal/pathname"
)

// Credentials lists the secrets in a home folder that roots would show without naming them. A
// human opens one by granting that very path, or one beneath it.
func Credentials(home string, roots []string) (secrets Private) {
	if !path.IsAbs(home) {
		return nil
	}
	for _, name := range []string{
		".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".git-credentials", ".npmrc", ".yarnrc.yml", ".pypirc", ".pgpass",
		".vault-token", ".password-store", ".bash_history", ".zsh_history", ".mozilla", ".terraform.d",
		".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties", ".cargo/credentials", ".cargo/credentials.toml",
		".local/share/keyrings", ".local/share/uv/credentials", ".local/share/reins", ".config/gcloud", ".config/gh", ".config/pip",
		".config/uv", ".config/pnpm", ".config/git/credentials", ".config/google-chrome", ".config/chromium", ".config/reins",
	} {
		secret := path.Join(home, name)
		if pathname.WithinAny(secret, roots) && !slices.ContainsFunc(roots, func(root string) bool { return pathname.Within(root, secret) }) {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}
