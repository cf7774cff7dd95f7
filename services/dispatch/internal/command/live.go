package command

import (
	"context"
	"sync"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	maxPieceBytes = 256 << 10
	// maxLagBytes is how far a reader may fall behind the command before it skips ahead.
	maxLagBytes = 4 << 20
	// readWait is how long a read waits for more output.
	readWait = 5 * time.Second
	// lingerTime is how long after its call a command's output waits for its reader.
	lingerTime = 10 * time.Second
)

// live holds a session's commands in the foreground, by the number of their call. A reader
// takes their output from where it is kept anyway, so no command ever waits for one.
type live struct {
	mu       sync.Mutex
	commands map[uint64]*liveCommand
}

type liveCommand struct {
	output *output
	// followed says that there is a reader, or will be. The lock of live guards it.
	followed bool
	// over is closed once size is set: how much output the call's result is made of.
	over chan struct{}
	size int64
}

// offer lets a command's output be read, until end is called and any reader has had the rest.
func offer(call *tool.Call, o *output) (end func()) {
	l, c := tool.State[live](call.Session), &liveCommand{output: o, followed: call.Followed, over: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.commands == nil {
		l.commands = map[uint64]*liveCommand{}
	}
	l.commands[call.Number] = c
	return func() {
		c.size = o.size()
		close(c.over)
		l.mu.Lock()
		defer l.mu.Unlock()
		if c.followed {
			time.AfterFunc(lingerTime, func() { l.drop(call.Number) })
		} else {
			delete(l.commands, call.Number)
		}
	}
}

func (l *live) drop(number uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.commands, number)
}

func (l *live) follow(number uint64) *liveCommand {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.commands[number]
	if c != nil {
		c.followed = true
	}
	return c
}

// ReadOutput waits a while for a call's output from an offset on. It returns nil if the call runs no command now.
func ReadOutput(ctx context.Context, session *tool.Session, number uint64, offset int64) *reinsv1.CommandOutput {
	l := tool.State[live](session)
	c := l.follow(number)
	if c == nil || offset < 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	for {
		over, size := !isPending(c.over), c.output.size()
		if over {
			size = c.size
		}
		piece := c.piece(offset, size, over)
		if piece.Last {
			l.drop(number)
		}
		if piece.Last || piece.Text != "" || ctx.Err() != nil {
			return piece
		}
		select {
		case <-c.output.beyond(size):
		case <-c.over:
		case <-ctx.Done():
		}
	}
}

// piece holds back a character of which only a part has been written.
func (c *liveCommand) piece(offset, size int64, over bool) *reinsv1.CommandOutput {
	if size-offset > maxLagBytes {
		offset = size - maxPieceBytes
	}
	text, start := c.output.next(offset, int(min(max(size-offset, 0), maxPieceBytes)))
	last := over && start+int64(len(text)) >= size
	if !last {
		text = clip.Whole(text)
	}
	return &reinsv1.CommandOutput{Text: toolspec.Valid(text), Offset: uint64(start), NextOffset: uint64(start) + uint64(len(text)), Last: last}
}
