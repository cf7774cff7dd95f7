package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

// hostsProxy reads HTTPS_PROXY, HTTP_PROXY and NO_PROXY. Loopback is never sent to a proxy.
var hostsProxy = sync.OnceValue(func() func(*url.URL) (*url.URL, error) { return httpproxy.FromEnvironment().ProxyFunc() })

func (g *Guard) proxyOf(scheme string, route Route) (*url.URL, error) {
	proxyFor := g.proxyFor
	if proxyFor == nil {
		proxyFor = hostsProxy()
	}
	via, err := proxyFor(&url.URL{Scheme: scheme, Host: net.JoinHostPort(route.host, route.port)})
	if err != nil || via != nil && via.Scheme != "http" && via.Scheme != "https" && !isSOCKS(via) {
		// The URL may hold a password.
		return nil, errors.New("the proxy in the environment of Reins cannot be used; HTTPS_PROXY and HTTP_PROXY take an http, https or socks5 URL")
	}
	return via, nil
}

func isSOCKS(via *url.URL) bool { return via.Scheme == "socks5" || via.Scheme == "socks5h" }

// A proxyError is a tunnel that the host's proxy did not open.
type proxyError struct{ cause error }

func (e *proxyError) Error() string {
	return "the proxy that HTTPS_PROXY names for Reins failed: " + e.cause.Error()
}

// dialThrough has the host's proxy open a tunnel. It gives the name, by which proxies filter.
func dialThrough(ctx context.Context, via *url.URL, address string) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if !isSOCKS(via) {
		conn, err = connect(ctx, via, address)
	} else if socks, unusable := proxy.FromURL(via, proxy.Direct); unusable != nil {
		err = unusable
	} else {
		conn, err = socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	if err != nil {
		return nil, &proxyError{err}
	}
	return conn, nil
}

func connect(ctx context.Context, via *url.URL, address string) (net.Conn, error) {
	var dialer proxy.ContextDialer = &net.Dialer{}
	if via.Scheme == "https" {
		dialer = &tls.Dialer{}
	}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), defaultPort(via.Scheme))))
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if via.User != nil {
		req.Header.Set("Proxy-Authorization", basic(via.User))
	}
	_ = req.Write(conn) // a failure shows in the answer
	reader := bufio.NewReader(conn)
	resp, err := http.ReadResponse(reader, req) // Its body is the tunnel, and stays open.
	switch {
	case !keep() || err != nil:
		err = errors.New("it gave no valid answer to CONNECT")
	case resp.StatusCode/100 != 2:
		err = fmt.Errorf("it answered %d %s for %s", resp.StatusCode, http.StatusText(resp.StatusCode), address)
	default:
		return &bufferedConn{conn, reader}, nil
	}
	_ = conn.Close()
	return nil, err
}

// sendThrough gives a plain request to the host's proxy, since most allow CONNECT only to port 443.
func sendThrough(via *url.URL, transport *http.Transport, req *http.Request) (*http.Response, error) {
	transport.Proxy, transport.DialContext = http.ProxyURL(via), (&net.Dialer{Timeout: dialTimeout}).DialContext
	// The URL that a proxy is sent is made from the Host header, which has not been judged.
	req = req.Clone(req.Context())
	req.Host = req.URL.Host
	if via.User == nil {
		return transport.RoundTrip(req)
	}
	// A proxy's error page may quote the request, with its credential.
	return newMask(basic(via.User)).roundTrip(req, transport.RoundTrip)
}

func basic(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

// bufferedConn is a connection of which some has been read ahead.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *bufferedConn) CloseWrite() error { return closeWrite(c.Conn) }
