// Package engine opens the store that a URL names.
//
// It links both network clients. A program that needs only one engine can import
// engine/memory, engine/redis or engine/valkey instead.
package engine

import (
	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/engine/valkey"
	"github.com/bollard-go/bollard/internal/dsn"
)

// Open returns the store that url names. It does not need the server to be up;
// Ping does.
//
//	memory://
//	redis://  rediss://  redis+unix://      on go-redis
//	valkey:// valkeys:// valkey+unix://     on valkey-go
//
// After a network scheme comes [user:password@]host[:port][/db][?options], which
// means the same on both clients. Either client talks to Redis and to Valkey.
// The options are:
//
//	prefix=app           the prefix of every key; "bollard" by default
//	timeout=3s           the maximum duration of a call
//	cluster=true         the host is a node of a Cluster
//	sentinel=NAME        the host is a sentinel that monitors the primary NAME
//	addr=host:port       another node or sentinel; may be repeated
//	sentinel_user=, sentinel_password=
//	ca=FILE              the certificates to trust, in PEM
//	cert=FILE, key=FILE  a client certificate
//	db=N                 the database, for a Unix socket
//	allow_eviction=true  store jobs and locks on a server that may evict them
//	max_bytes=N          for memory:// only; see [memory.Options]
func Open(url string) (bollard.Store, error) {
	c, err := dsn.Parse(url)
	switch {
	case err != nil:
		return nil, &bollard.Error{Op: "engine.Open", Err: err}
	case c.Engine == dsn.Redis:
		return redis.Open(url)
	case c.Engine == dsn.Valkey:
		return valkey.Open(url)
	default:
		return memory.New(memory.Options{MaxBytes: c.MaxBytes}), nil
	}
}
