package dispatch

import (
	"context"
	"errors"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/errs"
)

var probeScript = script.New("common/probe", script.AllowOOM)

// newProbeCommand returns the command that checks whether n supports Bollard's scripts.
func (n *Node) newProbeCommand() transport.Command {
	s, partition := n.dispatcher, int(n.partition.Load())
	channel := s.Keys.NamePrefix(bollard.KindLimit, "")
	return transport.Command{
		Name: "EVAL", Script: probeScript.Source(), Keys: []string{s.GetProbeKey(partition)},
		Args: []string{channel + s.getHashTag((partition+1)%bollard.PartitionCount), channel + s.getHashTag(partition)},
	}
}

// readProbeReply returns ErrInvalid if the server cannot run Bollard's scripts. A temporary
// rejection, such as READONLY or NOPERM, is left for the calls that it affects.
func readProbeReply(c *transport.Command) (hasShardedPubSub bool, _ error) {
	reply, isErrorReply := errors.AsType[transport.ServerError](c.Err)
	isUnknownCommand := HasErrorCode(c.Err, "unknown command")
	if isUnknownCommand && !strings.Contains(strings.ToLower(string(reply)), "eval") {
		return false, c.Err // the client's own command failed, such as SENTINEL on a plain server
	}
	if isErrorReply && (!isRejection(reply) || isUnknownCommand) {
		return false, errs.Invalidf(`the server lacks Lua scripts with "#!lua" flags, so it is not supported; `+
			"Bollard needs Redis 7.0 or later, or Valkey (the server replied: %.200s)", reply.Error())
	}
	return c.Reply.Int == 1, nil
}

// probeCluster runs the probe on all nodes and uses the first reply, since any node may be down.
func (s *Dispatcher) probeCluster(ctx context.Context, nodes []*Node) (hasShardedPubSub bool, _ error) {
	results := make(chan transport.Command, len(nodes))
	for _, n := range nodes {
		if !s.RunInBackground(func() {
			ctx, cancel := s.WithTimeout(s.lifetimeCtx)
			defer cancel()
			reply, err := n.SendCommand(ctx, n.newProbeCommand())
			results <- transport.Command{Reply: reply, Err: err}
		}) {
			return false, bollard.ErrClosed
		}
	}
	var result transport.Command
	for range nodes {
		select {
		case result = <-results:
		case <-ctx.Done():
			return false, errs.Unavailable(GetContextError(ctx))
		}
		if _, isErrorReply := errors.AsType[transport.ServerError](result.Err); result.Err == nil || isErrorReply {
			return readProbeReply(&result)
		}
	}
	return false, result.Err
}
