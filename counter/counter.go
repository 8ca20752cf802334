// Package counter keeps exact int64 counts, and allocates sequence numbers, across
// all the processes that share a store.
//
// A [Counter] goes up and down, and may expire. A [Sequence] only goes up, and
// never expires. No add is ever sent twice: after an error that matches
// [bollard.ErrOutcomeUnknown], it was applied once or not at all.
package counter

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// ErrOverflow is the [bollard.ErrInvalid] of an add whose result would not be an
// int64. Nothing changed.
var ErrOverflow = fmt.Errorf("%w: the result would overflow an int64", bollard.ErrInvalid)

// Options configures a Counter.
type Options struct {
	// TTL is how long a key lasts from the write that creates it. Later writes do
	// not extend it. Zero means no expiry.
	TTL time.Duration
}

// Option changes one call.
type Option struct {
	ttl   time.Duration
	isSet bool
}

// TTL is the lifetime of the key if an Add creates it. With Set, the key lasts d from
// now even if it exists. d must be positive.
func TTL(d time.Duration) Option { return Option{ttl: d, isSet: true} }

// Counter is a number for each key. An absent key counts as zero. It is safe for
// concurrent use.
type Counter struct {
	keyspace
	ttl      time.Duration
	receipts receipts
}

// New returns a counter. It does no I/O. Counters with the same name share state.
func New(s bollard.Store, name string, o Options) (*Counter, error) {
	f := keyspace{s, bollard.KindCounter, name}
	ttl, err := validate.DurationOrDefault("TTL", o.TTL, 0)
	if err = cmp.Or(validate.StoreAndName(s, name), err); err != nil {
		return nil, f.wrapError("counter.New", "", err)
	}
	return &Counter{keyspace: f, ttl: ttl}, nil
}

// Add adds n, which may be negative but not zero, and returns the new value. A
// result past either end of int64 is [ErrOverflow].
func (c *Counter) Add(ctx context.Context, key string, n int64, opts ...Option) (int64, error) {
	const op = "counter.Add"
	ttl, _, err := c.resolveTTL(opts)
	if n == 0 {
		err = errs.Invalidf("the amount is 0; to read a counter, use Get")
	}
	if err != nil {
		return 0, c.wrapError(op, key, err)
	}
	return c.addAmount(ctx, op, key, n, ttl)
}

// Set stores v. A key that exists keeps its expiry, unless opts has a [TTL].
func (c *Counter) Set(ctx context.Context, key string, v int64, opts ...Option) error {
	const op = "counter.Set"
	ttl, isExplicit, err := c.resolveTTL(opts)
	if err != nil {
		return c.wrapError(op, key, err)
	}
	r := bollard.CounterSwapRequest{Action: bollard.CounterSet, Value: v, TTL: ttl}
	if isExplicit {
		r.Action = bollard.CounterSetWithTTL
	}
	_, err = c.swapValue(ctx, op, key, r)
	return err
}

// Get returns the key's value.
func (c *Counter) Get(ctx context.Context, key string) (int64, error) {
	return c.readValue(ctx, "counter.Get", key)
}

// GetMany is Get for each key, in few round trips. The values are in input order,
// and are not a snapshot of one moment.
//
// If only some keys fail, it returns the values of the others with an error that
// wraps a [bollard.BatchError].
func (c *Counter) GetMany(ctx context.Context, keys []string) ([]int64, error) {
	const op = "counter.GetMany"
	if err := validate.Keys("key", keys); err != nil {
		return nil, c.wrapError(op, "", err)
	}
	r := bollard.CounterGetManyRequest{Keys: make([]bollard.Key, len(keys))}
	for i, key := range keys {
		r.Keys[i] = c.newKey(key)
	}
	outcomes, err := c.store.CounterGetMany(ctx, r)
	if err != nil {
		return nil, c.wrapError(op, "", err)
	}
	values := make([]int64, len(outcomes))
	for i := range outcomes {
		values[i] = outcomes[i].Value.Value
	}
	return values, errs.WrapBatch(op, c.newKey(""), keys, errs.FromOutcomes(outcomes))
}

// Reset deletes the key, even if its data is corrupt.
func (c *Counter) Reset(ctx context.Context, key string) (existed bool, err error) {
	old, err := c.swapValue(ctx, "counter.Reset", key, bollard.CounterSwapRequest{Action: bollard.CounterDelete})
	return old.Existed, err
}

// resolveTTL returns the TTL of a call, and whether opts set it.
func (c *Counter) resolveTTL(opts []Option) (ttl time.Duration, isExplicit bool, err error) {
	ttl = c.ttl
	for _, o := range opts {
		if o.isSet {
			if ttl, err = validate.Duration("TTL", o.ttl); err != nil {
				return 0, false, err
			}
			isExplicit = true
		}
	}
	return ttl, isExplicit, nil
}
