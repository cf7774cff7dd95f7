package engine

import (
	"context"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

const (
	// followAfter is how long a command runs before its output is asked for. A quicker one costs only a timer.
	followAfter = 50 * time.Millisecond
	// followPause lets output gather between two pieces.
	followPause = 20 * time.Millisecond
	// drainWait is how long a result waits for the last pieces of its command's output.
	drainWait = 500 * time.Millisecond
)

// An outputFollower passes a running command's output from dispatch to the watchers that want it.
type outputFollower struct {
	agent   *agent
	request *internalv1.ReadOutputRequest
	// These say whose the pieces are.
	turnID, callID string
	depth          uint32
	// whole says that dispatch keeps the output even if the command ends before it is asked for.
	whole bool
}

// newOutputFollower returns nil for a call that runs no command. It needs the session's lock.
func (a *agent) newOutputFollower(call *internalv1.Call) *outputFollower {
	if call.Call.Name != commandTool {
		return nil
	}
	return &outputFollower{
		agent: a, request: &internalv1.ReadOutputRequest{Scope: a.scope(), Number: call.Number},
		turnID: a.st.Turn.Id, callID: call.Call.Id, depth: a.state().Depth,
		// A client's own command is run for its output, of which the result may hold only a part.
		whole: a.st.InCommand() && a.hub.WantsOutput(),
	}
}

// during follows the output while run makes the call. No piece is published after it has returned.
func (f *outputFollower) during(run func()) {
	if f == nil {
		run()
		return
	}
	ctx, cancel := context.WithCancel(f.agent.e.ctx)
	defer cancel()
	over, done := make(chan struct{}), make(chan struct{})
	follow := func() {
		defer close(done)
		defer f.agent.e.survivePanic()
		f.follow(ctx, over)
	}
	timer := time.AfterFunc(followAfter, follow)
	run()
	close(over)
	if timer.Stop() {
		if !f.whole {
			return
		}
		go follow()
	}
	wait := drainWait
	if f.agent.ctx.Err() != nil { // A stop is in a hurry.
		wait /= 5
	}
	defer time.AfterFunc(wait, cancel).Stop()
	<-done
}

func (f *outputFollower) follow(ctx context.Context, over <-chan struct{}) {
	a := f.agent
	for ended := false; ctx.Err() == nil; {
		var piece *reinsv1.CommandOutput
		if a.hub.WantsOutput() {
			read, _ := a.e.Dispatch.ReadOutput(ctx, f.request)
			piece = read.GetPiece()
		}
		// A command that has printed nothing needs no last piece.
		if piece.GetText() != "" || piece.GetLast() && piece.GetNextOffset() > 0 {
			piece.CallId, f.request.Offset = f.callID, piece.NextOffset
			a.hub.Publish(&reinsv1.Event{
				TurnId: f.turnID, AgentId: a.id, Depth: f.depth, Cause: reinsv1.Cause_CAUSE_HOST, Kind: &reinsv1.Event_CommandOutput{CommandOutput: piece},
			})
		}
		if piece.GetLast() || ended && piece == nil {
			return
		}
		pause := followPause
		if piece == nil {
			pause = 5 * followPause
		}
		select {
		case <-over:
			ended = true
		case <-time.After(pause):
		}
	}
}
