package redis

import (
	"context"
	"fmt"
	"net"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/dsn"
)

// openTransport creates the client that a URL describes.
func openTransport(c *dsn.Config, dialer *transport.Dialer) transport.Transport {
	client := goredis.NewUniversalClient(&goredis.UniversalOptions{
		Addrs: c.Addrs, IsClusterMode: c.Cluster, MasterName: c.Sentinel, DB: c.DB,
		Username: c.User, Password: c.Password,
		SentinelUsername: c.SentinelUser, SentinelPassword: c.SentinelPassword,
		// Without these, a user with an empty password would connect as "default".
		AuthEmptyPassword: true, SentinelAuthEmptyPassword: true,
		// Dialer performs the handshake, but a Cluster client selects each node's TLS port only if TLSConfig is set.
		TLSConfig: c.TLS,

		Dialer: func(ctx context.Context, _, addr string) (net.Conn, error) {
			conn, err := dialer.Dial(ctx, addr, nil)
			if err != nil {
				return newFailedConn(err), nil
			}
			return conn, nil
		},
		DialerRetries: 1, DialTimeout: c.Timeout, ReadTimeout: c.Timeout, WriteTimeout: c.Timeout,
		ContextTimeoutEnabled: true,
		// The dispatcher bounds the round trips in flight, and as many again with WAIT. Pipelines
		// share that pool.
		PoolSize: 2 * c.PoolSize, PipelinePoolSize: -1,

		// RESP2 has no push messages, which the client would poll for around each command.
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	if cluster, ok := client.(*goredis.ClusterClient); ok {
		hook := new(slotReloadTimeout)
		cluster.OnNewNode(func(node *goredis.Client) { node.AddHook(hook) })
	}
	return newTransport(client, true)
}

// failedConn defers a dial error to the first read or write. If the dialer returned the error,
// go-redis would log each one to standard error, and after repeated failures would not dial a
// recovered server for up to a second.
type failedConn struct {
	net.Conn
	err error
}

func newFailedConn(err error) failedConn {
	conn, _ := net.Pipe()
	return failedConn{conn, fmt.Errorf("%w", err)} // go-redis unwraps it once, which would lose the address
}

func (c failedConn) Read([]byte) (int, error)  { return 0, c.err }
func (c failedConn) Write([]byte) (int, error) { return 0, c.err }
