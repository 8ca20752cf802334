package queue_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// startRecordingWorkers starts workers whose handlers run for duration. The result returns
// "payload@start" for the runs so far, with times since this call.
func startRecordingWorkers(b memoryFixture, q *queue.Queue[string], workerCount int, duration time.Duration) (getRuns func() string) {
	runs, origin := make(chan string, 100), time.Now()
	for range workerCount {
		startWorker(b.T, q, queue.WorkOptions{Concurrency: 1}, func(ctx context.Context, job *textJob) error {
			runs <- fmt.Sprintf("%s@%v", job.Data, time.Since(origin))
			return newSleepHandler(duration)(ctx, job)
		})
	}
	synctest.Wait()
	return func() string {
		synctest.Sleep(time.Hour)
		descriptions := make([]string, len(runs))
		for i := range descriptions {
			descriptions[i] = <-runs
		}
		return strings.Join(descriptions, " ")
	}
}

func TestGroup_InFakeTime(t *testing.T) {
	runInFakeTime(t, map[string]func(memoryFixture){
		"a throttled group starts its jobs the moment its rate allows": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{GroupRate: queue.Rate{Limit: 2, Per: 700 * time.Millisecond}})
			getRuns := startRecordingWorkers(b, q, 1, 0)
			testutil.Must(q.EnqueueMany(b.ctx, []string{"a", "a", "a", "a", "a"}, queue.Group("a")))
			synctest.Sleep(100 * time.Millisecond)
			testutil.Must(q.EnqueueMany(b.ctx, []string{"n", "n", "n"}))
			testutil.RequireEqual(b, getRuns(), "a@0s a@0s n@100ms n@100ms a@700ms a@700ms n@800ms a@1.4s")
		},
		"freed slots of a group wake as many workers": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{GroupMaxRunning: 2})
			getRuns := startRecordingWorkers(b, q, 5, 300*time.Millisecond)
			testutil.Must(q.EnqueueMany(b.ctx, []string{"a", "a", "a", "a", "a"}, queue.Group("a")))
			testutil.RequireEqual(b, getRuns(), "a@0s a@0s a@300ms a@300ms a@600ms")
		},
		"the next job of an order key starts the moment it is eligible": func(b memoryFixture) {
			q, key := openQueue(b.store, queue.Options{}), queue.OrderKey("k")
			getRuns := startRecordingWorkers(b, q, 3, 300*time.Millisecond)
			testutil.Must(q.EnqueueMany(b.ctx, []string{"1", "2"}, key))
			testutil.Must(q.Enqueue(b.ctx, "3", key, queue.Delay(time.Second), queue.Group("g")))
			testutil.RequireEqual(b, getRuns(), "1@0s 2@300ms 3@1s")
		},
		"a debounced job runs at its maximum delay, and after the last enqueue": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			getRuns := startRecordingWorkers(b, q, 2, time.Second)
			for i := range 8 {
				testutil.Must(q.Enqueue(b.ctx, fmt.Sprint(i), queue.Debounce("k", 3*time.Second, 9*time.Second)))
				synctest.Sleep(2 * time.Second)
			}
			testutil.RequireEqual(b, getRuns(), "4@9s 7@17s")
		},
		"a schedule can debounce its ticks": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			runInBackground(b.T, func(ctx context.Context) error {
				return q.Schedule(ctx, "s", "TZ=Asia/Tokyo @hourly", "", queue.Debounce("k", 0, 0))
			})
			synctest.Sleep(150 * time.Minute)
			b.requireStats(q, queue.Stats{Ready: 1})
			status := testutil.Must(q.ListSchedules(b.ctx))[0]
			testutil.RequireEqual(b, status.Expression, "CRON_TZ=Asia/Tokyo @hourly")
			testutil.RequireEqual(b, [2]time.Duration{time.Since(status.LastRunAt), time.Until(status.NextRunAt)}, [2]time.Duration{30 * time.Minute, 30 * time.Minute})
		},
	})
}
