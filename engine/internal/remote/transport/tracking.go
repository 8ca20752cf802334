package transport

import "context"

// TrackingDialer opens connections for server-assisted client-side caching.
type TrackingDialer interface {
	// DialTracking opens a dedicated RESP3 connection to the primary of key. The connection calls
	// onInvalidation with the keys of each invalidation message, or with nil for all keys, before it
	// returns any later reply. A [ServerError] means that the server rejected the handshake.
	DialTracking(ctx context.Context, key string, onInvalidation func(keys []string)) (TrackingConn, error)
}

// TrackingConn is a connection that is never reopened or redirected. It has one user.
type TrackingConn interface {
	// Do sends commands as one pipeline, and sets each command's Reply or Err. After an Err that is
	// not a [ServerError], the connection must be closed.
	Do(ctx context.Context, commands []Command)

	// Failed returns a channel that is ready once the connection has failed.
	Failed() <-chan error

	// UsesSentinel reports whether sentinels chose the connection's server.
	UsesSentinel() bool

	Close()
}
