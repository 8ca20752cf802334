package conformance

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

type groupLister = func(context.Context, queue.ListOptions) (queue.GroupPage, error)

// describeGroups returns "name:backlog/running" for each group or order key, read in pages of pageSize.
func (e *env) describeGroups(list groupLister, pageSize int) string {
	e.Helper()
	var descriptions []string
	for o := (queue.ListOptions{Limit: pageSize}); ; {
		page, err := list(e.ctx, o)
		if e.requireNoError(err); len(page.Groups) > pageSize {
			e.Fatalf("a page has %d entries, expected at most %d", len(page.Groups), pageSize)
		}
		for _, g := range page.Groups {
			descriptions = append(descriptions, fmt.Sprintf("%s:%d/%d", g.Name, g.Backlog, g.Running))
		}
		if o.Cursor = page.Next; o.Cursor == "" {
			return strings.Join(descriptions, " ")
		}
	}
}

var queueGroupCases = []testCase{
	{"claims go round-robin over the groups of a priority", func(e *env) {
		q := e.newQueue(queue.Options{})
		e.enqueueEach(q, "b1 b2 b3 b4", queue.Group("b"))
		e.enqueueEach(q, "a1 a2", queue.Group("a"))
		e.enqueueEach(q, "n1 n2 n3")
		e.enqueueEach(q, "h1 h2", queue.Group("a"), queue.High)
		e.requireQueueStats(q, queue.Stats{Ready: 11})
		requireEqual(e, "ready jobs", e.listPayloads(q, queue.Ready, 2), "h1 h2 n1 n2 n3 b1 b2 b3 b4 a1 a2")
		requireEqual(e, "the group", e.requireClaim(q, 4, "h1 h2 n1 b1")[3].Group, "b")
		e.requireClaim(q, 1, "a1")
		e.requireClaim(q, 1, "n2")
		e.requireClaim(q, 9, "b2 a2 n3 b3 b4")
	}},
	{"a job is among the next to start behind another group's backlog", func(e *env) {
		for name, opts := range map[string][]queue.Option{
			"grouped": {queue.Group("large")}, "ungrouped": nil, "delayed": {queue.Group("large"), queue.Delay(time.Millisecond)},
		} {
			q := newTypedQueue[string](e, name, queue.Options{})
			e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, newJobNumbers(1000), opts...)))
			e.waitForQueueStats(q, queue.Stats{Ready: 1000})
			e.requireClaim(q, 1, "1")
			e.enqueue(q, "small", queue.Group("small"), queue.Delay(time.Millisecond))
			e.waitForQueueStats(q, queue.Stats{Ready: 1000, Running: 1})
			e.requireClaim(q, 3, "2 small 3")
		}
	}},
	{"a group's delayed jobs wait without holding up its others", func(e *env) {
		q, group := e.newQueue(queue.Options{}), queue.Group("g")
		last := e.enqueue(q, "3h", group, queue.Delay(3*time.Hour))
		e.enqueue(q, "2h", queue.Delay(2*time.Hour))
		first := e.enqueue(q, "1h", group, queue.Delay(time.Hour))
		e.enqueue(q, "now", group)
		requireEqual(e, "delayed jobs", e.listPayloads(q, queue.Delayed, 1), "1h 2h 3h")
		e.requireNoError(e.requireClaim(q, 9, "now")[0].Fail(e.ctx, queue.Snooze(time.Millisecond)))
		requireEqual(e, "after its snooze", e.waitForClaim(q).Data, "now")
		e.requireNoError(q.Cancel(e.ctx, first))
		e.requireNoError(q.RunNow(e.ctx, last))
		e.requireClaim(q, 9, "3h")
		e.requireQueueStats(q, queue.Stats{Delayed: 1, Running: 2})
	}},
	{"GroupMaxRunning limits each group over all priorities and claimers", func(e *env) {
		o := queue.Options{GroupMaxRunning: 2}
		q, other := e.newQueue(o), e.newQueue(o)
		e.enqueue(q, "a1", queue.Group("a"), queue.High)
		e.enqueueEach(q, "a2 a3", queue.Group("a"))
		e.enqueue(q, "a4", queue.Group("a"), queue.Low)
		e.enqueueEach(q, "n1 n2 n3")
		jobs := e.requireClaim(q, 9, "a1 n1 a2 n2")
		e.enqueue(q, "b1", queue.Group("b"), queue.Low)
		e.requireClaim(other, 9, "b1")
		e.completeJobs(jobs[:2])
		e.requireClaim(other, 9, "n3 a3")
		e.completeJobs(jobs[2:])
		e.requireClaim(q, 9, "a4")
	}},
	{"every way to stop running frees the group's slot", func(e *env) {
		o := queue.Options{GroupMaxRunning: 1}
		q := e.newQueue(o)
		e.enqueueEach(q, "1 2 3 4 5 6", queue.Group("g"))
		for i, stop := range []func(*textJob) error{
			func(job *textJob) error { return job.Fail(e.ctx, queue.RetryAfter(time.Hour, errJobFailed)) },
			func(job *textJob) error { return job.Fail(e.ctx, queue.Snooze(time.Hour)) },
			func(job *textJob) error { return job.Fail(e.ctx, queue.Permanent(errJobFailed)) },
			func(job *textJob) error { return q.Cancel(e.ctx, job.ID) },
		} {
			job := e.requireClaim(q, 9, fmt.Sprint(i+1))[0]
			e.requireNoError(job.Extend(e.ctx, 2*time.Hour))
			e.requireClaim(q, 9, "")
			e.requireNoError(stop(job))
		}
		o.Lease = time.Millisecond
		e.requireClaim(e.newQueue(o), 1, "5")
		job := e.waitForClaim(q)
		requireEqual(e, "after a lost lease", job.Data, "5")
		requireEqual(e, "groups", e.describeGroups(q.ListGroups, 9), "g:3/1")
		e.requireNoError(job.Complete(e.ctx))
		e.requireClaim(q, 9, "6")
	}},
	{"GroupRate limits each group, even one that was empty in between", func(e *env) {
		q := e.newQueue(queue.Options{GroupRate: queue.Rate{Limit: 2, Per: time.Hour}})
		e.enqueueEach(q, "a1 a2", queue.Group("a"))
		e.enqueueEach(q, "n1 n2 n3")
		e.completeNext(q, "n1 a1 n2 a2")
		requireEqual(e, "groups", e.describeGroups(q.ListGroups, 9), "")
		e.enqueue(q, "a3", queue.Group("a"), queue.High)
		e.enqueueEach(q, "b1 b2 b3", queue.Group("b"))
		e.completeNext(q, "b1 b2")
		e.requireQueueStats(q, queue.Stats{Ready: 3, Completed: 6})
	}},
	{"a throttled group resumes when its rate allows, and no handler runs before", func(e *env) {
		const period = 100 * time.Millisecond
		q, starts := e.newQueue(queue.Options{GroupRate: queue.Rate{Limit: 2, Per: period}}), make(chan time.Time, 9)
		e.enqueueEach(q, "1 2 3 4 5", queue.Group("g"))
		e.startWorker(q, queue.WorkOptions{Concurrency: 1}, func(_ context.Context, job *textJob) error {
			starts <- job.StartedAt
			return nil
		})
		e.waitForQueueStats(q, queue.Stats{Completed: 5})
		requireEqual(e, "handler runs", len(starts), 5)
		times := []time.Time{<-starts, <-starts, <-starts, <-starts, <-starts}
		for i := 2; i < len(times); i++ {
			if interval := times[i].Sub(times[i-2]); interval < period {
				e.Fatalf("3 jobs started within %v, expected at least %v", interval, period)
			}
		}
	}},
	{"a claimer is notified when a group's slot is freed or a job is unblocked", func(e *env) {
		for name, opts := range map[string][]queue.Option{"group": {queue.Group("g")}, "no group": nil, "order key": {queue.OrderKey("k")}} {
			q, changed := newTypedQueue[string](e, name, queue.Options{GroupMaxRunning: 1}), make(chan struct{}, 1)
			e.Cleanup(e.store.Watch(bollard.Key{Kind: bollard.KindQueue, Name: q.Name(), ID: bollard.QueueChanged}, changed))
			e.enqueueEach(q, "1 2", opts...)
			receiveWithTimeout(e, "the watch has begun", changed)
			job := e.requireClaim(q, 9, "1")[0]
			drainNotifications(changed)
			e.requireNoError(job.Complete(e.ctx))
			receiveWithTimeout(e, "the change is published with "+name, changed)
		}
	}},
	{"groups and order keys are listed with their backlog, running count and oldest age", func(e *env) {
		q := e.newQueue(queue.Options{})
		e.enqueueEach(q, "1 2 3", queue.Group("b"), queue.OrderKey("y"))
		time.Sleep(20 * time.Millisecond)
		e.enqueue(q, "4", queue.Group("b"), queue.OrderKey("x"), queue.Delay(time.Hour))
		e.enqueue(q, "5", queue.Group("a"), queue.Low)
		e.enqueue(q, "6", queue.Low)
		e.requireClaim(q, 1, "1")
		requireEqual(e, "groups", e.describeGroups(q.ListGroups, 1), "a:1/0 b:3/1")
		requireEqual(e, "order keys", e.describeGroups(q.ListOrderKeys, 9), "x:1/0 y:2/1")
		for _, list := range []groupLister{q.ListGroups, q.ListOrderKeys} {
			page, err := list(e.ctx, queue.ListOptions{})
			e.requireNoError(err)
			e.requireJustUnder("the difference of the oldest ages", page.Groups[1].OldestAge-page.Groups[0].OldestAge-19*time.Millisecond, time.Minute)
		}
	}},
	{"more groups than one request returns are listed and served", func(e *env) {
		const groupCount = 300
		q := e.newQueue(queue.Options{GroupMaxRunning: 1})
		testutil.RunConcurrently(e, groupCount, func(i int) error {
			return testutil.ErrorOf(q.EnqueueMany(e.ctx, []string{"1", "2"}, queue.Group(fmt.Sprint(i))))
		})
		e.requireClaim(q, 2*groupCount, strings.TrimSpace(strings.Repeat("1 ", groupCount)))
		requireEqual(e, "groups", strings.Count(e.describeGroups(q.ListGroups, 200), ":1/1"), groupCount)
	}},
}

// drainNotifications discards the notifications of the preceding calls.
func drainNotifications(notifications <-chan struct{}) {
	time.Sleep(10 * time.Millisecond)
	select {
	case <-notifications:
	default:
	}
}
