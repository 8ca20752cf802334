package otel

import (
	"context"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/policy"
)

func (t *Telemetry) handleCacheEvent(ctx context.Context, e bollard.CacheEvent) {
	getLabels := func(outcome policy.Outcome) *labels { return t.getLabels(series{feature: e.Name, outcome: outcome}) }
	switch e.Type {
	case bollard.CacheLocalHit:
		l := getLabels(policy.OutcomeHit)
		t.localLookups.Add(ctx, 1, l.add...)
		t.lookups.Add(ctx, 1, l.add...) // after a local miss, the store's operation counts the lookup
	case bollard.CacheLocalMiss:
		t.localLookups.Add(ctx, 1, getLabels(policy.OutcomeMiss).add...)
	case bollard.CacheRefreshSucceeded:
		t.refreshes.Add(ctx, 1, getLabels(policy.OutcomeOK).add...)
	case bollard.CacheRefreshFailed:
		t.refreshes.Add(ctx, 1, getLabels(policy.OutcomeError).add...)
	}
}
