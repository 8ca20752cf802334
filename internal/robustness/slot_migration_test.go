package robustness

import (
	"errors"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// A server rejects a script whose keys are not all on one node of a migration, so such a call
// waits until the migration finishes. Every other call must succeed during it.
func TestMigratingSlot_EveryCallSucceeds(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		cluster := testserver.StartCluster(t, testserver.Any)
		from, to := cluster.Primaries[0], cluster.Primaries[1]
		var slots []int
		slotsByOwner := map[*testserver.Server][]int{}
		for _, key := range listPartitionKeys() {
			slot, owner := cluster.LocateKey(key)
			slots, slotsByOwner[owner] = append(slots, slot), append(slotsByOwner[owner], slot)
		}
		for _, owner := range cluster.Primaries[1:] {
			cluster.StartMigration(owner, from, slotsByOwner[owner]...).Finish()
		}
		getTryAgainCounts := func() string {
			stats := from.Do("INFO", "errorstats") + to.Do("INFO", "errorstats")
			var counts string
			for line := range strings.Lines(stats) {
				if strings.HasPrefix(line, "errorstat_TRYAGAIN") {
					counts += line
				}
			}
			return counts
		}

		store := openClient(t, cluster.URL(scheme), longTimeoutOption)
		m := cluster.StartMigration(from, to, slots...)
		for moved, shouldMove := range map[string]func(key string) bool{
			"none": func(string) bool { return false },
			"some": func(key string) bool { return crc32.ChecksumIEEE([]byte(key))%2 == 0 },
			"all":  func(string) bool { return true },
		} {
			var during, after []string
			smokeTest{t, store, moved, func(name string, step func()) {
				m.MoveKeys(shouldMove)
				before, startedAt, done := getTryAgainCounts(), time.Now(), make(chan struct{})
				var stepping sync.WaitGroup
				defer stepping.Wait()
				stepping.Go(func() { step(); close(done) })
				// A scan also waits, but receives no TRYAGAIN.
				for getTryAgainCounts() == before && time.Since(startedAt) < 500*time.Millisecond {
					select {
					case <-done:
						during = append(during, name)
						return
					case <-time.After(2 * time.Millisecond):
					}
				}
				m.Finish()
				stepping.Wait()
				m, after = cluster.StartMigration(m.To, m.From, slots...), append(after, name)
			}}.run()
			if t.Logf("with %s of the keys moved, these waited: %q", moved, after); len(during) < 10 {
				t.Errorf("with %s of the keys moved, only these ran during the migration: %q", moved, during)
			}
		}
	})
}

// While a slot migrates, a script is aborted if it touches a key that it has removed.
func TestMigratingSlot_BatchedDeletesOfOneKey(t *testing.T) {
	t.Parallel()
	cluster, ctx := testserver.StartCluster(t, testserver.Any), t.Context()
	s := openClient(t, cluster.URL("redis"), longTimeoutOption).Store
	removals := map[string]func(f features, key string) error{
		"GetAndReset":   func(f features, key string) error { return testutil.ErrorOf(f.counter.GetAndReset(ctx, key)) },
		"counter Reset": func(f features, key string) error { return testutil.ErrorOf(f.counter.Reset(ctx, key)) },
		"limiter Reset": func(f features, key string) error { return f.limiter.Reset(ctx, key) },
		"Refund":        func(f features, key string) error { return f.limiter.Refund(ctx, key, 1) },
		"Delete":        func(f features, key string) error { return f.cache.Delete(ctx, key) },
		"Clear":         func(f features, _ string) error { return f.queue.Clear(ctx) },
	}
	// The queue's name equals the key, so both are in the same slot.
	const key = "k"
	slot, from := cluster.LocateKey(bollard.Keys{}.Key(bollard.Key{Kind: bollard.KindCounter, Name: key, ID: key}))
	to := cluster.Primaries[(slices.Index(cluster.Primaries, from)+1)%3]
	f := newFeatures(s, key)
	for name, remove := range removals {
		testutil.RequireNoError(t, errors.Join(testutil.ErrorOf(f.counter.Add(ctx, key, 1)), testutil.ErrorOf(f.limiter.Allow(ctx, key)), f.cache.Set(ctx, key, "v"), testutil.ErrorOf(f.queue.Enqueue(ctx, "v"))))
		m := cluster.StartMigration(from, to, slot)
		var callers sync.WaitGroup
		call := func(f features, key string) {
			for range 20 {
				callers.Go(func() {
					if err := remove(f, key); err != nil {
						t.Errorf("%s: %v", name, err)
					}
				})
			}
			time.Sleep(20 * time.Millisecond)
		}
		other := 0
		for s.Shard(bollard.Key{Kind: bollard.KindCounter, ID: strconv.Itoa(other)}) != s.Shard(bollard.Key{Kind: bollard.KindCounter, ID: key}) {
			other++
		}
		from.Pause()
		call(newFeatures(s, strconv.Itoa(other)), strconv.Itoa(other)) // these fill the in-flight limit, so the next calls form one batch
		call(f, key)
		from.Resume()
		time.Sleep(50 * time.Millisecond)
		m.Finish()
		callers.Wait()
		cluster.StartMigration(to, from, slot).Finish()
		testutil.RequireNoError(t, testutil.ErrorOf(f.counter.Get(ctx, key))) // refreshes the client's slot map
	}
}

func TestMigratingSlot_InvalidatesSeveralTags(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		cluster, ctx := testserver.StartCluster(t, testserver.Any), t.Context()
		c := newFeatures(openClient(t, cluster.URL(scheme), longTimeoutOption).Store, "c").cache
		testutil.RequireNoError(t, c.Set(ctx, "k", "v", cache.Tags("used")))
		slot, from := cluster.LocateKey(bollard.Keys{}.Key(bollard.Key{Kind: bollard.KindCache, Name: "c", ID: "k"}))
		m := cluster.StartMigration(from, cluster.Primaries[(slices.Index(cluster.Primaries, from)+1)%3], slot)
		testutil.RequireNoError(t, c.Invalidate(ctx, "unused", "used"))
		m.Finish()
		if v, found, err := c.Get(ctx, "k"); found || err != nil {
			t.Fatalf("actual %q, %v; expected a miss", v, err)
		}
	})
}
