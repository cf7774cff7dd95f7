package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
)

func (r *rig) initRepository() {
	r.git("init")
	r.git("commit", "--allow-empty", "-m", "first")
}

func (r *rig) moveTo(workspace string) {
	r.workspace = workspace
	r.spec.Workspace, r.spec.Read, r.spec.Write = workspace, []string{workspace}, []string{workspace}
}

const commit = "echo x >> f && git add f && git commit -qm change"

func TestCommitsCarryTheUsersIdentity(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.initRepository()
		r.mustRun(commit)
		if got := r.git("log", "-1", "--format=%an"); got != "Reins" {
			t.Errorf("with no identity the author is %q", got)
		}

		r.write("../.gitconfig", "[user]\nname = \"The \\\"#1\\\" User\"\nemail = user@localhost\n[credential]\nhelper = dummy\n"+
			"[core]\nexcludesFile = ~/ignored\n[includeIf \"gitdir:~/project/\"]\npath = work\n")
		r.write("../work", "[user]\nemail = work@localhost\n")
		r.write("../ignored", "*.log\n")
		r.configure("", r.root)
		r.expect(commit+" && touch x.log && git status --short; git config credential.helper || true", "")
		if got := r.git("log", "-1", "--format=%an %ae"); got != `The "#1" User work@localhost` {
			t.Errorf("the author is %q", got)
		}
	})
}

func TestCommandsCannotChangeGitsConfigOrHooks(t *testing.T) {
	r := namespacesRig(t)
	r.initRepository()
	if err := os.RemoveAll(r.path(".git/hooks")); err != nil {
		t.Fatal(err)
	}
	r.mustRun(commit + " && git checkout -qb other && git stash list && git gc -q")
	r.mustFail("git config a.b c")

	// The host's git replaces the file, and with it the mount.
	job := r.start("until test -e go; do sleep .01; done; echo '#' >> .git/config")
	r.write("shared.gitconfig", "[core]\n\thooksPath = tools/hooks # ours\n")
	r.git("config", "include.path", "../shared.gitconfig")
	r.mustFail("git config a.b c")
	r.write("go", "")
	if exit := job.Wait(t.Context()); exit.Code != 1 {
		t.Errorf("a job from before the change: %+v", exit)
	}
	r.stops("git config a.b c", "touch .git/hooks/pre-commit", "echo >> shared.gitconfig", "touch tools/hooks/pre-commit",
		"mv tools other", "mv .git/hooks .git/old", "mv .git .old")
}

func TestHooksAreProtectedThroughLinks(t *testing.T) {
	r := namespacesRig(t)
	r.initRepository()
	r.mkdir("hooks")
	if os.RemoveAll(r.path(".git/hooks")) != nil || os.Symlink("../hooks", r.path(".git/hooks")) != nil {
		t.Fatal("cannot link the hooks")
	}
	if err := os.Symlink(r.write("scripts/check", "#!/bin/sh\n"), r.path("hooks/pre-push")); err != nil {
		t.Fatal(err)
	}
	controls := GitControls(r.workspace)
	if !pathname.WithinAny(r.path("scripts/check"), controls) || !pathname.WithinAny(r.path("hooks/new"), controls) || pathname.WithinAny(r.path("scripts/other"), controls) {
		t.Errorf("the controls are %q", controls)
	}
	r.mustRun("touch scripts/other")
	r.stops("touch hooks/pre-commit", "echo >> scripts/check", "rm .git/hooks")
}

func TestAFileThatWouldRedirectGitIsRemoved(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.initRepository()
		for _, script := range []string{"echo ../other > .git/commondir", "echo ../other > .git/commondir; chmod a-w .git; sleep 300"} {
			if _, exit := r.run(script); exists(r.path(".git/commondir")) || !strings.Contains(exit.Note, "commondir") {
				t.Errorf("%s: %+v", script, exit)
			}
		}
		r.mustRun("chmod u+w .git && " + commit)
	})
}

func TestTheWeakerTierReportsAChangeToGitsConfig(t *testing.T) {
	t.Parallel()
	r := newRig(t, config.TierLandlock)
	r.initRepository()
	r.git("config", "by.host", "yes")
	r.mustRun(commit)
	if _, exit := r.run("git config a.b c"); !strings.Contains(exit.Note, ".git/config changed") {
		t.Errorf("got %+v", exit)
	}
}

func TestALinkedWorktreeCommits(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.initRepository()
		main := r.workspace
		r.write("private", "of the main checkout")
		r.git("worktree", "add", "../linked")
		r.moveTo(filepath.Join(r.home, "linked"))
		r.mustRun(commit)
		if got := r.git("log", "-1", "--format=%s"); got != "change" {
			t.Errorf("the last commit is %q", got)
		}
		r.stops("cat " + main + "/private")

		r.spec.Write = nil
		r.expect("git log -1 --format=%s", "change")
		r.stops("git branch new")
		if r.tier == config.TierNamespaces {
			r.moveTo(r.workspace)
			r.stops("git config a.b c", "touch "+main+"/.git/hooks/pre-commit", "echo >> "+main+"/.git/worktrees/linked/commondir", "echo >> .git")
		}
	})
}

func TestAPointerToSomeoneElsesRepositoryGrantsNothing(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.initRepository()
		r.git("worktree", "add", "../linked")
		theirs := r.path(".git")
		for _, target := range []string{theirs, theirs + "/worktrees/linked"} {
			r.moveTo(filepath.Join(r.home, "other-"+filepath.Base(target)))
			r.write(".git", "gitdir: "+target)
			r.stops("cat " + theirs + "/HEAD")
		}
	})
}

func TestSubmodulesAreProtectedAndCanBeWorkspaces(t *testing.T) {
	r := namespacesRig(t)
	project := r.workspace
	r.mkdir("../library")
	r.moveTo(r.path("../library"))
	r.initRepository()
	r.moveTo(project)
	r.initRepository()
	r.mustRun("true")
	r.git("submodule", "add", "../library", "vendor/library")
	r.mustRun("cd vendor/library && " + commit)
	r.stops("git -C vendor/library config a.b c", "touch .git/modules/vendor/library/hooks/pre-commit", "echo >> vendor/library/.git")

	r.moveTo(r.path("vendor/library"))
	r.mustRun(commit)
	r.stops("git config a.b d")
}

func TestAWorktreeInScratchSpaceCanBeRemoved(t *testing.T) {
	r := namespacesRig(t)
	r.initRepository()
	r.mustRun("git worktree add -q /tmp/reins-test-baseline")
	r.mustRun("git worktree remove /tmp/reins-test-baseline")
}

func TestFilesKeepTheirOwnerSoGitRewritesOnlyWhatChanged(t *testing.T) {
	r := namespacesRig(t)
	r.write("clean", "a")
	r.write("dirty", "a")
	r.onHost("touch -d 2020-01-01 clean dirty && git init -q && git add . && git -c user.name=H -c user.email=h@localhost commit -qm first")
	r.expect("echo b > dirty; git reset -q --hard; find clean dirty -newermt 2021-01-01", "dirty")
	r.expect("stat -c %u:%g clean", r.onHost("stat -c %u:%g clean"))
	r.expect("tar c --owner=4321 --group=4321 clean | tar x -C /tmp && stat -c %u /tmp/clean", r.onHost("id -u"))
}

// inSubfolder moves the rig to packages/web of its repository, and returns the top.
func (r *rig) inSubfolder() string {
	top := r.workspace
	r.mkdir("packages/web")
	r.moveTo(r.path("packages/web"))
	r.spec.Repository, r.spec.Read = top, []string{top}
	return top
}

func TestARepositoryAboveTheWorkspaceKeepsItsConfigAndHooks(t *testing.T) {
	r := namespacesRig(t)
	r.initRepository()
	r.git("config", "core.hooksPath", "packages/web/hooks")
	top := r.inSubfolder()
	r.expect("git log --format=%s", "first")
	r.stops("git branch new", "touch ../a", "touch hooks/pre-commit")
	for _, granted := range []string{top, top + "/.git"} {
		r.spec.Write = []string{r.workspace, granted}
		r.mustRun(commit)
		r.stops("git config a.b c", "touch ../../.git/hooks/pre-commit", "touch hooks/pre-commit")
	}
}

func TestAGrantedRepositoryKeepsItsConfigAndHooks(t *testing.T) {
	r := namespacesRig(t)
	r.git("init", "../other")
	r.spec.Write = append(r.spec.Write, r.path("../other"))
	r.mustRun("cd ../other && " + commit)
	r.stops("git -C ../other config a.b c", "touch ../other/.git/hooks/pre-commit")
}

func TestASubfolderOfALinkedWorktreeHasItsHistory(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.initRepository()
		r.git("worktree", "add", "../linked")
		r.moveTo(r.path("../linked"))
		if top := r.inSubfolder(); EnclosingRepository(r.workspace) != top {
			t.Errorf("the repository is %q", EnclosingRepository(r.workspace))
		}
		r.expect("git log --format=%s", "first")
		r.stops("git branch new")
	})
}
