package harness

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/reins/reins/internal/testkit"
)

// NATSToken is what a client of StartNATS has to present.
const NATSToken = "nats-token-for-tests"

// NATS is one JetStream server, run inside the test's process. It keeps its
// address and its files when it is stopped and started again.
type NATS struct {
	t       testing.TB
	options server.Options
	running *server.Server
}

// StartNATS starts one server, or a cluster of several, and waits until it can keep a stream.
func StartNATS(t testing.TB, count int) []*NATS {
	t.Helper()
	nodes := make([]*NATS, count)
	var routes []*url.URL
	for i := range nodes {
		client := netip.MustParseAddrPort(FreeAddr(t))
		nodes[i] = &NATS{t: t, options: server.Options{
			ServerName: fmt.Sprint("node", i), Host: client.Addr().String(), Port: int(client.Port()),
			Authorization: NATSToken, JetStream: true, StoreDir: TempDir(t).Path, NoLog: true, NoSigs: true,
		}}
		if count > 1 {
			peer := netip.MustParseAddrPort(FreeAddr(t))
			nodes[i].options.Cluster = server.ClusterOpts{Name: "test", Host: peer.Addr().String(), Port: int(peer.Port())}
			routes = append(routes, &url.URL{Scheme: "nats", Host: peer.String()})
		}
	}
	for _, node := range nodes {
		node.options.Routes = routes
		t.Cleanup(node.Stop)
		node.Start()
	}
	testkit.Eventually(t, "NATS to elect a leader", func() bool {
		return count == 1 || slices.ContainsFunc(nodes, func(n *NATS) bool { return len(n.running.JetStreamClusterPeers()) == count })
	})
	return nodes
}

// URL is the address for clients.
func (n *NATS) URL() string { return fmt.Sprintf("nats://%s:%d", n.options.Host, n.options.Port) }

// Dir is the folder of the server's store.
func (n *NATS) Dir() string { return n.options.StoreDir }

// Start starts a stopped server.
func (n *NATS) Start() {
	n.t.Helper()
	var err error
	n.running, err = server.NewServer(n.options.Clone())
	Must(n.t, err)
	n.running.Start()
	if !n.running.ReadyForConnections(testkit.Patience) {
		n.t.Fatal("NATS did not start")
	}
}

// Stop shuts the server down, if it is running.
func (n *NATS) Stop() {
	if n.running != nil {
		n.running.Shutdown()
		n.running.WaitForShutdown()
		n.running = nil
	}
}
