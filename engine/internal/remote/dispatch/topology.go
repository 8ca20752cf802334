package dispatch

import (
	"context"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/errs"
)

// Topology maps each partition to its primary. It only determines which calls are batched
// together: the client routes each command, so a stale topology affects speed, not correctness.
type Topology struct {
	IsCluster   bool
	Nodes       []*Node
	ByPartition [bollard.PartitionCount]*Node
	// HasShardedPubSub is set if PUBLISH and SUBSCRIBE are aliases of their sharded forms.
	HasShardedPubSub bool
	loadedAt         time.Time
}

const (
	// topologyTTL is how long a Cluster's topology is cached while no command fails.
	topologyTTL = 10 * time.Second
	// minDiscoveryInterval is the minimum time between two discoveries while a node fails.
	minDiscoveryInterval = 200 * time.Millisecond
)

// Shard implements [bollard.Store].
func (s *Dispatcher) Shard(key bollard.Key) string {
	if t := s.topology.Load(); t != nil && t.IsCluster {
		return t.ByPartition[key.Partition()].Addr
	}
	return ""
}

// IsSharded reports whether the keys of one command are known to need a common slot.
func (s *Dispatcher) IsSharded() bool {
	t := s.topology.Load()
	return t != nil && t.Nodes[0].isSharded.Load()
}

// GetTopology returns the topology. The first call blocks until it is loaded, which also verifies
// that the server is reachable and in the configured mode.
func (s *Dispatcher) GetTopology(ctx context.Context) (*Topology, error) {
	if s.lifetimeCtx.Err() != nil {
		return nil, bollard.ErrClosed
	}
	if ctx.Err() != nil {
		return nil, errs.Unavailable(GetContextError(ctx))
	}
	if t := s.topology.Load(); t != nil {
		return t, nil
	}
	if err := s.startDiscovery(0).wait(ctx); err != nil {
		return nil, err
	}
	return s.topology.Load(), nil
}

// startDiscovery loads the topology in the background, unless an attempt is running or started
// less than minInterval ago. It returns the latest attempt.
func (s *Dispatcher) startDiscovery(minInterval time.Duration) *taskRun {
	return s.discovery.start(s, minInterval, s.loadTopology)
}

func (s *Dispatcher) loadTopology(ctx context.Context) error {
	seedNode, old := s.seedNode, s.topology.Load()
	if old != nil && !old.IsCluster {
		return nil
	}
	if err := seedNode.health.checkDialBackoff(); err != nil {
		return err
	}
	probeKeys := make([]string, bollard.PartitionCount)
	for partition := range probeKeys {
		probeKeys[partition] = s.GetProbeKey(partition)
	}
	addrs, err := s.Transport.Locate(ctx, probeKeys)
	if old == nil && (err != nil || addrs != nil) {
		seedNode.updateHealth(ctx, &transport.Command{Err: err, Unsent: true})
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "cluster support disabled"):
		return errs.Invalidf("the server is not a Cluster node; remove cluster=true, or use a standalone client")
	case HasErrorCode(err, "SELECT is not allowed"):
		return errClusterNode
	case err != nil:
		return errs.Unavailable(explainFailure(ctx, err))
	case addrs == nil:
		return s.loadSingleTopology(ctx)
	}
	t := s.buildClusterTopology(old, addrs)
	if old != nil {
		t.HasShardedPubSub = old.HasShardedPubSub
	} else if t.HasShardedPubSub, err = s.probeCluster(ctx, t.Nodes); err != nil {
		return err
	}
	s.topology.Store(t)
	return nil
}

// loadSingleTopology checks a server with one endpoint, in one round trip.
func (s *Dispatcher) loadSingleTopology(ctx context.Context) error {
	n := s.seedNode
	commands := []transport.Command{
		{Name: "INFO", Args: []string{"default"}},
		n.newProbeCommand(),
		// A CROSSSLOT reply to this marks the node as sharded.
		{Name: "EVAL", Script: "return 0", Keys: []string{s.GetProbeKey(0), s.GetProbeKey(1)}},
	}
	n.SendCommands(ctx, 0, commands)
	info, err := ParseInfo(commands[0].Reply, commands[0].Err)
	if err != nil {
		return err
	}
	if info["cluster_enabled"] == "1" {
		return errClusterNode
	}
	if info["sentinel_masters"] != "" {
		return errs.Invalidf("the server is a sentinel; add sentinel=NAME to the URL, or use a Sentinel client")
	}
	t := &Topology{Nodes: []*Node{n}}
	if t.HasShardedPubSub, err = readProbeReply(&commands[1]); err != nil {
		return err
	}
	for partition := range t.ByPartition {
		t.ByPartition[partition] = n
	}
	n.eviction.latest.Store(newEvictionCheck(info))
	s.topology.Store(t)
	return nil
}

// buildClusterTopology maps partition i to addrs[i]. It reuses the nodes of old that are still
// primaries, to keep their queues and health.
func (s *Dispatcher) buildClusterTopology(old *Topology, addrs []string) *Topology {
	known := map[string]*Node{}
	if old != nil {
		for _, n := range old.Nodes {
			known[n.Addr] = n
		}
	}
	t, listed := &Topology{IsCluster: true, loadedAt: time.Now()}, map[string]bool{}
	for partition, addr := range addrs {
		if known[addr] == nil {
			known[addr] = s.newNode(addr, true)
		}
		n := known[addr]
		if t.ByPartition[partition] = n; !listed[addr] {
			listed[addr], t.Nodes = true, append(t.Nodes, n)
			n.partition.Store(int32(partition))
		}
	}
	return t
}

// GetProbeKey returns a key in the slot of partition. Nothing is stored in it.
func (s *Dispatcher) GetProbeKey(partition int) string {
	return s.Keys.PartitionPart(bollard.KindLimit, "", partition, "probe")
}

// getHashTag returns the hash tag of partition, with its braces.
func (s *Dispatcher) getHashTag(partition int) string {
	key := s.GetProbeKey(partition)
	return key[strings.IndexByte(key, '{'):][:hashTagSize]
}

const hashTagSize = len("{..}")
