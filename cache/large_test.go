package cache_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func newLargeValue(fill string) string { return strings.Repeat(fill, 100_000) }

// pipelineInterceptor splits the next pipeline, and calls beforeScript before its last command.
// If that reports false, the command is lost.
type pipelineInterceptor struct{ beforeScript func() bool }

func (*pipelineInterceptor) DialHook(next goredis.DialHook) goredis.DialHook          { return next }
func (*pipelineInterceptor) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook { return next }

func (h *pipelineInterceptor) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []goredis.Cmder) error {
		beforeScript, last := h.beforeScript, len(cmds)-1
		if beforeScript == nil || cmds[last].Name() != "evalsha" {
			return next(ctx, cmds)
		}
		h.beforeScript = nil
		if _ = next(ctx, cmds[:last]); !beforeScript() {
			return context.Canceled
		}
		return next(ctx, cmds[last:])
	}
}

func TestLargeValue_OnServer(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	type largeValueFixture struct {
		*testserver.Server
		*pipelineInterceptor
		store    bollard.Store
		c, other *cache.Cache[string]
	}
	listStagedKeys := func(s largeValueFixture) []string {
		return slices.DeleteFunc(s.ListKeys(), func(key string) bool { return !strings.Contains(key, "/new=") })
	}
	for name, test := range map[string]func(*testing.T, largeValueFixture){
		"a known large value is written and read in a round trip each, and no script carries it": func(t *testing.T, s largeValueFixture) {
			describeEntry(s.c, "k")
			s.Do("CONFIG", "RESETSTAT")
			testutil.AssertErrorIs(t, s.c.Set(ctx, "k", newLargeValue("b")))
			testutil.AssertEqual(t, describeEntry(s.c, "k") == newLargeValue("b"), true, "the value")
			for command, expected := range map[string]string{"evalsha": "calls=1,", "rpushx": "calls=1,", "lrange": "calls=1,"} {
				testutil.AssertEqual(t, strings.HasPrefix(s.GetInfoField("cmdstat_"+command), expected), true, command)
			}
		},
		"every size near the boundary arrives, whatever a process saw last": func(t *testing.T, s largeValueFixture) {
			for _, size := range []int{0, 8148, 100_000, 8149, 1, 8150, 0, 8192} {
				value := strings.Repeat("v", size)
				testutil.AssertErrorIs(t, s.other.Set(ctx, "k", value, cache.TTL(cache.NoExpiry)))
				testutil.AssertEqual(t, s.Do("PTTL", formatStoredKey("k")), "-1", "its TTL")
				testutil.AssertEqual(t, describeEntry(s.c, "k") == value, true, "Get")
				testutil.AssertEqual(t, testutil.Must(s.c.GetMany(ctx, []string{"k"}))["k"] == value, true, "GetMany")
			}
		},
		"data that is replaced between its fetch and a script is not returned": func(t *testing.T, s largeValueFixture) {
			s.beforeScript = func() bool { return s.other.Set(ctx, "k", newLargeValue("b")) == nil }
			v := testutil.Must(s.store.ValueGet(ctx, bollard.ValueGetRequest{Key: bollard.Key{Kind: bollard.KindCache, Name: "c", ID: "k"}, Touch: true}))
			testutil.AssertEqual(t, v.Data == newLargeValue("b"), true, "the value is the new one")
		},
		"a write whose staged data is evicted still happens": func(t *testing.T, s largeValueFixture) {
			s.beforeScript = func() bool { return s.Do("DEL", listStagedKeys(s)[0]) == "1" }
			testutil.AssertErrorIs(t, s.c.Set(ctx, "k", newLargeValue("b")))
			testutil.AssertEqual(t, describeEntry(s.other, "k") == newLargeValue("b"), true, "the value")
			testutil.AssertEqual(t, s.Do("TYPE", formatStoredKey("k")), "list", "its type")
		},
		"a write that is interrupted changes nothing, and its data expires": func(t *testing.T, s largeValueFixture) {
			s.beforeScript = func() bool { return false }
			testutil.AssertErrorIs(t, s.c.Set(ctx, "k", newLargeValue("b")), bollard.ErrUnavailable)
			testutil.AssertEqual(t, describeEntry(s.c, "k") == newLargeValue("a"), true, "the value")
			testutil.AssertEqual(t, s.Client.PTTL(ctx, listStagedKeys(s)[0]).Val() > 0, true, "the staged data has a TTL")
		},
		"a user who may not PING can read": func(t *testing.T, s largeValueFixture) {
			s.Do("ACL", "SETUSER", "default", "-ping")
			testutil.AssertEqual(t, describeEntry(s.c, "k") == newLargeValue("a"), true, "the value")
		},
		"a user who may not RPUSHX can write": func(t *testing.T, s largeValueFixture) {
			s.Do("ACL", "SETUSER", "default", "-rpushx")
			testutil.AssertErrorIs(t, errors.Join(s.c.Set(ctx, "k", newLargeValue("b")), s.other.Set(ctx, "l", newLargeValue("c"))))
			testutil.AssertEqual(t, describeEntry(s.other, "k") == newLargeValue("b") && describeEntry(s.c, "l") == newLargeValue("c"), true, "the values")
			testutil.AssertEqual(t, len(listStagedKeys(s)), 0, "staged keys")
		},
		"a script flush after staging loses nothing": func(t *testing.T, s largeValueFixture) {
			s.beforeScript = func() bool { return s.Do("SCRIPT", "FLUSH") == "OK" }
			testutil.AssertErrorIs(t, s.c.Set(ctx, "k", newLargeValue("b")))
			testutil.AssertEqual(t, describeEntry(s.other, "k") == newLargeValue("b"), true, "the value")
			testutil.AssertEqual(t, len(listStagedKeys(s)), 0, "staged keys")
		},
		"a write that is rejected leaves nothing": func(t *testing.T, s largeValueFixture) {
			s.Do("HSET", formatStoredKey("bad"), "f", "x")
			testutil.AssertErrorIs(t, s.c.Set(ctx, "bad", newLargeValue("b")), bollard.ErrCorrupt)
			s.Do("CONFIG", "SET", "maxmemory", "1")
			testutil.AssertErrorIs(t, s.c.Set(ctx, "k", newLargeValue("b")), bollard.ErrFull)
			testutil.AssertEqual(t, describeEntry(s.c, "k") == newLargeValue("a"), true, "the value")
			testutil.AssertEqual(t, len(listStagedKeys(s)), 0, "staged keys")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := largeValueFixture{Server: testserver.Start(t, testserver.Any), pipelineInterceptor: new(pipelineInterceptor)}
			client := goredis.NewClient(&goredis.Options{Addr: s.Addr})
			defer client.Close()
			client.AddHook(s.pipelineInterceptor)
			s.store = testutil.Must(redis.New(client, redis.Options{Timeout: time.Minute}))
			s.c, s.other = newStringCache(s.store), newStringCache(openStore(t, s.URL("valkey")))
			testutil.AssertErrorIs(t, s.c.Set(ctx, "k", newLargeValue("a")))
			test(t, s)
		})
	}
}

func TestLargeValue_WorksDuringSlotMigration(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), testserver.StartCluster(t, testserver.Any)
	slot, from := cluster.LocateKey(formatStoredKey("k"))
	to := cluster.Primaries[(slices.Index(cluster.Primaries, from)+1)%len(cluster.Primaries)]
	for _, scheme := range []string{"redis", "valkey"} {
		c := newStringCache(openStore(t, cluster.URL(scheme)))
		checkReplacement := func(before, after string) {
			t.Helper()
			testutil.AssertEqual(t, describeEntry(c, "k") == newLargeValue(before), true, "the value before")
			testutil.AssertErrorIs(t, c.Set(ctx, "k", newLargeValue(after)))
			testutil.AssertEqual(t, describeEntry(c, "k") == newLargeValue(after), true, "the value after")
		}
		testutil.AssertErrorIs(t, c.Set(ctx, "k", newLargeValue("a")))
		m := cluster.StartMigration(from, to, slot)
		checkReplacement("a", "b")
		m.MoveKeys(func(string) bool { return true })
		checkReplacement("b", "c")
		m.Finish()
		checkReplacement("c", "d")
		from, to = to, from
	}
}
