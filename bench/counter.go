package main

import (
	"log"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/internal/testutil"
)

func init() { registerRows(counterSection, listCounterRows) }

func listCounterRows() []row {
	return []row{{"Counter Add, 256 goroutines, 10,000 keys", 0.9, func(f *fixture) (bollardContenders, peers []contender) {
		s, keys := f.startLoopback(), generateKeys(10_000)
		newAddRound := func(add func(key string) (int64, error)) round {
			return newThroughputRound(256, func(_, i int) {
				if v := testutil.Must(add(keys[i%len(keys)])); v < 1 {
					log.Panicf("an add returned %d", v)
				}
			})
		}
		bollardContenders = s.newBollardContenders(func(store bollard.Store) round {
			c := testutil.Must(counter.New(store, "hits", counter.Options{}))
			return newAddRound(func(key string) (int64, error) { return c.Add(f.ctx, key, 1) })
		})
		return bollardContenders, s.newPeerContenders("INCR", func(c goredis.UniversalClient) round {
			return newAddRound(func(key string) (int64, error) { return c.Incr(f.ctx, key).Result() })
		})
	}}}
}
