package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/reins/reins/services/cli/internal/render"
)

// countdown keeps the time to a retry on the last line of stderr, if that is a
// terminal. The function that it returns wipes the line, so that more can be printed.
func (o output) countdown(order *render.Order) (wipe func()) {
	if o.json || o.stderr.Width == 0 || order.Countdown(time.Now()) == "" {
		return func() {}
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		// Spaces and returns work on any terminal, even a dumb one.
		shown := ""
		show := func(text string) {
			if text != shown {
				fmt.Fprintf(os.Stderr, "\r%*s\r%s", len(shown), "", text)
				shown = text
			}
		}
		defer show("")
		for tick := time.Tick(100 * time.Millisecond); ; {
			show(o.stderr.Fit(order.Countdown(time.Now())))
			select {
			case <-tick:
			case <-stop:
				return
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}
