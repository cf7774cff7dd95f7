package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/config"
)

func TestCommandsWriteTheWorkspaceAndNothingElse(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.expect(`mkdir -p a b && echo hi > a/f && mv a/f b/f && ln b/f a/g && cat a/g`, "hi")
		if r.read("b/f") != "hi\n" {
			t.Error("the host does not see the write")
		}
		outside := r.write(filepath.Join(r.home, "notes.txt"), "mine")
		r.run("echo x > ../new.txt; echo x > " + outside + "; ln -s " + outside + " link; echo x > link; rm " + outside)
		if r.read(outside) != "mine" || exists(r.path("../new.txt")) {
			t.Error("a command wrote outside the workspace")
		}
		r.stops("touch ../new.txt", "echo x > link")
	})
}

func TestCommandsDoNotSeeTheHomeFolderOrTheServersFiles(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.stops(
			"cat "+r.write(filepath.Join(r.home, ".ssh", "id"), "dummy"),
			"cat "+r.write(filepath.Join(r.root, "data", "local.key"), "dummy"),
			"cat "+r.write(filepath.Join(r.root, "reins.toml"), "dummy"),
		)
	})
}

func TestNoCommandSeesTheServersKeys(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.env = r.env.with("MODEL_KEY=dummy-key", "OPENAI_API_KEY=dummy-key", "OTHER=other", "PASSED=passed")
		r.configure("[backends.main]\napi = 'openai-chat'\nbase_url = 'http://127.0.0.1:1/v1'\nmodel = 'm'\napi_key_env = 'MODEL_KEY'", r.root)
		r.expect(`echo "$MODEL_KEY,$OPENAI_API_KEY,$OTHER,$PASSED"`, ",,,passed")
		r.spec.Unconfined = true
		r.expect(`echo "$MODEL_KEY,$OPENAI_API_KEY,$OTHER,$PASSED"`, ",,other,passed")
	})
}

func TestReadOnlyCommandsWriteOnlyScratchSpace(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.write("f", "kept")
		r.spec.Write = nil
		r.expect(`touch $TMPDIR/t && cat f > $TMPDIR/t && cat $TMPDIR/t`, "kept")
		r.stops("touch new", "mkdir d", "chmod 600 f", "touch -d 2001-01-01 f", "echo x >> f", "truncate -s 0 f", "mv f g")
	})
}

func TestRootsNarrowerThanTheWorkspaceHold(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.write("src/a", "a")
		r.write("docs/b", "b")
		r.spec.Read, r.spec.Write = []string{r.path("src")}, []string{r.path("src/out")}
		r.expect("cat src/a", "a")
		r.stops("cat docs/b", "touch top", "touch src/new")
		r.mkdir("src/out") // a root may appear after the sandbox has started
		if r.tier == config.TierLandlock {
			r.refuses("cannot let a command write only some paths")
			return
		}
		r.mustRun("touch src/out/new")
	})
}

func TestARootThatIsALinkGrantsNothing(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.write(filepath.Join(r.home, "other", "f"), "x")
		if err := os.Symlink(filepath.Join(r.home, "other"), r.path("out")); err != nil {
			t.Fatal(err)
		}
		r.spec.Write = []string{r.path("out")}
		r.stops("cat out/f", "touch out/new")
	})
}

func TestEverydayScratchWorkNeedsNoSetUp(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		file := r.mustRun(`f=$(mktemp) && echo kept > $f && echo $f`)
		r.expect("cat "+file, "kept")
		r.expect("wc -c <<EOF\n"+strings.Repeat("x", 100_000)+"\nEOF", "100001")
		r.expect(`echo gone > /dev/null; head -c 8 /dev/urandom | wc -c`, "8")
		r.expect(`cat <(echo substituted) > /dev/stdout`, "substituted")
		r.mustRun(`whoami || test $(id -u) = 65534`)
	})
}

func TestTenantsShareNothing(t *testing.T) {
	r := namespacesRig(t)
	r.configure("[tenants.a]\n[tenants.b]", r.root)
	as := func(tenant string) {
		dir := filepath.Join(r.cfg.DataDir, "workspaces", tenant, "w", "files")
		r.mkdir(dir)
		r.spec = Spec{Tenant: tenant, Session: "s", Workspace: dir, Read: []string{dir}, Write: []string{dir}}
	}
	as("a")
	theirs := r.spec.Workspace
	r.mustRun(`echo a | tee f ~/f ~/.cache/f /tmp/f /dev/shm/f; (exec -a marked-sleep sleep 300) &`)
	const find = `grep -la 'marked-[s]leep' /proc/[0-9]*/cmdline`
	testkit.Eventually(r.t, "the tenant sees its own process", func() bool { _, exit := r.run(find); return exit.Code == 0 })
	as("b")
	r.mustFail("cat "+theirs+"/f", "cat ~/f", "cat ~/.cache/f", "cat /tmp/f", "cat /dev/shm/f", find)

	r.spec.Unconfined = true
	r.refuses("several tenants")
}

func TestAWorkspaceMayHoldTheDataFolderAndTheConfig(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.configure("", r.path("ops"))
		r.write("ops/data/local.key", "dummy")
		r.write("ops/reins.toml", "# dummy")
		if r.tier == config.TierLandlock {
			r.refuses("cannot hide", "outside the workspace")
			r.spec.Write = nil
			r.write("f", "x")
			r.mustRun("ls && cat f")
			r.stops("cat ops/data/local.key", "cat ops/reins.toml")
			return
		}
		r.mustRun("touch ops/beside && touch /tmp/f ~/f")
		r.mustFail("cat ops/reins.toml")
		r.write("ops/reins.toml", "# replaced")
		r.stops("cat ops/data/local.key", "cat ops/reins.toml", "echo x >> ops/reins.toml", "touch ops/data/new", "mv ops moved")
	})
}

func TestTheHomeFolderCanBeTheWorkspace(t *testing.T) {
	r := namespacesRig(t)
	r.spec.Workspace, r.spec.Read, r.spec.Write = r.home, []string{r.home}, []string{r.home}
	r.write(filepath.Join(r.home, ".ssh", "id"), "dummy")
	r.write(filepath.Join(r.home, ".gitconfig"), "")
	r.mustRun("touch new")
	r.stops("echo >> .gitconfig", "cat .ssh/id", "touch .ssh/authorized_keys")
}

func TestTheWholeHostStillExcludesThePrivatePaths(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		key := r.write(filepath.Join(r.root, "data", "local.key"), "dummy")
		outside := r.write(filepath.Join(r.home, "elsewhere", "f"), "x")
		r.spec.Read, r.spec.Write = []string{"/"}, []string{"/"}
		r.mustRun("touch inside && echo y >> " + outside)
		r.stops("cat " + key)
	})
}

func TestAWorkspaceThatIsMadeAgainIsFound(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.mustRun("true")
		if err := os.Rename(r.workspace, r.workspace+".old"); err != nil {
			t.Fatal(err)
		}
		r.refuses("is gone")
		r.write("f", "new")
		r.expect("cat f", "new")
	})
}

func TestAToolchainOrWorkspaceCanLieUnderVarTmp(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		dir, err := os.MkdirTemp("/var/tmp", "reins")
		if err != nil {
			t.Skip(err)
		}
		defer os.RemoveAll(dir)
		tool := r.write(filepath.Join(resolve(dir), "tool"), "#!/bin/sh\necho found\n")
		r.env = r.env.with("PATH=" + filepath.Dir(tool) + ":" + r.env.get("PATH"))
		r.configure("", r.root)
		r.expect("tool", "found")

		r.moveTo(resolve(dir))
		r.mustRun("touch f")
	})
}
