package dispatch

import (
	"context"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

// maxQueuedCost bounds the memory of one queue. It allows 131,072 small calls, or up to 1 GiB of
// large values, whose cost is a quarter of their size.
const maxQueuedCost = 256 << 20

// checkAdmission sheds a call that cannot be served in time, so that the node's capacity goes to
// calls that can. hasDeadline is set if timeLeft comes from the caller, not from the engine's
// timeout. The scheduler's mutex must be held.
//
// The delay is computed from completed round trips, not from the age of the queue, so a server
// that stalls briefly makes calls wait and sheds none.
func (n *Node) checkAdmission(isHighPriority bool, cost int, timeLeft time.Duration, hasDeadline bool) error {
	s, queueDelay := &n.scheduler, time.Duration(0)
	if queuedCost := s.getQueue(isHighPriority).cost; queuedCost > 0 {
		roundTripsAhead := queuedCost / (s.getBatchSlotCount() * s.getMaxPipelineCost())
		queueDelay = time.Duration(roundTripsAhead) * n.latency.getAverage()
		if queuedCost+cost > maxQueuedCost || queueDelay > n.dispatcher.Timeout/4 && !isHighPriority {
			n.shedCount.Add(1)
			return errOverloaded
		}
	}
	expected := n.latency.getMinimum()
	if queueDelay > 0 {
		expected = queueDelay + n.latency.getAverage() + n.latency.getUpperEstimate()
	}
	if hasDeadline {
		return n.checkDeadline(timeLeft, expected)
	}
	return nil
}

var errOverloaded = fmt.Errorf("%w, because more calls are waiting than the server can serve in time", bollard.ErrShed)

// deadlineShedError is the error of a call that was shed because of the caller's own deadline.
type deadlineShedError struct{ timeLeft, expected time.Duration }

func (e deadlineShedError) Error() string {
	return fmt.Sprintf("%v: the call was not sent, because it had %v left and a reply takes about %v",
		context.DeadlineExceeded, max(e.timeLeft, 0).Round(time.Microsecond), e.expected.Round(time.Microsecond))
}

func (deadlineShedError) Unwrap() []error { return []error{bollard.ErrShed, context.DeadlineExceeded} }

// checkDeadline sheds a call whose timeLeft is less than expected. If every call is shed, none
// measures the round trip, so it also starts a probe. If the probe gets no reply, shedding stops:
// calls must then fail as timeouts, which a circuit breaker counts and a fallback replaces.
func (n *Node) checkDeadline(timeLeft, expected time.Duration) error {
	const minProbeInterval = 10 * time.Millisecond
	if timeLeft >= expected || n.latency.isStale(n.dispatcher.Timeout) {
		return nil
	}
	n.shedCount.Add(1)
	n.latencyProbe.start(n.dispatcher, minProbeInterval, func(ctx context.Context) error {
		// Several samples, since the first may include a dial and the average needs a few.
		for range 8 {
			n.latency.probedAt.CompareAndSwap(nil, new(time.Now()))
			if n.scheduler.hasBacklog() {
				break // those calls measure the round trip, and a probe would take a slot from them
			}
			if _, err := n.SendCommand(ctx, transport.Command{Name: "PING"}); err != nil {
				return err
			}
		}
		return nil
	})
	return deadlineShedError{timeLeft, expected}
}

// hasBacklog reports whether calls are waiting for a slot.
func (s *scheduler) hasBacklog() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.normal.cost > 0
}

// GetPoolStats implements [bollard.Store].
func (s *Dispatcher) GetPoolStats() (stats []bollard.PoolStats) {
	t := s.topology.Load()
	if t == nil {
		return nil
	}
	for _, n := range t.Nodes {
		pool := bollard.PoolStats{Addr: n.Addr, Size: s.poolSize, ShedCount: n.shedCount.Load()}
		if s.dialer != nil {
			pool.ConnectionCount = s.dialer.CountConnections(n.Addr)
		}
		n.scheduler.mu.Lock()
		pool.InUseCount, pool.WaitingCount = n.scheduler.inFlightCount, len(n.scheduler.slotWaiters)
		for _, queue := range []*batchQueue{&n.scheduler.highPriority, &n.scheduler.normal} {
			for _, b := range queue.batches {
				pool.WaitingCount += b.getCallCount()
			}
		}
		n.scheduler.mu.Unlock()
		stats = append(stats, pool)
	}
	return stats
}
