package testserver

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/bollard-go/bollard/internal/testutil"
)

// Cluster is three primaries with equal shares of the slots.
type Cluster struct {
	Primaries []*Server

	t      TB
	flavor Flavor
	args   []string
	useTLS bool
}

// StartCluster runs a Cluster whose nodes all get args.
func StartCluster(t TB, f Flavor, args ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, flavor: f, args: args}
	c.startPrimaries()
	return c
}

func (c *Cluster) startPrimaries() {
	c.t.Helper()
	const primaries, slots = 3, 16384
	for i := range primaries {
		s := c.addNode(i+1, "ADDSLOTSRANGE", strconv.Itoa(i*slots/primaries), strconv.Itoa((i+1)*slots/primaries-1))
		c.Primaries = append(c.Primaries, s)
	}
	for _, s := range c.Primaries {
		testutil.WaitUntil(c.t, "the Cluster is up", func() bool {
			// Full coverage is not required, so a node is "ok" before it knows every slot.
			info := s.Do("CLUSTER", "INFO")
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:"+strconv.Itoa(slots))
		})
	}
}

// addNode starts a node, runs the CLUSTER subcommand on it if there is one, and makes the
// primaries MEET it.
func (c *Cluster) addNode(epoch int, subcommand ...string) *Server {
	bus, tlsPort := ReservePort(c.t), "0"
	args := c.args
	if c.useTLS {
		tlsPort = ReservePort(c.t)
		args = append([]string{"--tls-port", tlsPort}, args...)
	}
	s := start(c.t, c.flavor, "cluster-enabled yes\ncluster-require-full-coverage no\nrepl-diskless-sync-delay 0\n"+
		"cluster-port "+bus+"\n", args)
	s.tlsPort = tlsPort
	if len(subcommand) > 0 {
		s.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(epoch))
		s.Do(append([]string{"CLUSTER"}, subcommand...)...)
	}
	for _, primary := range c.Primaries {
		primary.Do("CLUSTER", "MEET", "127.0.0.1", s.Port, bus)
	}
	return s
}

// AddReplica starts a replica of primary, and waits until it could take over.
func (c *Cluster) AddReplica(primary *Server) *Server {
	c.t.Helper()
	s, id := c.addNode(0), primary.Do("CLUSTER", "MYID")
	testutil.WaitUntil(c.t, "the replica knows its primary", func() bool {
		return s.Client.ClusterReplicate(context.Background(), id).Err() == nil
	})
	s.waitForSync()
	testutil.WaitUntil(c.t, "the replica knows every slot", func() bool { return parseInfoField(s.Do("CLUSTER", "INFO"), "cluster_slots_ok") == "16384" })
	for _, p := range c.Primaries {
		testutil.WaitUntil(c.t, "the primaries know the replica", func() bool {
			return strings.Contains(p.Do("CLUSTER", "NODES"), "slave "+id)
		})
	}
	return s
}

// URL is the Cluster's URL for the engine with the given scheme.
func (c *Cluster) URL(scheme string) string {
	var url strings.Builder
	url.WriteString(c.Primaries[0].URL(scheme) + "?cluster=true")
	for _, s := range c.Primaries[1:] {
		url.WriteString("&addr=" + s.Addr)
	}
	return url.String()
}

// StartReplica runs a replica of a standalone server, and waits until it has synced.
func StartReplica(t TB, f Flavor, primary *Server) *Server {
	t.Helper()
	primary.Do("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	s := start(t, f, "repl-diskless-sync-delay 0\nreplicaof 127.0.0.1 "+primary.Port+"\n", nil)
	s.waitForSync()
	return s
}

func (s *Server) waitForSync() {
	testutil.WaitUntil(s.t, "the replica has synced", func() bool { return s.GetInfoField("master_link_status") == "up" })
}

// Sentinel is a primary, its replica, and one sentinel that monitors them as "main".
type Sentinel struct {
	Primary, Replica, Watcher *Server
}

// StartSentinel runs them, and waits until a failover could succeed.
func StartSentinel(t TB, f Flavor) *Sentinel {
	t.Helper()
	s := &Sentinel{Primary: Start(t, f)}
	s.Replica = StartReplica(t, f, s.Primary)
	s.Watcher = start(t, f, fmt.Sprintf("sentinel monitor main 127.0.0.1 %s 1\n"+
		"sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000\n", s.Primary.Port),
		[]string{"--sentinel"})
	testutil.WaitUntil(t, "the sentinel knows the replica", func() bool {
		return strings.Contains(s.Watcher.Do("SENTINEL", "REPLICAS", "main"), "master-link-status ok")
	})
	return s
}

// URL is the sentinel's URL for the engine with the given scheme.
func (s *Sentinel) URL(scheme string) string { return s.Watcher.URL(scheme) + "?sentinel=main" }
