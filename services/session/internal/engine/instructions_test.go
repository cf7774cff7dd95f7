package engine_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
)

// slowInstructions is a dispatch whose next reads of instructions run out of time.
type slowInstructions struct {
	internalv1.DispatchServiceClient
	late atomic.Int32
}

func (d *slowInstructions) ReadInstructions(ctx context.Context, req *internalv1.ReadInstructionsRequest, options ...grpc.CallOption) (*internalv1.ReadInstructionsResponse, error) {
	if d.late.Add(-1) >= 0 {
		return nil, status.Error(codes.DeadlineExceeded, "late")
	}
	return d.DispatchServiceClient.ReadInstructions(ctx, req, options...)
}

func TestAWriteWaitsForInstructionsThatCameLate(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{"Use tabs.", ""} {
		r := newRig(t, "")
		dispatch := &slowInstructions{DispatchServiceClient: r.options.Dispatch}
		r.options.Dispatch = dispatch
		r.crash()
		r.must(os.Mkdir(filepath.Join(r.workspace, "sub"), 0o755))
		r.must(os.WriteFile(filepath.Join(r.workspace, "sub/AGENTS.md"), []byte(rules), 0o644))
		written := func() bool {
			_, err := os.Stat(filepath.Join(r.workspace, "sub/new"))
			return err == nil
		}
		list, write := pt.Tool("list_dir", pt.Args{"path": "sub"}), pt.Tool("write_file", pt.Args{"path": "sub/new", "content": "x"})
		call := r.newSession()
		r.send(call, "Add a file.")
		reply := r.hold()
		dispatch.late.Store(1)
		reply <- pt.Calls(list)
		r.play(pt.Calls(list, write))
		reply = r.hold()
		if request := r.latest.Load(); written() != (rules == "") || !request.Contains(rules) || request.Contains("have not seen") != (rules != "") {
			t.Fatalf("with the rules %q, written is %t after\n%s", rules, written(), request.Body)
		}
		reply <- pt.Calls(write)
		r.play(pt.Say("Done."))
		r.must(r.awaitTurnEnd(call, 0))
		told := slices.ContainsFunc(r.events(call, 0), func(e *reinsv1.Event) bool {
			return strings.Contains(e.GetNotice().GetText(), "could not be read in time")
		})
		if !written() || !told {
			t.Errorf("with the rules %q, written is %t and told is %t", rules, written(), told)
		}
	}
}
