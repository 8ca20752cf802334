package valkey

import (
	"context"
	"net"
	"sync/atomic"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

// dialTracker is the context of one request. If it ends while valkey-go opens a connection,
// valkey-go returns the same error as for a request that was sent. The tracker distinguishes
// the two cases.
type dialTracker struct {
	context.Context
	// connecting is true from the start of a dial until the first byte of the handshake's reply.
	// No command is written during that interval.
	connecting atomic.Bool
}

type dialTrackerKey struct{}

// Value implements [context.Context].
func (d *dialTracker) Value(key any) any {
	if key == (dialTrackerKey{}) {
		return d
	}
	return d.Context.Value(key)
}

// dial opens a connection for a client that the engine created, and reports its progress to
// the dialTracker in ctx, if there is one.
func dial(ctx context.Context, dialer *transport.Dialer, addr string) (net.Conn, error) {
	tracker, _ := ctx.Value(dialTrackerKey{}).(*dialTracker)
	if tracker == nil {
		return dialer.Dial(ctx, addr, nil)
	}
	tracker.connecting.Store(true)
	return dialer.Dial(ctx, addr, func() { tracker.connecting.Store(false) })
}
