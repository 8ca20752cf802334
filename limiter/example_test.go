package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/limiter"
)

func Example() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()

	// Bursts of 2, and 100 a day.
	api, err := limiter.New(store, "api",
		limiter.TokenBucket{Capacity: 2, Refill: 1, Per: time.Minute},
		limiter.FixedWindow{Limit: 100, Window: 24 * time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		r, err := api.Allow(ctx, "ann")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(r.Allowed, r.Remaining, r.RetryAfter.Round(time.Minute))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 1m0s
}

func ExampleAllowAll() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	tenants, _ := limiter.New(store, "tenants", limiter.SlidingWindow{Limit: 10, Window: time.Hour})
	users, _ := limiter.New(store, "users", limiter.SlidingWindow{Limit: 1, Window: time.Hour})

	for range 2 {
		r, err := limiter.AllowAll(ctx,
			limiter.Check{Limiter: tenants, Key: "acme"},
			limiter.Check{Limiter: users.In("acme"), Key: "ann"})
		fmt.Println(r.Allowed, r.Check, err)
	}
	r, _ := tenants.Peek(ctx, "acme")
	fmt.Println("the tenant has", r.Remaining)
	// Output:
	// true 1 <nil>
	// false 1 <nil>
	// the tenant has 9
}

func ExampleLimiter_AllowBatch() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	mail, _ := limiter.New(store, "mail", limiter.IndividualFixedWindow{Limit: 1, Window: time.Hour})

	results, _ := mail.AllowBatch(ctx, []string{"ann", "bob", "ann"})
	for _, r := range results {
		fmt.Println(r.Allowed)
	}
	// Output:
	// true
	// true
	// false
}

func ExampleLimiter_Wait() {
	store := memory.New(memory.Options{})
	defer store.Close()
	partner, _ := limiter.New(store, "partner", limiter.TokenBucket{Capacity: 1, Refill: 1, Per: time.Hour})

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	fmt.Println(partner.Wait(ctx, "search"))
	// The next token is an hour away, so this returns at once.
	fmt.Println(errors.Is(partner.Wait(ctx, "search"), context.DeadlineExceeded))
	// Output:
	// <nil>
	// true
}

func ExampleLimiter_Block() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	logins, _ := limiter.New(store, "logins", limiter.SlidingWindow{Limit: 5, Window: time.Minute})

	_ = logins.Block(ctx, "ann", time.Hour)
	r, _ := logins.Allow(ctx, "ann")
	fmt.Println(r.Allowed, r.RetryAfter.Round(time.Minute))

	_ = logins.Reset(ctx, "ann")
	r, _ = logins.Allow(ctx, "ann")
	fmt.Println(r.Allowed)
	// Output:
	// false 1h0m0s
	// true
}
