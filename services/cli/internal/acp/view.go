package acp

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/reins/reins/client/transcript"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/internal/media"
	"github.com/reins/reins/services/internal/names"
)

// view is what is needed to turn the transcript's changes into updates.
type view struct {
	fold      *transcript.Fold
	replaying bool
	// spoke is set if the agent has sent a message since the human's last.
	spoke bool

	text, thought draft
	// muted is set while deltas may be those of a reply whose start was missed.
	muted bool
	// origin is what started the running turn.
	origin reinsv1.TurnOrigin

	// printing has the calls whose output was sent a moment ago.
	printing map[*reinsv1.Entry]bool
	// presented is the id of the interaction that the editor shows as waiting.
	presented string

	// The editor shows what its own human types. That is in the events up to typedUntil,
	// of which typed says that the present one is, and in the inputs and interactions with these ids.
	typedUntil uint64
	typed      bool
	own        map[string]bool
}

func newView(state *reinsv1.Session) view {
	return view{
		fold: transcript.New(), muted: state.GetTurnId() != "" && state.GetPending() == nil,
		printing: map[*reinsv1.Entry]bool{}, own: map[string]bool{},
	}
}

func (s *session) show(c transcript.Change) {
	entry := c.Entry
	switch {
	case entry.GetCall() != nil:
		s.showCall(c)
	case entry.GetInteraction() != nil:
		s.showInteraction(c)
	case entry.GetDepth() > 0 && entry.GetNotice() == nil:
		// A crew's words and ledger are for the agent that started it.
	case entry.GetMessage() != nil:
		s.showHuman(entry.GetMessage())
	case entry.GetReply() != nil:
		s.finishDraft(&s.thought, entry.GetReply().GetReasoning())
		s.finishDraft(&s.text, entry.GetReply().GetText())
	case entry.GetLedger() != nil:
		if !s.replaying {
			s.showLedger(entry.GetLedger().GetSteps())
		}
	case entry.GetNotice() != nil:
		// The wait for a model is long over in a replay.
		if !s.replaying || entry.GetNotice().GetRetryAt() == nil {
			s.warn(entry.GetNotice().GetText())
		}
	case entry.GetNote().GetControlsChanged() != nil, entry.GetNote().GetSettingsChanged() != nil:
		// The options show these. Only a slash command needs an answer in words.
		if s.typed {
			s.say(plain.Progress(c))
		}
	default:
		s.showHost(c)
	}
}

func (s *session) showHost(c transcript.Change) {
	entry := c.Entry
	if started := entry.GetTurnStarted(); started != nil {
		if s.origin = started.GetOrigin(); started.GetInput().GetCommand() != nil {
			s.showHuman(started.GetInput())
		}
	}
	if ended := entry.GetTurnEnded(); ended != nil {
		s.endReply()
		if s.origin != reinsv1.TurnOrigin_TURN_ORIGIN_COMPACTION {
			s.showFacts(entry.GetId(), "Facts seen by the host", ended.GetFacts())
		}
	}
	if changed := entry.GetGoal(); changed.GetFacts() != nil {
		s.showFacts(entry.GetId(), "Facts of the whole Goal", changed.GetFacts())
	}
	s.say(plain.Progress(c))
}

// showFacts sends a tool call and not a message, which a model could imitate. The title
// has the gist, as an editor may fold the rest away.
func (s *session) showFacts(id, title string, facts *reinsv1.Facts) {
	_, table, _ := strings.Cut(plain.Facts(facts), "\n")
	s.send(sdk.StartToolCall(sdk.ToolCallId(id), title+": "+gist(facts),
		sdk.WithStartKind(sdk.ToolKindOther), sdk.WithStartStatus(sdk.ToolCallStatusCompleted), sdk.WithStartContent(preformatted(table))))
}

func gist(facts *reinsv1.Facts) string {
	var parts []string
	checks := map[reinsv1.CheckStatus]int{}
	for _, check := range facts.GetChecks() {
		checks[check.GetStatus()]++
	}
	for _, status := range names.All[reinsv1.CheckStatus]() {
		if n := checks[status]; n > 0 {
			parts = append(parts, render.Count(n, "check")+" "+names.Of(status))
		}
	}
	if parts == nil {
		parts = append(parts, "no check ran")
	}
	files := render.Count(len(facts.GetFilesChanged()), "file") + " changed"
	if facts.GetFilesIncomplete() {
		files = "at least " + files
	}
	if parts = append(parts, files); len(facts.GetOpenTodos()) > 0 {
		parts = append(parts, render.Count(len(facts.GetOpenTodos()), "open todo"))
	}
	return strings.Join(parts, ", ")
}

func (s *session) showLedger(steps []*reinsv1.PlanStep) {
	entries := []sdk.PlanEntry{}
	for _, step := range steps {
		status := sdk.PlanEntryStatusPending
		switch step.GetStatus() {
		case reinsv1.StepStatus_STEP_STATUS_IN_PROGRESS:
			status = sdk.PlanEntryStatusInProgress
		case reinsv1.StepStatus_STEP_STATUS_COMPLETED:
			status = sdk.PlanEntryStatusCompleted
		}
		entries = append(entries, sdk.PlanEntry{Content: inert(render.OneLine(step.GetStep())), Priority: sdk.PlanEntryPriorityMedium, Status: status})
	}
	s.send(sdk.UpdatePlan(entries...))
}

// showHuman shows what was typed in another client, or before this process began.
func (s *session) showHuman(input *reinsv1.Input) {
	id := input.GetId()
	if s.own[id] {
		delete(s.own, id)
		return
	}
	var blocks []sdk.ContentBlock
	if text := render.Typed(input); text != "" {
		// It may be another person's, or hold what they pasted.
		blocks = append(blocks, sdk.TextBlock(inert(text)))
	}
	for _, part := range input.GetParts() {
		blocks = append(blocks, s.blockOf(part))
	}
	for _, block := range blocks {
		s.send(sdk.SessionUpdate{UserMessageChunk: &sdk.SessionUpdateUserMessageChunk{Content: block, MessageId: new(sdk.MessageId(cmp.Or(id, rand.Text())))}})
	}
}

// blockOf is an image itself, and of anything else its label.
func (s *session) blockOf(part *reinsv1.Part) sdk.ContentBlock {
	if strings.HasPrefix(part.GetMediaType(), "image/") {
		r, err := s.agent.Client.Sessions.GetPart(s.life, &reinsv1.GetPartRequest{SessionId: string(s.id), Hash: part.GetHash()})
		if err == nil {
			return sdk.ImageBlock(base64.StdEncoding.EncodeToString(r.GetData()), part.GetMediaType())
		}
	}
	return sdk.TextBlock("\n\n" + codeSpan(media.Label(part)))
}

// say gives the host's words a message of their own.
func (s *session) say(text string) {
	if text != "" {
		s.speak(&draft{}, literal(text))
	}
}

// warn is say for what need not stay in the conversation.
func (s *session) warn(text string) {
	if s.replaying || !s.agent.takesNotices.Load() {
		s.say(plain.Warning(text))
		return
	}
	s.send(sdk.SessionUpdate{Notice: &sdk.SessionUpdateNotice{Severity: sdk.NoticeSeverityWarning, Title: cmp.Or(render.OneLine(text), "Warning")}})
}

// draft is a message that is being sent piece by piece.
type draft struct {
	id sdk.MessageId
	// written is what the model has written, and safe what the editor gets of it.
	written strings.Builder
	safe    inertStream
}

// speak sends the next piece of a message, which is Markdown.
func (s *session) speak(d *draft, piece string) {
	if piece == "" {
		return
	}
	if d.id == "" {
		d.id = sdk.MessageId(rand.Text())
		// Some clients run all the messages of a prompt together.
		if s.spoke && d != &s.thought {
			piece = "\n\n" + piece
		}
	}
	if d == &s.thought {
		s.send(sdk.SessionUpdate{AgentThoughtChunk: &sdk.SessionUpdateAgentThoughtChunk{Content: sdk.TextBlock(piece), MessageId: &d.id}})
	} else {
		s.send(sdk.SessionUpdate{AgentMessageChunk: &sdk.SessionUpdateAgentMessageChunk{Content: sdk.TextBlock(piece), MessageId: &d.id}})
	}
}

func (s *session) extend(d *draft, piece string) {
	d.written.WriteString(piece)
	s.speak(d, d.safe.add(piece))
}

func (s *session) showDelta(delta *reinsv1.Delta) {
	if delta.GetRestart() {
		// Nothing can be taken back, and after a lost connection the pieces that follow have no start.
		s.muted = true
	}
	if s.muted {
		return
	}
	if s.extend(&s.thought, delta.GetReasoning()); delta.GetText() != "" {
		// The thought's end would otherwise come in the middle of the text.
		s.speak(&s.thought, s.thought.safe.end())
		s.extend(&s.text, delta.GetText())
	}
}

// finishDraft sends what the editor lacks of the whole text.
func (s *session) finishDraft(d *draft, whole string) {
	rest, continues := strings.CutPrefix(whole, d.written.String())
	if !continues {
		if *d = (draft{}); d == &s.text {
			s.say(plain.Note("That reply broke off, and was asked for again."))
		}
	}
	s.speak(d, d.safe.add(rest)+d.safe.end())
	*d = draft{}
}

// endReply sends what was held back of a reply that never came whole, and is ready for the next.
func (s *session) endReply() {
	s.finishDraft(&s.thought, s.thought.written.String())
	s.finishDraft(&s.text, s.text.written.String())
	s.muted = false
}
