package robustness

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestRollingDeploy_RefreshesCache(t *testing.T) {
	runDeployTest(t, func(t *testing.T, d *deployFixture) {
		ctx := t.Context()
		c := testutil.Must(cache.New[string](d.store.Store, deployName, cache.Options{RefreshAfter: time.Millisecond, TTLJitter: 0.1, LoadLease: time.Minute}))
		// refreshDuring calls action while a refresh of an entry that the old replica wrote is in
		// progress, and returns once the refresh has released its lock.
		refreshDuring := func(action func()) {
			t.Helper()
			d.requireOldReply("cache.Set", "k", "old", "ok")
			var hasStarted atomic.Bool
			resume := make(chan struct{})
			testutil.WaitUntil(t, "a refresh starts", func() bool {
				testutil.Must(c.GetOrLoadMany(ctx, []string{"k"}, func(context.Context, []string) (map[string]string, error) {
					hasStarted.Store(true)
					<-resume
					return map[string]string{"k": "refreshed"}, nil
				}, cache.Tags("tag")))
				return hasStarted.Load()
			})
			hasLock := func() bool { return d.server.Do("KEYS", "*:refresh") != "[]" }
			testutil.AssertEqual(t, hasLock(), true, "the refresh lock exists")
			action()
			close(resume)
			testutil.WaitUntil(t, "the refresh lock is released", func() bool { return !hasLock() })
		}

		refreshDuring(func() { d.requireOldReply("cache.Get", "k", "-", "old") })
		d.requireOldReply("cache.Get", "k", "-", "refreshed")
		refreshDuring(func() { d.requireOldReply("cache.Set", "k", "newer", "ok") })
		d.requireOldReply("cache.Get", "k", "-", "newer")
		refreshDuring(func() { d.requireOldReply("cache.Invalidate", "tag", "-", "ok") })
		d.requireOldReply("cache.Get", "k", "-", "")
	})
}
