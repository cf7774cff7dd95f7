package cli

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/names"
)

// controlFlags say where an agent works, and under which controls.
type controlFlags struct {
	workspace, mode, posture string
	permission               reinsv1.PermissionLevel
	plan                     bool
	session                  string
	resume                   bool
	// attended says that a human at a terminal will see the session's controls.
	attended bool
}

func (f *controlFlags) add(cmd *cobra.Command, l *link) {
	flags := cmd.Flags()
	flags.StringVarP(&f.workspace, "workspace", "w", "", "`FOLDER` to work in, or a workspace's id (default: the current folder)")
	flags.StringVar(&f.mode, "mode", "", "the agent's `MODE` of work: "+strings.Join(names.Words[reinsv1.Mode](), ", "))
	flags.StringVar(&f.posture, "posture", "", "apply the posture [modes.`NAME`] of the config")
	permissionFlag(cmd, &f.permission)
	flags.BoolVar(&f.plan, "plan", false, "write nothing until a plan is approved")
	l.addNetwork(cmd)
	flags.BoolVarP(&f.resume, "continue", "c", false, "use this workspace's latest session in which something was asked")
	flags.StringVar(&f.session, "session", "", "use the session with this `ID`")
	completeFlag(cmd, "mode", names.Words[reinsv1.Mode]())
}

func permissionFlag(cmd *cobra.Command, level *reinsv1.PermissionLevel) {
	cmd.Flags().Var(parsed(func(text string) (err error) {
		*level, err = repl.ParsePermission(text)
		return err
	}), "permission", "permission `LEVEL`: read-only, workspace-write (default), full-access or yolo")
	completeFlag(cmd, "permission", names.Words[reinsv1.PermissionLevel]())
}

func (f *controlFlags) existing() bool { return f.resume || f.session != "" }

func (f *controlFlags) setsControls() bool {
	return f.mode != "" || f.posture != "" || f.plan || f.permission != reinsv1.PermissionLevel_PERMISSION_LEVEL_UNSPECIFIED
}

// options describes a new session. Controls that no flag names are left unset.
func (f *controlFlags) options(ctx context.Context, c *client.Client) (*reinsv1.SessionOptions, error) {
	workspace, err := resolveWorkspace(cmp.Or(f.workspace, "."))
	if err != nil {
		return nil, err
	}
	controls := &reinsv1.Controls{Permission: f.permission, PlanGateClosed: f.plan}
	if f.mode != "" {
		if controls.Mode, err = repl.ParseMode(ctx, c, "--", f.mode); err != nil {
			return nil, err
		}
	}
	if controls.Posture, err = repl.ParsePosture(ctx, c, "--", f.posture); err != nil {
		return nil, err
	}
	return &reinsv1.SessionOptions{Workspace: workspace, Controls: controls}, nil
}

func (f *controlFlags) existingID(ctx context.Context, c *client.Client, workspace string) (string, error) {
	if f.session != "" {
		return f.session, nil
	}
	return repl.Latest(ctx, c, workspace, f.attended)
}

// sessionFlags are the flags that run and chat share.
type sessionFlags struct {
	controlFlags
	link    *link
	persona string
	title   string
	private bool
	labels  map[string]string
	caps    reinsv1.SpendCaps
	goal    bool
	budgets reinsv1.GoalBudgets
}

func newSessionFlags(cmd *cobra.Command, start Start) *sessionFlags {
	flags := cmd.Flags()
	flags.SortFlags = false
	takesText(cmd)
	f := &sessionFlags{link: &link{start: start}}
	f.add(cmd, f.link)
	f.link.addPublish(cmd)
	flags.StringVar(&f.link.local.Backend, "backend", "", "use the backend `NAME` of the config, or anthropic, openai or ollama")
	flags.StringVar(&f.link.local.Model, "model", "", "ask the backend for the model `NAME`")
	flags.StringVar(&f.persona, "persona", "", "use the base prompt and tool set `NAME`, such as minimal")
	flags.BoolVar(&f.goal, "goal", false, "take the prompt as a Goal, and keep working until it is met")
	flags.Var(optionalCount(&f.budgets.MaxRounds), "max-rounds", "stop a Goal after `N` rounds; 0 never does (default 256)")
	flags.Var(optionalCount(&f.budgets.MaxRoundsWithoutProgress), "max-stalled-rounds", "stop a Goal after `N` rounds in a row without progress (default 3)")
	flags.Var(optionalCount(&f.budgets.MaxTokens), "max-tokens", "stop a Goal after `N` tokens")
	flags.Var(parsed(func(text string) error {
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 {
			return errors.New("write a time with its unit, such as 90s or 1h30m")
		}
		f.budgets.MaxTime = durationpb.New(d)
		return nil
	}), "max-time", "stop a Goal after this `TIME`, such as 30m")
	flags.Uint64Var(&f.caps.MaxTokens, "cap-tokens", 0, "call the model no more once a new session has spent `N` tokens")
	flags.Var(parsed(func(text string) error {
		amount, err := strconv.ParseFloat(text, 64)
		if err != nil || !(amount >= 0 && amount < 1e12) {
			return errors.New("write an amount such as 2.50")
		}
		f.caps.MaxCostMicros = uint64(math.Ceil(amount * 1e6))
		return nil
	}), "cap-cost", "call the model no more once a new session has cost `AMOUNT`, at the configured prices")
	flags.StringVar(&f.title, "title", "", "give a new session this `TITLE` (default: the start of its first prompt)")
	flags.BoolVar(&f.private, "private", false, "hide a new session from all but you and the tenant's admins")
	f.labels = labelFlag(cmd, "tag a new session with")
	f.link.add(cmd)
	return f
}

func optionalCount[N uint32 | uint64](value **N) parsed {
	return func(text string) error {
		n, err := strconv.ParseUint(text, 10, 64)
		if err != nil || uint64(N(n)) != n {
			return errors.New("write a whole number, 0 or more")
		}
		*value = new(N(n))
		return nil
	}
}

func (f *sessionFlags) options(ctx context.Context, c *client.Client) (*reinsv1.SessionOptions, error) {
	options, err := f.controlFlags.options(ctx, c)
	if err != nil {
		return nil, err
	}
	options.Settings = &reinsv1.Settings{Backend: f.link.local.Backend, Model: f.link.local.Model, Persona: f.persona}
	options.Labels, options.Caps, options.Title, options.Private = f.labels, &f.caps, f.title, f.private
	return options, nil
}

// open creates the session that the flags describe, or resumes the one they name.
func (f *sessionFlags) open(ctx context.Context, c *client.Client) (*reinsv1.Session, error) {
	options, err := f.options(ctx, c)
	if err != nil {
		return nil, err
	}
	if !f.existing() {
		r, err := c.Sessions.CreateSession(ctx, &reinsv1.CreateSessionRequest{Session: options})
		return r.GetSession(), err
	}
	if f.title != "" || f.private || len(f.labels) > 0 || f.caps.GetMaxTokens() > 0 || f.caps.GetMaxCostMicros() > 0 {
		return nil, repl.Usagef("--title, --private, --label, --cap-tokens and --cap-cost are for a new session only")
	}
	id, err := f.existingID(ctx, c, options.GetWorkspace())
	if err != nil {
		return nil, err
	}
	session, err := repl.Resume(ctx, c, id)
	if err != nil {
		return nil, err
	}
	return f.apply(ctx, c.Sessions, session, options)
}

// apply changes what the flags name in a resumed session, and nothing else.
// What can be refused goes first.
func (f *sessionFlags) apply(ctx context.Context, c reinsv1.SessionServiceClient, session *reinsv1.Session, to *reinsv1.SessionOptions) (_ *reinsv1.Session, err error) {
	id, controls, settings := session.GetId(), to.GetControls(), to.GetSettings()
	keep := func(r interface{ GetSession() *reinsv1.Session }, failure error) {
		session, err = r.GetSession(), failure
	}
	if f.posture != "" {
		keep(c.SetPosture(ctx, &reinsv1.SetPostureRequest{SessionId: id, Posture: controls.GetPosture()}))
	}
	// A built-in backend has to be named on every run, and that must not reset its model.
	current := session.GetSettings().GetBackend()
	if backend := cmp.Or(settings.GetBackend(), current); err == nil && (backend != current || settings.GetModel() != "") {
		keep(c.SetBackend(ctx, &reinsv1.SetBackendRequest{SessionId: id, Backend: backend, Model: settings.GetModel()}))
	}
	if err == nil && f.persona != "" {
		keep(c.SetPersona(ctx, &reinsv1.SetPersonaRequest{SessionId: id, Persona: f.persona}))
	}
	if err == nil && f.plan {
		keep(c.SetPlanGate(ctx, &reinsv1.SetPlanGateRequest{SessionId: id, Closed: true}))
	}
	if err == nil && f.mode != "" {
		keep(c.SetMode(ctx, &reinsv1.SetModeRequest{SessionId: id, Mode: controls.GetMode()}))
	}
	if err == nil && f.permission != reinsv1.PermissionLevel_PERMISSION_LEVEL_UNSPECIFIED {
		keep(c.SetPermission(ctx, &reinsv1.SetPermissionRequest{SessionId: id, Permission: f.permission}))
	}
	return session, err
}

// discardIfUnused keeps a chat that was opened and closed from leaving a session behind.
func (f *sessionFlags) discardIfUnused(ctx context.Context, c call, opened *reinsv1.Session) bool {
	if f.existing() {
		return false
	}
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	r, err := c.Sessions.GetSession(ctx, &reinsv1.GetSessionRequest{SessionId: opened.GetId()})
	if err != nil || !repl.Unused(r.GetSession(), f.attended) {
		return false
	}
	_, err = c.Sessions.DeleteSession(ctx, &reinsv1.DeleteSessionRequest{SessionId: opened.GetId()})
	return err == nil || client.Reason(err) == reinsv1.ErrorReason_ERROR_REASON_NOT_ENFORCED
}

// cleanupContext is for the last calls of a chat. It outlasts a Ctrl-C, but ends soon, so that a
// server which is gone does not hold up the exit.
func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
}
