package queue_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func TestNew_ValidatesPayloadType(t *testing.T) {
	type unexportedEmail struct{ recipient string }
	type address struct{ City string }
	type order struct {
		Address address `json:",embed"`
		Price   int     `json:"price€"`
	}
	runInFakeTime(t, map[string]func(memoryFixture){
		"a type that always encodes as {} is rejected": func(f memoryFixture) {
			_ = unexportedEmail{recipient: "ann"}
			_, err := queue.New[unexportedEmail](f.store, "q", queue.Options{})
			testutil.RequireErrorContains(f, err, bollard.ErrInvalid, "unexportedEmail")
			testutil.Must(queue.New[struct{}](f.store, "q", queue.Options{}))
			testutil.Must(queue.New[time.Time](f.store, "q", queue.Options{}))
		},
		"embedded fields and non-ASCII names round-trip": func(f memoryFixture) {
			q, expected := testutil.Must(queue.New[order](f.store, "q", queue.Options{})), order{address{"Oslo"}, 7}
			testutil.Must(q.Enqueue(f.ctx, expected))
			testutil.RequireEqual(f, testutil.Must(q.Claim(f.ctx, 1))[0].Data, expected)
		},
	})
}

func TestQueue_RedactsIdentifiers(t *testing.T) {
	const id = "ann@example.com"
	requireRedacted := func(f memoryFixture, text string, hashCount int) {
		f.Helper()
		if strings.Contains(text, id) || strings.Count(text, bollard.HashKey(id)) != hashCount {
			f.Fatalf("expected %d hashes and no plain ID in %q", hashCount, text)
		}
	}
	runInFakeTime(t, map[string]func(memoryFixture){
		"in logs": func(f memoryFixture) {
			var log bytes.Buffer
			q := openQueue(f.store, queue.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			testutil.Must(q.Enqueue(f.ctx, "", queue.ID(id)))
			stopWorker := startWorker(f.T, q, queue.WorkOptions{}, func(_ context.Context, job *textJob) error {
				if job.Attempt > 1 {
					time.Sleep(time.Minute)
				}
				return errInjected
			})
			synctest.Sleep(2 * time.Second)
			stopWorker()
			f.store.SetError(errInjected)
			stopSchedule := runInBackground(f.T, func(ctx context.Context) error { return q.Schedule(ctx, id, "@daily", "") })
			synctest.Wait()
			stopSchedule()
			synctest.Sleep(time.Minute)
			requireRedacted(f, log.String(), 3) // the failure, the ignored cancellation and the schedule
		},
		"in errors": func(f memoryFixture) {
			q := openQueue(f.store, queue.Options{})
			testutil.Must(q.Enqueue(f.ctx, "", queue.ID(id)))
			job := testutil.Must(q.Claim(f.ctx, 1))[0]
			for _, err := range []error{
				testutil.ErrorOf(q.Enqueue(f.ctx, "", queue.ID(id))), testutil.ErrorOf(q.EnqueueMany(f.ctx, []string{""}, queue.ID(id))),
				q.Retry(f.ctx, id), q.Delete(f.ctx, id), job.Extend(f.ctx, 0), q.Schedule(f.ctx, id, "", ""),
			} {
				requireRedacted(f, err.Error(), 1)
			}
		},
	})
}

func TestQueue_AttributesCancellationToCaller(t *testing.T) {
	runInFakeTime(t, map[string]func(memoryFixture){
		"no error or log line reports a store failure": func(f memoryFixture) {
			var log bytes.Buffer
			q := openQueue(f.store, queue.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			ctx, cancel := context.WithCancel(f.ctx)
			cancel()
			for _, err := range []error{
				testutil.ErrorOf(q.Enqueue(ctx, "")), testutil.ErrorOf(q.EnqueueMany(ctx, []string{""})),
				testutil.ErrorOf(q.Claim(ctx, 1)), testutil.ErrorOf(q.Stats(ctx)), q.Cancel(ctx, "a"),
			} {
				testutil.RequireErrorIs(f, err, context.Canceled, bollard.ErrUnavailable)
				testutil.RequireEqual(f, strings.Contains(err.Error(), "store unavailable"), false, err.Error())
			}
			testutil.RequireNoError(f, q.Work(ctx, newSleepHandler(0), queue.WorkOptions{}))
			testutil.RequireNoError(f, q.Schedule(ctx, "s", "@daily", ""))
			testutil.RequireEqual(f, log.String(), "")
		},
	})
}

func TestAroundRun_FailsAttemptIfNextIsNotCalled(t *testing.T) {
	runInFakeTime(t, map[string]func(memoryFixture){
		"the job is not completed": func(f memoryFixture) {
			q := openQueue(f.store, queue.Options{
				MaxAttempts: 1, AroundRun: func(context.Context, queue.Run, func(context.Context) error) error { return nil },
			})
			testutil.Must(q.Enqueue(f.ctx, ""))
			startWorker(f.T, q, queue.WorkOptions{}, newSleepHandler(0))
			f.requireStats(q, queue.Stats{Dead: 1})
		},
	})
}
