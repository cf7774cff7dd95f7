package cli

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
)

// interruptible returns a context that ends at the first Ctrl-C, SIGTERM or
// loss of the terminal. A second one ends the process.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Listening for it would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// follower prints a session's work with no terminal to draw on: under --json
// its events, and otherwise answers on stdout and all else on stderr.
type follower struct {
	call
	session string
	cursor  uint64
	// quiet leaves out the result of a stretch in which no work was done.
	quiet bool
	// transcript puts everything on stdout, in order, the human's words too.
	transcript bool
	// bystander takes no result for an answer.
	bystander bool
	// commandOutput asks for what commands print while they run, and ownCommand says that the input is one.
	commandOutput, ownCommand bool

	order render.Order
	live  liveOutput
	// worked is set once a turn has moved, or an interaction has closed.
	worked bool
	// turnEnded is set once a turn has ended in the stretch that is followed.
	turnEnded bool
	// reply is the model's last, held back because it may be the answer, and replyTurn is its turn.
	reply, replyTurn string
	// input is the id of the input that is followed, and queued is set while it waits for other work.
	input  string
	queued bool
	// unnamed is set from the sending of a prompt until an event gives its input's id.
	unnamed bool
}

// run sends a prompt, and follows it to its own result.
func (f *follower) run(interrupted context.Context, request *reinsv1.RunRequest) (*reinsv1.Result, error) {
	request.CommandOutput = f.commandOutput
	f.input, f.unnamed = "", request.GetGoal() == nil
	return f.follow(interrupted, f.Run(context.WithoutCancel(interrupted), request))
}

// await follows work from the last event that was printed to its result.
func (f *follower) await(interrupted context.Context, work repl.Work, deltas bool) (*reinsv1.Result, error) {
	request := work.Watch(f.session, f.cursor)
	request.CommandOutput = f.commandOutput
	request.Deltas, f.input, f.worked = deltas, work.InputID, work != repl.Work{}
	return f.follow(interrupted, f.Watch(context.WithoutCancel(interrupted), request))
}

// follow prints events up to their result. If interrupted ends first, it
// cancels the work and goes on, so that the work's real end is shown.
func (f *follower) follow(interrupted context.Context, events iter.Seq2[*reinsv1.Event, error]) (*reinsv1.Result, error) {
	f.turnEnded = false
	disarm, armed := func() {}, false
	defer func() { disarm() }()
	// A cancel that came before the input's id would end whatever else the session is doing.
	arm := func() {
		if !armed && f.session != "" && !f.unnamed {
			disarm, armed = f.cancelWhen(interrupted), true
		}
	}
	arm()
	f.ports.Follow(f.session)
	wipeCountdown, stopLive := func() {}, func() {}
	for e, err := range events {
		stopLive()
		if wipeCountdown(); err != nil {
			return nil, errors.Join(err, f.flush())
		}
		f.session = cmp.Or(f.session, e.GetSessionId())
		f.ports.Follow(f.session)
		if input := cmp.Or(e.GetInputQueued().GetInput(), e.GetTurnStarted().GetInput()); f.unnamed && input != nil {
			f.input, f.unnamed = input.GetId(), false
		}
		arm()
		if err := f.event(e); err != nil {
			return nil, err
		}
		if e.GetResult() != nil {
			return e.GetResult(), nil
		}
		wipeCountdown, stopLive = f.countdown(&f.order), f.showLive()
	}
	stopLive()
	wipeCountdown()
	return nil, errors.New("the server ended the stream without a result; `reins sessions list` shows where the session stands")
}

// cancelWhen cancels the input that is followed, or with none the turn, once interrupted
// ends. After disarm, which is for when the work's end is known, it has nothing more to say.
func (f *follower) cancelWhen(interrupted context.Context) (disarm func()) {
	chat, input := repl.Chat{Client: f.Client, Screen: f.stderr, Session: f.session}, f.input
	ctx, abandon := context.WithCancel(context.WithoutCancel(interrupted))
	stop := context.AfterFunc(interrupted, func() {
		switch reply, err := chat.CancelInput(ctx, input); {
		case ctx.Err() != nil:
		case err == nil:
			f.progress(reply.Text)
		case client.Reason(err) == reinsv1.ErrorReason_ERROR_REASON_STORAGE_FAILED:
			// The turn has been told to end all the same, but input that is queued still is.
			f.progress(f.stderr.Warning(describe(err)))
			for input != "" && client.Reason(err) == reinsv1.ErrorReason_ERROR_REASON_STORAGE_FAILED {
				select {
				case <-ctx.Done():
					return
				case <-time.After(time.Second):
					_, err = chat.CancelInput(ctx, input)
				}
			}
		default:
			f.progress(f.stderr.Failure("The turn could not be cancelled: " + describe(err)))
		}
	})
	return func() {
		stop()
		abandon()
	}
}
