package shell

import (
	"strconv"
	"strings"
)

const (
	maxRuns     = 256 // of one line
	maxLogBytes = 8 << 20
)

// A Run is one execution of an instrumented command.
type Run struct {
	// Site is the command's offset in the line.
	Site int
	// Args holds the expanded words, and Env the exported variables. The value of
	// an assignment that holds a command substitution is its text.
	Args []string
	Env  map[string]string
	// Dir is the folder, with no links in it.
	Dir string
	// Type is what bash's "type -t" says of Args[0], and Path is the file that it names.
	Type, Path string
	// Functions lists those that are exported, and Traps the shell's traps, as bash prints them.
	Functions, Traps string
	// Status is the exit status, or -1 until the command has ended.
	Status int
}

// A Log gathers what a [Script] reports, one NUL-terminated record at a time.
type Log struct {
	// Key is the one that the script was given.
	Key string
	// Start describes the shell before the line's first command.
	Start *Run
	// Runs are in the order in which they started.
	Runs []*Run
	// Damaged says that a record was forged, garbled, out of place or one too many.
	Damaged bool

	size int
	// Both are by the id of the shell's process.
	starting, running map[string]*Run
}

// Add takes in a record, without its NUL.
func (l *Log) Add(record string) {
	if l.starting == nil {
		l.starting, l.running = map[string]*Run{}, map[string]*Run{}
	}
	fields := strings.SplitN(record, " ", 4)
	if l.size += len(record); l.size > maxLogBytes || len(fields) < 4 || fields[0] != l.Key || !l.add(fields[1], fields[2], fields[3]) {
		l.Damaged = true
	}
}

// add applies one record of a shell process. "b" begins the description of a run, "r" says that it is
// whole, and "e" gives the exit status. Each tag in between fills in one field. See describer.
func (l *Log) add(process, tag, value string) (ok bool) {
	switch tag {
	case "b":
		site, err := strconv.Atoi(value)
		if err != nil {
			return false
		}
		l.starting[process] = &Run{Site: site, Env: map[string]string{}, Status: -1}
		return true
	case "e":
		run := l.running[process]
		status, err := strconv.ParseUint(value, 10, 8)
		if run == nil || err != nil {
			return false
		}
		run.Status = int(status)
		delete(l.running, process)
		return true
	}
	run := l.starting[process]
	if run == nil {
		return false
	}
	switch tag {
	case "a":
		run.Args = append(run.Args, value)
	case "v":
		name, text, _ := strings.Cut(value, "=")
		run.Env[name] = text
	case "d":
		run.Dir = value
	case "k":
		run.Type = value
	case "p":
		run.Path = value
	case "f":
		run.Functions = value
	case "t":
		run.Traps = value
	case "r":
		delete(l.starting, process)
		return l.started(process, run)
	default:
		return false
	}
	return true
}

func (l *Log) started(process string, run *Run) (ok bool) {
	if l.Start == nil {
		l.Start = run
		return run.Site < 0
	}
	if len(run.Args) == 0 || len(l.Runs) == maxRuns {
		return false
	}
	l.Runs, l.running[process] = append(l.Runs, run), run
	return true
}
