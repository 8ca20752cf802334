package robustness

import (
	"testing"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

func TestRollingDeploy_LockLabelsReadersAndLargeSemaphores(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployFixture(t, "redis"), t.Context()
	mutex := testutil.Must(lock.New(d.store.Store, deployName, lock.Options{TTL: time.Hour}))

	labeled := testutil.Must(mutex.Acquire(ctx, "k", lock.Label("web-1")))
	d.requireOldReply("lock.TryAcquire", "k", "-", "error: ErrLocked")
	testutil.RequireNoError(t, labeled.Release(ctx))

	// The old replica's rejections come before its sweep, so they change no other field either.
	reader := testutil.Must(mutex.Acquire(ctx, "k", lock.Shared()))
	d.requireOldRejects("lock.TryAcquire", "k", "-")
	testutil.RequireNoError(t, reader.Release(ctx))

	semaphore := testutil.Must(lock.New(d.store.Store, deployName, lock.Options{TTL: time.Hour, Permits: 300}))
	for range 256 {
		testutil.Must(semaphore.TryAcquire(ctx, "k"))
	}
	d.requireOldReply("lock.TryAcquire", "k", "-", "error: ErrLocked")
	testutil.Must(semaphore.TryAcquire(ctx, "k"))
	d.requireOldRejects("lock.TryAcquire", "k", "-")
	testutil.RequireEqual(t, testutil.Must(semaphore.ForceRelease(ctx, "k")), 257)

	oldToken := d.callOld("lock.TryAcquire", "k", "-")
	testutil.RequireEqual(t, testutil.Must(mutex.ListHolders(ctx, "k"))[0].Fence, testutil.Must(mutex.Resume(ctx, "k", oldToken)).Fence())
}
