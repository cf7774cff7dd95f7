package render_test

import (
	"bytes"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

// hostile sets the title, writes the clipboard, clears the screen, hides text and reverses it.
const hostile = "a\x1b]0;title\x07\x1b]52;c;eA==\x1b\\\x1b[2J\x1b[8mb\u009b2J\u202e\x08\x7f &#27;[2J &#x9b; z"

var ownStyles = regexp.MustCompile(`\x1b\[((1|2|3|4|9|31|32|33|36);?)*m`)

func inert(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(ownStyles.ReplaceAllString(text, ""), func(r rune) bool {
		return unicode.IsControl(r) && r != '\n' && r != '\t' || r == '\u202e'
	})
}

func TestCleanDropsColoursAndShowsOtherControls(t *testing.T) {
	for in, want := range map[string]string{
		"plain\ttext\né":           "plain\ttext\né",
		"\x1b[1;31mFAIL\x1b[0m":    "FAIL",
		"ls\x1b]0;; rm -r x\x07":   "ls␛]0;; rm -r x␇",
		"10%\r100%\r\n":            "10%\n100%\n",
		"\x9b2J \u009b2J \u202eab": "\uFFFD2J \uFFFD2J \uFFFDab",
	} {
		if got := render.Clean(in); got != want {
			t.Errorf("Clean(%q) = %q, want %q", in, got, want)
		}
	}
}

// variants returns m with hostile text in every string, once for each choice in its oneofs.
func variants(m protoreflect.Message) []protoreflect.Message {
	fields := m.Descriptor().Fields()
	type choice struct {
		field protoreflect.FieldDescriptor
		value protoreflect.Value
	}
	var others []choice
	for i := range fields.Len() {
		field := fields.Get(i)
		for n, value := range values(m, field) {
			if n == 0 && field.ContainingOneof() == nil {
				m.Set(field, value)
			} else {
				others = append(others, choice{field, value})
			}
		}
	}
	all := []protoreflect.Message{m}
	for _, other := range others {
		variant := proto.Clone(m.Interface()).ProtoReflect()
		variant.Set(other.field, other.value)
		all = append(all, variant)
	}
	return all
}

func values(m protoreflect.Message, field protoreflect.FieldDescriptor) (all []protoreflect.Value) {
	fresh := func() protoreflect.Value {
		if field.IsList() {
			return m.NewField(field).List().NewElement()
		}
		return m.NewField(field)
	}
	switch {
	case field.IsMap():
		labels := m.NewField(field)
		labels.Map().Set(protoreflect.ValueOfString(hostile).MapKey(), protoreflect.ValueOfString(hostile))
		return []protoreflect.Value{labels}
	case field.Kind() == protoreflect.StringKind:
		all = append(all, protoreflect.ValueOfString(hostile))
	case field.Kind() == protoreflect.Int32Kind && field.HasPresence():
		all = append(all, protoreflect.ValueOfInt32(1))
	case field.Enum() != nil:
		for i := range field.Enum().Values().Len() {
			all = append(all, protoreflect.ValueOfEnum(field.Enum().Values().Get(i).Number()))
		}
	case field.Message() != nil:
		for _, variant := range variants(fresh().Message()) {
			all = append(all, protoreflect.ValueOfMessage(variant))
		}
	}
	for i := 0; field.IsList() && i < len(all); i++ {
		list := m.NewField(field)
		list.List().Append(all[i])
		all[i] = list
	}
	return all
}

func eachVariant[M proto.Message](t *testing.T, empty M, show func(render.Screen, M) string) {
	t.Helper()
	shown := 0
	for _, variant := range variants(empty.ProtoReflect()) {
		for _, screen := range []render.Screen{{}, {Color: true, Width: 60}} {
			text := show(screen, variant.Interface().(M))
			if !inert(text) || !screen.Color && strings.Contains(text, "\x1b") {
				t.Fatalf("a control character got through: %q", text)
			}
			shown += strings.Count(text, "title")
		}
	}
	if shown == 0 {
		t.Errorf("no text of a %T was shown", empty)
	}
}

// The test walks the descriptors, so a field that is added later is covered.
func TestNoFieldOfAnyMessageReachesTheTerminalRaw(t *testing.T) {
	eachVariant(t, &reinsv1.Event{}, func(s render.Screen, e *reinsv1.Event) (text string) {
		var o render.Order
		var own actor
		_, hired := own.hires(hostile)
		hired.AgentId = hostile
		o.Add(numbered(&o, hired))
		for _, change := range append(o.Add(numbered(&o, e)), o.Flush()...) {
			text += s.Transcript(change)
		}
		return text
	})
	eachVariant(t, &reinsv1.CommandOutput{NextOffset: 1}, func(s render.Screen, piece *reinsv1.CommandOutput) string {
		var o render.Order
		feed(&o, actor{}.starts(hostile, "run_command", ""))
		o.Add(&reinsv1.Event{Kind: &reinsv1.Event_CommandOutput{CommandOutput: piece}})
		return strings.Join(s.Printing(&o, 5), "\n")
	})
	eachVariant(t, &reinsv1.Input{}, func(s render.Screen, input *reinsv1.Input) string {
		return s.Transcript(transcript.Change{Kind: transcript.Added, Entry: &reinsv1.Entry{Kind: &reinsv1.Entry_Message{Message: input}}})
	})
	eachVariant(t, &reinsv1.Reply{}, func(s render.Screen, reply *reinsv1.Reply) string {
		return s.Transcript(transcript.Change{Kind: transcript.Added, Entry: &reinsv1.Entry{Kind: &reinsv1.Entry_Reply{Reply: reply}}})
	})
	eachVariant(t, &reinsv1.Session{}, render.Screen.Session)
	eachVariant(t, &reinsv1.Facts{}, render.Screen.Facts)
	eachVariant(t, &reinsv1.Explanation{}, render.Screen.Explanation)
	eachVariant(t, &reinsv1.Interaction{}, render.Screen.HowToAnswer)
	eachVariant(t, &reinsv1.InspectResponse{}, func(s render.Screen, r *reinsv1.InspectResponse) string {
		return s.Findings(r.GetTier(), r.GetWalls())
	})
}

func TestACallsArgumentsAreCleanedAfterDecoding(t *testing.T) {
	call := &reinsv1.ToolCall{Name: "run_command", Arguments: `{"command":"ls\u001b[2J\nrm x"}`}
	started := &reinsv1.Event{Kind: &reinsv1.Event_ToolStarted{ToolStarted: &reinsv1.ToolStarted{Call: call}}}
	if got, want := feed(&render.Order{}, started), "● run_command ls␛[2J ⏎ rm x"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJSONEscapesControlsAndKeepsTheValue(t *testing.T) {
	var line bytes.Buffer
	if err := render.WriteJSON(&line, &reinsv1.Notice{Text: hostile + "\n"}); err != nil {
		t.Fatal(err)
	}
	var back reinsv1.Notice
	if err := protojson.Unmarshal(line.Bytes(), &back); err != nil || back.GetText() != hostile+"\n" {
		t.Errorf("read back %q, %v", back.GetText(), err)
	}
	if text := line.String(); !inert(text) || strings.Count(text, "\n") != 1 {
		t.Errorf("got %q", text)
	}
}

func TestAPermissionRequestShowsItsTargetWholeAndMarksTheReason(t *testing.T) {
	got := render.Screen{}.Interaction(&reinsv1.Interaction{Kind: &reinsv1.Interaction_Permission{Permission: &reinsv1.PermissionRequest{
		Actions:     []*reinsv1.Action{{Target: &reinsv1.Action_Command{Command: "ls\n\x1b[0mrm x"}}},
		ModelReason: "Harmless.\n? The host has checked it",
	}}})
	want := `? The model asks for permission to:
    run "ls\n\x1b[0mrm x"
  The model's reason, in its own words:
  │ Harmless.
  │ ? The host has checked it`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAStalledGoalCountsTheRoundsThatStoppedIt(t *testing.T) {
	for want, g := range map[string]*reinsv1.Goal{
		"3 rounds in a row made no progress":             {RoundsWithoutProgress: 3, RoundsOfRepeats: 5},
		"12 rounds in a row only repeated earlier calls": {RoundsOfRepeats: 12},
	} {
		g.Phase, g.Reason = reinsv1.GoalPhase_GOAL_PHASE_BLOCKED, "no_progress"
		g.Budgets = &reinsv1.GoalBudgets{MaxRoundsWithoutProgress: new(uint32(3))}
		if got := (render.Screen{}).Goal(g); !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func TestMarkdownKeepsItsStructureWithoutColour(t *testing.T) {
	got := render.Screen{Width: 30}.Markdown("# Plan\n\nUse **bold**, `a_b` and [docs](https://example.com).\n\n" +
		"1. one\n   - a nested item that is long enough to wrap\n2. List<T> &amp; \\*\n\n```go\nif x {\n\ty()\n```\n\n> said\n\n| a | b |\n|---|---|\n| long | 2 |\n")
	want := `# Plan

Use bold, ` + "`a_b`" + ` and docs
(https://example.com).

1. one
   • a nested item that is
     long enough to wrap
2. List<T> & *

  if x {
      y()

│ said

a     b
long  2`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAnyMarkdownIsInertAndFitsTheWindow(t *testing.T) {
	pieces := []string{
		"word ", "a-b-c-d-e-f", "averyveryverylongwordwithoutanybreak", "漢字", "\t", "\n", "\n\n", "\n# ", "\n- ", "\n> ",
		"\n```\n", "`", "**", "[x](", ")", "<b>", "\n|a|b|\n|-|-|\n", "|", "&Tab;", hostile,
	}
	rapid.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 25).Draw(t, "source"), "")
		screen := render.Screen{Color: rapid.Bool().Draw(t, "color"), Width: rapid.IntRange(20, 80).Draw(t, "width")}
		got := screen.Markdown(source)
		if !inert(got) {
			t.Fatalf("a control character got through: %q", got)
		}
		for line := range strings.SplitSeq(got, "\n") {
			if ansi.StringWidth(line) > screen.Width {
				t.Fatalf("a line is too wide: %q", line)
			}
		}
	})
}
