package main

import (
	"strconv"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/queue"
)

func init() { registerRows(queueSection, listQueueGroupRows) }

func listQueueGroupRows() []row {
	return []row{
		newQueueRow("Queue, drain with 1,000 groups (the peer has none)", 4, newNamedWorkload(queue.Group, 1000), newDrainRound),
		newQueueRow("Queue, drain with 1,000 order keys (the peer has none)", 4, newNamedWorkload(queue.OrderKey, 1000), newDrainRound),
		newNameCountRow("groups", queue.Group),
		newNameCountRow("order keys", queue.OrderKey),
	}
}

// newNamedWorkload spreads jobs evenly over nameCount groups or order keys.
func newNamedWorkload(newOption func(name string) queue.Option, nameCount int) jobWorkload {
	return jobWorkload{payload: smallJobs.payload, getOption: func(n int) queue.Option { return newOption("tenant-" + strconv.Itoa(n%nameCount)) }}
}

// newNameCountRow compares 100,000 groups or order keys with 1,000. Both queues keep a backlog of
// 100,000 jobs, so that every name stays in use.
func newNameCountRow(kind string, newOption func(name string) queue.Option) row {
	const backlog = 100_000
	return row{"Queue, drain with 100,000 " + kind + ", against 1,000", 0.7, func(f *fixture) (bollardContenders, peers []contender) {
		s := f.startLoopback()
		newRound := func(store bollard.Store, nameCount int) round {
			jobs := f.newBollardQueue(store, "names"+strconv.Itoa(nameCount), newNamedWorkload(newOption, nameCount))
			jobs.enqueueConcurrently(backlog - jobs.countJobs())
			return newDrainRound(f, jobs)
		}
		return s.newBollardContenders(func(store bollard.Store) round { return newRound(store, backlog) }),
			[]contender{{"Bollard with 1,000 " + kind, newRound(s.openStore(s.formatURL("redis")), 1000)}}
	}}
}
