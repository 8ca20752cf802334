package queue

import (
	"cmp"
	"context"
	"slices"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

var jobGet = newUnmergedOperation(script.New("queue/job_get", script.AllowOOM), readOnly,
	func(e *wire.Encoder, id *string) { *e = append(*e, *id...) },
	func(reply transport.Reply) ([]bollard.Job, error) {
		if len(reply.Items) == 0 {
			return nil, wire.ErrBadReply
		}
		return decodeJobs(reply.Items[1:], reply.Items[0].Int)
	})

// JobGet implements [bollard.JobStore].
func (s *Store) JobGet(ctx context.Context, r bollard.JobGetRequest) (bollard.Job, error) {
	jobs, err := jobGet.runCall(ctx, s, r.Queue, queueLoadCost+len(r.ID), r.ID)
	if i := slices.IndexFunc(jobs, func(j bollard.Job) bool { return j.ID == r.ID }); i >= 0 {
		return jobs[i], nil
	}
	return bollard.Job{}, cmp.Or(err, bollard.ErrNotFound)
}

var jobList = newUnmergedOperation(script.New("queue/job_list", script.AllowOOM), readOnly,
	func(e *wire.Encoder, r *bollard.JobListRequest) {
		e.PutByte([...]int{
			bollard.JobReady: readyCode, bollard.JobDelayed: delayedCode, bollard.JobRunning: runningCode,
			bollard.JobCompleted: completedCode, bollard.JobDead: deadCode, bollard.JobBlocked: blockedCode,
		}[r.State])
		e.PutByte(r.Priority)
		e.PutDouble(int64(r.After.At))
		e.PutDouble(int64(r.After.Sequence))
		e.PutDouble(int64(r.Limit))
	},
	func(reply transport.Reply) (page bollard.JobListReply, err error) {
		if len(reply.Items) < 3 {
			return page, wire.ErrBadReply
		}
		page.Next = bollard.JobCursor{At: uint64(reply.Items[1].Int), Sequence: uint64(reply.Items[2].Int)}
		page.Jobs, err = decodeJobs(reply.Items[3:], reply.Items[0].Int)
		return page, err
	})

// JobList implements [bollard.JobStore].
func (s *Store) JobList(ctx context.Context, r bollard.JobListRequest) (bollard.JobListReply, error) {
	return jobList.runCall(ctx, s, r.Queue, dispatch.MaxBatchCost, r)
}

var jobControl = newUnmergedOperation(script.New("queue/job_control", script.AllowOOM), readWrite,
	func(e *wire.Encoder, r *bollard.JobControlRequest) {
		e.PutByte(int(r.Action))
		e.PutString(r.ID)
		e.PutDouble(r.Retain.Microseconds())
	},
	func(reply transport.Reply) (struct{}, error) { return struct{}{}, decodeResult(reply.Text) })

// JobControl implements [bollard.JobStore].
func (s *Store) JobControl(ctx context.Context, r bollard.JobControlRequest) error {
	_, err := jobControl.runCall(ctx, s, r.Queue, queueLoadCost+len(r.ID), r)
	return err
}
