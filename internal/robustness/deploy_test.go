package robustness

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
)

func runDeployTest(t *testing.T, test func(t *testing.T, d *deployFixture)) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) { test(t, newDeployFixture(t, scheme)) })
}

func TestRollingDeploy_LockIsExclusive(t *testing.T) {
	runDeployTest(t, func(t *testing.T, d *deployFixture) {
		ctx := t.Context()
		held := testutil.Must(d.locker.TryAcquire(ctx, "k"))
		d.requireOldReply("lock.TryAcquire", "k", "-", "error: ErrLocked")
		d.sendToOld("lock.Acquire", "k", "-")
		testutil.WaitUntil(t, "the old waiter subscribes", func() bool { return d.server.Do("PUBSUB", "CHANNELS", "bollard:lock:*") != "[]" })
		testutil.RequireNoError(t, held.Release(ctx))
		token := d.receiveFromOld()
		testutil.RequireErrorIs(t, testutil.ErrorOf(d.locker.TryAcquire(ctx, "k")), lock.ErrLocked)
		oldFence := testutil.Must(strconv.ParseInt(d.callOld("lock.Release", "k", token), 10, 64))
		if lastFence := testutil.Must(d.locker.TryAcquire(ctx, "k")).Fence(); held.Fence() >= oldFence || oldFence >= lastFence {
			t.Errorf("fencing tokens %d, %d and %d do not increase", held.Fence(), oldFence, lastFence)
		}
	})
}

func TestRollingDeploy_SharesLimit(t *testing.T) {
	runDeployTest(t, func(t *testing.T, d *deployFixture) {
		for remaining := int64(9); remaining > 0; remaining -= 2 {
			testutil.RequireEqual(t, testutil.Must(d.limiter.Allow(t.Context(), "k")).Remaining, remaining)
			d.requireOldReply("limiter.Allow", "k", "-", fmt.Sprint(true, remaining-1))
		}
		testutil.RequireEqual(t, testutil.Must(d.limiter.Allow(t.Context(), "k")).Allowed, false)
		d.requireOldReply("limiter.Allow", "k", "-", "false 0")
	})
}

func TestRollingDeploy_SharesCounters(t *testing.T) {
	runDeployTest(t, func(t *testing.T, d *deployFixture) {
		ctx := t.Context()
		d.requireOldReply("counter.Add", "k", "2", "2")
		testutil.RequireEqual(t, testutil.Must(d.counter.Add(ctx, "k", 3)), 5)
		d.requireOldReply("counter.GetAndReset", "k", "-", "5")
		d.requireOldReply("counter.Add", "k", "7", "7")
		testutil.RequireEqual(t, testutil.Must(d.counter.GetAndReset(ctx, "k")), 7)
		d.requireOldReply("counter.Add", "k", "1", "1")
		d.requireOldReply("sequence.Next", "k", "-", "1")
		testutil.RequireEqual(t, testutil.Must(d.sequence.Next(ctx, "k")), 2)
		d.requireOldReply("sequence.Next", "k", "-", "3")
	})
}

func TestRollingDeploy_SharesSessions(t *testing.T) {
	runDeployTest(t, func(t *testing.T, d *deployFixture) {
		ctx := t.Context()
		oldToken, newToken := d.callOld("session.Create", "ann", "a"), testutil.Must(d.sessions.Create(ctx, "bob", "a"))
		for _, token := range []string{oldToken, newToken} {
			testutil.RequireNoError(t, d.sessions.Update(ctx, token, func(data *string) error { *data += "b"; return nil }))
			d.requireOldReply("session.Update", token, "c", "ok")
			testutil.RequireEqual(t, testutil.Must(d.sessions.Get(ctx, token)).Data, "abc")
		}
		testutil.RequireNoError(t, d.sessions.RevokeAll(ctx, "ann"))
		d.requireOldReply("session.Get", oldToken, "-", "error: ErrNotFound")
		d.requireOldReply("session.RevokeAll", "bob", "-", "ok")
		testutil.RequireErrorIs(t, testutil.ErrorOf(d.sessions.Get(ctx, newToken)), bollard.ErrNotFound)
	})
}

func TestRollingDeploy_SharesCache(t *testing.T) {
	runDeployTest(t, func(t *testing.T, d *deployFixture) {
		ctx := t.Context()
		requireEntry := func(expected string) {
			t.Helper()
			actual, _, err := d.cache.Get(ctx, "k")
			testutil.RequireNoError(t, err)
			testutil.RequireEqual(t, actual, expected)
			d.requireOldReply("cache.Get", "k", "-", expected)
		}
		for _, value := range []string{"small", strings.Repeat("large", 4000)} {
			d.requireOldReply("cache.Set", "k", value, "ok")
			requireEntry(value)
			testutil.RequireNoError(t, d.cache.Invalidate(ctx, "tag"))
			requireEntry("")
			testutil.RequireNoError(t, d.cache.Set(ctx, "k", value, cache.Tags("tag")))
			requireEntry(value)
			d.requireOldReply("cache.Invalidate", "tag", "-", "ok")
			requireEntry("")
		}
	})
}

func TestRollingDeploy_DrainsQueueWithoutLoss(t *testing.T) {
	runDeployTest(t, func(t *testing.T, d *deployFixture) {
		const roundCount, batchSize = 10, 40
		ctx, runCounts := t.Context(), map[string]int{}
		for round := range roundCount {
			prefix := fmt.Sprint("round", round)
			d.requireOldReply("queue.EnqueueMany", prefix+"old", strconv.Itoa(batchSize), strconv.Itoa(batchSize))
			payloads := make([]string, batchSize)
			for i := range payloads {
				payloads[i] = fmt.Sprint(prefix, "new", i)
			}
			testutil.Must(d.queue.EnqueueMany(ctx, payloads))
			d.requireOldReply("queue.Enqueue", prefix, prefix, prefix)
			testutil.RequireErrorIs(t, testutil.ErrorOf(d.queue.Enqueue(ctx, "duplicate", queue.ID(prefix))), bollard.ErrConflict)
		}
		// The replicas claim concurrently, in sizes that split each other's bundles.
		for claimedCount := 1; claimedCount > 0; {
			d.sendToOld("queue.Complete", "-", "7")
			var payloads []string
			for _, job := range testutil.Must(d.queue.Claim(ctx, 11)) {
				testutil.RequireNoError(t, job.Complete(ctx))
				payloads = append(payloads, job.Data)
			}
			reply := d.receiveFromOld()
			if !strings.HasPrefix(reply, "[") {
				t.Fatalf("old queue.Complete: %s", reply)
			}
			payloads = append(payloads, strings.Fields(strings.Trim(reply, "[]"))...)
			for _, payload := range payloads {
				runCounts[payload]++
			}
			claimedCount = len(payloads)
		}
		testutil.RequireEqual(t, len(runCounts), roundCount*(2*batchSize+1), "distinct jobs")
		for payload, runCount := range runCounts {
			testutil.AssertEqual(t, runCount, 1, "runs of "+payload)
		}
		testutil.RequireEqual(t, testutil.Must(d.queue.Stats(ctx)), queue.Stats{Completed: int64(len(runCounts))})
		testutil.RequireNoError(t, testserver.CheckQueue(ctx, d.server.Client, deployName))

		d.requireOldReply("queue.Clear", "-", "-", "ok")
		testutil.Must(d.queue.Enqueue(ctx, "last"))
		d.requireOldReply("queue.Complete", "-", "2", "[last]")
	})
}

// A feature that needs format 2 has a test of this shape, which writes the state through its API.
func TestRollingDeploy_OldReplicaRejectsNewerFormat(t *testing.T) {
	runDeployTest(t, func(t *testing.T, d *deployFixture) {
		ctx := t.Context()
		testutil.Must(d.limiter.Allow(ctx, "k"))
		testutil.Must(d.locker.TryAcquire(ctx, "k"))
		testutil.Must(d.queue.Enqueue(ctx, "job"))
		testutil.RequireNoError(t, d.cache.Set(ctx, "k", "value"))
		token := testutil.Must(d.sessions.Create(ctx, "ann", "data"))
		withUnknownVersion(dumpKeys(t, d.server)).load(t, d.server.Client)

		d.requireOldRejects("limiter.Allow", "k", "-")
		d.requireOldRejects("lock.TryAcquire", "k", "-")
		d.requireOldRejects("queue.Complete", "-", "1")
		d.requireOldRejects("cache.Get", "k", "-")
		d.requireOldRejects("session.Get", token, "-")
	})
}
