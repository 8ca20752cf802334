package dsn

import (
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestDial_AcceptsCertificateOfNodeOrURLHost(t *testing.T) {
	server := httptest.NewUnstartedServer(nil) // its certificate is for example.com and 127.0.0.1
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	listed := server.Listener.Addr().String()
	unlisted := strings.Replace(listed, "127.0.0.1", "localhost", 1)
	for name, c := range map[string]struct {
		host, node string // only node is dialled
		accepted   bool
	}{
		"its own":    {"other.test", listed, true},
		"the host's": {"example.com", unlisted, true},
		"neither":    {"other.test", unlisted, false},
	} {
		config, err := Parse("rediss://" + c.host + "?cluster=true")
		if err != nil {
			t.Fatal(err)
		}
		config.TLS.RootCAs = x509.NewCertPool()
		config.TLS.RootCAs.AddCert(server.Certificate())
		conn, err := config.Dial(t.Context(), c.node)
		if _, isHostnameError := errors.AsType[x509.HostnameError](err); (err == nil) != c.accepted || isHostnameError == c.accepted {
			t.Errorf("%s: unexpected result %v", name, err)
		}
		if err == nil {
			_ = conn.Close()
		}
	}
}
