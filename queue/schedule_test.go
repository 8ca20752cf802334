package queue_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func (b memoryFixture) startSchedule(expression string, opts ...queue.Option) (stop func()) {
	q := openQueue(b.store, queue.Options{})
	return runInBackground(b.T, func(ctx context.Context) error { return q.Schedule(ctx, "s", expression, "tick", opts...) })
}

// formatTicks lists when the waiting jobs were enqueued.
func (b memoryFixture) formatTicks(layout string) string {
	var times []string
	for _, job := range testutil.Must(openQueue(b.store, queue.Options{}).List(b.ctx, queue.Ready, queue.ListOptions{})).Jobs {
		times = append(times, job.EnqueuedAt.UTC().Format(layout))
	}
	return strings.Join(times, " ")
}

// newTickCase expects three replicas to give these jobs, as day and time in UTC.
func newTickCase(start string, duration time.Duration, expression, expected string) func(memoryFixture) {
	return func(b memoryFixture) {
		time.Sleep(time.Until(testutil.Must(time.Parse("2006-01-02T15:04", start))))
		for range 3 {
			b.startSchedule(expression)
		}
		synctest.Sleep(duration)
		testutil.RequireEqual(b, b.formatTicks("2T15:04"), expected)
	}
}

func TestSchedule_InFakeTime(t *testing.T) {
	const day, berlin = 24 * time.Hour, "CRON_TZ=Europe/Berlin "
	runInFakeTime(t, map[string]func(memoryFixture){
		"ten ticks give ten jobs, though the clocks skip one": newTickCase("2027-03-23T00:00", 10*day, berlin+"30 2 * * *",
			"23T01:30 24T01:30 25T01:30 26T01:30 27T01:30 28T01:00 29T00:30 30T00:30 31T00:30 1T00:30"),
		"a time that occurs twice ticks once":                 newTickCase("2027-10-30T00:00", 3*day, berlin+"30 2 * * *", "30T00:30 31T00:30 1T01:30"),
		"several repeated times each tick once":               newTickCase("2027-10-31T00:10", 3*time.Hour, berlin+"0,30 2,3 * * *", "31T00:30 31T02:00 31T02:30"),
		"a start during the repeated hour enqueues no job":    newTickCase("2027-10-31T01:10", day, berlin+"30 2 * * *", ""),
		"a skipped time after another ticks":                  newTickCase("2027-03-28T00:00", 3*time.Hour, berlin+"30 1,2 * * *", "28T00:30 28T01:00"),
		"every hour means every real hour":                    newTickCase("2027-10-30T23:00", 4*time.Hour, berlin+"30 * * * *", "30T23:30 31T00:30 31T01:30 31T02:30"),
		"an hourly expression follows elapsed time in spring": newTickCase("2027-03-28T00:00", 2*time.Hour, berlin+"30 * * * *", "28T00:30 28T01:30"),
		"a midnight that does not exist ticks":                newTickCase("2018-11-03T00:00", 3*day, "TZ=America/Sao_Paulo @daily", "3T03:00 4T03:00 5T02:00"),
		"a change of half an hour is followed":                newTickCase("2027-10-01T00:00", 3*day, "TZ=Australia/Lord_Howe 15 2 * * *", "1T15:45 2T15:30 3T15:15"),
		"either day field may match, in UTC":                  newTickCase("2000-01-01T00:00", 6*day, "0 9 5 * MON", "3T09:00 5T09:00"),
		"ticks that were missed give one job": func(b memoryFixture) {
			stop := b.startSchedule("@hourly")
			synctest.Sleep(90 * time.Minute)
			stop()
			synctest.Sleep(5 * time.Hour)
			b.startSchedule("@hourly")
			b.startSchedule("@hourly")
			synctest.Sleep(time.Hour)
			testutil.RequireEqual(b, b.formatTicks("15:04"), "01:00 06:30 07:00")
		},
		"a changed expression or zone starts from now, and a reformatted one does not": func(b memoryFixture) {
			for _, expression := range []string{"30 13 * * *", "0 16 * * *", "TZ=Asia/Tokyo 0 16 * * *", " cron_tz=Asia/Tokyo  0 16 * * *"} {
				stop := b.startSchedule(expression)
				synctest.Sleep(time.Minute)
				stop()
				synctest.Sleep(36*time.Hour - time.Minute)
			}
			testutil.RequireEqual(b, b.formatTicks("2T15:04"), "5T12:00")
		},
		"replicas with different expressions do not keep restarting the schedule": func(b memoryFixture) {
			b.startSchedule("@every 10m")
			synctest.Sleep(30 * time.Second)
			b.startSchedule("@every 11m")
			synctest.Sleep(25 * time.Minute)
			testutil.RequireEqual(b, b.formatTicks("15:04:05"), "00:10:30 00:20:30")
		},
		"a tick is retried after an outage, and an interval keeps its phase": func(b memoryFixture) {
			b.startSchedule("@every 90s")
			synctest.Sleep(80 * time.Second)
			b.store.SetError(errInjected)
			synctest.Sleep(40 * time.Second)
			b.store.SetError(nil)
			synctest.Sleep(time.Minute + time.Second)
			testutil.RequireEqual(b, b.formatTicks("15:04")+b.formatTicks(":05")[3:], "00:02 00:03 :00")
		},
		"with an ID, runs do not overlap": func(b memoryFixture) {
			b.startSchedule("*/10 * * * * *", queue.ID("only"))
			starts := make(chan int, 9)
			startWorker(b.T, openQueue(b.store, queue.Options{}), queue.WorkOptions{}, func(ctx context.Context, job *textJob) error {
				starts <- time.Now().Second()
				return newSleepHandler(15*time.Second)(ctx, job)
			})
			testutil.RequireEqual(b, [3]int{<-starts, <-starts, <-starts}, [3]int{10, 30, 50})
		},
	})
}
