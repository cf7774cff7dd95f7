package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"
)

const (
	// An authority is given to new sandboxes for a day, and stays valid for the jobs in them.
	authorityUse  = 24 * time.Hour
	authorityLife = 7 * 24 * time.Hour
	clockSlack    = time.Hour
)

// An Authority signs the certificates with which the proxy stands in for a secret's hosts.
// Its keys exist only in this process's memory.
type Authority struct {
	cert         *x509.Certificate
	key, hostKey *ecdsa.PrivateKey
}

func newAuthority() (a *Authority, err error) {
	a = &Authority{}
	for _, key := range []**ecdsa.PrivateKey{&a.key, &a.hostKey} {
		if *key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Reins sandbox " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-clockSlack), NotAfter: time.Now().Add(authorityLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	a.cert, err = x509.ParseCertificate(der)
	return a, err
}

// Certificate is what a sandbox must trust.
func (a *Authority) Certificate() *x509.Certificate { return a.cert }

func (a *Authority) needsRenewal() bool {
	return time.Since(a.cert.NotBefore) > clockSlack+authorityUse
}

// issue makes the certificate of one connection.
func (a *Authority) issue(host string) (*tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Reins proxy"},
		NotBefore: time.Now().Add(-clockSlack), NotAfter: time.Now().Add(clockSlack),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, a.hostKey.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.hostKey}, err
}
