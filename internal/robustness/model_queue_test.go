package robustness

import (
	"context"
	"math/rand/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func init() {
	registerModel("queue", withoutSetup(func(s bollard.Store, name string) clientFunc { return newQueueClient(s, name, false) }), 1)
	registerModel("ordered queue", withoutSetup(func(s bollard.Store, name string) clientFunc { return newQueueClient(s, "ordered "+name, true) }), 0)
}

// newQueueClient models the ready jobs as state.readyJobs, the running count as state.n and the
// completed count as state.m. It claims between any two enqueues, because the checker tries every
// order of the ready jobs. With isOrdered all jobs have one group and one order key, so that only
// one runs at a time, and state.readyJobs includes the blocked ones.
func newQueueClient(s bollard.Store, name string, isOrdered bool) clientFunc {
	var options []queue.Option
	if isOrdered {
		options = []queue.Option{queue.Group("tenant"), queue.OrderKey("endpoint")}
	}
	q := testutil.Must(queue.New[int64](s, name, queue.Options{Lease: day}))
	var held *queue.Job[int64]
	var mustClaim bool
	return func(ctx context.Context, rng *rand.Rand, callID int64) event {
		switch n := pickOperation(rng, 10); {
		case n < 6 && !mustClaim:
			_, err := q.Enqueue(ctx, callID, options...)
			mustClaim = true
			return event{name: "Enqueue", arg: callID, err: err, transition: func(s state) (state, int64) {
				s.readyJobs += string([]byte{byte(callID)})
				return s, 0
			}}
		case n < 9 && held != nil:
			job := held
			held = nil
			return event{name: "Complete", arg: job.Data, err: job.Complete(ctx), transition: func(s state) (state, int64) {
				return state{s.n - 1, s.m + 1, s.readyJobs}, 0
			}}
		case n < 9:
			jobs, err := q.Claim(ctx, 1)
			e := event{name: "Claim", err: err, transition: func(s state) (state, int64) {
				if s.readyJobs == "" || isOrdered && s.n > 0 {
					return s, 0
				}
				return state{s.n + 1, s.m, s.readyJobs[1:]}, int64(s.readyJobs[0])
			}}
			if mustClaim = mustClaim && (err != nil || isOrdered && len(jobs) == 0); len(jobs) > 0 {
				held, e.actual = jobs[0], jobs[0].Data
			}
			return e
		}
		actual, err := q.Stats(ctx)
		return event{name: "Stats", actual: (actual.Ready+actual.Blocked)*1e6 + actual.Running*1e3 + actual.Completed, err: err, transition: func(s state) (state, int64) {
			return s, int64(len(s.readyJobs))*1e6 + s.n*1e3 + s.m
		}}
	}
}
