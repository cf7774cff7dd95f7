package tests

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

var (
	historySeeds = flag.Int("history.seeds", 2, "how many random histories of a workspace to try")
	historyFirst = flag.Int("history.first", 1, "the first of their seeds")
)

const historySteps = 40

// Two sessions and a human work on one folder at random. All that is expected comes from pictures of that folder.
func TestFactsDiffsAndUndoAgreeWithTheFilesInARandomHistory(t *testing.T) {
	t.Parallel()
	for seed := *historyFirst; seed < *historyFirst+*historySeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, uint64(seed))
			// Each history has each kind of step, in an order of its own.
			steps := []func(*worker){w.turn, w.turn, w.turn, w.turn, w.turn, w.turn, w.turn, w.job, w.overflow, w.crash, w.restart,
				w.human, w.human, w.human, w.undoLast, w.undoLast, w.undoLast, w.undoSince, w.redo, w.crashInUndo}
			for _, i := range w.Perm(historySteps) {
				steps[i%len(steps)](w.workers[w.IntN(3)/2])
				for _, who := range w.workers {
					facts := who.Facts()
					w.wantListed("the session's facts", facts.GetFilesChanged(), facts.GetFilesIncomplete(), who, 0)
				}
			}
		})
	}
}

// A world is a workspace, and all that has been done to it.
type world struct {
	*rand.Rand
	camera
	env     *harness.Env
	server  *harness.Server
	workers []*worker
	now     picture
	deeds   []*deed
	serial  int
}

// A worker is a session.
type worker struct {
	*harness.Session
	turns []string
	// undos are those that no redo has taken back.
	undos []*deed
	// told is how many deeds there were when the session's log last learned of its own.
	told int
}

// A deed is what one call, job, undo or human did.
type deed struct {
	edits
	// by is nil for a human.
	by *worker
	// turn is empty for an undo, which has the deeds that it took back.
	turn     string
	tookBack []*deed
	undone   bool
	// found has the paths that an undo was to take back, and did not change.
	found []string
}

func newWorld(t *testing.T, seed uint64) *world {
	env := harness.New(t, "")
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), camera: newCamera(t, env.Workspace), env: env}
	env.Workspace.Fill(map[string]string{".gitignore": ".env\nout/\nnested/\n" + signals + "/\n", "a": "a\n", "b": "#!b\n", "d/a": "d\n", "d/e/f": "f\r\n", "nested/n": "n\n"})
	if seed%2 == 0 {
		env.Workspace.Write(".gitignore", ".env\nout/\n"+signals+"/\n")
	}
	env.Workspace.Sub("nested").Commit()
	env.Workspace.Commit()
	env.Workspace.Fill(map[string]string{"a": "unsaved\n", "sp ace": "untracked\n", ".env": "ignored\n", "out/x": "\x00built"})
	w.server, w.now = env.Serve(), w.take()
	for range 2 {
		w.workers = append(w.workers, &worker{Session: w.server.NewSession(nil)})
	}
	// The sandbox keeps a repository's config and hooks, so only this one can remove all of a .git.
	w.workers[seed/2%2].SetPermission(reinsv1.PermissionLevel_PERMISSION_LEVEL_FULL_ACCESS)
	return w
}

func (w *world) pick(from ...string) string { return from[w.IntN(len(from))] }

// name has no "..", so no link leads out of the workspace.
func (w *world) name() string {
	return w.pick("a", "a", "b", "b", "d", "d/a", "d/e", "d/e/f", "a/in", "sp ace", "-dash", "new\nline", `q"uo\te`, "ünï", "d/\xff", ".env", "out", "out/x", "nested/n", "nested/d/m")
}

func (w *world) text() string {
	w.serial++
	return w.pick("same\n", fmt.Sprintln("line", w.serial), fmt.Sprintln("line", w.serial), fmt.Sprint("no end ", w.serial))
}

// script returns a few random commands. Any of them may fail.
func (w *world) script() string {
	quote := func(name string) string { return "$'./" + strings.Trim(strconv.Quote(name), `"`) + "'" }
	var lines []string
	for range 1 + w.IntN(3) {
		name := w.name()
		one, other, text := quote(name), quote(w.name()), strconv.Quote(w.text())
		parent := "mkdir -p " + quote(path.Dir(name)) + "; "
		git := "git -C " + w.pick(".", ".", ".", "nested") + " "
		lines = append(lines, w.pick(
			parent+"printf "+text+" > "+one, parent+"printf "+text+" >> "+one, parent+`printf '\0\377'`+text+" > "+one, ": > "+one,
			"rm -rf "+one, "mv -T "+other+" "+one, parent+"mv -T "+other+" "+one, "cp -aT "+other+" "+one,
			"chmod "+w.pick("700", "755", "750", "u-w", "u+w", "go-r")+" "+one,
			"rm -rf "+one+"; ln -s "+w.pick("b", "d", "nowhere")+" "+one, "rm -f "+one+"; ln "+other+" "+one,
			"rm -rf "+one+"; mkdir -p "+one+"; printf "+text+" > "+one+"/in", "rm -rf "+one+"; printf "+text+" > "+one, "mkdir -p "+one,
			git+"add -A; "+git+"commit -qm "+text, git+w.pick("add -A", "stash -q", "stash -qu", "stash pop -q", "stash clear"),
			git+w.pick("reset -q --hard", "reset -q --hard HEAD~", "checkout -qB topic", "checkout -q main", "branch -qD topic", "tag -f v", "status -s"),
			w.pick(git+"gc -q --prune=now", git+"reflog expire --expire=now --all; "+git+"gc -q --prune=now", git+"clean -qfdx", git+"init -q", "rm -rf .git", "rm -rf nested/.git"),
		))
	}
	return "{ " + strings.Join(lines, "; ") + "; } 2>/dev/null"
}

func (w *world) call() providertest.Reply {
	name := strings.ToValidUTF8(w.name(), "x")
	switch w.IntN(8) {
	case 0:
		return writeFile(name, w.text())
	case 1:
		return editFile(name, w.pick("line", "a", "same"), w.text())
	case 2:
		return providertest.Use("delete_file", providertest.Args{"path": name})
	}
	return providertest.Run(w.script())
}

// note puts down to someone all that has changed since the last picture.
func (w *world) note(by *worker, what any) *deed {
	before := w.now
	w.now = w.take()
	d := &deed{edits: before.to(w.now), by: by}
	if w.deeds = append(w.deeds, d); by != nil && len(by.turns) > 0 {
		d.turn = by.turns[len(by.turns)-1]
	}
	w.t.Logf("%d, by session %d in its turn %s: %v\n  %q", len(w.deeds)-1, slices.Index(w.workers, by), d.turn, what, d.kinds())
	return d
}

func (w *world) human(*worker) {
	script := w.script()
	shell := exec.Command("bash", "-c", script)
	shell.Dir, shell.Env = w.dir.Path, append(slices.Clone(w.env.Vars), "GIT_CEILING_DIRECTORIES="+path.Dir(w.dir.Path))
	harness.Run(w.t, shell)
	w.note(nil, script)
}

func (w *world) start(who *worker) {
	who.Skip().Start("Go on.")
	started := who.Until(harness.Is((*reinsv1.Event).GetTurnStarted))
	who.turns = append(who.turns, started[len(started)-1].GetTurnId())
}

// turn makes a few calls, and between them a human may edit while the model thinks.
func (w *world) turn(who *worker) {
	replies := []providertest.Reply{w.call(), w.call(), w.call(), providertest.Say("Done.")}[w.IntN(3):]
	asked, from := w.env.Model.Count(), len(w.deeds)
	var holds []chan struct{}
	for _, reply := range replies {
		holds = append(holds, make(chan struct{}))
		reply.Hold = holds[len(holds)-1]
		w.env.Model.Enqueue(reply)
	}
	w.start(who)
	for i, hold := range holds {
		if w.env.Model.Wait(asked + i + 1); i > 0 {
			w.note(who, replies[i-1].Calls)
		}
		if w.IntN(8) == 0 {
			w.human(nil)
		}
		close(hold)
	}
	w.settle(who, from)
}

func (w *world) settle(who *worker, from int) {
	facts := who.Settle().WantOutcome(w.t, reinsv1.Outcome_OUTCOME_COMPLETED).GetFacts()
	// What a job did after its turn, or a command before a crash, comes with the next facts.
	if !slices.ContainsFunc(w.deeds[who.told:from], func(d *deed) bool { return d.by == who }) {
		w.wantListed("the turn's facts", facts.GetFilesChanged(), facts.GetFilesIncomplete(), who, from)
	}
	who.told = len(w.deeds)
	w.wantDiff(who, from)
}

// wantDiff checks the diff of the last turn, which began at a deed.
func (w *world) wantDiff(who *worker, from int) {
	diff := harness.Call(w.t, w.server.Sessions.GetTurnDiff, &reinsv1.GetTurnDiffRequest{SessionId: who.ID, Turn: uint32(len(who.turns))})
	if own, mixed := w.wantListed("the turn's diff", diff.GetFiles(), diff.GetTruncated(), who, from); !mixed {
		wantPatch(w.t, diff.GetPatch()+string(diff.GetPatchData()), own)
	}
}

// wantListed compares a list with a session's own edits from a deed on. A path that someone else
// edited between two of those has no one right answer, and mixed says that there may be such a path.
func (w *world) wantListed(what string, list []*reinsv1.FileChange, incomplete bool, who *worker, from int) (own edits, mixed bool) {
	w.t.Helper()
	own, either := edits{}, map[string]bool{}
	for _, d := range w.deeds[from:] {
		if mixed = mixed || d.by != who && len(own) > 0; d.by != who {
			continue
		}
		for name, edit := range d.edits {
			if earlier, again := own[name]; again && earlier[1] != edit[0] {
				either[listedAs(name)], either[listedAs(name)+"/"] = true, true
			}
			// The same goes for a repository that the session changed, someone else removed, and the session made again.
			if _, again := own[name]; !again && name == repositoryOf(name) && own.kinds()[name] == "modified" && edit[0] == (node{}) {
				either[name] = true
			}
			// A folder that comes or goes is not listed, so a list has its mode only while it stays.
			if edit[0].mode.IsDir() != edit[1].mode.IsDir() {
				either[listedAs(name)+"/"] = true
			}
		}
		for _, name := range d.found {
			either[listedAs(name)], either[listedAs(name)+"/"] = true, true
		}
		own.then(d.edits)
	}
	got, want := listedKinds(list), own.kinds()
	for _, kinds := range []map[string]string{got, want} {
		maps.DeleteFunc(kinds, func(name, _ string) bool { return either[name] })
	}
	// A picture has no objects, whose loss is a change too.
	maps.DeleteFunc(got, func(name, kind string) bool {
		return repositoryOf(name) != "" && kind == "modified" && want[name] == ""
	})
	if !maps.Equal(got, want) || incomplete {
		w.t.Fatalf("%s of session %d (incomplete: %v):\n got %q\nwant %q", what, slices.Index(w.workers, who), incomplete, got, want)
	}
	for _, change := range list {
		from, to := own[change.GetFromPath()], own[change.GetPath()]
		if change.GetNotRestorable() || from[0].isFile() && to[1].isFile() && from[0] != to[1] && !mixed {
			w.t.Fatalf("%s: %v", what, change)
		}
	}
	return own, mixed
}

// awaited returns a command that runs a script on a signal, and the function that gives that and waits for the script.
func (w *world) awaited(script string) (command string, run func(before func())) {
	w.serial++
	signal := fmt.Sprint(signals, "/", w.serial)
	// Nothing makes this folder but the test, and nothing removes it but "git clean".
	w.dir.Sub(signals)
	command = fmt.Sprintf(": > %[1]s.ready; until test -e %[1]s.go; do sleep 0.005; done; %[2]s; mkdir -p %[3]s; : > %[1]s.done", signal, script, signals)
	return command, func(before func()) {
		testkit.Eventually(w.t, "the command to start", func() bool { return w.dir.Has(signal + ".ready") })
		before()
		w.dir.Write(signal+".go", "")
		testkit.Eventually(w.t, "the script to end", func() bool { return w.dir.Has(signal + ".done") })
	}
}

// job writes after its turn has ended.
func (w *world) job(who *worker) {
	command, run := w.awaited(w.script())
	w.env.Model.Enqueue(providertest.Use("run_command", providertest.Args{"command": command, "background": true}), providertest.Say("Done."))
	w.start(who)
	who.Settle()
	run(func() {})
	testkit.Eventually(w.t, "the job to be gone", func() bool {
		_, err := w.server.Sessions.StopSession(harness.Context(w.t), &reinsv1.StopSessionRequest{SessionId: who.ID})
		return err == nil
	})
	w.note(who, "as a job: "+command)
	w.wantDiff(who, len(w.deeds)-1)
}

// overflow has the kernel drop the events of a command's changes.
func (w *world) overflow(who *worker) {
	command, run := w.awaited(w.script())
	w.env.Model.Enqueue(providertest.Run(command), providertest.Say("Done."))
	w.start(who)
	run(func() {
		w.server.Freeze()
		limit, err := strconv.Atoi(strings.TrimSpace(harness.DirAt(w.t, "/proc/sys/fs/inotify").Read("max_queued_events")))
		harness.Must(w.t, err)
		// The kernel merges an event only with the one before it.
		names := []string{"flood-1", "flood-2"}
		w.dir.Fill(map[string]string{names[0]: "", names[1]: ""})
		for i := range limit {
			harness.Must(w.t, os.Chmod(w.dir.Join(names[i%2]), 0o600))
		}
		for _, name := range names {
			harness.Must(w.t, os.Remove(w.dir.Join(name)))
		}
	})
	w.note(who, "in an overflow: "+command)
	w.server.Thaw()
	w.settle(who, len(w.deeds)-1)
}

// crash kills the server in the middle of a command.
func (w *world) crash(who *worker) {
	command, run := w.awaited(w.script())
	w.env.Model.Enqueue(providertest.Run(command + "; sleep 600"))
	w.start(who)
	run(func() {})
	awaitSignOfLife(w.t, w.env, who.ID)
	w.server.Kill()
	w.note(who, "before a crash: "+command)
	w.server.Start()
	who.Settle()
	w.wantDiff(who, len(w.deeds)-1)
}

// awaitSignOfLife waits until a session's journal shows that its command has run up to now.
func awaitSignOfLife(t *testing.T, env *harness.Env, session string) {
	since := time.Now()
	testkit.Eventually(t, "the journal to be touched", func() bool {
		info, err := os.Stat(filepath.Join(historyOf(t, env).Path, "sessions", session+".log"))
		return err == nil && info.ModTime().After(since)
	})
}

func (w *world) restart(*worker) {
	w.t.Log("restart")
	if w.IntN(2) == 0 {
		w.server.Stop()
	}
	w.server.Kill()
	w.human(nil)
	w.server.Start()
}

func (w *world) undoLast(who *worker) { w.undo(who, &reinsv1.RestoreFilesRequest{}) }

func (w *world) redo(who *worker) {
	if len(who.undos) == 0 {
		w.undoLast(who)
	}
	w.undo(who, &reinsv1.RestoreFilesRequest{Redo: true})
}

func (w *world) since(who *worker) *reinsv1.RestoreFilesRequest {
	return &reinsv1.RestoreFilesRequest{Turn: uint32(max(len(who.turns)-w.IntN(5), min(len(who.turns), 1)))}
}

func (w *world) undoSince(who *worker) { w.undo(who, w.since(who)) }

// crashInUndo kills the server at the first sign of an undo's work, or else after it.
func (w *world) crashInUndo(who *worker) {
	request := w.since(who)
	request.SessionId, request.RequestId = who.ID, fmt.Sprint("undo-", len(w.deeds))
	w.t.Log("a crash in the next undo")
	killInUndo(w.t, w.server, w.dir, request)
	w.server.Start()
	w.undo(who, request)
}

func (w *world) undo(who *worker, request *reinsv1.RestoreFilesRequest) {
	request.SessionId = who.ID
	resp, err := w.server.Sessions.RestoreFiles(harness.Context(w.t), request)
	chosen, before := w.choose(who, request, resp.GetResult().GetTurnIds()), w.now
	undo := w.note(who, fmt.Sprint("undo ", request, " => ", resp, err))
	if undo.turn, undo.tookBack = "", chosen; err != nil {
		if harness.WantReason(w.t, err, "NOTHING_TO_UNDO"); len(undo.edits) > 0 || request.GetRedo() && len(chosen) > 0 || changesSomething(chosen) {
			w.t.Fatalf("there was something to undo, or something was done:\n%s", undo.edits)
		}
		return
	}
	w.wantUndone(before, undo, resp.GetResult())
	if who.told = len(w.deeds); request.GetRedo() {
		who.undos = who.undos[:len(who.undos)-1]
		chosen = chosen[0].tookBack
	} else {
		who.undos = append(who.undos, undo)
	}
	for _, d := range chosen {
		d.undone = !request.GetRedo()
	}
}

func changesSomething(deeds []*deed) bool {
	net := edits{}
	for _, d := range deeds {
		net.then(d.edits)
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(net)), func(edit [2]node) bool { return edit[0] != edit[1] })
}

// choose returns the deeds that an undo should take back. The server may name a
// last turn that changed only a repository's objects, which no picture shows.
func (w *world) choose(who *worker, request *reinsv1.RestoreFilesRequest, named []string) []*deed {
	of := func(turns ...string) []*deed {
		return slices.DeleteFunc(slices.Clone(w.deeds), func(d *deed) bool { return d.undone || !slices.Contains(turns, d.turn) })
	}
	if request.GetRedo() {
		return slices.Clone(who.undos[max(len(who.undos)-1, 0):])
	} else if request.GetTurn() > 0 {
		return of(who.turns[request.GetTurn()-1:]...)
	}
	for _, turn := range slices.Backward(who.turns) {
		if deeds := of(turn); changesSomething(deeds) || slices.Equal(named, []string{turn}) {
			return deeds
		}
	}
	return nil
}

// wantUndone compares what an undo did with the deeds that it was to take back.
func (w *world) wantUndone(before picture, undo *deed, result *reinsv1.FilesRestored) {
	w.t.Helper()
	first, want := edits{}, maps.Clone(before)
	for _, d := range undo.tookBack {
		first.then(d.edits)
	}
	for name := range first {
		// A path goes back through the session's versions, and stops at anyone else's.
		for _, d := range slices.Backward(undo.tookBack) {
			if edit, edited := d.edits[name]; edited && want[name] == edit[1] {
				want[name] = edit[0]
			} else if edited && want[name] != edit[0] {
				break
			}
		}
	}
	kept := map[string]reinsv1.KeptReason{}
	for _, file := range result.GetKept() {
		kept[file.GetPath()] = file.GetReason()
	}
	// others has the paths that anything else has changed since the first of those deeds.
	others := edits{}
	if len(undo.tookBack) > 0 {
		for _, d := range w.deeds[slices.Index(w.deeds, undo.tookBack[0]) : len(w.deeds)-1] {
			if !slices.Contains(undo.tookBack, d) {
				others.then(d.edits)
			}
		}
	}
	near := func(name string) bool {
		name = listedAs(name)
		return slices.ContainsFunc(slices.Collect(maps.Keys(others)), func(other string) bool {
			other = listedAs(other)
			return strings.HasPrefix(other+"/", name+"/") || strings.HasPrefix(name, other+"/")
		})
	}
	for name, reason := range kept {
		if !near(name) && repositoryOf(name) == "" || len(others) == 0 && !w.othersRanGit(undo) || reason == reinsv1.KeptReason_KEPT_REASON_NOT_HELD ||
			reason == reinsv1.KeptReason_KEPT_REASON_SHARED || reason == reinsv1.KeptReason_KEPT_REASON_FAILED {
			w.t.Fatalf("%q was left alone for no cause: %v", name, reason)
		}
	}
	for name, differs := range want.to(w.now) {
		_, named := kept[listedAs(name)]
		switch got, was := differs[1], before[name]; {
		case named && got == was:
		// A folder stays for what others have in it, and comes back for what is restored into it.
		case (differs[0].mode.IsDir() && !got.isFile() || got.mode.IsDir() && !differs[0].isFile()) && (near(name) || named):
		default:
			w.t.Fatalf("%q was %v, and is %v; want %v", name, was, got, differs[0])
		}
	}
	for name, edit := range first {
		_, named := kept[listedAs(name)]
		if _, changed := undo.edits[name]; !changed && !named && near(name) {
			undo.found = append(undo.found, name)
		}
		if got := w.now[name]; got != edit[0] && edit[0] != edit[1] && (edit[0].isFile() || edit[1].isFile() && got.isFile()) && !named {
			w.t.Fatalf("%q is %v and not %v, and is not named", name, got, edit[0])
		}
	}
	for name, edit := range undo.edits {
		if _, named := kept[repositoryOf(name)]; named {
			w.t.Fatalf("%q was restored in a repository that was left alone", name)
		} else if other, changed := others[name]; changed && edit[0].isFile() && edit[0] == other[1] && !w.isAgain(name, edit[0], undo.tookBack) {
			w.t.Fatalf("someone else's %q was lost", name)
		}
	}
	got := listedKinds(result.GetRestored())
	for name, kind := range undo.kinds() {
		if got[name] == "" {
			w.t.Fatalf("%q was %s, and is not listed", name, kind)
		}
	}
	for name := range w.now {
		if repository := repositoryOf(name); name == repository+"/HEAD" && got[repository] != "" {
			w.wantWhole(repository)
		}
	}
}

// isAgain reports whether a path holds what one of the deeds found or left there.
func (w *world) isAgain(name string, n node, deeds []*deed) bool {
	return slices.ContainsFunc(deeds, func(d *deed) bool { edit, edited := d.edits[name]; return edited && (edit[0] == n || edit[1] == n) })
}

// othersRanGit reports whether anything else has happened that may have touched a repository's objects.
func (w *world) othersRanGit(undo *deed) bool {
	return len(undo.tookBack) > 0 && len(w.deeds)-1-slices.Index(w.deeds, undo.tookBack[0]) > len(undo.tookBack)
}
