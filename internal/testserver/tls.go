package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
)

// Certificate is the files of a self-signed certificate authority. Servers present it, and
// accept it from clients.
type Certificate struct {
	Cert, Key string
}

func createCertificate(t TB) Certificate {
	t.Helper()
	dir := t.TempDir()
	s := Certificate{Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem")}
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(keyErr, certErr, privateErr,
		os.WriteFile(s.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(s.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600),
	); err != nil {
		t.Fatalf("%v", err)
	}
	return s
}

func (s Certificate) getServerArgs() []string {
	return []string{"--tls-cert-file", s.Cert, "--tls-key-file", s.Key, "--tls-ca-cert-file", s.Cert}
}

func (s Certificate) formatURL(scheme, addr string) string {
	return scheme + "s://" + addr + "?ca=" + s.Cert + "&cert=" + s.Cert + "&key=" + s.Key
}

// TLSServer is a server that also has a TLS port, on which it requires a client certificate.
type TLSServer struct {
	*Server
	Certificate
	TLSAddr string
}

// StartTLS runs a TLSServer with additional args.
func StartTLS(t TB, f Flavor, args ...string) *TLSServer {
	t.Helper()
	certificate, port := createCertificate(t), ReservePort(t)
	server := Start(t, f, slices.Concat(certificate.getServerArgs(), []string{"--tls-port", port}, args)...)
	return &TLSServer{Server: server, Certificate: certificate, TLSAddr: "127.0.0.1:" + port}
}

// URL is the TLS port's URL for the engine with the given plain scheme.
func (s *TLSServer) URL(scheme string) string { return s.formatURL(scheme, s.TLSAddr) }

// TLSCluster is a Cluster of three primaries that use TLS for clients and for the Cluster bus.
type TLSCluster struct {
	// Primaries have administrative connections on the plain ports.
	Primaries []*Server

	certificate Certificate
	seedAddr    string
}

// StartTLSCluster runs a TLSCluster. Its nodes also have a plain port, until ClosePlainPorts.
func StartTLSCluster(t TB, f Flavor) *TLSCluster {
	t.Helper()
	certificate := createCertificate(t)
	cluster := &Cluster{t: t, flavor: f, args: append(certificate.getServerArgs(), "--tls-cluster", "yes"), useTLS: true}
	cluster.startPrimaries()
	return &TLSCluster{Primaries: cluster.Primaries, certificate: certificate, seedAddr: "127.0.0.1:" + cluster.Primaries[0].tlsPort}
}

// ClosePlainPorts sets "port 0" on every node, and waits until no node advertises a plain port.
func (c *TLSCluster) ClosePlainPorts() {
	for _, s := range c.Primaries {
		// Established connections stay open. Redis 7.0 updates its advertised ports only when an announce setting changes.
		s.Do("CONFIG", "SET", "port", "0", "cluster-announce-tls-port", s.tlsPort)
	}
	for _, s := range c.Primaries {
		testutil.WaitUntil(s.t, "no plain port is advertised", func() bool {
			shards := s.Do("CLUSTER", "SHARDS")
			return !slices.ContainsFunc(c.Primaries, func(node *Server) bool { return strings.Contains(shards, " port "+node.Port) })
		})
	}
}

// URL is the TLS URL of the Cluster for the engine with the given plain scheme.
func (c *TLSCluster) URL(scheme string) string {
	return c.certificate.formatURL(scheme, c.seedAddr) + "&cluster=true"
}
