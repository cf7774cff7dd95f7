package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

// event prints the session's next event, or holds it back until its place comes.
func (f *follower) event(e *reinsv1.Event) error {
	f.cursor = max(f.cursor, e.GetSeq())
	f.worked = f.worked || e.GetTurnStarted() != nil || e.GetTurnEnded() != nil || e.GetInteractionClosed() != nil || e.GetInteractionRaised() != nil
	f.turnEnded = f.turnEnded || e.GetTurnEnded() != nil
	switch {
	case e.GetResult() != nil && !f.worked && f.quiet:
		return nil
	case f.json:
		return render.WriteJSON(os.Stdout, e)
	case e.GetCommandOutput() != nil:
		return f.takeOutput(e)
	}
	if e.GetTurnStarted() != nil {
		f.releaseReply()
	}
	f.noteQueue(e)
	if err := f.showAll(f.order.Add(e)); err != nil || e.GetResult() == nil || f.transcript {
		return err
	}
	return f.answer(e.GetResult())
}

// flush prints what is held back, when no result is going to come.
func (f *follower) flush() error {
	defer f.releaseReply()
	return f.showAll(f.order.Flush())
}

func (f *follower) showAll(changes []transcript.Change) (err error) {
	for _, c := range changes {
		switch call := c.Entry.GetCall(); {
		case f.transcript:
			err = f.print(f.stdout.Transcript(c))
		case c.Kind == transcript.Finished && call.GetByClient() && f.input != "" && !f.queued:
			err = f.showOwnCommand(call.GetResult())
		default:
			f.showProgress(c)
		}
		if err != nil {
			return err
		}
		if c.Kind == transcript.Finished {
			f.live = liveOutput{}
		}
	}
	return nil
}

func (f *follower) showProgress(c transcript.Change) {
	if entry := c.Entry; c.Kind == transcript.Added && entry.GetDepth() == 0 && (entry.GetReply() != nil || entry.GetCall() != nil) {
		f.releaseReply()
		f.reply, f.replyTurn = entry.GetReply().GetText(), entry.GetTurnId()
	}
	f.progress(f.stderr.Progress(c))
}

// noteQueue says when the input that is followed has to wait, and when it no longer does.
func (f *follower) noteQueue(e *reinsv1.Event) {
	switch started := e.GetTurnStarted().GetInput(); {
	case f.input == "":
	case e.GetInputQueued().GetInput().GetId() == f.input:
		f.queued = true
		f.progress(f.stderr.Note("The session is busy, so the " + noun(e.GetInputQueued().GetInput()) + " is queued. Until its turn, what follows is other work."))
	case f.queued && started.GetId() == f.input:
		f.queued = false
		f.progress(f.stderr.Note("The " + noun(started) + "'s turn starts."))
	}
}

// releaseReply prints the reply that was held back, which has turned out to be no answer.
func (f *follower) releaseReply() {
	f.progress(f.stderr.Reply(f.reply))
	f.reply = ""
}

// answer prints a result's own text. That of a turn which went wrong is no answer,
// and a script must not take it for one. Markdown is laid out only for a terminal.
func (f *follower) answer(r *reinsv1.Result) error {
	// A result that is not an input's has the text of the latest turn, however long ago that ended.
	own := !f.bystander && (f.input != "" || f.turnEnded)
	isAnswer, text := own && r.GetStopReason() == reinsv1.StopReason_STOP_REASON_COMPLETED, r.GetFinalText()
	if isAnswer && f.replyTurn == r.GetTurnId() {
		f.reply = ""
	}
	switch f.releaseReply(); {
	case !isAnswer:
		return nil
	case f.stdout.Width > 0 && !json.Valid([]byte(text)):
		return f.print(f.stdout.Reply(text))
	}
	return f.print(strings.TrimRight(render.Clean(text), "\n"))
}

// summary puts the facts beside the model's word.
func (f *follower) summary(r *reinsv1.Result) string {
	note := "Session " + f.session
	if spend := render.Spend(r.GetUsage()); spend != "" {
		note = fmt.Sprintf("%s has used %s", note, spend)
	}
	return render.Lines(f.stderr.Facts(r.GetFacts()), f.stderr.Note(note+"."))
}

func noun(input *reinsv1.Input) string {
	if input.GetCommand() != nil {
		return "command"
	}
	return "prompt"
}
