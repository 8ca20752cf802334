package memory

import (
	"context"

	"github.com/bollard-go/bollard"
)

// Inspect implements [bollard.InspectStore]. UsedBytes is zero unless Options.MaxBytes is set.
func (s *Store) Inspect(ctx context.Context, _ bollard.InspectRequest) (bollard.InspectReply, error) {
	if err := s.checkAvailable(ctx); err != nil {
		return bollard.InspectReply{}, err
	}
	info := &bollard.ServerInfo{Product: "memory", UsedBytes: s.budget.usedBytes.Load(), MaxBytes: s.budget.maxBytes}
	return bollard.InspectReply{
		Topology:  bollard.TopologyMemory,
		Primaries: []bollard.Primary{{PartitionCount: bollard.PartitionCount, Info: info, Config: &bollard.ServerConfig{}}},
	}, nil
}
