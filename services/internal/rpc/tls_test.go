package rpc_test

import (
	"crypto/tls"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/reins/reins/internal/certtest"
	"github.com/reins/reins/services/internal/config/configtest"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/rpc"
)

// These are decisions about addresses: nothing here listens or connects.
func TestPlainTextStaysOnLoopbackUnlessThereIsAMesh(t *testing.T) {
	t.Parallel()
	mutual := "services.tls = " + certtest.NewCA(t).Issue(identity.ServiceName).TOML()
	for address, local := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "localhost:1": true,
		":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "localhost.invalid:1": false,
	} {
		for text, secured := range map[string]bool{"": false, "server.mesh = true": true, mutual: true} {
			cfg := configtest.Parse(t, text)
			_, listenErr := rpc.ServerTLS(cfg, cfg.Server.TLS, address)
			dialer, err := rpc.NewDialer(cfg, token, false)
			must(t, err)
			conn, dialErr := dialer.Dial("policy", address)
			if dialErr == nil {
				conn.Close()
			}
			if want := local || secured; (listenErr == nil) != want || (dialErr == nil) != want {
				t.Errorf("%s with %q: got %v and %v", address, text, listenErr, dialErr)
			}
		}
	}
}

func TestMutualTLSAdmitsOnlyTheServicesCertificates(t *testing.T) {
	t.Parallel()
	services, clients := certtest.NewCA(t), certtest.NewCA(t)
	text := "services.tls = " + services.Issue(identity.ServiceName).TOML() + "\nserver.tls = " + clients.Issue("api").TOML()
	cfg := configtest.Parse(t, text)
	secure, err := rpc.ServerTLS(cfg, cfg.Server.TLS, "127.0.0.1:0")
	must(t, err)
	address := listen(t, answering(t, identity.Services{MutualTLS: true}, "id"), "127.0.0.1:0", secure)

	_, err = get(t.Context(), dial(t, text, "", address), "")
	must(t, err)

	for name, c := range map[string]struct {
		trust      *certtest.CA
		serverName string
		own        certtest.Files
	}{
		"no certificate":                  {services, identity.ServiceName, certtest.Files{}},
		"another name":                    {services, identity.ServiceName, services.Issue("other")},
		"another authority":               {services, identity.ServiceName, clients.Issue(identity.ServiceName)},
		"a client's, with the right name": {clients, "api", clients.Issue(identity.ServiceName)},
	} {
		settings := &tls.Config{RootCAs: c.trust.Pool, ServerName: c.serverName}
		if pair, err := tls.LoadX509KeyPair(c.own.Cert, c.own.Key); err == nil {
			settings.Certificates = []tls.Certificate{pair}
		}
		conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(settings)))
		must(t, err)
		if _, err := get(t.Context(), conn, ""); err == nil {
			t.Errorf("%s was admitted", name)
		}
		conn.Close()
	}
}

func TestAServiceCertificateWithAnotherNameIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	cfg := configtest.Parse(t, "services.tls = "+certtest.NewCA(t).Issue("policy").TOML())
	if _, err := rpc.NewDialer(cfg, "", false); err == nil || !strings.Contains(err.Error(), "must have the DNS name reins-service") {
		t.Fatalf("got %v", err)
	}
}

func TestARenewedCertificateNeedsNoRestart(t *testing.T) {
	t.Parallel()
	ca := certtest.NewCA(t)
	files, renewed := ca.Issue("old"), ca.Issue("new")
	files.CA = ""
	cfg := configtest.Parse(t, "server.tls = "+files.TOML())
	secure, err := rpc.ServerTLS(cfg, cfg.Server.TLS, "127.0.0.1:0")
	must(t, err)
	address := listen(t, answering(t, identity.Services{}, ""), "127.0.0.1:0", secure)
	wantName := func(want string) {
		t.Helper()
		conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: ca.Pool, ServerName: want, NextProtos: []string{"h2"}})
		must(t, err)
		conn.Close()
	}
	must(t, os.Rename(renewed.Cert, files.Cert))
	wantName("old")
	must(t, os.Rename(renewed.Key, files.Key))
	wantName("new")
}
