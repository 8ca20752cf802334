package queue

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// WorkOptions configures a worker. A zero field means its default.
type WorkOptions struct {
	// Concurrency is the maximum number of handlers that run at once. The default is 10.
	Concurrency int
	// Timeout cancels a handler's context and fails its attempt. By default there is none.
	Timeout time.Duration
	// Grace is how long handlers may continue after Work's context is canceled. The
	// default is 10 s.
	Grace time.Duration
	// Heartbeat is how often the worker reports to [Queue.Workers] and
	// [Queue.Metrics]. The default is 5 s.
	Heartbeat time.Duration
}

func (o *WorkOptions) applyDefaults() error {
	var timeoutErr, graceErr, heartbeatErr error
	o.Concurrency = cmp.Or(o.Concurrency, 10)
	o.Timeout, timeoutErr = validate.DurationOrDefault("Timeout", o.Timeout, 0)
	o.Grace, graceErr = validate.DurationOrDefault("Grace", o.Grace, 10*time.Second)
	o.Heartbeat, heartbeatErr = validate.DurationOrDefault("Heartbeat", o.Heartbeat, 5*time.Second)
	if o.Heartbeat > time.Hour {
		heartbeatErr = errs.Invalidf("Heartbeat is %v; it must be at most an hour", o.Heartbeat)
	}
	return cmp.Or(validateCount("Concurrency", o.Concurrency), timeoutErr, graceErr, heartbeatErr)
}

// Work runs handle on the queue's jobs until ctx is canceled. See the function [Work].
func (q *Queue[T]) Work(ctx context.Context, handle func(context.Context, *Job[T]) error, w WorkOptions) error {
	return Work(ctx, w, Handle(q, handle))
}

// Work runs the jobs of one or more queues in one pool until ctx is canceled. A free slot
// goes to the queue with ready jobs that holds the fewest slots; see also
// [Handler.WithConcurrency]. Each queue has one handler.
//
// A handler that returns nil completes its job. An error, a panic or a timeout fails
// the attempt; see also [Permanent], [RetryAfter] and [Snooze]. A handler's context has the values
// of ctx. It is canceled at the timeout, when the job is canceled or its lease is lost, and
// when Grace has elapsed.
//
// When ctx is canceled, Work stops claiming jobs and gives the handlers Grace to finish.
// Then it cancels them, requeues their jobs without consuming an attempt, and returns
// nil. It logs store errors and retries, so it returns an error only for invalid
// arguments or a store that is closed or misconfigured.
func Work(ctx context.Context, w WorkOptions, handlers ...Handler) error {
	err := w.applyDefaults()
	if err = cmp.Or(err, validateHandlers(handlers, w.Concurrency)); err != nil {
		return &bollard.Error{Op: "queue.Work", Err: err}
	}
	p := newPool(ctx, w, len(handlers))
	defer p.stopClaiming(nil)
	workers := make([]*worker, len(handlers))
	for i, h := range handlers {
		workers[i] = newWorker(p, h)
	}
	var wg sync.WaitGroup
	for _, queueWorker := range workers {
		wg.Go(queueWorker.runLoops)
	}
	wg.Wait()
	if failure, ok := errors.AsType[fatalError](context.Cause(p.claimCtx)); ok {
		return failure.error
	}
	return nil
}

func validateHandlers(handlers []Handler, poolSize int) error {
	if len(handlers) == 0 {
		return errs.Invalidf("there is no handler")
	}
	for i, h := range handlers {
		if h.newTask == nil {
			return errs.Invalidf("handler %d lacks a queue or a function", i)
		}
		if maxSlots := h.getMaxSlots(poolSize); maxSlots < 1 || maxSlots > poolSize {
			return errs.Invalidf("handler %d has WithConcurrency(%d); it must be from 1 to WorkOptions.Concurrency (%d)", i, maxSlots, poolSize)
		}
		for j, earlier := range handlers[:i] {
			if h.conflictsWith(earlier) {
				return errs.Invalidf("handlers %d (%v) and %d (%v) both serve queue %q, so each would receive the other's jobs; use one queue name per payload type, and one handler per queue",
					j, earlier.payloadType, i, h.payloadType, h.queue.key.Name)
			}
		}
	}
	return nil
}

// conflictsWith reports whether two handlers may receive each other's jobs. Two Store values
// can address one server, so a name is shared across stores only with one payload type.
func (h Handler) conflictsWith(other Handler) bool {
	return h.queue.key.Name == other.queue.key.Name &&
		(h.payloadType != other.payloadType || reflect.ValueOf(h.queue.store).Comparable() && h.queue.store == other.queue.store)
}

// fatalError is the cancellation cause of a pool that a fatal store error stopped.
type fatalError struct{ error }

// pool is the state that the queues of one Work call share.
type pool struct {
	options  WorkOptions
	identity identityReport
	// claimCtx is canceled when the shutdown starts. detachedCtx has the same values and is
	// never canceled.
	claimCtx, detachedCtx context.Context
	stopClaiming          context.CancelCauseFunc
	allocator             slotAllocator
	// initialClaimSize is how many jobs a queue claims at once until it has a backlog.
	initialClaimSize int
}

func newPool(ctx context.Context, options WorkOptions, queueCount int) *pool {
	p := &pool{
		options: options, identity: newIdentityReport(options), detachedCtx: context.WithoutCancel(ctx),
		allocator:        slotAllocator{freeCount: options.Concurrency},
		initialClaimSize: min(max(options.Concurrency/queueCount, 1), bollard.MaxJobBatchSize),
	}
	p.claimCtx, p.stopClaiming = context.WithCancelCause(ctx)
	return p
}
