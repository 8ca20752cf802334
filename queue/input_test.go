package queue_test

import (
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func TestQueue_RejectsInvalidInput(t *testing.T) {
	t.Parallel()
	s, ctx := memory.New(memory.Options{}), t.Context()
	defer s.Close()
	q := openQueue(s, queue.Options{})
	newQueueError := func(o queue.Options) error { return testutil.ErrorOf(queue.New[string](s, "q", o)) }
	getEnqueueError := func(opts ...queue.Option) error { return testutil.ErrorOf(q.Enqueue(ctx, "", opts...)) }
	getListError := func(cursor string) error {
		return testutil.ErrorOf(q.List(ctx, queue.Dead, queue.ListOptions{Cursor: cursor}))
	}
	for cause, err := range map[string]error{
		"name has 0 bytes":             testutil.ErrorOf(queue.New[string](s, "", queue.Options{})),
		"MaxAttempts is -1":            newQueueError(queue.Options{MaxAttempts: -1}),
		"Lease is -1s":                 newQueueError(queue.Options{Lease: -time.Second}),
		"KeepDead is -2":               newQueueError(queue.Options{KeepDead: -2}),
		"MaxRunning is -1":             newQueueError(queue.Options{MaxRunning: -1}),
		"Rate.Per is 0s":               newQueueError(queue.Options{Rate: queue.Rate{Limit: 1}}),
		"Rate.Limit is 0":              newQueueError(queue.Options{Rate: queue.Rate{Per: 1}}),
		"within 100 years":             getEnqueueError(queue.At(time.Now().AddDate(5000, 0, 0))),
		"id has 0 bytes":               getEnqueueError(queue.ID("")),
		"priority is 3":                getEnqueueError(queue.Priority(3)),
		"UniqueFor needs an ID":        getEnqueueError(queue.UniqueFor(time.Hour)),
		"MaxAttempts is 0":             getEnqueueError(queue.MaxAttempts(0)),
		"Timeout is 0s":                getEnqueueError(queue.Timeout(0)),
		"option 0 is nil":              getEnqueueError(nil),
		"the maximum is 64 KiB":        getEnqueueError(queue.Metadata(map[string]string{"k": strings.Repeat("v", 64<<10)})),
		"item 1: ":                     testutil.ErrorOf(testutil.Must(queue.New[any](s, "q", queue.Options{})).EnqueueMany(ctx, []any{1, func() {}})),
		"cannot share an ID":           testutil.ErrorOf(q.EnqueueMany(ctx, []string{"a", "b"}, queue.ID("a"))),
		"id has 8193 bytes":            q.Cancel(ctx, strings.Repeat("x", 8193)),
		"n is 0":                       testutil.ErrorOf(q.Claim(ctx, 0)),
		"state is 0":                   testutil.ErrorOf(q.List(ctx, 0, queue.ListOptions{})),
		"Limit is -1":                  testutil.ErrorOf(q.List(ctx, queue.Dead, queue.ListOptions{Limit: -1})),
		`cursor "junk"`:                getListError("junk"),
		`cursor "1.1.0.5"`:             getListError("1.1.0.5"),
		`cursor "5.9.0.5"`:             getListError("5.9.0.5"),
		"OrderKey has 0 bytes":         getEnqueueError(queue.OrderKey("")),
		"Group has 1025 bytes":         getEnqueueError(queue.Group(strings.Repeat("x", 1025))),
		"Retain is 0s":                 getEnqueueError(queue.Retain(0)),
		"Debounce's key has 0":         getEnqueueError(queue.Debounce("", 1, 1)),
		"Debounce's delay is -1s":      getEnqueueError(queue.Debounce("k", -time.Second, 1)),
		"at least its delay, 1s":       getEnqueueError(queue.Debounce("k", time.Second, 0)),
		"with ID or":                   getEnqueueError(queue.Debounce("k", 1, 1), queue.ID("a")),
		"or OrderKey":                  getEnqueueError(queue.OrderKey("a"), queue.Debounce("k", 1, 1)),
		"with Delay or At":             getEnqueueError(queue.Debounce("k", 1, 1), queue.Delay(time.Hour)),
		"GroupMaxRunning is -1":        newQueueError(queue.Options{GroupMaxRunning: -1}),
		"GroupRate.Per is 0s":          newQueueError(queue.Options{GroupRate: queue.Rate{Limit: 1}}),
		"MaxBytes is -1":               testutil.ErrorOf(q.List(ctx, queue.Dead, queue.ListOptions{MaxBytes: -1})),
		"Limit is -2":                  testutil.ErrorOf(q.ListOrderKeys(ctx, queue.ListOptions{Limit: -2})),
		"from a page of groups":        testutil.ErrorOf(q.ListGroups(ctx, queue.ListOptions{Cursor: "1.1.0.5"})),
		"queue.WaitForJob":             testutil.ErrorOf(q.WaitForJob(ctx, "")),
		"queue.SetResult":              new(textJob).SetResult(1),
		"queue.SetProgress":            new(textJob).SetProgress(ctx, 1, 1),
		"did not come from Claim":      new(textJob).Complete(ctx),
		"from Claim or Work":           (*textJob)(nil).Extend(ctx, time.Second),
		"WithConcurrency(0)":           queue.Work(ctx, queue.WorkOptions{}, queue.Handle(q, newSleepHandler(0)).WithConcurrency(0)),
		"WorkOptions.Concurrency (10)": queue.Work(ctx, queue.WorkOptions{}, queue.Handle(q, newSleepHandler(0)).WithConcurrency(11)),
		"metadata has 65537 bytes":     q.Schedule(ctx, "s", "@yearly", "", queue.Metadata(map[string]string{"k": strings.Repeat("v", 64<<10)})),
		"AWS form":                     q.Schedule(ctx, "s", "0 12 * * ? *", ""),
		"call Complete":                new(textJob).Fail(ctx, nil),
		"Concurrency is -1":            q.Work(ctx, newSleepHandler(0), queue.WorkOptions{Concurrency: -1}),
		"lacks a queue or a func":      q.Work(ctx, nil, queue.WorkOptions{}),
		"there is no handler":          queue.Work(ctx, queue.WorkOptions{}),
		"Hourly or Daily":              testutil.ErrorOf(q.Metrics(ctx, "week", 1)),
		"from 1 to 90":                 testutil.ErrorOf(q.Metrics(ctx, queue.Daily, 91)),
		"5 to 6 fields":                q.Schedule(ctx, "s", "* *", ""),
		"unknown time zone":            q.Schedule(ctx, "s", "TZ=Mars/Base @daily", ""),
		"must name its zone":           q.Schedule(ctx, "s", "TZ=Local @daily", ""),
		"never ticks":                  q.Schedule(ctx, "s", "TZ=Europe/Berlin 0 0 30 2 *", ""),
		"schedule's name has 0":        q.Schedule(ctx, "", "@daily", ""),
		"must be ready, delayed, r":    new(queue.State).UnmarshalText([]byte("gone")),
	} {
		if testutil.RequireErrorIs(t, err, bollard.ErrInvalid); !strings.Contains(err.Error(), cause) {
			t.Errorf("%q does not contain %q", err, cause)
		}
	}
	testutil.RequireErrorIs(t, testutil.ErrorOf(queue.New[string](nil, "q", queue.Options{})), bollard.ErrNoStore)
	testutil.RequireErrorIs(t, testutil.ErrorOf(queue.Names(ctx, nil)), bollard.ErrNoStore)
	testutil.RequireEqual(t, len(testutil.Must(queue.Names(ctx, s))), 0)
}
