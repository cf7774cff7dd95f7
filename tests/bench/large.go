package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// repository makes a repository of so many small files, twenty to a folder, committed and packed as a clone would be.
func (l *lab) repository(count int) (string, error) {
	dir, err := l.workspace()
	if err != nil {
		return "", err
	}
	commit := bytes.NewBufferString("commit refs/heads/main\ncommitter Bench <bench@example.com> 0 +0000\ndata 0\n")
	for i := range count {
		text := fmt.Sprintf("package sub\n\nconst number = %d\n", i)
		fmt.Fprintf(commit, "M 644 inline pkg%d/sub%d/file%d.go\ndata %d\n%s", i/20%50, i/20, i%20, len(text), text)
	}
	clone := l.command(dir, "sh", "-c", "git fast-import --quiet && git reset --quiet --hard")
	clone.Stdin = commit
	err = clone.Run()
	syscall.Sync()
	return dir, err
}

// timeTurns returns the time of a session's first turn of three shell steps, and the median of its later ones.
// The model's very first reply comes after the pause.
func (l *lab) timeTurns(a agent, workspace string, pause time.Duration) (first, later float64, err error) {
	think := sync.OnceFunc(func() { time.Sleep(pause) })
	t := task{job: l.model.add(&job{steps: 3, before: func(int, *http.Request) { think() }}), agent: a, workspace: workspace}
	if t.session, err = a.open(workspace); err != nil {
		return 0, 0, err
	}
	var times []float64
	for range l.size(12, 2) {
		start := time.Now()
		if err := t.run(); err != nil {
			return 0, 0, err
		}
		times = append(times, ms(time.Since(start)))
		l.sleep(time.Duration(l.size(100, 0)) * time.Millisecond)
	}
	return times[0], median(times[1:]), errors.Join(t.verify(3*len(times)), os.Remove(filepath.Join(workspace, proofFile)))
}

// largeTurns times turns and an undo in a large repository.
func largeTurns(l *lab) ([]finding, error) {
	count := l.size(50_000, 200)
	workspace, err := l.repository(count)
	if err != nil {
		return nil, err
	}
	first := figures{grokBuild: math.NaN(), codexServer: math.NaN()}
	var undo, status float64
	later, err := l.on(func(a agent, c contender) (later float64, err error) {
		if first[c], later, err = l.timeTurns(a, workspace, 0); err == nil && c == reinsOnChat {
			undo, status, err = l.timeUndo(a.(*reins), workspace)
		}
		return later, err
	}, reinsOnChat, reinsApart, grokBuild, reinsOnResponses, codexServer)
	if err != nil {
		return nil, err
	}
	empty, err := l.workspace()
	if err != nil {
		return nil, err
	}
	pause := time.Duration(l.size(1000, 10)) * time.Millisecond
	var paused [2]float64
	for i, dir := range []string{workspace, empty} {
		err = errors.Join(err, l.with(reinsOnChat, func(a agent) (err error) {
			paused[i], _, err = l.timeTurns(a, dir, pause)
			return err
		}))
	}
	measure := fmt.Sprintf("A later turn of 3 shell steps on %d files", count)
	return []finding{
		later.versus(grokBuild, measure, "ms", atMost(1.0/3)),
		later.versus(codexServer, measure, "ms", atMost(1.0/15)),
		{"The same with the services apart, on PostgreSQL", "ms", later[reinsApart], string(grokBuild), later[grokBuild], target{}},
		first.versus(grokBuild, "The first such turn", "ms", target{}),
		first.versus(codexServer, "The first such turn", "ms", atMost(1)),
		{"The same if the model's first reply takes a second", "ms", paused[0], "an empty repository", paused[1], atMost(1.02)},
		{"Undo of a turn that changed 10 of them", "ms", undo, "`git status`", status, atMost(0.5)},
	}, err
}

func (l *lab) timeUndo(r *reins, workspace string) (undo, status float64, err error) {
	session, err := r.open(workspace)
	var undos, statuses []float64
	for try := 0; try < l.size(7, 1) && err == nil; try++ {
		edit := l.model.add(&job{steps: 1, calls: func(int) []call { return []call{shell("for i in $(seq 0 9); do echo >> pkg$i/sub$i/file0.go; done")} }})
		if err := r.turn(session, edit.prompt()); err != nil {
			return 0, 0, err
		}
		l.sleep(100 * time.Millisecond)
		start := time.Now()
		done, failure := r.sessions.RestoreFiles(r.ctx, &reinsv1.RestoreFilesRequest{SessionId: session})
		if undos = append(undos, ms(time.Since(start))); len(done.GetResult().GetRestored()) != 10 {
			return 0, 0, errors.Join(failure, fmt.Errorf("the undo did not restore 10 files: %v", done))
		}
		// The first run refreshes git's index, and would flatter the undo.
		for range 2 {
			start = time.Now()
			err = l.command(workspace, "git", "status", "--porcelain").Run()
		}
		statuses = append(statuses, ms(time.Since(start)))
	}
	return median(undos), median(statuses), err
}

// sharedIndex weighs a server whose sessions all have a job in one large repository.
func sharedIndex(l *lab) ([]finding, error) {
	count, sessions := l.size(100_000, 200), l.size(40, 2)
	workspace, err := l.repository(count)
	if err != nil {
		return nil, err
	}
	r, err := l.serveReins("")
	if err != nil {
		return nil, err
	}
	err = each(sessions, 4, func(i int) error {
		session, err := r.open(workspace)
		if err != nil {
			return err
		}
		return r.turn(session, l.model.add(&job{steps: 1, calls: func(int) []call { return []call{shell(fmt.Sprintf("echo > made%d; sleep 600 &", i))} }}).prompt())
	})
	return []finding{{fmt.Sprintf("Memory for %d sessions with a job on %d files, sandboxes included", sessions, count), "MiB", r.memory(), "the limit", 150, atMost(1)}}, err
}

// hugeTurns sets a repository against one of a tenth of its size.
func hugeTurns(l *lab) ([]finding, error) {
	count := l.size(500_000, 2000)
	r, err := l.serveReins("")
	var first, later, undo [2]float64
	for i, files := range []int{count / 10, count} {
		var workspace string
		if err == nil {
			workspace, err = l.repository(files)
		}
		if err == nil {
			first[i], later[i], err = l.timeTurns(r, workspace, 0)
		}
		if err == nil {
			undo[i], _, err = l.timeUndo(r, workspace)
		}
	}
	tenth := fmt.Sprint(count/10, " files")
	return []finding{
		{fmt.Sprintf("The first turn on %d files", count), "ms", first[1], tenth, first[0], target{}},
		{"A later turn there", "ms", later[1], tenth, later[0], atMost(2)},
		{"An undo there", "ms", undo[1], tenth, undo[0], atMost(2)},
	}, err
}
