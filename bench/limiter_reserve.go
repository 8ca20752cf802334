package main

import (
	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

func init() {
	registerRows(limiterSection, func() []row {
		return []row{newReserveRow("Reserve and Settle, one caller", 1), newReserveRow("Reserve and Settle, 16 callers", 16)}
	})
}

// newReserveRow compares a reservation with two calls of Allow, since no peer has reservations.
func newReserveRow(name string, callerCount int) row {
	return row{name, 0.8, func(f *fixture) (bollardContenders, peers []contender) {
		d, keys := f.startLoopback(), generateKeys(10_000)
		bollardContenders = d.newBollardContenders(func(s bollard.Store) round {
			l := testutil.Must(limiter.New(s, "reserved", fixedWindow))
			return newThroughputRound(callerCount, func(_, i int) {
				reservation, r, err := l.Reserve(f.ctx, keys[i%len(keys)], 10)
				requireAllowed(r, err)
				requireTrue(true, reservation.Settle(f.ctx, 3))
			})
		})
		l := testutil.Must(limiter.New(f.openStore(d.formatURL("redis")), "allowed", fixedWindow))
		return bollardContenders, []contender{{"Bollard's two Allow calls", newThroughputRound(callerCount, func(_, i int) {
			requireAllowed(l.Allow(f.ctx, keys[i%len(keys)]))
			requireAllowed(l.Allow(f.ctx, keys[i%len(keys)]))
		})}}
	}}
}
