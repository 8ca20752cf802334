package counter_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/engine/memory"
)

func Example() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	// A user's count starts again 15 minutes after their first failure.
	failures, err := counter.New(store, "login-failures", counter.Options{TTL: 15 * time.Minute})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(failures.Add(ctx, "ann", 1))
	fmt.Println(failures.Add(ctx, "ann", 1))
	fmt.Println(failures.GetMany(ctx, []string{"ann", "bob"}))
	// Output:
	// 1 <nil>
	// 2 <nil>
	// [2 0] <nil>
}

func ExampleCounter_GetAndReset() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	usage, _ := counter.New(store, "bytes-sent", counter.Options{})
	_, _ = usage.Add(ctx, "acme", 4096)

	fmt.Println(usage.GetAndReset(ctx, "acme"))
	fmt.Println(usage.Get(ctx, "acme"))
	// Output:
	// 4096 <nil>
	// 0 <nil>
}

func ExampleSequence() {
	ctx, store := context.Background(), memory.New(memory.Options{})
	defer store.Close()
	invoices, _ := counter.NewSequence(store, "invoices")

	fmt.Println(invoices.AdvanceTo(ctx, "acme", 1000)) // the last number of the old system
	fmt.Println(invoices.Next(ctx, "acme"))
	fmt.Println(invoices.NextN(ctx, "acme", 10)) // 1002 to 1011
	fmt.Println(invoices.Current(ctx, "acme"))
	// Output:
	// 1000 <nil>
	// 1001 <nil>
	// 1002 <nil>
	// 1011 <nil>
}
