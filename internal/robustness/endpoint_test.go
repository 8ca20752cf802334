package robustness

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

func (r *scenario) runShardedEndpoint(t *testing.T) runStats {
	server := testserver.Start(t, r.flavor)
	endpoint := testserver.StartShardedEndpoint(t, server, testserver.LastBraces)
	l := startLoad(t, openClients(t, endpoint.URL, "timeout="+r.getTimeout().String()), r.seed, r.scale, true)
	return r.injectFaults(l, map[string]func(){
		"SCRIPT FLUSH":      func() { server.Do("SCRIPT", "FLUSH") },
		"reset connections": endpoint.ResetOnNextRequest,
		"dropped replies":   func() { endpoint.DropReplies(1 + l.rng.IntN(10)) },
	})
}

// runEndpointFailovers uses FAILOVER, which loses no write, behind one address.
func (r *scenario) runEndpointFailovers(t *testing.T) runStats {
	endpoint := testserver.StartFailoverEndpoint(t, r.flavor)
	l := startLoad(t, openClients(t, endpoint.URL, "timeout="+r.getTimeout().String()), r.seed, r.scale, true)
	return r.injectFaults(l, map[string]func(){
		"failover with READONLY connections": endpoint.FailOver,
		"failover with silent connections": func() {
			endpoint.SilenceConnections()
			endpoint.FailOver()
		},
	})
}

// runOverload slows the link and adds callers until every client has shed calls.
func (r *scenario) runOverload(t *testing.T) runStats {
	proxy := testserver.StartProxy(t, testserver.Start(t, r.flavor).Addr)
	clients := openClients(t, proxy.URL, "pool_size=2", "timeout="+r.getTimeout().String())
	l := startLoad(t, clients, r.seed, r.scale, true)
	return r.injectFaults(l, map[string]func(){
		"overload": func() {
			const callerCount, minShedCount = 2000, 1000
			proxy.SetLatency(r.getTimeout() / 10)
			defer proxy.SetLatency(0)
			for _, c := range clients {
				limits := testutil.Must(limiter.New(c.Store, "overload", limiter.IndividualFixedWindow{Limit: 1000, Window: time.Hour}))
				expectedShedCount := c.GetPoolStats()[0].ShedCount + minShedCount
				var isDone atomic.Bool
				var callers sync.WaitGroup
				for i := range callerCount {
					callers.Go(func() {
						for !isDone.Load() {
							if _, err := limits.Allow(context.Background(), strconv.Itoa(i)); err != nil {
								l.handleError(err)
							}
						}
					})
				}
				t.Cleanup(func() { isDone.Store(true) })
				testutil.WaitUntil(t, c.name+" has shed calls", func() bool { return c.GetPoolStats()[0].ShedCount >= expectedShedCount })
				isDone.Store(true)
				callers.Wait()
			}
		},
	})
}

func TestLinearizability_SingleEndpoint(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(*scenario, *testing.T) runStats{
		"sharded": (*scenario).runShardedEndpoint, "failover": (*scenario).runEndpointFailovers, "overload": (*scenario).runOverload,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newShortScenario(testserver.Any), t)
		})
	}
}
