package main

import (
	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

func init() {
	registerRows(lockSection, func() []row {
		return []row{{"Shared lock and release, 16 goroutines, own keys", 0.8, setUpSharedLocks}}
	})
}

// setUpSharedLocks compares a read lock with an exclusive one, since no peer has read locks.
func setUpSharedLocks(f *fixture) (bollardContenders, peers []contender) {
	d, keys := f.startLoopback(), generateKeys(16)
	newCycleRound := func(s bollard.Store, opts ...lock.Option) round {
		locker := testutil.Must(lock.New(s, "documents", lock.Options{}))
		return newThroughputRound(len(keys), func(g, _ int) {
			panicOnError(testutil.Must(locker.Acquire(f.ctx, keys[g], opts...)).Release(f.ctx))
		})
	}
	bollardContenders = d.newBollardContenders(func(s bollard.Store) round { return newCycleRound(s, lock.Shared()) })
	return bollardContenders, []contender{{"Bollard's exclusive lock", newCycleRound(f.openStore(d.formatURL("redis")))}}
}
