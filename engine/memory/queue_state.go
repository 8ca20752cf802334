package memory

import (
	"container/list"
	"strings"
	"time"
	"unsafe"

	"github.com/tidwall/btree"

	"github.com/bollard-go/bollard"
)

// jobQueue is one queue. Each job is in jobs, and in exactly one jobIndex.
type jobQueue struct {
	store *Store
	name  string
	now   int64 // the time of the operation in progress
	size  int64 // bytes charged to the budget

	jobs                              map[string]*queuedJob
	ready, delayed                    [bollard.MaxJobPriority]jobIndex
	running, completed, dead, blocked jobIndex
	chains                            btree.Map[string, *list.List] // of *queuedJob, by jobExtension.chainKey
	minSequence, maxSequence          int64                         // the range of the sequences assigned so far
	window                            byteWindow
	steps                             *queueSteps // nil until a workflow step is staged
	dedupState
	groupState
	retainState

	// atMaxRunning is set from a claim that hit MaxRunning until one that runs out of jobs. While
	// it is set, a free slot wakes a claimer, and otherwise a new job does.
	atMaxRunning bool
}

// jobIndex orders jobs by timestamp, and then by sequence.
type jobIndex = *btree.BTreeG[*queuedJob]

type queuedJob struct {
	id, body, lastError            string
	state                          bollard.JobState
	priority, attempt, maxAttempts int
	token                          bollard.Nonce
	enqueuedAt, readyAt, startedAt int64

	extension *jobExtension // nil until the job needs one

	index jobIndex
	// timestamp is when the job is due, its lease expires, or it finished or became blocked. A ready
	// job without a group has zero, so it sorts before those with one, which keep their due time.
	timestamp, sequence int64
}

// jobExtension has the fields that most jobs do not use.
type jobExtension struct {
	groupName             string
	group                 *jobGroup     // nil unless the job has a group and is unfinished
	chainKey              string        // an order key or a debounce key, after its prefix
	chainElement          *list.Element // nil unless the job has a chainKey and is unfinished
	retain, retainedUntil int64         // retainedUntil is zero unless the job is in retainState
	step                  *stepState    // nil unless the job is a workflow step
	isWatched             bool
	result                string
	progress              bollard.JobProgress
}

const (
	// queueSize estimates the bytes of an empty queue, and jobSize those of a job without its strings.
	queueSize = 2 << 10
	jobSize   = int64(unsafe.Sizeof(queuedJob{})) + 64
	// extensionSize estimates the bytes of a jobExtension and of the job's entries in its group and chain.
	extensionSize = int64(unsafe.Sizeof(jobExtension{})) + 256
	// initialSequence is the first sequence. Jobs that are requeued at the front get lower ones.
	initialSequence = 1 << 40
)

func isJobBefore(a, b *queuedJob) bool {
	return a.timestamp < b.timestamp || a.timestamp == b.timestamp && a.sequence < b.sequence
}

func newIndex() jobIndex { return newTree(isJobBefore) }

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

func newJobQueue(s *Store, name string) *jobQueue {
	q := &jobQueue{
		store: s, name: name, now: s.clock.now(), jobs: map[string]*queuedJob{}, minSequence: initialSequence, maxSequence: initialSequence,
		running: newIndex(), completed: newIndex(), dead: newIndex(), blocked: newIndex(),
		dedupState: newDedupState(), groupState: newGroupState(), retainState: newRetainState(),
	}
	for i := range bollard.MaxJobPriority {
		q.ready[i], q.delayed[i] = newIndex(), newIndex()
	}
	q.addUsage(queueSize)
	return q
}

func (q *jobQueue) addUsage(n int64) {
	q.size += n
	q.store.budget.addUsage(n)
}

// getIndexes returns the index of a state's jobs, and a second one or nil. That has the
// delayed jobs with a group, or the finished jobs within their Retain period.
func (q *jobQueue) getIndexes(state bollard.JobState, priority int) (primary, secondary jobIndex) {
	switch state {
	case bollard.JobReady:
		return q.ready[priority-1], nil
	case bollard.JobDelayed:
		return q.delayed[priority-1], q.groupedDelayed[priority-1]
	case bollard.JobRunning:
		return q.running, nil
	case bollard.JobBlocked:
		return q.blocked, nil
	case bollard.JobCompleted:
		return q.completed, q.retainedCompleted
	}
	return q.dead, q.retainedDead
}

// ensureExtension returns a job's extension, which it creates if necessary.
func (q *jobQueue) ensureExtension(j *queuedJob) *jobExtension {
	if j.extension == nil {
		j.extension = &jobExtension{}
		q.addUsage(extensionSize)
	}
	return j.extension
}

// getSize returns the bytes that a job is charged.
func (j *queuedJob) getSize() int64 {
	size := jobSize + int64(len(j.id)+len(j.body)+len(j.lastError))
	if x := j.extension; x != nil {
		size += extensionSize + int64(len(x.groupName)+len(x.chainKey)+len(x.result))
	}
	return size
}

func (q *jobQueue) setError(j *queuedJob, text string) {
	q.addUsage(int64(len(text) - len(j.lastError)))
	j.lastError = text
}

// renameDeadJob frees a dead job's ID by moving the job to a derived one.
func (q *jobQueue) renameDeadJob(j *queuedJob) {
	id := j.id
	for suffix := j.timestamp; q.jobs[j.id] != nil; suffix++ {
		j.id = bollard.DeriveDeadJobID(id, suffix)
	}
	delete(q.jobs, id)
	q.jobs[j.id] = j
	q.addUsage(int64(len(j.id) - len(id)))
}

func (j *queuedJob) isFinished() bool {
	return j.state == bollard.JobCompleted || j.state == bollard.JobDead
}

// isClaimable reports whether a claim may lease the job, now or once it is due.
func (j *queuedJob) isClaimable() bool {
	return j.state == bollard.JobReady || j.state == bollard.JobDelayed
}

func (j *queuedJob) exportJob() bollard.Job {
	job := bollard.Job{
		ID: j.id, Body: j.body, State: j.state, Priority: j.priority, Attempt: j.attempt, MaxAttempts: j.maxAttempts,
		LastError: j.lastError, EnqueuedAt: time.UnixMicro(j.enqueuedAt), ReadyAt: time.UnixMicro(j.readyAt),
	}
	if j.startedAt != 0 {
		job.StartedAt = time.UnixMicro(j.startedAt)
	}
	if j.state == bollard.JobRunning {
		job.LeaseExpiresAt = time.UnixMicro(j.timestamp)
	} else if j.isFinished() {
		job.FinishedAt = time.UnixMicro(j.timestamp)
	}
	if x := j.extension; x != nil {
		job.Group, job.Result, job.Progress = x.groupName, x.result, x.progress
		if key, isOrderKey := strings.CutPrefix(x.chainKey, orderKeyPrefix); isOrderKey {
			job.OrderKey = key
		}
	}
	return job
}
