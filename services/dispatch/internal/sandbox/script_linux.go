package sandbox

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/shell"
)

// A script reaches bash on a pipe. So it is not among the shell's arguments, where "pgrep -f" would
// find it, and the shell can be started before the script is known.
//
// The shell is "bash -c fg", which by itself would only fail. The pipe is its start-up file, and makes
// "fg" an alias for the script. Bash then parses the script as it would its own argument, and replaces itself with the
// last command. An alias has no line numbers, so any lines before the last go through eval.

// scriptFD is the pipe's descriptor, until the script starts.
const scriptFD = 3

// maxSpareShells bounds those that wait in a pool's sandboxes, at about 300 KiB each.
const maxSpareShells = 128

// spares counts what decides whether a pool starts shells ahead.
type spares struct {
	waiting atomic.Int32
	scripts atomic.Int64 // ever started
}

// pace is a sandbox's reading of its pool's count of scripts.
type pace struct {
	scripts int64
	at      time.Time
}

// processorsBusy counts a script, and reports whether the pool's other sandboxes have kept the processors
// busy since this one's last. A shell started ahead only moves work to a time when one is idle, and
// adds a fifth to it.
func (b *box) processorsBusy() bool {
	const stepCost = 10 * time.Millisecond // of processor time, with room to spare
	now := &pace{b.spares.scripts.Add(1), time.Now()}
	last := b.pace.Swap(now)
	return last != nil && time.Duration(now.scripts-last.scripts-1)*stepCost > now.at.Sub(last.at)*time.Duration(runtime.GOMAXPROCS(0))
}

// pipeScript returns the command that runs its script from a pipe, and what to write there. That is
// empty if the script is to be an argument after all. With ahead, the next shell should be started
// when this one has ended.
func (b *box) pipeScript(cmd Command) (_ Command, startup string, ahead bool) {
	if ahead = !b.processorsBusy(); !ahead && shell.CannotSeeItsShell(cmd.Script) {
		return withScriptAsArgument(cmd), "", false
	}
	isSet := func(name string) bool { return b.env.get(name)+environ(cmd.Env).get(name) != "" }
	head, last, ok := shell.SplitLastLine(cmd.Script)
	if !ok || !strings.HasSuffix(Shell(), "bash") || slices.ContainsFunc([]string{"BASH_ENV", "BASHOPTS", "SHELLOPTS", "POSIXLY_CORRECT"}, isSet) {
		return withScriptAsArgument(cmd), "", false
	}
	if cmd.Args = []string{Shell(), "-c", "fg"}; isSet("SSH_CLIENT") || isSet("SSH2_CLIENT") {
		cmd.Args = slices.Insert(cmd.Args, 1, "--norc") // or it would read ~/.bashrc in the pipe's place
	}
	cmd.Env = append(slices.Clip(cmd.Env), "BASH_ENV=/proc/self/fd/3")

	const undo, evalAll = `shopt -u expand_aliases; unalias fg; true "$0"`, `eval "$BASH_EXECUTION_STRING"`
	var alias string
	switch {
	case head == "":
		alias = last
	case last == "":
		alias = evalAll
	default: // an escaped line break does count as a line
		alias = "eval " + quote(head+":") + "; " + strings.Repeat("\\\n", strings.Count(head, "\n")) + last
	}
	// Bash drops the later lines of an alias before version 5.1, and in any version if that alias is
	// removed meanwhile: hence the second, which stays.
	return cmd, "exec 3<&-; unset BASH_ENV; SECONDS=0; BASH_EXECUTION_STRING=" + quote(cmd.Script) + "; shopt -s expand_aliases; alias fg=__reins_script; " +
		"if ((BASH_VERSINFO * 100 + BASH_VERSINFO[1] < 501)); then alias __reins_script=" + quote(undo+"; "+evalAll) +
		"; else alias __reins_script=" + quote(undo+"\n"+alias) + "; fi\n", ahead
}

var escapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`)

// quote returns text as one word of bash, on one line.
func quote(text string) string { return "$'" + escapes.Replace(text) + "'" }

// spareShell waits for its script. A sandbox has one only while nothing else runs in it, so no
// command can see it or interfere with it.
type spareShell struct {
	id             uint32
	cmd            Command // what it was started as
	dir            stamp
	script, output *os.File
	count          *atomic.Int32 // of all the pool's
}

// suits reports whether the shell is the one that cmd would start.
func (s *spareShell) suits(cmd Command) bool {
	_, isFile := cmd.Stdout.(*os.File)
	return cmd.Stdin == nil && cmd.Report == nil && cmd.Stdout == cmd.Stderr && !isFile &&
		slices.Equal(cmd.Args, s.cmd.Args) && slices.Equal(cmd.Env, s.cmd.Env) && cmd.maxFile == s.cmd.maxFile &&
		cmd.Dir == s.cmd.Dir && stampOf(cmd.Dir+"/", false) == s.dir
}

// discard makes the shell exit.
func (s *spareShell) discard() {
	if s != nil {
		s.count.Add(-1)
		_, _ = s.script.Close(), s.output.Close()
	}
}

// startSpare starts the shell for a next command like the last, if the sandbox is idle.
func (b *box) startSpare() {
	b.sending.Lock()
	defer b.sending.Unlock()
	if b.spare != nil || b.busy() {
		return
	}
	s := &spareShell{cmd: b.lastShell, dir: stampOf(b.lastShell.Dir+"/", false), count: &b.spares.waiting}
	var files streams
	var err error
	if s.count.Add(1) <= maxSpareShells {
		if files.script, s.script, err = os.Pipe(); err == nil {
			s.output, files.stdout, err = os.Pipe()
		}
	}
	defer files.script.Close()
	defer files.stdout.Close()
	if files.stderr = files.stdout; files.stdout != nil && err == nil {
		if s.id, err = b.request(s.cmd, files, &command{spare: true}); err == nil {
			b.spare = s
			return
		}
	}
	s.discard()
}

// useSpare makes the spare shell the process of a command, if there is one that suits it.
func (b *box) useSpare(p *Process, cmd Command, startup string, emptied func()) bool {
	s := b.takeSpare(p, cmd, emptied)
	if s == nil {
		return false
	}
	_, _ = s.script.WriteString(startup) // if the shell has just died, its exit says so
	_ = s.script.Close()
	return true
}

func (b *box) takeSpare(p *Process, cmd Command, emptied func()) *spareShell {
	b.sending.Lock()
	defer b.sending.Unlock()
	s := b.spare
	// New shields would be put up only after the script had started.
	if s == nil || !s.suits(cmd) || b.guard.outdated() || b.needsShields() || b.link.send(&guest.Request{Verb: guest.Resume}) != nil {
		return nil
	}
	c := &command{exited: b.guard.watching(p.finish), emptied: emptied}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.commands[s.id] == nil || b.closing {
		return nil
	}
	b.commands[s.id], b.spare, p.id = c, nil, s.id
	s.count.Add(-1)
	p.read(s.output, cmd.Stdout, cmd.Later)
	return s
}

// dropSpare needs the lock for sending.
func (b *box) dropSpare() {
	if b.spare != nil {
		b.take(b.spare.id)
		b.spare.discard()
		b.spare = nil
	}
}
