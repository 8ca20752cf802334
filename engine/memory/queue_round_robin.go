package memory

import (
	"math"

	"github.com/bollard-go/bollard"
)

// leaseNextJob leases the first job of the group whose turn it is in a priority. It returns nil
// if no group has a ready job and is within its limits.
func (q *jobQueue) leaseNextJob(r *bollard.JobClaimRequest, priority int) *queuedJob {
	for {
		sq, isDue := q.turns[priority-1].Min()
		isDue = isDue && sq.turn.timestamp <= q.now
		if !isDue || q.unnamedTurns[priority-1].isBefore(sq.turn) {
			if j := q.leaseUngroupedJob(r, priority); j != nil || !isDue {
				return j
			}
		}
		switch availableAt := q.checkGroupLimits(sq.group.name, &sq.group.groupUsage, &r.Group); availableAt {
		case 0:
			j := sq.firstJob
			q.leaseJob(j, r)
			q.recordGroupStart(sq.group.name, &r.Group)
			if sq.jobs.Len() > 0 {
				q.rescheduleSubqueue(sq)
			}
			return j
		case math.MaxInt64:
			sq.isSuspended = true
			q.setTurn(sq, groupTurn{})
		default:
			q.setTurn(sq, groupTurn{availableAt, q.allocateSequence()})
		}
	}
}

// leaseUngroupedJob is leaseNextJob for the unnamed group.
func (q *jobQueue) leaseUngroupedJob(r *bollard.JobClaimRequest, priority int) *queuedJob {
	j, exists := q.ready[priority-1].Min()
	if !exists || j.hasGroup() || q.checkGroupLimits("", &q.unnamedGroup, &r.Group) != 0 {
		return nil
	}
	q.leaseJob(j, r)
	q.recordGroupStart("", &r.Group)
	q.unnamedTurns[priority-1] = groupTurn{q.now, q.allocateSequence()}
	return j
}

// checkGroupLimits returns zero if a job of the group may start now. Otherwise it returns the
// time at which one may, which is math.MaxInt64 if a running job has to stop first.
func (q *jobQueue) checkGroupLimits(name string, usage *groupUsage, limits *bollard.JobGroupLimits) (availableAt int64) {
	if limits.MaxRunning > 0 && usage.runningCount >= limits.MaxRunning {
		usage.wasAtMaxRunning = true
		return math.MaxInt64
	}
	if limits.MaxStarts == 0 {
		return 0
	}
	if entry := q.getDedupEntry(dedupKey{id: name, isGroup: true}); entry != nil {
		if capacity, risesAt := entry.starts.getCapacity(limits.MaxStarts, q.now); capacity <= 0 {
			return risesAt
		}
	}
	return 0
}

func (q *jobQueue) recordGroupStart(name string, limits *bollard.JobGroupLimits) {
	if limits.MaxStarts == 0 {
		return
	}
	key, starts, expiresAt := dedupKey{id: name, isGroup: true}, &startLog{}, q.now+limits.Per.Microseconds()
	entryExpiresAt := expiresAt
	if entry := q.getDedupEntry(key); entry != nil {
		starts, entryExpiresAt = entry.starts, max(entry.expiresAt, expiresAt)
	}
	starts.addStarts(1, expiresAt)
	q.setDedupEntry(key, entryExpiresAt).starts = starts
}

// getNextTurnTime returns the earliest turn of a named group, or the time at which the unnamed group
// gets another ready job or start, if that is earlier. It returns math.MaxInt64 if there is neither.
func (q *jobQueue) getNextTurnTime(limits *bollard.JobGroupLimits) int64 {
	unnamedAvailableAt := q.checkGroupLimits("", &q.unnamedGroup, limits)
	timestamp := int64(math.MaxInt64)
	if unnamedAvailableAt != 0 {
		timestamp = unnamedAvailableAt
	}
	for i := range bollard.MaxJobPriority {
		if sq, exists := q.turns[i].Min(); exists {
			timestamp = min(timestamp, sq.turn.timestamp)
		}
		if j, exists := q.delayed[i].Min(); exists && unnamedAvailableAt == 0 {
			timestamp = min(timestamp, j.timestamp)
		}
	}
	return timestamp
}
