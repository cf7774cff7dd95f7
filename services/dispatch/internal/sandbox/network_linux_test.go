package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/egress"
)

func (r *rig) needs(programs ...string) {
	r.t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			testkit.Missing(r.t, "a program: "+err.Error())
		}
	}
}

func (r *rig) server() (port int) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") }))
	r.t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}

func TestCommandsCannotConnectDirectly(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.spec.Hosts = []string{"127.0.0.1"}
		r.stops(fmt.Sprintf("exec 3<>/dev/tcp/127.0.0.1/%d", r.server()))
	})
}

func TestTheProxyIsTheWayOut(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		port := r.server()
		guard := &egress.Guard{Private: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, Allow: func(_ context.Context, host string) error {
			if host != "127.0.0.1" {
				return errors.New("it is not listed")
			}
			return nil
		}}
		r.spec.Hosts, r.spec.Proxy = []string{"127.0.0.1"}, guard.ServeConn
		get := func(host string) string {
			return r.mustRun(fmt.Sprintf(`p=${http_proxy#http://}; exec 3<>/dev/tcp/${p/://}; printf 'GET http://%s:%d/ HTTP/1.0\r\n\r\n' >&3; cat <&3`, host, port))
		}
		if out := get("127.0.0.1"); !strings.HasSuffix(out, "served") {
			t.Errorf("an allowed host: %s", out)
		}
		if out := get("localhost"); !strings.Contains(out, "403") || !strings.Contains(out, "blocked localhost") {
			t.Errorf("a host that is not allowed: %s", out)
		}
		r.needs("curl")
		r.expect(fmt.Sprintf("curl -sS http://127.0.0.1:%d/ && curl -sS --proxytunnel http://127.0.0.1:%[1]d/", port), "servedserved")
	})
}

func TestLocalServersAndSocketPairsWorkOffline(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.withHostToolchains("python3")
		r.mustRun(`python3 -c 'import socket; a, b = socket.socketpair(); a.send(b"x"); assert b.recv(1) == b"x"'`)
		const serve = `python3 -c 'import socket; s = socket.create_server(("localhost", 0)); socket.create_connection(s.getsockname())'`
		if r.tier == config.TierLandlock {
			r.stops(serve)
			return
		}
		r.mustRun(serve)
		r.mustRun(`python3 -c 'import multiprocessing, os; multiprocessing.Lock(); os.openpty()'`)
	})
}

func TestASocketOutsideTheRootsCannotBeReached(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.withHostToolchains("python3")
		listener, err := net.Listen("unix", r.root+"/s")
		if err != nil {
			t.Skip(err) // the path is too long
		}
		defer listener.Close()
		r.stops(`python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("` + r.root + `/s")'`)
	})
}
