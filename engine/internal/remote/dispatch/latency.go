package dispatch

import (
	"sync/atomic"
	"time"
)

// latency estimates the round-trip time to a node. Concurrent samples may overwrite each other,
// which only loses a sample. Both estimates are zero until there is one.
type latency struct {
	hasConnected atomic.Bool
	minimum      atomic.Int64
	average      atomic.Int64
	// probedAt is when the first probe since the latest sample started, or nil.
	probedAt atomic.Pointer[time.Time]
}

// handshakeRoundTrips bounds the round trips of a dial, its handshakes and one request.
const handshakeRoundTrips = 8

// isStale reports whether a probe has gone without any sample for much longer than the estimates
// predict, or for timeout. The node is then unresponsive, not slow.
func (l *latency) isStale(timeout time.Duration) bool {
	const minProbeWait = 100 * time.Millisecond
	probedAt := l.probedAt.Load()
	return probedAt != nil &&
		time.Since(*probedAt) > min(max(handshakeRoundTrips*l.getMinimum()+2*l.getUpperEstimate(), minProbeWait), timeout)
}

// getMinimum returns the shortest recent round trip, which approximates the link's own delay.
func (l *latency) getMinimum() time.Duration { return time.Duration(l.minimum.Load()) }

// getAverage returns the moving average, which includes the server's work and its queue.
func (l *latency) getAverage() time.Duration { return time.Duration(l.average.Load()) }

// getUpperEstimate returns a time within which most round trips complete at the current load.
func (l *latency) getUpperEstimate() time.Duration {
	return 2*l.getAverage() - l.getMinimum()
}

// recordSample adds a round trip that was made while callerCount calls were in progress.
func (l *latency) recordSample(sample time.Duration, callerCount int64) {
	// The server's work on those calls is not the link's delay. If it raised the minimum, load alone
	// would add slots, and each pipeline would be smaller and cost more per call.
	const serverTimePerCall, maxServerTime = 10 * time.Microsecond, 5 * time.Millisecond
	linkDelay := sample - min(time.Duration(callerCount)*serverTimePerCall, maxServerTime)
	if l.probedAt.Load() != nil {
		l.probedAt.Store(nil)
	}
	if !l.hasConnected.Load() {
		l.hasConnected.Store(true)
		return // the first round trip includes a dial and a handshake
	}
	minimum, average := l.getMinimum(), l.getAverage()
	switch {
	case minimum == 0:
		minimum, average = sample, sample
	case sample < minimum:
		minimum = sample
	case linkDelay > minimum:
		// The minimum follows a link that has become slower, over about a second of round trips.
		minimum += time.Duration(float64(linkDelay-minimum) * min(sample.Seconds(), 0.25))
	}
	// The average falls faster than it rises, so that one stall sheds few calls afterwards.
	if sample < average {
		average -= (average - sample) / 4
	} else {
		average += (sample - average) / 8
	}
	l.minimum.Store(int64(minimum))
	l.average.Store(int64(max(average, minimum)))
}
