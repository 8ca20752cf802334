package main

import (
	"context"
	"fmt"
	"time"

	"github.com/bollard-go/bollard/queue"
)

// runWorker runs jobs until ctx is canceled. A job runs at least once, so a mail can be sent
// twice if a replica dies just after sending it.
func (s *shop) runWorker(ctx context.Context) error {
	return queue.Work(ctx, queue.WorkOptions{Timeout: time.Minute, Grace: shutdownTimeout},
		queue.Handle(s.receipts, s.sendReceipt), queue.Handle(s.reports, s.sendReport))
}

// runSchedule runs on every replica. Together they enqueue one report a day.
func (s *shop) runSchedule(ctx context.Context) error {
	return s.reports.Schedule(ctx, "daily", "0 6 * * *", struct{}{})
}

func (s *shop) sendReceipt(ctx context.Context, job *queue.Job[order]) error {
	o := job.Data
	return s.backend.sendMail(ctx, o.User, fmt.Sprintf("order %d: %d.%02d", o.Number, o.Cents/100, o.Cents%100))
}

// sendReport modifies no state, so it is safe to retry.
func (s *shop) sendReport(ctx context.Context, _ *queue.Job[struct{}]) error {
	views, err := s.views.Get(ctx, "products")
	if err != nil {
		return err
	}
	last, err := s.numbers.Current(ctx, "orders")
	if err != nil {
		return err
	}
	return s.backend.sendMail(ctx, "owner", fmt.Sprintf("%d views so far; the last order is %d", views, last))
}
