package renew

import (
	"context"
	"sync"
	"time"
)

// GetInterval returns the time between successful renewals of a lease of length ttl.
func GetInterval(ttl time.Duration) time.Duration { return ttl / 3 }

// GetMinDelay returns the minimum time between two renewal attempts.
func GetMinDelay(ttl time.Duration) time.Duration { return min(ttl/20, time.Second) }

// GetAttemptTimeout returns the timeout of one renewal. It leaves time for a retry, unless
// remaining is under a quarter of ttl.
func GetAttemptTimeout(remaining, ttl time.Duration) time.Duration {
	return min(remaining, max(remaining/2, ttl/4))
}

// StartRenewal calls extend whenever a third of ttl has elapsed, until the lease
// expires or stop is called. extend sends the request, and calls Confirm or Cancel.
// A failed renewal is retried after a short delay, and each has a timeout that leaves
// time for a retry.
//
// No goroutine runs between renewals. Only the values of ctx are used. stop cancels a
// renewal in flight, and does not wait for it.
func (l *Lease) StartRenewal(ctx context.Context, ttl time.Duration, extend func(context.Context)) (stop func()) {
	r := &renewer{lease: l, parent: ctx, ttl: ttl, extend: extend}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(r.getNextDelay(), r.renew)
	return r.stop
}

type renewer struct {
	lease  *Lease
	parent context.Context
	ttl    time.Duration
	extend func(context.Context)

	mu      sync.Mutex // guards the fields below
	timer   *time.Timer
	cancel  context.CancelFunc // of the latest renewal
	stopped bool
}

// getNextDelay returns the time until the next renewal. It is at most a third of ttl
// even if the lease was extended further, so that a lost lease is detected as quickly.
func (r *renewer) getNextDelay() time.Duration {
	return min(r.lease.GetRemaining()+getSafetyMargin(r.ttl)-2*GetInterval(r.ttl), GetInterval(r.ttl))
}

func (r *renewer) renew() {
	remaining := r.lease.GetRemaining()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.parent), GetAttemptTimeout(remaining, r.ttl))
	defer cancel()
	r.mu.Lock()
	r.cancel = cancel
	isDone := r.stopped || remaining == 0
	r.mu.Unlock()
	if isDone {
		return
	}
	r.extend(ctx)

	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		r.timer.Reset(max(r.getNextDelay(), GetMinDelay(r.ttl)))
	}
}

func (r *renewer) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	r.timer.Stop()
	if r.cancel != nil {
		r.cancel()
	}
}
