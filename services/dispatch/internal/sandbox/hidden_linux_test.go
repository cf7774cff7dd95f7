package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
)

func (r *rig) hide(patterns ...string) {
	for _, pattern := range patterns {
		r.spec.Hidden = append(r.spec.Hidden, pathname.Quote(r.workspace)+"/"+pattern)
	}
}

func TestHiddenFilesCanBeNeitherReadNorWritten(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.hide("**/.env", "secrets/**", "conf/*.pem")
		for _, name := range []string{".env", "a/b/.env", "secrets/key", "conf/x.pem", "conf/x.txt", ".env.example"} {
			r.write(name, "content")
		}
		if r.tier == config.TierLandlock {
			r.refuses("cannot hide", ".env", "remove the prohibition")
			return
		}
		r.expect("cat conf/x.txt .env.example", "contentcontent")
		r.mustRun("mv a c && ! cat c/b/.env && mv c a")
		r.stops("cat .env", "cat a/b/.env", "cat secrets/key", "cat conf/x.pem", "ln -sf .env l && cat l", "ln .env hard",
			"echo x >> .env", "chmod 600 .env", "touch secrets/new", "mv conf elsewhere", "rm a/b/.env", "mv .env moved")
	})
}

func TestAFileThatAppearsLaterIsHiddenToo(t *testing.T) {
	r := namespacesRig(t)
	r.hide("**/.env", "later/plain.txt")
	job := r.start("sleep 300")
	r.write(".env", "first")
	r.mustFail("cat .env")

	r.write(".env", "replaced")
	r.write("new/deep/.env", "new")
	r.write("later/plain.txt", "plain")
	r.write("../outside/in/.env", "moved in")
	if err := os.Rename(r.path("../outside"), r.path("moved")); err != nil {
		t.Fatal(err)
	}
	r.stops("cat .env", "cat new/deep/.env", "cat later/plain.txt", "cat moved/in/.env")
	r.write("moved/in/sub/.env", "after the move")
	r.stops("cat moved/in/sub/.env")
	select {
	case <-job.done:
		t.Error("the job did not outlive the new shields")
	default:
	}
}

func TestAHiddenPathCannotBeCreated(t *testing.T) {
	r := namespacesRig(t)
	r.hide("**/.env", "plain")
	r.mustRun("mkdir a b c d e f && echo x > source && touch /tmp/.env && cp source a/.envrc")
	r.stops("echo x > a/.env", "cd b && mkdir .env/", "cp source c/x && mv c/x c/.env", "ln -s ../source d/.env",
		"ln -sf e/.env link && echo x > link", `ln -sfn $PWD/f ${TMPDIR:-..}/l && touch ${TMPDIR:-..}/l/.env`, "touch plain")
}

func TestTheTargetOfAHiddenLinkIsHidden(t *testing.T) {
	r := namespacesRig(t)
	r.hide("**/.env")
	if err := os.Symlink(r.write("real/settings", "content"), r.path(".env")); err != nil {
		t.Fatal(err)
	}
	r.stops("cat .env", "cat real/settings", "rm .env")
}

func TestAPatternWithNoBoundShrinksTheHostToTheWorkspace(t *testing.T) {
	r := namespacesRig(t)
	r.spec.Read, r.spec.Write, r.spec.Hidden = []string{"/"}, []string{"/"}, []string{"/**/.env"}
	r.mustRun("touch f")
	r.stops("cat "+r.write(".env", "x"), "cat "+r.write(filepath.Join(r.home, "other", ".env"), "x"))
}

func TestASearchNeverSkipsAFolderThatHoldsAMatch(t *testing.T) {
	t.Parallel()
	path := func(parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 4), func(p []string) string { return "/" + strings.Join(p, "/") })
	}
	rapid.Check(t, func(t *rapid.T) {
		s := search{dir: "/", pattern: path("a", "b", "*", "**", "{a,b/a}", "[ab]", "a*").Draw(t, "pattern")}
		file := path("a", "b", "ab").Draw(t, "file")
		want := doublestar.MatchUnvalidated(s.pattern, file)
		if hidden, _ := match([]search{s}, file); hidden != want {
			t.Fatalf("match says %v", hidden)
		}
		for dir := file; want && dir != "/"; dir = filepath.Dir(dir) {
			if !s.reaches(dir) {
				t.Fatalf("%s is skipped", dir)
			}
		}
	})
}
