package dispatch_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/config"
)

func (d *desk) gitShows(args fields, want ...string) string {
	d.t.Helper()
	got := d.ok("read_git", args)
	for _, text := range want {
		if !strings.Contains(got, text) {
			d.t.Errorf("read_git %v lacks %q:\n%s", args, text, got)
		}
	}
	return got
}

func TestHistoryCanBeReadWhilePlanning(t *testing.T) {
	t.Parallel()
	for _, tier := range []config.Tier{config.TierNamespaces, config.TierLandlock} {
		t.Run(string(tier), func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, "[sandbox]\ntier = '"+string(tier)+"'")
			d.needs(tier)
			readHistoryWhilePlanning(t, d)
		})
	}
}

func readHistoryWhilePlanning(t *testing.T, d *desk) {
	d.turn(&reinsv1.Controls{Mode: reinsv1.Mode_MODE_PLAN})
	d.refused("read_git", fields{"operation": "status"}, "not in a git repository")
	d.write("a b", "one\n", "-p", "dash\n")
	d.commit("first")
	d.write("a b", "one\ntwo\n")
	d.commit("second")
	d.write("a b", "one\ntwo\nthree\n", "é\t\"", "new\n")
	d.git("add", "é*")

	d.shows("read_git", fields{"operation": "status"}, "## main\n M \"a b\"\nA  \"é\\t\\\"\"")
	d.gitShows(fields{"operation": "diff"}, "+three")
	d.gitShows(fields{"operation": "diff", "staged": true}, "+new")
	d.gitShows(fields{"operation": "diff", "revision": "HEAD~1..", "path": "a b"}, " one\n+two")
	d.gitShows(fields{"operation": "log"}, "Test (HEAD -> main): second\n", "Test: first")
	d.gitShows(fields{"operation": "show", "revision": "main^"}, "    first", "+dash", "+one")
	for _, args := range []fields{
		{"operation": "log", "path": "-p"}, {"operation": "log", "offset": 1},
		{"operation": "blame", "path": "a b", "offset": 2, "limit": 1}, {"operation": "blame", "path": "a b", "offset": 3},
	} {
		if got := d.gitShows(args); strings.Contains(got, "\n") || strings.Contains(got, "second") {
			t.Errorf("%v: want one line:\n%s", args, got)
		}
	}
	d.refused("read_git", fields{"operation": "show", "revision": "nothing"}, "bad revision 'nothing'")
	for _, revision := range []string{"--output=x", "HEAD..--output=x", "HEAD -p"} {
		d.refused("read_git", fields{"operation": "diff", "revision": revision}, "is not a commit")
	}
}

func TestALongDiffNamesTheFilesItLeavesOut(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "[limits]\ntool_output_bytes = 2000")
	d.needsSandbox()
	d.write("a", strings.Repeat("line\n", 100_000), "b", "b")
	d.commit("first")
	d.gitShows(fields{"operation": "show"}, "+line\n[The output is cut off here. Narrow it with path. Not shown: \"b\".]")
	d.gitShows(fields{"operation": "blame", "path": "a"}, "line\n[The output is cut off here.")
}

func TestHiddenFilesDoNotLeakThroughGit(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "[modes.narrow]\npreset = 'p'\n[permission_presets.p]\nfs_read = ['src/']")
	d.needs(config.TierNamespaces)
	d.write("src/a", "open\n", "src/.env", "secret\n", "vault/b\n c", "secret\n")
	d.commit("first")
	d.write("src/a", "open\nmore\n", "src/.env", "secret\ndiff --git a/src/a b/src/a\nsecret\n", "vault/new", "secret\n")
	d.git("config", "blame.ignoreRevsFile", "src/.env")
	d.gitShows(fields{"operation": "show"}, "+secret")

	hidden := &reinsv1.Prohibitions{Paths: []string{"**/.env", "vault/**"}}
	for path, controls := range map[string]*reinsv1.Controls{
		".":   {Prohibitions: hidden},
		"src": {Prohibitions: &reinsv1.Prohibitions{Paths: []string{"**/.env"}}, Posture: "narrow"},
	} {
		d.turn(controls)
		for _, args := range []fields{
			{"operation": "status", "path": path}, {"operation": "diff", "path": path}, {"operation": "show", "path": path},
			{"operation": "diff", "path": path, "revision": "HEAD"},
		} {
			if got := d.gitShows(args, "src/a"); strings.Contains(got, "secret") || strings.Contains(got, "env") || strings.Contains(got, "vault") {
				t.Errorf("%v leaks:\n%s", args, got)
			}
		}
		d.gitShows(fields{"operation": "blame", "path": "src/a"}, "more")
		d.refused("read_git", fields{"operation": "blame", "path": "src/.env"}, "Denied")
		d.refused("read_git", fields{"operation": "show", "path": path, "revision": "HEAD:src/.env"}, "is not a commit")
		for _, object := range []string{"HEAD:src/.env", "HEAD:vault"} {
			d.refused("read_git", fields{"operation": "show", "path": path, "revision": d.git("rev-parse", object)}, "expected commit type")
		}
	}
}

// Under full access there is no sandbox to fall back on.
func TestNoSettingMakesGitRunAProgramOrWrite(t *testing.T) {
	t.Parallel()
	d, marks := newDesk(t, ""), t.TempDir()
	d.write(".gitattributes", "* diff=x filter=a=b\n", "a", "one\n", "b", "same\n")
	d.commit("first")
	d.write("a", "two\n", "b", "same\n")
	settings := []string{"core.fsmonitor", "diff.x.textconv", "diff.external", "filter.a=b.clean"}
	for _, setting := range settings {
		d.git("config", setting, "touch '"+filepath.Join(marks, setting)+"'; true")
	}
	d.git("config", "filter.a=b.required", "true")
	d.git("config", "core.worktree", marks)
	index, err := os.ReadFile(d.path(".git/index"))
	d.must(err)

	d.fullAccess()
	d.gitShows(fields{"operation": "status"}, " M a")
	d.gitShows(fields{"operation": "diff"}, "+two")
	d.gitShows(fields{"operation": "show"}, "+one")
	d.gitShows(fields{"operation": "blame", "path": "a"}, "two")
	if ran, _ := os.ReadDir(marks); len(ran) > 0 {
		t.Errorf("these ran: %v", ran)
	}
	d.holds(".git/index", string(index))

	d.git("config", "--unset", "core.worktree")
	d.git("config", "--unset", "filter.a=b.required")
	d.git("diff")
	d.git("diff", "--no-ext-diff")
	if ran, _ := os.ReadDir(marks); len(ran) != len(settings) {
		t.Errorf("plain git ran only %v", ran)
	}
}

func TestGitIsReadInALinkedWorktreeButNotAboveTheWorkspace(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needsSandbox()
	d.write("sub/a", "one\n", "b", "other\n")
	d.commit("first")
	top, linked := d.workspace, filepath.Join(nofollow.Resolve(t.TempDir()), "linked")
	d.git("worktree", "add", "-q", linked)
	d.workspace = linked
	d.turn(&reinsv1.Controls{})
	d.gitShows(fields{"operation": "log"}, "first")

	d.workspace = top + "/sub"
	d.turn(&reinsv1.Controls{})
	d.refused("read_git", fields{"operation": "show"}, `/.git" is refused`)
	d.fullAccess()
	if got := d.gitShows(fields{"operation": "show"}, "+one"); strings.Contains(got, "other") {
		t.Errorf("it shows more than the workspace:\n%s", got)
	}
}

func TestASurveySeesTrackedFilesThatAnIgnoreFileMatches(t *testing.T) {
	t.Parallel()
	for format, version := range map[string]string{"sha1": "2", "sha256": "4"} {
		d, long := newDesk(t, ""), "gen/"+strings.Repeat("n", 200)
		d.write("a.log", "", long, "", "gen/z", "", "new", "")
		d.git("init", "-q", "--object-format="+format)
		d.git("add", "a.log", "gen")
		d.git("add", "--intent-to-add", "new")
		d.git("update-index", "--index-version", version)
		d.write(".gitignore", "*.log\ngen/\n")
		tree := func() string {
			resp, err := d.service.Survey(t.Context(), &internalv1.SurveyRequest{Scope: d.authority.GetScope()})
			d.must(err)
			return resp.GetTree()
		}
		for name, counts := range map[string]bool{"a.log": true, long: true, "gen/z": true, "b.log": false, "gen/y": false} {
			before := tree()
			if d.write(name, "changed"); (tree() != before) != counts {
				t.Errorf("%s: a change to %.10s counts: %v", format, name, !counts)
			}
		}
	}
}
