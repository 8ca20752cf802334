// Package queue implements the network engine's operations for the job queue. It encodes
// requests for the scripts in script/lua/queue, and decodes their replies.
package queue

import "github.com/bollard-go/bollard/engine/internal/remote/dispatch"

// Store implements [bollard.QueueStore].
type Store struct {
	*dispatch.Dispatcher
}
