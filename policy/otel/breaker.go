package otel

import (
	"context"
	"strconv"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/policy"
)

const shardKey attribute.Key = "bollard.shard"

func (t *Telemetry) handleBreakerChange(c policy.BreakerChange) {
	t.breakerStates.Store(c.Shard, c.To)
	t.breakerChanges.Add(context.Background(), 1, metric.WithAttributes(t.store, newUTF8Attribute(shardKey, c.Shard), stateKey.String(c.To.String())))
}

// collectBreakers reports only the current primaries. The breaker of a replaced primary receives no
// calls, so it would be reported as open indefinitely.
func (t *Telemetry) collectBreakers(o metric.Observer) {
	shards := map[string]bool{}
	for _, key := range getPartitionKeys() {
		shards[t.engine.Shard(key)] = true
	}
	for shard := range shards {
		state := policy.BreakerClosed
		if changed, ok := t.breakerStates.Load(shard); ok {
			state = changed.(policy.BreakerState)
		}
		o.ObserveInt64(t.breakerState, int64(state), metric.WithAttributes(t.store, newUTF8Attribute(shardKey, shard)))
	}
}

var getPartitionKeys = sync.OnceValue(func() map[int]bollard.Key {
	keys := map[int]bollard.Key{}
	for i := 0; len(keys) < bollard.PartitionCount; i++ {
		key := bollard.Key{Kind: bollard.KindLimit, ID: strconv.Itoa(i)}
		keys[key.Partition()] = key
	}
	return keys
})
