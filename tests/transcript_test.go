package tests

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

var recordTranscripts = flag.Bool("transcript.record", false, "rewrite the fixtures in client/transcript/testdata from this run")

// A watched is a session whose every event is being received, the unstored ones too.
type watched struct {
	*harness.Session
	t      *testing.T
	env    *harness.Env
	server *harness.Server
	stream reinsv1.SessionService_WatchSessionClient
	events harness.Events
}

func watchLive(t *testing.T, env *harness.Env) *watched {
	w := &watched{t: t, env: env, server: env.Serve()}
	w.Session = w.server.NewSession(&reinsv1.SessionOptions{Controls: &reinsv1.Controls{Mode: reinsv1.Mode_MODE_DEV}})
	w.stream = harness.Call(t, w.server.Sessions.WatchSession, &reinsv1.WatchSessionRequest{SessionId: w.ID, Deltas: true, CommandOutput: true})
	w.receive(harness.Is((*reinsv1.Event).GetSessionCreated))
	return w
}

func (w *watched) receive(last func(*reinsv1.Event) bool) {
	w.t.Helper()
	for len(w.events) == 0 || !last(w.events[len(w.events)-1]) {
		r, err := w.stream.Recv()
		harness.Must(w.t, err)
		w.events = append(w.events, r.GetEvent())
	}
}

func folded(events harness.Events) *reinsv1.Transcript {
	fold := transcript.New()
	for _, e := range events {
		fold.Apply(e)
	}
	return fold.Transcript()
}

// outline has a line for each entry.
func outline(thread *reinsv1.Thread) (text string) {
	for _, entry := range thread.GetEntries() {
		m := entry.ProtoReflect()
		words := []string{string(m.WhichOneof(m.Descriptor().Oneofs().Get(0)).Name()), entry.GetMessage().GetText(), entry.GetReply().GetReasoning(), entry.GetReply().GetText(), entry.GetGoal().GetChange()}
		if note := entry.GetNote(); note != nil {
			words = append(words, string(note.ProtoReflect().WhichOneof(note.ProtoReflect().Descriptor().Oneofs().Get(0)).Name()))
		}
		if call := entry.GetCall(); call != nil {
			words = append(words, call.GetCall().GetName(), strings.TrimPrefix(call.GetResult().GetStatus().String(), "CALL_STATUS_"))
			for _, location := range call.GetLocations() {
				words = append(words, fmt.Sprint(location.GetPath(), ":", location.GetLine()))
			}
			for _, part := range call.GetResult().GetParts() {
				words = append(words, part.GetMediaType())
			}
		}
		if entry.GetInteraction().GetClosed().GetAnswer() != nil {
			words = append(words, "answered by", entry.GetInteraction().GetClosedBy())
		}
		text += strings.Repeat("  ", int(entry.GetDepth())) + strings.Join(strings.Fields(strings.Join(words, " ")), " ") + "\n" + outline(entry.GetCall().GetCrew().GetThread())
	}
	return text
}

// want checks the transcript of what was watched, and that a replay of the log gives the same.
func (w *watched) want(name, lines string) {
	w.t.Helper()
	cursor := w.Get().GetCursor()
	w.receive(func(e *reinsv1.Event) bool { return e.GetSeq() == cursor })
	live := folded(w.events)
	if got := outline(live.GetThread()); got != strings.TrimPrefix(lines, "\n") {
		w.t.Fatalf("got\n%s\nwant%s", got, lines)
	}
	if replay := folded(w.History()); !proto.Equal(live, replay) {
		w.t.Fatalf("live:\n%v\nreplay:\n%v", live, replay)
	}
	if *recordTranscripts {
		w.record(name)
	}
}

// record saves the events with the transcripts of some stretches of them.
func (w *watched) record(name string) {
	compact := func(m proto.Message) string {
		var out bytes.Buffer
		data, err := protojson.Marshal(m)
		harness.Must(w.t, cmp.Or(err, json.Compact(&out, data)))
		return out.String()
	}
	var cases, events []string
	add := func(name string, from, to int) {
		cases = append(cases, fmt.Sprintf(`{"name":%q,"from":%d,"to":%d,"transcript":%s}`, name, from, to, compact(folded(w.events[from:to]))))
	}
	add("all", 0, len(w.events))
	for _, moment := range []struct {
		name string
		is   func(*reinsv1.Event) bool
	}{
		{"a reply is written", func(e *reinsv1.Event) bool { return e.GetDelta().GetText() != "" }},
		{"a command prints", func(e *reinsv1.Event) bool { return e.GetCommandOutput().GetOffset() > 0 }},
		{"a crew works", func(e *reinsv1.Event) bool { return e.GetToolStarted() != nil && e.GetDepth() > 0 }},
		{"a human is asked", harness.Is((*reinsv1.Event).GetInteractionRaised)},
		{"a retry is awaited", func(e *reinsv1.Event) bool { return e.GetNotice().GetRetryAt() != nil }},
		{"the turn stops", harness.Is((*reinsv1.Event).GetStopRequested)},
	} {
		if i := slices.IndexFunc(w.events, moment.is); i >= 0 {
			if add("until "+moment.name, 0, i+1); strings.HasPrefix(moment.name, "a c") || strings.HasPrefix(moment.name, "a h") {
				add("after "+moment.name, i+1, len(w.events))
			}
		}
	}
	for _, e := range w.events {
		events = append(events, compact(e))
	}
	text := fmt.Sprintf("{\"events\":[\n%s\n],\"cases\":[\n%s\n]}\n", strings.Join(events, ",\n"), strings.Join(cases, ",\n"))
	text = strings.NewReplacer(w.env.Workspace.Path, "/project", w.env.Home.Path, "/home/user", filepath.Dir(w.env.Workspace.Path)+"/", "/").Replace(text)
	harness.Must(w.t, os.WriteFile("../client/transcript/testdata/"+name+".json", []byte(text), 0o644))
}

func TestTheTranscriptOfWork(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `checks.test = ["sh test.sh"]`,
		pt.Reply{Reasoning: "Read first.", Text: "I will look.", Chunk: 6, Calls: []pt.Call{
			pt.Tool("read_file", pt.Args{"path": "a.txt", "offset": 2}), pt.Tool("read_file", pt.Args{"path": "dot.png"}), pt.Tool("grep", pt.Args{"pattern": "two"}),
		}},
		pt.Use("update_plan", pt.Args{"plan": []pt.Args{{"step": "Test it", "status": "pending"}}}),
		pt.Use("apply_patch", pt.Args{"patch": "*** Begin Patch\n*** Update File: a.txt\n@@\n-two\n+2\n*** Add File: b.txt\n+b\n*** End Patch"}),
		pt.Use("write_file", pt.Args{"path": "../notes", "content": "x"}),
		pt.Run("sh test.sh"),
		pt.Say("All tests pass."))
	env.Backend += "\nedit_tool = 'apply_patch'"
	var dot bytes.Buffer
	harness.Must(t, png.Encode(&dot, image.NewGray(image.Rect(0, 0, 8, 8))))
	env.Workspace.Fill(map[string]string{"AGENTS.md": "Be kind.", "a.txt": "one\ntwo\n", "dot.png": dot.String(), "test.sh": `
for step in 1 2; do echo "étape $step"; until [ -e step$step ]; do sleep 0.02; done; done; echo x > out.txt; exit 1`})
	env.Workspace.Commit()
	w := watchLive(t, env)
	w.Start("Fix it.")
	for _, step := range []string{"1", "2"} {
		w.receive(func(e *reinsv1.Event) bool { return strings.Contains(e.GetCommandOutput().GetText(), step) })
		if step == "2" {
			entries := folded(w.events).GetThread().GetEntries()
			harness.Contains(t, entries[len(entries)-1].GetCall().GetLive().GetText(), "étape 1\nétape 2\n")
			harness.Call(t, w.server.Sessions.SteerTurn, &reinsv1.SteerTurnRequest{SessionId: w.ID, Text: "Be brief."})
		}
		env.Workspace.Write("step"+step, "")
	}
	w.Settle()
	w.want("work", `
message Fix it.
turn_started
note instructions_read
reply Read first. I will look.
call read_file OK a.txt:2
call read_file OK dot.png:0 image/png
call grep OK
call update_plan OK
ledger
call apply_patch OK a.txt:0 b.txt:0
call write_file DENIED ../notes:0
call run_command FAILED out.txt:0 step1:0 step2:0
message Be brief.
reply All tests pass.
turn_ended
`)
}

func TestTheTranscriptOfCrews(t *testing.T) {
	t.Parallel()
	crew := func(prompt string) pt.Call { return pt.Tool("crew", pt.Args{"prompt": prompt, "read_only": true}) }
	env := harness.NewFunc(t, "[orchestration]", func(r *pt.Request) pt.Reply {
		switch asked := r.LastUser(); {
		case r.Step() > 0:
			return pt.Say("Done.")
		case strings.Contains(asked, "Review."):
			return pt.Calls(crew("Left."), crew("Right."))
		case strings.Contains(asked, "Left."):
			return pt.Calls(pt.Tool("list_dir", pt.Args{"path": "."}), pt.Command("echo left"))
		}
		return pt.Use("read_file", pt.Args{"path": "missing.txt"})
	})
	w := watchLive(t, env)
	w.Send("Review.")
	w.want("crews", `
message Review.
turn_started
call crew OK
  call list_dir OK .:0
  call run_command OK
  reply Done.
call crew OK
  call read_file FAILED missing.txt:0
  reply Done.
reply Done.
turn_ended
`)
}

func TestTheTranscriptOfAskingAHuman(t *testing.T) {
	t.Parallel()
	w := watchLive(t, harness.New(t, "",
		pt.Use("ask_user", pt.Args{"question": "Which?", "options": []string{"This", "That"}}),
		pt.Use("request_permissions", pt.Args{"hosts": []string{"example.com"}, "reason": "To read."}),
		pt.Say("Thanks."), pt.Say("My plan."), pt.Say("Carried out."),
		pt.Use("update_goal", pt.Args{"status": "complete"}), pt.Say("Reached.")))
	w.Send("Choose.")
	w.Answer(&reinsv1.Answer{Kind: &reinsv1.Answer_Text{Text: "This"}})
	w.Answer(&reinsv1.Answer{Kind: &reinsv1.Answer_Permission{Permission: reinsv1.PermissionAnswer_PERMISSION_ANSWER_DENY}})
	w.SetPlanGate(true)
	w.Send("Plan.")
	w.Answer(&reinsv1.Answer{Kind: &reinsv1.Answer_Plan{Plan: &reinsv1.PlanAnswer{Revision: 1, Decision: reinsv1.PlanDecision_PLAN_DECISION_APPROVE}}})
	w.SetGoal("Finish.", nil)
	w.Settle()
	w.want("asking", `
message Choose.
turn_started
call ask_user OK
interaction answered by local
call request_permissions DENIED
interaction answered by local
reply Thanks.
turn_ended
note controls_changed
message Plan.
turn_started
reply My plan.
interaction answered by local
turn_ended
note controls_changed
turn_started
reply Carried out.
turn_ended
goal set
turn_started
call update_goal OK
goal completed
reply Reached.
turn_ended
`)
}

func TestTheTranscriptOfARetryACancelAndAnUndo(t *testing.T) {
	t.Parallel()
	w := watchLive(t, harness.New(t, "",
		pt.Reply{Text: "Half a", Fault: pt.ErrorEvent}, pt.RateLimited("1"),
		pt.Calls(pt.Command("echo waiting; sleep 600"), pt.Tool("write_file", pt.Args{"path": "never.txt", "content": "x"})),
		pt.Use("write_file", pt.Args{"path": "a.txt", "content": "a"}), pt.Say("Written.")))
	w.Start("Wait.")
	w.receive(harness.Is((*reinsv1.Event).GetCommandOutput))
	w.Start("Queued.")
	w.Cancel()
	w.Settle()
	harness.ToResult(t, harness.Call(t, w.server.Sessions.RunCommand, &reinsv1.RunCommandRequest{SessionId: w.ID, Command: "echo mine"}))
	w.Send("Write.")
	harness.Call(t, w.server.Sessions.RestoreFiles, &reinsv1.RestoreFilesRequest{SessionId: w.ID})
	w.want("cancel", `
message Wait.
turn_started
notice
notice
call run_command INTERRUPTED
note input_returned
call write_file NOT_STARTED never.txt:0
turn_ended
turn_started
call run_command OK
turn_ended
message Write.
turn_started
call write_file OK a.txt:0
reply Written.
turn_ended
note files_restored
`)
}
