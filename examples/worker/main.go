// Worker sends some e-mails through a queue, one of which needs a second attempt
// and one of which cannot be sent. It runs on the memory engine, or on the server in
// BOLLARD_URL, where several can share the work. It stops when the queue is empty,
// or on an interrupt.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/queue"
)

type email struct {
	To string `json:"to"`
}

func main() {
	log.SetFlags(0)
	url, isSet := os.LookupEnv("BOLLARD_URL")
	if !isSet {
		url = "memory://"
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, url, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	store, err := engine.Open(url)
	if err != nil {
		return err
	}
	defer store.Close()

	emails, err := queue.New[email](store, "example-emails", queue.Options{MaxAttempts: 3})
	if err != nil {
		return err
	}
	if _, err := emails.EnqueueMany(ctx, []email{{"ann@example.com"}, {"busy@example.com"}, {"nobody"}}); err != nil {
		return err
	}
	if _, err := emails.Enqueue(ctx, email{"oncall@example.com"}, queue.Critical); err != nil {
		return err
	}

	workCtx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		waitUntilEmpty(workCtx, emails)
	}()
	sentLog := log.New(out, "sent to ", 0)
	err = emails.Work(workCtx, func(_ context.Context, job *queue.Job[email]) error {
		switch to := job.Data.To; {
		case !strings.Contains(to, "@"):
			return queue.Permanent(fmt.Errorf("%q is not an email address", to))
		case strings.HasPrefix(to, "busy") && job.Attempt == 1:
			return errors.New("the mailbox is busy")
		}
		sentLog.Printf("%s on attempt %d", job.Data.To, job.Attempt)
		return nil
	}, queue.WorkOptions{Concurrency: 1, Timeout: time.Minute})
	if err != nil || ctx.Err() != nil {
		return err
	}

	dead, err := emails.List(ctx, queue.Dead, queue.ListOptions{})
	for _, job := range dead.Jobs {
		fmt.Fprintln(out, "dead:", job.LastError)
	}
	return err
}

func waitUntilEmpty(ctx context.Context, q *queue.Queue[email]) {
	for ctx.Err() == nil {
		if s, err := q.Stats(ctx); err == nil && s.Ready+s.Delayed+s.Running == 0 {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}
