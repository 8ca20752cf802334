package policy

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
)

// Observer receives the events of a wrapped store. Any hook may be nil. Hooks run on the callers'
// goroutines, so they must be fast and safe for concurrent use. They never receive a user's key
// or value.
type Observer struct {
	// Start runs before an operation. The context that it returns must derive from its
	// argument, and is passed to the store and to Done, so it can carry a span.
	Start func(context.Context, Operation) context.Context
	// Done runs after an operation, whether the store or a policy produced its result.
	Done func(context.Context, Event)
	// BreakerChanged runs after each state transition, in order for each shard.
	BreakerChanged func(BreakerChange)
	// CacheEvent runs for each lookup in a cache's in-process tier, and after each background refresh.
	CacheEvent func(context.Context, bollard.CacheEvent)
}

// Operation describes one call on the store.
type Operation struct {
	Name string       // the Store method, such as "LimitTake"
	Kind bollard.Kind // zero for Ping and Inspect
	// Feature is the name passed to the feature's New. For limiter.AllowAll it names the first
	// limiter, except in the Event of a denial, where it names the limiter that denied.
	Feature string
	Items   int // the size of a batch, and otherwise 1
}

// Event describes a completed operation.
type Event struct {
	Operation
	Duration time.Duration
	// Outcome classifies the caller's result. For a batch it is the maximum over the items.
	Outcome Outcome
	// Tally is the number of items with each Outcome, indexed by Outcome.
	Tally [OutcomeError + 1]int32
	// Attempts is the number of times that the store was called. It is zero for a deny cache
	// hit, for a call that a breaker rejected, and if the context was already done.
	Attempts int
	// Cached and Fallback report that the deny cache, or the fallback, produced the result of
	// the call or of some of its items.
	Cached, Fallback bool
	// Prefetched reports that the call was paid from prefetched tokens.
	Prefetched bool
	// Err is the failure that the fallback replaced, or else the error returned to the caller.
	// For a batch it is the first such error.
	Err error
}

// Outcome is a low-cardinality classification of a result, for use as a metric label.
type Outcome uint8

// The outcomes of an operation.
const (
	OutcomeOK       Outcome = iota // any other success
	OutcomeAllowed                 // a limiter allowed the request
	OutcomeHit                     // a read found a value
	OutcomeMiss                    // a read found no value, a token had no lease to extend or release, or ErrNotFound
	OutcomeDenied                  // a limiter denied the request, or another owner holds the lock
	OutcomeConflict                // the condition of a conditional write failed, or ErrConflict
	OutcomeCanceled                // the caller canceled, or its deadline was too short for a healthy store
	OutcomeError                   // any other error
)

func (o Outcome) String() string {
	return formatEnum(uint8(o), "ok", "allowed", "hit", "miss", "denied", "conflict", "canceled", "error")
}

func formatEnum(value uint8, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return strconv.Itoa(int(value))
}

// classifyResult returns the Outcome of a call or of one item. getOutcome may be nil.
func (c *call) classifyResult[R any](ctx context.Context, reply R, err error, getOutcome func(R) Outcome) Outcome {
	switch {
	case err == nil && getOutcome != nil:
		return getOutcome(reply)
	case err == nil:
		return OutcomeOK
	case c.isCallerFault(ctx, err, c.firstSentAt):
		return OutcomeCanceled
	case errors.Is(err, bollard.ErrNotFound):
		return OutcomeMiss
	case errors.Is(err, bollard.ErrConflict):
		return OutcomeConflict
	default:
		return OutcomeError
	}
}

func (o *Observer) hasCallHooks() bool { return o.Start != nil || o.Done != nil }

// notifyStart initializes the event, runs the Start hook, and returns the context for the call.
func (c *call) notifyStart(ctx context.Context, itemCount int) context.Context {
	op, observer := &c.event.Operation, &c.wrapper.observer
	if op.Items = itemCount; !observer.hasCallHooks() {
		return ctx
	}
	op.Name, op.Kind, op.Feature = c.name, c.key.Kind, c.key.Name
	if observer.Start != nil {
		if derived := observer.Start(ctx, *op); derived != nil {
			ctx = derived
		}
	}
	c.startedAt = c.wrapper.now()
	return ctx
}

// addOutcome adds the outcome of the call, or of one of its items, to the event.
func (c *call) addOutcome(outcome Outcome) {
	c.event.Tally[outcome]++
	c.event.Outcome = max(c.event.Outcome, outcome)
}

// notifyDone runs the Done hook, which must not be nil.
func (c *call) notifyDone(ctx context.Context, err error) {
	if c.event.Duration = c.wrapper.now() - c.startedAt; c.event.Err == nil {
		c.event.Err = err
	}
	c.wrapper.observer.Done(ctx, c.event)
}
