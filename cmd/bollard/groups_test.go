package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func TestQueueCommands_ShowOrderGroupsAndResults(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newMemoryFixture(t)
		q := s.newQueue("hooks")
		for _, id := range []string{"first", "second"} {
			testutil.Must(q.Enqueue(t.Context(), "x", queue.ID(id), queue.OrderKey("endpoint"), queue.Group("acme")))
		}
		testutil.Must(q.Enqueue(t.Context(), "x", queue.ID("later"), queue.Group("b\x1b"), queue.Delay(time.Hour)))
		job := testutil.Must(q.Claim(t.Context(), 1))[0]
		testutil.RequireNoError(t, job.SetProgress(t.Context(), 3, 10))
		time.Sleep(5 * time.Second)

		s.assertRun("queues", exitOK, "PAUSED BLOCKED hooks 0 1 1 0 0 no 1")
		s.assertRun("jobs hooks", exitOK, "second blocked")
		s.assertRun("show hooks first", exitOK, "progress 3/10 group acme order key endpoint")
		s.assertRun("groups hooks", exitOK, "acme 1 1 5s", `"b\x1b" 1 0`)
		s.assertRun("order-keys hooks", exitOK, "endpoint 1 1 5s")
		s.assertRun("groups hoks", exitNotFound)
		cursor := decodeOutput[groupPage](t, s.run("groups", "hooks", "--limit=1", "--json")).Next
		testutil.AssertEqual(t, decodeOutput[groupPage](t, s.run("groups", "hooks", "--json", "--cursor="+cursor)).Items[0].Name, "b\x1b")

		s.assertRun("run-now hooks second", exitConflict)
		s.assertRun("run-now hooks --all", exitNotConfirmed, "run 1 delayed job")
		s.assertRun("run-now hooks later", exitOK, "later made ready")
		testutil.RequireNoError(t, errors.Join(job.SetResult("sent\x1b"), job.Complete(t.Context())))
		s.assertRun("show hooks first", exitOK, `result "sent\x1b"`)
		testutil.AssertEqual(t, *decodeOutput[jobView](t, s.run("show", "hooks", "first", "--json")).Result, "sent\x1b")
		testutil.AssertEqual(t, testutil.Must(q.Stats(t.Context())), queue.Stats{Ready: 2, Completed: 1})
	})
}

func TestSchedules_ShowsNextRun(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newMemoryFixture(t)
		go func() { _ = s.newQueue("reports").Schedule(t.Context(), "nightly", "30 2 * * *", "x") }()
		synctest.Wait()
		s.assertRun("schedules reports", exitOK, "nightly", "30 2 * * *", "2000-01-01T02:30:00Z")
		s.assertRun("schedules reprots", exitNotFound)
	})
}

// observedStore calls afterControl after each JobControl.
type observedStore struct {
	nonClosingStore
	afterControl func()
}

func (o observedStore) JobControl(ctx context.Context, r bollard.JobControlRequest) error {
	defer o.afterControl()
	return o.Store.JobControl(ctx, r)
}

func (s cliFixture) withControlObserver(afterControl func()) cliFixture {
	s.open = func(string) (bollard.Store, error) { return observedStore{nonClosingStore{s.store}, afterControl}, nil }
	return s
}

func TestCancel_DoesNotUnblockListedJobs(t *testing.T) {
	t.Parallel()
	s := newMemoryFixture(t)
	q := s.newQueue("hooks")
	testutil.Must(q.Enqueue(t.Context(), "x", queue.ID("head"), queue.OrderKey("k"), queue.Delay(time.Hour)))
	ids := testutil.Must(q.EnqueueMany(t.Context(), make([]string, 3), queue.OrderKey("k")))
	s.withControlObserver(func() { testutil.AssertEqual(t, testutil.Must(q.Stats(t.Context())).Ready, 0) }).
		assertRun("cancel -y hooks -- head "+strings.Join(ids, " "), exitOK)
	testutil.AssertEqual(t, testutil.Must(q.Stats(t.Context())), queue.Stats{})
}

func TestRetry_AllSkipsJobsThatChangedState(t *testing.T) {
	t.Parallel()
	s := newMemoryFixture(t)
	q := s.newQueue("mail")
	s.createDeadJob(q, "first", "x", errBounced)
	s.createDeadJob(q, "second", "x", errBounced)
	s.withControlObserver(func() { _ = q.Retry(t.Context(), "second") }).assertRun("retry mail --all -y", exitOK, "first retried", "second skipped")
}
