package memory

import (
	"container/list"

	"github.com/bollard-go/bollard"
)

// A chain is the FIFO list of the unfinished jobs with one order key or one debounce key. All but
// its first job are blocked. These prefixes separate the two namespaces, and sort order keys last.
const (
	debounceKeyPrefix = "d"
	orderKeyPrefix    = "o"
)

// getChainKey returns the key of the chain that a new job belongs to, or "".
func getChainKey(r *bollard.JobDebounceRequest) string {
	switch {
	case r.Key != "":
		return debounceKeyPrefix + r.Key
	case r.Job.OrderKey != "":
		return orderKeyPrefix + r.Job.OrderKey
	}
	return ""
}

// appendToChain puts a new or retried job last in its chain, if it has one. It returns false if
// the job has to be blocked.
func (q *jobQueue) appendToChain(j *queuedJob) (isFirst bool) {
	x := j.extension
	if x == nil || x.chainKey == "" {
		return true
	}
	chain, exists := q.chains.Get(x.chainKey)
	if !exists {
		chain = list.New()
		q.chains.Set(x.chainKey, chain)
	}
	x.chainElement = chain.PushBack(j)
	return !exists
}

// removeFromChain removes a job from its chain, if it has one, and unblocks the job that becomes first.
func (q *jobQueue) removeFromChain(j *queuedJob) {
	x := j.extension
	if x.chainElement == nil {
		return
	}
	chain, _ := q.chains.Get(x.chainKey)
	wasFirst := chain.Front() == x.chainElement
	chain.Remove(x.chainElement)
	if x.chainElement = nil; chain.Len() == 0 {
		q.chains.Delete(x.chainKey)
	} else if wasFirst {
		q.unblockJob(getChainJob(chain.Front()))
	}
}

// getLastInChain returns nil if no unfinished job has chainKey.
func (q *jobQueue) getLastInChain(chainKey string) *queuedJob {
	if chain, exists := q.chains.Get(chainKey); exists {
		return getChainJob(chain.Back())
	}
	return nil
}

func getChainJob(element *list.Element) *queuedJob { return element.Value.(*queuedJob) }

func (q *jobQueue) describeOrderKey(chainKey string, chain *list.List) bollard.JobGroup {
	first := getChainJob(chain.Front())
	description := bollard.JobGroup{Name: chainKey[len(orderKeyPrefix):], Backlog: int64(chain.Len()), OldestAge: q.getAge(first.enqueuedAt)}
	if first.state == bollard.JobRunning {
		description.Backlog, description.Running = description.Backlog-1, 1
	}
	return description
}
