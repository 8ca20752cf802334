package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/bollard-go/bollard/queue"
)

func (s *shop) startQueues(ctx context.Context) error {
	s.startTask(ctx, func() error {
		return queue.Work(ctx, queue.WorkOptions{Concurrency: 12, Grace: time.Millisecond},
			queue.Handle(s.emails, sendEmail), queue.Handle(s.webhooks, deliverWebhook), queue.Handle(s.reports, buildReport))
	})
	s.startTask(ctx, func() error {
		return s.reports.Schedule(ctx, "nightly-sales", "CRON_TZ=Europe/Berlin 30 2 * * *", newTask())
	})
	s.startTask(ctx, func() error { return s.emails.Schedule(ctx, "digest", "@every 5m", task{To: "team@example.com"}) })
	s.startPeriodicTask(ctx, 500*time.Millisecond, func() error { return s.enqueueEmail(ctx, "ann@example.com", queue.Delay(rand.N(20*time.Second))) })
	s.startPeriodicTask(ctx, time.Minute, func() error { return s.enqueueEmail(ctx, "") })
	s.startPeriodicTask(ctx, time.Second, func() error { return s.enqueueWebhook(ctx) })
	s.startPeriodicTask(ctx, 20*time.Second, func() error { return s.startReport(ctx) })

	// No worker serves this queue, so it needs attention.
	backlog := make([]task, 2500)
	for i := range backlog {
		backlog[i] = newTask()
	}
	_, err := s.imports.EnqueueMany(ctx, backlog, queue.Low)
	return err
}

func (s *shop) enqueueEmail(ctx context.Context, to string, options ...queue.Option) error {
	email := newTask()
	email.To = to
	_, err := s.emails.Enqueue(ctx, email, append(options, queue.Metadata(map[string]string{"request_id": fmt.Sprintf("%016x", rand.Uint64())}))...)
	return err
}

func sendEmail(ctx context.Context, job *queue.Job[task]) error {
	if job.Data.To == "" {
		return queue.Permanent(errors.New("smtp: 501 the recipient's address is empty"))
	}
	return sleepFor(ctx, rand.N(time.Second))
}

func (s *shop) enqueueWebhook(ctx context.Context) error {
	event := newTask()
	_, err := s.webhooks.Enqueue(ctx, event, queue.Group(event.Tenant), queue.OrderKey(event.Tenant+".example.com/hooks"))
	return err
}

func deliverWebhook(ctx context.Context, job *queue.Job[task]) error {
	if rand.N(10) == 0 {
		return fmt.Errorf("POST https://%s.example.com/hooks: 503 Service Unavailable", job.Data.Tenant)
	}
	return sleepFor(ctx, rand.N(3*time.Second))
}

func (s *shop) startReport(ctx context.Context) error {
	w := queue.NewWorkflow()
	sales, refunds, stock := w.Add(s.reports, newTask()), w.Add(s.reports, newTask()), w.Add(s.reports, newTask())
	summary := w.Add(s.reports, newTask(), queue.DependsOn(sales, refunds))
	w.Add(s.emails, task{To: "finance@example.com"}, queue.DependsOn(summary, stock))
	w.Add(s.webhooks, newTask(), queue.DependsOn(summary))
	_, err := w.Start(ctx)
	return err
}

func buildReport(ctx context.Context, job *queue.Job[task]) error {
	const pageCount = 20
	for page := range int64(pageCount) {
		if err := errors.Join(sleepFor(ctx, 500*time.Millisecond), job.SetProgress(ctx, page+1, pageCount)); err != nil {
			return err
		}
	}
	return job.SetResult(map[string]int{"pages": pageCount, "rows": rand.N(100_000)})
}
