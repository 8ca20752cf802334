package robustness

import (
	"testing"

	"github.com/bollard-go/bollard/internal/testserver"
)

// Servers and load balancers close connections that are idle.
func TestCluster_ClosedIdleConnectionsFailNoCall(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		cluster := testserver.StartCluster(t, testserver.Any)
		smoke := smokeTest{t: t, store: openClient(t, cluster.URL(scheme), "timeout=10s"), key: "idle"}
		smoke.wrapStep = func(_ string, step func()) {
			for _, s := range cluster.Primaries {
				s.Do("CLIENT", "KILL", "TYPE", "normal")
			}
			step()
		}
		smoke.runCounterSteps(t.Context())
		for range 2 {
			smoke.runCacheSteps(t.Context())
		}
	})
}
