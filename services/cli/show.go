package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

// event prints the session's next event, or holds it back until its place comes.
func (f *follower) event(e *reinsv1.Event) error {
	f.cursor = max(f.cursor, e.GetSeq())
	f.worked = f.worked || e.GetTurnStarted() != nil || e.GetTurnEnded() != nil || e.GetInteractionClosed() != nil || e.GetInteractionRaised() != nil
	switch {
	case e.GetResult() != nil && !f.worked && f.quiet:
		return nil
	case f.json:
		return render.WriteJSON(os.Stdout, e)
	case e.GetCommandOutput() != nil:
		return f.takeOutput(e)
	}
	return f.showAll(f.order.Add(e))
}

// flush prints what is held back, when no result is going to come.
func (f *follower) flush() error {
	defer f.releaseReply()
	return f.showAll(f.order.Flush())
}

func (f *follower) showAll(events []*reinsv1.Event) (err error) {
	for _, e := range events {
		switch {
		case f.transcript:
			err = f.print(f.stdout.Transcript(e))
		case e.GetToolFinished().GetByClient() && f.input != "" && !f.queued:
			err = f.showOwnCommand(e.GetToolFinished().GetResult())
		case e.GetResult() != nil:
			err = f.answer(e.GetResult())
		default:
			f.showProgress(e)
		}
		if err != nil {
			return err
		}
		if e.GetToolFinished() != nil {
			f.live = liveOutput{}
		}
	}
	return nil
}

func (f *follower) showProgress(e *reinsv1.Event) {
	if e.GetDepth() == 0 && (e.GetModelReplied() != nil || e.GetTurnStarted() != nil || e.GetToolStarted() != nil) {
		f.releaseReply()
		f.reply, f.replyTurn = e.GetModelReplied().GetReply().GetText(), e.GetTurnId()
	}
	switch started := e.GetTurnStarted().GetInput(); {
	case f.input == "":
	case e.GetInputQueued().GetInput().GetId() == f.input:
		f.queued = true
		f.progress(f.stderr.Note("The session is busy, so the " + noun(e.GetInputQueued().GetInput()) + " is queued. Until its turn, what follows is other work."))
	case f.queued && started.GetId() == f.input:
		f.queued = false
		f.progress(f.stderr.Note("The " + noun(started) + "'s turn starts."))
	}
	f.progress(f.stderr.Event(e))
}

// releaseReply prints the reply that was held back, which has turned out to be no answer.
func (f *follower) releaseReply() {
	f.progress(f.stderr.Reply(f.reply))
	f.reply = ""
}

// answer prints a result's own text. That of a turn which went wrong is no answer,
// and a script must not take it for one. Markdown is laid out only for a terminal.
func (f *follower) answer(r *reinsv1.Result) error {
	isAnswer, text := r.GetStopReason() == reinsv1.StopReason_STOP_REASON_COMPLETED && !f.bystander, r.GetFinalText()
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
