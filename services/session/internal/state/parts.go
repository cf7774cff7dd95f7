package state

import (
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Brought returns the parts that an event may be the first of its session to name.
func Brought(e *reinsv1.Event) []*reinsv1.Part {
	switch kind := e.Kind.(type) {
	case *reinsv1.Event_InputQueued:
		return kind.InputQueued.GetInput().GetParts()
	case *reinsv1.Event_TurnStarted:
		return kind.TurnStarted.GetInput().GetParts()
	case *reinsv1.Event_GoalChanged:
		return kind.GoalChanged.GetParts()
	case *reinsv1.Event_ToolFinished:
		return kind.ToolFinished.GetResult().GetParts()
	}
	return nil
}
