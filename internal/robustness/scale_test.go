package robustness

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
)

// scaleIfTimed returns n, or 10*n with -timed.
func scaleIfTimed(n int) int {
	if *isTimed {
		return 10 * n
	}
	return n
}

// getSequenceKey returns the only key of a smoke test that no call deletes.
func getSequenceKey(id string) string {
	return bollard.Keys{}.Key(bollard.Key{Kind: bollard.KindSequence, Name: "smoke", ID: id})
}

var kilobyteValue = strings.Repeat("x", 1024)

// A scalingWorkload creates n items, calls onPeak, and then consumes or deletes them.
type scalingWorkload func(t *testing.T, s bollard.Store, n int, onPeak func())

func runManyKeys(t *testing.T, s bollard.Store, n int, onPeak func()) {
	f, ctx, keys := newFeatures(s, "scale"), t.Context(), make([]string, n)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	testutil.RequireNoError(t, testutil.ErrorOf(f.limiter.AllowBatch(ctx, keys)))
	const callerCount = 50
	var wg sync.WaitGroup
	for caller := range callerCount {
		wg.Go(func() {
			for _, key := range keys[caller*n/callerCount : (caller+1)*n/callerCount] {
				if err := errors.Join(testutil.ErrorOf(f.counter.Add(ctx, key, 1)), testutil.ErrorOf(f.locker.TryAcquire(ctx, key)),
					f.cache.Set(ctx, key, kilobyteValue, cache.Tags("all")), testutil.ErrorOf(f.sessions.Create(ctx, "ann", kilobyteValue))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	onPeak()
	smoke := smokeTest{t: t}
	requireStepResult(smoke, "DeleteMatching", n, func() (int, error) { return f.cache.DeleteMatching(ctx, "*") })
	smoke.runStep("RevokeAll", func() error { return f.sessions.RevokeAll(ctx, "ann") })
}

func runManyWaiters(t *testing.T, s bollard.Store, n int, onPeak func()) {
	o, ctx := lock.Options{TTL: day, CheckIn: time.Minute}, t.Context()
	held, err := testutil.Must(lock.New(s, "scale", o)).TryAcquire(ctx, "k")
	testutil.RequireNoError(t, err)
	var wg sync.WaitGroup
	defer wg.Wait()
	for range n {
		spy := newWatchSpy(s)
		wg.Go(func() {
			if err := testutil.Must(lock.New(spy, "scale", o)).Do(ctx, "k", func(context.Context, *lock.Lock) error { return nil }); err != nil {
				t.Error(err)
			}
		})
		testutil.RequireNoError(t, testutil.ErrorOf(receiveWithTimeout(spy.watching)))
	}
	onPeak()
	testutil.RequireNoError(t, held.Release(ctx))
}

func runManyJobs(t *testing.T, s bollard.Store, n int, onPeak func()) {
	q, payloads := newFeatures(s, "scale").queue, make([]string, n)
	for i := range payloads {
		payloads[i] = kilobyteValue
	}
	testutil.RequireNoError(t, testutil.ErrorOf(q.EnqueueMany(t.Context(), payloads)))
	onPeak()
	ran := make(chan struct{}, n)
	defer startWorker(t, q, func(*queue.Job[string]) { ran <- struct{}{} })()
	for range n {
		<-ran
	}
}

// This test measures the allocations of the whole process, so it is not parallel. The command
// count includes commands inside scripts, and is a proxy for time on a loaded machine.
func TestScaling_CostIsLinear(t *testing.T) {
	for _, w := range []struct {
		name string
		run  scalingWorkload
		n    int
	}{{"keys", runManyKeys, 200}, {"waiters", runManyWaiters, 30}, {"jobs", runManyJobs, 500}} {
		t.Run(w.name, func(t *testing.T) {
			server := testserver.Start(t, testserver.Any, "--slowlog-log-slower-than", "10000")
			getInfoNumber := func(field string) float64 { return testutil.Must(strconv.ParseFloat(server.GetInfoField(field), 64)) }
			s := openClient(t, server.URL("redis"), longTimeoutOption).Store
			measure := func(n int) map[string]float64 {
				server.Do("FLUSHDB", "SYNC")
				var before, after runtime.MemStats
				cost, commands, empty := map[string]float64{}, getInfoNumber("total_commands_processed"), getInfoNumber("used_memory_dataset")
				runtime.ReadMemStats(&before)
				start := time.Now()
				w.run(t, s, n, func() {
					if *isTimed { // without -timed, the server's buffers dominate the measurement
						cost["server memory"] = getInfoNumber("used_memory_dataset") - empty
					}
				})
				if *isTimed {
					cost["time"] = time.Since(start).Seconds()
				}
				runtime.ReadMemStats(&after)
				cost["client allocation"], cost["commands"] = float64(after.TotalAlloc-before.TotalAlloc), getInfoNumber("total_commands_processed")-commands
				return cost
			}
			n := scaleIfTimed(w.n)
			measure(n) // connects, and loads the scripts
			small, big := measure(n), measure(10*n)
			for metric := range small {
				// A quadratic cost would grow by a factor of 100.
				maxRatio := 30.0
				if *isTimed {
					maxRatio = 15
				}
				ratio := big[metric] / small[metric]
				if t.Logf("from %d to %d: %.1f times the %s", n, 10*n, ratio, metric); ratio > maxRatio {
					t.Errorf("%s grew by a factor of %.1f; the maximum is %g", metric, ratio, maxRatio)
				}
			}
			if *isTimed {
				smokeTest{t: t, store: s, key: "slow"}.run()
				for _, slow := range testutil.Must(server.Client.SlowLogGet(t.Context(), -1).Result()) {
					if strings.HasPrefix(strings.ToUpper(slow.Args[0]), "EVAL") {
						t.Errorf("a script took %v: %.60q", slow.Duration, slow.Args[:min(len(slow.Args), 5)])
					}
				}
			}
		})
	}
}
