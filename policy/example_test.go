package policy_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/policy"
)

func ExampleWrap() {
	engine := memory.New(memory.Options{})
	store, err := policy.Wrap(engine, policy.Config{
		DenyCache: &policy.DenyCache{},
		Retry:     &policy.Retry{},
		Breaker:   &policy.Breaker{FailureThreshold: 3},
		Timeout:   time.Second,
		Fallback:  policy.FailOpen(),
		Observer: policy.Observer{
			Done: func(_ context.Context, e policy.Event) {
				fmt.Printf("%s: %v after %d attempts; fallback: %t\n", e.Feature, e.Outcome, e.Attempts, e.Fallback)
			},
			BreakerChanged: func(c policy.BreakerChange) { fmt.Println("the breaker is", c.To) },
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	api, err := limiter.New(store, "api", limiter.FixedWindow{Limit: 100, Window: time.Minute})
	if err != nil {
		log.Fatal(err)
	}

	engine.SetError(errors.New("an outage"))
	for range 2 {
		if _, err := api.Allow(context.Background(), "alice"); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// the breaker is open
	// api: allowed after 3 attempts; fallback: true
	// api: allowed after 0 attempts; fallback: true
}

// Limiters on one engine can fail in different ways.
func ExampleWithFallback() {
	engine, local := memory.New(memory.Options{}), memory.New(memory.Options{})
	defer engine.Close()
	defer local.Close()
	engine.SetError(errors.New("an outage"))

	for _, fallback := range []policy.Fallback{policy.FailOpen(), policy.FailClosed(), policy.FailTo(local)} {
		store, err := policy.WithFallback(engine, fallback)
		if err != nil {
			log.Fatal(err)
		}
		l, err := limiter.New(store, "api", limiter.SlidingWindow{Limit: 1, Window: time.Hour})
		if err != nil {
			log.Fatal(err)
		}
		results, err := l.AllowBatch(context.Background(), []string{"alice", "alice"})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(results[0].Allowed, results[1].Allowed)
	}
	// Output:
	// true true
	// false false
	// true false
}
