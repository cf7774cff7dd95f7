package check

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/shell"
)

const maxRecordBytes = 256 << 10

// A Watch follows the checks of one command line.
type Watch struct {
	// EditsBefore and EditsAfter say that other programs may write, before the first check or from there on.
	EditsBefore, EditsAfter bool
	// Prepared holds the names of files that only the steps before the checks mention.
	Prepared []string
	// ByClient says that the line is a client's own. It is set before Start.
	ByClient bool
	// Killed reports whether the kernel has killed a process that may be the line's. If it is set, that is before Start.
	Killed func() bool

	command, workspace string
	cfg                config.Checks
	parsed             shell.Line
	checks             []check
	rest               []check // those past maxChecksPerLine, which run unobserved
	script             shell.Script
	theirs             *os.File      // the shell's end of the socket
	mark               string        // written by End, behind all that the line wrote
	caughtUp           chan struct{} // closed when mark has been read

	mu        sync.Mutex
	log       shell.Log
	ended     bool
	listening bool // some process may still report
	code      int
	output    string
	// spared says, of each run that has ended, that no process had been killed by then.
	spared map[*shell.Run]bool
	// filesMaySkip holds what the project's settings said as each run began.
	filesMaySkip map[*shell.Run]bool
}

// NewWatch returns nil if the line, which starts in workspace, has no check.
func NewWatch(command, workspace string, cfg config.Checks) *Watch {
	parsed := shell.Parse(command)
	checks, rest := findWithRest(parsed.Programs, cfg, shell.Maybe)
	if len(checks) == 0 {
		return nil
	}
	w := &Watch{Prepared: prepared(command, checks), command: command, workspace: workspace, cfg: cfg, parsed: parsed, checks: checks, rest: rest}
	w.spared, w.filesMaySkip = map[*shell.Run]bool{}, map[*shell.Run]bool{}
	w.EditsBefore, w.EditsAfter = edits(command, parsed, checks)
	return w
}

// Start returns the script for bash to run in place of the line, and the file, if
// any, that must be its descriptor fd. End must follow.
func (w *Watch) Start(fd int) (script string, report *os.File, err error) {
	offsets := make([]int, len(w.checks))
	for i, c := range w.checks {
		offsets[i] = c.Offset
	}
	if w.script = shell.Instrument(w.command, w.parsed, offsets, fd); len(w.script.Sites) == 0 {
		return w.command, nil, nil
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return "", nil, err
	}
	w.theirs, w.log.Key, w.mark, w.caughtUp, w.listening = theirs, rand.Text(), rand.Text(), make(chan struct{}), true
	_, _ = ours.WriteString(w.log.Key + "\n") // An empty socket has room.
	go w.listen(ours)
	return w.script.Text, theirs, nil
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	_ = syscall.SetNonblock(pair[0], true) // so that the runtime's poller takes it
	return os.NewFile(uintptr(pair[0]), "checks"), os.NewFile(uintptr(pair[1]), "checks"), nil
}

// listen reads until the last process of the line is gone, which may be long after the line's end.
func (w *Watch) listen(ours *os.File) {
	defer ours.Close()
	caughtUp := sync.OnceFunc(func() { close(w.caughtUp) })
	records := bufio.NewScanner(ours)
	records.Buffer(nil, maxRecordBytes)
	records.Split(func(data []byte, _ bool) (int, []byte, error) {
		if record, _, whole := bytes.Cut(data, []byte{0}); whole {
			return len(record) + 1, record, nil
		}
		return 0, nil, nil
	})
	for records.Scan() {
		if record := records.Text(); record == w.mark {
			caughtUp()
		} else if record != "" {
			w.mu.Lock()
			w.log.Add(record)
			w.noteStarts()
			w.noteEnds()
			w.mu.Unlock()
		}
	}
	w.mu.Lock()
	w.listening, w.log.Damaged = false, w.log.Damaged || records.Err() != nil
	w.mu.Unlock()
	caughtUp()
	_, _ = io.Copy(io.Discard, ours) // A writer must neither block nor die.
}

// End takes the line's exit code, which is -1 if it was stopped, and its output.
// It returns when all that the line reported has been read.
func (w *Watch) End(code int, output string) {
	if w.theirs != nil {
		_, err := w.theirs.WriteString("\x00" + w.mark + "\x00")
		if _ = w.theirs.Close(); err == nil {
			<-w.caughtUp
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended, w.code, w.output = true, code, output
	w.noteEnds()
}

// codeOf returns a run's exit status, or -1. It needs the lock.
func (w *Watch) codeOf(run *shell.Run) int {
	if w.ended && run.Site == w.script.Final && run.Traps == w.log.Start.Traps {
		return w.code
	}
	return run.Status
}

// noteStarts reads the project's settings as each run begins, since the line may go on to change them. It needs the lock.
func (w *Watch) noteStarts() {
	for _, run := range w.log.Runs {
		if _, noted := w.filesMaySkip[run]; !noted {
			w.filesMaySkip[run] = filesMaySkip(run, w.workspace)
		}
	}
}

// noteEnds asks about kills as each run ends, since a later one is nothing to it. It needs the lock.
func (w *Watch) noteEnds() {
	for _, run := range w.log.Runs {
		if _, noted := w.spared[run]; !noted && w.codeOf(run) >= 0 {
			w.spared[run] = w.Killed == nil || !w.Killed()
		}
	}
}

// results returns the latest run of each check so far, and whether there can be no more.
func (w *Watch) results() (all []*reinsv1.Check, final bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	add := func(label string, kind reinsv1.CheckKind, status reinsv1.CheckStatus, why string) {
		all = slices.DeleteFunc(all, func(old *reinsv1.Check) bool { return old.GetCommand() == label })
		all = append(all, &reinsv1.Check{Command: label, Kind: kind, Status: status, WhyUnknown: why, ByClient: w.ByClient})
	}
	for _, c := range find(w.parsed.Programs, w.cfg, shell.Yes) {
		if !slices.Contains(w.script.Sites, c.Offset) || w.log.Damaged && len(w.log.Runs) == 0 {
			add(unobservedLabel(c), c.kind, unknown, whyHidden)
		}
	}
	for _, run := range w.log.Runs {
		t := trial{Run: run, start: w.log.Start, line: shell.ParseArgs(run.Args), filesMaySkip: w.filesMaySkip[run]}
		if t.checks = find(t.line.Programs, w.cfg, shell.Yes); len(t.checks) == 0 {
			continue
		}
		status, why := t.status(w.codeOf(run), w.output, w.printsAlone(t))
		switch {
		case status != passed:
		case w.ended && w.code < 0: // A check that is asked to stop may answer with any status.
			status, why = unknown, whyUnfinished
		case w.log.Damaged || !slices.Contains(w.script.Sites, run.Site):
			status, why = unknown, whyHidden
		case !w.spared[run]: // A runner may not notice that it has lost a worker.
			status, why = unknown, whyKilled
		}
		add(t.label(w.command, w.workspace), t.checks[0].kind, status, why)
	}
	for len(all) > maxChecksPerLine { // A pass gives way first, and a failure last.
		i := slices.IndexFunc(all, func(c *reinsv1.Check) bool { return c.GetStatus() == passed })
		if i < 0 {
			i = max(0, slices.IndexFunc(all, func(c *reinsv1.Check) bool { return c.GetStatus() != failed }))
		}
		all = slices.Delete(all, i, i+1)
	}
	if len(w.rest) > 0 {
		add(restLabel(w.rest), w.rest[0].kind, unknown, whyTooMany)
	}
	return all, w.ended && !w.listening
}

// printsAlone reports whether a report of tests in the line's output can only be that of t.
func (w *Watch) printsAlone(t trial) bool {
	tests := 0
	for _, run := range w.log.Runs {
		if slices.ContainsFunc(find(shell.ParseArgs(run.Args).Programs, w.cfg, shell.Yes), func(c check) bool { return c.kind == reinsv1.CheckKind_CHECK_KIND_TEST }) {
			tests++
		}
	}
	mayCut := !says(family(t.checks[0].Name), "whole", spaced(t.checks[0].Args))
	return tests == 1 && w.parsed.Opaque == "" && !slices.ContainsFunc(w.parsed.Programs, func(p shell.Program) bool {
		passesOn := slices.Contains([]string{"cd", "set", "export", "tee"}, p.Name) || mayCut && slices.Contains([]string{"head", "tail", "grep"}, p.Name)
		return !passesOn && p.Offset != t.Site && !slices.ContainsFunc(w.checks, func(c check) bool { return isPartOf(p, c) && slices.Contains(w.script.Sites, c.Offset) })
	})
}
