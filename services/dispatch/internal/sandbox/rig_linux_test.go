package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/config"
)

// rig is a pool with a home folder, a data folder and a workspace of its own.
type rig struct {
	t          testing.TB
	tier       config.Tier
	root, home string
	workspace  string
	cfg        *config.Config
	env        environ
	pool       *Pool
	spec       Spec
}

// eachTier runs a test on both tiers.
func eachTier(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Parallel()
	for _, tier := range []config.Tier{config.TierNamespaces, config.TierLandlock} {
		t.Run(string(tier), func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, tier))
		})
	}
}

func namespacesRig(t *testing.T) *rig {
	t.Parallel()
	return newRig(t, config.TierNamespaces)
}

var missingTiers = sync.OnceValue(func() map[config.Tier]error {
	h := newHost(nil)
	missing := map[config.Tier]error{config.TierNamespaces: h.probeNamespaces()}
	if h.landlock() < abiTruncate {
		missing[config.TierLandlock] = fmt.Errorf("Landlock is at version %d", h.landlock())
	}
	return missing
})

func newRig(t testing.TB, tier config.Tier) *rig {
	if err := missingTiers()[tier]; err != nil {
		testkit.Missing(t, fmt.Sprintf("the %s tier: %v", tier, err))
	}
	root := resolve(t.TempDir())
	r := &rig{t: t, tier: tier, root: root, home: filepath.Join(root, "home"), workspace: filepath.Join(root, "home", "project")}
	r.mkdir(r.workspace)
	r.env = environ{"HOME=" + r.home, "PATH=" + os.Getenv("PATH")}
	r.spec = Spec{Tenant: config.LocalTenant, Session: "one", Workspace: r.workspace, Read: []string{r.workspace}, Write: []string{r.workspace}}
	r.configure("", root)
	return r
}

// configure gives the rig a new pool, with its config file and data folder in dir.
func (r *rig) configure(text, dir string) {
	r.t.Helper()
	if r.tier != "" {
		text += fmt.Sprintf("\n[sandbox]\ntier = %q\npass_env = ['PASSED', 'MODEL_KEY']\n", r.tier)
	}
	cfg, err := config.Parse(text, config.Options{Path: filepath.Join(dir, "reins.toml"), DataDir: filepath.Join(dir, "data"), Getenv: r.env.get})
	if err != nil {
		r.t.Fatal(err)
	}
	r.cfg, r.pool = cfg, newPool(config.Static(cfg), r.env)
	r.t.Cleanup(r.pool.Close)
}

// end ends the sandbox with the rig's spec, and returns when its processes are gone.
func (r *rig) end() { r.pool.drop(r.spec.Session, func(s *slot) bool { return s.spec.Equal(r.spec) }) }

// endSession ends all of the session's sandboxes, and leaves its files.
func (r *rig) endSession() { r.pool.drop(r.spec.Session, func(*slot) bool { return true }) }

func (r *rig) path(name string) string { return relativeTo(r.workspace, name) }

func (r *rig) mkdir(name string) {
	r.t.Helper()
	if err := os.MkdirAll(r.path(name), 0o755); err != nil {
		r.t.Fatal(err)
	}
}

// write replaces a file the way editors do, and returns its path.
func (r *rig) write(name, content string) string {
	r.t.Helper()
	path := r.path(name)
	r.mkdir(filepath.Dir(path))
	if err := os.WriteFile(path+".new", []byte(content), 0o755); err != nil {
		r.t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		r.t.Fatal(err)
	}
	return path
}

func (r *rig) read(name string) string { return readSmall(r.path(name)) }

// git runs the host's git in the workspace.
func (r *rig) git(args ...string) string {
	r.t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Host", "-c", "user.email=host@localhost", "-c", "protocol.file.allow=always"}, args...)...)
	cmd.Dir, cmd.Env = r.workspace, append(r.env.pick("HOME", "PATH"), "GIT_CONFIG_NOSYSTEM=1")
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func bash(script string) Command { return Command{Args: []string{Shell(), "-c", script}} }

func (r *rig) run(script string) (string, Exit) {
	r.t.Helper()
	var out bytes.Buffer
	cmd := bash(script)
	cmd.Stdout, cmd.Stderr = &out, &out
	exit, err := r.pool.Run(r.t.Context(), r.spec, cmd)
	if err != nil {
		r.t.Fatalf("%s: %v", script, err)
	}
	return strings.TrimSpace(out.String()), exit
}

func (r *rig) mustRun(script string) string {
	r.t.Helper()
	out, exit := r.run(script)
	if exit != (Exit{Survivors: exit.Survivors}) {
		r.t.Fatalf("%s: %+v\n%s", script, exit, out)
	}
	return out
}

func (r *rig) expect(script, want string) {
	r.t.Helper()
	if out := r.mustRun(script); out != want {
		r.t.Errorf("%s printed %q, want %q", script, out, want)
	}
}

func (r *rig) mustFail(scripts ...string) {
	r.t.Helper()
	for _, script := range scripts {
		if out, exit := r.run(script); exit.Code == 0 {
			r.t.Errorf("%s succeeded: %s", script, out)
		}
	}
}

// stops shows that each script fails in the sandbox, and then that it works without one.
func (r *rig) stops(scripts ...string) {
	r.t.Helper()
	r.mustFail(scripts...)
	open := *r
	open.spec.Unconfined = true
	for _, script := range scripts {
		open.mustRun(script)
	}
}

func (r *rig) refuses(words ...string) {
	r.t.Helper()
	_, err := r.pool.Run(r.t.Context(), r.spec, bash("true"))
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			r.t.Errorf("got %v, want a refusal with %q", err, word)
		}
	}
}

func (r *rig) start(script string) *Process {
	r.t.Helper()
	process, err := r.pool.Start(r.spec, bash(script))
	if err != nil {
		r.t.Fatal(err)
	}
	return process
}

func (r *rig) await(file string) {
	r.t.Helper()
	testkit.Eventually(r.t, file+" exists", func() bool { return exists(r.path(file)) })
}
