package admin

import (
	"cmp"
	"context"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/session/internal/access"
	"github.com/reins/reins/services/session/internal/engine"
	"github.com/reins/reins/services/session/internal/store"
)

// databaseWait is how long an operator's stop waits for a database that does not answer.
const databaseWait = 3 * time.Second

func (s *Server) ListAllSessions(ctx context.Context, req *reinsv1.ListAllSessionsRequest) (*reinsv1.ListAllSessionsResponse, error) {
	if filter := req.GetFilter(); len(filter.GetLabels()) > 0 || filter.GetTitle() != "" {
		return nil, fault.New(fault.InvalidArgument, "an operator cannot filter by labels or title, which are the tenant's own; filter by tenant, status or Goal phase")
	}
	sessions, next, err := s.store.Sessions(ctx, cmp.Or(req.GetTenant(), store.AllTenants), req.GetFilter(), req)
	for i, summary := range sessions {
		sessions[i] = forOperator(ctx, summary)
	}
	return &reinsv1.ListAllSessionsResponse{Sessions: sessions, NextPageToken: next}, err
}

// forOperator leaves out the tenant's own words. An operator who knows the id of a private
// session can stop it, and learns only its status.
func forOperator(ctx context.Context, summary *reinsv1.SessionSummary) *reinsv1.SessionSummary {
	if !access.Sees(ctx, summary) {
		return &reinsv1.SessionSummary{Id: summary.GetId(), Status: summary.GetStatus(), Private: true}
	}
	summary.Labels, summary.Title = nil, ""
	return summary
}

// asOperator names the caller so that a tenant can tell it from a key of its own with that name.
func asOperator(ctx context.Context) identity.Principal {
	caller := identity.From(ctx)
	caller.Name = "operator:" + caller.Name
	return caller
}

func (s *Server) StopAnySession(ctx context.Context, req *reinsv1.StopAnySessionRequest) (*reinsv1.StopAnySessionResponse, error) {
	caller := asOperator(ctx)
	call := engine.Call{Session: req.GetSessionId(), Actor: caller.Name}
	bounded, cancel := context.WithTimeout(ctx, databaseWait)
	defer cancel()
	summary, err := s.store.Summary(bounded, call.Session)
	if err != nil && ctx.Err() == nil && fault.ReasonOf(err) != fault.NotFound {
		return nil, s.engine.StopUnstored(ctx, call, true, err)
	} else if err != nil {
		return nil, err
	}
	call.Tenant = summary.GetTenant()
	_, unenforced := s.engine.Stop(ctx, call)
	if unenforced != nil && fault.ReasonOf(unenforced) != fault.NotEnforced {
		return nil, unenforced
	}
	if err := cmp.Or(s.store.RecordOperatorStop(identity.With(ctx, caller), call.Tenant, call.Session), unenforced); err != nil {
		return nil, err
	}
	if summary, err = s.store.Summary(ctx, call.Session); err != nil {
		return nil, err
	}
	return &reinsv1.StopAnySessionResponse{Session: forOperator(ctx, summary)}, nil
}

func (s *Server) ResumeInterruptedGoals(ctx context.Context, req *reinsv1.ResumeInterruptedGoalsRequest) (*reinsv1.ResumeInterruptedGoalsResponse, error) {
	if req.GetSessionId() != "" {
		return s.resumeOne(ctx, req)
	}
	found, err := s.interrupted(ctx, cmp.Or(req.GetTenant(), store.AllTenants))
	if err != nil {
		return nil, err
	}
	all := &reinsv1.ResumeInterruptedGoalsResponse{Failures: map[string]string{}}
	for _, summary := range found {
		id := summary.GetId()
		// Each goes to the replica that owns its session.
		one, err := s.forwarder.Call(ctx, reinsv1.AdminService_ResumeInterruptedGoals_FullMethodName, &reinsv1.ResumeInterruptedGoalsRequest{SessionId: id},
			func(ctx context.Context, req any) (any, error) {
				return s.resumeOne(ctx, req.(*reinsv1.ResumeInterruptedGoalsRequest))
			})
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil && !access.Sees(ctx, summary):
			all.Failures["private"] = "the Goal of a private session was not armed; repeat the call, or ask the admins of the tenants"
		case err != nil:
			all.Failures[id] = fault.Message(err)
		default:
			all.Sessions = append(all.Sessions, one.(*reinsv1.ResumeInterruptedGoalsResponse).GetSessions()...)
		}
	}
	return all, nil
}

// interrupted lists the sessions whose Goals a restore disarmed, private ones too.
func (s *Server) interrupted(ctx context.Context, tenant string) (all []*reinsv1.SessionSummary, err error) {
	ctx = identity.With(ctx, identity.Principal{Role: identity.Service})
	// A Goal whose owner has just died is not disarmed until its session is taken over.
	if err := s.engine.Adopt(ctx); err != nil {
		return nil, err
	}
	for _, reason := range goal.InterruptedReasons {
		filter, page := &reinsv1.SessionFilter{GoalPhase: goal.Active, GoalReason: reason}, &reinsv1.ListSessionsRequest{}
		for more := true; more; more = page.PageToken != "" {
			var found []*reinsv1.SessionSummary
			if found, page.PageToken, err = s.store.Sessions(ctx, tenant, filter, page); err != nil {
				return nil, err
			}
			all = append(all, found...)
		}
	}
	return all, nil
}

func (s *Server) resumeOne(ctx context.Context, req *reinsv1.ResumeInterruptedGoalsRequest) (*reinsv1.ResumeInterruptedGoalsResponse, error) {
	summary, err := s.store.Summary(ctx, req.GetSessionId())
	if err != nil {
		return nil, err
	}
	call := engine.Call{Tenant: cmp.Or(req.GetTenant(), summary.GetTenant()), Session: summary.GetId(), Actor: asOperator(ctx).Name}
	if summary, err = s.engine.ResumeInterrupted(ctx, call); summary == nil || !access.Sees(ctx, summary) {
		return &reinsv1.ResumeInterruptedGoalsResponse{}, err
	}
	return &reinsv1.ResumeInterruptedGoalsResponse{Sessions: []*reinsv1.SessionSummary{forOperator(ctx, summary)}}, nil
}
