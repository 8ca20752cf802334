package robustness

import (
	"context"
	"crypto/tls"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/engine/valkey"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func newLocalCache(s bollard.Store, maxStaleness time.Duration) *cache.Cache[int] {
	return testutil.Must(cache.New[int](s, "local", cache.Options{TTL: day, Local: &cache.Local{MaxStaleness: maxStaleness}}))
}

func newWriterCache(s bollard.Store) *cache.Cache[int] {
	return testutil.Must(cache.New[int](s, "local", cache.Options{TTL: day}))
}

// waitForLocalValue waits until the in-process tier serves expected for key.
func waitForLocalValue(t *testing.T, c *cache.Cache[int], key string, expected int) {
	t.Helper()
	waitUntilRecovered(t, "a local hit has the expected value", func() bool {
		hitCount := c.GetLocalStats().HitCount
		actual, _, _ := c.Get(t.Context(), key)
		return actual == expected && c.GetLocalStats().HitCount > hitCount
	})
}

// waitForMiss waits until a read of key is a miss.
func waitForMiss(t *testing.T, c *cache.Cache[int], key string) {
	t.Helper()
	testutil.WaitUntil(t, "the key is a miss", func() bool {
		_, found, err := c.Get(t.Context(), key)
		return !found && err == nil
	})
}

func waitForTrackingClients(t *testing.T, server *testserver.Server, count int) {
	t.Helper()
	testutil.WaitUntil(t, "the expected number of connections is in BCAST mode", func() bool {
		return strings.Count(server.Do("CLIENT", "LIST"), " flags=tB ") == count
	})
}

// openProxiedClients returns a store on each client library. They reach each of servers only
// through its proxy, also on a Cluster.
func openProxiedClients(t *testing.T, servers []*testserver.Server, username string) (clients []client, proxies []*testserver.Proxy) {
	proxyAddrs, addrs := map[string]string{}, []string{servers[0].Addr}
	for i, server := range servers {
		proxies = append(proxies, testserver.StartProxy(t, server.Addr))
		proxyAddrs[server.Addr] = proxies[i].Addr
	}
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, proxyAddrs[addr])
	}
	goredisClient := goredis.NewUniversalClient(&goredis.UniversalOptions{
		Addrs: addrs, IsClusterMode: len(servers) > 1, Dialer: dial, Username: username, Password: "secret",
	})
	t.Cleanup(func() { _ = goredisClient.Close() })
	valkeyClient := testutil.Must(valkeygo.NewClient(valkeygo.ClientOption{
		InitAddress: addrs, Username: username, Password: "secret", DisableCache: true,
		DialCtxFn: func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return dial(ctx, "tcp", addr)
		},
	}))
	t.Cleanup(valkeyClient.Close)
	a, errA := redis.New(goredisClient, redis.Options{Timeout: 400 * time.Millisecond})
	b, errB := valkey.New(valkeyClient, valkey.Options{Timeout: 400 * time.Millisecond})
	return []client{registerClient(t, "user's redis", a, errA), registerClient(t, "user's valkey", b, errB)}, proxies
}

const (
	workloadMaxStaleness = 100 * time.Millisecond
	workloadKeyCount     = 6
)

// stalenessWorkload writes increasing numbers, and checks every read against the bound.
type stalenessWorkload struct {
	t       *testing.T
	readers map[string]*cache.Cache[int]
	// outdatedAt has the time by which each value had been replaced, deleted or invalidated.
	outdatedAt sync.Map
	lastValue  atomic.Int64
}

// startStalenessWorkload runs a writer for each key, and a reader for each key and client, until
// the test ends.
func startStalenessWorkload(t *testing.T, writer client, readers []client) *stalenessWorkload {
	w := &stalenessWorkload{t: t, readers: map[string]*cache.Cache[int]{}}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	for _, reader := range readers {
		w.readers[reader.name] = newLocalCache(reader.Store, workloadMaxStaleness)
	}
	for i := range workloadKeyCount {
		key := "key" + strconv.Itoa(i)
		wg.Go(func() { w.writeKey(newWriterCache(writer.Store), key) })
		for name, c := range w.readers {
			wg.Go(func() { w.readKey(name, c, key) })
		}
	}
	w.waitForHits()
	return w
}

func (w *stalenessWorkload) writeKey(c *cache.Cache[int], key string) {
	ctx := w.t.Context()
	// writtenValues includes those of failed writes, which may have been applied.
	var writtenValues []int
	markOutdated := func(err error) bool {
		if err == nil {
			for _, value := range writtenValues {
				w.outdatedAt.Store(value, time.Now())
			}
			writtenValues = nil
		}
		return err == nil
	}
	for step := 0; ctx.Err() == nil; step++ {
		value := int(w.lastValue.Add(1))
		markOutdated(c.Set(ctx, key, value, cache.Tags(key)))
		writtenValues = append(writtenValues, value)
		time.Sleep(workloadMaxStaleness / 2)
		switch step % 4 {
		case 1:
			markOutdated(c.Invalidate(ctx, key))
		case 3:
			markOutdated(c.Delete(ctx, key))
		}
	}
}

func (w *stalenessWorkload) readKey(name string, c *cache.Cache[int], key string) {
	for ; w.t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
		start := time.Now()
		value, _, _ := c.Get(w.t.Context(), key) // an error returns no value
		if outdatedAt, found := w.outdatedAt.Load(value); found && start.Sub(outdatedAt.(time.Time)) > workloadMaxStaleness {
			w.t.Errorf("%s read a value that had been outdated for %v", name, start.Sub(outdatedAt.(time.Time)))
			return
		}
	}
}

// waitForHits waits until every reader has had more local hits.
func (w *stalenessWorkload) waitForHits() {
	w.t.Helper()
	for name, c := range w.readers {
		hitCount := c.GetLocalStats().HitCount
		waitUntilRecovered(w.t, name+" has local hits", func() bool { return w.t.Failed() || c.GetLocalStats().HitCount > hitCount+50 })
	}
}

// runFault lets the workload run for several times the bound between inject and restore.
func (w *stalenessWorkload) runFault(inject, restore func()) {
	w.t.Helper()
	inject()
	time.Sleep(3 * workloadMaxStaleness)
	restore()
	w.waitForHits()
}
