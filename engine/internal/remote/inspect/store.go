// Package inspect implements the network engine's operations for server diagnostics. It encodes
// requests for the scripts in script/lua/inspect, and decodes their replies.
package inspect

import "github.com/bollard-go/bollard/engine/internal/remote/dispatch"

// Store implements [bollard.InspectStore].
type Store struct {
	*dispatch.Dispatcher
}
