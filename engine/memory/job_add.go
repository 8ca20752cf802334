package memory

import (
	"context"
	"errors"
	"strings"

	"github.com/bollard-go/bollard"
)

// JobAdd implements [bollard.JobStore].
func (s *Store) JobAdd(ctx context.Context, r bollard.JobAddRequest) error {
	_, err := s.addJobWithEviction(ctx, &bollard.JobDebounceRequest{JobAddRequest: r})
	return err
}

// JobDebounce implements [bollard.JobStore].
func (s *Store) JobDebounce(ctx context.Context, r bollard.JobDebounceRequest) (string, error) {
	return s.addJobWithEviction(ctx, &r)
}

// JobAddMany implements [bollard.JobStore].
func (s *Store) JobAddMany(ctx context.Context, r bollard.JobAddManyRequest) ([]bollard.Outcome[struct{}], error) {
	if err := s.checkAvailable(ctx); err != nil {
		return nil, err
	}
	outcomes := make([]bollard.Outcome[struct{}], len(r.Jobs))
	for i := range r.Jobs {
		// As on a server, no job is stored after one that found the store full.
		if i > 0 && errors.Is(outcomes[i-1].Err, bollard.ErrUnavailable) {
			outcomes[i] = outcomes[i-1]
		} else {
			outcomes[i].Err = s.JobAdd(ctx, bollard.JobAddRequest{Queue: r.Queue, Job: r.Jobs[i]})
		}
	}
	return outcomes, nil
}

// addJobWithEviction returns the ID of the job that has r's body. An empty r.Key means no debouncing.
func (s *Store) addJobWithEviction(ctx context.Context, r *bollard.JobDebounceRequest) (string, error) {
	// The caller's strings may be substrings of a much larger allocation.
	if r.Job.ID, r.Job.Body = strings.Clone(r.Job.ID), strings.Clone(r.Job.Body); r.Job.ID == "" {
		r.Job.ID = r.Job.Nonce.JobID()
	}
	for {
		id, err := withQueue(ctx, s, r.Queue, func(q *jobQueue) (string, error) { return s.addJob(q, r) })
		// A job that could never fit must not evict the cache first.
		if !errors.Is(err, errFull) || getMaxJobBytes(r) > s.budget.maxBytes || !s.freeMemory() {
			return id, err
		}
	}
}

// getMaxJobBytes returns the maximum number of bytes that a job and its deduplication entries add to a queue.
func getMaxJobBytes(r *bollard.JobDebounceRequest) int64 {
	n := &r.Job
	return jobSize + extensionSize + 2*dedupEntrySize + int64(2*len(n.ID)+len(n.Body)+len(n.Group)+len(n.OrderKey)+len(r.Key)+1)
}

func (s *Store) addJob(q *jobQueue, r *bollard.JobDebounceRequest) (id string, _ error) {
	n, chainKey := &r.Job, getChainKey(r)
	var debounced *queuedJob // the last job with r.Key
	if q != nil && r.Key != "" {
		debounced = q.getLastInChain(chainKey)
	}
	if q != nil && q.hasNonce(n.Nonce) {
		if debounced != nil {
			return debounced.id, nil
		}
		return n.ID, nil
	}
	maxBytes := getMaxJobBytes(r)
	if q == nil {
		maxBytes += queueSize
	}
	if !s.budget.reserve(maxBytes) {
		return "", errFull
	}
	defer s.budget.release(maxBytes)
	if q == nil {
		q = newJobQueue(s, r.Queue.Name)
		s.queues.queues[q.name] = q
	}
	q.deleteExpiredEntries()

	if r.Advance.Schedule != "" {
		key := queueSchedule{q.name, r.Advance.Schedule}
		if lastRunAt, exists := s.queues.schedules[key]; !exists || lastRunAt != r.Advance.From.UnixMicro() {
			return "", bollard.ErrConflict
		}
		s.queues.schedules[key] = r.Advance.To.UnixMicro()
	}
	switch {
	case debounced != nil && debounced.startedAt == 0:
		id = debounced.id
		q.mergeIntoPendingJob(debounced, r)
	case q.freeJobID(n.ID):
		id = n.ID
		q.scheduleNewJob(q.createJob(n, chainKey))
	default:
		return "", bollard.ErrConflict
	}
	if n.UniqueFor > 0 {
		q.setDedupEntry(dedupKey{id: id}, q.now+n.UniqueFor.Microseconds())
	}
	q.recordNonce(n.Nonce)
	return id, nil
}

// freeJobID removes or renames the finished job that has id. It returns false if id is in use.
func (q *jobQueue) freeJobID(id string) bool {
	old := q.jobs[id]
	if old != nil && !old.isFinished() || q.getDedupEntry(dedupKey{id: id}) != nil {
		return false
	}
	if old != nil && old.state == bollard.JobDead {
		q.renameDeadJob(old)
	} else if old != nil {
		q.deleteJob(old)
	}
	return true
}

// createJob stores a job that has no state yet. The caller gives it one.
func (q *jobQueue) createJob(n *bollard.NewJob, chainKey string) *queuedJob {
	j := &queuedJob{
		id: n.ID, body: n.Body, priority: n.Priority, maxAttempts: n.MaxAttempts, enqueuedAt: q.now,
		readyAt: max(q.now+n.Delay.Microseconds(), n.At.UnixMicro()),
	}
	if n.Group != "" || chainKey != "" || n.Retain > 0 {
		j.extension = &jobExtension{groupName: strings.Clone(n.Group), chainKey: chainKey, retain: n.Retain.Microseconds()}
	}
	q.jobs[j.id] = j
	q.addUsage(j.getSize())
	return j
}

func (q *jobQueue) scheduleNewJob(j *queuedJob) {
	switch {
	case !q.appendToChain(j):
		q.blockJob(j)
		return
	case j.readyAt > q.now || j.hasGroup():
		q.delayJob(j, j.readyAt)
	default:
		q.promoteDueJobs() // a new job must not overtake jobs that are already due
		q.transitionJob(j, bollard.JobReady, 0)
	}
	q.notifyClaimers(1, 0)
}

func (q *jobQueue) mergeIntoPendingJob(j *queuedJob, r *bollard.JobDebounceRequest) {
	q.addUsage(int64(len(r.Job.Body) - len(j.body)))
	j.body, j.extension.retain = r.Job.Body, max(j.extension.retain, r.Job.Retain.Microseconds())
	readyAt := max(min(q.now+r.Job.Delay.Microseconds(), j.enqueuedAt+r.MaxDelay.Microseconds()), q.now)
	if j.state == bollard.JobBlocked {
		j.readyAt = readyAt
	} else if j.state == bollard.JobDelayed && j.timestamp > q.now {
		if readyAt < j.readyAt {
			q.notifyClaimers(1, 0)
		}
		q.delayJob(j, readyAt)
	}
}
