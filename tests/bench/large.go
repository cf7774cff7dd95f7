package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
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
	err = each(count/20, 2, func(folder int) error {
		path := filepath.Join(dir, fmt.Sprintf("pkg%d/sub%d", folder%50, folder))
		err := os.MkdirAll(path, 0o755)
		for i := range 20 {
			err = errors.Join(err, os.WriteFile(fmt.Sprintf("%s/file%d.go", path, i), fmt.Appendf(nil, "package sub\n\nconst number = %d\n", 20*folder+i), 0o644))
		}
		return err
	})
	// With this threshold git writes a pack, and not a file for each object.
	const commit = "git -c core.bigFileThreshold=1 add -A && git -c user.name=Bench -c user.email=bench@example.com -c gc.auto=0 commit -qm All && git repack -dq"
	err = errors.Join(err, l.command(dir, "sh", "-c", commit).Run())
	syscall.Sync()
	return dir, err
}

// timeTurns returns the time of a session's first turn of three shell steps, and the median of its later ones.
func (l *lab) timeTurns(a agent, workspace string) (first, later float64, err error) {
	t := task{job: l.model.add(&job{steps: 3}), agent: a, workspace: workspace}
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
	return times[0], median(times[1:]), t.verify(3 * len(times))
}

// largeTurns times turns and an undo in a large repository.
func largeTurns(l *lab) ([]finding, error) {
	count := l.size(50_000, 200)
	workspace, err := l.repository(count)
	if err != nil {
		return nil, err
	}
	firsts := []float64{math.NaN(), math.NaN()}
	var undo, status float64
	ours, theirs, err := l.onServers(func(s server) (later float64, err error) {
		r, isOurs := s.(*reins)
		if !isOurs {
			firsts[1], later, err = l.timeTurns(s, workspace)
		} else if firsts[0], later, err = l.timeTurns(s, workspace); err == nil {
			undo, status, err = l.timeUndo(r, workspace)
		}
		return later, errors.Join(err, os.Remove(filepath.Join(workspace, proofFile)))
	})
	return []finding{
		{fmt.Sprintf("The first turn of 3 shell steps on %d files", count), "ms", firsts[0], "Codex", firsts[1], atMost(1)},
		{"A later such turn", "ms", ours, "Codex", theirs, atMost(1.0 / 15)},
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
			first[i], later[i], err = l.timeTurns(r, workspace)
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
