package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/lock"
)

func Example() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	invoices, err := lock.New(store, "invoices", lock.Options{})
	if err != nil {
		log.Fatal(err)
	}

	err = invoices.Do(ctx, "acme", func(_ context.Context, l *lock.Lock) error {
		fmt.Println("billing", l.Key())
		return nil
	}, lock.MaxWait(5*time.Second))
	fmt.Println(err)
	// Output:
	// billing acme
	// <nil>
}

// Permits make a lock a semaphore.
func ExampleLocker_TryAcquire() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	exports, _ := lock.New(store, "exports", lock.Options{Permits: 2})

	for range 3 {
		l, err := exports.TryAcquire(ctx, "acme")
		if errors.Is(err, lock.ErrLocked) {
			fmt.Println("two are running already")
			continue
		} else if err != nil {
			log.Fatal(err)
		}
		defer func() { _ = l.Release(ctx) }()
		fmt.Println("started")
	}
	// Output:
	// started
	// started
	// two are running already
}

// A resource that keeps the highest fence rejects a holder that has been replaced.
func ExampleLock_Fence() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	files, _ := lock.New(store, "files", lock.Options{})

	var highest int64
	write := func(l *lock.Lock) bool {
		highest = max(highest, l.Fence())
		return l.Fence() == highest
	}
	old, _ := files.Acquire(ctx, "report")
	_ = old.Release(ctx)
	current, _ := files.Acquire(ctx, "report")
	fmt.Println(write(current), write(old))
	// Output: true false
}

func ExampleLocker_Resume() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	uploads, _ := lock.New(store, "uploads", lock.Options{TTL: time.Hour})
	l, _ := uploads.Acquire(ctx, "video-7")
	token := l.Token()

	// In the process that finishes the work:
	resumed, err := uploads.Resume(ctx, "video-7", token)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(resumed.Release(ctx))
	// Output: <nil>
}
