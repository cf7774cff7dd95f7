package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/reins/reins/services/internal/config"
)

func TestEachOfTheUsersCachesIsReadAndNeverWritten(t *testing.T) {
	r := namespacesRig(t)
	for name, inside := range map[string]string{
		".m2/repository": "", ".gradle/caches/modules-2": "", ".gradle/wrapper": "", ".npm/_cacache": "", ".cache/yarn": "", ".cache/pip": "",
		".local/share/pnpm/store": "$pnpm_config_store_dir", ".cache/uv": "$UV_CACHE_DIR", ".cache/pre-commit": "$PRE_COMMIT_HOME",
		".yarn/berry/cache": "$YARN_GLOBAL_FOLDER/cache",
	} {
		if inside == "" {
			inside = "~/" + name
		}
		theirs := r.write("../"+name+"/a", "theirs")
		r.end()
		r.expect("cd "+inside+" && cat a && echo ours > a && touch new && cat a", "theirsours")
		if entries, _ := os.ReadDir(filepath.Dir(theirs)); r.read(theirs) != "theirs" || len(entries) != 1 {
			t.Errorf("%s was written", name)
		}

		other := *r
		other.spec.Session, other.spec.Write = name, nil
		other.expect("cd "+inside+" && touch lock && ls | xargs && cat a", "a lock\ntheirs")
		other.spec.Tenant = "other"
		other.mustFail("cat "+theirs, "cat ~/"+name+"/a")
	}
}

func TestADownloadOverTheUsersCacheOutlivesAChangeOfPermissions(t *testing.T) {
	r := namespacesRig(t)
	r.write("../.m2/repository/theirs", "")
	online, readOnly := *r, *r
	online.spec.Hosts, readOnly.spec.Write = []string{"example.com"}, nil
	const in = "cd ~/.m2/repository; "
	for _, version := range []string{"1", "2"} {
		r.mustFail(in + "grep " + version + " new")
		readOnly.mustFail(in + "grep " + version + " new")
		online.mustRun(in + "echo " + version + " > new")
		r.expect(in+"cat theirs new", version)
		readOnly.expect(in+"cat theirs new", version)
	}
	r.endSession()
	r.expect(in+"cat new", "2")
}

func TestTheWeakerTierFeedsTheTenantsCacheFromTheUsers(t *testing.T) {
	t.Parallel()
	r := newRig(t, config.TierLandlock)
	r.write("service/pom.xml", "")
	jar := r.write("../.m2/repository/g/a.jar", "theirs")
	r.write("../.m2/repository/own/1/a.jar", "")
	r.write("../.m2/repository/own/maven-metadata-local.xml", "")
	r.expect("echo again > ~/.m2/repository/own/1/a.jar && cat ~/.m2/repository/g/a.jar && touch ~/.m2/repository/g/new", "theirs")
	r.stops("echo >> " + jar)
}

func TestACacheInAToolchainsFolderIsKeptFromOtherTenants(t *testing.T) {
	r := namespacesRig(t)
	read := "cat " + r.write("../.local/share/pnpm/store/a", "")
	r.write("../.local/share/pnpm/pnpm", "#!/bin/sh\n")
	r.env = r.env.with("PATH=" + r.path("../.local/share/pnpm") + ":" + r.env.get("PATH"))
	r.configure("[tenants.a]", r.root)
	r.mustRun(read)
	r.spec.Tenant = "a"
	r.mustRun("pnpm")
	r.mustFail(read)
}

func TestACacheThatLeadsToSecretsIsNotShown(t *testing.T) {
	r := namespacesRig(t)
	r.write("../.ssh/key", "")
	r.write("../.cache/pip/private/a", "")
	r.mkdir("../.m2")
	if err := os.Symlink("../.ssh", r.path("../.m2/repository")); err != nil {
		t.Fatal(err)
	}
	r.stops("cat ~/.m2/repository/key")
	r.mustRun("cat ~/.cache/pip/private/a")
	r.spec.Session, r.spec.Hidden = "two", []string{r.path("../.cache/pip/private")}
	r.stops("cat ~/.cache/pip/private/a")
}

func TestNoRegistryCredentialGetsIn(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		files := r.write("../.npmrc", "registry=https://npm.example.com/\n//npm.example.com/:_authToken=dummy-secret\n") + " " +
			r.write("../.m2/settings.xml", "<settings><servers><server><password>dummy-secret</password></server></servers></settings>") + " " +
			r.write("../.gradle/gradle.properties", "password=dummy-secret") + " " +
			r.write("../.cargo/config.toml", "[registry]\ntoken = 'dummy-secret'\n") + " " +
			r.write("../maven/conf/settings.xml", "<settings><!-- dummy-secret --></settings>")
		for _, name := range []string{".npm/_cacache/a", ".m2/repository/a", ".gradle/wrapper/a", ".cargo/registry/a", "maven/bin/mvn", "maven/lib/a"} {
			r.write("../"+name, "")
		}
		r.env = r.env.with("PIP_INDEX_URL=https://u:dummy-secret@pip.example.com", "PATH="+r.path("../maven/bin")+":"+r.env.get("PATH"))
		r.configure("", r.root)
		r.expect("cat ~/.npmrc "+r.path("../maven/lib/a")+"; echo $PIP_INDEX_URL", "registry=https://npm.example.com/\nhttps://pip.example.com")
		r.stops("env | grep dummy-secret", "grep -Rs dummy-secret ~ "+files+" | grep .")
	})
}

func TestAVirtualEnvironmentShowsItsInterpreterAndNothingElse(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		link := func(target, name string) {
			if r.mkdir(filepath.Dir(name)); os.Symlink(r.path(target), r.path(name)) != nil {
				t.Fatal("cannot link", name)
			}
		}
		r.write("../pythons/3.1.2/bin/python3", "#!/bin/sh\ncat "+r.path("../pythons/3.1/lib/python3.1/os.py")+"\n")
		r.write("../pythons/3.1.2/lib/python3.1/os.py", "ran")
		link("../pythons/3.1.2", "../pythons/3.1")
		link("../pythons/3.1/bin/python3", "../links/python3")
		link("../links/python3", "api/.venv/bin/python")
		r.write("api/.venv/pyvenv.cfg", "home = "+r.path("../pythons/3.1/bin")+"\n")

		// A command could write these two.
		secret := r.write("../other/lib/secret", "")
		r.write("one/pyvenv.cfg", "home = "+r.path("../other/bin")+"\n")
		r.write("two/pyvenv.cfg", "home = "+r.path("../forged/bin")+"\n")
		r.write("../forged/lib/python3/os.py", "")
		link("../other/lib", "../forged/include")

		r.expect("api/.venv/bin/python", "ran")
		r.stops("cat "+secret, "cat "+r.write("../pythons/3.1.2/notes", ""))
		r.spec.Tenant = "other"
		r.mustFail("api/.venv/bin/python")
	})
}
