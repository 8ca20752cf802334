// Quickstart shows each feature at work. It runs on the memory engine, or on the server in
// BOLLARD_URL.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
	"github.com/bollard-go/bollard/session"
)

func main() {
	log.SetFlags(0)
	url, isSet := os.LookupEnv("BOLLARD_URL")
	if !isSet {
		url = "memory://"
	}
	if err := runAll(context.Background(), url, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// A demo has what every feature needs. Its user is new in each run, so runs share no state.
type demo struct {
	store  bollard.Store
	user   string
	output io.Writer
}

func runAll(ctx context.Context, url string, output io.Writer) error {
	store, err := engine.Open(url)
	if err != nil {
		return err
	}
	defer store.Close()

	d := demo{store, rand.Text(), output}
	for _, run := range []func(context.Context) error{d.limitRequests, d.holdLock, d.runJob, d.cacheValue, d.createSession, d.countSeats} {
		if err := run(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d demo) limitRequests(ctx context.Context) error {
	api, err := limiter.New(d.store, "quickstart", limiter.SlidingWindow{Limit: 2, Window: time.Minute})
	if err != nil {
		return err
	}
	for request := 1; request <= 3; request++ {
		result, err := api.Allow(ctx, d.user)
		if err != nil {
			return err
		}
		fmt.Fprintf(d.output, "limiter: request %d allowed: %t, %d left\n", request, result.Allowed, result.Remaining)
	}
	return api.Reset(ctx, d.user)
}

func (d demo) holdLock(ctx context.Context) error {
	accounts, err := lock.New(d.store, "quickstart", lock.Options{})
	if err != nil {
		return err
	}
	// The lease is renewed while the function runs, and released when it returns.
	return accounts.Do(ctx, d.user, func(ctx context.Context, _ *lock.Lock) error {
		_, err := accounts.TryAcquire(ctx, d.user)
		fmt.Fprintln(d.output, "lock: a second caller is refused:", errors.Is(err, lock.ErrLocked))
		return nil
	})
}

func (d demo) runJob(ctx context.Context) error {
	type email struct{ To string }
	emails, err := queue.New[email](d.store, "quickstart-"+d.user, queue.Options{})
	if err != nil {
		return err
	}
	if _, err := emails.Enqueue(ctx, email{To: "ann@example.com"}); err != nil {
		return err
	}
	// Work runs handlers until its context is canceled, usually in another process.
	workerCtx, stop := context.WithCancel(ctx)
	defer stop()
	if err := emails.Work(workerCtx, func(_ context.Context, job *queue.Job[email]) error {
		defer stop()
		fmt.Fprintf(d.output, "queue: sent an email to %s in attempt %d\n", job.Data.To, job.Attempt)
		return nil
	}, queue.WorkOptions{}); err != nil {
		return err
	}
	return emails.Clear(ctx)
}

func (d demo) cacheValue(ctx context.Context) error {
	plans, err := cache.New[string](d.store, "quickstart", cache.Options{TTL: time.Minute})
	if err != nil {
		return err
	}
	loadCount := 0
	for range 2 {
		plan, err := plans.GetOrLoad(ctx, d.user, func(context.Context) (string, error) {
			loadCount++ // a real loader queries the database
			return "premium", nil
		})
		if err != nil {
			return err
		}
		fmt.Fprintf(d.output, "cache: the plan is %s after %d load\n", plan, loadCount)
	}
	return plans.Delete(ctx, d.user)
}

func (d demo) createSession(ctx context.Context) error {
	type visit struct{ Theme string }
	sessions, err := session.New[visit](d.store, "quickstart", session.Options{})
	if err != nil {
		return err
	}
	token, err := sessions.Create(ctx, d.user, visit{Theme: "dark"})
	if err != nil {
		return err
	}
	current, err := sessions.Get(ctx, token)
	if err != nil {
		return err
	}
	fmt.Fprintln(d.output, "session: the theme is", current.Data.Theme)
	return sessions.RevokeAll(ctx, d.user) // log out everywhere
}

func (d demo) countSeats(ctx context.Context) error {
	seats, err := counter.New(d.store, "quickstart", counter.Options{TTL: time.Minute})
	if err != nil {
		return err
	}
	total, err := seats.Add(ctx, d.user, 3)
	if err != nil {
		return err
	}
	fmt.Fprintln(d.output, "counter: seats taken:", total)
	return nil
}
