package memory

import (
	"slices"

	"github.com/bollard-go/bollard"
)

// maxIdleClaimers bounds a queue's idle list, which keeps the newest.
const maxIdleClaimers = 32

// idleClaimer is a claimer whose latest claim came up short, and that waits for a notification.
type idleClaimer struct {
	source    uint64
	expiresAt int64
}

// setClaimerIdle removes r's claimer from its queue's idle list and, if isIdle, appends it again.
func (st *queueState) setClaimerIdle(r *bollard.JobClaimRequest, isIdle bool) {
	if !r.WakeWhenIdle {
		return
	}
	claimers := slices.DeleteFunc(st.idleClaimers[r.Queue.Name], func(c idleClaimer) bool { return c.source == r.Token.Source })
	if isIdle {
		claimers = append(claimers, idleClaimer{r.Token.Source, st.store.clock.now() + bollard.IdleClaimerTTL.Microseconds()})
	}
	st.idleClaimers[r.Queue.Name] = claimers[max(len(claimers)-maxIdleClaimers, 0):]
}

// deleteExpiredClaimers deletes the idle lists in which every entry has expired.
func (st *queueState) deleteExpiredClaimers(now int64) {
	for name, claimers := range st.idleClaimers {
		if len(claimers) == 0 || claimers[len(claimers)-1].expiresAt <= now {
			delete(st.idleClaimers, name)
		}
	}
}

// notifyClaimers wakes a claimer for each job that was added or each slot that was freed,
// whichever the claimers wait for.
func (q *jobQueue) notifyClaimers(addedCount, freedCount int) {
	if q.atMaxRunning {
		q.wakeClaimers(freedCount)
	} else {
		q.wakeClaimers(addedCount)
	}
}

// wakeClaimers wakes the count newest idle claimers. If that would leave none, or one has
// expired, it wakes all claimers.
func (q *jobQueue) wakeClaimers(count int) {
	if count == 0 {
		return
	}
	lists := q.store.queues.idleClaimers
	claimers := lists[q.name]
	first := len(claimers) - count
	if first <= 0 || claimers[first].expiresAt <= q.now {
		delete(lists, q.name)
		q.store.publishQueueEvent(q.name, bollard.QueueChanged)
		return
	}
	for _, c := range claimers[first:] {
		q.store.publishQueueEvent(q.name, bollard.GetWakeID(c.source))
	}
	lists[q.name] = claimers[:first]
}
