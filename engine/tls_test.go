package engine_test

import (
	"crypto/rand"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/conformance"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestTLSCluster_PassesConformance(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartTLSCluster(t, testserver.Any)
	cluster.ClosePlainPorts()
	runConformance(t, func(scheme string) string { return cluster.URL(scheme) + "&" })
}

// runConformance runs the suite once on each engine. The result of formatURL ends in ? or &.
func runConformance(t *testing.T, formatURL func(scheme string) string) {
	for _, scheme := range schemes {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			url := formatURL(scheme) + "timeout=20s&prefix=" + rand.Text()
			conformance.Run(t, func(*testing.T) bollard.Store { return testutil.Must(engine.Open(url)) })
		})
	}
}

func TestTLS_AcceptsSelfSignedCertificateOnlyWithSkipVerify(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		url := scheme + "s://" + testserver.StartSelfSigned(t, testserver.Any).TLSAddr + "?timeout=20s"
		for _, suffix := range []string{"", "&skip_verify=false", "&ssl_cert_reqs=required"} {
			testutil.RequireErrorContains(t, openStore(t, url+suffix).Ping(t.Context()), bollard.ErrUnavailable, "skip_verify=true")
		}
		for _, suffix := range []string{"&skip_verify=true", "&ssl_cert_reqs=none", "&ssl_cert_reqs=CERT_NONE", "#insecure"} {
			requireWorkingStore(t, openStore(t, url+suffix))
		}
	})
}

func TestTLS_SelfSignedServerPassesConformance(t *testing.T) {
	t.Parallel()
	server := testserver.StartSelfSigned(t, testserver.Any)
	runConformance(t, func(scheme string) string { return scheme + "s://" + server.TLSAddr + "?skip_verify=true&" })
}

// The servers differ in which ports they advertise, and in the command that lists them.
func TestTLSCluster_ReachesEveryPrimaryOnEveryFlavor(t *testing.T) {
	t.Parallel()
	for _, flavor := range testserver.Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			cluster := testserver.StartTLSCluster(t, flavor)
			for _, scheme := range schemes {
				requireWorkingStore(t, openStore(t, cluster.URL(scheme)+"&timeout=20s"))
				requireWorkingStore(t, openStore(t, cluster.Primaries[0].URL(scheme)+"?cluster=true&timeout=20s"))
			}
			cluster.ClosePlainPorts()
			for _, scheme := range schemes {
				requireWorkingStore(t, openStore(t, cluster.URL(scheme)+"&timeout=20s"))
			}
		})
	}
}
