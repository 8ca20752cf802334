package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bsm/redislock"
	goredis "github.com/redis/go-redis/v9"
	valkeygo "github.com/valkey-io/valkey-go"
	"github.com/valkey-io/valkey-go/valkeylock"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

func init() { registerRows(lockSection, listLockRows) }

func listLockRows() []row {
	return []row{
		{"Lock and release, 256 goroutines, own keys", 2, setUpUncontendedLocks},
		{"Lock hand-off to a waiter on another client, median", 1, setUpLockHandOffs},
	}
}

// A lockFunc acquires the lock on key, and returns a function that releases it.
type lockFunc func(key string) (release func())

func (f *fixture) newBollardLockFunc(s bollard.Store) lockFunc {
	locker := testutil.Must(lock.New(s, "jobs", lock.Options{}))
	return func(key string) func() {
		held := testutil.Must(locker.Acquire(f.ctx, key))
		return func() { panicOnError(held.Release(f.ctx)) }
	}
}

// newValkeyLocker configures valkeylock for speed: one key per lock instead of three.
func (s *deployment) newValkeyLocker() valkeylock.Locker {
	locker := testutil.Must(valkeylock.NewLocker(valkeylock.LockerOption{
		ClientOption: valkeygo.ClientOption{InitAddress: s.options.Addrs},
		KeyMajority:  1, NoLoopTracking: true, TryNextAfter: time.Second,
	}))
	s.Cleanup(locker.Close)
	return locker
}

func (s *deployment) newValkeyLockFunc() lockFunc {
	locker := s.newValkeyLocker()
	return func(key string) func() {
		_, release, err := locker.WithContext(s.ctx, key)
		panicOnError(err)
		return release
	}
}

// newRetryingValkeyLockFunc retries an acquisition after 50 ms. valkeylock does not poll and
// occasionally misses a release, which would hang the run. The timeout also cancels a held lock,
// so the caller must release it immediately.
func (s *deployment) newRetryingValkeyLockFunc() lockFunc {
	locker := s.newValkeyLocker()
	return func(key string) func() {
		for {
			ctx, cancel := context.WithCancel(s.ctx)
			timeout := time.AfterFunc(50*time.Millisecond, cancel)
			_, release, err := locker.WithContext(ctx, key)
			if !errors.Is(err, context.Canceled) {
				panicOnError(err)
				return func() { timeout.Stop(); release(); cancel() }
			}
		}
	}
}

func setUpUncontendedLocks(f *fixture) (bollardContenders, peers []contender) {
	s, keys := f.startLoopback(), generateKeys(256)
	newCycleRound := func(acquire lockFunc) round {
		return newThroughputRound(len(keys), func(g, _ int) { acquire(keys[g])() })
	}
	bollardContenders = s.newBollardContenders(func(store bollard.Store) round { return newCycleRound(f.newBollardLockFunc(store)) })
	peers = s.newPeerContenders("redislock", func(c goredis.UniversalClient) round {
		locker := redislock.New(c)
		return newCycleRound(func(key string) func() {
			held := testutil.Must(locker.Obtain(f.ctx, key, 10*time.Second, nil))
			return func() { panicOnError(held.Release(f.ctx)) }
		})
	})
	return bollardContenders, append(peers, contender{"valkeylock", newCycleRound(s.newValkeyLockFunc())})
}

func setUpLockHandOffs(f *fixture) (bollardContenders, peers []contender) {
	s := f.startLoopback()
	for _, scheme := range []string{"redis", "valkey"} {
		bollardContenders = append(bollardContenders, contender{scheme, newHandOffRound(f.newBollardLockFunc(f.openStore(s.formatURL(scheme))), f.newBollardLockFunc(f.openStore(s.formatURL(scheme))))})
	}
	return bollardContenders, []contender{{"valkeylock", newHandOffRound(s.newValkeyLockFunc(), s.newRetryingValkeyLockFunc())}}
}

// newHandOffRound measures the time from the start of a release until a waiter holds the lock.
func newHandOffRound(holder, waiter lockFunc) round {
	const waiterStartDelay = 3 * time.Millisecond // lets the waiter block before the release
	return func() sample {
		var latencies []time.Duration
		for start := time.Now(); time.Since(start) < *roundDuration; {
			release, acquired := holder("hot"), make(chan time.Time)
			go func() {
				release := waiter("hot")
				acquiredAt := time.Now()
				release()
				acquired <- acquiredAt
			}()
			time.Sleep(waiterStartDelay)
			releasedAt := time.Now()
			release()
			latencies = append(latencies, (<-acquired).Sub(releasedAt))
		}
		slices.Sort(latencies)
		return sample{latencies[len(latencies)/2].Seconds(), seconds, int64(len(latencies)), 0}
	}
}
