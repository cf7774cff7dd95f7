// Package command holds the tools that run shell commands: run_command and job.
package command

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/check"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/share"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/shell"
	"github.com/reins/reins/services/internal/toolspec"
)

var (
	//go:embed run_command.txt
	runDescription string
	//go:embed job.txt
	jobDescription string
)

// stragglers is how long a process may outlive its command without becoming a job. One at the end
// of a process substitution, for example, needs a moment to finish.
const stragglers = 50 * time.Millisecond

var errTimedOut = errors.New("timed out")

type runArguments struct {
	Command    string `json:"command" doc:"The command line."`
	Timeout    int64  `json:"timeout_seconds,omitempty" doc:"End it after this long. The default suits builds and tests."`
	Background bool   `json:"background,omitempty" doc:"Return at once, and leave it running as a job."`
	ReadOnly   bool   `json:"read_only,omitempty" doc:"Run with the workspace read-only, beside other calls that only read."`
}

type runner struct {
	pool   *sandbox.Pool
	shares *share.Keeper
}

// Tools returns run_command and job.
func Tools(pool *sandbox.Pool, shares *share.Keeper) []tool.Tool {
	r := &runner{pool: pool, shares: shares}
	return []tool.Tool{
		toolspec.Define("run_command", reinsv1.ToolKind_TOOL_KIND_COMMAND, runDescription, r.prepare),
		toolspec.Define("job", reinsv1.ToolKind_TOOL_KIND_JOB, jobDescription, prepareJob),
	}
}

func (r *runner) prepare(call *tool.Call, args runArguments) (tool.Plan, error) {
	limits := call.Tenant.Limits
	timeout := time.Duration(args.Timeout) * time.Second
	switch most := int64(limits.MaxCommandTimeout.Seconds()); {
	case strings.TrimSpace(args.Command) == "":
		return tool.Plan{}, errors.New("command is empty")
	case strings.ContainsRune(args.Command, 0):
		return tool.Plan{}, errors.New(`command holds a NUL character; have printf '\0' write one`)
	case args.Timeout < 0 || args.Timeout > most:
		return tool.Plan{}, fmt.Errorf("timeout_seconds must be from 1 to %d; for a command with no end, leave it out and set background", most)
	case args.Timeout == 0 && !args.Background:
		timeout = limits.CommandTimeout.Duration
	}
	run := r.foreground
	if args.Background {
		run = r.background
	}
	watch := sync.OnceValue(func() *check.Watch {
		return check.NewWatch(args.Command, call.Scope.GetWorkspacePath(), call.Tenant.Checks)
	})
	return tool.Plan{
		Watch:      watch,
		Actions:    []*reinsv1.Action{tool.Command(args.Command)},
		Process:    true,
		Background: args.Background,
		ReadOnly:   args.ReadOnly,
		OnlyReads:  func() bool { return args.ReadOnly || shell.ReadsOnly(args.Command) },
		Run: func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
			if w := watch(); w != nil {
				w.ByClient, w.Killed = permit.Profile.GetForClient(), r.shares.KillsFromNow(call.Tenant.Name, !permit.Profile.GetUnsandboxed())
			}
			return run(ctx, call, permit, &job{callID: call.ID, started: time.Now(), line: args.Command, timeout: timeout, watch: watch()})
		},
	}, nil
}

func (r *runner) start(call *tool.Call, permit *tool.Permit, j *job) (err error) {
	state := tool.State[jobs](call.Session)
	j.permit = permit
	j.spec = sandbox.SpecFor(call.Scope, permit.Profile)
	j.output = newOutput(call.Tenant.Limits.ToolOutputBytes, func() (string, int64) {
		dir := state.outputDir(r.pool.SessionDir(j.spec.Tenant, j.spec.Session))
		return dir, r.shares.Writes(j.spec.Tenant, dir).Bytes / 4 // Output must not be what uses the room up.
	})

	if err := connect(&j.spec, call, permit); err != nil {
		return err
	}
	spec := j.spec
	spec.Notify = call.Session.Notify
	spec.Keep = func(end func()) func() { return permit.Keep(tool.Resident{Stop: end}) }

	cmd := sandbox.Command{Script: j.line, Stdout: j.output, Stderr: j.output, Later: j.output}
	if j.watch != nil && strings.HasSuffix(sandbox.Shell(), "bash") {
		if cmd.Script, cmd.Report, err = j.watch.Start(sandbox.ReportFD); err != nil {
			return err
		}
	}
	if j.process, err = r.pool.Start(spec, cmd); err != nil && j.watch != nil {
		j.watch.End(-1, "")
	}
	return err
}

func (r *runner) foreground(ctx context.Context, call *tool.Call, permit *tool.Permit, j *job) (*reinsv1.ToolResult, error) {
	if err := r.start(call, permit, j); err != nil {
		return nil, err
	}
	defer offer(call, j.output)()
	limited, cancel := j.limit(ctx)
	defer cancel()
	j.wait(limited)
	state := tool.State[jobs](call.Session)
	survivors := adoptSurvivors(call, permit, j)
	if j.id == 0 && j.output.size() > int64(room(call)) {
		j.output.shelve()
		j.endedAt = time.Now()
		state.add(j) // so that the rest can be read
	}
	text := state.unseen(j, room(call))
	text = Annotate(text, slices.Concat(state.takeBlocked(), j.hints(ctx, text), j.portHints(call, text), survivors))
	switch {
	case j.exit.Stopped && ctx.Err() != nil:
		return tool.Interrupted(ctx, text), nil
	case j.timedOut:
		return toolspec.Result(reinsv1.CallStatus_CALL_STATUS_TIMED_OUT, Annotate(text, []string{j.exitStatus()})), nil
	case j.exit.Stopped:
		return toolspec.Result(reinsv1.CallStatus_CALL_STATUS_INTERRUPTED, Annotate(text, []string{j.exitStatus()})), nil
	}
	result := toolspec.OK(Annotate(text, []string{j.exitStatus()}))
	if j.exit.Code != 0 {
		result.Status = reinsv1.CallStatus_CALL_STATUS_FAILED
	}
	if j.exit.Code >= 0 {
		result.ExitCode = new(int32(j.exit.Code))
	}
	return result, nil
}

func (r *runner) background(_ context.Context, call *tool.Call, permit *tool.Permit, j *job) (*reinsv1.ToolResult, error) {
	if most := call.Tenant.Limits.Jobs; len(call.Session.Jobs()) >= most {
		return nil, fmt.Errorf("the session already has %d background jobs, which is the limit (limits.jobs); stop one with the job tool", most)
	}
	if err := r.start(call, permit, j); err != nil {
		return nil, err
	}
	j.exited = make(chan struct{})
	keep(call, permit, j, func() {
		ctx, cancel := j.limit(context.Background())
		defer cancel()
		j.wait(ctx)
		close(j.exited)
		j.awaitSurvivors(ctx)
	})
	return toolspec.OK(fmt.Sprintf("Started job %d. Read its output or stop it with the job tool.", j.id)), nil
}

// adoptSurvivors makes a job of what a command in the foreground has left running, with & or as a
// daemon, and returns the note that says so.
func adoptSurvivors(call *tool.Call, permit *tool.Permit, j *job) []string {
	if !j.exit.Survivors || j.exit.Stopped {
		return nil
	}
	select {
	case <-j.process.Gone():
		return nil
	case <-time.After(stragglers):
	}
	if most := call.Tenant.Limits.Jobs; len(call.Session.Jobs()) >= most {
		j.process.Stop()
		return []string{fmt.Sprintf("What the command left running was stopped: the session already has %d jobs, which is the limit (limits.jobs).", most)}
	}
	keep(call, permit, j, func() { j.awaitSurvivors(context.Background()) })
	return []string{fmt.Sprintf("What the command left running is now job %d. Read its output or stop it with the job tool.", j.id)}
}

// keep lists a job, and keeps it under policy's review, until wait returns.
func keep(call *tool.Call, permit *tool.Permit, j *job, wait func()) {
	j.ended = make(chan struct{})
	tool.State[jobs](call.Session).add(j)
	gone := permit.Keep(tool.Resident{Job: j.line, Actions: permit.Actions, Stop: j.stop})
	go func() {
		wait()
		j.output.shelve()
		gone()
		j.endedAt = time.Now()
		close(j.ended)
	}()
}

// room is how much of a result may be output, with the rest left for notes.
func room(call *tool.Call) int {
	limit := call.Tenant.Limits.ToolOutputBytes
	return limit - min(limit*3/4, 2<<10)
}

// Annotate sets the host's notes apart from what a command printed.
func Annotate(text string, notes []string) string {
	for _, note := range notes {
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		text += "[" + note + "]"
	}
	return text
}
