package tests

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/tests/harness"
)

func TestWhatGitIgnoresInAFolderIsIgnoredInItsCopies(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		folder, global string
		linked         bool
	}{
		"a repository":                     {folder: ".", global: ".config/git/ignore"},
		"a subfolder":                      {folder: "apps/web", global: "named-in-the-config"},
		"a subfolder of a linked worktree": {folder: "apps/web", global: ".config/git/ignore", linked: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "")
			in := func(name string) string { return filepath.Join(c.folder, name) }
			env.Home.Fill(map[string]string{"dotfiles/ignore": ".env\n*.log\n", ".config/git/config": ""})
			harness.Must(t, os.Symlink(env.Home.Join("dotfiles/ignore"), env.Home.Join(c.global)))
			if c.global == "named-in-the-config" {
				env.Home.Write(".gitconfig", "[core]\n\texcludesFile = ~/"+c.global+"\n")
			}
			top := env.Workspace
			top.Git("init", "--quiet")
			top.Fill(map[string]string{
				".gitignore": "dist/\n/" + in("anchored") + "\n/other/plain\n!wanted.log\n", ".git/info/exclude": "excluded\n",
				in("dist/tracked"): "1", in("tracked.log"): "1",
			})
			top.Git("add", "--force", ".")
			top.Git("commit", "--quiet", "-m", "Start")
			if c.linked {
				top = env.Home.Sub("linked")
				env.Workspace.Git("worktree", "add", "--quiet", top.Path)
			}
			source := top.Join(c.folder)
			// In order, as a diff lists them.
			shown := []string{"dist/tracked", "plain", "sub/anchored", "tracked.log", "wanted.log"}
			write := func(dir, content string) {
				for _, name := range append([]string{".env", "sub/.env", "a.log", "dist/built", "anchored", "excluded", "nested/.env"}, shown...) {
					gittest.Write(t, dir, map[string]string{name: content})
				}
			}
			write(source, "at home")
			gittest.Git(t, filepath.Join(source, "nested"), "init", "--quiet")

			srv := env.Serve()
			fork := func(s *harness.Session) *harness.Session {
				return srv.Session(strings.TrimSpace(env.CLI("sessions", "fork", "--copy", s.ID, "--server", srv.Addr).Want(0).Stdout))
			}
			check := func(what string, s *harness.Session) {
				t.Helper()
				write(s.Get().GetWorkspacePath(), what)
				var got []string
				for _, file := range harness.Call(t, srv.Workspaces.GetDiff, &reinsv1.GetDiffRequest{WorkspaceId: s.Get().GetSummary().GetWorkspace()}).GetFiles() {
					if got = append(got, file.GetPath()); file.GetKind() != reinsv1.ChangeKind_CHANGE_KIND_MODIFIED {
						t.Errorf("the base of %s lacks %s", what, file.GetPath())
					}
				}
				if !slices.Equal(got, shown) {
					t.Errorf("the diff of %s has %q, want %q", what, got, shown)
				}
			}
			first := fork(srv.NewSession(&reinsv1.SessionOptions{Workspace: source}))
			check("the copy", first)

			// The copy needs nothing of its source any more.
			env.Home.Write("dotfiles/ignore", "")
			top.Write(".gitignore", "")
			srv.Restart()
			check("the copy after a restart", first)
			check("a fork of the copy", fork(first))
			second := harness.Call(t, srv.Workspaces.CopyWorkspace, &reinsv1.CopyWorkspaceRequest{WorkspaceId: first.Get().GetSummary().GetWorkspace()})
			check("a copy of the copy", srv.NewSession(&reinsv1.SessionOptions{Workspace: second.GetWorkspace().GetId()}))
		})
	}
}
