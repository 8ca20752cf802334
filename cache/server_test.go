package cache_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func openStore(t *testing.T, url string) bollard.Store {
	separator := map[bool]string{false: "?", true: "&"}[strings.Contains(url, "?")]
	s := testutil.Must(engine.Open(url + separator + "timeout=30s"))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func formatStoredKey(key string) string {
	return bollard.Keys{}.Key(bollard.Key{Kind: bollard.KindCache, Name: "c", ID: key})
}

// fillCache sets the keys "0", "1" and so on.
func fillCache(t *testing.T, c *cache.Cache[string], n int, value string, opts ...cache.Option) []string {
	keys := make([]string, n)
	var wg sync.WaitGroup
	for i := range keys {
		keys[i] = strconv.Itoa(i)
		wg.Go(func() { testutil.AssertErrorIs(t, c.Set(t.Context(), keys[i], value, opts...)) })
	}
	wg.Wait()
	return keys
}

// replyMeter records the maximum number of bytes that a client has read in one round trip.
type replyMeter struct{ largest atomic.Int64 }

func (*replyMeter) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (m *replyMeter) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []goredis.Cmder) error {
		defer m.recordReplySize(cmds...)
		return next(ctx, cmds)
	}
}

func (m *replyMeter) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		defer m.recordReplySize(cmd)
		return next(ctx, cmd)
	}
}

func (m *replyMeter) recordReplySize(cmds ...goredis.Cmder) {
	var size int64
	for _, cmd := range cmds {
		if raw, ok := cmd.(interface{ Val() any }); ok {
			items, _ := raw.Val().([]any)
			for _, item := range items {
				text, _ := item.(string)
				size += int64(len(text))
			}
		}
	}
	for old := m.largest.Load(); size > old && !m.largest.CompareAndSwap(old, size); {
		old = m.largest.Load()
	}
}

func TestCache_OnServer(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	for name, test := range map[string]func(*testing.T, *testserver.Server, *cache.Cache[string]){
		"a corrupt key fails alone, is not modified, and can be deleted": func(t *testing.T, server *testserver.Server, c *cache.Cache[string]) {
			testutil.AssertErrorIs(t, c.Set(ctx, "good", "v"))
			newer := "bv\x02" + server.Do("GET", formatStoredKey("good"))[3:]
			for _, command := range [][]string{{"RPUSH", "x"}, {"HSET", "f", "x"}, {"RPUSH", "head", "4", "data"}, {"RPUSH", server.Do("GET", formatStoredKey("good"))}, {"SET", ""}, {"SET", "bv\x01"}, {"SET", newer}} {
				server.Do(slices.Insert(command, 1, formatStoredKey("bad"))...)
				before := server.Do("DUMP", formatStoredKey("bad"))
				var wg sync.WaitGroup
				for range 20 {
					wg.Go(func() { testutil.AssertEqual(t, describeEntry(c, "good"), "v", "a valid key in the same batch") })
					wg.Go(func() {
						testutil.AssertEqual(t, strings.Contains(describeEntry(c, "bad"), bollard.ErrCorrupt.Error()), true, "the read")
					})
				}
				wg.Wait()
				testutil.AssertErrorIs(t, c.Set(ctx, "bad", "v"), bollard.ErrCorrupt)
				testutil.AssertEqual(t, server.Do("DUMP", formatStoredKey("bad")), before, "the key")
				testutil.AssertErrorIs(t, c.Delete(ctx, "bad"))
				testutil.AssertEqual(t, describeEntry(c, "bad"), "miss", "after Delete")
			}
		},
		"an evicted tag invalidates its entries permanently": func(t *testing.T, server *testserver.Server, c *cache.Cache[string]) {
			keys := fillCache(t, c, 100, "old", cache.Tags("t"))
			server.Do(append([]string{"DEL"}, slices.DeleteFunc(server.ListKeys(), func(k string) bool { return !strings.Contains(k, "/tag=") })...)...)
			fillCache(t, c, 50, "new", cache.Tags("t"))
			testutil.AssertEqual(t, len(testutil.Must(c.GetMany(ctx, keys))), 50, "entries")
		},
		"a tag has constant size, and is deleted with its last entry": func(t *testing.T, server *testserver.Server, c *cache.Cache[string]) {
			keys := fillCache(t, c, 500, "v", cache.Tags("t"), cache.TTL(cache.NoExpiry))
			testutil.AssertEqual(t, len(server.ListKeys()), len(keys)+bollard.PartitionCount, "keys")
			fillCache(t, c, 250, "v", cache.Tags("t", "u"), cache.TTL(20*time.Millisecond))
			testutil.AssertErrorIs(t, c.Delete(ctx, keys[250:]...))
			testutil.WaitUntil(t, "no key is left", func() bool { return len(server.ListKeys()) == 0 })
		},
		"a full server still reads, removes and loads": func(t *testing.T, server *testserver.Server, c *cache.Cache[string]) {
			keys := fillCache(t, c, 4, "v", cache.Tags("t"))
			server.Do("CONFIG", "SET", "maxmemory", "1")
			testutil.AssertErrorIs(t, c.Set(ctx, "k", "v"), bollard.ErrFull)
			testutil.AssertEqual(t, describeEntry(c, "0"), "v", "Get")
			testutil.AssertEqual(t, testutil.Must(c.GetOrLoad(ctx, "k", newDelayedLoader(0, "loaded"))), "loaded", "GetOrLoad")
			testutil.AssertErrorIs(t, c.Delete(ctx, "0"))
			testutil.AssertEqual(t, testutil.Must(c.DeleteMatching(ctx, "[01]")), 1, "DeleteMatching")
			testutil.AssertErrorIs(t, c.Invalidate(ctx, "t"))
			testutil.AssertEqual(t, len(testutil.Must(c.GetMany(ctx, keys))), 0, "entries")
		},
		"DeleteMatching takes many pages, under a prefix that looks like a glob": func(t *testing.T, server *testserver.Server, c *cache.Cache[string]) {
			prefixed := newStringCache(openStore(t, server.URL("valkey")+"?prefix=b*"))
			fillCache(t, c, 10, "v")
			fillCache(t, prefixed, 2500, "v")
			testutil.AssertEqual(t, testutil.Must(prefixed.DeleteMatching(ctx, "*")), 2500, "count")
			testutil.AssertEqual(t, len(server.ListKeys()), 10, "keys")
		},
		"no reply holds many large values": func(t *testing.T, server *testserver.Server, _ *cache.Cache[string]) {
			client, meter := goredis.NewClient(&goredis.Options{Addr: server.Addr}), new(replyMeter)
			defer client.Close()
			client.AddHook(meter)
			c, value := newStringCache(testutil.Must(redis.New(client, redis.Options{Timeout: time.Minute}))), strings.Repeat("x", 256<<10)
			for _, tags := range [][]string{nil, {"t"}} {
				keys := fillCache(t, c, 40, value, cache.Tags(tags...))
				var wg sync.WaitGroup
				for _, key := range keys {
					wg.Go(func() { testutil.AssertEqual(t, len(describeEntry(c, key)), len(value), "size") })
				}
				wg.Wait()
				testutil.AssertEqual(t, len(testutil.Must(c.GetMany(ctx, keys))), len(keys), "entries")
			}
			if n := meter.largest.Load(); n < int64(len(value)) || n > 2<<20 {
				t.Errorf("the largest reply has %d bytes", n)
			}
		},
		"a value of 32 MiB makes the round trip": func(t *testing.T, _ *testserver.Server, c *cache.Cache[string]) {
			value := strings.Repeat("x", 32<<20)
			testutil.AssertErrorIs(t, c.Set(ctx, "k", value))
			testutil.AssertEqual(t, describeEntry(c, "k") == value, true, "the value is intact")
			testutil.AssertErrorIs(t, c.Set(ctx, "k", "small"))
			testutil.AssertEqual(t, describeEntry(c, "k"), "small", "the replacement")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, testserver.Any)
			test(t, server, newStringCache(openStore(t, server.URL("redis"))))
		})
	}
}

// interruptedScan calls interrupt before each page of a scan but the first.
type interruptedScan struct {
	bollard.Store
	interrupt func()
}

func (s interruptedScan) Scan(ctx context.Context, r bollard.ScanRequest) (bollard.Page, error) {
	if r.Cursor != "" {
		s.interrupt()
	}
	return s.Store.Scan(ctx, r)
}

func TestDeleteMatching_SurvivesRestart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		scheme, aclRule string
		restartCount    int
		expected        error
	}{
		"it finishes on redis":           {"redis", "+info", 1, nil},
		"it finishes on valkey":          {"valkey", "+info", 1, nil},
		"it finishes without INFO":       {"redis", "-info", 1, nil},
		"it fails if the restarts go on": {"redis", "+info", 10, bollard.ErrOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, testserver.Any, "--user", "app", "on", ">secret", "~*", "&*", "+@all", c.aclRule)
			s := openStore(t, c.scheme+"://app:secret@"+server.Addr)
			fillCache(t, newStringCache(s), 200, "v")
			others := []string{"MSET"}
			for i := range 3000 {
				others = append(others, strconv.Itoa(i), "")
			}
			server.Do(others...)
			_, err := newStringCache(interruptedScan{s, func() {
				if c.restartCount--; c.restartCount >= 0 {
					server.Do("SAVE")
					server.Restart()
					testutil.WaitUntil(t, "the engine reconnects", func() bool { return s.Ping(t.Context()) == nil })
				}
			}}).DeleteMatching(t.Context(), "*")
			if !errors.Is(err, c.expected) {
				t.Fatalf("actual error %v, expected %v", err, c.expected)
			}
			if err == nil {
				testutil.AssertEqual(t, len(server.ListKeys()), 3000, "keys")
			}
		})
	}
}

func TestCache_OnCluster(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), testserver.StartCluster(t, testserver.Any)
	from, to := cluster.Primaries[0], cluster.Primaries[2]

	t.Run("a client that reads from replicas reads entries from primaries", func(t *testing.T) {
		replica := cluster.AddReplica(from)
		client := goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: []string{from.Addr}, ReadOnly: true})
		defer client.Close()
		c := newStringCache(testutil.Must(redis.New(client, redis.Options{Timeout: time.Minute})))
		fillCache(t, c, 300, "v")
		probe := from.ListKeys()[0]
		testutil.WaitUntil(t, "the client's own reads go to the replica", func() bool {
			client.ReloadState(ctx)
			client.MGet(ctx, probe)
			return replica.GetInfoField("cmdstat_mget") != ""
		})
		replica.Do("CONFIG", "RESETSTAT")
		from.Do("CONFIG", "RESETSTAT")
		var wg sync.WaitGroup
		for range 300 {
			wg.Go(func() { testutil.AssertEqual(t, describeEntry(c, strings.SplitAfter(probe, "}:")[1]), "v", "value") })
		}
		wg.Wait()
		testutil.AssertEqual(t, replica.GetInfoField("cmdstat_mget")+replica.GetInfoField("cmdstat_get"), "", "reads on the replica")
		testutil.AssertEqual(t, from.GetInfoField("cmdstat_mget"), "", "commands that a client is free to send there")
	})

	for _, scheme := range []string{"redis", "valkey"} {
		t.Run("DeleteMatching follows a slot that has moved, on "+scheme, func(t *testing.T) {
			c := newStringCache(openStore(t, cluster.URL(scheme)))
			keys := fillCache(t, c, 300, "v")
			slot := from.Do("CLUSTER", "KEYSLOT", from.ListKeys()[0])
			to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do("CLUSTER", "MYID"))
			from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.Do("CLUSTER", "MYID"))
			moving := testutil.Must(from.Client.ClusterGetKeysInSlot(ctx, testutil.Must(strconv.Atoi(slot)), 1000).Result())
			// A script that touched a key of this slot after emptying it would be aborted.
			duplicateKey := strings.SplitAfter(moving[0], "}:")[1]
			testutil.AssertErrorIs(t, c.Delete(ctx, duplicateKey, duplicateKey))
			from.Do(append([]string{"MIGRATE", "127.0.0.1", to.Port, "", "0", "20000", "KEYS"}, moving...)...)
			for _, node := range []*testserver.Server{to, from, cluster.Primaries[1]} {
				node.Do("CLUSTER", "SETSLOT", slot, "NODE", to.Do("CLUSTER", "MYID"))
			}
			testutil.AssertEqual(t, testutil.Must(c.DeleteMatching(ctx, "*")), len(keys)-1, "count")
		})
	}
}
