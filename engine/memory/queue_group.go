package memory

import (
	"container/list"
	"context"

	"github.com/tidwall/btree"

	"github.com/bollard-go/bollard"
)

// groupState has a queue's groups. [bollard.JobGroupLimits] defines their subqueues and turns.
type groupState struct {
	groups         btree.Map[string, *jobGroup] // the named groups that have unfinished jobs
	unnamedGroup   groupUsage
	groupedDelayed [bollard.MaxJobPriority]jobIndex
	turns          [bollard.MaxJobPriority]*btree.BTreeG[*subqueue] // the subqueues that are not suspended
	unnamedTurns   [bollard.MaxJobPriority]groupTurn
}

// groupUsage is what a group's MaxRunning is checked against.
type groupUsage struct {
	runningCount int64
	// wasAtMaxRunning is set from a claim that hit MaxRunning until no job runs. While it is
	// set, each job that stops running wakes a claimer.
	wasAtMaxRunning bool
}

type jobGroup struct {
	groupUsage
	name      string
	jobs      jobIndex                          // all that are unfinished, by enqueuedAt
	subqueues [bollard.MaxJobPriority]*subqueue // nil if empty
}

// subqueue is the ready and delayed jobs of one named group and priority.
type subqueue struct {
	group       *jobGroup
	priority    int
	jobs        jobIndex
	turn        groupTurn // zero if the subqueue is new or suspended
	isSuspended bool
	// The first job and its timestamp as of the last refreshSubqueue.
	firstJob       *queuedJob
	firstTimestamp int64
}

type groupTurn struct{ timestamp, sequence int64 }

func (t groupTurn) isBefore(other groupTurn) bool {
	return t.timestamp < other.timestamp || t.timestamp == other.timestamp && t.sequence < other.sequence
}

func newGroupState() (st groupState) {
	for i := range bollard.MaxJobPriority {
		st.groupedDelayed[i] = newIndex()
		st.turns[i] = newTree(func(a, b *subqueue) bool { return a.turn.isBefore(b.turn) })
	}
	return st
}

func (j *queuedJob) hasGroup() bool { return j.extension != nil && j.extension.groupName != "" }

// addToGroup adds an unfinished job to its group unless it is there, and to its subqueue if it is claimable.
func (q *jobQueue) addToGroup(j *queuedJob) {
	x := j.extension
	if x.group == nil {
		if x.group, _ = q.groups.Get(x.groupName); x.group == nil {
			x.group = &jobGroup{name: x.groupName, jobs: newTree(func(a, b *queuedJob) bool {
				return a.enqueuedAt < b.enqueuedAt || a.enqueuedAt == b.enqueuedAt && a.id < b.id
			})}
			q.groups.Set(x.groupName, x.group)
		}
		x.group.jobs.Set(j)
	}
	if j.isClaimable() {
		if x.group.subqueues[j.priority-1] == nil {
			x.group.subqueues[j.priority-1] = &subqueue{group: x.group, priority: j.priority, jobs: newIndex()}
		}
		x.group.subqueues[j.priority-1].jobs.Load(j)
	}
}

// updateGroup updates the running count and the turns of the group of a job that has left previousState.
func (q *jobQueue) updateGroup(j *queuedJob, previousState bollard.JobState) {
	if !j.hasGroup() {
		q.updateUsage(&q.unnamedGroup, j, previousState)
		return
	}
	g := j.extension.group
	if g == nil { // the job was already finished
		return
	}
	if sq := g.subqueues[j.priority-1]; sq != nil {
		q.refreshSubqueue(sq)
	}
	if q.updateUsage(&g.groupUsage, j, previousState) {
		for _, sq := range g.subqueues {
			if sq != nil && sq.isSuspended {
				q.rescheduleSubqueue(sq)
			}
		}
	}
	if !isUnfinished(j.state) {
		j.extension.group = nil
		if g.jobs.Delete(j); g.jobs.Len() == 0 {
			q.groups.Delete(g.name)
		}
	}
}

func (q *jobQueue) updateUsage(usage *groupUsage, j *queuedJob, previousState bollard.JobState) (hasStoppedRunning bool) {
	if j.state == bollard.JobRunning && previousState != bollard.JobRunning {
		usage.runningCount++
	}
	if j.state == bollard.JobRunning || previousState != bollard.JobRunning {
		return false
	}
	if usage.runningCount--; usage.wasAtMaxRunning {
		usage.wasAtMaxRunning = usage.runningCount > 0
		q.notifyClaimers(1, 0)
	}
	return true
}

// refreshSubqueue deletes a subqueue if it is empty, and reschedules it if a change of its first job requires that.
func (q *jobQueue) refreshSubqueue(sq *subqueue) {
	first, exists := sq.jobs.Min()
	if !exists {
		q.setTurn(sq, groupTurn{})
		sq.group.subqueues[sq.priority-1] = nil
		return
	}
	isNew, isChanged := sq.firstJob == nil, first != sq.firstJob || first.timestamp != sq.firstTimestamp
	sq.firstJob, sq.firstTimestamp = first, first.timestamp
	if isNew || isChanged && !sq.isSuspended && max(sq.turn.timestamp, first.timestamp) > q.now {
		q.rescheduleSubqueue(sq)
		if !isNew { // whatever creates a subqueue adds a job, and so notifies
			q.notifyClaimers(1, 0)
		}
	}
}

func (q *jobQueue) rescheduleSubqueue(sq *subqueue) {
	sq.isSuspended = false
	q.setTurn(sq, groupTurn{max(q.now, sq.firstTimestamp), q.allocateSequence()})
}

// setTurn moves a subqueue in the round-robin order. A zero turn removes it.
func (q *jobQueue) setTurn(sq *subqueue, turn groupTurn) {
	turns := q.turns[sq.priority-1]
	turns.Delete(sq)
	if sq.turn = turn; turn != (groupTurn{}) {
		turns.Set(sq)
	}
}

// QueueListGroups implements [bollard.QueueStore].
func (s *Store) QueueListGroups(ctx context.Context, r bollard.QueueListGroupsRequest) (bollard.QueueListGroupsReply, error) {
	return withQueue(ctx, s, r.Queue, func(q *jobQueue) (page bollard.QueueListGroupsReply, _ error) {
		appendGroup := func(g bollard.JobGroup) (hasCapacity bool) {
			if page.HasMore = len(page.Groups) == r.Limit; !page.HasMore {
				page.Groups = append(page.Groups, g)
			}
			return !page.HasMore
		}
		switch minName := r.After + "\x00"; {
		case q == nil:
		case r.OrderKeys:
			q.chains.Ascend(orderKeyPrefix+minName, func(key string, chain *list.List) bool { return appendGroup(q.describeOrderKey(key, chain)) })
		default:
			q.groups.Ascend(minName, func(name string, g *jobGroup) bool {
				oldest, _ := g.jobs.Min()
				return appendGroup(bollard.JobGroup{
					Name: name, Backlog: int64(g.jobs.Len()) - g.runningCount, Running: g.runningCount, OldestAge: q.getAge(oldest.enqueuedAt),
				})
			})
		}
		return page, nil
	})
}
