package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/services/session/internal/engine"
	"github.com/reins/reins/services/session/internal/state"
)

func randomReply(random *rand.Rand) providertest.Reply {
	path := providertest.Args{"path": fmt.Sprint("file", random.IntN(3))}
	replies := []providertest.Reply{
		providertest.Say("Done."), providertest.Say("Done again."), {},
		providertest.Use("write_file", providertest.Args{"path": path["path"], "content": fmt.Sprint(random.Int())}),
		providertest.Calls(providertest.Tool("read_file", path), providertest.Tool("delete_file", path), providertest.Tool("no_such_tool", nil)),
		providertest.Use("update_plan", `{"plan":[{"step":"work","status":"pending"}]}`),
		providertest.Use("complete_step", `{"step":1}`),
		providertest.Use("enter_plan_mode", nil), providertest.Use("exit_plan_mode", nil), providertest.Use("exit_plan_mode", nil),
		providertest.Use("ask_user", `{"question":"Which?"}`),
		providertest.Use("request_permissions", `{"hosts":["example.com"],"reason":"docs"}`),
		providertest.Use("create_goal", `{"objective":"work"}`),
		providertest.Use("crew", `{"prompt":"help"}`),
	}
	return replies[random.IntN(len(replies))]
}

// act does one thing that a client might. The session may refuse it.
func (r *rig) act(ctx context.Context, call engine.Call, random *rand.Rand) {
	view, err := r.engine.Get(ctx, call)
	r.must(err)
	answer := func(answer *reinsv1.Answer) { _, _ = r.engine.Answer(ctx, call, view.Pending.GetId(), answer) }
	switch n := random.IntN(16); {
	case n == 0:
		_, _ = r.engine.Cancel(ctx, call, "")
	case n == 1:
		_, _ = r.engine.SetPlanGate(ctx, call, !view.Controls.PlanGateClosed)
	case n == 2:
		_, _ = r.engine.SetMode(ctx, call, reinsv1.Mode_MODE_DEV)
	case n == 3:
		_, _ = r.engine.Compact(ctx, call, "")
	case view.Pending.GetQuestion() != nil:
		answer(&reinsv1.Answer{Kind: &reinsv1.Answer_Text{Text: "this one"}})
	case view.Pending.GetPermission() != nil:
		answer(&reinsv1.Answer{Kind: &reinsv1.Answer_Permission{Permission: reinsv1.PermissionAnswer_PERMISSION_ANSWER_ONCE}})
	default:
		_, _ = r.engine.Send(ctx, call, &reinsv1.Input{Text: "go on"})
	}
	_, _ = r.engine.PauseGoal(ctx, call)
	r.must(r.engine.Watch(ctx, call, &reinsv1.WatchSessionRequest{Cursor: view.Cursor, UntilSettled: true}, func(event *reinsv1.Event) error {
		if event.GetStatusChanged().GetStatus() == state.Continuing {
			_, _ = r.engine.PauseGoal(ctx, call)
		}
		return nil
	}))
}

func TestTheStateIsTheSameFromTheLogAndFromASnapshotAtAnyEvent(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed_", seed), func(t *testing.T) {
			t.Parallel()
			r, ctx := newRig(t, "[orchestration]\nmax_depth = 2\n[personas.default]\nprompt = \"Work.\""), t.Context()
			go func(random *rand.Rand) {
				for {
					select {
					case reply := <-r.requests:
						reply <- randomReply(random)
					case <-ctx.Done():
						return
					}
				}
			}(rand.New(rand.NewPCG(seed, 1)))
			call, random := r.newSession(), rand.New(rand.NewPCG(seed, 2))
			for range 25 {
				r.act(ctx, call, random)
			}
			_, err := r.engine.Cancel(ctx, call, "")
			r.must(err)
			live, err := r.engine.Get(ctx, call)
			r.must(err)

			whole, restored, open := state.New(), state.New(), 0
			for whole.Seq < live.Cursor {
				events, err := r.options.Store.Events(ctx, call.Session, whole.Seq, 1)
				r.must(err)
				event := events[0]
				r.must(whole.Apply(event))
				r.must(restored.Apply(state.Entry{Event: proto.CloneOf(event.Event), Host: proto.CloneOf(event.Host)}))
				snapshot, err := restored.Snapshot()
				r.must(err)
				restored = state.Restore(snapshot)
				if open += len(event.GetModelReplied().GetReply().GetCalls()); event.GetToolFinished() != nil {
					open--
				}
				if event.GetTurnEnded() != nil && open != 0 {
					t.Fatalf("event %d ends a turn with %d calls that have no result", event.Seq, open)
				}
			}
			if !proto.Equal(whole.SessionState, restored.SessionState) {
				t.Errorf("snapshots changed the state:\n%s", cmp.Diff(whole.SessionState, restored.SessionState, protocmp.Transform()))
			}
			if diff := cmp.Diff(live, whole.View(call.Session), protocmp.Transform()); diff != "" {
				t.Errorf("the session in memory is not the fold of its log:\n%s", diff)
			}
		})
	}
}
