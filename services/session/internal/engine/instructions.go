package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/toolspec"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/tools"
)

const (
	maxInstructionBytes = 256 << 10
	// A turn's start waits briefly to hear whether instructions have changed, and a step longer for those that it lacks.
	changePatience = time.Second
	duePatience    = 5 * time.Second
	// maxProblems is how many files that could not be read the user is told of at once.
	maxProblems = 10
)

// A lookup asks dispatch for an agent's instructions. It holds nothing that needs the session's lock.
type lookup struct {
	tenant    *config.Tenant
	authority *internalv1.Authority
	known     *internalv1.Instructions
	prompt    *internalv1.Prompt
	backend   *config.Backend
	// needed says that nothing can go on without them, as at a conversation's start.
	needed bool
}

// A briefing is what a lookup found that the agent does not know.
type briefing struct {
	// text is for the model, and may be empty.
	text string
	// problems are for the user.
	problems []string
	read     *reinsv1.InstructionsRead
	next     *internalv1.Instructions
}

// brief finds what the turn must be told. If dispatch does not answer, a conversation
// that is under way goes on, and its first step tries again.
func (d *draft) brief(ctx context.Context, e *Engine, backend *config.Backend) (err error) {
	l := lookup{
		tenant: d.tenant, authority: &internalv1.Authority{Scope: d.scope, Grant: d.grant, Live: d.live},
		known: d.instructions, prompt: d.current, backend: backend, needed: d.current == nil,
	}
	if d.next.Base != "" {
		l.prompt = d.next
	}
	if d.briefing, err = l.run(ctx, e); err != nil && !l.needed {
		d.missed, err = state.Due(d.instructions, nil), nil
	} else if d.briefing != nil {
		d.problems = append(d.problems, d.briefing.problems...)
	}
	return err
}

// run returns nil if there is nothing to record.
func (l lookup) run(ctx context.Context, e *Engine) (*briefing, error) {
	request := &internalv1.ReadInstructionsRequest{
		Authority: l.authority, Known: l.known,
		// A token is about four bytes, so this is a quarter of the window. No compaction makes them shorter.
		MaxBytes:   uint32(min(l.backend.ContextWindow, maxInstructionBytes)),
		ListSkills: !l.known.GetKnowsSkills() && findRef(l.prompt.GetTools(), tools.UseSkill).Kind == reinsv1.ToolKind_TOOL_KIND_SKILL,
	}
	var found *internalv1.ReadInstructionsResponse
	var err error
	if l.needed {
		found, err = askDispatch(ctx, e, e.Dispatch.ReadInstructions, request)
	} else {
		patience := changePatience
		if l.known.GetDue() {
			patience = duePatience
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		found, err = e.Dispatch.ReadInstructions(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	b := &briefing{next: &internalv1.Instructions{Folders: l.known.GetFolders(), KnowsSkills: l.known.GetKnowsSkills() || len(found.Skills) > 0}}
	news := l.compare(found.Files, b)
	if len(found.Skills) > 0 {
		var problems []string
		news.Skills, problems = tools.ProjectSkills(tools.SkillFolders(e.Config.Current(), l.tenant, l.authority.Scope.WorkspacePath), found.Skills)
		b.problems = append(b.problems, problems...)
		room := int(request.MaxBytes) / 4
		for _, skill := range news.Skills {
			if room -= len(skill.Description); room < 0 {
				skill.Description = "" // use_skill lists it.
			}
		}
	}
	b.text, b.read = news.String(), &reinsv1.InstructionsRead{WithdrawnPaths: news.Gone}
	for _, file := range news.Files {
		b.read.Paths = append(b.read.Paths, file.Path)
	}
	if b.text == "" && len(b.problems) == 0 && !l.known.GetDue() {
		return nil, nil
	}
	return b, nil
}

// compare returns what the model must be told of the files, and notes the rest in b.
func (l lookup) compare(files []*internalv1.InstructionFile, b *briefing) (news prompt.Instructions) {
	find := func(files []*internalv1.InstructionFile, path string) *internalv1.InstructionFile {
		if i := slices.IndexFunc(files, func(file *internalv1.InstructionFile) bool { return file.Path == path }); i >= 0 {
			return files[i]
		}
		return nil
	}
	for _, file := range files {
		before := find(l.known.GetFiles(), file.Path)
		switch {
		case before == nil && file.Text != "" && file.Text == l.prompt.GetGuidance():
			continue // An earlier version put it in the conversation's system prompt.
		case file.Text != "":
			news.Files = append(news.Files, file)
		case file.Problem != "" && file.Digest != before.GetDigest():
			b.problems = append(b.problems, fmt.Sprintf("%s was not read: %s.", file.Path, file.Problem))
		}
		b.next.Files = append(b.next.Files, &internalv1.InstructionFile{Path: file.Path, Digest: file.Digest, Problem: file.Problem})
	}
	for _, before := range l.known.GetFiles() {
		if now := find(files, before.Path); before.Problem == "" && (now == nil || now.Problem != "") {
			news.Gone = append(news.Gone, before.Path)
		}
	}
	return news
}

// opening is the text that goes ahead of a turn's header, a crew's, or a summary.
func (b *briefing) opening() string {
	if b == nil {
		return ""
	}
	return b.text
}

// recordBriefing notes which instructions an agent now knows. text is for the model, and is empty
// if the event before this one has already carried the briefing.
func (s *session) recordBriefing(agent string, b *briefing, text string) {
	if b != nil {
		s.emitWith(&reinsv1.Event{AgentId: agent, Kind: &reinsv1.Event_InstructionsRead{InstructionsRead: b.read}}, &internalv1.HostData{Instructions: b.next, ModelText: text})
	}
}

// reportProblems tells the user of instructions and skills that the model does not get.
func (s *session) reportProblems(problems []string) {
	for _, problem := range problems[:min(len(problems), maxProblems)] {
		s.notice(problem)
	}
	if more := len(problems) - maxProblems; more > 0 {
		s.notice(fmt.Sprintf("%d more instructions or skills could not be loaded.", more))
	}
}

// lookup returns the lookup of the agent's own instructions.
func (a *agent) lookup(backend *config.Backend) lookup {
	authority := a.authority(a.id, nil)
	authority.CallCount = 0 // These reads are the host's, and no limit on calls ends them.
	return lookup{tenant: a.e.Config.Current().For(a.tenant), authority: authority, known: a.thread().Instructions, prompt: a.thread().Prompt, backend: backend}
}

// readDueInstructions gives the agent the instructions of the folders that it has just touched, and those that an
// earlier lookup missed. If dispatch does not answer, the agent goes on as holdBack lets it, and the next step tries again.
func (a *agent) readDueInstructions(backend *config.Backend) error {
	told := a.unanswered != nil
	if a.unanswered = nil; !a.thread().Instructions.GetDue() {
		return nil
	}
	l := a.lookup(backend)
	var b *briefing
	var err error
	if gone := a.outside(func() { b, err = l.run(a.ctx, a.e) }); gone != nil {
		return gone
	}
	if err != nil {
		if a.unanswered = &l; !told && a.ctx.Err() == nil {
			a.notice("The project's instructions could not be read in time. Until they can, the agent only reads.")
		}
		return nil
	}
	a.recordBriefing(a.id, b, b.opening())
	a.reportProblems(b.problems)
	return nil
}

// holdBack guards a reply that the model wrote while its instructions could not be read. Before a call
// of that reply does more than read, it repeats the lookup. If that fails or finds anything
// new, the call is held: it does not run, and its result says why.
func (a *agent) holdBack(call *internalv1.Call) (_ report, held bool) {
	if a.unanswered == nil || findRef(a.thread().Prompt.Tools, call.Call.Name).Kind == reinsv1.ToolKind_TOOL_KIND_READ {
		return nil, false
	}
	l := *a.unanswered
	l.needed = true
	var b *briefing
	var err error
	switch gone := a.outside(func() { b, err = l.run(a.ctx, a.e) }); {
	case gone != nil:
		return nil, true
	case a.ctx.Err() != nil:
		return a.result(call, toolspec.NotStarted(a.whyEnded())), true
	case err != nil:
		return a.result(call, toolspec.NotStarted("the project's instructions cannot be read, as the service that runs tools is down or failing. Try once more; if it happens again, stop and tell the user")), true
	case b.opening() != "":
		return a.result(call, toolspec.NotStarted("the project has instructions that you have not seen. Read them below, and repeat the call if it still fits")), true
	}
	a.unanswered = nil
	return nil, false
}

// briefAfresh reads all the instructions again for a history that starts without them. That is the
// agent's own after a compaction or, given the grant of a new crew, that crew's. If the
// lookup fails it returns nil, and readDueInstructions tries again at the next step.
func (a *agent) briefAfresh(backend *config.Backend, grant []byte) (b *briefing, gone error) {
	l := a.lookup(backend)
	if l.known = state.Untold(l.known); l.known == nil {
		return nil, nil
	}
	if grant != nil {
		l.authority.Grant = grant
	}
	gone = a.outside(func() { b, _ = l.run(a.ctx, a.e) })
	return b, gone
}
