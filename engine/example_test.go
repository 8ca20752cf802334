package engine_test

import (
	"context"
	"fmt"
	"log"

	"github.com/bollard-go/bollard/engine"
)

func ExampleOpen() {
	// In production, something like "rediss://:password@cache.internal?prefix=shop".
	store, err := engine.Open("memory://")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	fmt.Println(store.Ping(context.Background()))
	// Output: <nil>
}
