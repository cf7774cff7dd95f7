package tool

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/egress"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/toolspec"
)

// A Runner runs the calls of all sessions, and knows what each has running.
type Runner struct {
	config *config.Source
	policy internalv1.PolicyServiceClient
	log    *slog.Logger
	tracer trace.Tracer
	tools  []Tool
	vault  egress.Vault
	// instance tells this process from the one before it, whose jobs are gone.
	instance string
	// outageLog keeps the retries during an outage of policy from flooding the log.
	outageLog *rate.Limiter

	mu       sync.Mutex
	sessions map[sessionKey]*Session
	epochs   epochs
	tending  bool
	// closed ends at Close.
	closed context.Context
	close  context.CancelFunc
}

// NewRunner returns a Runner for the given tools.
func NewRunner(cfg *config.Source, policy internalv1.PolicyServiceClient, log *slog.Logger, tools ...Tool) *Runner {
	r := &Runner{
		config: cfg, policy: policy, log: log, tracer: otel.Tracer("reins"), tools: tools,
		instance: rand.Text()[:12], outageLog: rate.NewLimiter(rate.Every(policyTimeout), 1), sessions: map[sessionKey]*Session{},
	}
	r.closed, r.close = context.WithCancel(context.Background())
	return r
}

// Specs returns the tools' definitions, in the order given.
func (r *Runner) Specs() []*reinsv1.ToolSpec {
	specs := make([]*reinsv1.ToolSpec, len(r.tools))
	for i, t := range r.tools {
		specs[i] = t.Spec
	}
	return specs
}

// Jobs lists a session's background jobs.
func (r *Runner) Jobs(session *Session) *internalv1.Jobs {
	return &internalv1.Jobs{Instance: r.instance, Running: session.Jobs()}
}

// Execute asks policy about a call, and runs it if it is allowed.
func (r *Runner) Execute(ctx context.Context, req *internalv1.ExecuteRequest) (*internalv1.ExecuteResponse, error) {
	started, scope := time.Now(), req.GetAuthority().GetScope()
	session, leave, err := r.Session(scope)
	if err != nil {
		return nil, err
	}
	defer leave()
	if err := session.claim(req.GetEpoch()); err != nil {
		return nil, err
	}
	// The Enforce that brings these may be late. If policy does not answer the
	// review, it does not allow the call either, and the review is repeated.
	changed := session.observe(req.GetAuthority().GetLive(), req.GetFence())
	if session.stopFenced(); changed {
		_ = r.review(ctx, session)
	}

	call := r.newCall(scope, session, req.GetCall())
	call.Place, call.Warned = history.PlaceOf(scope, req.GetPlace()), req.GetWarned()
	call.Number, call.Followed = req.GetNumber(), req.GetFollowed()
	ctx, span := r.startSpan(ctx, req.GetCall())
	resp := r.call(ctx, call, req)
	endSpan(span, resp.Result)
	resp.Result.Output = toolspec.Clip(resp.Result.GetOutput(), call.Config.For(scope.GetTenant()).Limits.ToolOutputBytes)
	resp.Result.Duration = durationpb.New(time.Since(started))
	resp.Changed, resp.Warning, resp.InstructionFolders = call.Changed, call.Warning, call.InstructionFolders
	if resp.Jobs = r.Jobs(session); len(resp.Verdicts) > 0 && !resp.PolicySilent && resp.Warning == "" {
		resp.Verdicts, resp.Revoked = append(resp.Verdicts, session.takeVerdicts()...), session.TakeRevoked()
		resp.Notices = session.takeNotices()
	}
	return resp, nil
}

func (r *Runner) newCall(scope *internalv1.Scope, session *Session, given *reinsv1.ToolCall) *Call {
	call := &Call{ID: given.GetId(), Scope: scope, Config: r.config.Current(), Session: session}
	call.Tenant, _ = call.Config.Tenant(scope.GetTenant())
	return call
}

// call gives a call its one result, and the verdict if it got as far as that.
func (r *Runner) call(ctx context.Context, call *Call, req *internalv1.ExecuteRequest) *internalv1.ExecuteResponse {
	ctx, entry := call.Session.begin(ctx, req.GetNumber(), req.GetEpoch())
	defer call.Session.end(entry)

	// Policy is asked even about a call that makes no sense: one that is not
	// callable must hear that, and not be coached on its arguments.
	ref, plan, mistake := r.prepare(call, req.GetCall())
	for {
		authority, mark := call.Session.latest(req.GetAuthority())
		answer, answered := r.authorize(ctx, &internalv1.AuthorizeRequest{
			Authority: authority, Tool: ref, Actions: plan.Actions,
			ReadOnly: ref.GetKind() == reinsv1.ToolKind_TOOL_KIND_COMMAND && (plan.ReadOnly || req.GetReadOnly()),
		})
		actions := plan.Actions
		if answered && !Allowed(answer.GetVerdict()) && plan.NeedsNoActions != nil {
			if bare, ok := r.authorize(ctx, &internalv1.AuthorizeRequest{Authority: authority, Tool: ref}); ok && plan.NeedsNoActions(bare.GetProfile()) {
				answer, actions = bare, nil
			}
		}
		verdict := answer.GetVerdict()
		resp := &internalv1.ExecuteResponse{Verdicts: []*reinsv1.Verdict{verdict}, PolicySilent: !answered}
		switch {
		case ctx.Err() != nil:
			return &internalv1.ExecuteResponse{Result: toolspec.NotStarted(context.Cause(ctx).Error())}
		case !Allowed(verdict):
			resp.Result = toolspec.Denied(verdict)
			return resp
		case mistake != nil:
			resp.Result = toolspec.Failed("%v", mistake)
			return resp
		}
		if err := call.Config.NoteWritable(answer.GetProfile().GetWritePaths()); err != nil {
			resp.Result = toolspec.NotStarted(err.Error())
			return resp
		}
		permit := &Permit{
			Profile: cmp.Or(answer.GetProfile(), &internalv1.Profile{}), Actions: actions,
			runner: r, session: call.Session, authority: authority, tool: ref, number: req.GetNumber(), verdict: verdict,
		}
		if call.Session.admit(entry, permit, mark) {
			resp.Result = r.run(ctx, ref, plan, permit)
			return resp
		}
	}
}

func (r *Runner) index(name string) int {
	return slices.IndexFunc(r.tools, func(t Tool) bool { return t.Spec.GetName() == name })
}

func (r *Runner) prepare(call *Call, given *reinsv1.ToolCall) (*internalv1.ToolRef, Plan, error) {
	ref := &internalv1.ToolRef{Name: given.GetName()}
	i := r.index(ref.GetName())
	if i < 0 {
		return ref, Plan{}, fmt.Errorf("there is no tool %.60q", ref.GetName())
	}
	ref.Kind = r.tools[i].Spec.GetKind()
	switch {
	case call.Tenant == nil:
		return ref, Plan{}, fmt.Errorf("the tenant %q is not configured", call.Scope.GetTenant())
	case given.GetDefect() != "":
		return ref, Plan{}, fmt.Errorf("the call did not run: %s", given.GetDefect())
	}
	plan, err := r.tools[i].Prepare(call, given.GetArguments())
	if err != nil {
		return ref, Plan{}, err
	}
	ref.StandsFor = plan.StandsFor
	return ref, plan, nil
}

func (r *Runner) run(ctx context.Context, ref *internalv1.ToolRef, plan Plan, permit *Permit) (result *reinsv1.ToolResult) {
	defer func() {
		if cause := recover(); cause != nil {
			r.log.ErrorContext(ctx, "a tool panicked", "tool", ref.GetName(), "panic", cause, "stack", string(debug.Stack()))
			result = toolspec.Failed("%s met a fault in Reins, and may have done part of its work", ref.GetName())
		}
	}()
	result, err := plan.Run(ctx, permit)
	switch {
	case err == nil:
		return result
	case ctx.Err() != nil:
		return Interrupted(ctx, "")
	}
	return toolspec.Failed("%s", fault.Message(err))
}
