// Package lease implements the network engine's operations for locks. It encodes
// requests for the scripts in script/lua/lease, and decodes their replies.
package lease

import "github.com/bollard-go/bollard/engine/internal/remote/dispatch"

// Store implements [bollard.LeaseStore].
type Store struct {
	*dispatch.Dispatcher
}
