package robustness

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine/valkey"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestLocalCache_StalenessIsBoundedUnderNetworkFaults(t *testing.T) {
	// It runs alone, because a hit needs a round trip that is shorter than workloadMaxStaleness.
	for _, topology := range []string{"standalone", "cluster"} {
		for _, permission := range []string{"+client|tracking", "-client|tracking"} {
			t.Run(topology+" "+permission, func(t *testing.T) {
				t.Parallel()
				var servers []*testserver.Server
				var url string
				if topology == "cluster" {
					cluster := testserver.StartCluster(t, testserver.Any)
					servers, url = cluster.Primaries, cluster.URL("redis")
				} else {
					server := testserver.Start(t, testserver.Any)
					servers, url = []*testserver.Server{server}, server.URL("redis")
				}
				for _, server := range servers {
					server.Do("ACL", "SETUSER", "reader", "on", ">secret", "~*", "&*", "+@all", permission)
				}
				readers, proxies := openProxiedClients(t, servers, "reader")
				w := startStalenessWorkload(t, openClient(t, url, longTimeoutOption), readers)
				trackingCount := len(readers) * strings.Count(permission, "+")
				applyToProxies := func(f func(*testserver.Proxy)) func() {
					return func() {
						for _, proxy := range proxies {
							f(proxy)
						}
					}
				}
				for _, inject := range []func(*testserver.Proxy){
					(*testserver.Proxy).Hang, (*testserver.Proxy).CloseConnections, (*testserver.Proxy).RefuseConnections,
					func(p *testserver.Proxy) { p.SetLatency(workloadMaxStaleness) },
					(*testserver.Proxy).SilenceConnections,
				} {
					for _, server := range servers {
						waitForTrackingClients(t, server, trackingCount)
					}
					w.runFault(applyToProxies(inject), applyToProxies(func(p *testserver.Proxy) {
						p.SetLatency(0)
						p.Restore()
					}))
				}
			})
		}
	}
}

func TestLocalCache_StalenessIsBoundedUnderTopologyChanges(t *testing.T) {
	// It runs alone, because a hit needs a round trip that is shorter than workloadMaxStaleness.
	t.Run("slot move and Cluster failover", func(t *testing.T) {
		t.Parallel()
		cluster := testserver.StartCluster(t, testserver.Any)
		from, to := cluster.Primaries[0], cluster.Primaries[1]
		replica := cluster.AddReplica(to)
		var slots []int
		for _, key := range listPartitionKeys() {
			if slot, owner := cluster.LocateKey(key); owner == from {
				slots = append(slots, slot)
			}
		}
		slots = slots[1:] // from remains a primary, so its connection stays open
		w := startStalenessWorkload(t, openClient(t, cluster.URL("redis"), longTimeoutOption), openClients(t, cluster.URL, longTimeoutOption))
		migration := cluster.StartMigration(from, to, slots...)
		w.runFault(func() { migration.MoveKeys(func(string) bool { return true }) }, migration.Finish)
		w.runFault(func() {}, func() {})
		w.runFault(func() { replica.Do("CLUSTER", "FAILOVER") }, func() { waitForTrackingClients(t, replica, 2) })
	})
	t.Run("failover behind one address", func(t *testing.T) {
		t.Parallel()
		endpoint := testserver.StartFailoverEndpoint(t, testserver.Any)
		w := startStalenessWorkload(t, openClient(t, endpoint.URL("redis"), longTimeoutOption), openClients(t, endpoint.URL, longTimeoutOption))
		waitForTrackingClients(t, endpoint.Primary, 2)
		w.runFault(endpoint.FailOver, func() { waitForTrackingClients(t, endpoint.Primary, 2) })
	})
}

// The former owner of a slot keeps its connection, and sends no invalidation for it.
func TestLocalCache_FollowsMovedSlotWithoutTraffic(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		cluster := testserver.StartCluster(t, testserver.Any)
		writer := newWriterCache(openClient(t, cluster.URL(scheme), longTimeoutOption).Store)
		c := newLocalCache(openClient(t, cluster.URL(scheme), longTimeoutOption).Store, workloadMaxStaleness)
		storedKey := bollard.Keys{}.Key(bollard.Key{Kind: bollard.KindCache, Name: "local", ID: "k"})
		slot, from := cluster.LocateKey(storedKey)
		to := cluster.Primaries[(slices.Index(cluster.Primaries, from)+1)%len(cluster.Primaries)]
		waitForMiss(t, c, "k")
		waitForTrackingClients(t, from, 1)
		cluster.StartMigration(from, to, slot).Finish()
		for value := 1; value <= 4; value++ {
			testutil.RequireNoError(t, writer.Set(t.Context(), "k", value))
			time.Sleep(workloadMaxStaleness)
			actual, _, err := c.Get(t.Context(), "k")
			testutil.RequireEqual(t, testutil.Must(actual, err), value)
		}
		waitUntilTracked(t, c, writer, "k")
	})
}

// waitUntilTracked waits until an entry stays local for longer than workloadMaxStaleness, which
// only heartbeats allow.
func waitUntilTracked(t *testing.T, c, writer *cache.Cache[int], key string) {
	t.Helper()
	testutil.RequireNoError(t, writer.Set(t.Context(), key, -1))
	waitUntilRecovered(t, "an unchanged entry needs no revalidation", func() bool {
		waitForLocalValue(t, c, key, -1)
		missCount := c.GetLocalStats().MissCount
		time.Sleep(2 * workloadMaxStaleness)
		waitForLocalValue(t, c, key, -1)
		return c.GetLocalStats().MissCount == missCount
	})
}

// With a MaxStaleness of a day, only an invalidation message can make a write visible.
func TestLocalCache_TrackingDeliversEveryChange(t *testing.T) {
	t.Parallel()
	for _, flavor := range testserver.Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			ctx, server := t.Context(), testserver.Start(t, flavor)
			writer := newWriterCache(openClient(t, server.URL("redis"), longTimeoutOption).Store)
			for _, reader := range append(openClients(t, server.URL, longTimeoutOption, "pool_size=1"), openUserClients(t, server.Addr, false, time.Minute)...) {
				waitUntilTracked(t, newLocalCache(reader.Store, workloadMaxStaleness), writer, "k")
				c := newLocalCache(reader.Store, day)
				const key, tag = "{a}:/tag=%\r\n\xff", "}:/%2F{\x00+"
				for i, write := range []func() error{
					func() error { return writer.Set(ctx, key, 0, cache.TTL(time.Millisecond)) },
					func() error { return writer.Delete(ctx, key) },
					func() error { return writer.Invalidate(ctx, tag) },
					func() error { return testutil.ErrorOf(writer.DeleteMatching(ctx, "*")) },
					func() error { return server.Client.FlushAll(ctx).Err() },
					func() error { return server.Client.FlushDBAsync(ctx).Err() },
				} {
					testutil.RequireNoError(t, writer.Set(ctx, key, i+1, cache.Tags(tag)))
					waitForLocalValue(t, c, key, i+1)
					testutil.RequireNoError(t, write())
					waitForMiss(t, c, key)
				}
			}
		})
	}
}

func TestLocalCache_RestartDropsEntries(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		s := openClient(t, server.URL(scheme), longTimeoutOption).Store
		c := newLocalCache(s, day)
		waitUntilTracked(t, newLocalCache(s, workloadMaxStaleness), c, "k")
		waitForLocalValue(t, c, "k", -1)
		server.Restart()
		waitForMiss(t, c, "k")
	})
}

// For several seconds after this failover, the former primary still accepts heartbeats.
func TestLocalCache_FollowsSentinelFailover(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		sentinel := testserver.StartSentinel(t, testserver.Any)
		s := openClient(t, sentinel.URL(scheme), longTimeoutOption).Store
		waitUntilTracked(t, newLocalCache(s, workloadMaxStaleness), newWriterCache(s), "k")
		c := newLocalCache(s, day)
		waitForMiss(t, c, "absent")
		// Without these commands, the sentinel cannot demote the former primary.
		sentinel.Primary.Do("ACL", "SETUSER", "default", "-replicaof", "-slaveof")
		waitUntilRecovered(t, "the sentinel starts a failover", func() bool {
			return sentinel.Watcher.Client.Do(t.Context(), "SENTINEL", "FAILOVER", "main").Err() == nil
		})
		waitForTrackingClients(t, sentinel.Replica, 1)
		testutil.RequireEqual(t, sentinel.Primary.GetInfoField("role"), "master")
		writer := newWriterCache(openClient(t, sentinel.Replica.URL(scheme), longTimeoutOption).Store)
		for value := range 2 {
			testutil.RequireNoError(t, writer.Set(t.Context(), "k", value+1))
			waitForLocalValue(t, c, "k", value+1)
		}
	})
}

func TestLocalCache_TracksOverTLSAsACLUser(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server := testserver.StartTLS(t, testserver.Any)
		server.Do("ACL", "SETUSER", "default", "off")
		server.Do("ACL", "SETUSER", "app", "on", ">secret", "~bollard:*", "&bollard:*", "+@all", "-client", "+client|tracking")
		s := openClient(t, strings.Replace(server.URL(scheme), "://", "://app:secret@", 1), longTimeoutOption, "db=1").Store
		waitUntilTracked(t, newLocalCache(s, workloadMaxStaleness), newWriterCache(s), "k")
	})
}

// In RESP2 a server accepts CLIENT TRACKING, and sends no invalidation.
func TestLocalCache_RevalidatesOnRESP2Client(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	valkeyClient := testutil.Must(valkeygo.NewClient(valkeygo.ClientOption{InitAddress: []string{server.Addr}, AlwaysRESP2: true, DisableCache: true}))
	t.Cleanup(valkeyClient.Close)
	s, err := valkey.New(valkeyClient, valkey.Options{Timeout: time.Minute})
	w := startStalenessWorkload(t, openClient(t, server.URL("redis"), longTimeoutOption), []client{registerClient(t, "RESP2", s, err)})
	w.runFault(func() {}, func() {})
}

// This test measures the whole process, so it is not parallel.
func TestLocalCache_LeaksNothing(t *testing.T) {
	for _, scheme := range schemes {
		server := testserver.Start(t, testserver.Any)
		connectionCount, goroutineCount := server.GetInfoField("connected_clients"), runtime.NumGoroutine()
		s := openClient(t, server.URL(scheme), longTimeoutOption).Store
		var caches []*cache.Cache[int]
		for i := range 20 {
			caches = append(caches, testutil.Must(cache.New[int](s, strconv.Itoa(i), cache.Options{Local: &cache.Local{}})))
			waitForMiss(t, caches[i], "k")
		}
		waitForTrackingClients(t, server, 1)
		testutil.WaitUntil(t, "one connection tracks all caches", func() bool { return server.GetInfoField("tracking_total_prefixes") == "20" })
		runtime.KeepAlive(caches)
		testutil.WaitUntil(t, "unreachable caches are no longer tracked", func() bool {
			runtime.GC()
			return server.GetInfoField("tracking_total_prefixes") == "0"
		})

		c := newLocalCache(s, workloadMaxStaleness)
		waitUntilTracked(t, c, c, "k")
		testutil.RequireNoError(t, s.Close())
		waitUntilRecovered(t, "the goroutines have exited", func() bool { return runtime.NumGoroutine() <= goroutineCount })
		waitUntilRecovered(t, "the connections are closed", func() bool { return server.GetInfoField("connected_clients") == connectionCount })
		runtime.KeepAlive(c)
	}
}
