package cli

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/textfile"
)

type runner struct {
	*sessionFlags
	prompt, schema        string
	files                 []string
	deltas, commandOutput bool
	// inherited is set if input was queued behind the question that this run answered.
	inherited bool
}

func runCommand(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [PROMPT | -]...",
		Short: "Run one task, with no questions asked",
		Long: `Run one task. The answer goes to stdout; progress and facts go to stderr.
With no prompt, or in place of "-", it reads stdin. Put -- before a prompt that
starts with a dash. Ctrl-C cancels the turn, or takes back a queued prompt.

It never answers for you: if the agent asks for something, the run stops with
exit code 3 and the question waits in the session.

` + exitCodesHelp,
		Example: `  reins run "Fix the failing test"
  go test ./... 2>&1 | reins run --mode diagnose "Why does this fail?" -
  reins run --goal --max-rounds 20 --allow-host go "Upgrade all dependencies"
  reins run --attach broken.png "Fix this layout"
  reins run --continue "Now add a test for it"`,
	}
	r := runner{sessionFlags: newSessionFlags(cmd, start)}
	cmd.Flags().StringArrayVar(&r.files, "attach", nil, "send this image, PDF or text `FILE` with the prompt; may be repeated")
	cmd.Flags().BoolVar(&r.deltas, "deltas", false, "with --json, also print the model's text as it is written")
	cmd.Flags().BoolVar(&r.commandOutput, "command-output", false, "with --json, also print what commands print while they run")
	cmd.Flags().Var(parsed(func(text string) (err error) {
		if r.schema = text; !strings.HasPrefix(strings.TrimSpace(text), "{") {
			r.schema, err = textfile.Read(text)
		}
		return err
	}), "output-schema", "make the answer match the JSON Schema in `FILE`, or given in its place")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if !r.goal && proto.Size(&r.budgets) > 0 {
			return repl.Usagef("the --max flags are budgets of a Goal; add --goal, or use --cap-tokens or --cap-cost for one turn")
		}
		if r.prompt, err = readPrompt(args); err != nil {
			return err
		}
		if r.prompt == "" && (!r.goal || !r.existing() || len(r.files) > 0) {
			return repl.Usagef("there is no prompt; give one as an argument or on stdin, as in: reins run \"Fix the failing test\"")
		}
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		return r.link.do(ctx, args, r.run)
	}
	return cmd
}

// readPrompt reads stdin only when told to or when there is nothing else,
// because a caller's stdin may stay open for ever.
func readPrompt(args []string) (string, error) {
	if len(args) == 0 && !isTerminal(os.Stdin) {
		args = []string{"-"}
	}
	var prompt strings.Builder
	for _, arg := range args {
		if arg != "-" {
			prompt.WriteString(strings.ToValidUTF8(arg, "\uFFFD") + " ")
			continue
		}
		data, err := io.ReadAll(io.LimitReader(os.Stdin, textfile.MaxBytes+1))
		if err != nil {
			return "", repl.Usagef("read the prompt: %w", err)
		}
		if len(data) > textfile.MaxBytes {
			return "", repl.Usagef("stdin holds more than %d MiB; save it in the workspace and name the file in the prompt", textfile.MaxBytes>>20)
		}
		prompt.WriteString("\n\n" + textfile.Decode(data) + "\n\n")
	}
	return strings.TrimSpace(prompt.String()), nil
}

func (r *runner) run(interrupted context.Context, c call) error {
	f := &follower{call: c}
	result, err := r.work(interrupted, f)
	if err == nil && !c.json {
		if f.queued && result.GetPending() != nil {
			c.progress(c.stderr.Note("The prompt stays queued, and runs once that is answered."))
		}
		c.progress(render.Lines(f.summary(result), r.link.nextStep(c.stderr.Unwrapped(), f.session, result)))
	}
	switch {
	case interrupted.Err() != nil:
		return exitCancelled
	case err != nil:
		return err
	}
	if c.json && result.GetOutcome() == reinsv1.Outcome_OUTCOME_FAILED {
		c.progress(c.stderr.Failure(result.GetDetail()))
	}
	if r.inherited && r.link.server == "" && result.GetPending() == nil {
		r.finishQueue(interrupted, f)
	}
	return outcomeStatus(result.GetOutcome())
}

// finishQueue keeps the services in this process up for input whose own run has
// left. What comes of it is progress, and has no part in this run's result.
func (r *runner) finishQueue(interrupted context.Context, f *follower) {
	f.json, f.bystander = false, true
	f.progress(f.stderr.Note("Input that was queued behind the question runs now, in this process. Ctrl-C cancels it."))
	if result, err := f.await(interrupted, repl.Work{}, false); err != nil {
		f.progress(f.stderr.Failure(describe(err)))
	} else {
		f.progress(r.link.nextStep(f.stderr.Unwrapped(), f.session, result))
	}
}

func (r *runner) work(interrupted context.Context, f *follower) (_ *reinsv1.Result, err error) {
	f.commandOutput = r.commandOutput || !f.json
	request := &reinsv1.RunRequest{Prompt: r.prompt, OutputSchema: r.schema, Deltas: r.deltas && f.json}
	if r.goal {
		request.Goal = &r.budgets
	}
	if r.existing() {
		session, err := r.open(interrupted, f.Client)
		if err != nil {
			return nil, err
		}
		f.session, f.cursor, request.SessionId = session.GetId(), session.GetCursor(), session.GetId()
		f.ports.YieldToHostJobs(interrupted, f.session, nil)
		if pending := session.GetPending(); r.prompt == "" || pending != nil && !r.goal {
			reply, err := r.carryOn(interrupted, f, pending)
			if err != nil {
				return nil, err
			}
			r.inherited = len(repl.Queued(session)) > 0
			return f.await(interrupted, *reply.Work, request.GetDeltas())
		}
	} else {
		if request.Session, err = r.options(interrupted, f.Client); err != nil {
			return nil, err
		}
		f.ports.YieldToHostJobs(interrupted, "", request.Session)
	}
	if request.Attachments, err = repl.Attach(interrupted, f.Client, request.SessionId, request.Session, r.files); err != nil {
		return nil, err
	}
	if err := interrupted.Err(); err != nil {
		return nil, err
	}
	if command, ok := repl.Lookup(r.prompt); ok {
		f.progress(f.stderr.Warning(command.Name + " is a command of `reins chat`. Here it changes nothing, and goes to the model as text; the flags of `reins run` set the controls."))
	}
	return f.run(interrupted, request)
}

// carryOn takes up a session that has unfinished business. The prompt answers a
// question or revises a plan; a permission request it can only refuse.
func (r *runner) carryOn(ctx context.Context, f *follower, pending *reinsv1.Interaction) (repl.Reply, error) {
	chat := repl.Chat{Client: f.Client, Session: f.session, Pending: pending, Verbatim: true, Files: r.files}
	answer, _ := repl.PermissionAnswer(r.prompt)
	switch {
	case r.prompt == "" && proto.Size(&r.budgets) > 0:
		if _, err := f.Sessions.SetGoal(ctx, &reinsv1.SetGoalRequest{SessionId: f.session, Budgets: &r.budgets, Edit: true}); err != nil {
			return repl.Reply{}, err
		}
		fallthrough
	case r.prompt == "":
		return chat.ResumeGoal(ctx)
	case repl.IsCommand(r.prompt), repl.IsShell(r.prompt), pending.GetClientTool() != nil,
		pending.GetPermission() != nil && answer != reinsv1.PermissionAnswer_PERMISSION_ANSWER_DENY:
		f.progress(render.Lines(f.stderr.Interaction(pending),
			f.stderr.Unwrapped().Warning("`reins run` approves nothing, and sent nothing. To answer: "+r.link.command("chat", f.session))))
		return repl.Reply{}, exitHeld
	case r.schema != "":
		return repl.Reply{}, repl.Usagef("the session waits for an answer, which --output-schema cannot go with; answer first")
	default:
		return chat.Submit(ctx, r.prompt)
	}
}

func (l *link) nextStep(s render.Screen, session string, r *reinsv1.Result) string {
	switch {
	case r.GetPending().GetQuestion() != nil:
		return render.Lines(s.Warning("To answer: "+l.command("run", session)+" ANSWER"), s.HowToAnswer(r.GetPending()))
	case r.GetPending() != nil:
		return s.Warning("To answer: " + l.command("chat", session))
	case r.GetOutcome() == reinsv1.Outcome_OUTCOME_GOAL_STOPPED:
		return s.Warning("To go on: " + l.command("run --goal", session))
	}
	return ""
}
