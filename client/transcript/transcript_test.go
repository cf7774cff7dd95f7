package transcript_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties()
	os.Exit(m.Run())
}

func folded(events []*reinsv1.Event) *reinsv1.Transcript {
	fold := transcript.New()
	for _, e := range events {
		fold.Apply(e)
	}
	return fold.Transcript()
}

// The console's version of the fold is held to the same files.
func TestRecordedSessions(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.json")
	if len(files) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, file := range files {
		var fixture struct {
			Events []json.RawMessage
			Cases  []struct {
				Name       string
				From, To   int
				Transcript json.RawMessage
			}
		}
		data, err := os.ReadFile(file)
		if err != nil || json.Unmarshal(data, &fixture) != nil || len(fixture.Cases) == 0 {
			t.Fatalf("%s cannot be read: %v", file, err)
		}
		decode := func(raw json.RawMessage, into proto.Message) {
			if err := protojson.Unmarshal(raw, into); err != nil {
				t.Fatal(file, err)
			}
		}
		events := make([]*reinsv1.Event, len(fixture.Events))
		for i, raw := range fixture.Events {
			events[i] = &reinsv1.Event{}
			decode(raw, events[i])
		}
		for _, c := range fixture.Cases {
			want := &reinsv1.Transcript{}
			if decode(c.Transcript, want); !proto.Equal(folded(events[c.From:c.To]), want) {
				t.Errorf("%s, %s: got\n%v\nwant\n%v", file, c.Name, folded(events[c.From:c.To]), want)
			}
		}
	}
}

func TestEveryKindOfEventAddsAnEntryOrIsListedAsOneThatNeedNot(t *testing.T) {
	const (
		neverShown = "session_created conversation_restored status_changed input_queued prompt_changed style_selected " +
			"plan_phase_changed workspace_surveyed reply_discarded session_updated result"
		changesNoEntry = "host_message delta"
		needsContent   = "input_delivered model_replied crew_ended stop_requested instructions_read command_output"
	)
	listed := strings.Fields(neverShown + " " + changesNoEntry + " " + needsContent)
	kinds := (&reinsv1.Event{}).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields()
	for i := range kinds.Len() {
		event, kind := &reinsv1.Event{Seq: 1}, kinds.Get(i)
		event.ProtoReflect().Mutable(kind)
		if adds := len(transcript.New().Apply(event)) > 0; adds == slices.Contains(listed, string(kind.Name())) {
			t.Errorf("%s: give it a case here and in the console's fold, or else list it", kind.Name())
		}
	}
}

// drawEvent makes events in any order, and not only in those of a real session, with ids that often meet.
func drawEvent(t *rapid.T) *reinsv1.Event {
	agents := []string{"", "a", "b"}
	depth := rapid.IntRange(0, 2).Draw(t, "agent")
	id, text := rapid.SampledFrom([]string{"1", "2"}).Draw(t, "id"), rapid.SampledFrom([]string{"", "x", "é\n"}).Draw(t, "text")
	offset := rapid.Uint64Range(0, 3).Draw(t, "offset")
	kind := rapid.SampledFrom([]string{
		`"delta": {"text": TEXT}`, `"delta": {"reasoning": TEXT}`, `"delta": {"restart": true}`,
		fmt.Sprintf(`"commandOutput": {"callId": ID, "text": TEXT, "offset": %d, "nextOffset": %d}`, offset, int(offset)+len(text)),
		`"turnStarted": {"input": {"text": TEXT}}`, `"turnEnded": {}`, `"inputDelivered": {"input": {"text": TEXT}}`,
		`"modelReplied": {"reply": {"text": TEXT, "calls": [{"id": ID, "name": "grep"}]}}`, `"modelReplied": {"reply": {"text": TEXT}}`,
		`"toolStarted": {"call": {"id": ID, "arguments": "{\"path\": \"p\"}"}}`, `"toolFinished": {"callId": ID, "result": {"changes": [{"path": TEXT}]}}`,
		fmt.Sprintf(`"crewStarted": {"callId": ID, "parentAgentId": %q}`, agents[max(depth-1, 0)]), `"crewEnded": {}`,
		`"interactionRaised": {"interaction": {"id": ID}}`, `"interactionClosed": {"interactionId": ID}`,
		`"notice": {"retryAt": "2030-01-01T00:00:00Z"}`, `"stopRequested": {"stopReason": "STOP_REASON_CANCELLED"}`, `"handedOver": {}`, `"compacted": {}`,
	}).Draw(t, "kind")
	e := &reinsv1.Event{}
	if err := protojson.Unmarshal([]byte("{"+strings.NewReplacer("TEXT", fmt.Sprintf("%q", text), "ID", fmt.Sprintf("%q", id)).Replace(kind)+"}"), e); err != nil {
		t.Fatal(err)
	}
	e.AgentId, e.Depth = agents[depth], uint32(depth)
	return e
}

func drawEvents(t *rapid.T) (live, stored []*reinsv1.Event) {
	live = rapid.SliceOfN(rapid.Custom(drawEvent), 10, 80).Draw(t, "events")
	for _, e := range live {
		if e.GetDelta() == nil && e.GetCommandOutput() == nil {
			stored = append(stored, e)
			e.Seq = uint64(len(stored))
		}
	}
	return live, stored
}

// withoutLive removes what only unstored events can give or take.
func withoutLive(thread *reinsv1.Thread) {
	thread.Draft, thread.RetryAt = nil, nil
	for _, entry := range thread.GetEntries() {
		if call := entry.GetCall(); call != nil && call.GetResult() == nil {
			call.Live = nil
		}
		if crew := entry.GetCall().GetCrew(); crew != nil {
			withoutLive(crew.GetThread())
		}
	}
}

func TestAReplayEqualsWhatWasWatchedLive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		live, stored := drawEvents(t)
		watched, replayed := folded(live), folded(stored)
		withoutLive(watched.GetThread())
		if withoutLive(replayed.GetThread()); !proto.Equal(watched, replayed) {
			t.Fatalf("live:\n%v\nreplay:\n%v", watched, replayed)
		}
	})
}

func TestARepeatedEventChangesNothingAndNoEventIsModified(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		live, _ := drawEvents(t)
		before, fold := fmt.Sprint(live), transcript.New()
		for i, e := range live {
			fold.Apply(e)
			// A delta has no place of its own, so a client sends a restart and not the same again.
			again := live[rapid.IntRange(0, i).Draw(t, "again")]
			if again.GetSeq() > 0 || again == e && e.GetCommandOutput() != nil {
				if changes := fold.Apply(again); len(changes) > 0 {
					t.Fatalf("%v gave %v", again, changes)
				}
			}
		}
		if !proto.Equal(fold.Transcript(), folded(live)) || fmt.Sprint(live) != before {
			t.Fatalf("got\n%v\nwant\n%v", fold.Transcript(), folded(live))
		}
	})
}

func TestChangesNameEachEntryOnceAndAfterItsParentEvenIfItIsForgotten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		live, _ := drawEvents(t)
		keeps, forgets := transcript.New(), transcript.New()
		added := map[string]bool{}
		var own []*reinsv1.Entry
		for _, e := range live {
			keeps.Apply(e)
			for _, c := range forgets.Apply(e) {
				if added[c.Entry.GetId()] == (c.Kind == transcript.Added) || c.Parent != nil && !added[c.Parent.GetId()] {
					t.Fatalf("%v gave %v", e, c)
				}
				if added[c.Entry.GetId()] = true; c.Kind == transcript.Added && c.Parent == nil {
					own = append(own, c.Entry)
				}
			}
			forgets.Forget()
		}
		if !slices.EqualFunc(own, keeps.Transcript().GetThread().GetEntries(), func(a, b *reinsv1.Entry) bool { return proto.Equal(a, b) }) {
			t.Fatalf("got\n%v\nwant\n%v", own, keeps.Transcript())
		}
	})
}

func started(tool, arguments string) (*transcript.Fold, *reinsv1.CallEntry) {
	fold := transcript.New()
	call := &reinsv1.ToolCall{Id: "1", Name: tool, Arguments: arguments}
	return fold, fold.Apply(&reinsv1.Event{Seq: 1, Kind: &reinsv1.Event_ToolStarted{ToolStarted: &reinsv1.ToolStarted{Call: call}}})[0].Entry.GetCall()
}

func TestLiveOutputHasNoGapAndIsBounded(t *testing.T) {
	fold, call := started("run_command", "{}")
	piece := func(offset int, text string) *reinsv1.LiveOutput {
		output := &reinsv1.CommandOutput{CallId: "1", Text: text, Offset: uint64(offset), NextOffset: uint64(offset + len(text))}
		fold.Apply(&reinsv1.Event{Kind: &reinsv1.Event_CommandOutput{CommandOutput: output}})
		return call.GetLive()
	}
	for _, c := range []struct {
		offset     int
		text, want string
	}{{0, "ab", "ab"}, {2, "cd", "abcd"}, {0, "ab", "abcd"}, {0, "abcde", "abcde"}, {9, "j", "…j"}, {10, "k", "…jk"}} {
		if got := piece(c.offset, c.text); got.GetText() != strings.TrimPrefix(c.want, "…") || got.GetSkipped() != strings.HasPrefix(c.want, "…") {
			t.Errorf("after %q at %d: got %v, want %q", c.text, c.offset, got, c.want)
		}
	}
	if got := piece(11, strings.Repeat("é", 1<<20)+"z").GetText(); len(got) > 32<<10 || !utf8.ValidString(got) || !strings.HasSuffix(got, "éz") {
		t.Errorf("kept %d bytes", len(got))
	}
}

func TestACallIsDescribedWhateverItsArguments(t *testing.T) {
	for _, c := range [][3]string{
		{"grep", `{"pattern": "a b", "path": "src", "offset": 3}`, "a b src [src:0]"},
		{"read_file", `{"path": "a", "offset": -1}`, "a [a:0]"},
		{"job", `{"id": 1, "action": "stop", "path": 7}`, "stop 1 []"},
		{"job", `{"id": "2", "until": "ready", "wait_seconds": 5}`, "2 until ready []"},
		{"job", `{"id": -1}`, "list []"},
		{"read_git", `{"operation": "diff", "staged": true, "revision": "HEAD~2", "path": "src"}`, "diff --staged HEAD~2 src [src:0]"},
		{"read_git", `{"operation": "status", "staged": false}`, "status []"},
		{"grep", `{"pattern": "x", "glob": "*.go"}`, "x *.go []"},
		{"complete_step", `{"step": 2}`, "step 2 []"},
		{"web_fetch", `{"url": "https://example.com"}`, "https://example.com []"},
		{"apply_patch", `{"input": "*** update file: a b \r\n*** Move to: c\r\n+*** Add File: d\n*** Delete File: c"}`, "a b c [a b:0 c:0]"},
		{"read_file", `["path"`, " []"},
	} {
		_, call := started(c[0], c[1])
		places := []string{}
		for _, location := range call.GetLocations() {
			places = append(places, fmt.Sprint(location.GetPath(), ":", location.GetLine()))
		}
		if got := fmt.Sprint(call.GetSubject(), " ", places); got != c[2] {
			t.Errorf("%s %s: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}
