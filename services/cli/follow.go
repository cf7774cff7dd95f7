package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/signal"
	"strings"
	"syscall"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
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

	// worked is set once a turn has moved, or an interaction has closed.
	worked bool
	// reply is the model's last, held back because it may be the answer.
	reply string
}

// follow prints events up to their result. If interrupted ends first, it
// cancels the turn and goes on, so that the turn's real end is shown.
func (f *follower) follow(interrupted context.Context, events iter.Seq2[*reinsv1.Event, error]) (*reinsv1.Result, error) {
	f.worked, f.reply = false, ""
	disarm := func() bool { return false }
	defer func() { disarm() }()
	if f.session != "" {
		disarm = f.cancelWhen(interrupted)
	}
	var retry render.Retry
	wipeCountdown := func() {}
	for e, err := range events {
		if wipeCountdown(); err != nil {
			return nil, err
		}
		if f.session == "" {
			f.session = e.GetSessionId()
			disarm = f.cancelWhen(interrupted)
		}
		if err := f.event(e); err != nil {
			return nil, err
		}
		if e.GetResult() != nil {
			return e.GetResult(), nil
		}
		retry.Apply(e)
		wipeCountdown = f.countdown(retry)
	}
	wipeCountdown()
	return nil, errors.New("the server ended the stream without a result; `reins sessions list` shows where the session stands")
}

// settle follows the session from the last event that was printed.
func (f *follower) settle(interrupted context.Context, deltas bool) (*reinsv1.Result, error) {
	request := &reinsv1.WatchSessionRequest{SessionId: f.session, Cursor: f.cursor, UntilSettled: true, Deltas: deltas}
	return f.follow(interrupted, f.Watch(context.WithoutCancel(interrupted), request))
}

func (f *follower) cancelWhen(interrupted context.Context) (disarm func() bool) {
	request := &reinsv1.CancelTurnRequest{SessionId: f.session}
	return context.AfterFunc(interrupted, func() {
		if _, err := f.Sessions.CancelTurn(context.WithoutCancel(interrupted), request); err != nil {
			f.progress(f.stderr.Failure("The turn could not be cancelled: " + describe(err)))
		}
	})
}

func (f *follower) event(e *reinsv1.Event) error {
	f.cursor = max(f.cursor, e.GetSeq())
	f.worked = f.worked || e.GetTurnStarted() != nil || e.GetTurnEnded() != nil || e.GetInteractionClosed() != nil || e.GetInteractionRaised() != nil
	switch {
	case e.GetResult() != nil && !f.worked && f.quiet:
		return nil
	case f.json:
		return render.WriteJSON(os.Stdout, e)
	case f.transcript:
		return f.print(f.stdout.Transcript(e))
	case e.GetResult() != nil:
		return f.answer(e.GetResult())
	}
	if e.GetDepth() == 0 && (e.GetModelReplied() != nil || e.GetTurnStarted() != nil || e.GetToolStarted() != nil) {
		f.progress(f.stderr.Reply(f.reply))
		f.reply = e.GetModelReplied().GetReply().GetText()
	}
	if ended := e.GetTurnEnded(); ended.GetStopReason() == reinsv1.StopReason_STOP_REASON_COMPLETED {
		f.reply = ended.GetFinalText()
	}
	f.progress(f.stderr.Event(e))
	return nil
}

// answer prints the reply that was held back. That of a turn which went wrong
// is no answer, and a script must not take it for one. Markdown is laid out only
// for a terminal.
func (f *follower) answer(r *reinsv1.Result) error {
	if r.GetStopReason() != reinsv1.StopReason_STOP_REASON_COMPLETED {
		f.progress(f.stderr.Reply(f.reply))
		return nil
	}
	if f.stdout.Width > 0 && !json.Valid([]byte(f.reply)) {
		return f.print(f.stdout.Reply(f.reply))
	}
	return f.print(strings.TrimRight(render.Clean(f.reply), "\n"))
}

// summary puts the facts beside the model's word.
func (f *follower) summary(r *reinsv1.Result) string {
	note := "Session " + f.session
	if spend := render.Spend(r.GetUsage()); spend != "" {
		note = fmt.Sprintf("%s has used %s", note, spend)
	}
	return render.Lines(f.stderr.Facts(r.GetFacts()), f.stderr.Note(note+"."))
}
