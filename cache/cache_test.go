package cache_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
)

func newStringCache(s bollard.Store) *cache.Cache[string] {
	return testutil.Must(cache.New[string](s, "c", cache.Options{}))
}

// describeEntry describes what Get returns.
func describeEntry(c *cache.Cache[string], key string) string {
	v, found, err := c.Get(context.Background(), key)
	if err != nil {
		return err.Error()
	} else if !found {
		return "miss"
	}
	return v
}

// newDelayedLoader returns a loader that returns v after d.
func newDelayedLoader(d time.Duration, v string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		select {
		case <-time.After(d):
			return v, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

type uppercaseCodec struct{}

func (uppercaseCodec) Marshal(v any) ([]byte, error) { return []byte(strings.ToUpper(v.(string))), nil }
func (uppercaseCodec) Unmarshal(data []byte, v any) error {
	*v.(*string) = "<" + string(data) + ">"
	return nil
}

func TestCache_InFakeTime(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	for name, test := range map[string]func(*testing.T, *memory.Store){
		"an entry lasts five minutes by default": func(t *testing.T, s *memory.Store) {
			testutil.AssertErrorIs(t, newStringCache(s).Set(ctx, "k", "v"))
			time.Sleep(5*time.Minute - time.Microsecond)
			testutil.AssertEqual(t, describeEntry(newStringCache(s), "k"), "v", "just before")
			time.Sleep(time.Microsecond)
			testutil.AssertEqual(t, describeEntry(newStringCache(s), "k"), "miss", "at the TTL")
		},
		"a codec is used both ways": func(t *testing.T, s *memory.Store) {
			c := testutil.Must(cache.New[string](s, "c", cache.Options{Codec: uppercaseCodec{}, TTL: cache.NoExpiry}))
			testutil.AssertErrorIs(t, c.Set(ctx, "k", "v"))
			time.Sleep(1000 * time.Hour)
			testutil.AssertEqual(t, describeEntry(c, "k"), "<V>", "value")
		},
		"bad options and values are rejected": func(t *testing.T, s *memory.Store) {
			for _, o := range []cache.Options{{TTL: -time.Second}, {LoadLease: -1}, {LoadGrace: -1}} {
				_, err := cache.New[int](s, "c", o)
				testutil.AssertErrorIs(t, err, bollard.ErrInvalid)
			}
			_, err := cache.New[int](nil, "c", cache.Options{})
			testutil.AssertErrorIs(t, err, bollard.ErrNoStore)
			_, err = cache.New[struct{ recipient string }](s, "c", cache.Options{})
			testutil.RequireErrorContains(t, err, bollard.ErrInvalid, "recipient", "export its fields")
			testutil.AssertErrorIs(t, newStringCache(s).Set(ctx, "k", strings.Repeat("x", 32<<20+1)), bollard.ErrInvalid)
			_, err = testutil.Must(cache.New[func()](s, "c", cache.Options{})).GetOrLoad(ctx, "k", func(context.Context) (func(), error) { return nil, nil })
			testutil.AssertErrorIs(t, err, bollard.ErrInvalid)
		},
		"a slow loader keeps its key, and a waiter elsewhere is notified immediately": func(t *testing.T, s *memory.Store) {
			const loadDuration = 10*time.Minute + 7*time.Millisecond
			start := time.Now()
			go newStringCache(s).GetOrLoad(ctx, "k", newDelayedLoader(loadDuration, "first"), cache.Tags("t")) //nolint:errcheck // the waiter checks it
			synctest.Wait()
			testutil.AssertEqual(t, testutil.Must(newStringCache(s).GetOrLoad(ctx, "k", newDelayedLoader(0, "second"))), "first", "value")
			testutil.AssertEqual(t, time.Since(start), loadDuration, "wait")
		},
		"a hung loader is canceled LoadGrace after its caller's context": func(t *testing.T, s *memory.Store) {
			start, canceled := time.Now(), make(chan struct{})
			_, err := loadWithTimeout(newStringCache(s), func(ctx context.Context) (string, error) {
				defer close(canceled)
				return newDelayedLoader(time.Hour, "first")(ctx)
			})
			testutil.AssertErrorIs(t, err, context.DeadlineExceeded)
			<-canceled
			testutil.AssertEqual(t, time.Since(start), callerTimeout+30*time.Second, "elapsed time")
		},
		"a panic or an exit fails only the caller whose loader it was": func(t *testing.T, s *memory.Store) {
			c := newStringCache(s)
			for key, abort := range map[string]func(){"panicked: oops": func() { panic("oops") }, "Goexit": runtime.Goexit} {
				go func() {
					_, err := c.GetOrLoad(ctx, key, func(context.Context) (string, error) { time.Sleep(time.Second); abort(); return "", nil })
					testutil.AssertEqual(t, strings.Contains(err.Error(), key), true, "the error gives the cause")
				}()
				synctest.Wait()
				testutil.AssertEqual(t, testutil.Must(c.GetOrLoad(ctx, key, newDelayedLoader(0, "second"))), "second", "value")
			}
		},
		"waiters share an error, unless it may come from the first caller's context": func(t *testing.T, s *memory.Store) {
			c, failure := newStringCache(s), errors.New("down")
			go c.GetOrLoad(ctx, "k", func(context.Context) (string, error) { time.Sleep(time.Second); return "", failure }) //nolint:errcheck // the waiter checks it
			synctest.Wait()
			_, err := c.GetOrLoad(ctx, "k", newDelayedLoader(0, "second"))
			testutil.AssertErrorIs(t, err, failure)

			shortCtx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			go c.GetOrLoad(shortCtx, "k", func(context.Context) (string, error) { return newDelayedLoader(time.Hour, "")(shortCtx) }) //nolint:errcheck // as above
			synctest.Wait()
			testutil.AssertEqual(t, testutil.Must(c.GetOrLoad(ctx, "k", newDelayedLoader(0, "second"))), "second", "value")
		},
		"each waiter gets a separate copy": func(t *testing.T, s *memory.Store) {
			c, loadCount := testutil.Must(cache.New[[]int](s, "c", cache.Options{})), atomic.Int32{}
			var wg sync.WaitGroup
			for range 10 {
				wg.Go(func() {
					v := testutil.Must(c.GetOrLoad(ctx, "k", func(context.Context) ([]int, error) {
						time.Sleep(time.Second)
						return []int{int(loadCount.Add(1))}, nil
					}))
					v[0]++
					testutil.AssertEqual(t, v[0], 2, "value")
				})
			}
			wg.Wait()
		},
		"a value is returned even if the store fails while it loads": func(t *testing.T, s *memory.Store) {
			time.AfterFunc(time.Second, func() { s.SetError(errors.New("down")) })
			testutil.AssertEqual(t, testutil.Must(newStringCache(s).GetOrLoad(ctx, "k", newDelayedLoader(2*time.Second, "v"))), "v", "value")
			_, err := newStringCache(s).GetOrLoad(ctx, "k", newDelayedLoader(0, "v"))
			testutil.AssertErrorIs(t, err, bollard.ErrUnavailable)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := memory.New(memory.Options{})
				defer s.Close()
				test(t, s)
				synctest.Wait()
			})
		})
	}
}

func TestMemoryStore_EvictsLeastRecentlyUsed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const maxBytes, size = 200 << 10, 1 << 10
		s := memory.New(memory.Options{MaxBytes: maxBytes})
		defer s.Close()
		ctx, c, keys := t.Context(), newStringCache(s), make([]string, 2000)
		sessionPut := bollard.ValuePutRequest{Key: bollard.Key{Kind: bollard.KindSession, Name: "c", ID: "k"}, Version: 1}
		testutil.Must(s.ValuePut(ctx, sessionPut))
		testutil.AssertErrorIs(t, c.Set(ctx, "hot", "v"))
		for i := range keys {
			keys[i] = strconv.Itoa(i)
			testutil.AssertErrorIs(t, c.Set(ctx, keys[i], strings.Repeat("x", size), cache.Tags(keys[i]), cache.TTL(cache.NoExpiry)))
			time.Sleep(time.Millisecond)
			testutil.AssertEqual(t, describeEntry(c, "hot"), "v", "the entry in use")
		}
		huge := strings.Repeat("x", maxBytes)
		testutil.AssertErrorIs(t, c.Set(ctx, "huge", huge), bollard.ErrFull)
		testutil.AssertEqual(t, len(testutil.Must(c.GetOrLoad(ctx, "huge", newDelayedLoader(0, huge)))), maxBytes, "a load that cannot be stored")
		if n := len(testutil.Must(c.GetMany(ctx, keys))); n*size > maxBytes || n*size < maxBytes/3 {
			t.Errorf("%d entries remain", n)
		}
		testutil.AssertEqual(t, testutil.Must(s.ValueGet(ctx, bollard.ValueGetRequest{Key: sessionPut.Key})).Found(), true, "the session is not evicted")
	})
}
