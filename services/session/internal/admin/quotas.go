package admin

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/session/internal/admission"
)

// useTimeout bounds the wait for dispatch, without which the rest is still worth having.
const useTimeout = 10 * time.Second

func (s *Server) GetQuotas(ctx context.Context, req *reinsv1.GetQuotasRequest) (*reinsv1.GetQuotasResponse, error) {
	name, err := reach(ctx, req.GetTenant(), identity.Operator, "an operator")
	if err != nil {
		return nil, err
	}
	tenant, ok := s.config.Current().Tenant(name)
	if !ok {
		return nil, fault.New(fault.NotFound, "tenant %.80q is not in the server's config", name)
	}
	caps, now := tenant.Quotas, time.Now()
	spend, err := s.store.PeriodSpend(ctx, name, caps.Period, now)
	if err != nil {
		return nil, err
	}
	sessions, err := s.store.SessionCount(ctx, name)
	if err != nil {
		return nil, err
	}
	parts, err := s.store.PartBytes(ctx, name)
	if err != nil {
		return nil, err
	}
	tokens, cost := quota("tokens", caps.Tokens, &spend.Tokens), quota("cost", admission.Micros(caps.Cost), &spend.CostMicros)
	if _, end := caps.Period.Around(now); !end.IsZero() {
		tokens.ResetsAt, cost.ResetsAt = timestamppb.New(end), timestamppb.New(end)
	}

	var workspaces, disk, memory *uint64
	ctx, cancel := context.WithTimeout(ctx, useTimeout)
	defer cancel()
	if use, err := s.engine.Dispatch.GetUse(ctx, &internalv1.GetUseRequest{Tenant: name}); err == nil {
		workspaces, disk, memory = new(uint64(use.Workspaces)), new(uint64(use.DiskBytes)), new(uint64(use.MemoryBytes))
	}
	return &reinsv1.GetQuotasResponse{Tenant: name, Period: string(caps.Period), Quotas: []*reinsv1.Quota{
		tokens, cost,
		quota("session_tokens", caps.SessionTokens, nil), quota("session_cost", admission.Micros(caps.SessionCost), nil),
		quota("sessions", caps.Sessions, &sessions), quota("running_turns", caps.RunningTurns, new(uint64(s.engine.RunningTurns(name)))),
		quota("workspaces", caps.Workspaces, workspaces), quota("disk_bytes", caps.DiskBytes, disk), quota("memory_bytes", caps.MemoryBytes, memory),
		quota("part_bytes", caps.PartBytes, &parts),
	}}, nil
}

func quota[N int | int64 | uint64](name string, limit N, used *uint64) *reinsv1.Quota {
	q := &reinsv1.Quota{Name: name, Limit: uint64(limit), Used: used}
	if used != nil && limit != 0 {
		q.Left = new(q.Limit - min(q.Limit, *used))
	}
	return q
}
