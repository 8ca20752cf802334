package dispatch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/retry"
)

// health tracks whether a node is reachable. The clients dial whenever a call needs a connection;
// health applies backoff to those dials, and logs each state change once.
type health struct {
	down atomic.Bool

	mu               sync.Mutex // guards the fields below
	cause            error
	dialFailureCount int // since the node went down
	delays           *backoff.ExponentialBackOff
	nextDialAt       time.Time // no call dials before this
}

// dialsBeforeBackoff is how many dials may fail before backoff starts, so that a brief outage is
// not prolonged.
const dialsBeforeBackoff = 8

// checkDialBackoff returns ErrUnavailable, with the last dial's error, during the delay between
// two dials.
func (h *health) checkDialBackoff() error {
	if !h.down.Load() {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Now().Before(h.nextDialAt) {
		return errs.Unavailable(h.cause)
	}
	return nil
}

func (n *Node) markDown(cause error, unsent bool) {
	h := &n.health
	h.mu.Lock()
	first := !h.down.Swap(true)
	if first {
		h.dialFailureCount, h.delays = 0, retry.NewBackoff(time.Millisecond, 100*time.Millisecond)
	}
	if unsent {
		if h.dialFailureCount++; h.dialFailureCount > dialsBeforeBackoff {
			h.cause, h.nextDialAt = cause, time.Now().Add(h.delays.NextBackOff())
		}
	}
	h.mu.Unlock()
	if first {
		n.dispatcher.getLogger().Warn("bollard: connection lost", "node", n.getLogName(), "error", cause)
	}
}

func (n *Node) markUp() {
	if n.health.down.Load() && n.health.down.Swap(false) {
		n.dispatcher.getLogger().Info("bollard: connection restored", "node", n.getLogName())
	}
}

func (n *Node) getLogName() string {
	if n.IsCluster {
		return n.Addr
	}
	return "primary"
}

// updateHealth updates the node's health from the result of a command.
func (n *Node) updateHealth(ctx context.Context, c *transport.Command) {
	s := n.dispatcher
	reply, isErrorReply := errors.AsType[transport.ServerError](c.Err)
	switch {
	case c.Err == nil:
		n.markUp()
		return
	case isErrorReply:
		n.markUp()
		if HasErrorCode(reply, "READONLY") || HasErrorCode(reply, "MASTERDOWN") {
			s.Transport.Rediscover(true)
		}
		if !HasErrorCode(reply, "CLUSTERDOWN") {
			return
		}
	case errors.Is(ctx.Err(), context.Canceled):
		return
	case GetContextError(ctx) == nil || errors.Is(GetContextError(ctx), errTimeout): // a caller's deadline says nothing about the node
		n.markDown(explainFailure(ctx, c.Err), c.Unsent)
		if s.dialer != nil && GetContextError(ctx) != nil {
			n.reachabilityProbe.start(s, 0, func(ctx context.Context) error {
				s.dialer.DrainIfReachable(ctx, n.Addr)
				return nil
			})
		}
	}
	s.Transport.Rediscover(false)
	if n.IsCluster {
		s.startDiscovery(minDiscoveryInterval)
	}
}
