package main

import (
	"encoding/json"
	"time"

	"github.com/alexedwards/scs/redisstore"
	"github.com/gomodule/redigo/redis"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/session"
)

func init() { registerRows(sessionSection, listSessionRows) }

func listSessionRows() []row {
	// The peer uses Bollard's encoding, which is faster than scs's default, gob.
	identity := func(data []byte) []byte { return data }
	return []row{
		{"Session Get with extension, 256 goroutines", 3, newSessionSetup(newAccountDataset,
			func(a account) []byte { return testutil.Must(json.Marshal(a)) },
			func(data []byte) (a account) {
				panicOnError(json.Unmarshal(data, &a))
				return a
			})},
		{"Session Get with extension, 100 KB, 16 goroutines", 1, newSessionSetup(newBlobDataset, identity, identity)},
	}
}

func newSessionSetup[T any](data func() dataset[T], encode func(T) []byte, decode func([]byte) T) func(*fixture) (bollardContenders, peers []contender) {
	return func(f *fixture) (bollardContenders, peers []contender) {
		s, d := f.startLoopback(), data()
		bollardContenders = s.newBollardContenders(func(store bollard.Store) round {
			m, tokens := testutil.Must(session.New[T](store, "web", session.Options{})), make([]string, len(d.keys))
			for i, user := range d.keys {
				tokens[i] = testutil.Must(m.Create(f.ctx, user, d.values[i]))
			}
			return d.newReadRound(func(i int) T { return testutil.Must(m.Get(f.ctx, tokens[i])).Data })
		})

		pool := &redis.Pool{MaxIdle: d.goroutineCount, Dial: func() (redis.Conn, error) { return redis.Dial("tcp", s.options.Addrs[0]) }}
		s.Cleanup(func() { _ = pool.Close() })
		store := redisstore.New(pool)
		for i, token := range d.keys {
			panicOnError(store.Commit(token, encode(d.values[i]), time.Now().Add(time.Hour)))
		}
		// These are the calls that scs makes on its store for a request with an idle timeout.
		return bollardContenders, []contender{{"scs/redisstore", d.newReadRound(func(i int) T {
			data, _, err := store.Find(d.keys[i])
			panicOnError(err)
			panicOnError(store.Commit(d.keys[i], data, time.Now().Add(time.Hour)))
			return decode(data)
		})}}
	}
}
