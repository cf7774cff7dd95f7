package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/linematch"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	maxWait = 10 * time.Minute
	// untilWait is how long a pattern is waited for, unless the call says.
	untilWait = time.Minute
	// searchPause keeps a job that prints without end from being searched at each of its writes.
	searchPause = 5 * time.Millisecond
)

type jobArguments struct {
	ID     int    `json:"id,omitempty" doc:"Omit it to list the jobs."`
	Action string `json:"action,omitempty" enum:"output,stop"`
	Offset *int64 `json:"offset,omitempty" min:"0" doc:"Read a page from this byte."`
	Wait   int64  `json:"wait_seconds,omitempty" min:"0" doc:"The most to wait for its end, or for until."`
	Until  string `json:"until,omitempty" doc:"A regex to wait for in the new output."`
	Grep   string `json:"grep,omitempty" doc:"A regex to find in all the output."`
}

// A jobCall is a call of the job tool that names a job.
type jobCall struct {
	jobArguments
	call *tool.Call
	// until and grep are nil unless they were given.
	until, grep *linematch.Matcher
}

func prepareJob(call *tool.Call, args jobArguments) (plan tool.Plan, err error) {
	c := jobCall{jobArguments: args, call: call}
	switch {
	case args.ID == 0 && args.Action == "stop":
		return plan, errors.New("stop needs the id of a job")
	case args.ID == 0 && args.Until+args.Grep != "":
		return plan, errors.New("until and grep need the id of a job")
	}
	if c.until, err = matcher("until", args.Until); err != nil {
		return plan, err
	}
	if c.grep, err = matcher("grep", args.Grep); err != nil {
		return plan, err
	}
	return tool.Plan{Run: c.run}, nil
}

func matcher(argument, expr string) (*linematch.Matcher, error) {
	if expr == "" {
		return nil, nil
	}
	pattern, err := linematch.Compile(expr)
	if err != nil {
		return nil, fmt.Errorf(`%s is not a regular expression of RE2: %w. Put \ before a character that stands for itself`, argument, err)
	}
	return pattern.Matcher(), nil
}

func (c jobCall) run(ctx context.Context, _ *tool.Permit) (*reinsv1.ToolResult, error) {
	state := tool.State[jobs](c.call.Session)
	if c.ID == 0 {
		return toolspec.OK(state.list()), nil
	}
	j := state.find(c.ID)
	if j == nil {
		return nil, fmt.Errorf("there is no job %d; jobs do not outlive a restart of the server. %s", c.ID, state.list())
	}
	if c.Action == "stop" {
		j.stop()
	}
	notes := c.await(ctx, j, state.seenOf(j))
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}

	// The status is taken first: an ended job has no more output to come.
	status, text := state.showStatus(j), ""
	switch {
	case c.grep != nil:
		text = j.output.search(ctx, c.grep, *cmp.Or(c.Offset, new(int64)), room(c.call))
	case c.Offset != nil:
		text = j.page(*c.Offset, room(c.call))
	default:
		text = cmp.Or(state.unseen(j, room(c.call)), "(no new output)")
	}
	return toolspec.OK(Annotate(text, slices.Concat(state.takeBlocked(), j.hints(ctx, text), j.portHints(c.call, text), notes, []string{status}))), nil
}

// await waits for the job's end, or for the pattern in the output from an offset on. It returns a note on how the latter went.
func (c jobCall) await(ctx context.Context, j *job, from int64) (notes []string) {
	wait := time.Duration(min(c.Wait, int64(maxWait/time.Second))) * time.Second
	if wait == 0 && c.until != nil {
		wait = untilWait
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for rest := from; ; time.Sleep(searchPause) {
		over, size := !j.running() || waiting.Err() != nil, j.output.size()
		var grown <-chan struct{}
		if c.until != nil {
			var found []match
			if found, rest = j.output.find(ctx, c.until, rest, 1); len(found) > 0 {
				return []string{fmt.Sprintf("until matched: %q", j.output.lineAt(found[0].offset))}
			}
			grown = j.output.beyond(size)
		}
		if over {
			return c.missed(ctx, j, wait)
		}
		select {
		case <-grown:
		case <-j.ended:
		case <-waiting.Done():
		}
	}
}

// missed says why a wait ended without its pattern, if it had one.
func (c jobCall) missed(ctx context.Context, j *job, wait time.Duration) []string {
	if c.until == nil {
		return nil
	}
	note := fmt.Sprintf("until did not match within %v", wait)
	if !j.running() {
		note = "until did not match before the job ended"
	}
	if earlier, _ := j.output.find(ctx, c.until, 0, 1); len(earlier) > 0 {
		note += ", but it does match output that you have already been given"
	}
	return []string{note}
}
