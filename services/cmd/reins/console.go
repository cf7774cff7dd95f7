package main

import (
	"cmp"
	"context"
	"net"
	"path/filepath"

	"google.golang.org/grpc"

	"github.com/reins/reins/services/console"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/running"
)

// hostConsole runs the services inside `reins console`.
func hostConsole(ctx context.Context, source *config.Source, listen string) (grpc.ClientConnInterface, string, func(), error) {
	n, conn, stop, err := startInClient(ctx, source, listen, console.Handler())
	if err != nil {
		return nil, "", nil, err
	}
	n.spawn(func(ctx context.Context) { source.Watch(ctx, nil, n.log) })
	n.offerToConsole()
	return conn, n.endpoint.listener.Addr().String(), stop, nil
}

// offerToConsole lets `reins console` find this process through the data folder. It
// does nothing for a port with TLS, whose certificate is for a name that only the operator knows.
func (n *node) offerToConsole() {
	bound := *n.endpoint.listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		bound.IP = net.IPv4(127, 0, 0, 1)
	}
	if n.endpoint.tls != nil || !bound.IP.IsLoopback() {
		return
	}
	note, err := running.Announce(n.cfg.DataDir, running.Server{Address: bound.String(), KeyFile: n.localKeyFile()})
	if err != nil {
		n.log.Warn("`reins console` will need --server to find this server", "error", err)
		return
	}
	n.closeOnStop(note)
}

func (n *node) localKeyFile() string {
	return cmp.Or(n.cfg.Auth.LocalKeyFile, filepath.Join(n.cfg.DataDir, identity.LocalKeyFile))
}
