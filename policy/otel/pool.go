package otel

import "go.opentelemetry.io/otel/metric"

// collectPools reports the connection pool of each current primary.
func (t *Telemetry) collectPools(o metric.Observer) {
	for _, pool := range t.engine.GetPoolStats() {
		attributes := metric.WithAttributes(t.store, newUTF8Attribute(shardKey, pool.Addr))
		o.ObserveInt64(t.poolSize, int64(pool.Size), attributes)
		o.ObserveInt64(t.poolInUse, int64(pool.InUseCount), attributes)
		o.ObserveInt64(t.poolConnections, int64(pool.ConnectionCount), attributes)
		o.ObserveInt64(t.poolWaiting, int64(pool.WaitingCount), attributes)
		o.ObserveInt64(t.poolShed, pool.ShedCount, attributes)
	}
}
