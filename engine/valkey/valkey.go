// Package valkey is the engine on valkey-go. It talks to Valkey, and to Redis 7.0
// or later.
//
// The package shares its name with the client's, so import one under an alias:
//
//	import (
//		"github.com/bollard-go/bollard/engine/valkey"
//		valkeygo "github.com/valkey-io/valkey-go"
//	)
package valkey

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"time"

	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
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
func Open(url string) (bollard.Store, error) { return remote.Open("valkey.Open", url, openTransport) }

// New returns a store on a standalone, Sentinel or Cluster client, which Close leaves open. No
// call exceeds its deadline, regardless of the client's settings. A client with a ConnLifetime is
// rejected, because it can send a write twice.
func New(client valkeygo.Client, o Options) (bollard.Store, error) {
	const op = "valkey.New"
	value := reflect.Indirect(reflect.ValueOf(client))
	if !value.IsValid() {
		return nil, &bollard.Error{Op: op, Err: errs.Invalidf("the client is nil")}
	}
	if hasConnLifetime(value, 0) {
		return nil, &bollard.Error{Op: op, Err: errs.Invalidf(
			"the client has a ConnLifetime, with which valkey-go can send a write twice; leave it at zero")}
	}
	t := &clientTransport{source: userClient{client}, sharedTimeout: cmp.Or(o.Timeout, remote.DefaultTimeout)}
	return remote.New(op, transport.Detach(t), remote.Options(o))
}

// maxWrapperDepth bounds the search through clients that wrap a client, which may form a cycle.
const maxWrapperDepth = 8

// hasConnLifetime reports whether client, or a client that it wraps, has a ConnLifetime.
// valkey-go has no accessor for the setting, so this reads its unexported fields: opt in a
// client with Standalone options, and hasLftm in the others.
func hasConnLifetime(client reflect.Value, depth int) bool {
	for client.Kind() == reflect.Pointer || client.Kind() == reflect.Interface {
		client = client.Elem()
	}
	if client.Kind() != reflect.Struct || depth > maxWrapperDepth {
		return false
	}
	for field, value := range client.Fields() {
		switch {
		case field.Name == "hasLftm" && value.Kind() == reflect.Bool:
			return value.Bool()
		case field.Name == "opt" && field.Type == reflect.TypeFor[*valkeygo.ClientOption]() && !value.IsNil():
			return value.Elem().FieldByName("ConnLifetime").Int() > 0
		case field.Type.Implements(reflect.TypeFor[valkeygo.Client]()) && hasConnLifetime(value, depth+1):
			return true
		}
	}
	return false
}

// userClient is the clientSource of a client that the user passed to New.
type userClient struct{ client valkeygo.Client }

func (b userClient) getClient(context.Context) (valkeygo.Client, error) { return b.client, nil }
func (b userClient) getCurrentClient() valkeygo.Client                  { return b.client }
func (userClient) reconnect()                                           {}
func (userClient) close()                                               {}
