package state

import (
	"fmt"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// upgrade fills in what an event of storage format 1 left implicit. Such an event
// has no cause. Its crews ran one at a time, so a depth was name enough for one.
func upgrade(e Entry) Entry {
	if e.Cause != reinsv1.Cause_CAUSE_UNSPECIFIED {
		return e
	}
	agentAt := func(depth uint32) string {
		if depth == 0 {
			return Root
		}
		return fmt.Sprint("crew_", depth)
	}
	e.format1, e.Cause, e.AgentId = true, CauseOf(e.Event), agentAt(e.Depth)
	if crew := e.GetCrewStarted(); crew != nil {
		crew.ParentAgentId = agentAt(e.Depth - 1)
	}
	return e
}

// clearsGrants reports whether a change of controls took the human's grants away.
// Format 1 did not record that, and cleared them when the level's number fell.
func (s State) clearsGrants(e Entry, changed *reinsv1.ControlsChanged) bool {
	return changed.GrantsCleared || e.format1 && changed.Controls.GetPermission() < s.Controls().GetPermission()
}
