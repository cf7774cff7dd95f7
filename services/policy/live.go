package policy

import (
	"cmp"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/policy/internal/grant"
	"github.com/reins/reins/services/policy/internal/judge"
)

// liveSide reads the controls and the config as they are now.
func (s *Service) liveSide(tenantName string, live *internalv1.LiveControls) (judge.Side, error) {
	t, err := s.tenant(tenantName)
	if err != nil {
		return judge.Side{}, err
	}
	controls := live.GetControls()
	rules := controls.GetProhibitions()
	prohibit, err := config.SessionProhibit(rules.GetCommands(), rules.GetPaths(), rules.GetHosts(), rules.GetTools())
	if err != nil {
		return judge.Side{}, fault.New(fault.InvalidArgument, "%v", err)
	}
	side := judge.Side{Tenant: t.indexed, Terms: grant.Terms{
		Mode:        cmp.Or(controls.GetMode(), reinsv1.Mode_MODE_CHAT),
		Disposition: clampOf(controls.GetMode()),
		Permission:  cmp.Or(controls.GetPermission(), reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY),
		GateClosed:  controls.GetPlanGateClosed(),
		PlanPhase:   live.GetPlanPhase(),
		Posture:     controls.GetPosture(),
		Prohibit:    prohibit,
		Digest:      t.digest,
		Settings:    t.inline,
	}}
	if side.Posture != "" {
		_, side.Preset, side.Unresolved = t.config.Posture(side.Posture)
	}
	return side, nil
}

// controlsFor returns the live controls as they bind a call or a job that already runs. The model's
// plan phase limits only new calls. The grants that the call used up still hold for it, until the
// human lowers the level, which clears every grant.
func controlsFor(running *internalv1.RunningProfile, live *internalv1.LiveControls) *internalv1.LiveControls {
	grants := live.GetHumanGrants()
	if live.GetControls().GetPermission() >= running.GetStartedAtLevel() {
		grants = slices.Concat(grants, running.GetUsedGrants())
	}
	return &internalv1.LiveControls{Controls: live.GetControls(), HumanGrants: grants}
}

// clampOf returns the limit that a mode sets by itself. A mode that this
// version does not know gets the tightest.
func clampOf(mode reinsv1.Mode) reinsv1.Disposition {
	switch {
	case mode == reinsv1.Mode_MODE_DIAGNOSE:
		return reinsv1.Disposition_DISPOSITION_RESEARCH
	case mode == reinsv1.Mode_MODE_PLAN, mode < 0, mode > reinsv1.Mode_MODE_FULL_AUTO:
		return reinsv1.Disposition_DISPOSITION_PLAN
	}
	return reinsv1.Disposition_DISPOSITION_ACT
}

// dispositionOf returns the disposition that an intake calls for: its own if it has one,
// as a crew's does, and otherwise that of its request's class or its style. Under
// auto, a turn with no style does not act.
func dispositionOf(intake *reinsv1.Intake, mode reinsv1.Mode) reinsv1.Disposition {
	style, class := cmp.Or(intake.GetStyleAfterPlanPhase(), intake.GetStyle()), intake.GetRequestClass()
	switch {
	case intake.GetDisposition() != 0:
		return intake.GetDisposition()
	case class == reinsv1.RequestClass_REQUEST_CLASS_ASK, class == reinsv1.RequestClass_REQUEST_CLASS_EXPLANATION,
		style == 0 && mode == reinsv1.Mode_MODE_AUTO:
		return reinsv1.Disposition_DISPOSITION_ANSWER
	}
	return clampOf(style)
}

// narrowest lets an intake clamp a turn whose mode does not, and never lift a clamp.
func narrowest(ofMode, ofIntake reinsv1.Disposition) reinsv1.Disposition {
	if ofMode == reinsv1.Disposition_DISPOSITION_ACT {
		return ofIntake
	}
	return ofMode
}
