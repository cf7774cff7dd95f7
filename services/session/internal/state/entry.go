package state

import (
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Entry is an event as the log holds it: with the host's own data, which no
// client is sent.
type Entry struct {
	*reinsv1.Event
	Host *internalv1.HostData
}

// Encode returns the bytes that are stored.
func (e Entry) Encode() ([]byte, error) {
	data, err := proto.Marshal(e.Event)
	if err != nil || e.Host == nil {
		return data, err
	}
	return proto.MarshalOptions{}.MarshalAppend(data, &internalv1.EventExtras{Host: e.Host})
}

// DecodeEntry reads what Encode wrote. An event of a kind that this version does
// not know has no Kind.
func DecodeEntry(data []byte) (Entry, error) {
	event, extras := &reinsv1.Event{}, &internalv1.EventExtras{}
	if err := proto.Unmarshal(data, event); err != nil {
		return Entry{}, err
	}
	err := proto.Unmarshal(event.ProtoReflect().GetUnknown(), extras)
	event.ProtoReflect().SetUnknown(nil)
	return Entry{Event: event, Host: extras.Host}, err
}
