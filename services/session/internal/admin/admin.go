// Package admin serves AdminService. Roles have been checked before a call gets
// here; what is decided here is which tenants it may reach.
package admin

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/session/internal/cluster"
	"github.com/reins/reins/services/session/internal/engine"
	"github.com/reins/reins/services/session/internal/store"
)

// Server is an AdminServiceServer.
type Server struct {
	reinsv1.UnimplementedAdminServiceServer
	config    *config.Source
	store     *store.Store
	engine    *engine.Engine
	forwarder *cluster.Forwarder
}

// New returns a Server.
func New(cfg *config.Source, s *store.Store, e *engine.Engine, f *cluster.Forwarder) *Server {
	return &Server{config: cfg, store: s, engine: e, forwarder: f}
}

func (s *Server) ListAuditRecords(ctx context.Context, req *reinsv1.ListAuditRecordsRequest) (*reinsv1.ListAuditRecordsResponse, error) {
	if err := checkPeriod(req.GetStartTime(), req.GetEndTime()); err != nil {
		return nil, err
	}
	records, next, err := s.store.AuditRecords(ctx, identity.From(ctx).Tenant, req)
	return &reinsv1.ListAuditRecordsResponse{Records: records, NextPageToken: next}, err
}

func (s *Server) ReportUsage(ctx context.Context, req *reinsv1.ReportUsageRequest) (*reinsv1.ReportUsageResponse, error) {
	tenant, err := reach(ctx, req.GetTenant(), identity.Operator, "an operator")
	if err != nil {
		return nil, err
	}
	if err := checkPeriod(req.GetStartTime(), req.GetEndTime()); err != nil {
		return nil, err
	}
	rows, next, err := s.store.Usage(ctx, tenant, req)
	return &reinsv1.ReportUsageResponse{Rows: rows, NextPageToken: next}, err
}

// reach returns the tenant that a request is about. Naming another than one's own
// takes a role, and the refusal does not say whether that tenant exists.
func reach(ctx context.Context, named string, needs identity.Role, who string) (string, error) {
	caller := identity.From(ctx)
	tenant := cmp.Or(named, caller.Tenant)
	if tenant != caller.Tenant && !caller.Role.Includes(needs) {
		return "", fault.New(fault.Forbidden, "only %s may name another tenant; leave the tenant empty", who)
	}
	return tenant, nil
}

func checkPeriod(start, end *timestamppb.Timestamp) error {
	if start != nil && !start.IsValid() || end != nil && !end.IsValid() {
		return fault.New(fault.InvalidArgument, "start_time and end_time must lie in the years 1 to 9999")
	}
	if start != nil && end != nil && end.AsTime().Before(start.AsTime()) {
		return fault.New(fault.InvalidArgument, "end_time is before start_time; swap them")
	}
	return nil
}
