package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/notify"
	"github.com/bollard-go/bollard/internal/retry"
)

// Operation describes how calls with requests Q and replies R are batched into commands.
type Operation[Q, R any] struct {
	// Build turns calls into one command. On a sharded server they are all in one partition. read sets
	// the reply or the error of each call from the command's reply; an error that read returns
	// fails every call.
	Build func(calls []*Call[Q, R]) (c transport.Command, read func(transport.Reply) error)
	// ReadOnly is set if the command changes nothing.
	ReadOnly bool
	// Durable is set if the command stores data that must not be evicted.
	Durable bool
	// HighPriority is set if the command renews a lease or finishes work, so that under overload
	// it goes ahead of calls that start new work.
	HighPriority bool
	// GroupCalls splits a batch that a slot migration rejected into groups that can be retried
	// separately. Calls on the same keys must stay in one group, in order. If it is nil, each call
	// is retried separately.
	GroupCalls func(calls []*Call[Q, R]) [][]*Call[Q, R]

	callPool sync.Pool // of *Call[Q, R]
}

// Call is one request and its result. Request must not alias the caller's memory, because a caller
// whose context is done returns while the call may still be sent.
type Call[Q, R any] struct {
	Request   Q
	Partition int
	// Cost is the request's size in bytes, or an equivalent for its work on the server. It counts
	// toward [MaxBatchCost], and is raised to [MinCallCost].
	Cost int

	Reply R
	Err   error

	ctx     context.Context // the caller's, while the call is queued
	start   time.Time       // the base of its timeout
	asSlice [1]*Call[Q, R]  // avoids a slice allocation in Do
}

const (
	// MinCallCost is the minimum cost of a call.
	MinCallCost = 2 << 10
	// MaxBatchCost bounds a script call in both items and bytes. Only a batch of one call may
	// exceed it.
	MaxBatchCost = 96 * MinCallCost
)

func (c *Call[Q, R]) getEffectiveCost() int { return max(c.Cost, MinCallCost) }

// NewCall returns an empty call for [Operation.Do].
func (o *Operation[Q, R]) NewCall() *Call[Q, R] {
	if c, ok := o.callPool.Get().(*Call[Q, R]); ok {
		return c
	}
	return new(Call[Q, R])
}

// Do runs a call from [Operation.NewCall], batched with concurrent calls, and returns it to the
// pool.
func (o *Operation[Q, R]) Do(ctx context.Context, s *Dispatcher, c *Call[Q, R]) (reply R, err error) {
	start := time.Now()
	t, err := s.GetTopology(ctx)
	if err != nil {
		return reply, err
	}
	c.asSlice[0] = c
	if abandoned, err := o.send(ctx, t.ByPartition[c.Partition], c.asSlice[:], start); abandoned != nil {
		return reply, err
	}
	reply, err = c.Reply, c.Err
	*c = Call[Q, R]{}
	o.callPool.Put(c)
	return reply, err
}

// send runs calls of one caller that fit in one batch, and sets their results. It retries calls
// that a slot migration rejects, within the engine's timeout from start. If it cannot wait for the
// results, it returns an error and the calls that the error applies to. A batch may still
// reference those, so the caller must not read or reuse them.
func (o *Operation[Q, R]) send(ctx context.Context, n *Node, calls []*Call[Q, R], start time.Time) (abandoned []*Call[Q, R], _ error) {
	if o.Durable {
		if err := n.checkEvictionPolicy(ctx, start); err != nil {
			return calls, err
		}
	}
	if err := o.submit(ctx, n, calls, start); err != nil {
		return calls, err
	}
	if calls = filterMigrating(calls); calls == nil {
		return nil, nil
	}
	ctx, cancel := n.dispatcher.WithTimeoutFrom(ctx, start)
	defer cancel()
	for delays := retry.NewBackoff(time.Millisecond, 50*time.Millisecond); calls != nil && WaitToRetry(ctx, delays.NextBackOff()) == nil; {
		if err := o.submit(ctx, n, calls, time.Now()); err != nil {
			return calls, err
		}
		calls = filterMigrating(calls)
	}
	return nil, nil
}

// filterMigrating returns the calls that were rejected because of a slot migration.
func filterMigrating[Q, R any](calls []*Call[Q, R]) (retries []*Call[Q, R]) {
	for _, c := range calls {
		if IsSlotMigrating(c.Err) {
			retries = append(retries, c)
		}
	}
	return retries
}

// IsSlotMigrating reports whether err is TRYAGAIN, which a Cluster returns while a command's keys
// are split between two nodes.
func IsSlotMigrating(err error) bool { return HasErrorCode(err, "TRYAGAIN") }

// WaitToRetry sleeps for d before a retry. It fails immediately if the retry would start so close
// to the deadline that its outcome might be unknown.
func WaitToRetry(ctx context.Context, d time.Duration) error {
	const margin = 100 * time.Millisecond
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < d+margin {
		return context.DeadlineExceeded
	}
	return notify.Sleep(ctx, d, nil)
}

// SplitByPartition groups items by getPartition, whose result must be below
// [bollard.PartitionCount]. Each group keeps the order of items.
func SplitByPartition[T any](items []T, getPartition func(T) int) [][]T {
	var counts [bollard.PartitionCount]int
	for _, item := range items {
		counts[getPartition(item)]++
	}
	var indexes [bollard.PartitionCount]int
	var parts [][]T
	buffer := make([]T, len(items))
	for i, n := range counts {
		if n > 0 {
			indexes[i], parts, buffer = len(parts), append(parts, buffer[:0:n]), buffer[n:]
		}
	}
	for _, item := range items {
		index := indexes[getPartition(item)]
		parts[index] = append(parts[index], item)
	}
	return parts
}
