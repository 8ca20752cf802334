// Package counter implements the network engine's operations for counters and sequences. It encodes
// requests for the scripts in script/lua/counter, and decodes their replies.
package counter

import "github.com/bollard-go/bollard/engine/internal/remote/dispatch"

// Store implements [bollard.CounterStore].
type Store struct {
	*dispatch.Dispatcher
}
