package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

func TestDoAll_Renewal(t *testing.T) {
	keys := []string{"b", "a"}
	doNothing := func(context.Context, []*lock.Lock) error { return nil }
	runInFakeTime(t, map[string]func(*fakeTimeFixture){
		"it renews held leases while it waits": func(b *fakeTimeFixture) {
			testutil.Must(b.Acquire(b.ctx, "b", lock.TTL(time.Minute)))
			testutil.RequireNoError(b.T, b.DoAll(b.ctx, keys, doNothing))
			b.requireElapsed(time.Minute, time.Minute)
		},
		"MaxWait bounds the total wait": func(b *fakeTimeFixture) {
			testutil.Must(b.Acquire(b.ctx, "a", lock.TTL(2*second)))
			testutil.Must(b.Acquire(b.ctx, "b", lock.TTL(4*second)))
			testutil.RequireErrorIs(b.T, b.DoAll(b.ctx, keys, doNothing, lock.MaxWait(3*second)), lock.ErrLocked)
			b.requireElapsed(3*second, 3*second)
		},
		"the loss of the first lease cancels fn": func(b *fakeTimeFixture) {
			testutil.RequireErrorIs(b.T, b.DoAll(b.ctx, keys, func(ctx context.Context, locks []*lock.Lock) error {
				testutil.RequireNoError(b.T, testutil.Must(b.Resume(ctx, "a", locks[1].Token())).Release(ctx))
				<-ctx.Done()
				return nil
			}), lock.ErrNotHeld)
			b.requireElapsed(3*second, 4*second)
			testutil.RequireEqual(b.T, testutil.Must(b.IsLocked(b.ctx, "b")), false, "IsLocked")
		},
	})
}
