package robustness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
)

const (
	format2File = "testdata/format2.txt"
	// stepQueueName has the steps of the fixture's workflow.
	stepQueueName = "steps"
	// largePermitCount exceeds the 256 holders of a format 1 lock.
	largePermitCount = 257
)

// A format2Fixture holds keys in format 2, and the tokens and IDs that their clients held.
type format2Fixture struct {
	keys                                 snapshot
	readerToken, debouncedID, workflowID string
}

func readFormat2Fixture() format2Fixture {
	lines := parseSnapshot(string(testutil.Must(os.ReadFile(format2File))))
	return format2Fixture{lines[1:], lines[0][1], lines[0][2], lines[0][3]}
}

// format2Features are the features whose state is in the fixture.
type format2Features struct {
	features
	semaphore      *lock.Locker
	grouped, steps *queue.Queue[string]
}

func newFormat2Features(s bollard.Store) format2Features {
	return format2Features{
		features:  newFeatures(s, fixtureName),
		semaphore: testutil.Must(lock.New(s, fixtureName, lock.Options{TTL: century, Permits: largePermitCount})),
		grouped: testutil.Must(queue.New[string](s, fixtureName, queue.Options{
			Lease: century, KeepCompleted: 1, GroupMaxRunning: 1, GroupRate: queue.Rate{Limit: 3, Per: century},
		})),
		steps: testutil.Must(queue.New[string](s, stepQueueName, queue.Options{Lease: century})),
	}
}

// This test documents how the fixture was made. It is not parallel, so it precedes the readers.
func TestFormat2_WriteFixture(t *testing.T) {
	if !*update {
		t.Skip("it needs -update")
	}
	if _, err := os.Stat(format2File); err == nil {
		t.Fatalf("%s records what format 2 stored, and must not be regenerated", format2File)
	}
	server, ctx := testserver.Start(t, testserver.Any), t.Context()
	f := newFormat2Features(openClient(t, server.URL("redis"), longTimeoutOption).Store)

	_, _, err := f.limiter.Reserve(ctx, "reserved", 4)
	testutil.RequireNoError(t, err)
	reader := testutil.Must(f.locker.TryAcquire(ctx, "read", lock.Shared(), lock.Label("first")))
	testutil.Must(f.locker.TryAcquire(ctx, "read", lock.Shared(), lock.Label("second")))
	for range largePermitCount {
		testutil.Must(f.semaphore.TryAcquire(ctx, "permits"))
	}

	for _, id := range []string{"retained", "running", "next", "throttled"} {
		testutil.Must(f.grouped.Enqueue(ctx, id, queue.ID(id), queue.Group("tenant"), queue.OrderKey("endpoint"), queue.Retain(century)))
	}
	retained := testutil.Must(f.grouped.Claim(ctx, 1))[0]
	testutil.RequireNoError(t, errors.Join(retained.SetResult("result"), retained.Complete(ctx)))
	testutil.RequireNoError(t, testutil.Must(f.grouped.Claim(ctx, 1))[0].SetProgress(ctx, 3, 7))
	testutil.Must(f.grouped.Enqueue(ctx, "other", queue.Group("other tenant")))
	debouncedID := testutil.Must(f.grouped.Enqueue(ctx, "replaced", queue.Debounce("search", century/2, century/2)))

	workflow := queue.NewWorkflow()
	first, second := workflow.Add(f.steps, "first"), workflow.Add(f.steps, "second")
	workflow.Add(f.steps, "last", queue.DependsOn(first, second))
	workflowID := testutil.Must(workflow.Start(ctx))
	step := testutil.Must(f.steps.Claim(ctx, 1))[0]
	testutil.RequireNoError(t, errors.Join(step.SetResult("first result"), step.Complete(ctx)))

	header := []string{"the reader's token, the debounced job and the workflow", reader.Token(), debouncedID, workflowID}
	testutil.RequireNoError(t, os.WriteFile(format2File, []byte(append(snapshot{header}, dumpKeys(t, server)...).String()), 0o644))
}

// completeJobs claims and completes every eligible job of q, and returns what describe reports of each.
func completeJobs(ctx context.Context, q *queue.Queue[string], describe func(*queue.Job[string]) (string, error)) (descriptions []string, _ error) {
	jobs, err := q.Claim(ctx, 10)
	for _, job := range jobs {
		description, describeErr := describe(job)
		descriptions, err = append(descriptions, description), errors.Join(err, describeErr, job.Complete(ctx))
	}
	return descriptions, err
}

func (old format2Fixture) runCalls(ctx context.Context, s bollard.Store, check resultChecker) {
	f, call := newFormat2Features(s), check.expectResult
	for _, rule := range allRules {
		call(fmt.Sprintf("%T after Reserve", rule), "5")(getRemaining(testutil.Must(limiter.New(s, fixtureName, rule)).Allow(ctx, "reserved")))
	}

	call("a writer", "true")(matchError(testutil.ErrorOf(f.locker.TryAcquire(ctx, "read")), lock.ErrLocked))
	reader, err := f.locker.Resume(ctx, "read", old.readerToken)
	if err == nil {
		err = reader.Release(ctx)
	}
	holders, listErr := f.locker.ListHolders(ctx, "read")
	call("the other reader", "true")(len(holders) == 1 && holders[0].Label == "second" && holders[0].Shared, errors.Join(err, listErr))
	call("a full semaphore", "true")(matchError(testutil.ErrorOf(f.semaphore.TryAcquire(ctx, "permits")), lock.ErrLocked))
	call("ForceRelease", fmt.Sprint(largePermitCount))(f.semaphore.ForceRelease(ctx, "permits"))

	stats, err := f.grouped.Stats(ctx)
	call("Stats", "true")(stats == queue.Stats{Ready: 1, Delayed: 1, Running: 1, Blocked: 2, Completed: 1}, err)
	running, err := f.grouped.Get(ctx, "running")
	call("progress", "true")(err == nil && running.Progress == queue.Progress{Done: 3, Total: 7} && running.Group == "tenant", err)
	call("Debounce", old.debouncedID)(f.grouped.Enqueue(ctx, "latest", queue.Debounce("search", century/2, century/2)))
	getPayload := func(job *queue.Job[string]) (string, error) { return job.Data, nil }
	call("another group", "[other]")(completeJobs(ctx, f.grouped, getPayload))
	call("Cancel", "true")(true, f.grouped.Cancel(ctx, "running"))
	call("the next in order", "[next]")(completeJobs(ctx, f.grouped, getPayload))
	call("GroupRate", "[]")(completeJobs(ctx, f.grouped, getPayload))
	call("RunNow", "true")(true, f.grouped.RunNow(ctx, old.debouncedID))
	call("the debounced job", "[latest]")(completeJobs(ctx, f.grouped, getPayload))
	retained, err := f.grouped.Get(ctx, "retained")
	if call("Retain", "true")(err == nil, err); err == nil {
		call("a result", "result")(retained.GetResult[string]())
	}

	call("the ready step", "[second]")(completeJobs(ctx, f.steps, getPayload))
	call("the last step", `[last ["first result" ""]]`)(completeJobs(ctx, f.steps, func(job *queue.Job[string]) (string, error) {
		results, err := job.GetDependencyResults[string](ctx)
		return fmt.Sprintf("%s %q", job.Data, results), err
	}))
	status, err := queue.GetWorkflow(ctx, s, old.workflowID)
	call("GetWorkflow", "true")(len(status.Steps) == 3 && !status.FinishedAt.IsZero(), err)
}

func TestFormat2_RemainsUsable(t *testing.T) {
	t.Parallel()
	old := readFormat2Fixture()
	assertFixtureIsUsable(t, old.keys, old.runCalls)
}

// FuzzFormat2Bytes is FuzzStoredBytes for the format 2 fixture.
func FuzzFormat2Bytes(f *testing.F) {
	old := readFormat2Fixture()
	fuzzFixture(f, old.keys, old.runCalls)
}
