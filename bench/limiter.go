package main

import (
	"fmt"
	"testing"
	"time"

	redisrate "github.com/go-redis/redis_rate/v10"
	goredis "github.com/redis/go-redis/v9"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

// unreachableLimit is a limit that no round reaches, so every call is allowed and writes.
const unreachableLimit = 50_000_000

var (
	fixedWindow = limiter.FixedWindow{Limit: unreachableLimit, Window: time.Hour}
	tokenBucket = limiter.TokenBucket{Capacity: unreachableLimit, Refill: 1, Per: time.Second}
)

func init() { registerRows(limiterSection, listLimiterRows) }

func listLimiterRows() []row {
	rows := []row{
		newLimiterRow("Limiter, fixed window, 256 goroutines, 10,000 keys", 2, (*fixture).startLoopback, fixedWindow, 256, 10_000),
		newLimiterRow("Limiter, token bucket, 256 goroutines, 10,000 keys", 2.5, (*fixture).startLoopback, tokenBucket, 256, 10_000),
		newLimiterRow("Limiter, one hot key, 256 goroutines", 4, (*fixture).startLoopback, fixedWindow, 256, 1),
		newLimiterRow("Limiter, fixed window, one caller", 0.95, (*fixture).startLoopback, fixedWindow, 1, 10_000),
		newLimiterRow("Limiter, token bucket, one caller", 0.95, (*fixture).startLoopback, tokenBucket, 1, 10_000),
	}
	for _, n := range []int{1, 8, 64, 256} {
		rows = append(rows, newLimiterRow(fmt.Sprintf("Limiter, 1 ms link, %d at once", n), 0.9, (*fixture).startDelayedLink, fixedWindow, n, 10_000))
	}
	return append(rows,
		newLimiterRow("Limiter, Cluster, 256 goroutines", 1, (*fixture).startCluster, fixedWindow, 256, 10_000),
		newMemoryLimiterRow("Limiter, memory, 1 goroutine", 1), newMemoryLimiterRow("Limiter, memory, 2 goroutines", 2))
}

// requireAllowed stops the benchmark unless the store, not a fallback, allowed the call.
func requireAllowed(r limiter.Result, err error) { requireTrue(r.Allowed && !r.Degraded, err) }

// newAllowRound returns a round that calls Allow on random keys.
func (f *fixture) newAllowRound(s bollard.Store, rule limiter.Rule, goroutineCount int, keys []string) round {
	lim := testutil.Must(limiter.New(s, "api", rule))
	return newThroughputRound(goroutineCount, func(_, i int) {
		r, err := lim.Allow(f.ctx, keys[i%len(keys)])
		requireTrue(r.Allowed, err)
	})
}

// newLimiterRow compares a fixed window with ulule/limiter, or a token bucket with redis_rate.
func newLimiterRow(name string, targetRatio float64, startDeployment func(*fixture) *deployment, rule limiter.Rule, goroutineCount, keyCount int) row {
	return row{name, targetRatio, func(f *fixture) (bollardContenders, peers []contender) {
		s, keys := startDeployment(f), generateKeys(keyCount)
		bollardContenders = s.newBollardContenders(func(store bollard.Store) round { return f.newAllowRound(store, rule, goroutineCount, keys) })
		if rule == tokenBucket {
			return bollardContenders, s.newPeerContenders("redis_rate", func(c goredis.UniversalClient) round {
				lim, limit := redisrate.NewLimiter(c), redisrate.Limit{Burst: unreachableLimit, Rate: 1, Period: time.Second}
				return newThroughputRound(goroutineCount, func(_, i int) {
					r := testutil.Must(lim.Allow(f.ctx, keys[i%len(keys)], limit))
					requireTrue(r.Allowed == 1, nil)
				})
			})
		}
		return bollardContenders, s.newPeerContenders("ulule/limiter", func(c goredis.UniversalClient) round {
			return f.newUluleRound(c, goroutineCount, keys)
		})
	}}
}

func newMemoryLimiterRow(name string, goroutineCount int) row {
	return row{name, 2, func(f *fixture) (bollardContenders, peers []contender) {
		keys := generateKeys(10_000)
		for _, rule := range []limiter.Rule{fixedWindow, tokenBucket} {
			store := f.openStore("memory://")
			lim := testutil.Must(limiter.New(store, "api", rule))
			allocs := testing.AllocsPerRun(1000, func() { testutil.Must(lim.Allow(f.ctx, keys[0])) })
			label := fmt.Sprintf("memory, %s, %g allocations", fmt.Sprintf("%T", rule)[len("limiter."):], allocs)
			bollardContenders = append(bollardContenders, contender{label, f.newAllowRound(store, rule, goroutineCount, keys)})
		}

		gcra := testutil.Must(throttled.NewGCRARateLimiterCtx(testutil.Must(memstore.NewCtx(0)),
			throttled.RateQuota{MaxRate: throttled.PerSec(1), MaxBurst: unreachableLimit}))
		buckets := testutil.Must(memorystore.New(&memorystore.Config{Tokens: unreachableLimit, Interval: time.Hour}))
		f.Cleanup(func() { panicOnError(buckets.Close(f.ctx)) })
		return bollardContenders, []contender{
			{"throttled", newThroughputRound(goroutineCount, func(_, i int) {
				limited, _, err := gcra.RateLimitCtx(f.ctx, keys[i%len(keys)], 1)
				requireTrue(!limited, err)
			})},
			{"sethvargo/go-limiter", newThroughputRound(goroutineCount, func(_, i int) {
				_, _, _, ok, err := buckets.Take(f.ctx, keys[i%len(keys)])
				requireTrue(ok, err)
			})},
		}
	}}
}

// newUluleRound is newAllowRound for ulule/limiter.
func (f *fixture) newUluleRound(c goredis.UniversalClient, goroutineCount int, keys []string) round {
	lim := ulule.New(testutil.Must(ululeredis.NewStore(c)), ulule.Rate{Limit: unreachableLimit, Period: time.Hour})
	return newThroughputRound(goroutineCount, func(_, i int) {
		r, err := lim.Get(f.ctx, keys[i%len(keys)])
		requireTrue(!r.Reached, err)
	})
}
