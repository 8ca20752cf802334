package queue_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/queue"
)

type Email struct{ To string }

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store := memory.New(memory.Options{})
	defer store.Close()

	emails, err := queue.New[Email](store, "emails", queue.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := emails.Enqueue(ctx, Email{To: "ann@example.com"}); err != nil {
		log.Fatal(err)
	}
	err = emails.Work(ctx, func(_ context.Context, job *queue.Job[Email]) error {
		fmt.Println("sending to", job.Data.To)
		stop() // a service would stop on a signal
		return nil
	}, queue.WorkOptions{Concurrency: 20})
	fmt.Println(err)
	// Output:
	// sending to ann@example.com
	// <nil>
}

func ExampleID() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	reports, _ := queue.New[string](store, "reports", queue.Options{})

	for range 2 {
		id, err := reports.Enqueue(ctx, "acme", queue.ID("report-acme"), queue.UniqueFor(time.Hour), queue.High)
		fmt.Println(id, errors.Is(err, bollard.ErrConflict))
	}
	// Output:
	// report-acme false
	// report-acme true
}

func ExampleWork() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store := memory.New(memory.Options{})
	defer store.Close()
	orders, _ := queue.New[int](store, "orders", queue.Options{})
	emails, _ := queue.New[Email](store, "emails", queue.Options{})
	_, _ = orders.Enqueue(ctx, 7)

	_ = queue.Work(ctx, queue.WorkOptions{Timeout: time.Minute},
		queue.Handle(orders, func(ctx context.Context, job *queue.Job[int]) error {
			fmt.Println("packing order", job.Data)
			_, err := emails.Enqueue(ctx, Email{To: "ann@example.com"})
			return err
		}),
		queue.Handle(emails, func(_ context.Context, job *queue.Job[Email]) error {
			fmt.Println("sending to", job.Data.To)
			stop()
			return nil
		}))
	// Output:
	// packing order 7
	// sending to ann@example.com
}

func ExampleQueue_Claim() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	q, _ := queue.New[string](store, "uploads", queue.Options{})
	_, _ = q.EnqueueMany(ctx, []string{"good", "too early", "missing file"})

	jobs, _ := q.Claim(ctx, 10)
	_ = jobs[0].Complete(ctx)
	_ = jobs[1].Fail(ctx, queue.Snooze(time.Minute))
	_ = jobs[2].Fail(ctx, queue.Permanent(errors.New("no such file")))

	stats, _ := q.Stats(ctx)
	fmt.Printf("%+v\n", stats)
	// Output: {Ready:0 Delayed:1 Running:0 Completed:1 Dead:1 Blocked:0 Paused:false}
}

// A tool needs to know neither the type nor the options of a queue.
func ExampleQueue_List() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	emails, _ := queue.New[Email](store, "emails", queue.Options{})
	_, _ = emails.Enqueue(ctx, Email{To: "ann@example.com"}, queue.Low)

	names, _ := queue.Names(ctx, store)
	q, _ := queue.New[[]byte](store, names[0], queue.Options{})
	for o := (queue.ListOptions{}); ; {
		page, err := q.List(ctx, queue.Ready, o)
		if err != nil {
			log.Fatal(err)
		}
		for _, job := range page.Jobs {
			fmt.Printf("%s: %s %v\n", q.Name(), job.Data, job.Priority)
		}
		if o.Cursor = page.Next; o.Cursor == "" {
			break
		}
	}
	// Output: emails: {"To":"ann@example.com"} low
}

func ExampleQueue_Schedule() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store := memory.New(memory.Options{})
	defer store.Close()
	q, _ := queue.New[string](store, "maintenance", queue.Options{})

	go func() {
		if err := q.Schedule(ctx, "cleanup", "CRON_TZ=Europe/Berlin * * * * * *", "clean up"); err != nil {
			log.Print(err)
		}
	}()
	_ = q.Work(ctx, func(_ context.Context, job *queue.Job[string]) error {
		fmt.Println(job.Data)
		stop()
		return nil
	}, queue.WorkOptions{Concurrency: 1})
	// Output: clean up
}
