package main

import (
	"strings"
	"testing"

	"github.com/bollard-go/bollard/internal/doctor"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// startSingleNodeCluster starts a Cluster node that owns every slot.
func startSingleNodeCluster(t *testing.T, args ...string) *testserver.Server {
	node := testserver.Start(t, testserver.Any, append(args, "--cluster-enabled", "yes", "--cluster-port", testserver.ReservePort(t))...)
	node.Do("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
	testutil.WaitUntil(t, "the Cluster is up", func() bool { return strings.Contains(node.Do("CLUSTER", "INFO"), "cluster_state:ok") })
	return node
}

func TestDoctor_ReportsShardedEndpoint(t *testing.T) {
	t.Parallel()
	// Without INFO, the engine sees only the CROSSSLOT errors of a sharded server.
	node := startSingleNodeCluster(t)
	node.Do(strings.Fields("ACL SETUSER app on >pw ~* &* +@all -info")...)
	for _, scheme := range []string{"redis", "valkey"} {
		newServerFixture(t, scheme+"://app:pw@"+node.Addr+"?timeout=20s").assertRun("doctor", exitOK, "a sharded server behind one endpoint")
	}
}

func TestDoctor_ReportsShardedPubSub(t *testing.T) {
	t.Parallel()
	var args []string
	for _, command := range []string{"PUBLISH", "SUBSCRIBE", "UNSUBSCRIBE"} {
		args = append(args, "--rename-command", command, "REGULAR"+command, "--rename-command", "S"+command, command)
	}
	node := startSingleNodeCluster(t, args...)
	for _, scheme := range []string{"redis", "valkey"} {
		newServerFixture(t, node.URL(scheme)+"?cluster=true&timeout=20s").assertRun("doctor", exitOK, "OK channels PUBLISH is sharded")
	}
}

func TestDoctor_WarnsOfSkipVerify(t *testing.T) {
	t.Parallel()
	server := testserver.StartTLS(t, testserver.Any)
	server.Do("CONFIG", "SET", "tls-auth-clients", "no")
	newServerFixture(t, "rediss://"+server.TLSAddr+"?timeout=20s&skip_verify=true").assertRun("doctor", exitOK, "WARNING tls")
	testutil.AssertEqual(t, newServerFixture(t, server.URL("redis")+"&timeout=20s").runDoctor(exitOK)["tls"], doctor.Finding{})
}

func TestDoctor_ComparesPoolSizeWithMaxClients(t *testing.T) {
	t.Parallel()
	url := testserver.Start(t, testserver.Any, "--maxclients", "30").URL("redis") + "?timeout=20s"
	newServerFixture(t, url).assertRun("doctor", exitOK, "OK clients", "maxclients 30")
	newServerFixture(t, url+"&pool_size=40").assertRun("doctor", exitOK, "WARNING clients", "pool_size=40")
}
