package prompt

import (
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
)

// Header is the block of facts that opens a turn's input. Because the facts go
// here and not into the system prompt, changing them costs no cache.
type Header struct {
	Date           string
	Intake         *reinsv1.Intake
	Controls       *reinsv1.Controls
	Callable       []string
	ClientTools    []string
	Secrets        []*config.HostSecret
	HostPorts      []uint16
	Surroundings   *internalv1.DescribeResponse // nil if dispatch did not answer
	Ledger         []*reinsv1.PlanStep
	Goal           *reinsv1.Goal
	Contract       *reinsv1.TaskContract
	ContractLifted bool
	OutputSchema   string
}

func (h Header) String() string { return render("header", h) }

// Round is the request of a Goal round.
func Round(n uint32) string { return render("round", n) }

// Declared takes the place of a round's request once the model has ended the Goal.
func Declared() string { return render("declared", "") }

// Approved is the request of the turn that implements a plan. Any feedback follows it.
func Approved(answer *reinsv1.PlanAnswer) string { return render("approved", answer) }

// Revise goes before the feedback on a plan.
func Revise(revision uint32) string { return render("revise", revision) }

// Steer goes before input that reaches a running turn.
func Steer() string { return render("steer", "") }

// Restored tells of an undo.
func Restored(undo *reinsv1.FilesRestored) string {
	const most = 30
	return render("restored", struct {
		Redo, More bool
		Restored   []*reinsv1.FileChange
		Kept       []*reinsv1.KeptFile
	}{undo.Redo, max(len(undo.Restored), len(undo.Kept)) > most, undo.Restored[:min(len(undo.Restored), most)], undo.Kept[:min(len(undo.Kept), most)]}) + "\n"
}

// LostJobs names the background jobs that a restart ended.
func LostJobs(commands []string) string { return render("lost", commands) }

// Command reports a command that the client ran itself.
type Command struct {
	Line   string
	Status reinsv1.CallStatus
	Output string
}

func (c Command) String() string {
	// The report has the user's role, so the output must not be able to leave its block.
	c.Output = "| " + strings.NewReplacer("\r\n", "\n| ", "\r", "\n| ", "\n", "\n| ").Replace(c.Output)
	return render("command", c)
}

// Copied tells a fork that its files are now a copy.
func Copied(from, to string) string { return render("copied", struct{ From, To string }{from, to}) }

// Empty asks again after a reply with nothing in it.
func Empty() string { return render("empty", "") }

// Cut asks again after a reply that hit the output limit.
func Cut() string { return render("cut", "") }

// Mismatch asks again after a final reply that failed the output schema.
func Mismatch(problem error) string { return render("mismatch", problem.Error()) }

// Summarize asks for the summary that a compaction keeps.
func Summarize(instructions string) string { return render("summarize", instructions) }

// Compacted opens the history after a compaction. All but Summary is host state.
type Compacted struct {
	Summary  string
	Approved *reinsv1.PlanRevision
	Waiting  *reinsv1.PlanRevision
	Header   string
	Request  string
}

func (c Compacted) String() string { return render("compacted", c) }

// Crew is the task that a child agent is given.
type Crew struct {
	Prompt  string
	Context string
	Step    string
}

func (c Crew) String() string { return render("crew", c) }
