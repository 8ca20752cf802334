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

var jobClaim = newUnmergedOperation(script.New("queue/job_claim", script.AllowOOM), readWrite,
	func(e *wire.Encoder, r *bollard.JobClaimRequest) {
		putFlag(e, r.Group.MaxRunning > 0 || r.Group.MaxStarts > 0)
		putToken(e, r.Token)
		for _, n := range [...]int64{
			int64(r.Token.Serial), int64(r.MaxJobs), r.Lease.Microseconds(), int64(r.MaxAttempts),
			int64(r.Keep.Completed), r.Keep.CompletedBytes, int64(r.Keep.Dead),
			r.MaxRunning, r.MaxStarts, r.Per.Microseconds(), r.Group.MaxRunning, r.Group.MaxStarts, r.Group.Per.Microseconds(),
		} {
			e.PutDouble(n)
		}
		e.PutString(bollard.JobLeaseExpiredMessage)
		putFlag(e, r.WakeWhenIdle)
		putFlag(e, r.ReportDead)
	},
	func(reply transport.Reply) (claimed bollard.JobClaimReply, err error) {
		if len(reply.Items) == 0 {
			return claimed, wire.ErrBadReply
		}
		claimed.Wait = max(time.Duration(reply.Items[0].Int)*time.Microsecond, -1)
		items := reply.Items[1:]
		if notices := reply.Items[len(items)].Items; len(notices) > 0 {
			items = items[:len(items)-1]
			claimed.HasSteps = notices[0].Int == 1
			if len(notices) > 1 {
				if claimed.Dead, err = decodeJobs(notices[1:], 0); err != nil {
					return claimed, err
				}
			}
		}
		claimed.Jobs, err = decodeJobs(items, 0)
		return claimed, err
	})

// JobClaim implements [bollard.JobStore].
func (s *Store) JobClaim(ctx context.Context, r bollard.JobClaimRequest) (bollard.JobClaimReply, error) {
	// Even a claim for one job may recover a batch of expired leases, so few claims share a script.
	return jobClaim.runCall(ctx, s, r.Queue, dispatch.MaxBatchCost/4+r.MaxJobs*dispatch.MinCallCost, r)
}

type (
	jobSettleCall = queueCall[bollard.JobSettleRequest, []bool]
	jobExtendCall = queueCall[bollard.JobExtendRequest, []bool]
)

var jobSettle = newOperation(scriptSpec[bollard.JobSettleRequest, []bool]{
	script:       script.New("queue/job_settle", script.AllowOOM),
	highPriority: true,
	canMerge:     func(a, b *bollard.JobSettleRequest) bool { return a.Keep == b.Keep },
	encode:       encodeResults,
	decode:       newHeldDecoder(func(r *bollard.JobSettleRequest) int { return len(r.Results) }),
})

// newHeldDecoder returns the decoder of a reply that has one character for each lease of each call.
func newHeldDecoder[Q any](countLeases func(*Q) int) func(transport.Reply, []*queueCall[Q, []bool]) error {
	return func(reply transport.Reply, calls []*queueCall[Q, []bool]) error {
		d := wire.Decoder{Remaining: reply.Text}
		for _, c := range calls {
			c.Reply = make([]bool, countLeases(&c.Request.parameters))
			for i := range c.Reply {
				c.Reply[i] = d.ReadBytes(1) == "y"
			}
		}
		return d.Finish()
	}
}

func hasStoredResult(r bollard.JobResult) bool {
	return r.Result != "" && r.Outcome == bollard.JobSucceeded
}

// encodeResults writes a request of lua/queue/job_settle.lua.
func encodeResults(e *wire.Encoder, args *[]string, calls []*jobSettleCall) {
	const typicalIDSize = 24
	results, retention := slices.Clip(calls[0].Request.parameters.Results), calls[0].Request.parameters.Keep
	for _, c := range calls[1:] {
		results = append(results, c.Request.parameters.Results...)
	}
	*e = slices.Grow(*e, typicalIDSize*(4+len(results)))
	putFlag(e, slices.ContainsFunc(results, hasStoredResult))
	e.PutDouble(int64(retention.Completed))
	e.PutDouble(retention.CompletedBytes)
	e.PutDouble(int64(retention.Dead))
	e.PutUint16(len(results))
	ids, duplicateFlags := wire.NewKeySet(len(results)), make([]int, len(results))
	for i := range results {
		e.PutString(results[i].ID)
		if distinctCount := len(ids.Keys); ids.Add(results[i].ID) < distinctCount {
			duplicateFlags[i] = 1
		}
	}
	for len(results) > 0 {
		r, rowLength := results[0], 1
		for ; rowLength < len(results); rowLength++ {
			if r.ID = results[rowLength].ID; r != results[rowLength] || duplicateFlags[rowLength] == 1 {
				break
			}
		}
		e.PutUint16(rowLength)
		e.PutByte(duplicateFlags[0])
		putToken(e, r.Token)
		e.PutByte(int(r.Outcome))
		e.PutDouble(r.Delay.Microseconds())
		e.PutString(r.Error)
		if hasStoredResult(r) {
			*args = append(*args, r.Result)
			e.PutUint16(len(*args))
		} else {
			e.PutUint16(0)
		}
		nonces := newNonceSet(r.Nonce)
		putNonceField(e, nonces.block)
		putNonceMask(e, nonces)
		results, duplicateFlags = results[rowLength:], duplicateFlags[rowLength:]
	}
}

// JobSettle implements [bollard.JobStore].
func (s *Store) JobSettle(ctx context.Context, r bollard.JobSettleRequest) ([]bool, error) {
	r.Results = slices.Clone(r.Results) // the call may outlive its caller
	cost := len(r.Results) * dispatch.MinCallCost
	for i := range r.Results {
		cost += len(r.Results[i].Result) / 2
	}
	return jobSettle.runCall(ctx, s, r.Queue, cost, r)
}

var jobExtend = newOperation(scriptSpec[bollard.JobExtendRequest, []bool]{
	script:       script.New("queue/job_extend", script.AllowOOM),
	highPriority: true,
	canMerge:     func(_, _ *bollard.JobExtendRequest) bool { return true },
	encode: func(e *wire.Encoder, _ *[]string, calls []*jobExtendCall) {
		for _, c := range calls {
			progress := cmp.Or(c.Request.parameters.Progress, &bollard.JobProgress{Done: -1, Total: -1})
			for _, lease := range c.Request.parameters.Leases {
				e.PutString(lease.ID)
				putToken(e, lease.Token)
				e.PutDouble(c.Request.parameters.Lease.Microseconds())
				e.PutDouble(progress.Done)
				e.PutDouble(progress.Total)
			}
		}
	},
	decode: newHeldDecoder(func(r *bollard.JobExtendRequest) int { return len(r.Leases) }),
})

// JobExtend implements [bollard.JobStore].
func (s *Store) JobExtend(ctx context.Context, r bollard.JobExtendRequest) ([]bool, error) {
	r.Leases = slices.Clone(r.Leases) // the call may outlive its caller
	if r.Progress != nil {
		r.Progress = new(*r.Progress)
	}
	return jobExtend.runCall(ctx, s, r.Queue, len(r.Leases)*dispatch.MinCallCost, r)
}
