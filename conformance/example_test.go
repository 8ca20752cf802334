package conformance_test

import (
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/conformance"
	"github.com/bollard-go/bollard/engine/memory"
)

// myStore stands for your engine or wrapper.
type myStore struct{ bollard.Store }

// Run needs a testing.T, so in your package this is func TestMyStore.
func ExampleRun() {
	_ = func(t *testing.T) {
		conformance.Run(t, func(*testing.T) bollard.Store { return myStore{memory.New(memory.Options{})} })
	}
}
