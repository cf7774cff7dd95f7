package engine_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/services/internal/fault"
)

func TestSteeringOutlivesASummaryThatOmitsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	call := r.newSession()
	r.send(call, "rename the package")
	reply := r.hold()
	r.sent(r.engine.Send(t.Context(), call, &reinsv1.Input{Text: "leave the tests alone", Steer: true}))
	reply <- pt.Use("list_dir", nil)
	text := r.play(pt.Overflow(), pt.Say("A summary."), pt.Say("Done.")).LastUser()
	if strings.Count(text, "rename the package") != 1 || strings.Count(text, "leave the tests alone") != 1 {
		t.Errorf("after the compaction the model is told:\n%s", text)
	}
}

func TestARefusedSummaryIsReportedAsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	call := r.newSession()
	r.send(call, "hello")
	r.play(pt.Say("Hello."))
	r.result(call)
	r.done(r.engine.Compact(t.Context(), call, ""))
	refusal := pt.Reply{Text: "I cannot help with that.", Stop: pt.Refusal}
	r.play(refusal, refusal)
	if result := r.result(call); result.Outcome != reinsv1.Outcome_OUTCOME_FAILED || !strings.Contains(result.Detail, "declined") || result.Usage.Requests != 3 {
		t.Errorf("result = %v, want a failure that names the refusal, and counts its requests", result)
	}
	r.send(call, "go on")
	if !r.play(pt.Say("Done.")).Contains("Hello.") {
		t.Error("the refusal replaced the history")
	}
}

func TestAFullQueueStillFitsInOneMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	call := r.newSession()
	r.send(call, "work")
	r.hold()
	for range 6 {
		_, err := r.engine.Send(t.Context(), call, &reinsv1.Input{Text: strings.Repeat("x", 900<<10)})
		if err != nil && fault.ReasonOf(err) != fault.QuotaExceeded {
			t.Fatal(err)
		}
	}
	cancelled, err := r.engine.Cancel(t.Context(), call, "")
	r.must(err)
	if size := proto.Size(cancelled); len(cancelled.Returned) == 0 || size > 4<<20 {
		t.Errorf("%d inputs come back in %d bytes, which a client cannot receive", len(cancelled.Returned), size)
	}
}

func TestANarrowPromptKeepsThePosturesFloorWhenItIsRemade(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[modes.few]\npreset = \"few\"\n[permission_presets.few]\nmax_calls = 25\n")
	call := r.newSession()
	r.done(r.engine.SetPosture(t.Context(), call, "few"))
	r.send(call, "work")
	_, before, _ := strings.Cut(r.play(pt.Use("enter_plan_mode", nil)).System, "# Posture")
	styles, after, _ := strings.Cut(r.play(pt.Say("Done.")).System, "# Posture")
	if !strings.Contains(styles, "## plan") || !strings.Contains(before, "25") || after != before {
		t.Errorf("the posture's text was %q, and is now %q", before, after)
	}
}

func TestANarrowPromptFollowsAControlThatChangedWhileACrewWorked(t *testing.T) {
	t.Parallel()
	r := newRig(t, "[orchestration]\n")
	call := r.newSession()
	r.send(call, "work")
	r.play(pt.Use("crew", `{"prompt":"help"}`))
	reply := r.hold()
	r.done(r.engine.SetMode(t.Context(), call, reinsv1.Mode_MODE_PLAN))
	reply <- pt.Use("list_dir", nil)
	if tools := strings.Join(r.play(pt.Say("A report."), pt.Say("Done.")).ToolNames(), " "); strings.Contains(tools, "write_file") {
		t.Errorf("the parent is still offered %s", tools)
	}
}

func TestAnAnswerThatFailsItsSchemaIsNotQuotedWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	call := r.newSession()
	r.sent(r.engine.Send(t.Context(), call, &reinsv1.Input{Text: "count", OutputSchema: `{"type":"integer"}`}))
	long := pt.Say(`"` + strings.Repeat("x", 20_000) + `"`)
	nudge := r.play(long, long, long).LastUser()
	if detail := r.result(call).Detail; len(detail) > 5000 || len(nudge) > 5000 || !strings.Contains(detail, "integer") || !strings.Contains(nudge, "integer") {
		t.Errorf("the model is told %d bytes and the client %d, ending %q", len(nudge), len(detail), detail[max(len(detail)-80, 0):])
	}
}
