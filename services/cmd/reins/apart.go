package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"

	"github.com/reins/reins/services/dispatch"
	"github.com/reins/reins/services/internal/bus"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/rpc"
)

// apart is a node that runs one service and reaches the others over the network.
type apart struct {
	*node
	at     addresses
	peers  identity.Services
	dialer *rpc.Dialer
}

func (n *node) startApart(ctx context.Context, service string, at addresses) (err error) {
	a := apart{node: n, at: at}
	if a.peers, err = identity.LoadServices(n.cfg); err != nil {
		return config.Invalid(err)
	}
	if a.dialer, err = rpc.NewDialer(n.cfg, a.peers.Token, n.telemetry.Enabled()); err != nil {
		return config.Invalid(err)
	}
	switch service {
	case "policy":
		return a.policy()
	case "dispatch":
		return a.dispatch()
	case "driver":
		return a.driver()
	default:
		return a.session(ctx)
	}
}

func (a apart) policy() error {
	if err := a.listenAs("policy", a.cfg.Services.Policy); err != nil {
		return err
	}
	server, err := a.startPolicy(a.peers)
	if err != nil {
		return err
	}
	a.serve(server)
	a.setUnready(nil)
	return nil
}

func (a apart) dispatch() error {
	policy, err := a.dial("policy", a.cfg.Services.Policy)
	if err != nil {
		return err
	}
	if err := a.listenAs("dispatch", a.cfg.Services.Dispatch); err != nil {
		return err
	}
	claims := dispatch.NewClaims(a.source, a.advertised(a.at))
	a.onStop(func(context.Context) { claims.Close() })
	service, server := a.startDispatch(a.peers, policy, claims)
	a.serve(server)
	a.probe(5*time.Second, 5*time.Minute, service.Ready)
	return nil
}

func (a apart) session(ctx context.Context) (err error) {
	if a.cfg.Server.TLS.Cert != "" && !a.peers.MutualTLS {
		return config.Invalid(errors.New("with server.tls, the other services reach session by TLS too; set services.tls"))
	}
	needs := sessionNeeds{peers: a.peers, dialer: a.dialer}
	if needs.localKey, err = a.localKey(); err != nil {
		return err
	}
	if needs.policy, err = a.dial("policy", a.cfg.Services.Policy); err != nil {
		return err
	}
	if needs.dispatch, err = a.dial("dispatch", a.cfg.Services.Dispatch); err != nil {
		return err
	}
	if needs.bus, err = a.bus(); err != nil {
		return err
	}
	if err := a.listen(cmp.Or(a.at.listen, a.cfg.Server.Listen), a.cfg.Server.TLS); err != nil {
		return err
	}
	needs.address = a.advertised(a.at)
	service, server, err := a.startSession(ctx, needs)
	if err != nil {
		return err
	}
	a.servePublic(server)
	a.probe(time.Second, 5*time.Second, service.Ping)
	return nil
}

// driver takes no calls. Given --listen, it answers health checks there.
func (a apart) driver() error {
	session, err := a.dial("session", a.cfg.Services.Session)
	if err != nil {
		return err
	}
	events, err := a.bus()
	if err != nil {
		return err
	}
	if a.at.listen != "" {
		if err := a.listen(a.at.listen, config.TLS{}); err != nil {
			return err
		}
		server := a.newServer(rpc.ServerOptions{Guard: a.peers})
		a.onStop(server.Shutdown)
		a.serve(server)
	}
	a.startDriver(events, session)
	a.probe(100*time.Millisecond, time.Second, func(context.Context) error {
		if !events.Connected() {
			return errors.New("NATS is out of reach")
		}
		return nil
	})
	return nil
}

// listenAs needs no flag where the config lists one replica.
func (a apart) listenAs(service string, replicas []string) error {
	address := a.at.listen
	if address == "" {
		if len(replicas) != 1 {
			return config.Invalid(fmt.Errorf("services.%s lists %d replicas; give this one's address with --listen", service, len(replicas)))
		}
		address = replicas[0]
	}
	return a.listen(address, config.TLS{})
}

func (a apart) dial(service string, replicas []string) (*grpc.ClientConn, error) {
	conn, err := a.dialer.Dial(service, replicas...)
	if err != nil {
		return nil, config.Invalid(err)
	}
	a.closeOnStop(conn)
	return conn, nil
}

func (a apart) bus() (*bus.Bus, error) {
	events, err := bus.External(a.cfg, a.log)
	if err != nil {
		return nil, config.Invalid(err)
	}
	a.onStop(func(context.Context) { events.Close() })
	return events, events.Start()
}
