package memory

import (
	"cmp"
	"context"
	"slices"

	"github.com/bollard-go/bollard"
)

// JobGet implements [bollard.JobStore].
func (s *Store) JobGet(ctx context.Context, r bollard.JobGetRequest) (bollard.Job, error) {
	return withQueue(ctx, s, r.Queue, func(q *jobQueue) (bollard.Job, error) {
		if q == nil || q.jobs[r.ID] == nil {
			return bollard.Job{}, bollard.ErrNotFound
		}
		q.promoteDueJobs()
		return q.jobs[r.ID].exportJob(), nil
	})
}

// JobList implements [bollard.JobStore].
func (s *Store) JobList(ctx context.Context, r bollard.JobListRequest) (bollard.JobListReply, error) {
	return withQueue(ctx, s, r.Queue, func(q *jobQueue) (page bollard.JobListReply, _ error) {
		if q == nil {
			return page, nil
		}
		q.promoteDueJobs()
		primary, secondary := q.getIndexes(r.State, r.Priority)
		jobs := appendJobsAfter(nil, primary, r.After, r.Limit+1)
		if secondary != nil {
			jobs = appendJobsAfter(jobs, secondary, r.After, r.Limit+1)
			slices.SortFunc(jobs, func(a, b *queuedJob) int {
				return cmp.Or(cmp.Compare(a.timestamp, b.timestamp), cmp.Compare(a.sequence, b.sequence))
			})
		}
		if len(jobs) > r.Limit {
			jobs = jobs[:r.Limit]
			page.Next = bollard.JobCursor{At: uint64(jobs[r.Limit-1].timestamp), Sequence: uint64(jobs[r.Limit-1].sequence)}
		}
		for _, j := range jobs {
			page.Jobs = append(page.Jobs, j.exportJob())
		}
		return page, nil
	})
}

// appendJobsAfter appends up to count of the jobs that follow cursor in index.
func appendJobsAfter(jobs []*queuedJob, index jobIndex, cursor bollard.JobCursor, count int) []*queuedJob {
	maxLength := len(jobs) + count
	index.Ascend(&queuedJob{timestamp: int64(cursor.At), sequence: int64(cursor.Sequence) + 1}, func(j *queuedJob) bool {
		jobs = append(jobs, j)
		return len(jobs) < maxLength
	})
	return jobs
}

// JobControl implements [bollard.JobStore].
func (s *Store) JobControl(ctx context.Context, r bollard.JobControlRequest) error {
	_, err := withQueue(ctx, s, r.Queue, func(q *jobQueue) (none struct{}, _ error) {
		if q == nil || q.jobs[r.ID] == nil {
			return none, bollard.ErrNotFound
		}
		return none, q.controlJob(q.jobs[r.ID], &r)
	})
	return err
}

func (q *jobQueue) controlJob(j *queuedJob, r *bollard.JobControlRequest) error {
	switch {
	case r.Action == bollard.JobRetry && j.state == bollard.JobDead && j.isHeldStep():
		q.blockJob(j)
	case r.Action == bollard.JobRetry && j.state == bollard.JobDead:
		q.retryJob(j)
	case r.Action == bollard.JobCancel && !j.isFinished(), r.Action == bollard.JobDelete && j.isFinished():
		if j.state == bollard.JobRunning {
			q.store.publishQueueEvent(q.name, bollard.QueueRevoked)
			q.notifyClaimers(0, 1)
		}
		q.recordStepRemoval(j)
		q.deleteJob(j)
		q.deleteDedupEntry(dedupKey{id: j.id})
	case r.Action == bollard.JobRunNow && j.isClaimable():
		if j.state == bollard.JobDelayed && j.timestamp > q.now {
			q.delayJob(j, q.now)
			q.notifyClaimers(1, 0)
		}
	case r.Action == bollard.JobWatch && !j.isFinished():
		x := q.ensureExtension(j)
		x.isWatched, x.retain = true, max(x.retain, r.Retain.Microseconds())
	default:
		return bollard.ErrConflict
	}
	return nil
}

func (q *jobQueue) retryJob(j *queuedJob) {
	j.attempt, j.readyAt = 0, q.now
	if q.appendToChain(j) {
		q.unblockJob(j)
	} else {
		q.blockJob(j)
	}
}
