package policy_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/queue"
)

func (l *serverFixture) newQueue(c policy.Config) *queue.Queue[string] {
	return testutil.Must(queue.New[string](testutil.Must(policy.Wrap(l.store, c)), l.Name(),
		queue.Options{Lease: time.Hour, KeepCompleted: queue.KeepNone, Logger: slog.New(slog.DiscardHandler)}))
}

// newWarmQueue loads the scripts first, so that a dropped reply is an operation's and not a
// NOSCRIPT error.
func (l *serverFixture) newWarmQueue(c policy.Config) *queue.Queue[string] {
	q := l.newQueue(c)
	testutil.Must(q.Enqueue(l.Context(), "warm"))
	testutil.RequireNoError(l, testutil.Must(q.Claim(l.Context(), 1))[0].Complete(l.Context()))
	return q
}

func TestQueue_OnServer(t *testing.T) {
	persistentRetry := policy.Config{Retry: &policy.Retry{MaxAttempts: 1000, MaxDelay: 20 * time.Millisecond}}
	runServerCases(t, map[string]func(*serverFixture){
		"a retried enqueue, claim or completion happens once": func(l *serverFixture) {
			q, ctx := l.newWarmQueue(persistentRetry), l.Context()
			l.DropReplies(2)
			testutil.Must(q.Enqueue(ctx, "a", queue.ID("a")))
			l.DropReplies(1)
			testutil.Must(q.EnqueueMany(ctx, make([]string, 150)))
			testutil.RequireEqual(l, testutil.Must(q.Stats(ctx)), queue.Stats{Ready: 151})
			l.DropReplies(1)
			job := testutil.Must(q.Claim(ctx, 1))[0]
			testutil.RequireEqual(l, job.ID, "a")
			testutil.RequireEqual(l, job.Attempt, 1)
			l.DropReplies(1)
			testutil.RequireNoError(l, job.Complete(ctx))
			testutil.RequireEqual(l, testutil.Must(q.Stats(ctx)), queue.Stats{Ready: 150})
		},
		"a retried debounced enqueue returns the pending job's ID": func(l *serverFixture) {
			q, ctx, debounce := l.newWarmQueue(persistentRetry), l.Context(), queue.Debounce("k", time.Hour, time.Hour)
			id := testutil.Must(q.Enqueue(ctx, "a", debounce))
			l.DropReplies(1)
			testutil.RequireEqual(l, testutil.Must(q.Enqueue(ctx, "b", debounce)), id)
			testutil.RequireEqual(l, testutil.Must(q.Stats(ctx)), queue.Stats{Delayed: 1})
		},
		"a retried batch keeps the order of its key": func(l *serverFixture) {
			q, ctx, values := l.newWarmQueue(persistentRetry), l.Context(), make([]string, 600)
			testutil.Must(q.Enqueue(ctx, "first", queue.OrderKey("k")))
			l.DropReplies(1)
			ids := testutil.Must(q.EnqueueMany(ctx, values, queue.OrderKey("k")))
			blocked := testutil.Must(q.List(ctx, queue.Blocked, queue.ListOptions{Limit: 2 * len(ids)})).Jobs
			testutil.RequireEqual(l, slices.EqualFunc(blocked, ids, func(job *queue.Job[string], id string) bool { return job.ID == id }), true)
		},
		"an enqueue that is retried after its job has finished adds nothing": func(l *serverFixture) {
			direct, ctx := testutil.Must(queue.New[string](connect(l.T, l.server.URL("redis")), l.Name(), queue.Options{KeepCompleted: queue.KeepNone})), l.Context()
			l.newWarmQueue(persistentRetry)
			between := addFailureHook{l.store, func() {
				for _, job := range testutil.Must(direct.Claim(ctx, 9)) {
					testutil.RequireNoError(l, job.Complete(ctx))
				}
			}}
			q := testutil.Must(queue.New[string](testutil.Must(policy.Wrap(between, persistentRetry)), l.Name(), queue.Options{}))
			l.DropReplies(1)
			testutil.Must(q.Enqueue(ctx, "a"))
			testutil.RequireEqual(l, testutil.Must(direct.Stats(ctx)), queue.Stats{})
		},
		"without retries a lost reply is unknown, and comes with the id": func(l *serverFixture) {
			q := l.newWarmQueue(policy.Config{Fallback: policy.FailOpen()})
			l.DropReplies(1)
			id, err := q.Enqueue(l.Context(), "a")
			testutil.RequireErrorIs(l, err, bollard.ErrOutcomeUnknown)
			testutil.RequireEqual(l, testutil.Must(l.newQueue(persistentRetry).Get(l.Context(), id)).Data, "a")
		},
		"Cancel is not retried": func(l *serverFixture) {
			q, ctx := l.newWarmQueue(persistentRetry), l.Context()
			id := testutil.Must(q.Enqueue(ctx, "a"))
			testutil.RequireErrorIs(l, q.Cancel(ctx, "none"), bollard.ErrNotFound)
			l.DropReplies(1)
			testutil.RequireErrorIs(l, q.Cancel(ctx, id), bollard.ErrOutcomeUnknown)
		},
		"no fallback reports an enqueue as done": func(l *serverFixture) {
			standby := newMemory(l.T)
			l.RefuseConnections()
			for _, f := range []policy.Fallback{policy.FailOpen(), policy.FailClosed(), policy.FailTo(standby)} {
				q := l.newQueue(policy.Config{Fallback: f, Breaker: &policy.Breaker{FailureThreshold: 1}})
				_, one := q.Enqueue(l.Context(), "a")
				_, many := q.EnqueueMany(l.Context(), []string{"a", "b"})
				_, claim := q.Claim(l.Context(), 1)
				for _, err := range []error{one, many, claim} {
					testutil.RequireEqual(l, errors.Is(err, bollard.ErrUnavailable) || errors.Is(err, bollard.ErrOutcomeUnknown), true)
				}
			}
			testutil.RequireEqual(l, len(testutil.Must(queue.Names(l.Context(), standby)))+len(l.server.ListKeys()), 0)
		},
		"a worker under a breaker runs each job once, whichever replies are lost": func(l *serverFixture) {
			q := l.newWarmQueue(policy.Config{Breaker: &policy.Breaker{FailureThreshold: 1, RecoveryTimeout: 10 * time.Millisecond}})
			testutil.Must(q.EnqueueMany(l.Context(), make([]string, 6)))
			ctx, stop := context.WithCancel(l.Context())
			attempts, done := make(chan int, 99), make(chan error)
			l.DropReplies(2)
			go func() {
				done <- q.Work(ctx, func(_ context.Context, job *queue.Job[string]) error {
					l.DropReplies(1)
					attempts <- job.Attempt
					return nil
				}, queue.WorkOptions{Concurrency: 2})
			}()
			direct := testutil.Must(queue.New[string](connect(l.T, l.server.URL("redis")), l.Name(), queue.Options{}))
			testutil.WaitUntil(l, "the queue is empty", func() bool { return testutil.Must(direct.Stats(ctx)) == queue.Stats{} })
			stop()
			testutil.RequireNoError(l, <-done)
			testutil.RequireEqual(l, len(attempts), 6)
			for range 6 {
				testutil.RequireEqual(l, <-attempts, 1)
			}
		},
	})
}

// addFailureHook calls failed after each JobAdd that fails.
type addFailureHook struct {
	bollard.Store
	failed func()
}

func (s addFailureHook) JobAdd(ctx context.Context, r bollard.JobAddRequest) error {
	err := s.Store.JobAdd(ctx, r)
	if err != nil {
		s.failed()
	}
	return err
}
