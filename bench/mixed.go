package main

import (
	"slices"
	"sync"
	"time"

	rediscache "github.com/go-redis/cache/v9"
	goredis "github.com/redis/go-redis/v9"
	ulule "github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

// The mixed rows measure a limiter's latency while other features share its client.
func init() { registerRows(mixedSection, listMixedRows) }

func listMixedRows() []row {
	return []row{{"Limiter p99, 16 goroutines, beside 10,000 enqueues and 400 100 KB cache calls a second", 1, func(f *fixture) (bollardContenders, peers []contender) {
		s, keys, page := f.startLoopback(), generateKeys(10_000), slices.Repeat([]byte("0123456789"), 10_000)
		bollardContenders = s.newBollardContenders(func(store bollard.Store) round {
			lim, pages := testutil.Must(limiter.New(store, "api", fixedWindow)), testutil.Must(cache.New[[]byte](store, "pages", cache.Options{}))
			return newMixedRound(f.newBollardQueue(store, "bulk", smallJobs), func(i int) { requireAllowed(lim.Allow(f.ctx, keys[i%len(keys)])) }, func() {
				panicOnError(pages.Set(f.ctx, "page", page))
				_, found, err := pages.Get(f.ctx, "page")
				requireTrue(found, err)
			})
		})
		return bollardContenders, s.newPeerContenders("ulule/limiter, asynq and go-redis/cache", func(c goredis.UniversalClient) round {
			lim := ulule.New(testutil.Must(ululeredis.NewStore(c)), ulule.Rate{Limit: unreachableLimit, Period: time.Hour})
			pages := rediscache.New(&rediscache.Options{Redis: c})
			return newMixedRound(f.newAsynqQueue(c, "bulk", smallJobs), func(i int) { requireTrue(!testutil.Must(lim.Get(f.ctx, keys[i%len(keys)])).Reached, nil) }, func() {
				var actual []byte
				panicOnError(pages.Set(&rediscache.Item{Ctx: f.ctx, Key: "page", Value: page}))
				panicOnError(pages.Get(f.ctx, "page", &actual))
			})
		})
	}}}
}

// newMixedRound returns a round that measures the p99 latency of allow. The background work runs
// at a fixed rate, so every contender does the same amount.
func newMixedRound(jobs queueAdapter, allow func(random int), setAndGet func()) round {
	const goroutineCount = 16
	return func() sample {
		var background sync.WaitGroup
		runPeriodically := func(interval time.Duration, work func()) {
			background.Go(func() {
				for start, due := time.Now(), time.Duration(0); due < *roundDuration; due += interval {
					time.Sleep(due - time.Since(start))
					work()
				}
			})
		}
		runPeriodically(50*time.Millisecond, func() { jobs.enqueueConcurrently(500) })
		runPeriodically(5*time.Millisecond, setAndGet)
		var latencies [goroutineCount][]float64
		newThroughputRound(goroutineCount, func(g, i int) {
			start := time.Now()
			allow(i)
			latencies[g] = append(latencies[g], time.Since(start).Seconds())
		})()
		background.Wait()
		allLatencies := slices.Concat(latencies[:]...)
		slices.Sort(allLatencies)
		return sample{value: allLatencies[len(allLatencies)*99/100], unit: seconds}
	}
}
