package queue_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

var killJobs = flag.Int("jobs", 1000, "how many jobs each test that kills workers runs")

var crashOptions = queue.Options{
	Lease: time.Second, MaxAttempts: 50, KeepCompleted: queue.KeepAll, Backoff: func(int) time.Duration { return time.Millisecond },
}

func runPlainWorker(store bollard.Store, journal io.Writer) error {
	writeEvent := func(job *textJob, event string, at time.Time) {
		testutil.Must(fmt.Fprintf(journal, "%s %d %s %d\n", job.Data, job.Attempt, event, at.UnixMicro()))
	}
	return openQueue(store, crashOptions).Work(context.Background(), func(_ context.Context, job *textJob) error {
		writeEvent(job, "lease", job.LeaseEnds)
		writeEvent(job, "start", time.Now())
		time.Sleep(rand.N(10 * time.Millisecond))
		switch n := testutil.Must(strconv.Atoi(job.Data)); {
		case n%100 == 0:
			writeEvent(job, "failed", time.Now())
			return queue.Permanent(errInjected)
		case n%10 == 0 && job.Attempt == 1:
			writeEvent(job, "failed", time.Now())
			return errInjected
		}
		writeEvent(job, "done", time.Now())
		return nil
	}, queue.WorkOptions{Concurrency: 25})
}

func TestWork_LosesNoJobWhenKilled(t *testing.T) {
	runOnEachTopology(t, func(f crashFixture) {
		q, values := openQueue(f.store, crashOptions), make([]string, *killJobs)
		for i := range values {
			values[i] = strconv.Itoa(i)
		}
		testutil.Must(q.EnqueueMany(f.Context(), values))
		journal := f.killWorkersUntilFinished("plain", q, *killJobs)
		f.Logf("%d jobs abandoned", checkJournal(f.T, q, journal))
	})
}

// checkJournal compares the handlers' events with the stored jobs. The
// workers and the server share a clock.
func checkJournal(t *testing.T, q *queue.Queue[string], journal string) (abandoned int) {
	type run struct {
		job     string
		attempt int
	}
	runs := map[run]map[string]int64{}
	for line := range strings.Lines(journal) {
		var r run
		var event string
		var at int64
		testutil.Must(fmt.Sscan(line, &r.job, &r.attempt, &event, &at))
		if runs[r] == nil {
			runs[r] = map[string]int64{}
		}
		// An attempt number is reused only if the job was requeued before its handler ran.
		if runs[r][event] != 0 {
			t.Fatalf("%+v ran twice", r)
		}
		runs[r][event] = at
	}
	seen := map[string]bool{}
	for state, finalEvent := range map[queue.State]string{queue.Completed: "done", queue.Dead: "failed"} {
		for _, job := range testutil.Must(q.List(t.Context(), state, queue.ListOptions{Limit: *killJobs})).Jobs {
			if runs[run{job.Data, job.Attempt}][finalEvent] == 0 || (state == queue.Dead) != (testutil.Must(strconv.Atoi(job.Data))%100 == 0) {
				t.Fatalf("the journal has no matching event for job %+v", job)
			}
			var releasedAt int64 // when the attempts so far had released it
			for attempt := 1; attempt <= job.Attempt; attempt++ {
				r := runs[run{job.Data, attempt}]
				if r["start"] != 0 && r["start"] < releasedAt {
					t.Fatalf("attempt %d of job %s started %d µs before the previous one released it", attempt, job.Data, releasedAt-r["start"])
				}
				if releasedAt = max(releasedAt, r["lease"]); r["failed"] != 0 {
					releasedAt = min(r["lease"], r["failed"])
				}
			}
			if seen[job.Data] = true; job.LastError == bollard.JobLeaseExpiredMessage {
				abandoned++
			}
		}
	}
	testutil.RequireEqual(t, len(seen), *killJobs)
	return abandoned
}
