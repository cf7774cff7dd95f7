package egress

import (
	"context"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http/httpproxy"
)

func TestTheHostsProxyGetsOnlyWhatTheRulesAllow(t *testing.T) {
	t.Parallel()
	names := map[string]string{"open.test": "203.0.113.7", "near.test": "203.0.113.8", "inner.test": "10.0.0.1", "mixed.test": "203.0.113.7 10.0.0.1"}
	cases := map[string]string{
		"open.test": "proxy", "unresolved.test": "proxy", "near.test": "direct", "127.0.0.1": "direct", "a.near.test": "not found",
		"inner.test": "allow_private", "mixed.test": "allow_private", "10.0.0.1": "allow_private",
		"127.1": "not found", "0x7f.0x1": "not found", "intranet": "not found", "a.localhost": "not found", "db.internal": "not found",
	}
	for host, want := range cases {
		g := guardFor(names, "127.0.0.1/32", host)
		g.proxyFor = (&httpproxy.Config{HTTPSProxy: "proxy.test:3128", NoProxy: "near.test"}).ProxyFunc()
		route, err := g.Check(t.Context(), urlOf(host))
		got := map[bool]string{true: "direct", false: "proxy"}[route.Proxy == nil]
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", host, got, want)
		}
	}
}

// The clock is the test's own, so the times are exact.
func TestOnlyTheFirstConnectionWaitsForSilentDNSAndALateAnswerStillCounts(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var names slowNames
		inner := []netip.Addr{netip.MustParseAddr("10.0.0.1")}
		want := func(host string, delay, waited time.Duration, addrs []netip.Addr) {
			t.Helper()
			started := time.Now()
			got := names.resolve(t.Context(), func(ctx context.Context, _, _ string) ([]netip.Addr, error) {
				select {
				case <-time.After(delay):
					return inner, nil
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			}, host)
			if took := time.Since(started); took != waited || !slices.Equal(got, addrs) {
				t.Errorf("%s gave %v after %v, want %v after %v", host, got, took, addrs, waited)
			}
			time.Sleep(time.Minute)
		}
		want("silent.test", time.Hour, lookupWait, nil)
		want("silent.test", time.Hour, briefLookupWait, nil)
		want("other.test", time.Second, time.Second, inner)
		want("silent.test", time.Millisecond, time.Millisecond, inner)
		want("silent.test", time.Second, time.Second, inner)
		want("late.test", 5*time.Second, lookupWait, nil)
		want("late.test", time.Hour, briefLookupWait, inner)
	})
}

func TestASOCKSProxyIsGivenTheHostsName(t *testing.T) {
	t.Parallel()
	socks := listen(t)
	go func() {
		conn, err := socks.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		greeting, request := make([]byte, 3), make([]byte, 5+len("far.test")+2)
		_, _ = io.ReadFull(conn, greeting)
		_, _ = conn.Write([]byte{5, 0})
		_, _ = io.ReadFull(conn, request)
		_, _ = conn.Write(append([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0}, request[5:]...))
	}()
	g := guardFor(nil, "", "far.test")
	g.proxyFor = (&httpproxy.Config{HTTPSProxy: "socks5://" + socks.Addr().String()}).ProxyFunc()
	route, err := g.Check(t.Context(), urlOf("far.test"))
	if err != nil {
		t.Fatal(err)
	}
	conn, err := route.dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if asked, _ := io.ReadAll(conn); string(asked) != "far.test\x01\xbb" {
		t.Errorf("the proxy was asked for %q", asked)
	}
}
