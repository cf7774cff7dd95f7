package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http/httpproxy"
)

// guardFor allows the hosts given, and resolves names from a table of its own.
func guardFor(names map[string]string, private string, hosts ...string) *Guard {
	g := &Guard{
		Allow: func(_ context.Context, host string) error {
			if !slices.Contains(hosts, host) {
				return errors.New("it is not listed")
			}
			return nil
		},
		lookup: func(_ context.Context, _, host string) (addrs []netip.Addr, _ error) {
			if addr, err := netip.ParseAddr(host); err == nil {
				return []netip.Addr{addr}, nil
			}
			for text := range strings.FieldsSeq(names[host]) {
				addrs = append(addrs, netip.MustParseAddr(text))
			}
			return addrs, nil
		},
	}
	g.proxyFor = (&httpproxy.Config{}).ProxyFunc()
	if private != "" {
		g.Private = []netip.Prefix{netip.MustParsePrefix(private)}
	}
	return g
}

func urlOf(host string) *url.URL {
	return &url.URL{Scheme: "https", Host: net.JoinHostPort(host, "443")}
}

func refused(err error) bool {
	_, ok := errors.AsType[*Refusal](err)
	return ok
}

func TestOnlyAddressesOfTheInternetArePublic(t *testing.T) {
	t.Parallel()
	for want, list := range map[bool]string{
		true: "203.0.113.7 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:203.0.113.7 64:ff9b::203.0.113.7 2002:cb00:7107::1",
		false: `127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.9 100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255
			:: ::1 fe80::1 fc00::1 fd00::9 fec0::1 ff02::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1::1 2001::1 2001:db8::1%eth0`,
	} {
		for text := range strings.FieldsSeq(list) {
			if public(netip.MustParseAddr(text)) != want {
				t.Errorf("%s: public is not %v", text, want)
			}
		}
	}
}

func TestAHostIsJudgedByNameAndThenByAddress(t *testing.T) {
	t.Parallel()
	names := map[string]string{"open.test": "203.0.113.7", "inner.test": "10.0.0.1", "mixed.test": "10.0.0.1 203.0.113.7", "listed.test": "10.9.0.1"}
	g := guardFor(names, "10.9.0.0/16", "open.test", "inner.test", "mixed.test", "listed.test", "127.0.0.1")
	for host, want := range map[string]string{
		"open.test": "[203.0.113.7]", "OPEN.test.": "[203.0.113.7]", "mixed.test": "[203.0.113.7]", "listed.test": "[10.9.0.1]",
		"inner.test": "allow_private", "::ffff:127.0.0.1": "allow_private", "other.test": "not listed",
		"a b": "not a host", "": "not a host", "fe80::1%lo": "not a host",
	} {
		route, err := g.Check(t.Context(), urlOf(host))
		if got := fmt.Sprint(route.Addrs, err); !strings.Contains(got, want) || (err == nil) != (want[0] == '[') {
			t.Errorf("%q: got %s, want %s", host, got, want)
		}
	}
}

func TestARefusedNameIsNeverLookedUp(t *testing.T) {
	t.Parallel()
	g := guardFor(nil, "")
	g.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		t.Error("it was looked up")
		return nil, nil
	}
	if _, err := g.Check(t.Context(), urlOf("secret.test")); !refused(err) {
		t.Errorf("got %v", err)
	}
}

func TestARedirectIsJudgedAgain(t *testing.T) {
	t.Parallel()
	var reached atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Host, "first.test") {
			http.Redirect(w, r, "http://"+strings.Replace(r.Host, "first", "second", 1), http.StatusFound)
		} else {
			reached.Add(1)
		}
	}))
	defer server.Close()
	names := map[string]string{"first.test": "127.0.0.1", "second.test": "127.0.0.1"}
	start := strings.Replace(server.URL, "127.0.0.1", "first.test", 1)

	if _, err := guardFor(names, "127.0.0.1/32", "first.test").Client().Get(start); !refused(err) || reached.Load() != 0 {
		t.Fatalf("got %v, and %d requests arrived", err, reached.Load())
	}
	resp, err := guardFor(names, "127.0.0.1/32", "first.test", "second.test").Client().Get(start)
	if err != nil || resp.Body.Close() != nil || reached.Load() != 1 {
		t.Errorf("with both allowed: %v, and %d requests arrived", err, reached.Load())
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestTheProxyForwardsAndTunnelsOnlyWhatIsAllowed(t *testing.T) {
	t.Parallel()
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.URL.RawQuery, " ", string(body), r.Header.Get("Proxy-Authorization"))
	})
	for _, server := range []*httptest.Server{httptest.NewServer(echo), httptest.NewTLSServer(echo)} {
		defer server.Close()
		var allowed atomic.Bool
		g := guardFor(nil, "127.0.0.1/32")
		refusals := make(chan string, 1)
		g.Refused = func(r *Refusal) { refusals <- r.Host }
		g.Allow = func(context.Context, string) error {
			if !allowed.Load() {
				return errors.New("not now")
			}
			return nil
		}
		listener := listen(t)
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go g.ServeConn(conn)
			}
		}()
		client := server.Client()
		client.Transport.(*http.Transport).Proxy = http.ProxyURL(&url.URL{Scheme: "http", User: url.User("u"), Host: listener.Addr().String()})
		post := func() string {
			resp, err := client.Post(server.URL+"?a;b", "text/plain", strings.NewReader("body"))
			if err != nil {
				return err.Error()
			}
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			return http.StatusText(resp.StatusCode) + " " + string(body)
		}
		if got := post(); !strings.Contains(got, "Forbidden") || <-refusals != "127.0.0.1" {
			t.Errorf("%s while refused: %s", server.URL, got)
		}
		allowed.Store(true)
		if got := post(); got != "OK a;b body" {
			t.Errorf("%s while allowed: %s", server.URL, got)
		}
	}
}

func TestATunnelKeepsEarlyBytesAndPassesOnAHalfClose(t *testing.T) {
	t.Parallel()
	far, proxy := listen(t), listen(t)
	go func() {
		if conn, err := far.Accept(); err == nil {
			all, _ := io.ReadAll(conn)
			_, _ = conn.Write(all)
			_ = conn.Close()
		}
	}()
	served := make(chan struct{})
	go func() {
		if conn, err := proxy.Accept(); err == nil {
			guardFor(nil, "127.0.0.1/32", "127.0.0.1").ServeConn(conn)
		}
		close(served)
	}()
	conn, err := net.Dial("tcp", proxy.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\nearly", far.Addr())
	reader := bufio.NewReader(conn)
	status, _ := reader.ReadString('\n')
	fmt.Fprint(conn, " late")
	_ = closeWrite(conn)
	if rest, _ := io.ReadAll(reader); !strings.Contains(status, "200") || string(rest) != "\r\nearly late" {
		t.Errorf("got %q and %q", status, rest)
	}
	<-served
}
