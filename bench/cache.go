package main

import (
	"crypto/rand"
	"log"
	"slices"
	"strconv"
	"time"

	rediscache "github.com/go-redis/cache/v9"
	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
)

// A dataset holds the keys and values of a cache or session row, and its goroutine count.
type dataset[T any] struct {
	goroutineCount int
	keys           []string
	values         []T
	equal          func(a, b T) bool
}

func newDataset[T any](goroutineCount, keyCount int, valueOf func(i int) T, equal func(a, b T) bool) dataset[T] {
	d := dataset[T]{goroutineCount, generateKeys(keyCount), make([]T, keyCount), equal}
	for i := range d.values {
		d.values[i] = valueOf(i)
	}
	return d
}

// newReadRound returns a round that times get, and verifies every value that it returns.
func (d dataset[T]) newReadRound(get func(i int) T) round {
	return newThroughputRound(d.goroutineCount, func(_, i int) {
		i %= len(d.keys)
		d.verifyValue(i, get(i))
	})
}

func (d *dataset[T]) verifyValue(i int, actual T) {
	if !d.equal(actual, d.values[i]) {
		log.Panicf("key %s has an unexpected value", d.keys[i])
	}
}

// newWriteRound returns a round that times set, and then verifies the first key's value.
func (d dataset[T]) newWriteRound(set func(i int), get func(i int) T) round {
	timedRound := newThroughputRound(d.goroutineCount, func(_, i int) { set(i % len(d.keys)) })
	return func() sample {
		result := timedRound()
		d.verifyValue(0, get(0))
		return result
	}
}

type account struct {
	ID    int
	Name  string
	Admin bool
}

func newAccountDataset() dataset[account] { return generateAccounts(256, 10_000) }

func generateAccounts(goroutineCount, keyCount int) dataset[account] {
	return newDataset(goroutineCount, keyCount, func(i int) account {
		return account{ID: i, Name: "Ada Lovelace", Admin: i%2 == 0}
	}, func(a, b account) bool { return a == b })
}

type order struct {
	ID      int
	Placed  time.Time
	Total   float64
	Labels  []string
	Lines   []orderLine
	Address struct{ Street, City string }
}

type orderLine struct {
	Product  string
	Quantity int
	Price    float64
}

func newOrderDataset() dataset[order] { return generateOrders(256, 10_000) }

func generateOrders(goroutineCount, keyCount int) dataset[order] {
	return newDataset(goroutineCount, keyCount, func(i int) order {
		o := order{ID: i, Placed: time.Now(), Labels: []string{"gift", "express"}}
		o.Address.Street, o.Address.City = strconv.Itoa(i%200)+" St James's Square", "London"
		for n := range 1 + i%3 {
			line := orderLine{"sku-" + strconv.Itoa(i+n), 1 + n, float64(i%9000+99) / 100}
			o.Lines, o.Total = append(o.Lines, line), o.Total+float64(line.Quantity)*line.Price
		}
		return o
	}, func(a, b order) bool {
		return a.ID == b.ID && a.Placed.Equal(b.Placed) && a.Total == b.Total && a.Address == b.Address &&
			slices.Equal(a.Labels, b.Labels) && slices.Equal(a.Lines, b.Lines)
	})
}

// newBlobDataset returns incompressible values of 100 KB.
func newBlobDataset() dataset[[]byte] {
	return newDataset(16, 200, func(int) []byte { return generateRandomBytes(100_000) }, func(a, b []byte) bool { return string(a) == string(b) })
}

func generateRandomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func init() { registerRows(cacheSection, listCacheRows) }

func listCacheRows() []row {
	return []row{
		{"Cache Get, small struct, 256 goroutines", 1.5, newCacheSetup(newAccountDataset, false)},
		{"Cache Get, nested struct, 256 goroutines", 1.5, newCacheSetup(newOrderDataset, false)},
		{"Cache Get, 100 KB, 16 goroutines", 1, newCacheSetup(newBlobDataset, false)},
		{"Cache Set, 100 KB, 16 goroutines", 1, newCacheSetup(newBlobDataset, true)},
	}
}

func newCacheSetup[T any](newData func() dataset[T], isWrite bool) func(*fixture) (bollardContenders, peers []contender) {
	return func(f *fixture) (bollardContenders, peers []contender) {
		s, d := f.startLoopback(), newData()
		newRound := func(set func(i int), get func(i int) T) round {
			for i := range d.keys {
				set(i)
			}
			if isWrite {
				return d.newWriteRound(set, get)
			}
			return d.newReadRound(get)
		}
		bollardContenders = s.newBollardContenders(func(store bollard.Store) round {
			c := testutil.Must(cache.New[T](store, "values", cache.Options{TTL: time.Hour}))
			return newRound(func(i int) { panicOnError(c.Set(f.ctx, d.keys[i], d.values[i])) }, func(i int) T {
				actual, _, err := c.Get(f.ctx, d.keys[i])
				return testutil.Must(actual, err)
			})
		})
		return bollardContenders, s.newPeerContenders("go-redis/cache", func(client goredis.UniversalClient) round {
			c := rediscache.New(&rediscache.Options{Redis: client})
			return newRound(func(i int) {
				panicOnError(c.Set(&rediscache.Item{Ctx: f.ctx, Key: d.keys[i], Value: d.values[i], TTL: time.Hour}))
			}, func(i int) (actual T) {
				panicOnError(c.Get(f.ctx, d.keys[i], &actual))
				return actual
			})
		})
	}
}
