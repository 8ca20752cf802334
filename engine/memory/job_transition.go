package memory

import "github.com/bollard-go/bollard"

// transitionJob puts a job after all others of that state and time.
func (q *jobQueue) transitionJob(j *queuedJob, state bollard.JobState, timestamp int64) {
	q.setJobPosition(j, state, timestamp, q.allocateSequence())
}

func (q *jobQueue) allocateSequence() int64 {
	q.maxSequence++
	return q.maxSequence
}

// setJobPosition makes every state change.
func (q *jobQueue) setJobPosition(j *queuedJob, state bollard.JobState, timestamp, sequence int64) {
	previousState := j.state
	q.recordStepTransition(j, state)
	q.detachJob(j)
	j.state, j.timestamp, j.sequence = state, timestamp, sequence
	q.attachJob(j)
	q.propagateTransition(j, previousState)
}

// deleteJob makes every removal. It leaves the job without a state.
func (q *jobQueue) deleteJob(j *queuedJob) {
	previousState := j.state
	q.detachJob(j)
	j.state = noJobState
	q.propagateTransition(j, previousState)
	delete(q.jobs, j.id)
	q.addUsage(-j.getSize())
}

// noJobState is the state of a job that is being created or has been deleted.
const noJobState bollard.JobState = 0

func isUnfinished(state bollard.JobState) bool {
	return state != noJobState && state != bollard.JobCompleted && state != bollard.JobDead
}

// detachJob removes a job from the indexes that are ordered by its position.
func (q *jobQueue) detachJob(j *queuedJob) {
	if j.state == noJobState {
		return
	}
	j.index.Delete(j)
	switch x := j.extension; {
	case x == nil:
	case x.retainedUntil != 0:
		q.byRetainedUntil.Delete(j)
		x.retainedUntil = 0
	case x.group != nil && j.isClaimable():
		x.group.subqueues[j.priority-1].jobs.Delete(j)
	}
}

// attachJob is the inverse of detachJob.
func (q *jobQueue) attachJob(j *queuedJob) {
	index, secondary := q.getIndexes(j.state, j.priority)
	switch x := j.extension; {
	case x == nil:
	case j.isFinished():
		if x.retain > 0 && j.timestamp+x.retain > q.now {
			index, x.retainedUntil = secondary, j.timestamp+x.retain
			q.byRetainedUntil.Set(j)
		}
	case x.groupName != "":
		if q.addToGroup(j); j.state == bollard.JobDelayed {
			index = secondary
		}
	}
	j.index = index
	index.Load(j)
}

// propagateTransition updates the group, the chain and the watchers of a job that has left previousState.
func (q *jobQueue) propagateTransition(j *queuedJob, previousState bollard.JobState) {
	q.updateGroup(j, previousState)
	if x := j.extension; x != nil && isUnfinished(previousState) && !isUnfinished(j.state) {
		q.removeFromChain(j)
		if x.isWatched {
			q.store.publishQueueEvent(q.name, bollard.GetJobFinishedID(j.id))
		}
	}
}

// delayJob makes a job wait until readyAt.
func (q *jobQueue) delayJob(j *queuedJob, readyAt int64) {
	j.readyAt = readyAt
	q.transitionJob(j, bollard.JobDelayed, readyAt)
}

func (q *jobQueue) blockJob(j *queuedJob) { q.transitionJob(j, bollard.JobBlocked, q.now) }

// unblockJob makes a blocked or dead job claimable, from its readyAt on.
func (q *jobQueue) unblockJob(j *queuedJob) {
	q.delayJob(j, max(j.readyAt, q.now))
	q.notifyClaimers(1, 0)
}

// groupFrontTimestamp is the timestamp of a job with a group that was requeued at the front.
const groupFrontTimestamp = 1

// requeueAtFront makes a job the first in its priority and group.
func (q *jobQueue) requeueAtFront(j *queuedJob) {
	var timestamp int64
	if j.hasGroup() {
		timestamp = groupFrontTimestamp
	}
	q.minSequence--
	q.setJobPosition(j, bollard.JobReady, timestamp, q.minSequence)
}

// promoteDueJobs makes the jobs that are due ready.
func (q *jobQueue) promoteDueJobs() {
	for i, index := range q.delayed {
		for j, ok := index.Min(); ok && j.timestamp <= q.now; j, ok = index.Min() {
			q.transitionJob(j, bollard.JobReady, 0)
		}
		index = q.groupedDelayed[i]
		for j, ok := index.Min(); ok && j.timestamp <= q.now; j, ok = index.Min() {
			q.setJobPosition(j, bollard.JobReady, j.timestamp, j.sequence)
		}
	}
}
