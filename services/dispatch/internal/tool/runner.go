package tool

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/toolspec"
)

// policyTimeout is how long policy may be silent before that counts as a no.
const policyTimeout = 10 * time.Second

// A Runner runs the calls of all sessions, and knows what each has running.
type Runner struct {
	config *config.Source
	policy internalv1.PolicyServiceClient
	log    *slog.Logger
	tracer trace.Tracer
	tools  []Tool

	mu       sync.Mutex
	sessions map[sessionKey]*Session
	fences   fences
	sweeper  *time.Timer // nil while there is no session
	closed   bool
}

// NewRunner returns a Runner for the given tools.
func NewRunner(cfg *config.Source, policy internalv1.PolicyServiceClient, log *slog.Logger, tools ...Tool) *Runner {
	return &Runner{config: cfg, policy: policy, log: log, tracer: otel.Tracer("reins"), tools: tools, sessions: map[sessionKey]*Session{}}
}

// Specs returns the tools' definitions, in the order given.
func (r *Runner) Specs() []*reinsv1.ToolSpec {
	specs := make([]*reinsv1.ToolSpec, len(r.tools))
	for i, t := range r.tools {
		specs[i] = t.Spec
	}
	return specs
}

// Execute asks policy about a call, and runs it if it is allowed.
func (r *Runner) Execute(ctx context.Context, req *internalv1.ExecuteRequest) (*internalv1.ExecuteResponse, error) {
	started, scope := time.Now(), req.GetAuthority().GetScope()
	session, leave, err := r.Session(scope)
	if err != nil {
		return nil, err
	}
	defer leave()
	changed, err := session.observe(req.GetEpoch(), req.GetAuthority().GetLive())
	if err != nil {
		return nil, err
	}
	if changed {
		// The Reconcile for this change is late, or was lost.
		r.review(ctx, session, scope)
	}

	cfg := r.config.Current()
	call := &Call{ID: req.GetCall().GetId(), Scope: scope, Config: cfg, Session: session}
	call.Tenant, _ = cfg.Tenant(scope.GetTenant())
	ctx, span := r.startSpan(ctx, req.GetCall())
	result, verdict := r.call(ctx, call, req)
	endSpan(span, result)
	result.Output = toolspec.Clip(result.GetOutput(), cfg.Limits.ToolOutputBytes)
	result.Duration = durationpb.New(time.Since(started))

	resp := &internalv1.ExecuteResponse{Result: result, RunningJobs: session.Jobs()}
	if verdict != nil {
		resp.Verdicts = append([]*reinsv1.Verdict{verdict}, session.takeVerdicts()...)
	}
	return resp, nil
}

// call gives a call its one result, and the verdict if it got as far as that.
func (r *Runner) call(ctx context.Context, call *Call, req *internalv1.ExecuteRequest) (*reinsv1.ToolResult, *reinsv1.Verdict) {
	ctx, entry := call.Session.begin(ctx, call.Scope.GetTurnId(), req.GetEpoch())
	defer call.Session.end(entry)

	// Policy is asked even about a call that makes no sense: one that is not
	// callable must hear that, and not be coached on its arguments.
	ref, plan, mistake := r.prepare(call, req.GetCall())
	for {
		authority, mark := call.Session.latest(req.GetAuthority())
		answer := r.authorize(ctx, authority, ref, plan.Actions)
		verdict := answer.GetVerdict()
		switch {
		case ctx.Err() != nil:
			return toolspec.Result(reinsv1.CallStatus_CALL_STATUS_NOT_STARTED, "Not started: "+context.Cause(ctx).Error()+"."), nil
		case !Allowed(verdict):
			return toolspec.Denied(verdict), verdict
		case mistake != nil:
			return toolspec.Failed("%v", mistake), verdict
		}
		permit := &Permit{Profile: answer.GetProfile(), Actions: plan.Actions, runner: r, session: call.Session, authority: authority, tool: ref}
		if permit.Profile == nil {
			permit.Profile = &internalv1.Profile{}
		}
		if call.Session.admit(entry, permit, mark) {
			return r.run(ctx, ref, plan, permit), verdict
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
	plan, err := r.tools[i].prepare(call, given.GetArguments())
	if err != nil {
		return ref, Plan{}, err
	}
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

// Authorize asks policy about actions that no call of the model's stands behind.
// It returns their profile, or nil if they are refused.
func (r *Runner) Authorize(ctx context.Context, authority *internalv1.Authority, ref *internalv1.ToolRef, actions ...*reinsv1.Action) *internalv1.Profile {
	if answer := r.authorize(ctx, authority, ref, actions); Allowed(answer.GetVerdict()) {
		return answer.GetProfile()
	}
	return nil
}

// authorize always returns a verdict, which is a no if policy gave none.
func (r *Runner) authorize(ctx context.Context, authority *internalv1.Authority, ref *internalv1.ToolRef, actions []*reinsv1.Action) *internalv1.AuthorizeResponse {
	bounded, cancel := context.WithTimeout(ctx, policyTimeout)
	defer cancel()
	answer, err := r.policy.Authorize(bounded, &internalv1.AuthorizeRequest{Authority: authority, Tool: ref, Actions: actions})
	if err != nil || answer.GetVerdict() == nil {
		if ctx.Err() == nil {
			r.log.WarnContext(ctx, "policy did not answer, so a call is denied", "tool", ref.GetName(), "error", err)
		}
		return &internalv1.AuthorizeResponse{Verdict: toolspec.Silence()}
	}
	return answer
}
