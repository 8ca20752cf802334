package queue

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
	"github.com/bollard-go/bollard/internal/errs"
)

// workerFormat is the format version, which is the first byte of each report.
const workerFormat = "\x01"

type workerEntry struct{ key, worker, ttl, data string }

// The script runs on a full server, because reports are small, they expire, and an operator needs
// them most at that time.
var workerPutScript = script.New("queue/worker_put", script.AllowOOM)

var workerPut = &dispatch.Operation[workerEntry, int64]{
	HighPriority: true,
	Build: func(calls []*dispatch.Call[workerEntry, int64]) (transport.Command, func(transport.Reply) error) {
		var keys, args []string
		for _, c := range calls {
			keys, args = append(keys, c.Request.key), append(args, c.Request.worker, c.Request.ttl, c.Request.data)
		}
		return workerPutScript.NewCommand(keys, args...), func(reply transport.Reply) error {
			if len(reply.Items) != len(calls) {
				return wire.ErrBadReply
			}
			for i, c := range calls {
				if c.Reply = reply.Items[i].Int; reply.Items[i].Text != "" {
					c.Err = script.NewCorruptError(reply.Items[i].Text)
				}
			}
			return nil
		}
	},
}

// WorkerPut implements [bollard.WorkerStore].
func (s *Store) WorkerPut(ctx context.Context, r bollard.WorkerPutRequest) (bollard.WorkerPutReply, error) {
	calls := make([]dispatch.Call[workerEntry, int64], len(r.Entries))
	for i, e := range r.Entries {
		calls[i].Request = workerEntry{s.Keys.Key(e.Key), r.Worker, strconv.FormatInt(e.TTL.Microseconds(), 10), e.Data}
		calls[i].Partition = e.Key.Partition()
	}
	outcomes, err := workerPut.DoMany(ctx, s.Dispatcher, calls)
	if err != nil {
		return bollard.WorkerPutReply{}, err
	}
	if err := errs.FromOutcomes(outcomes); err != nil {
		return bollard.WorkerPutReply{}, err
	}
	return bollard.WorkerPutReply{Now: time.UnixMicro(outcomes[0].Value)}, nil
}

// WorkerList implements [bollard.WorkerStore].
func (s *Store) WorkerList(ctx context.Context, r bollard.WorkerListRequest) (bollard.WorkerListReply, error) {
	hashes, stored := make([]hashScanRequest, len(r.Keys)), make([]map[string]string, len(r.Keys))
	for i, key := range r.Keys {
		hashes[i], stored[i] = hashScanRequest{key: s.Keys.Key(key), partition: key.Partition(), pattern: "*"}, map[string]string{}
	}
	now, err := s.scanHashes(ctx, hashes, func(i int, worker, report string) { stored[i][worker] = report })
	if err != nil {
		return bollard.WorkerListReply{}, err
	}
	reply := bollard.WorkerListReply{Reports: make([]map[string]bollard.WorkerReport, len(r.Keys)), Now: now}
	for i := range stored {
		reply.Reports[i] = map[string]bollard.WorkerReport{}
		for worker, report := range stored[i] {
			d := wire.Decoder{Remaining: report}
			format, writtenAt, expiresAt := d.ReadBytes(1), d.ReadDouble(), d.ReadDouble()
			if format != workerFormat || d.Truncated {
				return bollard.WorkerListReply{}, fmt.Errorf("%w: key %q has a malformed report", bollard.ErrCorrupt, s.Keys.Key(r.Keys[i]))
			}
			if expiresAt > now.UnixMicro() {
				reply.Reports[i][worker] = bollard.WorkerReport{Data: d.Remaining, Written: time.UnixMicro(writtenAt)}
			}
		}
	}
	return reply, nil
}
