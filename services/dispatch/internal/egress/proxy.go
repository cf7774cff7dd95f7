package egress

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"
)

const (
	// patience is how long a client may say nothing between requests.
	patience = time.Minute
	// lingering is how long one side of a tunnel may go on after the other has finished.
	lingering = 30 * time.Second
)

// Serve runs an HTTP proxy on a listener until that is closed.
func (g *Guard) Serve(listener net.Listener) error { return g.server().Serve(listener) }

// ServeConn serves one client of the proxy, and returns when its connection is closed.
func (g *Guard) ServeConn(conn net.Conn) {
	_ = g.Serve(&oneClient{Conn: conn, closed: make(chan struct{})})
}

func (g *Guard) server() *http.Server {
	quiet := log.New(io.Discard, "", 0) // what goes wrong is the client's to hear
	forward := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport:    transport{guard: g, raw: true},
		ErrorLog:     quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, err) },
	}
	return &http.Server{
		ReadHeaderTimeout: patience,
		IdleTimeout:       patience,
		ErrorLog:          quiet,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodConnect:
				g.tunnel(w, r)
			case r.URL.IsAbs():
				forward.ServeHTTP(w, r)
			default:
				http.Error(w, "This is the sandbox's proxy; it takes CONNECT and absolute URLs.", http.StatusBadRequest)
			}
		}),
	}
}

func fail(w http.ResponseWriter, err error) {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		http.Error(w, "Reins blocked "+refusal.Host+": "+refusal.Error(), http.StatusForbidden)
		return
	}
	http.Error(w, err.Error(), http.StatusBadGateway)
}

func (g *Guard) tunnel(w http.ResponseWriter, r *http.Request) {
	route, err := g.Check(r.Context(), &url.URL{Scheme: "https", Host: r.Host})
	if err != nil {
		fail(w, err)
		return
	}
	far, err := route.dial(r.Context())
	if err != nil {
		fail(w, err)
		return
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	if _, err := io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	var wg sync.WaitGroup
	wg.Go(func() { relay(far, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), near)) })
	relay(near, far)
	wg.Wait()
}

// relay copies one direction of a tunnel, and passes its end on.
func relay(to net.Conn, from io.Reader) {
	_, err := io.Copy(to, from)
	if closeWrite(to) != nil || err != nil {
		_ = to.Close()
	}
	_ = to.SetDeadline(time.Now().Add(lingering))
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// oneClient is a listener that accepts itself once, and ends when it is closed.
type oneClient struct {
	net.Conn
	accepted bool
	closing  sync.Once
	closed   chan struct{}
}

func (c *oneClient) Accept() (net.Conn, error) {
	if !c.accepted {
		c.accepted = true
		return c, nil
	}
	<-c.closed
	return nil, net.ErrClosed
}

func (c *oneClient) Addr() net.Addr { return c.LocalAddr() }

func (c *oneClient) CloseWrite() error { return closeWrite(c.Conn) }

func (c *oneClient) Close() error {
	defer c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
