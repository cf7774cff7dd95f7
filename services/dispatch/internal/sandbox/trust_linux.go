package sandbox

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
)

const trustInside = "/sandbox/trust"

// bundleVariables name a file of trusted certificates to OpenSSL, Go, uv, curl, git, Python, Node, Cargo and others.
func bundleVariables() []string {
	return strings.Fields(`SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT
		NODE_EXTRA_CA_CERTS npm_config_cafile DENO_CERT CARGO_HTTP_CAINFO AWS_CA_BUNDLE NIX_SSL_CERT_FILE`)
}

// trust is a folder with the certificates that a sandbox with secrets trusts: the host's, and
// the proxy's authority. It is empty for any other sandbox.
type trust string

// writeTrust makes the folder, which goes with the box.
func (l *layout) writeTrust(b *box) (trust, error) {
	if l.spec.Authority == nil {
		return "", nil
	}
	dir, err := os.MkdirTemp(filepath.Dir(l.tmp), "trust-")
	if err != nil {
		return "", fmt.Errorf("the sandbox needs space in the data folder: %w", err)
	}
	b.cleanups = append(b.cleanups, func() { _ = os.RemoveAll(dir) })
	certs := append(hostsCertificates(l.env), l.spec.Authority)
	var bundle []byte
	entries := make([]pkcs12.TrustStoreEntry, len(certs))
	for i, cert := range certs {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
		entries[i] = pkcs12.TrustStoreEntry{Cert: cert, FriendlyName: fmt.Sprint(i)}
	}
	store, err := pkcs12.Passwordless.EncodeTrustStoreEntries(entries, "")
	return trust(dir), errors.Join(err, os.WriteFile(filepath.Join(dir, "ca.pem"), bundle, 0o600), os.WriteFile(filepath.Join(dir, "ca.p12"), store, 0o600))
}

// hostsCertificates returns what commands would trust if there were no secrets. Only
// certificates are taken from the files, so a key that one of them holds stays outside.
func hostsCertificates(env environ) (certs []*x509.Certificate) {
	files := []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}
	for _, name := range bundleVariables() {
		if path := env.get(name); filepath.IsAbs(path) {
			files = append(files, path)
		}
	}
	slices.Sort(files)
	seen := map[string]bool{}
	for _, file := range slices.Compact(files) {
		text, _ := os.ReadFile(file) // a host has only some of them
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if seen[string(block.Bytes)] {
				continue
			}
			seen[string(block.Bytes)] = true
			if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
				certs = append(certs, cert)
			}
		}
	}
	return certs
}

func (t trust) mounts() []guest.Mount {
	if t == "" {
		return nil
	}
	return []guest.Mount{{Op: guest.OpReadOnly, Path: trustInside, Source: string(t)}}
}

func (t trust) rules() []guest.Rule {
	if t == "" {
		return nil
	}
	return []guest.Rule{{Path: string(t), Access: readRights}}
}

// withSecrets adds the spec's placeholders, and has toolchains trust the folder that commands find at dir.
func (e environ) withSecrets(spec Spec, dir string) environ {
	if spec.Authority == nil {
		return e
	}
	for _, name := range bundleVariables() {
		e = e.with(name + "=" + dir + "/ca.pem")
	}
	java := e.get("JAVA_TOOL_OPTIONS") + ` "-Djavax.net.ssl.trustStore=` + dir + `/ca.p12"`
	return e.with("JAVA_TOOL_OPTIONS=" + strings.TrimSpace(java)).with(spec.Placeholders...)
}
