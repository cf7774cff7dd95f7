package tests

import (
	"testing"

	"google.golang.org/protobuf/types/descriptorpb"
)

func TestEveryPublicRPCDeclaresWhetherToRetryIt(t *testing.T) {
	t.Parallel()
	// A second call of these issues another secret, fails, or ends work that has begun since.
	const never = `AdminService\.(CreateKey|StopAnySession)|AuthService\.(CreateSignInLink|RedeemSignInLink|ExchangeOidcCode)|SessionService\.ForwardPort`
	for _, m := range accessMethods() {
		level := m.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel()
		declared := level != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN || m.Input().Fields().ByName("request_id") != nil
		if !m.is(accessInternal) && (declared == m.is(never) || m.is(accessReads) && level != descriptorpb.MethodOptions_NO_SIDE_EFFECTS) {
			t.Errorf("%s has the level %v; declared: %v", m.FullName(), level, declared)
		}
	}
}
