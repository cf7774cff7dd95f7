package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/check"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/egress"
)

const (
	maxEndedJobs    = 16 // whose output a session keeps
	maxBlockedHosts = 4  // named in one result
)

// job is a command and its output. Only a background command, one that leaves processes running, or
// one with more output than its result holds, is given an id and kept.
type job struct {
	id      int
	callID  string
	started time.Time
	line    string
	timeout time.Duration // 0 is none
	spec    sandbox.Spec
	permit  *tool.Permit
	process *sandbox.Process
	output  *output
	watch   *check.Watch // nil if the line has no check

	exited   chan struct{} // closed when exit and timedOut are set; nil in the foreground
	exit     sandbox.Exit
	timedOut bool

	ended    chan struct{} // closed when no process is left; nil unless it has been a job
	endedAt  time.Time     // set before ended is closed, or else before it is kept
	stopping atomic.Bool   // it was told to stop while it ran
	expired  bool          // its survivors ran into the timeout; set before ended is closed

	// The session's jobs guard these.
	seen     int64 // how much output the job tool has shown
	endShown bool  // the job tool has said how it ended
}

// limit applies the command's timeout.
func (j *job) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if j.timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, j.timeout, errTimedOut)
}

// wait waits for the command's own exit.
func (j *job) wait(ctx context.Context) {
	j.exit = j.process.Wait(ctx)
	j.timedOut = j.exit.Stopped && errors.Is(context.Cause(ctx), errTimedOut)
	if j.watch != nil {
		code := j.exit.Code
		if j.exit.Stopped {
			code = -1
		}
		text, _ := j.excerpt(0, j.output.window)
		j.watch.End(code, text)
	}
}

// awaitSurvivors waits for what the command has left running, and stops it when ctx is done.
func (j *job) awaitSurvivors(ctx context.Context) {
	select {
	case <-j.process.Gone():
	case <-ctx.Done():
		j.expired = j.exit.Survivors
		j.process.Stop()
	}
}

func (j *job) stop() {
	if j.running() {
		j.stopping.Store(true)
		j.process.Stop()
		<-j.ended
	}
}

func (j *job) running() bool { return isPending(j.ended) }

// isPending reports whether a channel exists and has yet to be closed.
func isPending(c chan struct{}) bool {
	select {
	case <-c:
		return false
	default:
		return c != nil
	}
}

// status describes a job as a whole, with all that its command left running.
func (j *job) status() string {
	switch {
	case j.running():
		return "still running"
	case j.expired:
		return j.timeoutStatus()
	case !j.exit.Survivors || j.exit.Stopped:
		return j.exitStatus()
	case j.stopping.Load():
		return stoppedStatus
	default:
		return "ended, with no exit code of its own; the command that left it running had " + j.exitStatus()
	}
}

const stoppedStatus = "stopped, with all that it started; the output is partial"

func (j *job) timeoutStatus() string {
	return fmt.Sprintf("timed out after %v, and ended with all that it started; the output is partial. Raise timeout_seconds, or use background", j.timeout)
}

// exitStatus describes how the command itself ended.
func (j *job) exitStatus() string {
	switch {
	case j.timedOut:
		return j.timeoutStatus()
	case j.exit.Stopped:
		return stoppedStatus
	case j.exit.Code < 0:
		return "no exit code"
	default:
		return fmt.Sprintf("exit code %d", j.exit.Code)
	}
}

// jobs is what a session's commands leave behind.
type jobs struct {
	swept sync.Once

	mu      sync.Mutex
	lastID  int
	kept    []*job
	blocked []*egress.Refusal // since the last result
}

// outputDir returns the folder for saved output, cleared of what an earlier server left in it.
func (s *jobs) outputDir(sessionDir string) string {
	dir := filepath.Join(sessionDir, "output")
	s.swept.Do(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (s *jobs) add(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	j.id, s.kept = s.lastID, append(s.kept, j)
	ended := slices.DeleteFunc(slices.Clone(s.kept), (*job).running)
	slices.SortStableFunc(ended, func(a, b *job) int { return a.endedAt.Compare(b.endedAt) })
	for _, old := range ended[:max(0, len(ended)-maxEndedJobs)] {
		old.output.discard()
		s.kept = slices.DeleteFunc(s.kept, func(j *job) bool { return j == old })
	}
}

func (s *jobs) find(id int) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.kept, func(j *job) bool { return j.id == id }); i >= 0 {
		return s.kept[i]
	}
	return nil
}

func (s *jobs) list() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.kept) == 0 {
		return "There are no jobs."
	}
	var lines []string
	for _, j := range s.kept {
		status, _, _ := strings.Cut(j.status(), ",")
		lines = append(lines, fmt.Sprintf("job %d: %s, %d bytes of output: %.100q", j.id, status, j.output.size(), j.line))
	}
	return strings.Join(lines, "\n")
}

// listings counts the calls of Jobs.
var listings atomic.Uint64

// Jobs describes those that a session has, or has lately had, in the background. A later list has a higher serial.
func Jobs(session *tool.Session) (all []*internalv1.Job, serial uint64) {
	const lineBytes = 200
	s := tool.State[jobs](session)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.kept {
		if j.ended == nil {
			continue
		}
		job := &internalv1.Job{Id: uint32(j.id), CallId: j.callID, Started: j.started.UnixNano(), Command: clip.Head(j.line, lineBytes), EndShown: j.endShown}
		if !j.running() {
			job.Ending, job.HasUnreadOutput = strings.TrimPrefix(j.status(), "ended, with "), j.output.size() > j.seen
			if j.exit.Note != "" {
				job.Ending += ". " + strings.TrimSuffix(j.exit.Note, ".")
			}
		}
		all = append(all, job)
	}
	return all, listings.Add(1)
}

// showStatus returns a job's status for the model, which then needs no other word of its end.
func (s *jobs) showStatus(j *job) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	j.endShown = !j.running()
	return fmt.Sprintf("job %d: %s", j.id, j.status())
}

func (s *jobs) seenOf(j *job) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return j.seen
}

// unseen returns the output that no earlier call has shown.
func (s *jobs) unseen(j *job, room int) (text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	text, j.seen = j.excerpt(j.seen, room)
	return text
}

func (s *jobs) refused(refusal *egress.Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.blocked) < maxBlockedHosts && !slices.ContainsFunc(s.blocked, func(r *egress.Refusal) bool { return r.Host == refusal.Host }) {
		s.blocked = append(s.blocked, refusal)
	}
}

// takeBlocked returns a note for each host that was refused, since a program seldom says more than 403.
func (s *jobs) takeBlocked() (notes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, refusal := range s.blocked {
		notes = append(notes, "The sandbox blocked a connection to "+refusal.Host+": "+refusal.Error())
	}
	s.blocked = nil
	return notes
}

// excerpt returns the output from an offset on, or its head and tail if that is more than room,
// and the offset at which it ends.
func (j *job) excerpt(from int64, room int) (text string, end int64) {
	room = min(room, j.output.window) // a reload may have raised the limit since
	half := int64(room / 2)
	tail, end := j.output.last(from, room)
	if end-from <= int64(room) {
		return tail, end
	}
	head := clip.Whole(j.output.read(from, int(half)))
	tail = strings.ToValidUTF8(tail[max(0, len(tail)-int(half)):], "")
	next := from + int64(len(head))
	note := fmt.Sprintf("… %d bytes omitted; read them with job(id=%d, offset=%d), or search all the output with job(id=%[2]d, grep=PATTERN) …",
		end-int64(len(tail))-next, j.id, next)
	return Annotate(head, []string{note}) + "\n" + tail, end
}

func (j *job) page(offset int64, room int) string {
	size := j.output.size()
	if offset >= size {
		return fmt.Sprintf("(the output has only %d bytes)", size)
	}
	text := j.output.read(offset, room)
	if text == "" {
		return fmt.Sprintf("(only the first %s and the end of the output are kept; to see the rest, send it to a file)", j.output.kept())
	}
	if offset+int64(len(text)) < size {
		text = cmp.Or(clip.Whole(text), text) // a page always moves on
		next := offset + int64(len(text))
		return Annotate(text, []string{fmt.Sprintf("%d more bytes; go on with offset=%d", size-next, next)})
	}
	return text
}
