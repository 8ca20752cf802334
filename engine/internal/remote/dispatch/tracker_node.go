package dispatch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/notify"
	"github.com/bollard-go/bollard/internal/retry"
)

// A server sends the invalidation of a write before its reply to any command that it receives
// after acknowledging that write. So the reply to a heartbeat confirms the time when it was sent.

// heartbeatScript is declared as a write, so a replica rejects it. On a Cluster its key is absent,
// so a node also rejects it for a slot that it does not own or is migrating.
const heartbeatScript = string(script.AllowOOM) + "return 1"

// rejectedRetryDelay is the time between attempts on a server that rejects tracking.
const rejectedRetryDelay = 30 * time.Second

var errNotPrimary = errors.New("the server of the tracking connection is not the primary")

// trackedNode maintains the tracking connection to one primary.
type trackedNode struct {
	node       *Node
	tracker    *Tracker
	cancel     context.CancelFunc
	subscribed chan struct{} // signaled after a subscription is added
}

// trackingConnection is the state of one connection.
type trackingConnection struct {
	*trackedNode
	conn     transport.TrackingConn
	runID    string // of the server; empty unless sentinels chose it and INFO is allowed
	prefixes map[string]bool
	// owned is the PartitionSet of the latest heartbeat, and confirmed the subscriptions that received it.
	owned     atomic.Uint32
	confirmed map[*TrackingSubscription]bool
}

// maintainConnection reconnects until ctx is done. While there is no connection, the listeners
// receive no confirmation.
func (n *trackedNode) maintainConnection(ctx context.Context) {
	s, delays := n.node.dispatcher, retry.NewBackoff(20*time.Millisecond, time.Second)
	for ctx.Err() == nil {
		c, start := &trackingConnection{trackedNode: n, prefixes: map[string]bool{}}, time.Now()
		err := c.connect(ctx)
		if err == nil {
			err = c.sendHeartbeats(ctx)
			n.tracker.resetListeners(bollard.PartitionSet(c.owned.Swap(0)))
		}
		if c.conn != nil {
			c.conn.Close()
		}
		if time.Since(start) > time.Second {
			delays.Reset()
		}
		delay := delays.NextBackOff()
		if isTrackingRejected(err) {
			delay = rejectedRetryDelay
			n.tracker.warnOnce.Do(func() {
				s.getLogger().Warn("bollard: client tracking is unavailable, so local cache entries are revalidated", "error", err)
			})
		} else if n.node.IsCluster && ctx.Err() == nil {
			s.reloadSlots()
		}
		_ = notify.Sleep(ctx, delay, nil)
	}
}

// isTrackingRejected reports whether a new connection would soon fail with err too.
func isTrackingRejected(err error) bool {
	_, isErrorReply := errors.AsType[transport.ServerError](err)
	isTemporary := HasErrorCode(err, "BUSY") || HasErrorCode(err, "LOADING") || HasErrorCode(err, "max number of clients")
	return isErrorReply && !isTemporary || errors.Is(err, errors.ErrUnsupported)
}

func (s *Dispatcher) reloadSlots() {
	s.Transport.Rediscover(false)
	s.startDiscovery(maxHeartbeatInterval)
}

func (c *trackingConnection) connect(ctx context.Context) (err error) {
	s := c.node.dispatcher
	ctx, cancel := s.WithTimeout(ctx)
	defer cancel()
	c.conn, err = s.Transport.DialTracking(ctx, c.node.GetProbeKey(), func(keys []string) {
		if keys == nil {
			c.tracker.resetListeners(bollard.PartitionSet(c.owned.Load()))
		}
		for _, key := range keys {
			c.tracker.reportKeyChange(key)
		}
	})
	if err != nil || !c.conn.UsesSentinel() {
		return err
	}
	commands := []transport.Command{{Name: "INFO", Args: []string{"server"}}}
	c.conn.Do(ctx, commands)
	info, err := ParseInfo(commands[0].Reply, commands[0].Err)
	c.runID = info["run_id"]
	return err
}

// sendHeartbeats returns when the connection must be replaced.
func (c *trackingConnection) sendHeartbeats(ctx context.Context) error {
	for {
		subscriptions, interval, sentAt := c.tracker.listSubscriptions(), maxHeartbeatInterval, time.Now()
		if len(c.prefixes) > 2*len(subscriptions) {
			return nil // only a new connection can drop the unused prefixes
		}
		owned, err := c.sendHeartbeat(ctx, subscriptions)
		if err != nil {
			return err
		}
		// A partition that this connection has not covered continuously may have missed a change.
		changed, confirmed := owned^bollard.PartitionSet(c.owned.Swap(uint32(owned))), map[*TrackingSubscription]bool{}
		for _, subscription := range subscriptions {
			if !c.confirmed[subscription] {
				subscription.Listener.Reset(owned)
			} else if changed != 0 {
				subscription.Listener.Reset(changed)
			}
			subscription.Listener.Confirm(owned, sentAt)
			confirmed[subscription], interval = true, min(interval, subscription.HeartbeatInterval)
		}
		c.confirmed = confirmed
		select {
		case <-time.After(max(interval, minHeartbeatInterval) - time.Since(sentAt)):
		case <-c.subscribed:
		case err := <-c.conn.Failed():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// sendHeartbeat enables tracking for any new prefix of subscriptions, and returns the partitions
// whose primary the server is. It fails if there is none.
func (c *trackingConnection) sendHeartbeat(ctx context.Context, subscriptions []*TrackingSubscription) (owned bollard.PartitionSet, _ error) {
	s := c.node.dispatcher
	ctx, cancel := s.WithTimeout(ctx)
	defer cancel()
	var commands []transport.Command
	for _, subscription := range subscriptions {
		if prefix := subscription.Prefix; !c.prefixes[prefix] {
			c.prefixes[prefix] = true
			commands = append(commands, transport.Command{Name: "CLIENT", Args: []string{"TRACKING", "ON", "BCAST", "PREFIX", prefix}})
		}
	}
	// proofs has, for each command, the partitions that its success confirms.
	proofs := make([]bollard.PartitionSet, len(commands))
	addProof := func(partition int, confirmed bollard.PartitionSet) {
		commands = append(commands, transport.Command{Name: "EVAL", Script: heartbeatScript, Keys: []string{s.GetProbeKey(partition)}})
		proofs = append(proofs, confirmed)
	}
	if !c.node.IsCluster {
		addProof(0, bollard.AllPartitions)
	} else {
		for partition, primary := range s.topology.Load().ByPartition {
			if primary == c.node {
				addProof(partition, 1<<partition)
			}
		}
	}
	if len(commands) == 0 {
		return 0, errNotPrimary
	}
	c.conn.Do(ctx, commands)
	for i, command := range commands {
		switch _, isErrorReply := errors.AsType[transport.ServerError](command.Err); {
		case command.Err == nil:
			owned |= proofs[i]
		case !isErrorReply || proofs[i] == 0:
			return 0, command.Err
		case HasErrorCode(command.Err, "MOVED"):
			s.reloadSlots()
		}
	}
	if owned == 0 || c.isReplacedBySentinels(ctx) {
		return 0, errNotPrimary
	}
	return owned, nil
}

// isReplacedBySentinels reports whether the client may be sending its commands to another server.
// Sentinels announce a new primary several seconds before they demote the former one.
func (c *trackingConnection) isReplacedBySentinels(ctx context.Context) bool {
	if c.runID == "" {
		return false
	}
	info, _ := c.node.GetInfo(ctx, "server")
	return info["run_id"] != c.runID
}
