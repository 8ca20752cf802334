package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
)

type task struct {
	Tenant  string `json:"tenant"`
	OrderID uint64 `json:"order_id"`
	To      string `json:"to,omitempty"`
}

var tenants = []string{"acme", "globex", "initech", "umbrella"}

func newTask() task {
	return task{Tenant: tenants[rand.N(len(tenants))], OrderID: rand.Uint64()}
}

// shop produces and consumes jobs, calls a limiter and holds locks, until its context is canceled.
type shop struct {
	store bollard.Store
	tasks sync.WaitGroup

	emails, webhooks, reports, imports *queue.Queue[task]
}

func startShop(ctx context.Context, store bollard.Store) (*shop, error) {
	s := &shop{store: store}
	for _, q := range []struct {
		field                    **queue.Queue[task]
		name                     string
		jobsPerHour, failureRate float64
	}{
		{&s.emails, "emails", 7200, .004}, {&s.webhooks, "webhooks", 3600, .03}, {&s.reports, "reports", 90, .01}, {&s.imports, "imports", 300, 0},
	} {
		var err error
		if *q.field, err = queue.New[task](store, q.name, queue.Options{MaxAttempts: 5, Logger: slog.New(slog.DiscardHandler)}); err != nil {
			return nil, err
		}
		if err = simulateHistory(ctx, store, q.name, q.jobsPerHour, q.failureRate); err != nil {
			return nil, err
		}
	}
	return s, errors.Join(s.startQueues(ctx), s.startLimiter(ctx), s.startLocks(ctx))
}

// startTask runs f in the background, and logs its error.
func (s *shop) startTask(ctx context.Context, f func() error) {
	s.tasks.Go(func() {
		if err := f(); err != nil && ctx.Err() == nil {
			log.Print(err)
		}
	})
}

// startPeriodicTask runs f now, and then again after each interval.
func (s *shop) startPeriodicTask(ctx context.Context, interval time.Duration, f func() error) {
	s.startTask(ctx, func() error {
		for {
			if err := f(); err != nil {
				return err
			}
			if err := sleepFor(ctx, interval); err != nil {
				return err
			}
		}
	})
}

func sleepFor(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *shop) startLimiter(ctx context.Context) error {
	api, err := limiter.New(s.store, "api",
		limiter.TokenBucket{Capacity: 100, Refill: 120, Per: time.Minute}, limiter.CalendarWindow{Limit: 1_000_000, Unit: limiter.Month})
	if err != nil {
		return err
	}
	s.startPeriodicTask(ctx, 100*time.Millisecond, func() error {
		_, err := api.Allow(ctx, newTask().Tenant)
		return err
	})
	return api.Block(ctx, "umbrella", time.Hour)
}

func (s *shop) startLocks(ctx context.Context) error {
	accounts, err := lock.New(s.store, "accounts", lock.Options{})
	if err != nil {
		return err
	}
	for i := range 7 {
		s.startPeriodicTask(ctx, time.Second, func() error {
			err := accounts.Do(ctx, tenants[i%3], func(ctx context.Context, _ *lock.Lock) error { return sleepFor(ctx, 20*time.Second) },
				lock.Label(fmt.Sprintf("billing-%d", i+1)))
			if errors.Is(err, lock.ErrNotHeld) { // it was force-released on the dashboard
				return nil
			}
			return err
		})
	}
	return nil
}
