package egress

import (
	"io"
	"strings"
	"testing"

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
