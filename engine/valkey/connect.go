package valkey

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/dsn"
)

// openTransport creates the transport that a URL describes.
func openTransport(c *dsn.Config, dialer *transport.Dialer) transport.Transport {
	t := &clientTransport{source: &ownedClient{config: c, dialer: dialer}}
	if c.Cluster || c.Sentinel != "" {
		// These clients can wait for a discovery that ignores the caller's deadline.
		return transport.Detach(t)
	}
	return t
}

// ownedClient is the clientSource of a client that the engine creates. valkeygo.NewClient dials,
// so creation is deferred until the first call.
type ownedClient struct {
	config  *dsn.Config
	dialer  *transport.Dialer
	current atomic.Pointer[valkeygo.Client]

	mu        sync.Mutex // guards the fields below, and changes to current
	pending   *pendingClient
	createdAt time.Time
	previous  valkeygo.Client // the client before current, which may have calls in flight
	closed    bool
}

type pendingClient struct {
	done   chan struct{}
	client valkeygo.Client
	err    error
}

func (o *ownedClient) getClient(ctx context.Context) (valkeygo.Client, error) {
	if client := o.getCurrentClient(); client != nil {
		return client, nil
	}
	o.mu.Lock()
	if client := o.getCurrentClient(); client != nil {
		o.mu.Unlock()
		return client, nil
	}
	if o.pending == nil {
		o.pending = &pendingClient{done: make(chan struct{})}
		go o.createClient(o.pending)
	}
	pending := o.pending
	o.mu.Unlock()
	select {
	case <-pending.done:
		return pending.client, pending.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (o *ownedClient) getCurrentClient() valkeygo.Client {
	if client := o.current.Load(); client != nil {
		return *client
	}
	return nil
}

func (o *ownedClient) createClient(pending *pendingClient) {
	defer close(pending.done)
	client, err := valkeygo.NewClient(o.buildOptions())
	if err == nil && o.config.Cluster && client.Mode() != valkeygo.ClientModeCluster {
		err = transport.ServerError("this instance has cluster support disabled")
	}
	o.mu.Lock()
	if o.pending = nil; err == nil && o.closed {
		err = valkeygo.ErrClosing
	}
	if pending.err = err; err == nil {
		pending.client, o.createdAt = client, time.Now()
		o.current.Store(&client)
	}
	o.mu.Unlock()
	if err != nil && client != nil {
		client.Close()
	}
}

// reconnect replaces the client after its primary was demoted, so that the next call asks the
// sentinels again. Other clients follow a redirect, or dial their address again.
func (o *ownedClient) reconnect() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.config.Sentinel == "" || o.current.Load() == nil || time.Since(o.createdAt) < 250*time.Millisecond {
		return
	}
	if o.previous != nil {
		go o.previous.Close()
	}
	o.previous = *o.current.Swap(nil)
}

func (o *ownedClient) close() {
	o.mu.Lock()
	o.closed = true
	current, previous := o.current.Load(), o.previous
	o.mu.Unlock()
	if current != nil {
		(*current).Close()
	}
	if previous != nil {
		previous.Close()
	}
}

func (o *ownedClient) buildOptions() valkeygo.ClientOption {
	c := o.config
	dialer := net.Dialer{Timeout: c.Timeout, KeepAlive: 5 * time.Second} // the client pings at this interval
	return valkeygo.ClientOption{
		InitAddress: append([]string(nil), c.Addrs...), SelectDB: c.DB,
		Username: c.User, Password: c.Password,
		ForceSingleClient: !c.Cluster && c.Sentinel == "",
		Sentinel: valkeygo.SentinelOption{
			MasterSet: c.Sentinel, Username: c.SentinelUser, Password: c.SentinelPassword, Dialer: dialer,
			TopologyRefreshInterval: time.Second,
		},
		ClusterOption: valkeygo.ClusterOption{ShardsRefreshInterval: time.Second, MaxMovedRedirections: 8},

		Dialer: dialer, ConnWriteTimeout: c.Timeout,
		// DialCtxFn performs the handshake, but a Cluster client selects each node's TLS port only if TLSConfig is set.
		TLSConfig: c.TLS,
		DialCtxFn: func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return dial(ctx, o.dialer, addr)
		},

		// The store does its own batching. Each batch uses a separate pooled connection, so none
		// waits behind another, and the caller's goroutine does the I/O.
		DisableAutoPipelining: true, PipelineMultiplex: -1,
		BlockingPoolSize:   2*c.PoolSize + 2, // the dispatcher's slots, as many for WAIT, the subscription and cache tracking
		ReadBufferEachConn: 64 << 10, WriteBufferEachConn: 64 << 10,
		DisableRetry: true, DisableCache: true, ClientSetInfo: valkeygo.DisableClientSetInfo,
	}
}
