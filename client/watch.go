package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// cursorHeader holds the cursor at which a tenant's stream starts.
const cursorHeader = "reins-cursor"

// Run sends a prompt and yields the session's events until that prompt's own turn
// or Goal has ended, or a human is needed. The last one is its result, unless an
// error ends the sequence. A lost connection is mended as Watch mends it, and the
// prompt is never run twice. Leaving the loop does not cancel the work; CancelTurn does.
func (c *Client) Run(ctx context.Context, req *reinsv1.RunRequest) iter.Seq2[*reinsv1.Event, error] {
	return runToEnd(ctx, c, req, &reinsv1.WatchSessionRequest{Deltas: req.GetDeltas(), CommandOutput: req.GetCommandOutput()}, c.Sessions.Run, (*reinsv1.RunResponse).GetEvent)
}

// RunCommand is Run for a command line of the caller's own. Its result has the outcome
// COMPLETED only if the command exited with 0, and the output in CommandResult.
func (c *Client) RunCommand(ctx context.Context, req *reinsv1.RunCommandRequest) iter.Seq2[*reinsv1.Event, error] {
	return runToEnd(ctx, c, req, &reinsv1.WatchSessionRequest{CommandOutput: req.GetCommandOutput()}, c.Sessions.RunCommand, (*reinsv1.RunCommandResponse).GetEvent)
}

// runToEnd repeats a request until an event has named its work, and from then on
// watches that, for the same extras.
func runToEnd[Req proto.Message, Res any](
	ctx context.Context, c *Client, req Req, extras *reinsv1.WatchSessionRequest,
	open func(context.Context, Req, ...grpc.CallOption) (grpc.ServerStreamingClient[Res], error), eventOf func(*Res) *reinsv1.Event,
) iter.Seq2[*reinsv1.Event, error] {
	return func(yield func(*reinsv1.Event, error) bool) {
		req := withRequestID(req)
		f := follower{client: c, at: proto.CloneOf(extras), yield: yield}
		f.at.UntilSettled = true
		var named bool
		f.follow(ctx, func(ctx context.Context) error {
			if named {
				return f.watch(ctx)
			}
			stream, err := open(ctx, req)
			return each(stream, err, func(r *Res) bool {
				e := eventOf(r)
				// These can precede the event that names the prompt's input or Goal.
				if !named && e.GetSessionCreated() == nil && e.GetInteractionClosed() == nil && e.GetPromptChanged() == nil {
					named, f.at.InputId = true, cmp.Or(e.GetInputQueued().GetInput(), e.GetTurnStarted().GetInput()).GetId()
					f.at.GoalRevision = e.GetGoalChanged().GetGoal().GetRevision()
				}
				repeated := e.GetSeq() > 0 && e.GetSeq() <= f.at.Cursor
				return repeated || f.deliver(e)
			})
		})
	}
}

// Watch yields a session's events after the request's cursor, each stored event
// once and in order, across lost connections, restarts and failovers. If a
// reply's deltas were cut short, it yields a delta with restart set for that agent.
func (c *Client) Watch(ctx context.Context, req *reinsv1.WatchSessionRequest) iter.Seq2[*reinsv1.Event, error] {
	return func(yield func(*reinsv1.Event, error) bool) {
		f := follower{client: c, at: proto.CloneOf(req), yield: yield}
		f.follow(ctx, f.watch)
	}
}

// WatchTenant yields the changes to the tenant's sessions, and goes on from the
// last one after a lost connection. An empty cursor starts now.
func (c *Client) WatchTenant(ctx context.Context, cursor string) iter.Seq2[*reinsv1.WatchTenantResponse, error] {
	return func(yield func(*reinsv1.WatchTenantResponse, error) bool) {
		at := cursor
		err := c.persist(ctx, func(ctx context.Context) error {
			stream, err := c.Sessions.WatchTenant(ctx, &reinsv1.WatchTenantRequest{Cursor: at})
			if err == nil && at == "" {
				// A stream that breaks before its first change must also go on from where it began.
				// If there is no header, Recv tells why.
				header, _ := stream.Header()
				at = strings.Join(header.Get(cursorHeader), "")
			}
			return each(stream, err, func(r *reinsv1.WatchTenantResponse) bool {
				at = r.GetCursor()
				return yield(r, nil)
			})
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// follower keeps the place in a session's log from one stream to the next.
type follower struct {
	client *Client
	at     *reinsv1.WatchSessionRequest
	yield  func(*reinsv1.Event, error) bool
	// midReply has the last delta of each agent whose reply is not complete.
	midReply []*reinsv1.Event
}

func (f *follower) follow(ctx context.Context, attempt func(context.Context) error) {
	if err := f.client.persist(ctx, attempt); err != nil {
		f.yield(nil, err)
	}
}

func (f *follower) watch(ctx context.Context) error {
	for len(f.midReply) > 0 {
		last := f.midReply[0]
		restart := &reinsv1.Event_Delta{Delta: &reinsv1.Delta{Restart: true}}
		if !f.deliver(&reinsv1.Event{SessionId: f.at.GetSessionId(), TurnId: last.GetTurnId(), AgentId: last.GetAgentId(), Depth: last.GetDepth(), Kind: restart}) {
			return nil
		}
	}
	stream, err := f.client.Sessions.WatchSession(ctx, proto.CloneOf(f.at))
	return each(stream, err, func(r *reinsv1.WatchSessionResponse) bool { return f.deliver(r.GetEvent()) })
}

func (f *follower) deliver(e *reinsv1.Event) (more bool) {
	if e.GetSeq() > 0 {
		f.at.SessionId, f.at.Cursor = e.GetSessionId(), e.GetSeq()
	}
	if e.GetDelta() != nil || e.GetModelReplied() != nil || e.GetCrewEnded() != nil || e.GetTurnEnded() != nil {
		f.midReply = slices.DeleteFunc(f.midReply, func(last *reinsv1.Event) bool { return e.GetTurnEnded() != nil || last.GetAgentId() == e.GetAgentId() })
	}
	if delta := e.GetDelta(); delta != nil && !delta.GetRestart() {
		f.midReply = append(f.midReply, e)
	}
	return f.yield(e, nil) && e.GetResult() == nil
}

// persist repeats attempt until it returns nil or fails for good.
func (c *Client) persist(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	retries := retrier{conn: c.conn}
	for {
		began := time.Now()
		err := attempt(ctx)
		// A stream that stayed up, even in silence, ended the last outage. The
		// bound is above the time that a connection attempt may take.
		if time.Since(began) > 2*connectTimeout || Reason(err) == reinsv1.ErrorReason_ERROR_REASON_WATCHER_TOO_SLOW {
			retries.recovered()
		}
		if err == nil || !retries.wait(ctx, err) {
			return err
		}
	}
}

// each passes on a stream's messages until visit returns false or the stream ends.
func each[M any](stream grpc.ServerStreamingClient[M], err error, visit func(*M) bool) error {
	for err == nil {
		var m *M
		if m, err = stream.Recv(); err == nil && !visit(m) {
			return nil
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
