package lock_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

var keyCount = flag.Int("keys", 4000, "how many keys to lock in the sweep test")

// runInParallel runs f for each number below n, on up to 200 goroutines.
func runInParallel(t *testing.T, n int, f func(i int) error) {
	var wg sync.WaitGroup
	for g := range min(n, 200) {
		wg.Go(func() {
			for i := g; i < n; i += 200 {
				if err := f(i); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	if wg.Wait(); t.Failed() {
		t.FailNow()
	}
}

func TestFence_IncreasesAfterDataLoss(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		l := newLocker(openStore(t, server.URL(scheme)), longTTLOptions)
		before := testutil.Must(l.Acquire(t.Context(), "k"))
		server.Restart()
		testutil.WaitUntil(t, "the engine reconnects", func() bool { return testutil.ErrorOf(l.IsLocked(t.Context(), "k")) == nil })
		var after *lock.Lock
		testutil.WaitUntil(t, "the lock is granted", func() bool {
			after, _ = l.Acquire(t.Context(), "k")
			return after != nil
		})
		testutil.RequireEqual(t, after.Fence() > before.Fence(), true, "the fence increased")
		testutil.RequireErrorIs(t, before.Release(t.Context()), lock.ErrNotHeld)
	})
}

func TestSweep_DeletesAllRecords(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.Start(t, testserver.Any), t.Context()
	s := openStore(t, server.URL("valkey"))
	l := newLocker(s, longTTLOptions)
	kept := testutil.Must(l.Acquire(ctx, "kept"))
	acquireAndRelease := func(i int) error { return testutil.Must(l.TryAcquire(ctx, strconv.Itoa(i))).Release(ctx) }
	runInParallel(t, *keyCount, acquireAndRelease)
	testutil.RequireEqual(t, len(server.ListKeys()), bollard.PartitionCount/4, "keys")
	testutil.RequireEqual(t, countFields(server, "k"), 1, "records after releases")

	// Holders and waiters that die are swept as other keys are locked.
	runInParallel(t, *keyCount, func(i int) error {
		return testutil.ErrorOf(s.LeaseAcquire(ctx, bollard.LeaseRequest{
			Key:   bollard.Key{Kind: bollard.KindLock, Name: "n", ID: []string{"kept", "dead" + strconv.Itoa(i)}[min(i%20, 1)]},
			Token: bollard.LeaseToken([]byte(strconv.Itoa(1e15 + i))), Permits: 1, TTL: 200 * time.Millisecond, HeartbeatInterval: 50 * time.Millisecond,
		}))
	})
	testutil.WaitUntil(t, "expired entries are swept", func() bool {
		runInParallel(t, 200, acquireAndRelease)
		time.Sleep(100 * time.Millisecond)
		return countFields(server, "k") == 1 && countFields(server, "w") == 0
	})
	testutil.RequireNoError(t, kept.Release(ctx))
}

func TestAcquire_CleansUpAfterCancellation(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		l := newLocker(openStore(t, server.URL(scheme)), lock.Options{TTL: time.Hour, CheckIn: time.Hour})
		runInParallel(t, 1000, func(i int) error {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			defer time.AfterFunc(rand.N(30*time.Millisecond), cancel).Stop()
			if k, err := l.Acquire(ctx, strconv.Itoa(i%50)); err == nil {
				_ = k.Release(ctx)
			}
			return nil
		})
		testutil.WaitUntil(t, "no lease or waiter is left", func() bool { return countFields(server, "k")+countFields(server, "w") == 0 })
	})
}

func TestLock_SurvivesOutOfMemory(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server, ctx := testserver.Start(t, testserver.Any, "--maxmemory", "8mb", "--maxmemory-policy", "volatile-lru"), t.Context()
		l := newLocker(openStore(t, server.URL(scheme)), longTTLOptions)
		k := testutil.Must(l.Acquire(ctx, "k"))
		for i := range 200 {
			server.Do("SET", strconv.Itoa(i), strings.Repeat("x", 64<<10), "EX", "1000")
		}
		testutil.RequireEqual(t, server.GetInfoField("evicted_keys") != "0", true, "the server evicted keys")
		waiter := bollard.LeaseRequest{
			Key: bollard.Key{Kind: bollard.KindLock, Name: "n", ID: "k"}, Token: bollard.LeaseToken{1}, Permits: 1, TTL: time.Hour, HeartbeatInterval: time.Hour,
		}
		s := openStore(t, server.URL(scheme))
		testutil.RequireEqual(t, testutil.Must(s.LeaseAcquire(ctx, waiter)).Held, false, "Held")

		server.Do("CONFIG", "SET", "maxmemory", "1")
		// The server accepts writes until its incremental eviction has finished.
		testutil.WaitUntil(t, "the server rejects writes", func() bool { return server.Client.Set(ctx, "probe", "", 0).Err() != nil })
		testutil.RequireErrorIs(t, testutil.ErrorOf(l.TryAcquire(ctx, "other")), bollard.ErrFull)
		testutil.RequireNoError(t, k.Extend(ctx, 2*time.Hour))
		testutil.RequireNoError(t, testutil.ErrorOf(s.LeaseRelease(ctx, waiter)))
		testutil.RequireNoError(t, k.Release(ctx))
		testutil.RequireEqual(t, testutil.Must(l.IsLocked(ctx, "k")), false, "IsLocked")
	})
}

func TestAcquire_RejectsEvictingServer(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
	_, err := newLocker(openStore(t, server.URL("redis")), longTTLOptions).Acquire(t.Context(), "k")
	testutil.RequireErrorIs(t, err, bollard.ErrInvalid)
	testutil.RequireEqual(t, strings.Contains(err.Error(), "allkeys-lru"), true, "the error names the setting")
	testutil.RequireNoError(t, testutil.ErrorOf(newLocker(openStore(t, server.URL("redis")+"?allow_eviction=true"), longTTLOptions).Acquire(t.Context(), "k")))
}

// The user has just the commands that the docs list, and no channels.
func TestAcquire_PollsWithoutChannelPermission(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server, ctx := testserver.Start(t, testserver.Any), t.Context()
		server.Do(strings.Fields("ACL SETUSER app on >secret ~bollard:* resetchannels +@connection +eval +evalsha +cluster|slots " +
			"+subscribe +publish +time +hget +hmget +hset +hdel +hscan")...)
		l := newLocker(openStore(t, scheme+"://app:secret@"+server.Addr), lock.Options{TTL: time.Hour, CheckIn: 20 * time.Millisecond})
		runInParallel(t, 5, func(int) error { return l.Do(ctx, "k", newSleepFunc(5*time.Millisecond), lock.MaxWait(20*second)) })
	})
}

func TestCorruptRecord_FailsOnlyItsOwnCalls(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server, ctx := testserver.Start(t, testserver.Any), t.Context()
		l := newLocker(openStore(t, server.URL(scheme)), longTTLOptions)
		getHashKey := func(id string) string {
			return bollard.Keys{}.PartitionPart(bollard.KindLock, "n", bollard.Key{Kind: bollard.KindLock, ID: id}.Partition(), "leases")
		}
		newer := "\x02" + strings.Repeat("\x00", 33)
		server.Do("SET", getHashKey("text"), "mine")
		server.Do("HSET", getHashKey("newer"), "knewer", newer)
		server.Do("HSET", getHashKey("short"), "kshort", "\x01")
		runInParallel(t, 150, func(i int) error {
			key := []string{"text", "newer", "short", strconv.Itoa(i)}[min(i%6, 3)]
			k, err := l.TryAcquire(ctx, key)
			if i%6 >= 3 && getHashKey(key) != getHashKey("text") {
				return testutil.Must(k, err).Release(ctx)
			}
			testutil.RequireErrorIs(t, err, bollard.ErrCorrupt)
			testutil.RequireErrorIs(t, testutil.ErrorOf(l.IsLocked(ctx, key)), bollard.ErrCorrupt)
			return nil
		})
		testutil.RequireEqual(t, server.Do("GET", getHashKey("text")), "mine", "the text")
		testutil.RequireEqual(t, server.Do("HGET", getHashKey("newer"), "knewer"), newer, "the newer record")
	})
}

func TestReplicas_RollsBackUnconfirmedGrant(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartCluster(t, testserver.Any)
	standalone := testserver.Start(t, testserver.Any)
	primary := cluster.Primaries[bollard.Key{Kind: bollard.KindLock, ID: "k"}.Partition()*3/bollard.PartitionCount]
	for name, deployment := range map[string]struct {
		url              func(string) string
		primary, replica *testserver.Server
	}{
		"standalone": {standalone.URL, standalone, testserver.StartReplica(t, testserver.Any, standalone)},
		"Cluster":    {cluster.URL, primary, cluster.AddReplica(primary)},
	} {
		for _, scheme := range []string{"redis", "valkey"} {
			t.Run(name+" on "+scheme, func(t *testing.T) {
				s, ctx := openStore(t, deployment.url(scheme)), t.Context()
				k := testutil.Must(newLocker(s, lock.Options{TTL: time.Hour, Replicas: 1, ReplicaTimeout: 15 * second}).TryAcquire(ctx, "k"))
				testutil.RequireEqual(t, strings.HasPrefix(deployment.replica.GetInfoField("db0"), "keys=1,"), true, "the replica has it")

				twoReplicaLocker := newLocker(s, lock.Options{TTL: time.Hour, Replicas: 2, ReplicaTimeout: 30 * time.Millisecond})
				testutil.RequireErrorIs(t, testutil.Must(twoReplicaLocker.Resume(ctx, "k", k.Token())).Extend(ctx, time.Hour), bollard.ErrOutcomeUnknown)
				testutil.RequireNoError(t, k.Release(ctx))
				_, err := twoReplicaLocker.TryAcquire(ctx, "k")
				testutil.RequireErrorIs(t, err, bollard.ErrUnavailable)
				testutil.RequireEqual(t, strings.Contains(err.Error(), " of 2"), true, "the error counts the replicas")
				testutil.WaitUntil(t, "the grant is rolled back", func() bool { return countFields(deployment.primary, "k") == 0 })
			})
		}
	}
}

func TestLock_WorksDuringSlotMigration(t *testing.T) {
	t.Parallel()
	cluster, ctx := testserver.StartCluster(t, testserver.Any), t.Context()
	partition := bollard.Key{Kind: bollard.KindLock, ID: "k"}.Partition()
	hash := bollard.Keys{}.PartitionPart(bollard.KindLock, "n", partition, "leases")
	from, to := cluster.Primaries[partition*3/bollard.PartitionCount], cluster.Primaries[(partition*3/bollard.PartitionCount+1)%3]
	lockers := []*lock.Locker{newLocker(openStore(t, cluster.URL("redis")), longTTLOptions), newLocker(openStore(t, cluster.URL("valkey")), longTTLOptions)}
	k := testutil.Must(lockers[0].Acquire(ctx, "k"))

	slot := from.Do("CLUSTER", "KEYSLOT", hash)
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do("CLUSTER", "MYID"))
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.Do("CLUSTER", "MYID"))
	for _, moved := range []bool{false, true} {
		if moved {
			from.Do("MIGRATE", "127.0.0.1", to.Port, hash, "0", "10000")
		}
		testutil.RequireErrorIs(t, testutil.ErrorOf(lockers[1].TryAcquire(ctx, "k")), lock.ErrLocked)
		testutil.RequireNoError(t, k.Release(ctx))
		runInParallel(t, 10, func(i int) error { return lockers[i%2].Do(ctx, "k", newSleepFunc(0), lock.MaxWait(20*second)) })
		k = testutil.Must(lockers[0].Acquire(ctx, "k"))
	}
}

func TestRelease_PublishesOneMessageWithoutToken(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server, ctx := testserver.Start(t, testserver.Any), t.Context()
		all := server.Client.PSubscribe(ctx, "*")
		defer all.Close()
		testutil.Must(all.Receive(ctx))
		key := bollard.Key{Kind: bollard.KindLock, Name: "n", ID: "k"}
		waiter := bollard.LeaseRequest{Key: key, Token: bollard.LeaseToken([]byte("0123456789abcdef")), Permits: 1, TTL: time.Hour, HeartbeatInterval: time.Hour}
		holding, waiting := openStore(t, server.URL(scheme)), openStore(t, server.URL(scheme))
		for _, s := range []bollard.Store{holding, waiting} {
			defer s.Watch(waiter.WatchKey(), make(chan struct{}, 1))()
		}
		testutil.WaitUntil(t, "each store has a channel of its own", func() bool {
			return len(testutil.Must(server.Client.PubSubChannels(ctx, "*").Result())) == 2
		})

		k := testutil.Must(newLocker(holding, longTTLOptions).Acquire(ctx, "k"))
		testutil.RequireEqual(t, testutil.Must(waiting.LeaseAcquire(ctx, waiter)).Held, false, "Held")
		testutil.RequireNoError(t, k.Release(ctx))
		message := testutil.Must(all.ReceiveMessage(ctx))
		for message.Payload == "" { // each store probes PUBLISH when it connects
			message = testutil.Must(all.ReceiveMessage(ctx))
		}
		testutil.RequireEqual(t, message.Payload, "0123", "the message")
		testutil.RequireEqual(t, testutil.Must(server.Client.PubSubNumSub(ctx, message.Channel).Result())[message.Channel], 1, "its subscribers")
	})
}
