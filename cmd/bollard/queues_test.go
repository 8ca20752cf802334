package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

var errBounced = errors.New("bounced")

func TestQueueCommands_WorkOnEveryEngine(t *testing.T) {
	t.Parallel()
	runScenario := func(s cliFixture) {
		s.assertRun("queues --json", exitOK, "[]", "no queues")
		q := s.newQueue("mail")
		s.createDeadJob(q, "d1", "to ann", errBounced)
		s.createDeadJob(q, "d2", "to bob", errBounced)
		testutil.Must(q.Enqueue(s.Context(), "later", queue.ID("w1"), queue.Delay(time.Hour), queue.High))

		s.assertRun("queues", exitOK, "mail 0 1 0 0 2 no")
		s.assertRun("jobs mail", exitOK, "w1 delayed high 0", "d1 dead normal 1/1", "to bob bounced")
		s.assertRun("show mail d1", exitOK, "last error bounced", "payload to ann")
		s.assertRun("show mail none", exitNotFound)
		s.assertRun("retry mail w1", exitConflict)
		s.assertRun("retry mail none d1", exitNotFound, "d1 retried", "none failed", "1 of 2 jobs retried")
		s.assertRun("cancel mail d2 -y", exitConflict)
		s.assertRun("--yes cancel mail w1", exitOK, "w1 cancelled")
		s.assertRun("delete mail --yes d2", exitOK, "d2 deleted")
		s.assertRun("pause mial", exitNotFound, "--force")
		s.assertRun("workers mial", exitNotFound)
		s.assertRun("metrics mial", exitNotFound)
		s.assertRun("metrics mail", exitOK)
		s.assertRun("pause mail", exitOK, "paused mail")
		s.assertRun("stats mail mial", exitNotFound, "mail 1 0 0 0 0 yes")
		s.assertRun("resume mail", exitOK)
		s.assertRun("clear mail --yes --json", exitOK, `"result": "cleared"`)
		if stats := testutil.Must(q.Stats(s.Context())); stats != (queue.Stats{}) {
			s.Errorf("left %+v", stats)
		}
		s.assertRun("pause new --force", exitOK)
		s.assertRun("queues", exitOK, "new 0 0 0 0 0 yes")
	}
	runScenario(newMemoryFixture(t))
	server, cluster := testserver.Start(t, testserver.Any), testserver.StartCluster(t, testserver.Any)
	for _, scheme := range []string{"redis", "valkey"} {
		for _, url := range []string{server.URL(scheme) + "?", cluster.URL(scheme) + "&"} {
			s := newServerFixture(t, url+"timeout=20s&prefix="+scheme)
			s.store = testutil.Must(engine.Open(s.url))
			runScenario(s)
			testutil.RequireNoError(s, s.store.Close())
		}
	}
}

func TestConfirm_GuardsDestructiveCommands(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"clear mail", "cancel mail waiting", "delete mail dead", "retry mail --all", "delete mail --all"} {
		s := newMemoryFixture(t)
		q := s.newQueue("mail")
		s.createDeadJob(q, "dead", "x", errBounced)
		testutil.Must(q.Enqueue(t.Context(), "x", queue.ID("waiting")))
		before := testutil.Must(q.Stats(t.Context()))

		s.assertRun(line, exitNotConfirmed, "--yes")
		s.assertRun(line+" --json --yes=false", exitNotConfirmed)
		for _, answer := range []string{"", "\n", "n\n", "yes please\n", "y"} {
			s.withInput(answer).assertRun(line, exitNotConfirmed, "[y/N]")
		}
		if after := testutil.Must(q.Stats(t.Context())); after != before {
			t.Errorf("%s, refused, changed %+v to %+v", line, before, after)
		}
		s.withInput(" Yes\r\n").assertRun(line, exitOK)
		if testutil.Must(q.Stats(t.Context())) == before {
			t.Errorf("%s, confirmed, changed nothing", line)
		}
	}
}

func TestJobs_PaginationAndRetryAllCoverEveryJob(t *testing.T) {
	t.Parallel()
	s := newMemoryFixture(t)
	q := s.newQueue("mail")
	for i := range 230 {
		s.createDeadJob(q, fmt.Sprint(i), "x", errBounced)
	}
	seen := map[display.Text]bool{}
	for cursor, more := "", true; more; more = cursor != "" {
		page := decodeOutput[jobPage](t, s.run("jobs", "mail", "--json", "--state=dead", "--limit=70", "--cursor="+cursor))
		for _, job := range page.Jobs {
			seen[job.ID] = true
		}
		cursor = page.Next[queue.Dead]
	}
	s.assertRun("jobs mail", exitOK, "for more: --state dead --cursor")
	s.assertRun("retry mail --all --yes", exitOK)
	if stats := testutil.Must(q.Stats(t.Context())); len(seen) != 230 || stats != (queue.Stats{Ready: 230}) {
		t.Errorf("listed %d, and left %+v", len(seen), stats)
	}
}

func TestDelete_AllRemovesOnlyFinishedJobs(t *testing.T) {
	t.Parallel()
	s := newMemoryFixture(t)
	q := s.newQueue("mail")
	for i := range 130 {
		s.createDeadJob(q, fmt.Sprint(i), "x", errBounced)
	}
	testutil.Must(q.EnqueueMany(t.Context(), []string{"x", "y", "z"}))
	for _, job := range testutil.Must(q.Claim(t.Context(), 2)) {
		testutil.RequireNoError(t, job.Complete(t.Context()))
	}
	s.assertRun("delete mail --all", exitNotConfirmed, "permanently delete 130 dead jobs and 2 completed jobs")
	s.assertRun("delete mail --all --state ready -y", exitUsage, "must be dead or completed")
	s.assertRun("delete mail 1 --state dead -y", exitUsage, "--state needs --all")
	s.assertRun("delete mail --all --state Completed -y", exitOK)
	testutil.RequireEqual(t, testutil.Must(q.Stats(t.Context())), queue.Stats{Ready: 1, Dead: 130})
	s.assertRun("delete mail --all -y", exitOK, "129 deleted")
	testutil.RequireEqual(t, testutil.Must(q.Stats(t.Context())), queue.Stats{Ready: 1})
}

func TestWorkers_ShowsStatusAndMetrics(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newMemoryFixture(t)
		q := s.newQueue("mail")
		testutil.Must(q.EnqueueMany(t.Context(), []string{"ok", "bad", "ok"}))
		s.assertRun("workers", exitOK, "queue mail has no worker")
		go func() {
			_ = q.Work(t.Context(), func(_ context.Context, job *queue.Job[string]) error {
				if time.Sleep(time.Second); job.Data == "bad" {
					return errBounced
				}
				return nil
			}, queue.WorkOptions{Concurrency: 4})
		}()
		time.Sleep(time.Minute)
		s.assertRun("workers", exitOK, "healthy 0/4 2000-01-01T00:00:00Z")
		s.assertRun("metrics mail --daily", exitOK, "3 1 3.000")
	})
}

func TestWorkers_ShowsOldestJobAge(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newMemoryFixture(t)
		q := s.newQueue("mail")
		testutil.Must(q.Enqueue(t.Context(), "slow"))
		go func() {
			_ = q.Work(t.Context(), func(ctx context.Context, _ *queue.Job[string]) error {
				<-t.Context().Done()
				return ctx.Err()
			}, queue.WorkOptions{})
		}()
		time.Sleep(time.Minute)
		s.assertRun("workers", exitOK, "OLDEST JOB")
		if age := decodeOutput[workerRows](t, s.run("workers", "--json"))[0].OldestJobSeconds; age < 30 || age > 60 {
			t.Errorf("oldest_job_seconds is %v, expected 30 to 60", age)
		}
	})
}

// lostReplyStore cancels a job, and then reports a broken connection.
type lostReplyStore struct{ nonClosingStore }

func (l lostReplyStore) JobControl(ctx context.Context, r bollard.JobControlRequest) error {
	return errors.Join(l.Store.JobControl(ctx, r), bollard.ErrOutcomeUnknown)
}

func TestCancel_StopsAfterLostReply(t *testing.T) {
	t.Parallel()
	s := newMemoryFixture(t)
	ids := testutil.Must(s.newQueue("mail").EnqueueMany(t.Context(), []string{"x", "y"}))
	s.open = func(string) (bollard.Store, error) { return lostReplyStore{nonClosingStore{s.store}}, nil }
	s.assertRun("cancel --yes mail -- "+strings.Join(ids, " "), exitUnknown, ids[0]+" unknown", ids[1]+" skipped")
	s.assertRun("queues", exitOK, "mail 1 0")
}
