// Package value implements the network engine's operations for caches and sessions. It encodes
// requests for the scripts in script/lua/value, and decodes their replies.
package value

import "github.com/bollard-go/bollard/engine/internal/remote/dispatch"

// Store implements [bollard.ValueStore] and [bollard.TrackingStore].
type Store struct {
	*dispatch.Dispatcher
	hints   hints
	tracker dispatch.Tracker
}
