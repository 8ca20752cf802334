package queue

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

var queueGet = newUnmergedOperation(script.New("queue/queue_get", script.AllowOOM), readOnly,
	func(e *wire.Encoder, withReadyAge *bool) { putFlag(e, *withReadyAge) },
	func(reply transport.Reply) (bollard.QueueGetReply, error) {
		counts := reply.Items
		if len(counts) != 8 {
			return bollard.QueueGetReply{}, wire.ErrBadReply
		}
		return bollard.QueueGetReply{
			Paused: counts[0].Int == 1, Ready: counts[1].Int, Delayed: counts[2].Int,
			Running: counts[3].Int, Completed: counts[4].Int, Dead: counts[5].Int, Blocked: counts[6].Int,
			ReadyAge: time.Duration(counts[7].Int) * time.Microsecond,
		}, nil
	})

// QueueGet implements [bollard.QueueStore].
func (s *Store) QueueGet(ctx context.Context, r bollard.QueueGetRequest) (bollard.QueueGetReply, error) {
	return queueGet.runCall(ctx, s, r.Queue, queueLoadCost, r.WithReadyAge)
}

var queueListGroups = newUnmergedOperation(script.New("queue/queue_list_groups", script.AllowOOM), readOnly,
	func(e *wire.Encoder, r *bollard.QueueListGroupsRequest) {
		putFlag(e, r.OrderKeys)
		e.PutDouble(int64(r.Limit))
		e.PutString(cmp.Or(encodeName(r.After), nameTerminator))
	},
	func(reply transport.Reply) (page bollard.QueueListGroupsReply, err error) {
		if len(reply.Items)%4 != 1 {
			return page, wire.ErrBadReply
		}
		page.HasMore = reply.Items[0].Int == 1
		for item := range slices.Chunk(reply.Items[1:], 4) {
			page.Groups = append(page.Groups, bollard.JobGroup{
				Name: decodeName(item[0].Text), Backlog: item[1].Int - item[2].Int, Running: item[2].Int,
				OldestAge: time.Duration(item[3].Int) * time.Microsecond,
			})
		}
		return page, nil
	})

// QueueListGroups implements [bollard.QueueStore].
func (s *Store) QueueListGroups(ctx context.Context, r bollard.QueueListGroupsRequest) (bollard.QueueListGroupsReply, error) {
	return queueListGroups.runCall(ctx, s, r.Queue, dispatch.MaxBatchCost, r)
}

var queueControl = newUnmergedOperation(script.New("queue/queue_control", script.AllowOOM), readWrite,
	func(e *wire.Encoder, r *bollard.QueueControlRequest) {
		e.PutByte(int(r.Action))
		e.PutString(r.Schedule)
	},
	func(reply transport.Reply) (struct{}, error) {
		if len(reply.Items) != 1 {
			return struct{}{}, wire.ErrBadReply
		}
		return struct{}{}, nil
	})

// QueueControl implements [bollard.QueueStore].
func (s *Store) QueueControl(ctx context.Context, r bollard.QueueControlRequest) error {
	// The maximum cost keeps other calls out of the script, because Clear deletes keys that they would touch.
	_, err := queueControl.runCall(ctx, s, r.Queue, dispatch.MaxBatchCost, r)
	return err
}

// QueueList implements [bollard.QueueStore].
func (s *Store) QueueList(ctx context.Context, _ bollard.QueueListRequest) ([]string, error) {
	hashes := make([]hashScanRequest, bollard.PartitionCount)
	for partition := range hashes {
		hashes[partition] = hashScanRequest{key: getRegistryKey(&s.Keys, partition), partition: partition, pattern: "q*"}
	}
	var names []string
	_, err := s.scanHashes(ctx, hashes, func(_ int, field, _ string) { names = append(names, field[1:]) })
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
