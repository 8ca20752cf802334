package counter

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/retry"
)

// receipts recovers the counts of GetAndReset calls whose replies were lost.
type receipts struct {
	mu sync.Mutex // guards the fields below
	// idleNonces has the last nonce of each source that no call is using. Reusing sources bounds
	// the receipts of a key by the concurrency, not by the call rate.
	idleNonces []bollard.Nonce
	unresolved map[string]map[bollard.Nonce]struct{} // by key: the calls whose outcome is unknown
	recovered  map[string][]int64                    // by key: the counts that no call has returned
}

func (r *receipts) allocateNonce() bollard.Nonce {
	r.mu.Lock()
	defer r.mu.Unlock()
	nonce := bollard.Nonce{Source: rand.Uint64()}
	if last := len(r.idleNonces) - 1; last >= 0 {
		nonce, r.idleNonces = r.idleNonces[last], r.idleNonces[:last]
	}
	nonce.Serial++
	return nonce
}

func (r *receipts) releaseNonce(nonce bollard.Nonce) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.idleNonces = append(r.idleNonces, nonce)
}

func (r *receipts) addUnresolved(key string, nonce bollard.Nonce) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unresolved == nil {
		r.unresolved, r.recovered = map[string]map[bollard.Nonce]struct{}{}, map[string][]int64{}
	}
	if r.unresolved[key] == nil {
		r.unresolved[key] = map[bollard.Nonce]struct{}{}
	}
	r.unresolved[key][nonce] = struct{}{}
}

func (r *receipts) listUnresolved(key string) []bollard.Nonce {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.unresolved[key]))
}

// markResolved records that the call with nonce removed count. Only the first report has an effect.
func (r *receipts) markResolved(key string, nonce bollard.Nonce, count int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, ok := r.unresolved[key][nonce]; !ok {
		return
	}
	if delete(r.unresolved[key], nonce); len(r.unresolved[key]) == 0 {
		delete(r.unresolved, key)
	}
	if count != 0 {
		r.recovered[key] = append(r.recovered[key], count)
	}
}

// addRecovered returns total plus the recovered counts of key, and removes those. A count that
// would overflow the sum stays for a later call.
func (r *receipts) addRecovered(key string, total int64) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := slices.DeleteFunc(r.recovered[key], func(count int64) bool {
		fits := total+count > total == (count > 0)
		if fits {
			total += count
		}
		return fits
	})
	if delete(r.recovered, key); len(counts) > 0 {
		r.recovered[key] = counts
	}
	return total
}

// GetAndReset atomically deletes the key and returns the value that it had, so that each add is
// counted by exactly one such call.
//
// If the reply is lost, the call fails with [bollard.ErrOutcomeUnknown], and this Counter's next
// GetAndReset on the key includes that count. It is lost only if the process exits first, or the
// store stays unreachable for five minutes.
func (c *Counter) GetAndReset(ctx context.Context, key string) (int64, error) {
	const op = "counter.GetAndReset"
	for _, nonce := range c.receipts.listUnresolved(key) {
		if err := c.readReceipt(ctx, key, nonce); err != nil {
			return 0, err
		}
	}
	nonce := c.receipts.allocateNonce()
	old, err := c.swapValue(ctx, op, key, bollard.CounterSwapRequest{Action: bollard.CounterGetAndDelete, Nonce: nonce})
	if errors.Is(err, bollard.ErrOutcomeUnknown) {
		c.receipts.addUnresolved(key, nonce)
		c.scheduleRecovery(context.WithoutCancel(ctx), key, nonce, retry.NewBoundedBackoff(100*time.Millisecond, 5*time.Second, bollard.NonceTTL))
		return 0, err
	}
	if c.receipts.releaseNonce(nonce); err != nil {
		return 0, err
	}
	return c.receipts.addRecovered(key, old.Value), nil
}

// readReceipt finds out what the call with nonce removed.
func (c *Counter) readReceipt(ctx context.Context, key string, nonce bollard.Nonce) error {
	reply, err := c.swapValue(ctx, "counter.GetAndReset", key, bollard.CounterSwapRequest{Action: bollard.CounterGetReceipt, Nonce: nonce})
	if !errs.IsStoreFailure(err) { // any other error is permanent
		c.receipts.markResolved(key, nonce, reply.Value)
	}
	return err
}

// scheduleRecovery reads a receipt in the background, because the next GetAndReset may come after
// the receipt has expired.
func (c *Counter) scheduleRecovery(ctx context.Context, key string, nonce bollard.Nonce, delays backoff.BackOff) {
	delay := delays.NextBackOff()
	if delay == backoff.Stop {
		c.receipts.markResolved(key, nonce, 0)
		return
	}
	time.AfterFunc(delay, func() {
		if slices.Contains(c.receipts.listUnresolved(key), nonce) && errs.IsStoreFailure(c.readReceipt(ctx, key, nonce)) {
			c.scheduleRecovery(ctx, key, nonce, delays)
		}
	})
}
