package judge

import reinsv1 "github.com/reins/reins/gen/reins/v1"

// clientsWayOut replaces advice that is meant for a model.
const clientsWayOut = "The session's level, posture, Plan gate and prohibitions hold for a client's command too."

// ForClient returns the side without the limits that are about the model: its mode and its plan phase.
func (s Side) ForClient() Side {
	s.Mode, s.Disposition, s.PlanPhase = reinsv1.Mode_MODE_DEV, reinsv1.Disposition_DISPOSITION_ACT, false
	return s
}
