package intake

import (
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
)

func TestTheIntakeFollowsTheModeAndOnlyUnderAutoTheRequest(t *testing.T) {
	t.Parallel()
	const (
		none, auto, admin = reinsv1.Mode_MODE_UNSPECIFIED, reinsv1.Mode_MODE_AUTO, reinsv1.Mode_MODE_ADMIN
		human             = reinsv1.TurnOrigin_TURN_ORIGIN_INPUT
		question, order   = "What does this function do?", "Add a flag."
	)
	for _, tc := range []struct {
		mode, pick reinsv1.Mode
		origin     reinsv1.TurnOrigin
		text       string
		class      reinsv1.RequestClass
		want       string
		usedPick   bool
	}{
		{mode: reinsv1.Mode_MODE_CHAT, origin: human, text: question, want: "chat"},
		{mode: reinsv1.Mode_MODE_DEV, pick: admin, origin: human, text: order, class: reinsv1.RequestClass_REQUEST_CLASS_PLAN, want: "dev"},
		{mode: reinsv1.Mode_MODE_PLAN, origin: human, text: order, want: "plan"},
		{mode: reinsv1.Mode_MODE_DIAGNOSE, origin: reinsv1.TurnOrigin_TURN_ORIGIN_ROUND, want: "diagnose"},
		{mode: auto, origin: human, text: order, want: "dev action"},
		{mode: auto, origin: human, text: "Restart nginx.", want: "admin action"},
		{mode: auto, pick: admin, origin: human, text: order, want: "admin action", usedPick: true},
		{mode: auto, pick: reinsv1.Mode_MODE_PLAN, origin: human, text: order, want: "plan action", usedPick: true},
		{mode: auto, pick: admin, origin: human, text: question, want: "chat explanation"},
		{mode: auto, pick: admin, origin: human, text: order, class: reinsv1.RequestClass_REQUEST_CLASS_RESEARCH, want: "diagnose research"},
		{mode: auto, pick: admin, origin: reinsv1.TurnOrigin_TURN_ORIGIN_ROUND, want: "admin action", usedPick: true},
		{mode: auto, pick: none, origin: reinsv1.TurnOrigin_TURN_ORIGIN_PLAN_APPROVED, text: question, want: "dev action"},
		{mode: auto, pick: admin, origin: reinsv1.TurnOrigin_TURN_ORIGIN_COMPACTION, want: "dev action"},
	} {
		in, usedPick := Read(tc.mode, tc.pick, tc.origin, &reinsv1.Input{Text: tc.text, RequestClass: tc.class})
		if got := strings.TrimSpace(names.Of(in.Style) + " " + names.Of(in.RequestClass)); got != tc.want || usedPick != tc.usedPick {
			t.Errorf("%+v: got %q, and the pick used = %t", tc, got, usedPick)
		}
		inPhase := WithPlanPhase(in, true)
		if after := WithPlanPhase(inPhase, false); inPhase.Style != reinsv1.Mode_MODE_PLAN || after.Style != in.Style {
			t.Errorf("%+v: the plan phase makes it %v, and leaves it %v", tc, inPhase, after)
		}
	}
}
