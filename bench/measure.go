package main

import (
	"cmp"
	"fmt"
	"log"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A contender is one implementation of a row's workload.
type contender struct {
	name  string
	round round
}

// A round runs the workload for about *roundDuration.
type round func() sample

// A sample is the result of one round.
type sample struct {
	value     float64
	unit      unit
	callCount int64 // the divisor of the server's CPU time
	// goroutineCount is the number of concurrent callers of a throughput round, and otherwise zero.
	goroutineCount int
}

type unit uint8

const (
	perSecond unit = iota // higher is better
	seconds
	bytes
)

// getScore returns a number that is higher for a better sample, whatever its unit.
func (s sample) getScore() float64 {
	if s.unit == perSecond {
		return s.value
	}
	return 1 / s.value
}

func (s sample) String() string {
	switch {
	case s.unit == seconds:
		return time.Duration(s.value * 1e9).Round(time.Microsecond).String()
	case s.unit == bytes:
		return fmt.Sprintf("%.0f B", s.value)
	case s.value >= 1e6:
		return fmt.Sprintf("%.2fM/s", s.value/1e6)
	default:
		return fmt.Sprintf("%.1fk/s", s.value/1e3)
	}
}

// newThroughputRound returns a round in which each goroutine invokes call in a loop. call receives
// the goroutine's index and a random number, and must verify its own result.
func newThroughputRound(goroutineCount int, call func(goroutine, random int)) round {
	return func() sample {
		var callCount atomic.Int64
		var stop atomic.Bool
		var wg sync.WaitGroup
		start := time.Now()
		for g := range goroutineCount {
			wg.Go(func() {
				n, random := int64(0), rand.Uint64()
				for ; !stop.Load(); n++ {
					random = random*6364136223846793005 + 1442695040888963407
					call(g, int(random>>33))
					// Calls that never block can starve the goroutine that sets stop, so check the
					// time here too.
					if n%4096 == 4095 && time.Since(start) > *roundDuration {
						stop.Store(true)
					}
				}
				callCount.Add(n)
			})
		}
		time.Sleep(*roundDuration)
		stop.Store(true)
		wg.Wait()
		return sample{float64(callCount.Load()) / time.Since(start).Seconds(), perSecond, callCount.Load(), goroutineCount}
	}
}

// generateKeys returns count distinct keys.
func generateKeys(count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = "user:" + strconv.Itoa(1000003*i%99991+100000*i)
	}
	return keys
}

// A series holds the samples of one contender.
type series struct {
	contender
	samples   []sample
	cpu       time.Duration
	callCount int64
}

func (s *series) getMedian() sample {
	sorted := slices.SortedFunc(slices.Values(s.samples), func(a, b sample) int { return cmp.Compare(a.value, b.value) })
	return sorted[len(sorted)/2]
}

func (s *series) formatCPUPerCall() string {
	if s.cpu == 0 || s.callCount == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f", s.cpu.Seconds()*1e6/float64(s.callCount))
}

// measure interleaves short rounds of the contenders, because the speed of a shared machine
// drifts. With -budget, it starts no round but the first after deadline.
func (r row) measure(deadline time.Time) result {
	f := newFixture()
	defer f.close()
	bollardContenders, peers := r.setup(f)
	if *cpuProfilePath != "" {
		peers = bollardContenders[:1]
	}
	var allSeries []*series
	for _, c := range slices.Concat(bollardContenders, peers) {
		c.round() // warm-up
		allSeries = append(allSeries, &series{contender: c})
	}
	for completedRounds := range *roundCount {
		if *timeBudget > 0 && completedRounds > 0 && time.Now().After(deadline) {
			log.Printf("%s: -budget allowed %d of %d rounds", r.name, completedRounds, *roundCount)
			break
		}
		for _, s := range allSeries {
			runtime.GC()
			before := f.getServerCPU()
			measured := s.round()
			s.samples, s.cpu, s.callCount = append(s.samples, measured), s.cpu+f.getServerCPU()-before, s.callCount+measured.callCount
		}
	}

	best := slices.MaxFunc(allSeries[len(bollardContenders):], func(a, b *series) int { return cmp.Compare(a.getMedian().getScore(), b.getMedian().getScore()) })
	if *verbose {
		for _, s := range allSeries {
			log.Printf("  %s: %v, server %s µs", s.name, s.getMedian(), s.formatCPUPerCall())
		}
	}
	return result{r, allSeries[:len(bollardContenders)], best}
}
