package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

const (
	// The link and the pool limit the capacity, so that two cores can offer five times as much.
	overloadRoundTrip = 100 * time.Millisecond
	overloadOptions   = "?pool_size=2"

	overloadWarmup   = 1500 * time.Millisecond // the queue fills
	overloadDuration = 2 * time.Second
	recoveryDuration = 1500 * time.Millisecond
)

// A callResult is the outcome of one call of an open loop.
type callResult struct {
	start, end time.Duration // since the loop began
	err        error
}

// runOverload offers multiples of the capacity to each engine, with and without a caller's deadline.
// The four stores run concurrently, each on its own server.
func runOverload() {
	fmt.Println("| Engine | Deadline | Load | Offered | Served | Of peak | Shed | Other errors | Median latency, served and shed | Recovery |")
	fmt.Println("|---|---|---|---|---|---|---|---|---|---|")
	var wg sync.WaitGroup
	var tables [4]string
	for i, scheme := range []string{"redis", "valkey"} {
		for j, timeout := range []time.Duration{0, 500 * time.Millisecond} {
			wg.Go(func() { tables[2*i+j] = measureOverload(scheme, timeout) })
		}
	}
	wg.Wait()
	fmt.Print(strings.Join(tables[:], ""))
}

// measureOverload returns the table rows of one store. If timeout is 0, calls have no deadline.
func measureOverload(scheme string, timeout time.Duration) (table string) {
	f := newFixture()
	defer f.close()
	proxy := testserver.StartProxy(f, f.startLoopback().options.Addrs[0])
	proxy.SetLatency(overloadRoundTrip / 2)
	limits := testutil.Must(limiter.New(f.openStore(proxy.URL(scheme)+overloadOptions), "overload",
		limiter.IndividualFixedWindow{Limit: 1e9, Window: time.Hour}))
	call := func(ctx context.Context, index int) error {
		return testutil.ErrorOf(limits.Allow(ctx, strconv.Itoa(index%10_000)))
	}
	capacity := measureCapacity(func(index int) error { return call(f.ctx, index) })

	loads, deadline := []float64{0.5, 1, 2, 5}, "none"
	if timeout > 0 {
		deadline = timeout.String()
	}
	summaries, peak := make([]loadSummary, len(loads)), capacity
	for i, load := range loads {
		summaries[i] = summarizeLoad(offerLoad(load*capacity, min(load, 0.5)*capacity, load > 1, func(index int) error {
			if timeout == 0 {
				return call(f.ctx, index)
			}
			ctx, cancel := context.WithTimeout(f.ctx, timeout)
			defer cancel()
			return call(ctx, index)
		}))
		peak = max(peak, summaries[i].servedRate)
	}
	for i, s := range summaries {
		recovery := ""
		if loads[i] > 1 {
			recovery = s.recovery.Round(time.Millisecond).String()
		}
		table += fmt.Sprintf("| %s | %s | %g | %.0f/s | %.0f/s | %.0f%% | %d | %d | %v, %v | %s |\n",
			scheme, deadline, loads[i], s.offeredRate, s.servedRate, 100*s.servedRate/peak, s.shedCount, s.otherErrorCount,
			getMedianLatency(s.servedLatencies).Round(time.Millisecond), getMedianLatency(s.shedLatencies).Round(time.Microsecond), recovery)
	}
	return table
}

// measureCapacity returns the calls per second of a closed loop with enough callers to fill every pipeline.
func measureCapacity(call func(index int) error) float64 {
	const callerCount, warmup = 1200, 500 * time.Millisecond
	for range 3 { // the store measures the round trip
		panicOnError(call(0))
	}
	var successCount atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for i := range callerCount {
		wg.Go(func() {
			for time.Since(start) < warmup+overloadDuration {
				panicOnError(call(i))
				if elapsed := time.Since(start); elapsed >= warmup && elapsed < warmup+overloadDuration {
					successCount.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return float64(successCount.Load()) / overloadDuration.Seconds()
}

// offerLoad starts calls at rate per second, regardless of how many are outstanding. If hasRecovery
// is set, it then continues at recoveryRate for recoveryDuration.
func offerLoad(rate, recoveryRate float64, hasRecovery bool, call func(index int) error) []callResult {
	var schedule []time.Duration
	for offset := time.Duration(0); offset < overloadWarmup+overloadDuration; offset += time.Duration(float64(time.Second) / rate) {
		schedule = append(schedule, offset)
	}
	for offset := time.Duration(0); hasRecovery && offset < recoveryDuration; offset += time.Duration(float64(time.Second) / recoveryRate) {
		schedule = append(schedule, overloadWarmup+overloadDuration+offset)
	}
	results, start := make([]callResult, len(schedule)), time.Now()
	var wg sync.WaitGroup
	for i, offset := range schedule {
		time.Sleep(offset - time.Since(start))
		wg.Go(func() {
			r := &results[i]
			r.start, r.err = time.Since(start), call(i)
			r.end = time.Since(start)
		})
	}
	wg.Wait()
	return results
}

// A loadSummary describes the overloadDuration that follows the warmup.
type loadSummary struct {
	offeredRate, servedRate        float64
	shedCount, otherErrorCount     int
	servedLatencies, shedLatencies []time.Duration
	// recovery is the time from the drop in load to the start of the last call that failed.
	recovery time.Duration
}

func summarizeLoad(results []callResult) (s loadSummary) {
	const end = overloadWarmup + overloadDuration
	isMeasured := func(offset time.Duration) bool { return offset >= overloadWarmup && offset < end }
	for _, r := range results {
		if isMeasured(r.start) {
			s.offeredRate += 1 / overloadDuration.Seconds()
		}
		if r.err != nil {
			s.recovery = max(s.recovery, r.start-end)
		}
		switch {
		case !isMeasured(r.end):
		case r.err == nil:
			s.servedRate, s.servedLatencies = s.servedRate+1/overloadDuration.Seconds(), append(s.servedLatencies, r.end-r.start)
		case errors.Is(r.err, bollard.ErrShed):
			s.shedCount, s.shedLatencies = s.shedCount+1, append(s.shedLatencies, r.end-r.start)
		case errors.Is(r.err, context.DeadlineExceeded):
			s.otherErrorCount++
		default:
			log.Panic(r.err)
		}
	}
	return s
}

// getMedianLatency returns the median of latencies, or 0 if there is none.
func getMedianLatency(latencies []time.Duration) time.Duration {
	if len(latencies) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(latencies))[len(latencies)/2]
}
