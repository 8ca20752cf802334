package policy

import (
	"context"

	"github.com/bollard-go/bollard"
)

func (w *wrapper) TrackValues(r bollard.TrackRequest) (stop func()) { return w.next.TrackValues(r) }

func (w *wrapper) ReportCacheEvent(ctx context.Context, e bollard.CacheEvent) {
	if w.observer.CacheEvent != nil {
		w.observer.CacheEvent(ctx, e)
	}
	w.next.ReportCacheEvent(ctx, e)
}
