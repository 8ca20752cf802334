package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/bollard-go/bollard/internal/deadline"
)

// submit sends calls of one caller in one batch, and sets their results. If the scheduler has a
// free slot, the caller's goroutine does the I/O; otherwise the calls join the operation's queued
// batch. It returns an error if the calls were shed, or if it could not wait for their results.
func (o *Operation[Q, R]) submit(ctx context.Context, n *Node, calls []*Call[Q, R], start time.Time) error {
	cost := 0
	for _, c := range calls {
		c.ctx, c.start, c.Err, cost = ctx, start, nil, cost+c.getEffectiveCost()
	}
	timeLeft := n.dispatcher.Timeout
	callerDeadline, hasDeadline := ctx.Deadline()
	if hasDeadline = hasDeadline && callerDeadline.Sub(start) < timeLeft; hasDeadline {
		timeLeft = callerDeadline.Sub(start)
	}

	s := &n.scheduler
	s.addCaller(start)
	defer s.callerCount.Add(-1)
	s.mu.Lock()
	if err := n.checkAdmission(o.HighPriority, cost, timeLeft, hasDeadline); err != nil {
		s.mu.Unlock()
		return err
	}
	if dialer := n.dispatcher.dialer; hasDeadline && dialer != nil && timeLeft < 3*n.latency.getMinimum() {
		dialer.SuspendIdleChecks(callerDeadline)
	}
	// A client closes a connection whose request misses its deadline. A call that has too little
	// time for a dial and a handshake is therefore left to a sender, which has the engine's timeout.
	if (!hasDeadline || timeLeft > handshakeRoundTrips*n.latency.getMinimum()) && s.tryAcquireSlot(o.HighPriority, start) {
		s.mu.Unlock()
		defer s.releaseSlot()
		if !hasDeadline {
			sendCtx := deadline.WithDeadline(ctx, start.Add(n.dispatcher.Timeout), errTimeout)
			defer sendCtx.Release()
			ctx = sendCtx
		}
		n.sendBatches(ctx, &callBatch[Q, R]{operation: o, calls: calls})
		return nil
	}
	queued := s.findOpenBatch(o, cost)
	if queued == nil {
		queued = s.openBatch(o, &callBatch[Q, R]{operation: o, calls: make([]*Call[Q, R], 0, 32)}, o.HighPriority)
	}
	b := queued.batch.(*callBatch[Q, R])
	b.calls = append(b.calls, calls...)
	s.recordArrival(queued, cost, start)
	s.mu.Unlock()

	if timeLeft > 2*contextPollDelay && queued.waitBriefly() {
		return nil
	}
	waitCtx, cancel := n.dispatcher.WithTimeoutFrom(ctx, start)
	defer cancel()
	select {
	case <-queued.done:
		return nil
	case <-waitCtx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-queued.done:
		return nil
	default:
	}
	if !queued.isDequeued {
		b.calls = slices.DeleteFunc(b.calls, func(c *Call[Q, R]) bool { return slices.Contains(calls, c) })
		s.recordDeparture(queued, cost)
	} else if !slices.Contains(b.calls, calls[0]) {
		return calls[0].Err // set by removeLateCalls
	}
	return newNoReplyError(GetContextError(waitCtx), queued.isDequeued && !o.ReadOnly)
}

// queuedBatch is a batch that waits for a slot, and what its callers wait on.
type queuedBatch struct {
	batch
	operation      operationKey
	isHighPriority bool
	cost           int
	latestStart    time.Time // when the newest call began
	isDequeued     bool

	done          chan struct{}
	wakeup        chan struct{} // closed by timer, or after done if finishedEarly is set
	timer         *time.Timer
	finishedEarly bool
}

// contextPollDelay is how long a caller blocks on the batch alone before it also selects on
// ctx.Done(). Most batches finish sooner, and a receive is much cheaper than a select. It delays
// cancellation by at most 5 ms.
const contextPollDelay = 5 * time.Millisecond

// waitBriefly reports whether the batch finished within contextPollDelay of its creation.
func (b *queuedBatch) waitBriefly() bool {
	<-b.wakeup
	return b.finishedEarly
}

// finish wakes the batch's callers.
func (b *queuedBatch) finish() {
	close(b.done)
	if b.timer.Stop() {
		b.finishedEarly = true
		close(b.wakeup)
	}
}
