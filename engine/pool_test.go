package engine_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// countCommands returns how many calls of a command the server has accepted.
func countCommands(server *testserver.Server, name string) int {
	calls, _, _ := strings.Cut(strings.TrimPrefix(server.GetInfoField("cmdstat_"+name), "calls="), ",")
	count, _ := strconv.Atoi(calls) // the field is absent until the first call
	return count
}

func getInfoCount(server *testserver.Server, field string) int {
	return testutil.Must(strconv.Atoi(server.GetInfoField(field)))
}

// receiveResult requires that results delivers nil within testTimeout.
func receiveResult(t *testing.T, results <-chan error) {
	t.Helper()
	select {
	case err := <-results:
		testutil.RequireNoError(t, err)
	case <-time.After(testTimeout):
		t.Fatalf("no result within %v", testTimeout)
	}
}

// startWorker runs a worker until the test ends.
func startWorker(t *testing.T, jobs *queue.Queue[int], handle func(context.Context, *queue.Job[int]) error) {
	result := make(chan error, 1)
	go func() { result <- jobs.Work(t.Context(), handle, queue.WorkOptions{}) }()
	t.Cleanup(func() { receiveResult(t, result) })
}

// fillPool opens several connections, by making concurrent calls while the link is slow.
func fillPool(t *testing.T, s bollard.Store, proxy *testserver.Proxy) {
	t.Helper()
	proxy.SetLatency(5 * time.Millisecond)
	defer proxy.SetLatency(0)
	testutil.WaitUntil(t, "the pool has 5 connections", func() bool {
		testutil.RunConcurrently(t, 8, func(int) error { return s.Ping(t.Context()) })
		return s.GetPoolStats()[0].ConnectionCount >= 5
	})
}

func TestPool_BoundsConnectionsAndSharesStartup(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		const callCount, poolSize = 2500, 4
		server := testserver.Start(t, testserver.Any)
		proxy := testserver.StartProxy(t, server.Addr)
		proxy.SetLatency(2 * time.Millisecond)
		s := openStore(t, proxy.URL(scheme)+"?timeout=20s&pool_size="+strconv.Itoa(poolSize))
		jobs := testutil.Must(queue.New[int](s, "jobs", queue.Options{}))
		server.Do("CONFIG", "RESETSTAT")
		testutil.RunConcurrently(t, callCount, func(i int) error { return testutil.ErrorOf(jobs.Enqueue(t.Context(), i)) })
		testutil.RequireEqual(t, countCommands(server, "info"), 1, "INFO count")
		// valkey-go keeps one connection outside its pool.
		if count := getInfoCount(server, "total_connections_received"); count > poolSize+1 {
			t.Fatalf("the store opened %d connections with pool_size=%d", count, poolSize)
		}
	})
}

func TestPool_ShrinksWhenIdle(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		proxy := testserver.StartProxy(t, server.Addr)
		s := openStore(t, proxy.URL(scheme)+"?timeout=20s&idle_timeout=300ms")
		fillPool(t, s, proxy)
		// The server also counts its own Client, and valkey-go's connection outside the pool.
		testutil.WaitUntil(t, "the idle connections are closed", func() bool { return getInfoCount(server, "connected_clients") <= 2 })
		counter := newCallCounter(t, s)
		testutil.RunConcurrently(t, 20, func(int) error { return counter.consume("k") })
		counter.requireCount("k", 20)
	})
}

func TestPool_WaitsAtServerConnectionLimit(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.StartSelfSigned(t, testserver.Any)
		for name, url := range map[string]string{"plain": server.Server.URL(scheme) + "?", "TLS": server.URL(scheme) + "&"} {
			for _, maxClients := range []string{"30", "4"} {
				t.Run(name+", maxclients "+maxClients, func(t *testing.T) {
					testutil.WaitUntil(t, "earlier connections are closed", func() bool { return server.GetInfoField("connected_clients") == "1" })
					server.Do("CONFIG", "SET", "maxclients", maxClients)
					s := openStore(t, url+"timeout=20s")
					counter, key := newCallCounter(t, s), t.Name()
					testutil.RunConcurrently(t, 200, func(i int) error {
						if i%2 == 0 {
							return s.Ping(t.Context()) // not batched, so it uses the whole pool
						}
						return counter.consume(key)
					})
					counter.requireCount(key, 100)
				})
			}
		}
		if server.GetInfoField("rejected_connections") == "0" {
			t.Error("the server rejected no connection, so the limit was not reached")
		}
	})
}

func TestSubscription_IsSharedByQueuesThatStartInSequence(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		const queueCount = 100
		server := testserver.Start(t, testserver.Any)
		s := openStore(t, server.URL(scheme)+"?timeout=20s")
		server.Do("CONFIG", "RESETSTAT")
		for i := range queueCount {
			startWorker(t, testutil.Must(queue.New[int](s, "jobs"+strconv.Itoa(i), queue.Options{})), func(context.Context, *queue.Job[int]) error { return nil })
			testutil.WaitUntil(t, "the queue's channel is subscribed", func() bool {
				return server.Do("PUBSUB", "CHANNELS", "*:jobs"+strconv.Itoa(i)+":*") != "[]"
			})
		}
		testutil.RequireEqual(t, strings.Count(server.Do("CLIENT", "LIST", "TYPE", "pubsub"), "\n"), 1, "subscription count")
		connectionCount, scriptCount := getInfoCount(server, "total_connections_received"), countCommands(server, "evalsha")
		t.Logf("%d connections, %d scripts", connectionCount, scriptCount)
		if connectionCount > 12 || scriptCount > 10*queueCount {
			t.Fatalf("%d workers caused %d connections and %d scripts", queueCount, connectionCount, scriptCount)
		}
	})
}

// It counts goroutines, so it runs alone.
func TestClose_LeaksNoGoroutineAfterFaults(t *testing.T) {
	server := testserver.Start(t, testserver.Any)
	proxy := testserver.StartProxy(t, server.Addr)
	goroutineCount := runtime.NumGoroutine()
	for _, scheme := range schemes {
		s := openStore(t, proxy.URL(scheme)+"?timeout=1s")
		defer s.Watch(bollard.Key{Kind: bollard.KindQueue, Name: "jobs"}, make(chan struct{}, 1))()
		fillPool(t, s, proxy)
		proxy.SilenceConnections()
		counter := newCallCounter(t, s)
		collectErrors(100, func(int) error { return counter.consume("k") })
		testutil.RequireNoError(t, s.Close())
	}
	testutil.WaitUntil(t, "all goroutines and connections are closed", func() bool {
		return server.GetInfoField("connected_clients") == "1" && runtime.NumGoroutine() <= goroutineCount
	})
}
