package cli

import (
	"fmt"
	"strings"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

const (
	// slowCommand is how long the model's command prints before that is shown. Of a quicker one, the result says enough.
	slowCommand = time.Second
	// livePause keeps a command that prints without end from flooding the screen.
	livePause = 250 * time.Millisecond
	// endBytes is enough of an output's end to find it in the result.
	endBytes = 200
)

// liveOutput is what has come of a running command's output. It is dropped with the next result.
type liveOutput struct {
	// These are for a command that is shown as progress.
	tail  render.Tail
	depth uint32
	due   time.Time

	// These are for the user's own: how far it has been printed, and the last of that.
	next  uint64
	end   string
	whole bool
}

func (f *follower) followsOwnCommand() bool { return f.ownCommand && f.input != "" && !f.queued }

// takeOutput prints a piece of the user's own command, and gathers any other for showLive.
func (f *follower) takeOutput(e *reinsv1.Event) error {
	live, piece := &f.live, e.GetCommandOutput()
	if !f.followsOwnCommand() {
		if onShow := f.order.Add(e); len(onShow) > 0 {
			if live.depth = e.GetDepth(); live.due.IsZero() {
				live.due = time.Now().Add(slowCommand)
			}
			live.tail.Add(piece)
		}
		return nil
	}
	if piece.GetOffset() < live.next { // A new owner of the session has begun again.
		return nil
	}
	if missed := piece.GetOffset() - live.next; missed > 0 {
		live.end = ""
		f.progress(f.stderr.Warning(fmt.Sprintf("%d bytes of output are left out here, as they came faster than they were read.", missed)))
	}
	live.end += piece.GetText()
	live.end, live.next, live.whole = live.end[max(0, len(live.end)-endBytes):], piece.GetNextOffset(), piece.GetLast()
	return f.content(piece, piece.GetText(), render.Clean)
}

// showLive prints the gathered lines when they are due. Until stop is called, nothing else may print.
func (f *follower) showLive() (stop func()) {
	live := &f.live
	if live.due.IsZero() {
		return func() {}
	}
	show := func() {
		if text := f.stderr.Live(&live.tail, live.depth); text != "" {
			f.progress(text)
			live.due = time.Now().Add(livePause)
		}
	}
	wait := time.Until(live.due)
	if wait <= 0 {
		show()
		return func() {}
	}
	shown := make(chan struct{})
	timer := time.AfterFunc(wait, func() {
		defer close(shown)
		show()
	})
	return func() {
		if !timer.Stop() {
			<-shown
		}
	}
}

// unprinted returns the part of a result's text that follows what has been printed live, or false if it cannot tell.
func (live *liveOutput) unprinted(text string) (string, bool) {
	if live.next <= uint64(len(text)) && strings.HasSuffix(text[:live.next], live.end) {
		return text[live.next:], true
	}
	if i := strings.LastIndex(text, live.end); live.whole && i >= 0 {
		return text[i+len(live.end):], true
	}
	return "", live.whole
}
