package bollard_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/engine/memory"
)

// An error says whether the operation may have happened.
func Example_errors() {
	store := memory.New(memory.Options{})
	defer store.Close()
	seats, _ := counter.New(store, "seats", counter.Options{})

	store.SetError(errors.New("connection refused"))
	switch _, err := seats.Add(context.Background(), "acme", 1); {
	case errors.Is(err, bollard.ErrUnavailable):
		fmt.Println("not added; try again")
	case errors.Is(err, bollard.ErrOutcomeUnknown):
		fmt.Println("perhaps added; read it before trying again")
	}
	// Output: not added; try again
}

func ExampleSetDefault() {
	store := memory.New(memory.Options{})
	defer store.Close()
	bollard.SetDefault(store)
	defer bollard.SetDefault(nil)

	// Anywhere in the program, after that:
	seats, _ := counter.New(bollard.Default(), "seats", counter.Options{})
	fmt.Println(seats.Add(context.Background(), "acme", 3))
	// Output: 3 <nil>
}

func ExampleKeys() {
	keys, err := bollard.NewKeys("shop")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(keys.Prefix(bollard.KindCache))
	fmt.Println(keys.NamePrefix(bollard.KindCache, "pages:v2"))
	// Output:
	// shop:cache:
	// shop:cache:pages%3Av2:
}

func ExampleInspectStore() {
	store := memory.New(memory.Options{MaxBytes: 1 << 20})
	defer store.Close()
	reply, err := store.Inspect(context.Background(), bollard.InspectRequest{})
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range reply.Primaries {
		if p.Info != nil { // a server may deny INFO
			fmt.Println(p.Info.Product, p.Info.MaxBytes)
		}
	}
	// Output: memory 1048576
}
