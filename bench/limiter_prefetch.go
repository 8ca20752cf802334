package main

import (
	"fmt"
	"math/rand/v2"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
)

func init() { registerRows(policySection, listPrefetchRows) }

func listPrefetchRows() (rows []row) {
	for _, callerCount := range []int{1, 16} {
		rows = append(rows,
			newPrefetchRow(fmt.Sprintf("Limiter with `Prefetch`, one key, %d at once", callerCount), 50, callerCount, func() []string { return generateKeys(1) }),
			newPrefetchRow(fmt.Sprintf("Limiter with `Prefetch`, Zipf over 10,000 keys, %d at once", callerCount), 2, callerCount, generateZipfKeys))
	}
	return append(rows, row{"Limiter with `Prefetch`, 100,000 keys, uniform, 16 at once", 0.9, func(f *fixture) (bollardContenders, peers []contender) {
		d, keys := f.startLoopback(), generateKeys(100_000)
		bare := f.openStore(d.formatURL("redis"))
		prefetching := testutil.Must(policy.WithPrefetch(f.openStore(d.formatURL("redis")), policy.Prefetch{}))
		return []contender{{"redis", f.newAllowRound(prefetching, fixedWindow, 16, keys)}},
			[]contender{{"the bare engine", f.newAllowRound(bare, fixedWindow, 16, keys)}}
	}})
}

// generateZipfKeys returns a sample of 10,000 keys in which their frequency follows Zipf's law, with s = 1.1.
func generateZipfKeys() []string {
	keys, sample := generateKeys(10_000), make([]string, 1<<18)
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, uint64(len(keys)-1))
	for i := range sample {
		sample[i] = keys[zipf.Uint64()]
	}
	return sample
}

func newPrefetchRow(name string, targetRatio float64, callerCount int, generate func() []string) row {
	return row{name, targetRatio, func(f *fixture) (bollardContenders, peers []contender) {
		d, keys := f.startLoopback(), generate()
		bollardContenders = d.newBollardContenders(func(s bollard.Store) round {
			return f.newAllowRound(testutil.Must(policy.WithPrefetch(s, policy.Prefetch{})), fixedWindow, callerCount, keys)
		})
		return bollardContenders, d.newPeerContenders("ulule/limiter", func(c goredis.UniversalClient) round {
			return f.newUluleRound(c, callerCount, keys)
		})
	}}
}
