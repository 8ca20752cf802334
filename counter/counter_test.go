package counter_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func newCounterAndSequence(t *testing.T, s bollard.Store, o counter.Options) (*counter.Counter, *counter.Sequence) {
	t.Cleanup(func() { _ = s.Close() })
	return testutil.Must(counter.New(s, "n", o)), testutil.Must(counter.NewSequence(s, "n"))
}

func getStoredKey(kind bollard.Kind, key string) string {
	return bollard.Keys{}.Key(bollard.Key{Kind: kind, Name: "n", ID: key})
}

func TestTTL_ExpiresCounterButNotSequence(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, s := newCounterAndSequence(t, memory.New(memory.Options{}), counter.Options{TTL: time.Minute})
		ctx := t.Context()
		testutil.Must(s.Next(ctx, "k"))
		testutil.Must(c.Add(ctx, "k", 1))
		time.Sleep(time.Minute - time.Microsecond)
		testutil.AssertEqual(t, testutil.Must(c.Add(ctx, "k", 1, counter.TTL(time.Hour))), 2, "in the window")
		time.Sleep(time.Microsecond)
		testutil.AssertEqual(t, testutil.Must(c.Add(ctx, "k", -1)), -1, "just after it")
		time.Sleep(time.Minute)
		testutil.AssertEqual(t, testutil.Must(c.Get(ctx, "k")), 0, "after the next")
		time.Sleep(1000 * time.Hour)
		testutil.AssertEqual(t, testutil.Must(s.Next(ctx, "k")), 2, "the sequence")
	})
}

func TestMaxBytes_RejectsOnlyNewKeys(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, _ := newCounterAndSequence(t, memory.New(memory.Options{MaxBytes: 10_000}), counter.Options{TTL: time.Minute})
		fill := func(round int) (n int) {
			for ; n < 1000; n++ {
				if _, err := c.Add(t.Context(), fmt.Sprintf("%d-%03d", round, n), 1); err != nil {
					testutil.RequireErrorContains(t, err, bollard.ErrFull, "MaxBytes")
					return n
				}
			}
			t.Fatal("the store never filled")
			return n
		}
		n := fill(0)
		testutil.AssertEqual(t, testutil.Must(c.Add(t.Context(), "0-000", 1)), 2, "an add to a key that exists")
		time.Sleep(time.Minute)
		testutil.AssertEqual(t, fill(1), n, "keys that fit after expiry")
	})
}

func TestCorruptKey_IsLeftUnchanged(t *testing.T) {
	t.Parallel()
	for _, flavor := range testserver.Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server, ctx := testserver.Start(t, flavor), t.Context()
			c, s := newCounterAndSequence(t, testutil.Must(engine.Open(server.URL("redis")+"?timeout=20s")), counter.Options{TTL: time.Hour})
			values := []string{"1.5", "12x", "", " 1", "+1", "01", "-0", "1e3", "9223372036854775808", "-9223372036854775809", "list"}
			var wg sync.WaitGroup
			for i, value := range values {
				key, command := fmt.Sprint("bad", i), map[bool]string{false: "SET", true: "RPUSH"}[value == "list"]
				server.Do(command, getStoredKey(bollard.KindCounter, key), value)
				server.Do(command, getStoredKey(bollard.KindSequence, key), value)
				before := server.Do("DUMP", getStoredKey(bollard.KindCounter, key))
				wg.Go(func() {
					for _, err := range []error{
						testutil.ErrorOf(c.Add(ctx, key, 1)), testutil.ErrorOf(c.Get(ctx, key)), c.Set(ctx, key, 1), testutil.ErrorOf(c.GetAndReset(ctx, key)),
						testutil.ErrorOf(c.GetMany(ctx, []string{"good", key})), testutil.ErrorOf(s.Next(ctx, key)), testutil.ErrorOf(s.AdvanceTo(ctx, key, 5)),
					} {
						testutil.RequireErrorContains(t, err, bollard.ErrCorrupt, bollard.HashKey(key))
					}
					testutil.AssertEqual(t, server.Do("DUMP", getStoredKey(bollard.KindCounter, key)), before, "the value")
					testutil.AssertEqual(t, server.Do("TTL", getStoredKey(bollard.KindCounter, key)), "-1", "its TTL")
					testutil.AssertEqual(t, testutil.Must(c.Reset(ctx, key)), true, "Reset found it")
				})
				wg.Go(func() { testutil.AssertEqual(t, testutil.ErrorOf(c.Add(ctx, "good", 1)), nil, "an add beside it") })
			}
			wg.Wait()
			testutil.AssertEqual(t, server.Do("GET", getStoredKey(bollard.KindCounter, "good")), fmt.Sprint(len(values)), "the good key")
		})
	}
}

func TestServer_EvictionPolicyAndMaxMemory(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.Start(t, testserver.Any, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"), t.Context()
	c, s := newCounterAndSequence(t, testutil.Must(engine.Open(server.URL("valkey")+"?timeout=20s")), counter.Options{})
	testutil.RequireErrorContains(t, testutil.ErrorOf(s.Next(ctx, "k")), bollard.ErrInvalid, "allkeys-lru")
	testutil.RequireErrorContains(t, testutil.ErrorOf(s.AdvanceTo(ctx, "k", 1)), bollard.ErrInvalid, "allkeys-lru")
	testutil.AssertEqual(t, testutil.Must(c.Add(ctx, "k", 3)), 3, "a counter")

	server.Do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1")
	testutil.RequireErrorContains(t, testutil.ErrorOf(c.Add(ctx, "k", 1)), bollard.ErrFull, "OOM")
	testutil.AssertEqual(t, testutil.Must(c.Get(ctx, "k")), 3, "Get")
	testutil.AssertEqual(t, testutil.Must(c.GetAndReset(ctx, "k")), 3, "GetAndReset")
}
