package memory_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/engine/memory"
)

func ExampleNew() {
	store := memory.New(memory.Options{MaxBytes: 64 << 20})
	defer store.Close()
	visits, _ := counter.New(store, "visits", counter.Options{})
	fmt.Println(visits.Add(context.Background(), "home", 1))
	// Output: 1 <nil>
}

func ExampleStore_SetError() {
	store := memory.New(memory.Options{})
	defer store.Close()

	store.SetError(errors.New("the network is down"))
	fmt.Println(errors.Is(store.Ping(context.Background()), bollard.ErrUnavailable))
	store.SetError(nil)
	fmt.Println(store.Ping(context.Background()))
	// Output:
	// true
	// <nil>
}
