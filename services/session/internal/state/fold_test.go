package state_test

import (
	"errors"
	"slices"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/session/internal/state"
)

// knows reports whether the fold has a case for an event. An empty one may well panic there.
func knows(event *reinsv1.Event) (known bool) {
	defer func() { known = recover() != nil || known }()
	return !errors.Is(state.New().Apply(state.Entry{Event: event}), state.ErrUnknownKind)
}

func TestTheFoldKnowsEveryStoredKindAndANewKindChangesItsVersion(t *testing.T) {
	t.Parallel()
	neverStored := []protoreflect.Name{"delta", "command_output", "result"}
	kinds := (&reinsv1.Event{}).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields()
	for i := range kinds.Len() {
		event, kind := &reinsv1.Event{}, kinds.Get(i)
		event.ProtoReflect().Mutable(kind)
		if stored := !slices.Contains(neverStored, kind.Name()); knows(event) != stored {
			t.Errorf("%s: stored is %t, and the fold disagrees", kind.Name(), stored)
		}
	}
	if kindsByVersion := map[uint32]int{2: 34, 3: 34, 4: 35, 5: 36, 6: 37, 7: 38, 8: 38, 9: 38, 10: 38}; kindsByVersion[state.New().Version] != kinds.Len() {
		t.Errorf("there are now %d kinds: raise the fold's version, and note both here", kinds.Len())
	}
}

func TestAnEventOfAnUnknownKindChangesNothing(t *testing.T) {
	t.Parallel()
	s := state.New()
	if err := s.Apply(state.Entry{Event: &reinsv1.Event{Seq: 1}}); !errors.Is(err, state.ErrUnknownKind) || s.Seq != 0 {
		t.Errorf("the error is %v, and the state is at event %d", err, s.Seq)
	}
}

func TestOnlyASnapshotOfThisVersionIsRestored(t *testing.T) {
	t.Parallel()
	for newer, want := range []uint64{7, 0} {
		s := state.New()
		s.Seq, s.Version = 7, s.Version+uint32(newer)
		snapshot, err := s.Snapshot()
		if got := state.Restore(snapshot).Seq; err != nil || got != want {
			t.Errorf("a snapshot of version %d is restored at event %d, want %d: %v", s.Version, got, want, err)
		}
	}
}
