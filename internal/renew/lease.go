// Package renew is the client side of a lease: its guaranteed remaining time, a
// context that is canceled before it expires, and background renewal.
package renew

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Lease is the holder's view of a stored lease. It measures on the local monotonic
// clock from before each request was sent, so it expires before the stored lease does.
// Call Init first; it is then safe for concurrent use.
type Lease struct {
	expiredCause error

	mu          sync.Mutex // guards the fields below
	expiresAt   time.Time
	cancelCause error // the cause, if Cancel was called
	context     *leaseContext
}

// Init sets the cause with which contexts are canceled when the lease expires.
func (l *Lease) Init(expiredCause error) { l.expiredCause = expiredCause }

// getSafetyMargin allows for clock drift and for timer latency.
func getSafetyMargin(ttl time.Duration) time.Duration {
	return ttl/100 + min(ttl/10, 20*time.Millisecond)
}

// Confirm records that the store reported ttl as the remaining time, in reply to a
// request sent after sentAt. It reports whether the lease is still valid.
func (l *Lease) Confirm(sentAt time.Time, ttl time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refreshContextLocked() // an expired context must be canceled, even if it has no timer
	if expiresAt := sentAt.Add(ttl - getSafetyMargin(ttl)); expiresAt.After(l.expiresAt) {
		l.expiresAt = expiresAt
	}
	return l.getRemainingLocked() > 0
}

// GetRemaining returns how long the lease is guaranteed to last, or zero.
func (l *Lease) GetRemaining() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.getRemainingLocked()
}

func (l *Lease) getRemainingLocked() time.Duration {
	if l.cancelCause != nil {
		return 0
	}
	return max(time.Until(l.expiresAt), 0)
}

// Cancel invalidates the lease permanently, and cancels its context with cause.
func (l *Lease) Cancel(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cancelCause == nil {
		l.cancelCause = cause
		l.refreshContextLocked()
	}
}

// Context returns a context that is canceled when the lease expires. An expired context
// stays canceled; if the store confirms the lease later, the next call creates a new
// one. parent is used only when a context is created.
func (l *Lease) Context(parent context.Context) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.context == nil || l.context.isCanceled && l.getRemainingLocked() > 0 {
		c := &leaseContext{lease: l, parent: parent}
		c.Context, c.cancel = context.WithCancelCause(parent)
		l.context = c
	}
	l.refreshContextLocked()
	return l.context
}

// refreshContextLocked cancels the context if the lease is invalid, and otherwise resets its timer.
func (l *Lease) refreshContextLocked() {
	c := l.context
	if c == nil || c.isCanceled {
		return
	}
	if remaining := l.getRemainingLocked(); remaining > 0 {
		if c.timer != nil {
			c.timer.Reset(remaining)
		}
		return
	}
	if c.isCanceled = true; c.timer != nil {
		c.timer.Stop()
	}
	if l.cancelCause != nil {
		c.cancel(l.cancelCause)
	} else {
		c.cancel(l.expiredCause)
	}
}

type leaseContext struct {
	context.Context
	cancel     context.CancelCauseFunc
	parent     context.Context
	lease      *Lease
	startTimer sync.Once
	timer      *time.Timer // guarded by lease.mu, as is isCanceled
	isCanceled bool
}

// String describes the chain of parent contexts, as the standard contexts do.
func (c *leaseContext) String() string { return fmt.Sprint(c.Context) }

// Done starts the timer lazily, so that short work that never calls Done avoids its cost.
func (c *leaseContext) Done() <-chan struct{} {
	c.startTimer.Do(func() {
		c.lease.mu.Lock()
		defer c.lease.mu.Unlock()
		if c.lease.refreshContextLocked(); !c.isCanceled {
			c.timer = time.AfterFunc(c.lease.getRemainingLocked(), c.refresh)
		}
	})
	return c.Context.Done()
}

func (c *leaseContext) refresh() {
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	c.lease.refreshContextLocked()
}

// Err reads the clock itself: a process that resumes from a pause may call it before the
// timer fires.
func (c *leaseContext) Err() error {
	_ = c.parent.Err() // if the parent is an expired lease's context, this cancels c too
	if err := c.Context.Err(); err != nil {
		return err
	}
	if c.lease.GetRemaining() == 0 {
		c.refresh()
	}
	return c.Context.Err()
}
