package memory

import (
	"cmp"

	"github.com/bollard-go/bollard"
)

// segmentsPerWindow is the granularity of JobRetention.CompletedBytes. It equals
// SEGMENTS_PER_WINDOW in the network engine's lua/queue/byte_window.lua.
const segmentsPerWindow = 32

// byteWindow tracks the body and result sizes of a queue's most recently completed jobs. Jobs that are
// removed early still count, so only a completion updates it.
type byteWindow struct {
	segments   []byteSegment // oldest first
	totalBytes int64
	cutoff     int64 // completed jobs with a sequence up to this one have left the window
}

// byteSegment is a range of consecutive completions, which leave the window together.
type byteSegment struct {
	lastSequence, bytes int64
	isClosed            bool
}

// addJob appends a completed job, and drops the oldest segments beyond maxBytes.
func (w *byteWindow) addJob(j *queuedJob, maxBytes int64) {
	if n := len(w.segments); n == 0 || w.segments[n-1].isClosed {
		w.segments = append(w.segments, byteSegment{})
	}
	last := &w.segments[len(w.segments)-1]
	last.lastSequence = j.sequence
	size := int64(len(j.body))
	if j.extension != nil {
		size += int64(len(j.extension.result))
	}
	last.bytes += size
	last.isClosed = last.bytes*segmentsPerWindow >= maxBytes
	for w.totalBytes += size; w.totalBytes > maxBytes && w.segments[0].isClosed; w.segments = w.segments[1:] {
		w.cutoff = w.segments[0].lastSequence
		w.totalBytes -= w.segments[0].bytes
	}
}

// retainState has the finished jobs that are within their Retain period, and so cannot be trimmed.
type retainState struct {
	retainedCompleted, retainedDead jobIndex
	byRetainedUntil                 jobIndex
}

func newRetainState() retainState {
	return retainState{newIndex(), newIndex(), newTree(func(a, b *queuedJob) bool {
		return cmp.Or(cmp.Compare(a.extension.retainedUntil, b.extension.retainedUntil), cmp.Compare(a.sequence, b.sequence)) < 0
	})}
}

// expireRetainPeriods makes the jobs whose Retain period has elapsed subject to retention, and applies it.
func (q *jobQueue) expireRetainPeriods(retention bollard.JobRetention) {
	var finished finishedStates
	for j, ok := q.byRetainedUntil.Min(); ok && j.extension.retainedUntil <= q.now; j, ok = q.byRetainedUntil.Min() {
		q.setJobPosition(j, j.state, j.timestamp, j.sequence)
		finished.addJob(j)
	}
	q.applyRetention(finished, retention)
}

// finishedStates records the states that retention has to trim.
type finishedStates struct{ hasCompleted, hasDead bool }

func (f *finishedStates) addJob(j *queuedJob) {
	f.hasCompleted = f.hasCompleted || j.state == bollard.JobCompleted
	f.hasDead = f.hasDead || j.state == bollard.JobDead
}

func (q *jobQueue) applyRetention(finished finishedStates, retention bollard.JobRetention) {
	if finished.hasCompleted {
		q.trimCompleted(retention)
	}
	if finished.hasDead {
		q.trimToCount(q.dead, retention.Dead)
	}
}

// trimCompleted deletes the oldest completed jobs beyond either bound of retention.
func (q *jobQueue) trimCompleted(retention bollard.JobRetention) {
	q.trimToCount(q.completed, retention.Completed)
	if retention.CompletedBytes == 0 {
		return
	}
	for j, ok := q.completed.Min(); ok && j.sequence <= q.window.cutoff; j, ok = q.completed.Min() {
		q.deleteJob(j)
	}
}

// trimToCount deletes the oldest of jobs beyond maxCount. A negative maxCount keeps all.
func (q *jobQueue) trimToCount(jobs jobIndex, maxCount int) {
	for maxCount >= 0 && jobs.Len() > maxCount {
		j, _ := jobs.Min()
		q.deleteJob(j)
	}
}
