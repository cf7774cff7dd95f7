package state

import (
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/goal"
)

// Entry is an event as the log holds it: with the host's own data, which no
// client is sent.
type Entry struct {
	*reinsv1.Event
	Host *internalv1.HostData
	// format1 marks an entry that upgrade has filled in.
	format1 bool
}

// Encode returns the bytes that are stored.
func (e Entry) Encode() ([]byte, error) {
	data, err := proto.Marshal(e.Event)
	if err != nil || e.Host == nil {
		return data, err
	}
	return proto.MarshalOptions{}.MarshalAppend(data, &internalv1.EventExtras{Host: e.Host})
}

// DecodeEntry reads what Encode wrote, in this version or an earlier one. An event
// of a kind that this version does not know has no Kind.
func DecodeEntry(data []byte) (Entry, error) {
	event, extras := &reinsv1.Event{}, &internalv1.EventExtras{}
	if err := proto.Unmarshal(data, event); err != nil {
		return Entry{}, err
	}
	err := proto.Unmarshal(event.ProtoReflect().GetUnknown(), extras)
	event.ProtoReflect().SetUnknown(nil)
	return upgrade(Entry{Event: event, Host: extras.Host}), err
}

// CauseOf says whose decision an event records.
func CauseOf(e *reinsv1.Event) reinsv1.Cause {
	var byHuman, byModel bool
	switch kind := e.Kind.(type) {
	case *reinsv1.Event_PromptChanged, *reinsv1.Event_StatusChanged, *reinsv1.Event_WorkspaceSurveyed, *reinsv1.Event_InstructionsRead, *reinsv1.Event_Notice:
		return reinsv1.Cause_CAUSE_HOST
	case *reinsv1.Event_ModelReplied, *reinsv1.Event_Delta, *reinsv1.Event_ToolStarted, *reinsv1.Event_InteractionRaised,
		*reinsv1.Event_LedgerChanged, *reinsv1.Event_StyleSelected, *reinsv1.Event_PlanPhaseChanged, *reinsv1.Event_CrewStarted:
		byModel = true
	case *reinsv1.Event_GoalChanged:
		change := kind.GoalChanged
		byModel = change.Change == GoalSet || change.Change == GoalCompleted || change.Goal.GetReason() == goal.ByModel
	// Queued input takes effect after the request that brought it.
	case *reinsv1.Event_TurnStarted:
		byHuman = kind.TurnStarted.Origin != reinsv1.TurnOrigin_TURN_ORIGIN_ROUND
	case *reinsv1.Event_InputDelivered:
		byHuman = true
	case *reinsv1.Event_InteractionClosed:
		byHuman = kind.InteractionClosed.Answer != nil
	}
	switch {
	case byHuman || e.Actor != "":
		return reinsv1.Cause_CAUSE_HUMAN
	case byModel:
		return reinsv1.Cause_CAUSE_MODEL
	}
	return reinsv1.Cause_CAUSE_HOST
}
