package lease

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

var (
	inspectScript      = script.New("lease/inspect", script.AllowOOM)
	forceReleaseScript = script.New("lease/force_release", script.AllowOOM)
	listScript         = script.New("lease/list", script.AllowOOM)

	// A full-size cost keeps each call in its own batch.
	readOperation  = &dispatch.Operation[transport.Command, transport.Reply]{Build: buildUnbatched, ReadOnly: true}
	writeOperation = &dispatch.Operation[transport.Command, transport.Reply]{Build: buildUnbatched}
)

func buildUnbatched(calls []*dispatch.Call[transport.Command, transport.Reply]) (transport.Command, func(transport.Reply) error) {
	return calls[0].Request, func(reply transport.Reply) error {
		calls[0].Reply = reply
		return nil
	}
}

// runScript runs source on the hash of key's name in partition.
func (s *Store) runScript(ctx context.Context, op *dispatch.Operation[transport.Command, transport.Reply], source *script.Script, key bollard.Key, partition int, args ...string) (transport.Reply, error) {
	c := op.NewCall()
	c.Request = source.NewCommand([]string{s.Keys.PartitionPart(key.Kind, key.Name, partition, "leases")}, args...)
	c.Partition, c.Cost = partition, dispatch.MaxBatchCost
	return op.Do(ctx, s.Dispatcher, c)
}

// LeaseInspect implements [bollard.LeaseStore].
func (s *Store) LeaseInspect(ctx context.Context, r bollard.LeaseInspectRequest) ([]bollard.LeaseEntry, error) {
	reply, err := s.runScript(ctx, readOperation, inspectScript, r.Key, r.Key.Partition(), r.Key.ID, strconv.Itoa(r.MaxWaiters))
	if err != nil {
		return nil, err
	}
	var entries []bollard.LeaseEntry
	d := wire.Decoder{Remaining: reply.Text}
	for d.Remaining != "" && !d.Truncated {
		entries = append(entries, bollard.LeaseEntry{
			Fence: d.ReadDouble(), TTL: time.Duration(d.ReadDouble()) * time.Microsecond,
			Shared: d.ReadUint16() == 1, Label: d.ReadBytes(d.ReadUint16()),
		})
	}
	return entries, d.Finish()
}

// LeaseForceRelease implements [bollard.LeaseStore].
func (s *Store) LeaseForceRelease(ctx context.Context, r bollard.LeaseForceReleaseRequest) (int, error) {
	reply, err := s.runScript(ctx, writeOperation, forceReleaseScript, r.Key, r.Key.Partition(), r.Key.ID)
	if err == nil && reply.Text != "" {
		return 0, script.NewCorruptError(reply.Text)
	}
	return int(reply.Int), err
}

// LeaseList implements [bollard.LeaseStore]. Each page has the engine's timeout.
func (s *Store) LeaseList(ctx context.Context, r bollard.LeaseListRequest) ([]string, error) {
	ids := map[string]struct{}{}
	for partition := range bollard.PartitionCount {
		var position dispatch.ScanPosition
		for isComplete := false; !isComplete; {
			reply, err := s.runScript(ctx, readOperation, listScript, r.Key, partition, position.GetCursor())
			if err != nil {
				return nil, err
			} else if len(reply.Items) == 0 {
				return nil, wire.ErrBadReply
			}
			for _, id := range reply.Items[1:] {
				ids[id.Text] = struct{}{}
			}
			isComplete = position.Advance(reply.Items[0].Text, "")
		}
	}
	return slices.Sorted(maps.Keys(ids)), nil
}
