// Package redis is the engine on go-redis. It talks to Redis 7.0 or later, and
// to Valkey.
//
// The package shares its name with the client's, so import one under an alias:
//
//	import (
//		"github.com/bollard-go/bollard/engine/redis"
//		goredis "github.com/redis/go-redis/v9"
//	)
package redis

import (
	"cmp"
	"log/slog"
	"reflect"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote"
	"github.com/bollard-go/bollard/internal/errs"
)

// Options configures a store on the user's own client.
type Options struct {
	// Prefix is the prefix of every key. The default is "bollard".
	Prefix string
	// Timeout is the maximum duration of a call. The default is 3 seconds.
	Timeout time.Duration
	// AllowEviction stores jobs, locks and sequences even on a server whose
	// eviction policy may drop them.
	AllowEviction bool
	// Logger receives warnings, and one record each when a connection is lost and restored. The
	// default is slog.Default.
	Logger *slog.Logger
}

// Open returns a store on a new client, which Close closes. url has the format of engine.Open.
// Open does not connect; use Ping to check the server.
func Open(url string) (bollard.Store, error) { return remote.Open("redis.Open", url, openTransport) }

// New returns a store on a standalone, Sentinel or Cluster client, which Close leaves open.
// Regardless of the client's settings, no write is sent twice and no call exceeds its deadline.
// Add any hooks to the client before calling New.
func New(client goredis.UniversalClient, o Options) (bollard.Store, error) {
	const op = "redis.New"
	if !reflect.Indirect(reflect.ValueOf(client)).IsValid() {
		return nil, &bollard.Error{Op: op, Err: errs.Invalidf("the client is nil")}
	}
	switch c := client.(type) {
	case *goredis.Ring:
		return nil, &bollard.Error{Op: op, Err: errs.Invalidf(
			"a Ring moves keys when a shard fails, and would lose state; use a standalone, Sentinel or Cluster client")}
	case *goredis.Client:
		// The clone shares the user's connection pool, but has separate options.
		clone := c.WithTimeout(cmp.Or(o.Timeout, remote.DefaultTimeout))
		clone.Options().ContextTimeoutEnabled = true
		client = clone
	}
	return remote.New(op, newTransport(client, false), remote.Options(o))
}
