package robustness

import (
	"testing"
	"time"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func TestRollingDeploy_OldReplicaRejectsAndClearsFormat2Queue(t *testing.T) {
	runDeployTest(t, func(t *testing.T, d *deployFixture) {
		ctx := t.Context()
		limited := testutil.Must(queue.New[string](d.store.Store, deployName, queue.Options{
			GroupMaxRunning: 1, GroupRate: queue.Rate{Limit: 1, Per: time.Hour},
		}))
		// The second round would find a wedged key or a leaked slot or start from the first.
		for range 2 {
			d.requireOldReply("queue.Enqueue", "old", "old", "old")
			testutil.Must(limited.EnqueueMany(ctx, []string{"first", "second"}, queue.OrderKey("k"), queue.Group("g")))
			testutil.RequireEqual(t, len(testutil.Must(limited.Claim(ctx, 3))), 2, "claimed jobs")
			testutil.RequireEqual(t, testutil.Must(limited.Stats(ctx)), queue.Stats{Running: 2, Blocked: 1})
			d.requireOldRejects("queue.Enqueue", "other", "other")
			d.requireOldRejects("queue.Complete", "-", "1")
			d.requireOldRejects("queue.Stats", "-", "-")
			testutil.RequireNoError(t, testserver.CheckQueue(ctx, d.server.Client, deployName))
			d.requireOldReply("queue.Clear", "-", "-", "ok")
		}
	})
}

func TestRollingDeploy_QueueKeepsFormat1ForReadsAndRunNow(t *testing.T) {
	runDeployTest(t, func(t *testing.T, d *deployFixture) {
		ctx := t.Context()
		id := testutil.Must(d.queue.Enqueue(ctx, "job", queue.Delay(time.Hour)))
		testutil.RequireNoError(t, d.queue.RunNow(ctx, id))
		testutil.Must(d.queue.ListGroups(ctx, queue.ListOptions{}))
		testutil.Must(d.queue.GetOldestReadyAge(ctx))
		d.requireOldReply("queue.Complete", "-", "1", "[job]")
		testutil.Must(d.queue.WaitForJob(ctx, id))
		d.requireOldReply("queue.Enqueue", "old", "old", "old")
	})
}
