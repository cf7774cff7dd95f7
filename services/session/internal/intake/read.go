package intake

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
)

// Read gives a turn its one style. Outside auto mode it never looks at the
// request's words. What the style and the class allow is for policy to say.
func Read(mode, pick reinsv1.Mode, origin reinsv1.TurnOrigin, input *reinsv1.Input) (in *reinsv1.Intake, usedPick bool) {
	if mode != reinsv1.Mode_MODE_AUTO {
		return styled(mode, "It is the session's mode."), false
	}
	class, admin, how := reinsv1.RequestClass_REQUEST_CLASS_ACTION, false, "the host started this turn for"
	if origin == reinsv1.TurnOrigin_TURN_ORIGIN_INPUT {
		reading := Classify(input.GetText())
		class, admin, how = reading.Class, reading.Admin, "the request reads as"
		if input.GetRequestClass() != reinsv1.RequestClass_REQUEST_CLASS_UNSPECIFIED {
			class, how = input.GetRequestClass(), "the client marked the request as"
		}
	}
	why := fmt.Sprintf("The mode is auto, and %s %s.", how, names.Of(class))
	switch {
	case class == reinsv1.RequestClass_REQUEST_CLASS_ASK, class == reinsv1.RequestClass_REQUEST_CLASS_EXPLANATION:
		in = styled(reinsv1.Mode_MODE_CHAT, why)
	case class == reinsv1.RequestClass_REQUEST_CLASS_RESEARCH:
		in = styled(reinsv1.Mode_MODE_DIAGNOSE, why)
	case class == reinsv1.RequestClass_REQUEST_CLASS_PLAN:
		in = styled(reinsv1.Mode_MODE_PLAN, why)
	case pick != reinsv1.Mode_MODE_UNSPECIFIED && origin != reinsv1.TurnOrigin_TURN_ORIGIN_COMPACTION:
		in, usedPick = styled(pick, "The mode is auto, and the model picked this style for the next action."), true
	case admin:
		in = styled(reinsv1.Mode_MODE_ADMIN, why)
	default:
		in = styled(reinsv1.Mode_MODE_DEV, why)
	}
	in.RequestClass = class
	return in, usedPick
}

func styled(style reinsv1.Mode, why string) *reinsv1.Intake {
	return &reinsv1.Intake{Style: style, Why: why}
}

// WithPlanPhase reports the model's plan phase as the style. The disposition
// stays, because the phase is met on each call and is no part of the grant.
func WithPlanPhase(in *reinsv1.Intake, active bool) *reinsv1.Intake {
	out := proto.CloneOf(in)
	switch {
	case active && in.StyleAfterPlanPhase == reinsv1.Mode_MODE_UNSPECIFIED:
		out.Style, out.StyleAfterPlanPhase = reinsv1.Mode_MODE_PLAN, in.Style
		out.Why = "The model is in its own plan phase, until it calls exit_plan_mode."
	case !active && in.StyleAfterPlanPhase != reinsv1.Mode_MODE_UNSPECIFIED:
		out.Style, out.StyleAfterPlanPhase = in.StyleAfterPlanPhase, reinsv1.Mode_MODE_UNSPECIFIED
		out.Why = "The model has left its plan phase."
	}
	return out
}
