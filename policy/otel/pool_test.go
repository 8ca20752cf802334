package otel_test

import (
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/policy/otel"
)

type fixedPoolStore struct{ bollard.Store }

func (fixedPoolStore) GetPoolStats() []bollard.PoolStats {
	return []bollard.PoolStats{{Addr: "a:1", Size: 5, InUseCount: 4, ConnectionCount: 3, WaitingCount: 2, ShedCount: 1}}
}

func TestPool_ReportsEachField(t *testing.T) {
	t.Parallel()
	r := newFixture(t, fixedPoolStore{memory.New(memory.Options{})}, otel.Options{}, policy.Config{})
	r.assertMetrics(map[string]float64{
		"pool.size shard=a:1": 5, "pool.in_use": 4, "pool.connections": 3, "pool.waiting": 2, "pool.shed shard=a:1": 1,
	})
}

func TestPool_ReportsNetworkEngine(t *testing.T) {
	t.Parallel()
	url := testserver.Start(t, testserver.Any).URL("redis") + "?pool_size=3&timeout=20s"
	r := newFixture(t, testutil.Must(engine.Open(url)), otel.Options{}, policy.Config{})
	testutil.RequireNoError(t, r.store.Ping(t.Context()))
	r.assertMetrics(map[string]float64{"pool.size": 3, "pool.waiting": 0, "pool.shed": 0})
	testutil.RequireEqual(t, r.sumMetric("pool.connections") >= 1, true, "has a connection")
}
