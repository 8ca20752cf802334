package dispatch

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard/internal/deadline"
	"github.com/bollard-go/bollard/internal/errs"
)

// scheduler bounds the round trips in flight to one node, and thereby its connections. Each round
// trip occupies one of PoolSize slots.
//
// While there are few callers, each sends its own call at once, as with a plain
// connection pool. With more callers, calls queue in one batch per operation, and a sender
// goroutine sends the queued batches as one pipeline. No timer delays a call.
type scheduler struct {
	node        *Node
	callerCount atomic.Int64              // callers inside submit
	busyUntil   atomic.Pointer[time.Time] // shortly after there last were many callers

	mu            sync.Mutex // guards the fields below, and the calls of a batch until it is dequeued
	inFlightCount int        // slots in use
	// highPriority is always dequeued before normal, and has one slot reserved.
	highPriority, normal batchQueue
	openBatches          map[operationKey]*queuedBatch // each operation's newest queued batch
	slotWaiters          []chan struct{}               // callers of acquireSlot
	isGathering          bool                          // a sender holds a slot and is about to dequeue
	arrivalCount         uint
}

// operationKey is an *Operation of any request and reply types.
type operationKey interface{ isOperation() }

func (*Operation[Q, R]) isOperation() {}

type batchQueue struct {
	batches []*queuedBatch
	cost    int
}

const (
	// saturatingSlotCount pipelines keep a nearby server busy. More would only be smaller.
	saturatingSlotCount = 3
	// slotInterval is how much round-trip time justifies each slot beyond those.
	slotInterval = 100 * time.Microsecond
	// busyPeriod is how long batching continues after there were many callers.
	busyPeriod = 20 * time.Millisecond
)

// getNormalSlotCount returns the number of slots that are not reserved for high priority.
func (s *scheduler) getNormalSlotCount() int { return max(s.node.dispatcher.poolSize-1, 1) }

// addCaller counts a caller, and marks the node as busy if batching now beats a plain pool. That is
// as soon as concurrent callers would occupy every useful pipeline.
func (s *scheduler) addCaller(now time.Time) {
	if s.callerCount.Add(1) >= int64(max(s.getBatchSlotCount(), 2)) && !s.isBusy(now.Add(busyPeriod/2)) {
		s.busyUntil.Store(new(now.Add(busyPeriod)))
	}
}

// isBusy reports whether there are, or recently were, enough callers to batch.
func (s *scheduler) isBusy(now time.Time) bool {
	until := s.busyUntil.Load()
	return until != nil && now.Before(*until)
}

// getBatchSlotCount returns how many pipelines of normal priority may be in flight while the node
// is busy. It grows with the round-trip time, so that a call does not wait out a whole round trip.
func (s *scheduler) getBatchSlotCount() int {
	return min(max(int(s.node.latency.getMinimum()/slotInterval), saturatingSlotCount), s.getNormalSlotCount())
}

// getMaxPipelineCost bounds one pipeline. Only a single batch may exceed it. A slow link needs
// larger pipelines for the same throughput.
func (s *scheduler) getMaxPipelineCost() int {
	return MaxBatchCost * min(max(int(s.node.latency.getMinimum()/time.Millisecond), 1), 4)
}

// getSlotLimit returns how many slots may be in use, including that of a new pipeline.
func (s *scheduler) getSlotLimit(isHighPriority bool, now time.Time) int {
	limit := s.getNormalSlotCount()
	if s.isBusy(now) {
		limit = s.getBatchSlotCount()
	}
	if isHighPriority {
		return min(limit+1, s.node.dispatcher.poolSize)
	}
	return limit
}

func (s *scheduler) getQueue(isHighPriority bool) *batchQueue {
	if isHighPriority {
		return &s.highPriority
	}
	return &s.normal
}

// tryAcquireSlot takes a slot for one caller's own round trip. It never does while the node is
// busy: the first callers of a burst would take the slots for one call each, and the rest of the
// burst would wait out a round trip.
func (s *scheduler) tryAcquireSlot(isHighPriority bool, now time.Time) bool {
	if len(s.highPriority.batches) > 0 || !isHighPriority && len(s.normal.batches) > 0 ||
		s.isBusy(now) || s.inFlightCount >= s.getSlotLimit(isHighPriority, now) {
		return false
	}
	s.inFlightCount++
	return true
}

// acquireSlot waits for a slot for commands that are not batched.
func (s *scheduler) acquireSlot(ctx context.Context) error {
	s.mu.Lock()
	if s.inFlightCount < s.node.dispatcher.poolSize {
		s.inFlightCount++
		s.mu.Unlock()
		return nil
	}
	granted := make(chan struct{})
	s.slotWaiters = append(s.slotWaiters, granted)
	s.mu.Unlock()
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.slotWaiters, granted)
	if i < 0 {
		return nil
	}
	s.slotWaiters = slices.Delete(s.slotWaiters, i, i+1)
	return errs.Unavailable(GetContextError(ctx))
}

// releaseSlot frees a caller's slot, or passes it to a new sender.
func (s *scheduler) releaseSlot() {
	if s.recycleSlot() {
		go s.runSender()
	}
}

// recycleSlot ends a round trip, and reports whether its slot must now send queued batches.
func (s *scheduler) recycleSlot() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.slotWaiters) > 0 {
		close(s.slotWaiters[0])
		s.slotWaiters = s.slotWaiters[1:]
		return false
	}
	s.inFlightCount--
	return len(s.highPriority.batches)+len(s.normal.batches) > 0 && s.tryAcquireSenderSlot(time.Now())
}

// tryAcquireSenderSlot takes a slot for a sender if batches are queued and no sender is about to
// dequeue them.
func (s *scheduler) tryAcquireSenderSlot(now time.Time) bool {
	hasHighPriority := len(s.highPriority.batches) > 0
	if s.isGathering || !hasHighPriority && len(s.normal.batches) == 0 || s.inFlightCount >= s.getSlotLimit(hasHighPriority, now) {
		return false
	}
	s.inFlightCount++
	s.isGathering = true
	return true
}

// findOpenBatch returns the operation's queued batch if it has capacity for cost.
func (s *scheduler) findOpenBatch(operation operationKey, cost int) *queuedBatch {
	if b := s.openBatches[operation]; b != nil && b.cost+cost <= MaxBatchCost {
		return b
	}
	return nil
}

// openBatch queues an empty batch.
func (s *scheduler) openBatch(operation operationKey, calls batch, isHighPriority bool) *queuedBatch {
	b := &queuedBatch{
		batch: calls, operation: operation, isHighPriority: isHighPriority,
		done: make(chan struct{}), wakeup: make(chan struct{}),
	}
	b.timer = time.AfterFunc(contextPollDelay, func() { close(b.wakeup) })
	if s.openBatches == nil {
		s.openBatches = map[operationKey]*queuedBatch{}
	}
	queue := s.getQueue(isHighPriority)
	queue.batches, s.openBatches[operation] = append(queue.batches, b), b
	return b
}

// recordArrival accounts for calls that were added to b, and starts a sender if a slot is free.
func (s *scheduler) recordArrival(b *queuedBatch, cost int, now time.Time) {
	if b.cost += cost; now.After(b.latestStart) {
		b.latestStart = now
	}
	s.getQueue(b.isHighPriority).cost += cost
	if s.arrivalCount++; s.tryAcquireSenderSlot(now) {
		go s.runSender()
	}
}

// recordDeparture accounts for calls whose caller removed them from b, and removes b once it is
// empty, so that the queue of a hung server holds only calls that are still awaited.
func (s *scheduler) recordDeparture(b *queuedBatch, cost int) {
	queue := s.getQueue(b.isHighPriority)
	if b.cost, queue.cost = b.cost-cost, queue.cost-cost; b.cost == 0 {
		s.removeBatch(queue, slices.Index(queue.batches, b))
		b.finish()
	}
}

func (s *scheduler) removeBatch(queue *batchQueue, index int) {
	b := queue.batches[index]
	queue.batches, queue.cost = slices.Delete(queue.batches, index, index+1), queue.cost-b.cost
	if s.openBatches[b.operation] == b {
		delete(s.openBatches, b.operation)
	}
}

// runSender sends queued batches for as long as its slot is needed.
func (s *scheduler) runSender() {
	var queued []*queuedBatch
	var batches []batch
	for isNeeded := true; isNeeded; isNeeded = s.recycleSlot() {
		if queued = s.dequeuePipeline(queued[:0]); len(queued) == 0 {
			continue
		}
		var latestStart time.Time
		batches = batches[:0]
		for _, b := range queued {
			if batches = append(batches, b.batch); b.latestStart.After(latestStart) {
				latestStart = b.latestStart
			}
		}
		// No caller's context may cancel the calls of the others. The pipeline lasts as long as its
		// newest call may; each other caller stops waiting at its own timeout.
		ctx := deadline.WithDeadline(context.Background(), latestStart.Add(s.node.dispatcher.Timeout), errTimeout)
		s.node.sendBatches(ctx, batches...)
		ctx.Release()
		for _, b := range queued {
			b.finish()
		}
	}
}

// waitForBurst yields the processor while calls keep arriving, so that the callers which one reply
// woke share the next pipeline. It is called with s.mu held.
func (s *scheduler) waitForBurst() {
	const maxYieldCount = 4
	for range maxYieldCount {
		if s.highPriority.cost+s.normal.cost+MinCallCost > s.getMaxPipelineCost() {
			return
		}
		arrivalCount := s.arrivalCount
		s.mu.Unlock()
		runtime.Gosched()
		if s.mu.Lock(); s.arrivalCount == arrivalCount {
			return
		}
	}
}

// dequeuePipeline appends the batches of the next pipeline to pipeline, without the calls that
// would miss their deadline.
func (s *scheduler) dequeuePipeline(pipeline []*queuedBatch) []*queuedBatch {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waitForBurst()
	now, roundTrip := time.Now(), s.node.latency.getUpperEstimate()
	cost, maxCost := 0, s.getMaxPipelineCost()
	for _, queue := range []*batchQueue{&s.highPriority, &s.normal} {
		if queue == &s.normal && s.inFlightCount > s.getSlotLimit(false, now) {
			break // this is the reserved slot
		}
		for len(queue.batches) > 0 && (cost == 0 || cost+queue.batches[0].cost <= maxCost) {
			b := queue.batches[0]
			s.removeBatch(queue, 0)
			b.isDequeued = true
			if b.removeLateCalls(s.node, now, roundTrip) == 0 {
				b.finish()
			} else {
				pipeline, cost = append(pipeline, b), cost+b.cost
			}
		}
	}
	if s.isGathering = false; len(pipeline) > 0 && s.tryAcquireSenderSlot(now) {
		go s.runSender()
	}
	return pipeline
}
