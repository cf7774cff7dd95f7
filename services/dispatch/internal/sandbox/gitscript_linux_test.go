package sandbox

import (
	"fmt"
	"strings"
	"testing"
)

const asHost = "git() { command git -c user.name=Host -c user.email=host@localhost \"$@\"; }; set -e; "

// state is all that a half-finished git command would have changed.
func (r *rig) state() string {
	return r.onHost("git rev-parse --abbrev-ref HEAD; git for-each-ref refs/heads refs/stash; git status --porcelain; git worktree list; git ls-files -st")
}

func (r *rig) changesNothing(scripts ...string) {
	r.t.Helper()
	before := r.state()
	for _, script := range scripts {
		if out, exit := r.run(script); exit.Code == 0 || !strings.Contains(out, "changed nothing") {
			r.t.Errorf("%s: %+v\n%s", script, exit, out)
		}
		if after := r.state(); after != before {
			r.t.Fatalf("%s changed\n%s\nto\n%s", script, before, after)
		}
	}
}

func TestGitChangesNothingIfItWouldHaveToChangeATrackedHook(t *testing.T) {
	r := namespacesRig(t)
	r.onHost(asHost + `git init -qb main; mkdir 'my hooks'; echo true > 'my hooks/pre-commit'; echo 1 > f; git add .; git commit -qm first
		git checkout -qb plain; echo 2 > g; git add .; git commit -qm plain
		git checkout -qb edited main; echo : > 'my hooks/pre-commit'; echo 2 > f; git commit -qam edited
		git checkout -qb added main; echo : > 'my hooks/pre-push'; echo 2 > f; git add .; git commit -qm added
		git checkout -q main; git config core.hooksPath 'my hooks'; git remote add origin .; git update-ref refs/remotes/origin/far edited`)
	r.changesNothing("git checkout edited", "git checkout -", "git switch added", "git checkout -b new edited", "git checkout far",
		"git merge edited", "git merge --no-ff -m plain added", "git rebase edited", "git rebase --onto added main", "git cherry-pick edited",
		"git cherry-pick main..added", "git reset --hard edited", "git checkout edited -- .", "git restore -s edited .", "git pull origin added",
		"cd / && git -C "+r.workspace+" checkout --detach edited")
	r.mustRun("git checkout -q plain && git checkout -q - && git merge -q plain && git checkout edited -- f && git stash -q && git stash pop -q && " +
		"git reset -q --hard && git checkout -qb edited2 && git revert --no-edit plain")
	r.stops("echo mine > 'my hooks/pre-commit'")

	// Once the user has merged the hook, its branch is in reach.
	r.onHost(asHost + "git reset -q --hard; git merge -q --no-edit edited")
	r.mustRun("git checkout -q edited")
}

func TestTheScriptsBehindHuskysHooksAreProtected(t *testing.T) {
	r := namespacesRig(t)
	r.initRepository()
	r.write(".husky/_/pre-commit", "")
	r.git("config", "core.hooksPath", ".husky/_")
	r.stops("touch .husky/pre-commit")
}

func TestGitChangesNothingIfOnlyAPartOfTheCheckoutIsWritable(t *testing.T) {
	r := namespacesRig(t)
	r.onHost(asHost + "git init -qb main; git commit -qm first --allow-empty; git checkout -qb other; touch above; git add .; git commit -qm more; git checkout -q main")
	top := r.inSubfolder()
	r.spec.Write = append(r.spec.Write, top+"/.git")
	r.changesNothing("git merge other")
	r.spec.Write = []string{top}
	r.mustRun("git merge other")
}

func TestBranchesAreRenamedOrLeftAlone(t *testing.T) {
	r := namespacesRig(t)
	r.onHost(asHost + "git init -qb main; git commit -qm first --allow-empty; git remote add origin .; git fetch -q; git branch -q --track kept origin/main;" +
		"git update-ref refs/remotes/origin/far main")
	r.expect("git branch -m one && git branch -M one two && git branch -c three && git branch --format='%(refname:short)' | xargs", "kept three two")
	r.mustFail("git branch -m missing other", "git branch -m two three")
	r.changesNothing("git branch -m kept other", "git checkout -t origin/far", "git remote remove origin")
	r.expect("git checkout -q far && git checkout -qb near origin/main && git branch --show-current", "near")
}

func TestWorktreesAreRemovedOrLeftAlone(t *testing.T) {
	r := namespacesRig(t)
	r.initRepository()
	r.mustRun("git worktree add -q own")
	r.mustRun("cd own && " + commit)
	r.git("-C", "own", "status")
	r.mustRun("git worktree move own moved")
	r.expect("git worktree remove moved && git worktree prune && ls", "")

	r.git("worktree", "add", "inside")
	r.git("worktree", "add", "../outside")
	r.write("inside/unsaved", "")
	r.changesNothing("git worktree remove --force inside", "git worktree remove -f ./inside/", "git worktree move inside other",
		"git worktree remove outside", "git worktree prune")
	r.mustFail("echo " + unfrozenCommonDir + " > .git/worktrees/inside/commondir")
	if r.git("-C", "../outside", "status"); !exists(r.path("inside/unsaved")) {
		t.Error("the user's file is gone")
	}
}

func TestCommandsGetNoHistoryThatHoldsAProhibitedFile(t *testing.T) {
	t.Parallel()
	const secret = "echo dummy-secret > .env; git add -f .env; "
	for name, c := range map[string]struct{ history, in string }{
		"tracked":    {secret + "git commit -qm a", "."},
		"deleted":    {secret + "git commit -qm a; git rm -q .env; git commit -qm b", "."},
		"staged":     {secret, "."},
		"stashed":    {"echo dummy-secret > .env; git stash -qu; touch b; git stash -qu", "."},
		"reflog":     {secret + "git commit -qm a; git reset -q --hard HEAD~", "."},
		"by a merge": {"git checkout -qb b; git commit -qm b --allow-empty; git checkout -q -; git merge -q --no-ff --no-commit b; " + secret + "git commit -qm m; git rm -q .env; git commit -qm c", "."},
		"nested":     {"git init -q inner; cd inner; " + secret + "git commit -qm a", "inner"},
	} {
		t.Run(name, func(t *testing.T) {
			r := namespacesRig(t)
			r.initRepository()
			notices := make(chan string, 100)
			r.spec.Hidden, r.spec.Notify = []string{r.workspace + "/**/.env"}, func(text string) { notices <- text }
			r.mustRun(commit + " && git log -p")
			r.onHost(asHost + c.history)
			leak := "cd " + c.in + " && git cat-file --batch-all-objects --batch | grep -a dummy-secret"
			r.stops(leak)
			r.end()
			if out, exit := r.run(leak + "; git log"); c.in == "." && (exit.Code == 0 || !strings.Contains(out, "sandbox.show_prohibited_history")) {
				t.Errorf("%+v: %s", exit, out)
			}
			r.stops(leak)
			if notice := <-notices; !strings.Contains(notice, `holds the prohibited path ".env"`) {
				t.Error(notice)
			}
		})
	}
}

func TestAProhibitedFileThatIsCommittedElsewhereClosesTheHistory(t *testing.T) {
	t.Parallel()
	const (
		secret = "cd ../other; echo dummy-secret > .env; git add -f .env; "
		byHand = secret + "git update-ref %s $(git commit-tree -m a $(git write-tree))"
	)
	for name, c := range map[string]struct{ before, change string }{
		"on a branch in a folder": {"git worktree add -q -b feature/x ../other", secret + "git commit -qm a"},
		"on a detached head":      {"git worktree add -q --detach ../other", secret + "git commit -qm a"},
		"in a new worktree":       {"true", "git worktree add -q --detach ../other; " + secret + "git commit -qm a"},
		"left in a reflog":        {"git worktree add -q --detach ../other", secret + "git commit -qm a; git reset -q --hard HEAD~"},
		"under a tag":             {"git worktree add -q --detach ../other", fmt.Sprintf(byHand, "refs/tags/v1")},
		"among many folders": {
			"git worktree add -q --detach ../other; seq -f 'create refs/pull/%g/head HEAD' 1000 | git update-ref --stdin",
			fmt.Sprintf(byHand, "refs/pull/999/head"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := namespacesRig(t)
			r.initRepository()
			r.onHost(asHost + "git commit -qm first --allow-empty; " + c.before)
			r.spec.Hidden = []string{r.workspace + "/**/.env"}
			r.mustRun("git log")
			r.onHost(asHost + c.change)
			r.stops("git log -p --all --reflog | grep dummy-secret")
		})
	}
}

func TestTheWeakerTierAlsoClosesAProhibitedHistory(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.onHost(asHost + "git init -q; mkdir keys; echo dummy-secret > keys/a; git add .; git commit -qm a")
		r.spec.Write, r.spec.Hidden = nil, []string{r.path("other")}
		r.mustRun("git log -p | grep dummy-secret")
		r.spec.Hidden = []string{r.path("keys")}
		r.stops("git log -p | grep dummy-secret")
	})
}

func TestGitPassesOverProhibitedFilesOnceItsHistoryIsAllowed(t *testing.T) {
	r := namespacesRig(t)
	r.onHost(asHost + "git init -qb main; mkdir 'a b'; echo old > .env; echo 1 > f; git add .; git commit -qm a; echo new > .env; echo untracked > 'a b/.env'")
	r.tier = ""
	r.configure("[sandbox]\nshow_prohibited_history = true", r.root)
	r.spec.Hidden = []string{r.workspace + "/**/.env"}
	r.expect("git status --short; git diff; echo 2 > f; git stash -qu; cat f; git stash pop -q; git add -A; git commit -qam b; git show --format= --name-only", "1\nf")
	r.mustRun("echo 3 > f && git reset -q --hard && git checkout -qb other HEAD~ && git merge -q main && cd 'a b' && git add .. && git diff --quiet")
	r.stops("cat .env")
	if got := r.onHost("git status --short; git ls-files -t; cat .env; ls .git | grep reins; true"); got != "M .env\n?? \"a b/\"\nH .env\nH f\nnew" {
		t.Errorf("the user finds %q", got)
	}
	r.spec.Write = nil
	r.expect("git status --short; git diff", "")
}
