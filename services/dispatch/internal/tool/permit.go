package tool

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// A Permit is policy's yes to one call.
type Permit struct {
	// Profile is the walls to put around the call. It is never nil, and must
	// not be modified.
	Profile *internalv1.Profile
	// Actions are those that were allowed.
	Actions []*reinsv1.Action
	// OnJob, if set, is told of each job that the call leaves, and through done of its end.
	OnJob func() (done func())

	runner    *Runner
	session   *Session
	authority *internalv1.Authority
	tool      *internalv1.ToolRef
	number    uint64
	verdict   *reinsv1.Verdict
}

// standing is what policy is told about the call, or about a resident that it left.
func (p *Permit) standing(actions []*reinsv1.Action) *internalv1.RunningProfile {
	standing := &internalv1.RunningProfile{Profile: p.Profile, Tool: p.tool, Actions: actions, StartedAtLevel: p.authority.GetLive().GetControls().GetPermission()}
	for _, grant := range p.authority.GetLive().GetHumanGrants() {
		if slices.Contains(p.verdict.GetUsedGrantIds(), grant.GetId()) {
			standing.UsedGrants = append(standing.UsedGrants, grant)
		}
	}
	return standing
}

// Ask puts further actions of the same call to policy, such as a connection,
// under the session's latest controls. It also works after the call has
// returned, for the sake of jobs. The verdict is never nil, and is reported for
// the audit trail with the session's next result.
func (p *Permit) Ask(ctx context.Context, actions ...*reinsv1.Action) *reinsv1.Verdict {
	verdict := p.Consult(ctx, actions...)
	if verdict.GetAction() == nil && len(actions) == 1 {
		verdict.Action = actions[0]
	}
	p.session.record(verdict)
	return verdict
}

// Consult is Ask for actions that will not be taken, as when a list is
// filtered. Its verdict is not reported, and so uses up no grant.
func (p *Permit) Consult(ctx context.Context, actions ...*reinsv1.Action) *reinsv1.Verdict {
	authority, _ := p.session.latest(p.authority)
	req := &internalv1.AuthorizeRequest{Authority: authority, Tool: p.tool, Actions: actions, Running: p.standing(nil)}
	req.Running.Profile = nil // It can be long, and only a review reads it.
	// A process cannot be asked to try again, so a restart of policy is waited for here.
	answer, _ := p.runner.authorize(ctx, req, grpc.WaitForReady(true))
	return answer.GetVerdict()
}

// Allowed reports whether a verdict is a yes.
func Allowed(verdict *reinsv1.Verdict) bool {
	return verdict.GetDecision() == reinsv1.Decision_DECISION_ALLOW
}

// A Resident is a process that outlives the call that started it: a job, a
// warm sandbox or an MCP server.
type Resident struct {
	// Job is the command line of a background job, and empty for the others.
	Job string
	// Actions are what was allowed to start it; none for a sandbox as such.
	Actions []*reinsv1.Action
	// Stop ends it and returns when it is gone. It may be called more than once,
	// also at the same time, and may itself call the function that Keep returned.
	Stop func()
}

// Keep registers a resident under the permit's profile, so that it is stopped
// once the controls no longer allow it, or the session is stopped. It must be
// called before Run returns; a narrowing that arrives in between is not missed.
// Call gone when the resident has ended by itself.
func (p *Permit) Keep(resident Resident) (gone func()) {
	entry := &running{number: p.number, standing: p.standing(resident.Actions), job: resident.Job, stop: resident.Stop}
	done := func() {}
	if resident.Job != "" && p.OnJob != nil {
		done = sync.OnceFunc(p.OnJob())
	}
	p.session.add(entry)
	return func() {
		done() // first, so that a job which is seen to be gone has had its changes recorded
		p.session.remove(entry)
	}
}
