package identity_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config/configtest"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
)

const (
	read    = reinsv1.SessionService_GetSession_FullMethodName
	run     = reinsv1.SessionService_Run_FullMethodName
	issue   = reinsv1.AdminService_CreateKey_FullMethodName
	stopAny = reinsv1.AdminService_StopAnySession_FullMethodName
	goOn    = internalv1.GoalService_ContinueGoal_FullMethodName
)

func newGate(t *testing.T, config string) *identity.Gate {
	keys := map[string]*reinsv1.ApiKey{}
	for secret, key := range map[string]*reinsv1.ApiKey{
		"reins_viewer":   {Tenant: "a", Role: reinsv1.Role_ROLE_VIEWER},
		"reins_member":   {Tenant: "a", Role: reinsv1.Role_ROLE_MEMBER},
		"reins_admin":    {Tenant: "a", Role: reinsv1.Role_ROLE_ADMIN},
		"reins_operator": {Tenant: "local", Role: reinsv1.Role_ROLE_OPERATOR},
		"reins_b":        {Tenant: "b", Role: reinsv1.Role_ROLE_MEMBER},
		"reins_gone":     {Tenant: "removed", Role: reinsv1.Role_ROLE_ADMIN},
		"reins_no_role":  {Tenant: "a"},
	} {
		keys[string(identity.HashKey(secret))] = key
	}
	lookup := func(_ context.Context, hash []byte) (*reinsv1.ApiKey, error) { return keys[string(hash)], nil }
	return identity.NewGate(configtest.Source(t, config+"\n[tenants.a]\n[tenants.b]"), "reins_local", lookup, identity.Services{Token: "shared"})
}

func admit(gate *identity.Gate, method string, headers ...string) (identity.Principal, error) {
	ctx, err := gate.Admit(metadata.NewIncomingContext(context.Background(), metadata.Pairs(headers...)), method)
	if err != nil {
		return identity.Principal{}, err
	}
	return identity.From(ctx), nil
}

func bearer(key string) []string { return []string{"authorization", "Bearer " + key} }

func TestEachCredentialMakesOnlyItsRolesCalls(t *testing.T) {
	gate := newGate(t, "")
	methods := []string{read, run, issue, stopAny, goOn, "/reins.v1.SessionService/AddedLater"}
	// A letter for each method: admitted (Y), forbidden (F) or unauthenticated (U).
	for want, callers := range map[string][][]string{
		"YFFFUF": {bearer("reins_viewer")},
		"YYFFUF": {bearer("reins_member"), {"authorization", "bearer  reins_member "}},
		"YYYFUF": {bearer("reins_admin")},
		"FFFYUF": {bearer("reins_operator")},
		"YYYYUF": {bearer("reins_local")},
		"FFFFUF": {bearer("reins_no_role")},
		"UUUUYU": {{identity.ServiceHeader, "shared"}},
		"YFFFYF": {append(bearer("reins_viewer"), identity.ServiceHeader, "shared")},
		"UUUUUU": {
			nil, bearer(""), bearer("reins_unknown"), bearer("reins_gone"), bearer("shared"), {"authorization", "reins_local"},
			{identity.ServiceHeader, "reins_local"}, append(bearer("reins_viewer"), bearer("reins_local")...),
		},
	} {
		for _, headers := range callers {
			got := ""
			for _, method := range methods {
				_, err := admit(gate, method, headers...)
				got += map[fault.Reason]string{0: "Y", fault.Forbidden: "F", fault.Unauthenticated: "U"}[fault.ReasonOf(err)]
			}
			if got != want {
				t.Errorf("%q: got %s, want %s", headers, got, want)
			}
		}
	}
}

func TestServicesWithNoProofAdmitNobody(t *testing.T) {
	ctx := metadata.NewIncomingContext(t.Context(), metadata.Pairs(identity.ServiceHeader, ""))
	for _, services := range []identity.Services{{}, {MutualTLS: true}} {
		if _, err := services.Admit(ctx, goOn); fault.ReasonOf(err) != fault.Unauthenticated {
			t.Errorf("%+v: got %v", services, err)
		}
	}
}

func TestEveryPublicMethodHasARoleAndNoInternalOneDoes(t *testing.T) {
	protoregistry.GlobalFiles.RangeFilesByPackage("reins.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			internal := service.Name() == "PolicyService" || service.Name() == "DispatchService"
			for j := range service.Methods().Len() {
				method := "/" + string(service.FullName()) + "/" + string(service.Methods().Get(j).Name())
				if roles := identity.RolesFor(method); (len(roles) == 0) != internal {
					t.Errorf("%s has the roles %v; see roles.go", method, roles)
				}
			}
		}
		return true
	})
}

func TestOneTenantsRateLeavesTheOthersAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, "quotas.request_rate = 5")
		admitted := func(key, method string) (n int) {
			for range 100 {
				if _, err := admit(gate, method, bearer(key)...); err == nil {
					n++
				} else if fault.ReasonOf(err) != fault.RateLimited {
					t.Fatal(err)
				}
			}
			return n
		}
		if a, b, operator := admitted("reins_member", read), admitted("reins_b", read), admitted("reins_operator", stopAny); a != 10 || b != 10 || operator != 100 {
			t.Errorf("bursts of %d, %d and %d; want 10, 10 and 100", a, b, operator)
		}
		time.Sleep(time.Second)
		if n := admitted("reins_viewer", read); n != 5 {
			t.Errorf("%d calls a second later; want 5", n)
		}
	})
}

func TestAnAdminGetsInWhileItsTenantIsAtItsQuotas(t *testing.T) {
	for _, quota := range []string{"quotas.request_rate = 0.001", "quotas.open_calls = 1"} {
		gate := newGate(t, quota)
		_, first := admit(gate, read, bearer("reins_member")...)
		_, second := admit(gate, read, bearer("reins_admin")...)
		_, keys := admit(gate, issue, bearer("reins_admin")...)
		if first != nil || fault.ReasonOf(second) != fault.RateLimited || keys != nil {
			t.Errorf("%s: got %v, %v and %v", quota, first, second, keys)
		}
	}
}

func TestAStrangerLearnsNothingFromAFailedLookup(t *testing.T) {
	lookup := func(context.Context, []byte) (*reinsv1.ApiKey, error) {
		return nil, fault.New(fault.StorageFailed, "no route to db.internal")
	}
	_, err := admit(identity.NewGate(configtest.Source(t, ""), "reins_local", lookup, identity.Services{}), read, bearer("anything")...)
	if fault.ReasonOf(err) != fault.StorageFailed || strings.Contains(err.Error(), "db.internal") {
		t.Errorf("got %v", err)
	}
}

func TestRacingStartsGetOnePrivateKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data", identity.LocalKeyFile)
	keys := make([]string, 8)
	var starts sync.WaitGroup
	for i := range keys {
		starts.Go(func() { keys[i], _ = identity.EnsureKeyFile(path) })
	}
	starts.Wait()
	stored, err := identity.ReadLocalKey(filepath.Dir(path))
	for _, key := range keys {
		if err != nil || key != stored {
			t.Fatalf("got %q, and the file has %q (%v)", keys, stored, err)
		}
	}
	entries, _ := os.ReadDir(filepath.Dir(path))
	if info, _ := entries[0].Info(); len(entries) != 1 || info.Mode() != 0o600 {
		t.Errorf("got %v with mode %v", entries, info.Mode())
	}

	if err := os.Chmod(path, 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := identity.EnsureKeyFile(path); err == nil || !strings.Contains(err.Error(), "chmod 600") {
		t.Errorf("a key that others can read: got %v", err)
	}
}
