package memory

import (
	"errors"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/queue"
)

func newTestLimiter(t *testing.T, s *Store, rules ...limiter.Rule) *limiter.Limiter {
	t.Helper()
	t.Cleanup(func() { _ = s.Close() })
	return testutil.Must(limiter.New(s, "test", rules...))
}

// countLimitResources returns the number of the limiter's entries, of allocated bucket and heap
// slots, and of armed timers.
func countLimitResources(s *Store) (entries, slots, timers int) {
	for i := range s.limits.shards {
		sh := &s.limits.shards[i]
		sh.Lock()
		entries, slots = entries+sh.count, slots+len(sh.getChains())+cap(sh.expiry)
		if sh.timerAt != 0 {
			timers++
		}
		sh.Unlock()
	}
	return entries, slots, timers
}

func TestExpiry_DeletesKeysWithoutAccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(Options{MaxBytes: 1 << 30})
		l := newTestLimiter(t, s, limiter.SlidingWindow{Limit: 2, Window: time.Minute}, limiter.FixedWindow{Limit: 2, Window: time.Second})
		const keys = 20_000
		for i := range keys {
			if _, err := l.Allow(t.Context(), strconv.Itoa(i)); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(59 * time.Second)
		if entries, _, _ := countLimitResources(s); entries != keys {
			t.Fatalf("%d entries before their expiry, expected %d", entries, keys)
		}
		time.Sleep(3 * time.Second)
		if entries, slots, timers := countLimitResources(s); entries != 0 || slots > 16*shardCount || timers != 0 || s.budget.usedBytes.Load() != 0 {
			t.Fatalf("remaining: %d entries, %d slots, %d timers, %d bytes", entries, slots, timers, s.budget.usedBytes.Load())
		}
	})
}

func TestExpiry_KeepsKeyInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newTestLimiter(t, New(Options{}), limiter.IndividualFixedWindow{Limit: 2, Window: time.Second})
		var wg sync.WaitGroup
		for key := range 64 {
			wg.Go(func() {
				for range 50 { // each iteration starts exactly when a sweep runs
					for remaining := int64(1); remaining >= 0; remaining-- {
						if r, err := l.Allow(t.Context(), strconv.Itoa(key)); err != nil || r.Remaining != remaining {
							t.Errorf("got %+v, %v; expected %d remaining", r, err, remaining)
						}
						time.Sleep(time.Second / 2)
					}
				}
			})
		}
		wg.Wait()
	})
}

// Calls with one rule take no shard lock, so they race with the calls that do, and
// with the table's growth.
func TestTable_LockFreeCallsLoseNoUpdate(t *testing.T) {
	const calls, workers = 2000, 4
	ctx, s := t.Context(), New(Options{})
	window := limiter.IndividualFixedWindow{Limit: 2 * workers * calls, Window: time.Hour}
	l := newTestLimiter(t, s, window)
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			for i := range calls {
				_, fastErr := l.Allow(ctx, "k")
				_, newErr := l.Allow(ctx, strconv.Itoa(worker*calls+i))
				_, lockedErr := limiter.AllowAll(ctx, limiter.Check{Limiter: l, Key: "k"})
				if err := errors.Join(fastErr, newErr, lockedErr, l.Refund(ctx, "k", 1)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if r, err := l.Peek(ctx, "k"); err != nil || r.Remaining != workers*calls {
		t.Fatalf("got %+v, %v; expected %d remaining", r, err, workers*calls)
	}
}

// A call reads the clock before it locks its record, so a later call may get the lock first.
func TestLimit_ReorderedCallUsesLaterTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(Options{})
		l := newTestLimiter(t, s, limiter.IndividualFixedWindow{Limit: 1, Window: time.Minute})
		if _, err := l.Allow(t.Context(), "k"); err != nil {
			t.Fatal(err)
		}
		key := bollard.Key{Kind: bollard.KindLimit, Name: "test", ID: "k"}
		hash := s.limits.hashKey(&key)
		rec := &s.limits.getShard(hash).find(hash, &key).value

		rec.mu.Lock()
		s.clock.nextSyncAt.Store(0) // the next read synchronizes the clock
		var wg sync.WaitGroup
		wg.Go(func() {
			if r, err := l.Allow(t.Context(), "k"); err != nil || r.RetryAfter != 20*time.Second {
				t.Errorf("got %+v, %v; expected a wait of 20s", r, err)
			}
		})
		for s.clock.nextSyncAt.Load() == 0 {
			runtime.Gosched()
		}
		s.clock.offset.Add(int64(40 * time.Second))
		rec.lastCallAt = s.clock.now()
		rec.mu.Unlock()
		wg.Wait()
	})
}

func TestBudget_RejectsNewKeysAndKeepsLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxBytes = 10_000
		ctx, s := t.Context(), New(Options{MaxBytes: maxBytes})
		l := newTestLimiter(t, s, limiter.IndividualFixedWindow{Limit: 5, Window: time.Millisecond})
		var err error
		stored := 0
		for ; stored < maxBytes; stored++ {
			if _, err = l.Allow(ctx, strconv.Itoa(stored)); err != nil {
				break
			}
		}
		if !errors.Is(err, bollard.ErrFull) || !errors.Is(l.Block(ctx, "new", time.Hour), bollard.ErrFull) || stored < 10 || s.budget.usedBytes.Load() > maxBytes {
			t.Fatalf("after %d keys and %d bytes: %v", stored, s.budget.usedBytes.Load(), err)
		}
		for i := range stored {
			if r, err := l.Allow(ctx, strconv.Itoa(i)); err != nil || r.Remaining != 3 {
				t.Fatalf("key %d: got %+v, %v", i, r, err)
			}
		}
		time.Sleep(time.Millisecond) // expired, but not yet swept
		if _, err := l.Allow(ctx, "new"); err != nil {
			t.Fatal(err)
		}
	})
}

func TestBudget_CountsBlocks(t *testing.T) {
	const maxBytes = 10_000
	ctx, s := t.Context(), New(Options{MaxBytes: maxBytes})
	l := newTestLimiter(t, s, limiter.IndividualFixedWindow{Limit: 5, Window: time.Hour})
	var err error
	for i := range maxBytes {
		if _, full := l.Allow(ctx, strconv.Itoa(i)); full != nil {
			for key := range i {
				err = l.Block(ctx, strconv.Itoa(key), time.Hour)
			}
			break
		}
	}
	if used := s.budget.usedBytes.Load(); !errors.Is(err, bollard.ErrFull) || used > maxBytes {
		t.Fatalf("the last block gave %v, with %d bytes used", err, used)
	}
}

func TestBudget_OversizedJobEvictsNothing(t *testing.T) {
	ctx, s := t.Context(), New(Options{MaxBytes: 100_000})
	defer s.Close()
	pages, cacheErr := cache.New[string](s, "pages", cache.Options{})
	jobs, queueErr := queue.New[[]byte](s, "jobs", queue.Options{})
	if err := errors.Join(cacheErr, queueErr, pages.Set(ctx, "k", "v")); err != nil {
		t.Fatal(err)
	}
	_, err := jobs.Enqueue(ctx, make([]byte, 100_000))
	if _, kept, _ := pages.Get(ctx, "k"); !errors.Is(err, bollard.ErrFull) || !kept {
		t.Fatalf("got %v; the cache entry was kept: %v", err, kept)
	}
}

func TestNew_RejectsNegativeMaxBytes(t *testing.T) {
	if err := New(Options{MaxBytes: -1}).Ping(t.Context()); !errors.Is(err, bollard.ErrInvalid) {
		t.Fatalf("got %v", err)
	}
}

func TestSetError_FailsCallsWithoutSideEffects(t *testing.T) {
	ctx, s, outage := t.Context(), New(Options{}), errors.New("outage")
	l := newTestLimiter(t, s, limiter.IndividualFixedWindow{Limit: 5, Window: time.Hour})
	s.SetError(outage)
	if _, err := l.Allow(ctx, "k"); !errors.Is(err, outage) || !errors.Is(err, bollard.ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
	s.SetError(nil)
	if r, err := l.Allow(ctx, "k"); err != nil || r.Remaining != 4 {
		t.Fatalf("got %+v, %v", r, err)
	}
	_ = s.Close()
	if s.SetError(nil); !errors.Is(s.Ping(ctx), bollard.ErrClosed) {
		t.Fatal("SetError reopened a closed store")
	}
}

func TestClose_StopsTimers(t *testing.T) {
	s := New(Options{})
	if _, err := newTestLimiter(t, s, limiter.IndividualFixedWindow{Limit: 5, Window: time.Hour}).Allow(t.Context(), "k"); err != nil {
		t.Fatal(err)
	}
	timer := s.limits.getShard(s.limits.hashKey(&bollard.Key{Name: "test", ID: "k"})).timer
	if _ = s.Close(); timer.Stop() {
		t.Fatal("a timer was still armed")
	}
}

func TestLimit_ExistingKeyDoesNotAllocate(t *testing.T) {
	fixed, bucket := limiter.IndividualFixedWindow{Limit: 50, Window: time.Hour}, limiter.TokenBucket{Capacity: 1000, Refill: 1, Per: time.Hour}
	for _, rules := range [][]limiter.Rule{{fixed}, {bucket}, {fixed, bucket, limiter.SlidingCounter{Limit: 99, Window: time.Hour}}} {
		ctx, l := t.Context(), newTestLimiter(t, New(Options{}), rules...)
		if n := testing.AllocsPerRun(100, func() { _, _ = l.Allow(ctx, "k") }); n != 0 {
			t.Errorf("%+v: %v allocations", rules, n)
		}
	}
}
