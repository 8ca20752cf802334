package robustness

import (
	"errors"
	"strconv"
	"testing"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func waitForReplica(t *testing.T, primary, replica *testserver.Server) {
	t.Helper()
	getOffset := func(s *testserver.Server) int {
		return testutil.Must(strconv.Atoi(s.GetInfoField("master_repl_offset")))
	}
	written := getOffset(primary)
	waitUntilRecovered(t, "the replica has the state", func() bool { return getOffset(replica) >= written })
}

// This test verifies what docs/guarantees.md says of a replica that is promoted without the last
// writes.
func TestFailover_LosesUnreplicatedWrites(t *testing.T) {
	t.Parallel()
	primary, ctx := testserver.Start(t, testserver.Any), t.Context()
	replica := testserver.StartReplica(t, testserver.Any, primary)
	f := newFeatures(openClient(t, primary.URL("redis"), longTimeoutOption).Store, "loss")
	token, err := f.sessions.Create(ctx, "ann", "data")
	testutil.RequireNoError(t, errors.Join(err, testutil.ErrorOf(f.limiter.Allow(ctx, "k")), testutil.ErrorOf(f.counter.Add(ctx, "k", 1)), testutil.ErrorOf(f.sequence.Next(ctx, "k")),
		f.cache.Set(ctx, "k", "old"), testutil.ErrorOf(f.queue.Enqueue(ctx, "early"))))
	waitForReplica(t, primary, replica)
	replica.Do("REPLICAOF", "NO", "ONE")

	held, lockErr := f.locker.TryAcquire(ctx, "k")
	jobs, err := f.queue.Claim(ctx, 1)
	testutil.RequireNoError(t, errors.Join(lockErr, err))
	testutil.RequireNoError(t, errors.Join(testutil.ErrorOf(f.limiter.Allow(ctx, "k")), testutil.ErrorOf(f.counter.Add(ctx, "k", 1)), testutil.ErrorOf(f.sequence.Next(ctx, "k")),
		f.cache.Delete(ctx, "k"), f.sessions.Delete(ctx, token), jobs[0].Complete(ctx), testutil.ErrorOf(f.queue.Enqueue(ctx, "late"))))

	f, smoke := newFeatures(openClient(t, replica.URL("valkey"), longTimeoutOption).Store, "loss"), smokeTest{t: t}
	requireStepResult(smoke, "consumed cost is lost", 9, func() (int64, error) { return getRemaining(f.limiter.Peek(ctx, "k")) })
	requireStepResult(smoke, "an add is lost", 1, func() (int64, error) { return f.counter.Get(ctx, "k") })
	requireStepResult(smoke, "a number is repeated", 2, func() (int64, error) { return f.sequence.Next(ctx, "k") })
	requireStepResult(smoke, "a lock is granted again, with a greater fence", true, func() (bool, error) {
		secondLock, err := f.locker.TryAcquire(ctx, "k")
		return err == nil && secondLock.Fence() > held.Fence(), err
	})
	requireStepResult(smoke, "a deleted entry reappears", "old", func() (string, error) { v, _, err := f.cache.Get(ctx, "k"); return v, err })
	smoke.runStep("a deleted session reappears", func() error { return testutil.ErrorOf(f.sessions.Get(ctx, token)) })
	requireStepResult(smoke, "one job is lost, and one is ready again", queue.Stats{Ready: 1}, func() (queue.Stats, error) { return f.queue.Stats(ctx) })
	testutil.RequireNoError(t, testserver.CheckQueue(ctx, replica.Client, "loss"))
}
