package queue

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

const defaultListLimit = 100

// ListOptions chooses a page.
type ListOptions struct {
	// Limit is the maximum number of jobs, groups or order keys on the page. The default is 100.
	Limit int
	// Cursor is the Next of the previous page. It is empty for the first page.
	Cursor string
	// MaxBytes ends a page of jobs after the one with which their payloads, metadata and results
	// exceed it. By default there is no limit.
	MaxBytes int
}

// Page is some of the jobs in one state.
type Page[T any] struct {
	Jobs []*Job[T]
	// Next is the cursor of the next page, or empty if there is none.
	Next string
}

// List returns a page of the jobs in a state. Ready and delayed jobs come by
// priority and then by the time at which they are due, except that ready jobs with a [Group] follow those
// without. Running jobs come by lease expiry, and blocked and finished jobs oldest first. Paging returns each job exactly once,
// provided that its position does not change between pages.
//
// If some payloads do not decode, it returns the whole page, with zero Data in those
// jobs, and an error that wraps a [bollard.BatchError].
func (q *Queue[T]) List(ctx context.Context, state State, o ListOptions) (Page[T], error) {
	const op = "queue.List"
	limit := cmp.Or(o.Limit, defaultListLimit)
	remainingBytes, maxBytesErr := validate.RangeOrDefault("MaxBytes", o.MaxBytes, math.MaxInt, math.MaxInt)
	r, err := q.newListRequest(state, o.Cursor)
	if err = cmp.Or(err, validateCount("Limit", limit), maxBytesErr); err != nil {
		return Page[T]{}, q.wrapError(op, "", err)
	}
	var page Page[T]
	var ids []string
	var decoded []bollard.Outcome[struct{}]
	for r.Priority > 0 && len(page.Jobs) < limit && remainingBytes >= 0 {
		r.Limit = min(limit-len(page.Jobs), bollard.MaxJobBatchSize)
		reply, err := q.store.JobList(ctx, r)
		if err != nil {
			return Page[T]{}, q.wrapError(op, "", err)
		}
		jobCount, size := countJobsWithin(reply.Jobs, remainingBytes)
		if jobCount < len(reply.Jobs) { // only a shorter request returns the cursor after those jobs
			limit = len(page.Jobs) + jobCount
			continue
		}
		remainingBytes -= size
		for i := range reply.Jobs {
			job, err := q.decodeJob(&reply.Jobs[i])
			page.Jobs, ids = append(page.Jobs, job), append(ids, job.ID)
			decoded = append(decoded, bollard.Outcome[struct{}]{Err: err})
		}
		if r.After = reply.Next; r.After == (bollard.JobCursor{}) {
			r.Priority--
		}
	}
	if r.Priority > 0 {
		page.Next = encodeCursor(r)
	}
	return page, errs.WrapBatch(op, q.key, ids, errs.FromOutcomes(decoded))
}

// countJobsWithin returns the number and size of the jobs up to the first with which they exceed maxBytes.
func countJobsWithin(jobs []bollard.Job, maxBytes int) (count, size int) {
	for ; count < len(jobs) && size <= maxBytes; count++ {
		size += len(jobs[count].Body) + len(jobs[count].Result)
	}
	return count, size
}

const cursorFormat = "%d.%d.%x.%x"

func encodeCursor(r bollard.JobListRequest) string {
	return fmt.Sprintf(cursorFormat, r.State, r.Priority, r.After.At, r.After.Sequence)
}

// newListRequest returns a request whose Priority counts the lists that remain to be read.
func (q *untypedQueue) newListRequest(state State, cursor string) (bollard.JobListRequest, error) {
	r := bollard.JobListRequest{Queue: q.key, State: bollard.JobState(state), Priority: 1}
	if state < Ready || state > Blocked {
		return r, errs.Invalidf("state is %d; it must be Ready, Delayed, Running, Blocked, Completed or Dead", state)
	}
	if state == Ready || state == Delayed {
		r.Priority = bollard.MaxJobPriority
	}
	if cursor == "" {
		return r, nil
	}
	listCount := r.Priority
	_, err := fmt.Sscanf(cursor, cursorFormat, new(int), &r.Priority, &r.After.At, &r.After.Sequence)
	if err != nil || encodeCursor(r) != cursor || r.Priority < 1 || r.Priority > listCount || r.After.At >= 1<<53 || r.After.Sequence >= 1<<48-1 {
		return r, errs.Invalidf("the cursor %.40q is not from a page of %v jobs", cursor, state)
	}
	return r, nil
}
