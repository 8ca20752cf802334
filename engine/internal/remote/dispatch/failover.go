package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"
)

var errPrimaryReplaced = errors.New("no reply from a primary that has been replaced")

const (
	// stallThreshold is how long a reply may take before the engine checks for a failover.
	stallThreshold = 750 * time.Millisecond
	// failoverPollInterval is the interval between those checks.
	failoverPollInterval = 100 * time.Millisecond
)

// cancelOnFailover returns a context for commands that are about to be sent. It is canceled with
// errPrimaryReplaced once they have waited stallThreshold and another server has replaced n. An
// unreachable host closes no connection, so the commands would otherwise occupy their in-flight
// slot for the whole timeout.
func (n *Node) cancelOnFailover(ctx context.Context) (_ context.Context, done func()) {
	s, initialPrimary := n.dispatcher, n.dispatcher.Transport.Primary()
	if !n.IsCluster && initialPrimary == "" {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	isReplaced := func() bool {
		if !n.IsCluster {
			now := s.Transport.Primary()
			return now != initialPrimary && now != ""
		}
		s.Transport.Rediscover(false)
		s.startDiscovery(failoverPollInterval)
		t := s.topology.Load()
		return t != nil && !slices.Contains(t.Nodes, n)
	}
	timer := time.AfterFunc(stallThreshold, func() {
		for !isReplaced() {
			if WaitToRetry(ctx, failoverPollInterval) != nil {
				return
			}
		}
		cancel(errPrimaryReplaced)
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}
