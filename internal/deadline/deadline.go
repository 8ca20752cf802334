// Package deadline is a lazy context.WithDeadlineCause for hot paths. Allocating a timer and a
// channel for each call would cost up to a fifth of the throughput, and few calls use them.
package deadline

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// expiry is a deadline, which several contexts may share.
type expiry struct {
	expiresAt time.Time
	cause     error
	hasTimer  bool // a timer sets expired, so isExpired need not read the clock
	expired   atomic.Bool
}

func (e *expiry) isExpired() bool {
	return e.expired.Load() || !e.hasTimer && time.Until(e.expiresAt) <= 0
}

// WithDeadline returns parent with a deadline, and cause as the cause if that passes. The
// caller must Release the result.
func WithDeadline(parent context.Context, deadline time.Time, cause error) *Context {
	combined := &struct {
		Context
		storage expiry
	}{storage: expiry{expiresAt: deadline, cause: cause}}
	combined.parent, combined.expiry = parent, &combined.storage
	return &combined.Context
}

// Source creates contexts with one timeout, for callers that check Err often. Calls that start at
// nearly the same time share a timer, so Err does not read the clock, and each call gets 99% to
// 100% of Timeout.
type Source struct {
	Timeout time.Duration
	latest  atomic.Pointer[expiry]
}

// WithTimeout returns parent with a deadline of about s.Timeout from now. The caller must Release
// the result.
func (s *Source) WithTimeout(parent context.Context) *Context {
	e := s.latest.Load()
	if e == nil || time.Until(e.expiresAt) < s.Timeout-s.Timeout/100 {
		next := &expiry{expiresAt: time.Now().Add(s.Timeout), hasTimer: true}
		time.AfterFunc(s.Timeout, func() { next.expired.Store(true) })
		s.latest.Store(next)
		e = next
	}
	return &Context{parent: parent, expiry: e}
}

// Context behaves like the result of context.WithDeadlineCause, and delegates to one that it
// creates only when it has expired or Done is called.
type Context struct {
	parent   context.Context
	expiry   *expiry
	once     sync.Once
	delegate atomic.Pointer[standardContext]
}

type standardContext struct {
	context.Context
	cancel context.CancelFunc
}

func (c *Context) getDelegate() *standardContext {
	c.once.Do(func() {
		ctx, cancel := context.WithDeadlineCause(c.parent, c.expiry.expiresAt, c.expiry.cause)
		c.delegate.Store(&standardContext{ctx, cancel})
	})
	return c.delegate.Load()
}

// Deadline implements [context.Context].
func (c *Context) Deadline() (time.Time, bool) {
	if expiresAt, ok := c.parent.Deadline(); ok && expiresAt.Before(c.expiry.expiresAt) {
		return expiresAt, true
	}
	return c.expiry.expiresAt, true
}

// Done implements [context.Context].
func (c *Context) Done() <-chan struct{} { return c.getDelegate().Done() }

// Err implements [context.Context].
func (c *Context) Err() error {
	if c.delegate.Load() == nil && c.parent.Err() == nil && !c.expiry.isExpired() {
		return nil
	}
	return c.getDelegate().Err()
}

// Value implements [context.Context].
func (c *Context) Value(key any) any {
	if delegate := c.delegate.Load(); delegate != nil {
		return delegate.Value(key)
	}
	return c.parent.Value(key)
}

// Release frees the context's timer, if it has one.
func (c *Context) Release() {
	if delegate := c.delegate.Load(); delegate != nil {
		delegate.cancel()
	}
}
