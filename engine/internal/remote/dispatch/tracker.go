package dispatch

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/notify"
)

// Tracker maintains one tracking connection to each primary while it has subscriptions. The
// zero value is ready.
type Tracker struct {
	warnOnce sync.Once

	mu          sync.Mutex // guards the fields below
	byPrefix    map[string][]*TrackingSubscription
	isRunning   bool
	connections map[*Node]*trackedNode
}

// TrackingSubscription receives the changes of the keys that start with Prefix.
type TrackingSubscription struct {
	bollard.TrackRequest
	// Prefix is a result of [bollard.Keys.NamePrefix].
	Prefix string
	// OnKeyChange receives the part of a changed key that follows Prefix.
	OnKeyChange func(suffix string)
}

// The bounds of the heartbeat interval. The tracker also follows the topology at the upper one.
const (
	minHeartbeatInterval = 10 * time.Millisecond
	maxHeartbeatInterval = time.Second
)

// Subscribe adds subscription until stop is called. It does not block.
func (t *Tracker) Subscribe(s *Dispatcher, subscription *TrackingSubscription) (stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byPrefix == nil {
		t.byPrefix, t.connections = map[string][]*TrackingSubscription{}, map[*Node]*trackedNode{}
	}
	prefix := subscription.Prefix
	t.byPrefix[prefix] = append(t.byPrefix[prefix], subscription)
	t.isRunning = t.isRunning || s.RunInBackground(func() { t.followTopology(s) })
	for _, n := range t.connections {
		notify.Signal(n.subscribed)
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		// The slice is cloned, because reportKeyChange reads it without the lock.
		t.byPrefix[prefix] = slices.DeleteFunc(slices.Clone(t.byPrefix[prefix]), func(other *TrackingSubscription) bool { return other == subscription })
		if len(t.byPrefix[prefix]) == 0 {
			delete(t.byPrefix, prefix)
		}
	}
}

// followTopology runs until the store closes or no subscription remains.
func (t *Tracker) followTopology(s *Dispatcher) {
	for {
		var nodes []*Node
		topology, err := s.GetTopology(s.lifetimeCtx)
		// Behind a proxy that shards, a reply from one shard proves nothing about the others.
		if err == nil && (topology.IsCluster || !s.IsSharded()) {
			nodes = topology.Nodes
			s.startDiscovery(topologyTTL)
		}
		if !t.updateConnections(s, nodes) {
			return
		}
		if notify.Sleep(s.lifetimeCtx, maxHeartbeatInterval, nil) != nil {
			t.resetListeners(bollard.AllPartitions)
			return
		}
	}
}

// updateConnections tracks exactly nodes. If there is no subscription, it tracks none and reports
// false.
func (t *Tracker) updateConnections(s *Dispatcher, nodes []*Node) (isRunning bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isRunning = len(t.byPrefix) > 0; !t.isRunning {
		nodes = nil
	}
	for node, n := range t.connections {
		if !slices.Contains(nodes, node) {
			n.cancel()
			delete(t.connections, node)
		}
	}
	for _, node := range nodes {
		if t.connections[node] == nil {
			ctx, cancel := context.WithCancel(s.lifetimeCtx)
			n := &trackedNode{node: node, tracker: t, cancel: cancel, subscribed: make(chan struct{}, 1)}
			t.connections[node] = n
			s.RunInBackground(func() { n.maintainConnection(ctx) })
		}
	}
	return t.isRunning
}

func (t *Tracker) listSubscriptions() []*TrackingSubscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(t.byPrefix))...)
}

func (t *Tracker) resetListeners(partitions bollard.PartitionSet) {
	if partitions == 0 {
		return
	}
	for _, subscription := range t.listSubscriptions() {
		subscription.Listener.Reset(partitions)
	}
}

// reportKeyChange finds the prefix of key, which ends at the first brace.
func (t *Tracker) reportKeyChange(key string) {
	prefix, _, _ := strings.Cut(key, "{")
	t.mu.Lock()
	subscriptions := t.byPrefix[prefix]
	t.mu.Unlock()
	for _, subscription := range subscriptions {
		subscription.OnKeyChange(key[len(prefix):])
	}
}
