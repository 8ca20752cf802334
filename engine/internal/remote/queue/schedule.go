package queue

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

var queueSchedule = newUnmergedOperation(script.New("queue/queue_schedule", script.AllowOOM), readWrite,
	func(e *wire.Encoder, r *bollard.QueueScheduleRequest) {
		e.PutString(r.Schedule)
		*e = append(*e, r.Expression...)
	},
	func(reply transport.Reply) (bollard.QueueScheduleReply, error) {
		if len(reply.Items) != 2 {
			return bollard.QueueScheduleReply{}, wire.ErrBadReply
		}
		return bollard.QueueScheduleReply{Now: time.UnixMicro(reply.Items[0].Int), LastRunAt: time.UnixMicro(reply.Items[1].Int)}, nil
	})

// QueueSchedule implements [bollard.QueueStore].
func (s *Store) QueueSchedule(ctx context.Context, r bollard.QueueScheduleRequest) (bollard.QueueScheduleReply, error) {
	return queueSchedule.runCall(ctx, s, r.Queue, queueLoadCost+len(r.Expression), r)
}

// QueueListSchedules implements [bollard.QueueStore]. It reads the fields that lua/queue/registry.lua names.
func (s *Store) QueueListSchedules(ctx context.Context, r bollard.QueueListSchedulesRequest) ([]bollard.QueueScheduleInfo, error) {
	partition := r.Queue.Partition()
	key, queuePrefix := getRegistryKey(&s.Keys, partition), string(binary.BigEndian.AppendUint16(nil, uint16(len(r.Queue.Name))))+r.Queue.Name
	lastRuns, expressions := map[string]string{}, map[string]string{}
	_, err := s.scanHashes(ctx, []hashScanRequest{{key: key, partition: partition, pattern: "[es]*"}}, func(_ int, field, value string) {
		if name, ok := strings.CutPrefix(field, "s"+queuePrefix); ok {
			lastRuns[name] = value
		} else if name, ok := strings.CutPrefix(field, "e"+queuePrefix); ok {
			expressions[name] = value
		}
	})
	if err != nil {
		return nil, err
	}
	var schedules []bollard.QueueScheduleInfo
	for _, name := range slices.Sorted(maps.Keys(lastRuns)) {
		if len(lastRuns[name]) != 8 {
			return nil, fmt.Errorf("%w: key %q has a malformed last run time for schedule %q", bollard.ErrCorrupt, key, name)
		}
		lastRunAt := math.Float64frombits(binary.LittleEndian.Uint64([]byte(lastRuns[name])))
		schedules = append(schedules, bollard.QueueScheduleInfo{Name: name, Expression: expressions[name], LastRunAt: time.UnixMicro(int64(lastRunAt))})
	}
	return schedules, nil
}
