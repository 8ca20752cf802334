package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/policy"
)

func TestAcquire_IgnoresDelayedDuplicate(t *testing.T) {
	after := func(end func(*fakeTimeFixture, *lock.Lock)) func(*fakeTimeFixture) {
		return func(b *fakeTimeFixture) {
			var delayed *bollard.LeaseRequest
			slow := &faultyStore{Store: b.store, fault: func(ctx context.Context, r bollard.LeaseRequest, send leaseCall) (bollard.LeaseReply, error) {
				if delayed == nil {
					delayed = &r
					return bollard.LeaseReply{}, bollard.ErrOutcomeUnknown
				}
				return send(ctx, r)
			}}
			end(b, testutil.Must(newLocker(testutil.Must(policy.WithRetry(slow, policy.Retry{})), lock.Options{}).Acquire(b.ctx, "k")))
			testutil.Must(b.store.LeaseAcquire(b.ctx, *delayed))
			testutil.RequireEqual(b.T, testutil.Must(b.IsLocked(b.ctx, "k")), false, "IsLocked")
		}
	}
	runInFakeTime(t, map[string]func(*fakeTimeFixture){
		"after a release": after(func(b *fakeTimeFixture, k *lock.Lock) { testutil.RequireNoError(b.T, k.Release(b.ctx)) }),
		"after a release from another": after(func(b *fakeTimeFixture, k *lock.Lock) {
			testutil.RequireNoError(b.T, testutil.Must(b.Resume(b.ctx, "k", k.Token())).Release(b.ctx))
		}),
		"after the lease has expired": after(func(*fakeTimeFixture, *lock.Lock) { time.Sleep(time.Minute) }),
	})
}
