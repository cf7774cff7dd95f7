package engine_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/services/internal/fault"
)

func crews(count int, readOnly bool) pt.Reply {
	return pt.Calls(slices.Repeat([]pt.Call{pt.Tool("crew", pt.Args{"prompt": "change the file", "read_only": readOnly})}, count)...)
}

func TestReadOnlyCrewsRunSideBySideUpToTheLimit(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		readOnly      bool
		limit, atOnce int
	}{{true, 8, 4}, {true, 2, 2}, {false, 8, 1}} {
		r := newRig(t, fmt.Sprintf("[orchestration]\n[limits]\nparallel_calls = %d\n", c.limit))
		call := r.newSession()
		r.send(call, "work")
		r.play(crews(4, c.readOnly))
		for range 4 / c.atOnce {
			var asking []chan pt.Reply
			for range c.atOnce {
				asking = append(asking, r.hold())
			}
			for _, reply := range asking {
				reply <- pt.Say("Found it.")
			}
		}
		results := r.play(pt.Say("Done.")).Results()
		r.result(call)
		var working, most int
		for _, event := range r.events(call, 0) {
			if event.GetCrewStarted() != nil {
				working++
			} else if event.GetCrewEnded() != nil {
				working--
			}
			most = max(most, working)
		}
		// A crew's end is logged with its result, in the order of the calls.
		if most < c.atOnce || !c.readOnly && most != 1 || len(results) != 4 {
			t.Errorf("%+v: %d crews at once, and the results %q", c, most, results)
		}
	}
}

func TestAReadOnlyCrewCannotWrite(t *testing.T) {
	t.Parallel()
	for _, readOnly := range []bool{true, false} {
		r := newRig(t, "[orchestration]\n")
		call := r.newSession()
		r.send(call, "work")
		r.play(crews(1, readOnly), pt.Use("write_file", `{"path":"made","content":"x"}`), pt.Say("Tried."), pt.Say("Done."))
		r.result(call)
		if _, err := os.Stat(filepath.Join(r.workspace, "made")); (err != nil) != readOnly {
			t.Errorf("with read_only %t, looking for its file gave: %v", readOnly, err)
		}
	}
}

func TestADrainWithNoHandoverEndsATurnWhoseCrewIsWorking(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[orchestration]\n")
	call := r.newSession()
	r.send(call, "work")
	r.play(crews(1, false))
	reply, drained := r.hold(), make(chan struct{})
	go func() {
		defer close(drained)
		r.engine.Drain(context.WithoutCancel(t.Context()), false)
	}()
	r.eventually("the drain has begun", func() bool {
		other := call
		other.Session = "another"
		_, err := r.engine.Get(t.Context(), other)
		return fault.ReasonOf(err) == fault.ServiceUnavailable
	})
	reply <- pt.Use("list_dir", nil)
	<-drained
	r.crash()
	if result := r.result(call); result.StopReason != reinsv1.StopReason_STOP_REASON_INTERRUPTED || !strings.Contains(result.Detail, "server stopped") {
		t.Errorf("result = %v, want a turn that the shutdown ended", result)
	}
}
