package dispatch

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/errs"
)

// Node is one primary.
type Node struct {
	dispatcher *Dispatcher
	Addr       string // empty unless IsCluster
	IsCluster  bool
	partition  atomic.Int32 // any one of the partitions that it serves
	// isSharded is set if the keys of a command must share a slot: on a Cluster, and on a sharded
	// server behind one endpoint.
	isSharded atomic.Bool

	scheduler scheduler
	// blockingSlots bounds the pipelines that contain WAIT. Each blocks its connection, so they
	// do not use the scheduler's slots.
	blockingSlots chan struct{}
	latency       latency
	shedCount     atomic.Int64
	health        health
	eviction      evictionState

	latencyProbe, reachabilityProbe sharedTask
}

func (s *Dispatcher) newNode(addr string, isCluster bool) *Node {
	n := &Node{dispatcher: s, Addr: addr, IsCluster: isCluster, blockingSlots: make(chan struct{}, s.poolSize)}
	n.scheduler.node = n
	n.isSharded.Store(isCluster)
	return n
}

// Send waits for a connection, runs commands as one unbatched pipeline through send, and converts
// each failure to one of Bollard's errors. ctx must carry the engine's timeout, as from
// [Dispatcher.WithTimeout]. If readOnly is set, no error is ErrOutcomeUnknown.
func (n *Node) Send(ctx context.Context, commands []transport.Command, readOnly bool, send func(context.Context, []transport.Command)) {
	if commands[len(commands)-1].Name == "WAIT" {
		select {
		case n.blockingSlots <- struct{}{}:
			defer func() { <-n.blockingSlots }()
		case <-ctx.Done(): // sendPipeline reports it
		}
	} else if err := n.scheduler.acquireSlot(ctx); err != nil {
		transport.Fail(commands, err)
		return
	} else {
		defer n.scheduler.releaseSlot()
	}
	for i := range commands {
		commands[i].ReadOnly = readOnly
	}
	n.sendPipeline(ctx, commands, send)
}

// sendPipeline is Send for a caller that holds a slot.
func (n *Node) sendPipeline(ctx context.Context, commands []transport.Command, send sendFunc) {
	s := n.dispatcher
	if !s.registerWork() {
		transport.Fail(commands, bollard.ErrClosed)
		return
	}
	defer s.activeWork.Done()
	err := n.health.checkDialBackoff()
	if ctx.Err() != nil {
		err = errs.Unavailable(GetContextError(ctx))
	}
	if err != nil {
		transport.Fail(commands, err)
		return
	}

	ctx, done := n.cancelOnFailover(ctx)
	defer done()
	sendReliably := func(ctx context.Context, commands []transport.Command) { n.sendWithResends(ctx, commands, send) }
	sendWithPreCommands(ctx, commands, sendReliably)
	resendWithSource(ctx, commands, sendReliably)
	n.updateHealth(ctx, &commands[0])
	if t := s.topology.Load(); n.IsCluster && t != nil && time.Since(t.loadedAt) > topologyTTL {
		s.startDiscovery(topologyTTL)
	}
	for i := range commands {
		if c := &commands[i]; c.Err != nil {
			c.Err = n.classifyError(ctx, c)
		}
	}
}

// SendCommands sends read-only commands, such as INFO or SCAN, to the primary of partition on one
// connection, and follows no redirect.
func (n *Node) SendCommands(ctx context.Context, partition int, commands []transport.Command) {
	n.Send(ctx, commands, true, func(ctx context.Context, commands []transport.Command) {
		n.dispatcher.Transport.DoOn(ctx, n.dispatcher.GetProbeKey(partition), commands)
	})
}

// SendCommand sends one read-only command to this node, and follows no redirect.
func (n *Node) SendCommand(ctx context.Context, c transport.Command) (transport.Reply, error) {
	commands := []transport.Command{c}
	n.SendCommands(ctx, int(n.partition.Load()), commands)
	return commands[0].Reply, commands[0].Err
}

// GetProbeKey returns an unused key that this node serves.
func (n *Node) GetProbeKey() string { return n.dispatcher.GetProbeKey(int(n.partition.Load())) }

// GetInfo returns the fields of an INFO section, or nil if the server denies INFO.
func (n *Node) GetInfo(ctx context.Context, section string) (map[string]string, error) {
	return ParseInfo(n.SendCommand(ctx, transport.Command{Name: "INFO", Args: []string{section}}))
}

// ParseInfo returns the fields of a reply to INFO, or nil if the server denies the command.
func ParseInfo(reply transport.Reply, err error) (map[string]string, error) {
	if HasErrorCode(err, "NOPERM") || HasErrorCode(err, "unknown command") {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	fields := map[string]string{}
	for line := range strings.Lines(reply.Text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, nil
}
