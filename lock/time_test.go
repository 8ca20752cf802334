package lock_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

const second = time.Second

var errOutage = errors.New("outage")

// delayReplies delays each reply, but not its request.
func delayReplies(s bollard.Store, d time.Duration) *faultyStore {
	return &faultyStore{Store: s, fault: func(ctx context.Context, r bollard.LeaseRequest, send leaseCall) (bollard.LeaseReply, error) {
		defer time.Sleep(d)
		return send(ctx, r)
	}}
}

func TestLock_Lifetime(t *testing.T) {
	runInFakeTime(t, map[string]func(*fakeTimeFixture){
		"a lease lasts 10 s, and its context is canceled just before": func(b *fakeTimeFixture) {
			k := testutil.Must(b.Acquire(b.ctx, "k"))
			<-k.Context().Done()
			b.requireElapsed(9800*time.Millisecond, 10*second-1)
			testutil.RequireErrorIs(b.T, context.Cause(k.Context()), lock.ErrNotHeld)
			next := testutil.Must(b.Acquire(b.ctx, "k"))
			b.requireElapsed(10*second, 10*second)
			testutil.RequireErrorIs(b.T, k.Release(b.ctx), lock.ErrNotHeld)
			testutil.RequireNoError(b.T, next.Release(b.ctx))
		},
		"Extend postpones the cancellation of the context": func(b *fakeTimeFixture) {
			k := testutil.Must(b.Acquire(b.ctx, "k"))
			ctx := k.Context()
			testutil.RequireNoError(b.T, k.Extend(b.ctx, time.Minute))
			<-ctx.Done()
			b.requireElapsed(59*second, time.Minute-1)
		},
		"a holder detects at its next Extend that another process kept its lease alive": func(b *fakeTimeFixture) {
			k := testutil.Must(b.Acquire(b.ctx, "k"))
			testutil.RequireNoError(b.T, testutil.Must(b.Resume(b.ctx, "k", k.Token())).Extend(b.ctx, time.Hour))
			<-k.Context().Done()
			testutil.RequireNoError(b.T, k.Extend(b.ctx, second))
			<-k.Context().Done()
			b.requireElapsed(59*time.Minute, time.Hour-1)
		},
		"the context counts from before the request": func(b *fakeTimeFixture) {
			k := testutil.Must(newLocker(delayReplies(b.store, 4*second), lock.Options{}).TryAcquire(b.ctx, "k"))
			<-k.Context().Done()
			b.requireElapsed(9*second, 10*second-1)
		},
		"a grant that comes after its lease has expired gives no lock": func(b *fakeTimeFixture) {
			l := newLocker(delayReplies(b.store, 2*second), lock.Options{TTL: second})
			testutil.RequireErrorIs(b.T, testutil.ErrorOf(l.TryAcquire(b.ctx, "k")), bollard.ErrUnavailable)
			testutil.RequireErrorIs(b.T, testutil.ErrorOf(l.Acquire(b.ctx, "k")), bollard.ErrUnavailable)
		},
		"an acquire that arrives after its own cleanup acquires nothing": func(b *fakeTimeFixture) {
			l := newLocker(&faultyStore{Store: b.store, fault: func(ctx context.Context, r bollard.LeaseRequest, send leaseCall) (bollard.LeaseReply, error) {
				time.AfterFunc(time.Minute, func() { testutil.Must(send(ctx, r)) })
				return bollard.LeaseReply{}, bollard.ErrOutcomeUnknown
			}}, longTTLOptions)
			testutil.RequireErrorIs(b.T, testutil.ErrorOf(l.TryAcquire(b.ctx, "k")), bollard.ErrOutcomeUnknown)
			time.Sleep(2 * time.Minute)
			testutil.RequireEqual(b.T, testutil.Must(b.IsLocked(b.ctx, "k")), false, "IsLocked")
		},
		"a release that fails is retried in the background": func(b *fakeTimeFixture) {
			k := testutil.Must(b.Acquire(b.ctx, "k", lock.TTL(time.Hour)))
			b.store.SetError(errOutage)
			testutil.RequireErrorIs(b.T, k.Release(b.ctx), bollard.ErrUnavailable)
			time.Sleep(time.Minute)
			b.store.SetError(nil)
			time.Sleep(2 * second)
			testutil.RequireEqual(b.T, testutil.Must(b.IsLocked(b.ctx, "k")), false, "IsLocked")
			testutil.RequireNoError(b.T, k.Release(b.ctx))
		},
		"Release works with a canceled context": func(b *fakeTimeFixture) {
			ctx, cancel := context.WithCancel(b.ctx)
			k := testutil.Must(b.Acquire(ctx, "k"))
			cancel()
			testutil.RequireNoError(b.T, k.Context().Err())
			testutil.RequireNoError(b.T, k.Release(ctx))
		},
		"MaxBytes rejects new locks but no release, and nothing is left behind": func(b *fakeTimeFixture) {
			s := memory.New(memory.Options{MaxBytes: 20_000})
			defer s.Close()
			l := newLocker(s, lock.Options{})
			acquireUntilFull := func(round int) (held []*lock.Lock) {
				for {
					k, err := l.TryAcquire(b.ctx, fmt.Sprintf("%d-%04d", round, len(held)))
					if err != nil || len(held) > 1000 {
						testutil.RequireErrorIs(b.T, err, bollard.ErrFull)
						return held
					}
					held = append(held, k)
				}
			}
			held := acquireUntilFull(0)
			for _, k := range held {
				testutil.RequireNoError(b.T, k.Extend(b.ctx, time.Minute))
				testutil.RequireNoError(b.T, k.Release(b.ctx))
			}
			testutil.RequireEqual(b.T, len(acquireUntilFull(1)), len(held), "locks that fit after the releases")
			time.Sleep(time.Minute)
			testutil.RequireEqual(b.T, len(acquireUntilFull(2)), len(held), "locks that fit after expiry")
		},
	})
}

func TestAcquire_Waiting(t *testing.T) {
	runInFakeTime(t, map[string]func(*fakeTimeFixture){
		"Acquire waits far longer than its own lease": func(b *fakeTimeFixture) {
			testutil.Must(b.Acquire(b.ctx, "k", lock.TTL(time.Minute+1)))
			testutil.RequireNoError(b.T, testutil.ErrorOf(b.Acquire(b.ctx, "k", lock.TTL(time.Millisecond))))
			b.requireElapsed(time.Minute+time.Millisecond, time.Minute+time.Millisecond)
		},
		"a deadline ends the wait on time, with both errors": func(b *fakeTimeFixture) {
			testutil.Must(b.Acquire(b.ctx, "k"))
			ctx, cancel := context.WithTimeout(b.ctx, 1234*time.Millisecond)
			defer cancel()
			testutil.RequireErrorIs(b.T, testutil.ErrorOf(b.Acquire(ctx, "k")), lock.ErrLocked, context.DeadlineExceeded)
			b.requireElapsed(1234*time.Millisecond, 1234*time.Millisecond)
		},
		"a hundred crashed waiters delay the next by about 2 s": func(b *fakeTimeFixture) {
			k := testutil.Must(b.Acquire(b.ctx, "k"))
			for i := range byte(100) {
				testutil.Must(b.store.LeaseAcquire(b.ctx, bollard.LeaseRequest{
					Key: bollard.Key{Kind: bollard.KindLock, Name: "n", ID: "k"}, Token: bollard.LeaseToken{1, i},
					Permits: 1, TTL: time.Hour, HeartbeatInterval: second / 2,
				}))
			}
			testutil.RequireNoError(b.T, k.Release(b.ctx))
			testutil.Must(b.Acquire(b.ctx, "k"))
			b.requireElapsed(2*second, 2*second)
		},
		"a lost notification costs at maximum one CheckIn": func(b *fakeTimeFixture) {
			k := testutil.Must(b.Acquire(b.ctx, "k"))
			time.AfterFunc(1100*time.Millisecond, func() { _ = k.Release(b.ctx) })
			testutil.Must(newLocker(&faultyStore{Store: b.store, dropsNotifications: true}, lock.Options{}).Acquire(b.ctx, "k"))
			b.requireElapsed(1500*time.Millisecond, 1500*time.Millisecond)
		},
		"a waiter retries through a failover, and reports an outage of over a minute": func(b *fakeTimeFixture) {
			testutil.Must(b.Acquire(b.ctx, "k"))
			time.AfterFunc(second, func() { b.store.SetError(errOutage) })
			time.AfterFunc(45*second, func() { b.store.SetError(nil) })
			testutil.Must(b.Acquire(b.ctx, "k"))
			b.requireElapsed(45*second, 46*second)
			time.AfterFunc(second, func() { b.store.SetError(errOutage) })
			testutil.RequireErrorIs(b.T, testutil.ErrorOf(b.Acquire(b.ctx, "k")), bollard.ErrUnavailable, errOutage)
			b.requireElapsed(105*second, 108*second)
		},
		"a waiter sends again once it watches, unless it expected to wait and watched first": func(b *fakeTimeFixture) {
			var requestCount atomic.Int64
			l := newLocker(&faultyStore{Store: b.store, fault: func(ctx context.Context, r bollard.LeaseRequest, send leaseCall) (bollard.LeaseReply, error) {
				requestCount.Add(1)
				return send(ctx, r)
			}}, lock.Options{})
			for _, expected := range []int64{2, 1} {
				k := testutil.Must(b.Acquire(b.ctx, "k"))
				time.AfterFunc(time.Millisecond, func() { _ = k.Release(b.ctx) })
				testutil.RequireNoError(b.T, testutil.Must(l.Acquire(b.ctx, "k")).Release(b.ctx))
				testutil.RequireEqual(b.T, requestCount.Swap(0)-1, expected, "requests before the claim")
			}
			b.requireElapsed(2*time.Millisecond, 2*time.Millisecond)
		},
		"Close ends a wait": func(b *fakeTimeFixture) {
			testutil.Must(b.Acquire(b.ctx, "k"))
			time.AfterFunc(time.Millisecond, func() { _ = b.store.Close() })
			testutil.RequireErrorIs(b.T, testutil.ErrorOf(b.Acquire(b.ctx, "k")), bollard.ErrClosed)
			b.requireElapsed(time.Millisecond, time.Millisecond)
		},
		// synctest fails the test if a goroutine is left.
		"1,000 acquires cancelled at random moments leave nothing": func(b *fakeTimeFixture) {
			var wg sync.WaitGroup
			for i := range 1000 {
				wg.Go(func() {
					ctx, cancel := context.WithTimeout(b.ctx, rand.N[time.Duration](100)*time.Millisecond)
					defer cancel()
					if k, err := b.Acquire(ctx, strconv.Itoa(i%3)); err == nil {
						time.Sleep(time.Millisecond)
						_ = k.Release(ctx)
					}
				})
			}
			wg.Wait()
			synctest.Wait()
			for _, key := range []string{"0", "1", "2"} {
				testutil.RequireNoError(b.T, testutil.ErrorOf(b.TryAcquire(b.ctx, key)))
			}
		},
	})
}

// newSleepFunc returns a function for Do that takes d unless it is cancelled.
func newSleepFunc(d time.Duration) func(context.Context, *lock.Lock) error {
	return func(ctx context.Context, _ *lock.Lock) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return nil
	}
}

func TestDo_Renewal(t *testing.T) {
	runInFakeTime(t, map[string]func(*fakeTimeFixture){
		"it renews for as long as the work takes, which MaxWait does not bound": func(b *fakeTimeFixture) {
			testutil.RequireNoError(b.T, b.Do(b.ctx, "k", newSleepFunc(time.Hour), lock.MaxWait(second)))
			b.requireElapsed(time.Hour, time.Hour)
			testutil.RequireEqual(b.T, testutil.Must(b.IsLocked(b.ctx, "k")), false, "IsLocked")
		},
		"an outage shorter than the lease keeps the lock": func(b *fakeTimeFixture) {
			time.AfterFunc(second, func() { b.store.SetError(errOutage) })
			time.AfterFunc(9*second, func() { b.store.SetError(nil) })
			testutil.RequireNoError(b.T, b.Do(b.ctx, "k", newSleepFunc(time.Minute)))
		},
		"a longer one cancels the work in time and is reported, and the next Do renews": func(b *fakeTimeFixture) {
			time.AfterFunc(second, func() { b.store.SetError(errOutage) })
			testutil.RequireErrorIs(b.T, b.Do(b.ctx, "k", newSleepFunc(time.Hour)), lock.ErrNotHeld)
			b.requireElapsed(9*second, 10*second-1)
			b.store.SetError(nil)
			testutil.RequireNoError(b.T, b.Do(b.ctx, "k", newSleepFunc(30*second)))
		},
		"a renewal that hangs leaves time for another": func(b *fakeTimeFixture) {
			var once sync.Once
			l := newLocker(&faultyStore{Store: b.store, fault: func(ctx context.Context, r bollard.LeaseRequest, send leaseCall) (bollard.LeaseReply, error) {
				if r.HeartbeatInterval == 0 {
					once.Do(func() { <-ctx.Done() })
				}
				return send(ctx, r)
			}}, lock.Options{})
			testutil.RequireNoError(b.T, l.Do(b.ctx, "k", newSleepFunc(time.Minute)))
		},
		"a renewal that finds the lease gone cancels the work, and both errors are reported": func(b *fakeTimeFixture) {
			testutil.RequireErrorIs(b.T, b.Do(b.ctx, "k", func(ctx context.Context, k *lock.Lock) error {
				testutil.RequireNoError(b.T, k.Extend(ctx, time.Hour))
				time.Sleep(time.Minute + second)
				testutil.RequireNoError(b.T, testutil.Must(b.Resume(ctx, "k", k.Token())).Release(ctx))
				<-ctx.Done()
				testutil.RequireErrorIs(b.T, context.Cause(ctx), lock.ErrNotHeld)
				return ctx.Err()
			}), lock.ErrNotHeld, context.Canceled)
			b.requireElapsed(time.Minute+second, time.Minute+5*second)
		},
		"work that outlasts its cancellation keeps the lock": func(b *fakeTimeFixture) {
			ctx, cancel := context.WithCancel(b.ctx)
			defer cancel()
			testutil.RequireNoError(b.T, b.Do(ctx, "k", func(context.Context, *lock.Lock) error {
				cancel()
				time.Sleep(time.Minute)
				testutil.RequireErrorIs(b.T, testutil.ErrorOf(b.TryAcquire(b.ctx, "k")), lock.ErrLocked)
				return nil
			}))
		},
		"the function may release early": func(b *fakeTimeFixture) {
			testutil.RequireNoError(b.T, b.Do(b.ctx, "k", func(ctx context.Context, k *lock.Lock) error {
				defer time.Sleep(time.Minute)
				return k.Release(ctx)
			}))
		},
		"work that is done is not reported as failed because the release was": func(b *fakeTimeFixture) {
			testutil.RequireNoError(b.T, b.Do(b.ctx, "k", func(context.Context, *lock.Lock) error {
				b.store.SetError(errOutage)
				return nil
			}))
		},
	})
}
