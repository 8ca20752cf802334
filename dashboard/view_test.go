package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func TestPages_ExplainMissingData(t *testing.T) {
	runOnEachEngine(t, func(f *fixture) {
		f.getPage("?").require(http.StatusOK, "No queues yet", "same server and prefix")
		f.getPage("?view=queue&name=mial").require(http.StatusNotFound, "Queue mial has had no job")
		f.getPage("?view=job&name=mail&id=gone").require(http.StatusNotFound, "has no job gone", "Back to the queue")
		f.getPage("?view=locks&name=orders").require(http.StatusOK, "no held key")
		f.getPage("?view=server").require(http.StatusOK, "topology")
	})
}

func TestPages_ExplainOutage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testutil.Must(engine.Open("redis://:hunter2@127.0.0.1:"+testserver.ReservePort(t))))
	for _, query := range []string{"?", "?view=queue&name=a", "?view=job&name=a&id=b", "?view=limits&name=a&key=b", "?view=locks&name=a"} {
		body := f.getPage(query).require(http.StatusServiceUnavailable, "The store is unavailable").Body.String()
		testutil.AssertEqual(t, strings.Contains(body, "data-live") && !strings.Contains(body, "hunter2"), true, body)
	}
	f.getPage("?view=server").require(http.StatusServiceUnavailable, "Fix: start the server")
}

func TestQueue_CorruptOneCanBeCleared(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	f := newFixture(t, testutil.Must(engine.Open(server.URL("redis")+"?timeout=20s")))
	f.createDeadJobs(f.newQueue("broken"), "x", "a")
	f.createDeadJobs(f.newQueue("mail"), "x", "a")
	for _, key := range server.ListKeys() {
		if strings.Contains(key, "broken") {
			server.Do("SET", key, "other")
		}
	}
	f.getPage("?").require(http.StatusOK, "broken cannot be read", "mail 1 dead job")
	f.getPage("?view=queue&name=broken").require(http.StatusOK, "corrupt data", "Clear")
	f.postForm("?view=queue&name=broken", "action=clear").require(http.StatusOK, "cannot be counted").submitDialog().followRedirect().require(http.StatusOK, "1 of 1 listed")
}

func TestOverview_ShowsMetricsAndAlerts(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newMemoryFixture(t)
		testutil.Must(f.newQueue("stalled").Enqueue(t.Context(), "x", queue.Low))
		q := testutil.Must(queue.New[string](f.store, "mail", queue.Options{MaxAttempts: 1, Logger: slog.New(slog.DiscardHandler)}))
		testutil.Must(q.EnqueueMany(t.Context(), []string{"ok", "ok", "bad"}))
		testutil.Must(q.Enqueue(t.Context(), "ok", queue.Delay(time.Hour)))
		go func() {
			_ = q.Work(t.Context(), func(_ context.Context, job *queue.Job[string]) error {
				if time.Sleep(2 * time.Second); job.Data == "bad" {
					return errors.New("bounced")
				}
				return nil
			}, queue.WorkOptions{})
		}()
		time.Sleep(90 * time.Minute)
		f.getPage("?").require(http.StatusOK, "stalled no workers backlog 1 0 0 0 0 0 1h 30m", "mail 1 dead job 0 0 0 0 3 1 – 1/1")
		f.getPage("?view=queue&name=mail&tab=workers").require(http.StatusOK,
			"Processed 4 peak 3 Jan 1 00:00 UTC: 3 Jan 1 01:00 UTC: 1", "Failed 1 peak 1", "Mean duration 2s", "healthy 0 /10")
		f.getPage("?view=queue&name=mail&period=day").require(http.StatusOK, "Processed 4 peak 4 Jan 1: 4")
	})
}

// countingStore counts the queues and the jobs that are read.
type countingStore struct {
	bollard.Store
	queueCount, jobCount atomic.Int64
}

func (s *countingStore) QueueGet(ctx context.Context, r bollard.QueueGetRequest) (bollard.QueueGetReply, error) {
	s.queueCount.Add(1)
	return s.Store.QueueGet(ctx, r)
}

func (s *countingStore) JobList(ctx context.Context, r bollard.JobListRequest) (bollard.JobListReply, error) {
	reply, err := s.Store.JobList(ctx, r)
	s.jobCount.Add(int64(len(reply.Jobs)))
	return reply, err
}

var rowPattern = regexp.MustCompile(`<tr id="([^"]*)"`)

// countRows follows the Next links from query, and returns the number of distinct rows.
func (f *fixture) countRows(query string, afterPage func()) int {
	rows := map[string]bool{}
	for next := []string{query}; len(next) > 0; afterPage() {
		page := f.getPage(next[0]).require(http.StatusOK)
		for _, row := range page.findAll(rowPattern) {
			testutil.AssertEqual(f, rows[row], false, "a row is repeated")
			rows[row] = true
		}
		next = page.findAll(nextPattern)
	}
	return len(rows)
}

func TestPages_ReadBoundedAmounts(t *testing.T) {
	t.Parallel()
	f := newMemoryFixture(t)
	for i := range 600 {
		q := f.newQueue(fmt.Sprintf("tenant-%03d", i))
		if testutil.Must(q.Enqueue(t.Context(), "x", queue.Delay(time.Hour))); i%299 == 0 {
			testutil.RequireNoError(t, q.Pause(t.Context()))
		}
	}
	testutil.Must(f.newQueue("tenant-000").EnqueueMany(t.Context(), make([]string, 230)))
	store := &countingStore{Store: f.store}
	f.store = store
	for _, c := range []struct {
		query              string
		rowCount           int
		maxQueues, maxJobs int64
	}{
		{"?", 600, 50, 0},
		{"?search=NT-01", 10, 20, 0},
		{"?filter=attention", 3, 275, 0},
		{"?view=queue&name=tenant-000", 230, 2, 50},
	} {
		testutil.AssertEqual(t, f.countRows(c.query, func() {
			if queueCount, jobCount := store.queueCount.Swap(0), store.jobCount.Swap(0); queueCount > c.maxQueues || jobCount > c.maxJobs {
				t.Errorf("a page of %s read %d queues and %d jobs", c.query, queueCount, jobCount)
			}
		}), c.rowCount, c.query)
	}
}

func TestJob_FormatsPayload(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		payload, expected string
		isTruncated       bool
	}{
		"exact JSON":   {`{"z":18446744073709551617,"a":[1.10,"\"\u202e"],"z":null}`, "{\n  \"z\": 18446744073709551617,\n  \"a\": [\n    1.10,\n    \"\\\"\\u202e\"\n  ],\n  \"z\": null\n}", false},
		"text":         {"\n<b>\x1b\n\tline", "\n<b>\\x1b\n\tline", false},
		"binary":       {"\x00\xffab", "00000000  00 ff 61 62 ", false},
		"large text":   {strings.Repeat("é", 1<<20), "ééé", true},
		"large binary": {strings.Repeat("\xff", 1<<20), "00000ff0  ff", true},
		"large JSON":   {`["` + strings.Repeat("x", 1<<20) + `"]`, "[\n  \"xxx", true},
		"deep JSON":    {strings.Repeat("[", 9000) + strings.Repeat("]", 9000), "[\n  [\n    [", true},
	} {
		f := newMemoryFixture(t)
		testutil.Must(f.newQueue("mail").Enqueue(t.Context(), c.payload, queue.ID("a")))
		page := f.getPage("?view=job&name=mail&id=a").require(http.StatusOK)
		if text := html.UnescapeString(tagPattern.ReplaceAllString(page.Body.String(), "")); !strings.Contains(text, c.expected) || len(text) > 100<<10 {
			t.Errorf("%s: expected %q, actual %d bytes: %.1000q", name, c.expected, len(text), text)
		}
		testutil.AssertEqual(t, strings.Contains(page.getText(), "only the start"), c.isTruncated, name)
		testutil.AssertEqual(t, f.getPage("?view=download&part=payload&name=mail&id=a").Body.String() == c.payload, true, name)
	}
}

func TestQueue_ShowsGroupsSchedulesAndProgress(t *testing.T) {
	runOnEachEngine(t, func(f *fixture) {
		const page = "?view=queue&name=hooks"
		q := f.newQueue("hooks")
		for i := range 120 {
			testutil.Must(q.Enqueue(f.Context(), "x", queue.ID(fmt.Sprint("job-", i)), queue.Group("acme"), queue.OrderKey(fmt.Sprint("endpoint-", i/2))))
		}
		testutil.RequireNoError(f, testutil.Must(q.Claim(f.Context(), 1))[0].SetProgress(f.Context(), 1200, 5000))
		f.getPage(page+"&tab=groups").require(http.StatusOK, "acme 119 1")
		testutil.AssertEqual(f, f.countRows(page+"&tab=order_keys", func() {}), 60)
		testutil.AssertEqual(f, f.countRows(page+"&state=blocked", func() {}), 60)
		f.getPage("?view=job&name=hooks&id=job-0").require(http.StatusOK, "Progress 1,200 of 5,000", "Group acme Order key endpoint-0")
		f.postForm(page+"&state=blocked", "action=cancel&all=1").submitDialog().followRedirect().require(http.StatusOK, "60 jobs cancelled.")
		f.requireStats(q, queue.Stats{Ready: 59, Running: 1})

		go func() { _ = f.newQueue("reports").Schedule(f.Context(), "nightly", "@every 10h30m", "x") }()
		testutil.WaitUntil(f, "the schedule is listed", func() bool {
			return strings.Contains(f.getPage("?view=queue&name=reports&tab=schedules").getText(), "in 10h")
		})
	})
}

func TestQueue_EndsPageEarlyForLargePayloads(t *testing.T) {
	t.Parallel()
	f := newMemoryFixture(t)
	testutil.Must(f.newQueue("videos").EnqueueMany(t.Context(), slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 12)))
	page := f.getPage("?view=queue&name=videos")
	if rowCount := len(page.findAll(rowPattern)); rowCount > 5 || page.Body.Len() > 50<<10 {
		t.Errorf("the page has %d rows and %d bytes", rowCount, page.Body.Len())
	}
	testutil.AssertEqual(t, f.countRows("?view=queue&name=videos", func() {}), 12)
}
