package admin

import (
	"context"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config/configtest"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/session/internal/store"
)

func newServer(t *testing.T) *Server {
	s, err := store.Open(t.Context(), store.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return New(configtest.Source(t, "[tenants.acme]\n[tenants.other]"), s, nil, nil)
}

func as(t *testing.T, tenant string, role identity.Role) context.Context {
	return identity.With(t.Context(), identity.Principal{Tenant: tenant, Role: role, Name: "caller"})
}

func TestWhoMayIssueWhichKey(t *testing.T) {
	t.Parallel()
	const operator = reinsv1.Role_ROLE_OPERATOR
	type request = reinsv1.CreateKeyRequest
	s := newServer(t)
	owner, admin, localAdmin := as(t, "local", identity.Owner), as(t, "acme", identity.Admin), as(t, "local", identity.Admin)
	for _, tc := range []struct {
		caller context.Context
		req    *request
		want   fault.Reason
	}{
		{admin, &request{Name: "own"}, 0},
		{admin, &request{Name: "named", Tenant: "acme", Role: reinsv1.Role_ROLE_ADMIN}, 0},
		{admin, &request{Name: "foreign", Tenant: "other"}, fault.Forbidden},
		{admin, &request{Name: "foreign", Tenant: "unknown"}, fault.Forbidden},
		{localAdmin, &request{Name: "foreign", Tenant: "other"}, fault.Forbidden},
		{owner, &request{Name: "foreign", Tenant: "other"}, 0},
		{owner, &request{Name: "foreign", Tenant: "unknown"}, fault.NotFound},
		{admin, &request{Name: "op", Role: operator}, fault.Forbidden},
		{localAdmin, &request{Name: "op", Role: operator}, fault.Forbidden},
		{owner, &request{Name: "op", Role: operator, Tenant: "acme"}, fault.InvalidArgument},
		{owner, &request{Name: "op", Role: operator}, 0},
		{admin, &request{Name: "own"}, fault.InvalidArgument},
		{admin, &request{}, fault.InvalidArgument},
		{admin, &request{Name: "Local"}, fault.InvalidArgument},
		{admin, &request{Name: "operator:op"}, fault.InvalidArgument},
		{admin, &request{Name: strings.Repeat("x", 64)}, 0},
		{admin, &request{Name: strings.Repeat("x", 65)}, fault.InvalidArgument},
		{admin, &request{Name: "odd", Role: 99}, fault.InvalidArgument},
		{admin, &request{Name: "past", ExpiresAt: &timestamppb.Timestamp{}}, fault.InvalidArgument},
		{admin, &request{Name: "future", ExpiresAt: timestamppb.New(time.Now().Add(time.Hour))}, 0},
	} {
		resp, err := s.CreateKey(tc.caller, tc.req)
		if fault.ReasonOf(err) != tc.want {
			t.Errorf("%v asking for %v: got %v, want %v", identity.From(tc.caller), tc.req, err, tc.want)
		}
		if key, _ := s.store.LookupKey(t.Context(), identity.HashKey(resp.GetSecret())); (key != nil) != (tc.want == 0) {
			t.Errorf("%v: its secret finds %v", tc.req, key)
		}
	}

	for _, tc := range []struct {
		caller      context.Context
		tenant, key string
		want        fault.Reason
	}{
		{admin, "other", "foreign", fault.Forbidden},
		{admin, "", "foreign", fault.NotFound},
		{owner, "other", "foreign", 0},
		{localAdmin, "", "op", fault.Forbidden},
		{owner, "", "op", 0},
		{admin, "", "own", 0},
	} {
		resp, err := s.RevokeKey(tc.caller, &reinsv1.RevokeKeyRequest{Tenant: tc.tenant, KeyId: tc.key})
		if fault.ReasonOf(err) != tc.want || (resp.GetKey().GetRevokedAt() != nil) != (tc.want == 0) {
			t.Errorf("%v revoking %s: got %v, %v", identity.From(tc.caller), tc.key, resp, err)
		}
	}
}

func TestOnlyOperatorsReportOnOtherTenants(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	for _, tenant := range []string{"other", store.AllTenants} {
		req := &reinsv1.ReportUsageRequest{Tenant: tenant}
		if _, err := s.ReportUsage(as(t, "acme", identity.Admin), req); fault.ReasonOf(err) != fault.Forbidden {
			t.Errorf("an admin's report on %s gave %v", tenant, err)
		}
		if _, err := s.ReportUsage(as(t, "local", identity.Operator), req); err != nil {
			t.Errorf("an operator's report on %s gave %v", tenant, err)
		}
	}
}
