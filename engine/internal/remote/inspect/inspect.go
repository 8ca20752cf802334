package inspect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/errs"
)

// inspectScript is declared as a script that may write, so that a replica rejects it like the other
// scripts.
var inspectScript = script.New("inspect/inspect", script.AllowOOM)

// listRequiredCommands returns the commands that the engine needs. The scripts' commands are
// extracted from their source, so the list stays current.
var listRequiredCommands = sync.OnceValue(func() []string {
	commands := append(script.ListCommands(), "EXISTS", "PING", "RPUSHX", "SCAN", "SUBSCRIBE", "WAIT")
	slices.Sort(commands)
	return slices.Compact(commands)
})

// Inspect implements [bollard.InspectStore]. Each round trip has the engine's timeout.
func (s *Store) Inspect(ctx context.Context, _ bollard.InspectRequest) (bollard.InspectReply, error) {
	topologyCtx, cancel := s.WithTimeout(ctx)
	defer cancel()
	t, err := s.GetTopology(topologyCtx)
	if err != nil {
		return bollard.InspectReply{}, err
	}
	reply := bollard.InspectReply{Topology: bollard.TopologySingle, Prefix: s.Keys.Root(), AllowEviction: s.AllowEviction}
	reply.IsSharded, reply.HasShardedPubSub = s.IsSharded(), t.HasShardedPubSub
	for _, pool := range s.GetPoolStats() {
		reply.PoolSize = pool.Size
	}
	if t.IsCluster {
		reply.Topology = bollard.TopologyCluster
	}
	reply.Primaries = dispatch.MapConcurrently(t.Nodes, func(n *dispatch.Node) bollard.Primary {
		p, err := s.inspectNode(ctx, n)
		if err != nil {
			p = bollard.Primary{Err: err}
		}
		p.Addr = n.Addr
		for _, owner := range t.ByPartition {
			if owner == n {
				p.PartitionCount++
			}
		}
		return p
	})
	if !slices.ContainsFunc(reply.Primaries, func(p bollard.Primary) bool { return p.Err == nil }) {
		return bollard.InspectReply{}, reply.Primaries[0].Err
	}
	reply.SubscribeErr = s.checkSubscribe(ctx)
	return reply, nil
}

func (s *Store) inspectNode(ctx context.Context, n *dispatch.Node) (p bollard.Primary, err error) {
	for _, step := range []func(context.Context, *dispatch.Node, *bollard.Primary) error{
		s.measureLatency, s.checkPermissions, s.readInfo, s.readConfig,
	} {
		if err := step(ctx, n, &p); err != nil {
			return p, err
		}
	}
	return p, nil
}

func (s *Store) sendWithTimeout(ctx context.Context, n *dispatch.Node, c transport.Command) (transport.Reply, error) {
	ctx, cancel := s.WithTimeout(ctx)
	defer cancel()
	return n.SendCommand(ctx, c)
}

// isServerError reports whether err is an error reply, as opposed to a connection failure.
func isServerError(err error) bool {
	_, ok := errors.AsType[transport.ServerError](err)
	return ok
}

func (s *Store) measureLatency(ctx context.Context, n *dispatch.Node, p *bollard.Primary) error {
	var latencies [5]time.Duration // the first may include a dial
	for i := range latencies {
		start := time.Now()
		if _, err := s.sendWithTimeout(ctx, n, transport.Command{Name: "PING"}); err != nil && !dispatch.HasErrorCode(err, "NOPERM") {
			return err
		}
		latencies[i] = time.Since(start)
	}
	slices.Sort(latencies[:])
	p.Latency = latencies[len(latencies)/2]
	return nil
}

// checkPermissions runs inspectScript with EVAL and then with EVALSHA, because the engine needs
// both.
func (s *Store) checkPermissions(ctx context.Context, n *dispatch.Node, p *bollard.Primary) error {
	const trackingCommand = "CLIENT TRACKING"
	byDigest := inspectScript.NewCommand([]string{n.GetProbeKey()}, append([]string{s.getProbeChannel(), trackingCommand}, listRequiredCommands()...)...)
	reply, err := s.sendWithTimeout(ctx, n, transport.Command{Name: "EVAL", Script: inspectScript.Source(), Keys: byDigest.Keys, Args: byDigest.Args})
	if err == nil {
		reply, err = s.sendWithTimeout(ctx, n, byDigest)
	}
	if isServerError(err) || errors.Is(err, bollard.ErrInvalid) {
		p.ScriptErr = err
		return nil
	}
	p.AllowsTracking = true
	for _, command := range reply.Items {
		if command.Text == trackingCommand {
			p.AllowsTracking = false
		} else {
			p.Denied = append(p.Denied, command.Text)
		}
	}
	return err
}

func (s *Store) readInfo(ctx context.Context, n *dispatch.Node, p *bollard.Primary) error {
	ctx, cancel := s.WithTimeout(ctx)
	defer cancel()
	fields, err := n.GetInfo(ctx, "default")
	if fields == nil {
		return err
	}
	getInteger := func(name string) int64 {
		v, _ := strconv.ParseInt(fields[name], 10, 64) // zero if the field is absent
		return v
	}
	p.ClientCount, p.MaxClients = int(getInteger("connected_clients")), int(getInteger("maxclients"))
	product := cmp.Or(fields["server_name"], "redis")
	p.Info = &bollard.ServerInfo{
		Product: product, Version: cmp.Or(fields[product+"_version"], fields["redis_version"]),
		Replica: fields["role"] == "slave", Replicas: int(getInteger("connected_slaves")),
		UsedBytes: getInteger("used_memory"), MaxBytes: getInteger("maxmemory"),
		EvictionPolicy: fields["maxmemory_policy"], Evicted: getInteger("evicted_keys"),
		AppendOnly: fields["aof_enabled"] == "1",
		SaveFailed: fields["rdb_last_bgsave_status"] == "err" || fields["aof_last_write_status"] == "err",
	}
	return nil
}

func (s *Store) readConfig(ctx context.Context, n *dispatch.Node, p *bollard.Primary) error {
	var c bollard.ServerConfig
	for name, value := range map[string]*string{"save": &c.Save, "appendfsync": &c.AppendFsync} {
		reply, err := s.sendWithTimeout(ctx, n, transport.Command{Name: "CONFIG", Args: []string{"GET", name}})
		if err != nil && !isServerError(err) {
			return err
		} else if len(reply.Items) != 2 {
			return nil
		}
		*value = reply.Items[1].Text
	}
	p.Config = &c
	return nil
}

// getProbeChannel returns a channel under the prefix on which nothing is published.
func (s *Store) getProbeChannel() string { return s.Keys.NamePrefix(bollard.KindQueue, "") }

// checkSubscribe makes a real subscription, because a proxy can reject what the ACL allows.
func (s *Store) checkSubscribe(ctx context.Context) error {
	ctx, cancel := s.WithTimeout(ctx)
	defer cancel()
	defer s.CancelOnClose(cancel)()
	result := make(chan error, 1)
	sendResult := func(err error) {
		select {
		case result <- err:
		default:
		}
	}
	if !s.RunInBackground(func() {
		err := s.Transport.Listen(ctx, []string{s.getProbeChannel()}, transport.Subscriber{
			Confirmed: func(string) { sendResult(nil) }, Received: func(string, string) {}, Alive: func() {},
		})
		sendResult(errs.Unavailable(err))
	}) {
		return bollard.ErrClosed
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return errs.Unavailable(dispatch.GetContextError(ctx))
	}
}
