package main

import (
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard/internal/testserver"
)

func init() { registerRows(limiterSection, listCallerCountRows) }

// listCallerCountRows compares batching with a plain pool at the concurrency that services have.
func listCallerCountRows() (rows []row) {
	for _, c := range []struct {
		callerCount int
		targetRatio float64
	}{{2, 0.95}, {3, 0.95}, {4, 0.95}, {5, 0.95}, {6, 0.95}, {7, 0.95}, {8, 0.95}, {12, 0.95}, {16, 1.2}, {64, 1.6}} {
		name := fmt.Sprintf("Limiter, %d callers", c.callerCount)
		rows = append(rows, newLimiterRow(name, c.targetRatio, (*fixture).startLoopback, fixedWindow, c.callerCount, 10_000))
	}
	startLink := func(f *fixture) *deployment { return f.startLinkWithRoundTrip(2 * time.Millisecond) }
	for _, callerCount := range []int{5, 40, 256} {
		name := fmt.Sprintf("Limiter, 2 ms link, %d callers", callerCount)
		rows = append(rows, newLimiterRow(name, 0.95, startLink, fixedWindow, callerCount, 10_000))
	}
	return rows
}

// startLinkWithRoundTrip starts a server behind a proxy that adds roundTrip to each round trip.
func (f *fixture) startLinkWithRoundTrip(roundTrip time.Duration) *deployment {
	p := testserver.StartProxy(f, f.startLoopback().options.Addrs[0])
	p.SetLatency(roundTrip / 2)
	return &deployment{f, p.URL, goredis.UniversalOptions{Addrs: []string{p.Addr}}}
}
