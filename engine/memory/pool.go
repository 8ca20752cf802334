package memory

import "github.com/bollard-go/bollard"

// GetPoolStats implements [bollard.Store]. The memory engine has no connections.
func (*Store) GetPoolStats() []bollard.PoolStats { return nil }
