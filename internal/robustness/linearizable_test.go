package robustness

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/bollard-go/bollard/internal/testserver"
)

// A scenario is one seeded run on its own servers.
type scenario struct {
	flavor             testserver.Flavor
	seed               uint64
	scale              int   // multiplies the number of callers
	injectionCount     int   // how often each fault is injected
	callsBetweenFaults int64 // the successful calls between two faults

	injected map[string]int
}

func newShortScenario(flavor testserver.Flavor) *scenario {
	return &scenario{flavor: flavor, seed: *seed, injectionCount: 2, callsBetweenFaults: 300, injected: map[string]int{}}
}

// injectFaults injects the faults in random order, and then verifies the histories.
func (r *scenario) injectFaults(l *workload, faults map[string]func()) runStats {
	l.t.Helper()
	l.waitForProgress(r.callsBetweenFaults)
	names := slices.Repeat(slices.Sorted(maps.Keys(faults)), r.injectionCount)
	l.rng.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for _, name := range names {
		faults[name]()
		r.injected[name]++
		l.waitForProgress(r.callsBetweenFaults)
	}
	return l.verify()
}

// getTimeout returns the engine timeout for scenarios in which some faults must exceed it.
func (r *scenario) getTimeout() time.Duration {
	return 400*time.Millisecond + time.Duration(r.scale)*10*time.Millisecond
}

func pickDuration(rng *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(d)))
}

func (r *scenario) runNetworkFaults(t *testing.T) runStats {
	server := testserver.Start(t, r.flavor)
	proxy := testserver.StartProxy(t, server.Addr)
	clients := openClients(t, proxy.URL, "timeout="+r.getTimeout().String())
	if r.seed%2 == 1 {
		clients = append(clients, openUserClients(t, proxy.Addr, false, r.getTimeout())...)
	}
	l := startLoad(t, clients, r.seed, r.scale, true)
	sum := r.injectFaults(l, map[string]func(){
		"cut connections": proxy.CloseConnections,
		"dropped replies": func() { proxy.DropReplies(1 + l.rng.IntN(10)) },
		"delay": func() {
			proxy.SetLatency(pickDuration(l.rng, 5*time.Millisecond))
			l.waitForProgress(0)
			proxy.SetLatency(0)
		},
		"rejected connections": func() {
			proxy.RefuseConnections()
			time.Sleep(pickDuration(l.rng, 50*time.Millisecond))
			proxy.Restore()
		},
		"held requests": func() {
			proxy.Hang()
			time.Sleep(pickDuration(l.rng, r.getTimeout()*3/2))
			proxy.Restore()
		},
	})
	if sum.unknownCount == 0 {
		t.Error("no call had an unknown outcome, so the faults were ineffective")
	}
	return sum
}

func (r *scenario) runCrashes(t *testing.T) runStats {
	server := testserver.Start(t, r.flavor, "--appendonly", "yes", "--appendfsync", "always")
	l := startLoad(t, openClients(t, server.URL, "timeout="+r.getTimeout().String()), r.seed, r.scale, true)
	return r.injectFaults(l, map[string]func(){
		"kill -9 and restart": server.Restart,
		"SCRIPT FLUSH":        func() { server.Do("SCRIPT", "FLUSH") },
		"CLIENT KILL":         func() { server.Do("CLIENT", "KILL", "TYPE", "normal") },
		"pause": func() {
			server.Pause()
			time.Sleep(pickDuration(l.rng, r.getTimeout()*3/2))
			server.Resume()
		},
	})
}

// runResharding migrates slots key by key, and also requires that no call fails.
func (r *scenario) runResharding(t *testing.T) runStats {
	cluster := testserver.StartCluster(t, r.flavor)
	clients := openClients(t, cluster.URL, longTimeoutOption)
	if r.seed%2 == 1 {
		clients = append(clients, openUserClients(t, cluster.Primaries[0].Addr, true, 30*time.Second)...)
	}
	l := startLoad(t, clients, r.seed, r.scale, false)
	sum := r.injectFaults(l, map[string]func(){
		"SCRIPT FLUSH": func() { cluster.Primaries[l.rng.IntN(3)].Do("SCRIPT", "FLUSH") },
		"slot migration": func() {
			_, from := cluster.LocateKey(listPartitionKeys()[l.rng.IntN(len(listPartitionKeys()))])
			to := cluster.Primaries[(slices.Index(cluster.Primaries, from)+1+l.rng.IntN(2))%3]
			var slots []int
			for _, key := range listPartitionKeys() {
				if slot, owner := cluster.LocateKey(key); owner == from {
					slots = append(slots, slot)
				}
			}
			// A primary that loses its last slot becomes a replica, but each has many unused ones.
			m := cluster.StartMigration(from, to, slots[:(len(slots)+1)/2]...)
			for range 3 {
				time.Sleep(pickDuration(l.rng, 20*time.Millisecond))
				m.MoveKeys(func(string) bool { return l.rng.IntN(3) == 0 })
			}
			m.Finish()
		},
	})
	if err := l.getFirstError(); err != nil {
		t.Errorf("%d calls failed, such as %v", sum.unknownCount+sum.unavailable, err)
	}
	return sum
}

// runPlannedFailovers uses CLUSTER FAILOVER, which loses no write: the primary pauses writes until
// its replica has caught up.
func (r *scenario) runPlannedFailovers(t *testing.T) runStats {
	cluster := testserver.StartCluster(t, r.flavor)
	primary := cluster.Primaries[0]
	replica := cluster.AddReplica(primary)
	l := startLoad(t, openClients(t, cluster.URL), r.seed, r.scale, true)
	return r.injectFaults(l, map[string]func(){
		"CLUSTER FAILOVER": func() {
			var requestedAt time.Time
			waitUntilRecovered(t, "the replica has taken over", func() bool {
				if replica.GetInfoField("master_link_status") == "up" && time.Since(requestedAt) > 6*time.Second { // an attempt lasts 5 s
					_, requestedAt = replica.Client.ClusterFailover(t.Context()), time.Now()
				}
				time.Sleep(10 * time.Millisecond)
				return primary.GetInfoField("master_link_status") == "up"
			})
			primary, replica = replica, primary
		},
	})
}

func TestLinearizability_NetworkFaults(t *testing.T) {
	t.Parallel()
	newShortScenario(testserver.Any).runNetworkFaults(t)
}

func TestLinearizability_ServerCrashes(t *testing.T) {
	t.Parallel()
	newShortScenario(testserver.Any).runCrashes(t)
}

func TestLinearizability_Resharding(t *testing.T) {
	t.Parallel()
	r := newShortScenario(testserver.Any)
	r.injectionCount = 5
	r.runResharding(t)
}

func TestLinearizability_PlannedFailover(t *testing.T) {
	t.Parallel()
	newShortScenario(testserver.Any).runPlannedFailovers(t)
}

func TestLinearizability_LongRun(t *testing.T) {
	if *longRunCallCount == 0 {
		t.Skip("it needs -long=OPERATIONS")
	}
	scenarios := []struct {
		name               string
		run                func(*scenario, *testing.T) runStats
		scale              int
		injectionCount     int
		callsBetweenFaults int64
	}{
		{"network faults", (*scenario).runNetworkFaults, 60, 4, 50_000}, {"crashes", (*scenario).runCrashes, 60, 2, 55_000},
		{"resharding", (*scenario).runResharding, 4, 4, 6_000}, {"planned failovers", (*scenario).runPlannedFailovers, 4, 2, 10_000},
		{"sharded endpoint", (*scenario).runShardedEndpoint, 4, 2, 6_000}, {"endpoint failovers", (*scenario).runEndpointFailovers, 4, 2, 6_000},
		{"overload", (*scenario).runOverload, 4, 2, 6_000},
	}
	var total runStats
	injected, next := map[string]int{}, *seed
	for ; total.succeeded < *longRunCallCount && !t.Failed(); next++ {
		for _, s := range scenarios {
			r := &scenario{
				flavor: testserver.Flavors[next%3], seed: next, scale: s.scale, injectionCount: s.injectionCount, callsBetweenFaults: s.callsBetweenFaults, injected: injected,
			}
			t.Run(s.name+" on "+string(r.flavor), func(t *testing.T) {
				sum := s.run(r, t)
				total = runStats{
					total.histories + sum.histories, total.succeeded + sum.succeeded, total.unknownCount + sum.unknownCount,
					total.unavailable + sum.unavailable, total.illegal + sum.illegal,
				}
			})
		}
		if total.succeeded == 0 {
			t.Skip("no round ran")
		}
	}
	t.Logf("seeds %d to %d: %+v; faults: %v", *seed, next-1, total, injected)
}
