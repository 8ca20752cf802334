package policy

import (
	"context"

	"github.com/bollard-go/bollard"
)

func (w *wrapper) Inspect(ctx context.Context, r bollard.InspectRequest) (bollard.InspectReply, error) {
	return runOperation(ctx, w, multiShard("Inspect", bollard.Key{}), r, bollard.Store.Inspect, nil)
}
