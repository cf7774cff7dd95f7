package rpc

import (
	"crypto/tls"
	"fmt"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/reins/reins/services/internal/certs"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/identity"
)

// IsLoopback reports whether a HOST:PORT can be reached from this machine alone.
func IsLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return config.IsLoopback(host)
}

// ServerTLS returns the settings of a listener at address, or nil for plain text,
// which it refuses beyond loopback. Callers that ask for the services' name get mutual TLS with
// the services' certificate. Others get the public one, if there is one.
func ServerTLS(cfg *config.Config, public config.TLS, address string) (*tls.Config, error) {
	internal := cfg.Services.TLS
	if public.Cert == "" && internal.Cert == "" {
		if !cfg.Server.Mesh && !IsLoopback(address) {
			return nil, fmt.Errorf("%s is open to other machines, and keys would cross the network in plain text; set server.tls (services.tls between services), or server.mesh = true if a mesh encrypts the traffic", address)
		}
		return nil, nil
	}
	if public.Cert == "" {
		public = config.TLS{Cert: internal.Cert, Key: internal.Key}
	}
	forClients, err := certs.Server(public)
	if err != nil {
		return nil, err
	}
	forClients.NextProtos = []string{"h2", "http/1.1"}
	forServices := forClients
	if internal.Cert != "" {
		if forServices, err = serviceConfig(internal, certs.Server); err != nil {
			return nil, err
		}
		forServices.NextProtos = []string{"h2"}
		// A ticket from one config must not stand in for the other's client certificate.
		forClients.SessionTicketsDisabled, forServices.SessionTicketsDisabled = true, true
	}
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if hello.ServerName == identity.ServiceName {
			return forServices, nil
		}
		return forClients, nil
	}}, nil
}

func clientCredentials(files config.TLS) (credentials.TransportCredentials, error) {
	if files.Cert == "" {
		return insecure.NewCredentials(), nil
	}
	cfg, err := serviceConfig(files, certs.Client)
	if err != nil {
		return nil, err
	}
	cfg.ServerName = identity.ServiceName
	return credentials.NewTLS(cfg), nil
}

// serviceConfig refuses at the start a certificate that no peer would accept.
func serviceConfig(files config.TLS, load func(config.TLS) (*tls.Config, error)) (*tls.Config, error) {
	if pair, err := tls.LoadX509KeyPair(files.Cert, files.Key); err == nil && pair.Leaf.VerifyHostname(identity.ServiceName) != nil {
		return nil, fmt.Errorf("services.tls.cert: %s must have the DNS name %s", files.Cert, identity.ServiceName)
	}
	return load(files)
}
