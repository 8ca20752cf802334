// Package bulk applies an operation to many jobs of a queue, for the command and the dashboard.
package bulk

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/queue"
)

// Queue is any queue, with its payloads as they are stored.
type Queue = queue.Queue[string]

// Operation changes one job.
type Operation struct {
	// Verb and Participle describe it, as in "retry" and "retried".
	Verb, Participle string
	// States has the states of the jobs that it accepts.
	States []queue.State
	// IsDestructive is true if it removes the job.
	IsDestructive bool

	method func(*Queue, context.Context, string) error
}

// The operations.
var (
	Retry  = Operation{"retry", "retried", []queue.State{queue.Dead}, false, (*Queue).Retry}
	RunNow = Operation{"run", "made ready", []queue.State{queue.Delayed}, false, (*Queue).RunNow}
	Cancel = Operation{"cancel", "cancelled", []queue.State{queue.Ready, queue.Delayed, queue.Blocked, queue.Running}, true, (*Queue).Cancel}
	Delete = Operation{"delete", "deleted", []queue.State{queue.Dead, queue.Completed}, true, (*Queue).Delete}
)

// AcceptsState reports whether the operation applies to a job in state.
func (o Operation) AcceptsState(state queue.State) bool { return slices.Contains(o.States, state) }

// ApplyToJobs applies the operation to each of ids in order, and returns the error of each call.
// It continues after an error that concerns one job. It stops after a store failure, so the result
// may be shorter than ids.
func (o Operation) ApplyToJobs(ctx context.Context, q *Queue, ids []string) (jobErrs []error) {
	for _, id := range ids {
		err := o.method(q, ctx, id)
		if jobErrs = append(jobErrs, err); errs.IsStoreFailure(err) {
			break
		}
	}
	return jobErrs
}

// IsStale reports whether an operation failed because its job was removed or changed state.
func IsStale(err error) bool {
	return errors.Is(err, bollard.ErrNotFound) || errors.Is(err, bollard.ErrConflict)
}

// maxPageBytes ends a page of jobs early if their payloads and results are large.
const maxPageBytes = 4 << 20

// ListJobs is [queue.Queue.List] with a bound on the page's size. A job whose body is corrupt is
// not an error, since an operator must be able to see and remove it.
func ListJobs(ctx context.Context, q *Queue, state queue.State, o queue.ListOptions) (queue.Page[string], error) {
	o.MaxBytes = maxPageBytes
	page, err := q.List(ctx, state, o)
	if _, isPerJob := errors.AsType[*bollard.BatchError](err); isPerJob {
		err = nil
	}
	return page, err
}

// ListJobIDs returns the IDs on one page of state, and the cursor of the next page. If cutoff is
// not zero, it omits the jobs that were enqueued, became ready, started or finished after it.
func ListJobIDs(ctx context.Context, q *Queue, state queue.State, cursor string, cutoff time.Time) (ids []string, next string, _ error) {
	page, err := ListJobs(ctx, q, state, queue.ListOptions{Cursor: cursor})
	for _, job := range page.Jobs {
		eventTimes := []time.Time{job.EnqueuedAt, job.StartedAt, job.FinishedAt}
		if state == queue.Ready { // in other states, ReadyAt may be in the future
			eventTimes = append(eventTimes, job.ReadyAt)
		}
		if cutoff.IsZero() || !slices.ContainsFunc(eventTimes, cutoff.Before) {
			ids = append(ids, job.ID)
		}
	}
	return ids, page.Next, err
}

// ListAllJobIDs returns the IDs on every page of state.
func ListAllJobIDs(ctx context.Context, q *Queue, state queue.State) (ids []string, _ error) {
	for cursor := ""; ; {
		pageIDs, next, err := ListJobIDs(ctx, q, state, cursor, time.Time{})
		if ids, cursor = append(ids, pageIDs...), next; err != nil || next == "" {
			return ids, err
		}
	}
}

// States lists every state, in the order of a job's lifecycle.
var States = []queue.State{queue.Ready, queue.Delayed, queue.Blocked, queue.Running, queue.Completed, queue.Dead}

// CountJobs returns the count that stats has for state.
func CountJobs(stats queue.Stats, state queue.State) int64 {
	return map[queue.State]int64{
		queue.Ready: stats.Ready, queue.Delayed: stats.Delayed, queue.Blocked: stats.Blocked,
		queue.Running: stats.Running, queue.Completed: stats.Completed, queue.Dead: stats.Dead,
	}[state]
}

// DescribeCounts returns a list such as "2 ready, 0 delayed".
func DescribeCounts(stats queue.Stats) string {
	counts := make([]string, len(States))
	for i, state := range States {
		counts[i] = fmt.Sprintf("%d %v", CountJobs(stats, state), state)
	}
	return strings.Join(counts, ", ")
}
