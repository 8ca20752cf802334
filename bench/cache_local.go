package main

import (
	"encoding/json"
	"math/rand/v2"
	"sync"
	"time"

	rediscache "github.com/go-redis/cache/v9"
	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
)

func init() { registerRows(cacheSection, listLocalCacheRows) }

func listLocalCacheRows() []row {
	const hotKeyCount = 2000
	newRow := func(name string, targetRatio float64, setup func(*fixture) (bollardContenders, peers []contender)) row {
		return row{"Cache Get with Local, " + name, targetRatio, setup}
	}
	return []row{
		newRow("small struct, 1 goroutine", 4, localWorkload[account]{generateAccounts, 1, hotKeyCount, false, false}.setUp),
		newRow("small struct, 16 goroutines", 4, localWorkload[account]{generateAccounts, 16, hotKeyCount, false, false}.setUp),
		newRow("nested struct, 1 goroutine", 1, localWorkload[order]{generateOrders, 1, hotKeyCount, false, false}.setUp),
		newRow("nested struct, 16 goroutines", 1, localWorkload[order]{generateOrders, 16, hotKeyCount, false, false}.setUp),
		newRow("nested struct, Shared, 1 goroutine", 8, localWorkload[order]{generateOrders, 1, hotKeyCount, true, false}.setUp),
		newRow("nested struct, Shared, 16 goroutines", 8, localWorkload[order]{generateOrders, 16, hotKeyCount, true, false}.setUp),
		newRow("Zipf over 1,000,000 keys, 1% writes, 16 goroutines", 1.5, localWorkload[account]{generateAccounts, 16, 1_000_000, false, true}.setUp),
	}
}

// A localWorkload reads through an in-process cache.
type localWorkload[T any] struct {
	newData                  func(goroutineCount, keyCount int) dataset[T]
	goroutineCount, keyCount int
	isShared                 bool
	// isSkewed draws keys from a Zipf distribution, and makes 1% of the calls a write by another client.
	isSkewed bool
}

func (w localWorkload[T]) setUp(f *fixture) (bollardContenders, peers []contender) {
	s, d := f.startLoopback(), w.newData(w.goroutineCount, w.keyCount)
	// Each contender has its own keys, so that its writes invalidate no other's entries.
	for _, scheme := range []string{"redis", "valkey"} {
		newCache := func(local *cache.Local) *cache.Cache[T] {
			return testutil.Must(cache.New[T](f.openStore(s.formatURL(scheme)), scheme, cache.Options{TTL: time.Hour, Local: local}))
		}
		writer, reader := newCache(nil), newCache(&cache.Local{Shared: w.isShared})
		bollardContenders = append(bollardContenders, contender{scheme, w.newRound(d,
			func(i int) { panicOnError(writer.Set(f.ctx, d.keys[i], d.values[i])) },
			func(i int) T {
				actual, _, err := reader.Get(f.ctx, d.keys[i])
				return testutil.Must(actual, err)
			})})
	}
	return bollardContenders, []contender{w.newValkeyContender(s, d), w.newTinyLFUContender(s, d)}
}

func (w localWorkload[T]) newValkeyContender(s *deployment, d dataset[T]) contender {
	newClient := func() valkeygo.Client {
		client := testutil.Must(valkeygo.NewClient(valkeygo.ClientOption{InitAddress: s.options.Addrs, SelectDB: 1}))
		s.Cleanup(client.Close)
		return client
	}
	writer, reader := newClient(), newClient()
	return contender{"valkey-go DoCache", w.newRound(d, func(i int) {
		data := testutil.Must(json.Marshal(d.values[i]))
		panicOnError(writer.Do(s.ctx, writer.B().Set().Key(d.keys[i]).Value(string(data)).Ex(time.Hour).Build()).Error())
	}, func(i int) (actual T) {
		panicOnError(reader.DoCache(s.ctx, reader.B().Get().Key(d.keys[i]).Cache(), time.Hour).DecodeJSON(&actual))
		return actual
	})}
}

// newTinyLFUContender has a local cache that is never invalidated, with about as many entries as
// Bollard's default MaxBytes holds.
func (w localWorkload[T]) newTinyLFUContender(s *deployment, d dataset[T]) contender {
	writer := rediscache.New(&rediscache.Options{Redis: testutil.Must(s.newClient().AutoPipeline())})
	reader := rediscache.New(&rediscache.Options{
		Redis: testutil.Must(s.newClient().AutoPipeline()), LocalCache: rediscache.NewTinyLFU(200_000, time.Minute),
	})
	return contender{"go-redis/cache with TinyLFU", w.newRound(d, func(i int) {
		panicOnError(writer.Set(&rediscache.Item{Ctx: s.ctx, Key: d.keys[i], Value: d.values[i], TTL: time.Hour}))
	}, func(i int) (actual T) {
		panicOnError(reader.Get(s.ctx, d.keys[i], &actual))
		return actual
	})}
}

// newRound stores the dataset, warms up the local cache, and returns the timed round.
func (w localWorkload[T]) newRound(d dataset[T], set func(i int), get func(i int) T) round {
	runInParallel(len(d.keys), set)
	if !w.isSkewed {
		runInParallel(len(d.keys), func(i int) { get(i) })
		return d.newReadRound(get)
	}
	indexes, zipf := make([]int32, 1<<22), rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, uint64(len(d.keys)-1))
	for i := range indexes {
		indexes[i] = int32(zipf.Uint64())
	}
	runInParallel(len(indexes)/16, func(i int) { get(int(indexes[i])) })
	return newThroughputRound(d.goroutineCount, func(_, random int) {
		if i := int(indexes[random%len(indexes)]); random%101 == 0 {
			set(i)
		} else {
			d.verifyValue(i, get(i))
		}
	})
}

// runInParallel calls f for each index below count.
func runInParallel(count int, f func(i int)) {
	const goroutineCount = 512
	var wg sync.WaitGroup
	for first := range goroutineCount {
		wg.Go(func() {
			for i := first; i < count; i += goroutineCount {
				f(i)
			}
		})
	}
	wg.Wait()
}
