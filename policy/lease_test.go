package policy_test

import (
	"context"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/policy"
)

func (l *serverFixture) lockerOn(s bollard.Store) *lock.Locker {
	return testutil.Must(lock.New(s, l.Name(), lock.Options{TTL: time.Hour}))
}

// warmLocker has made its first calls, so that the next fault meets a script.
func (l *serverFixture) warmLocker(c policy.Config) *lock.Locker {
	testutil.RequireNoError(l, testutil.Must(l.lockerOn(l.store).Acquire(l.Context(), "k")).Release(l.Context()))
	return l.lockerOn(testutil.Must(policy.Wrap(l.store, c)))
}

// awaitBar waits until a clean-up has reached the server, and expects the key to be
// free then.
func (l *serverFixture) awaitBar() {
	hash := bollard.Keys{}.PartitionPart(bollard.KindLock, l.Name(), bollard.Key{Kind: bollard.KindLock, ID: "k"}.Partition(), "leases")
	testutil.WaitUntil(l, "a token is barred", func() bool {
		bars, _ := l.server.Client.HScan(l.Context(), hash, 0, "x*", 100).Val()
		return len(bars) > 0
	})
	testutil.RequireEqual(l, testutil.Must(l.lockerOn(connect(l.T, l.server.URL("redis"))).IsLocked(l.Context(), "k")), false)
}

func TestLocksOnARealServer(t *testing.T) {
	persistentRetry := &policy.Retry{MaxAttempts: 1000, MaxDelay: 20 * time.Millisecond}
	runServerCases(t, map[string]func(*serverFixture){
		"no fallback grants a lock": func(l *serverFixture) {
			l.RefuseConnections()
			for _, f := range []policy.Fallback{policy.FailOpen(), policy.FailClosed(), policy.FailTo(newMemory(l.T))} {
				locker := l.lockerOn(testutil.Must(policy.Wrap(l.store, policy.Config{Fallback: f})))
				_, err := locker.IsLocked(l.Context(), "k")
				testutil.RequireErrorIs(l, err, bollard.ErrUnavailable)
				err = locker.Do(l.Context(), "k", func(context.Context, *lock.Lock) error { panic("it ran") })
				testutil.RequireEqual(l, err != nil, true)
			}
		},
		"with retries, an acquire whose reply was lost is held, and a release succeeds": func(l *serverFixture) {
			locker := l.warmLocker(policy.Config{Retry: persistentRetry})
			l.DropReplies(1)
			k := testutil.Must(locker.TryAcquire(l.Context(), "k"))
			l.DropReplies(1)
			testutil.RequireNoError(l, k.Extend(l.Context(), 2*time.Hour))
			l.DropReplies(1)
			testutil.RequireNoError(l, k.Release(l.Context()))
			l.awaitBar()
		},
		"without retries, it is soon free": func(l *serverFixture) {
			locker := l.warmLocker(policy.Config{})
			l.DropReplies(2) // the first clean-up's too
			_, err := locker.Acquire(l.Context(), "k")
			testutil.RequireErrorIs(l, err, bollard.ErrOutcomeUnknown)
			l.awaitBar()
		},
		"an acquire that timed out is free, whenever it reaches the server": func(l *serverFixture) {
			locker := l.warmLocker(policy.Config{Timeout: 300 * time.Millisecond})
			l.Hang()
			_, err := locker.TryAcquire(l.Context(), "k")
			testutil.RequireErrorIs(l, err, bollard.ErrOutcomeUnknown)
			l.Restore()
			l.awaitBar()
		},
		"a held lock is no failure to the breaker": func(l *serverFixture) {
			locker := l.warmLocker(policy.Config{Breaker: &policy.Breaker{FailureThreshold: 1}})
			k := testutil.Must(locker.TryAcquire(l.Context(), "k"))
			for range 3 {
				_, err := locker.TryAcquire(l.Context(), "k")
				testutil.RequireErrorIs(l, err, lock.ErrLocked)
			}
			testutil.RequireNoError(l, k.Release(l.Context()))
		},
	})
}
