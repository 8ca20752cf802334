package engine_test

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
)

// callResult is one call of runOpenLoop. Its times are relative to the start of the load.
type callResult struct {
	startedAt, finishedAt time.Duration
	err                   error
}

// runOpenLoop starts callsPerSecond calls for duration, whether or not earlier ones have finished.
// A machine that cannot keep up skips calls.
func runOpenLoop(callsPerSecond int, duration time.Duration, call func(index int) error) []*callResult {
	const ticksPerSecond = 50
	ticker := time.NewTicker(time.Second / ticksPerSecond)
	defer ticker.Stop()
	var results []*callResult
	var callers sync.WaitGroup
	for start := time.Now(); time.Since(start) < duration; <-ticker.C {
		for range callsPerSecond / ticksPerSecond {
			index, result := len(results), &callResult{startedAt: time.Since(start)}
			results = append(results, result)
			callers.Go(func() {
				result.err = call(index)
				result.finishedAt = time.Since(start)
			})
		}
	}
	callers.Wait()
	return results
}

// It needs much of the machine, so it runs alone. The load lasts over twice the default timeout,
// which is when calls that time out in flight would have replaced all useful work.
func TestOverload_SustainsThroughputOverSlowLink(t *testing.T) {
	const callsPerSecond, roundTrip, window = 9000, 250 * time.Millisecond, 2 * time.Second
	for _, c := range []struct {
		scheme   string
		poolSize int
	}{{"redis", 10}, {"valkey", 2}} { // within and past the pool's capacity
		t.Run(c.scheme+", pool_size "+strconv.Itoa(c.poolSize), func(t *testing.T) {
			s, _ := openOverSlowLink(t, c.scheme, "pool_size="+strconv.Itoa(c.poolSize), roundTrip)
			counter := newCallCounter(t, s)
			results := runOpenLoop(callsPerSecond, 4*window, func(i int) error { return counter.consume(strconv.Itoa(i % 1000)) })

			var successCounts [4]int // by window
			var shedDelays []time.Duration
			var otherErrors []error
			for _, r := range results {
				switch index := int(r.finishedAt / window); {
				case errors.Is(r.err, bollard.ErrShed):
					shedDelays = append(shedDelays, r.finishedAt-r.startedAt)
				case r.err != nil:
					otherErrors = append(otherErrors, r.err)
				case index < len(successCounts):
					successCounts[index]++
				}
			}
			stats := s.GetPoolStats()[0]
			t.Logf("%d calls; successes per %v: %v; %d other errors; %+v", len(results), window, successCounts, len(otherErrors), stats)
			if successCounts[3] == 0 || successCounts[3] < successCounts[1]/3 {
				t.Error("throughput collapsed")
			}
			if len(otherErrors) > len(results)/20 {
				t.Errorf("%d calls failed without being shed, such as: %v", len(otherErrors), otherErrors[0])
			}
			if slices.Sort(shedDelays); len(shedDelays) > 0 && shedDelays[len(shedDelays)/2] > roundTrip {
				t.Errorf("the median shed call took %v", shedDelays[len(shedDelays)/2])
			}
			testutil.RequireEqual(t, stats.ConnectionCount <= c.poolSize+1, true, "the pool is bounded")
			testutil.RequireNoError(t, counter.consume("after the load"))
		})
	}
}
