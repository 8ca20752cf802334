package lock

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/bollard-go/bollard/internal/errs"
)

var errSelfDeadlock = errs.Invalidf("ctx is canceled when this same lock is released, so the wait can never succeed; locks are not reentrant or upgradable")

var errNestedReaderBlocked = fmt.Errorf("%w: a writer is waiting for the read lock that ctx belongs to, so waiting behind it would deadlock", ErrLocked)

// lockContext is the parent of a Lock's context. It adds the Lock as a value to k.parent.
type lockContext Lock

// lockContextKey is the key of the innermost *lockContext.
type lockContextKey struct{}

func (c *lockContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *lockContext) Done() <-chan struct{}       { return c.parent.Done() }
func (c *lockContext) Err() error                  { return c.parent.Err() }

func (c *lockContext) Value(key any) any {
	if key == (lockContextKey{}) {
		return c
	}
	return c.parent.Value(key)
}

func (c *lockContext) String() string {
	if parent, ok := c.parent.(fmt.Stringer); ok {
		return parent.String() + c.formatMarker()
	}
	return c.formatMarker()
}

func (c *lockContext) formatMarker() string { return fmt.Sprintf(".WithLock(%p)", c) }

// findEnclosingLock returns the held mutex or read lock on key whose release cancels ctx, or nil.
func (l *Locker) findEnclosingLock(ctx context.Context, key string) *lockContext {
	if l.options.Permits > 1 {
		return nil
	}
	for ancestor := ctx; ; {
		held, ok := ancestor.Value(lockContextKey{}).(*lockContext)
		if !ok {
			return nil
		}
		if held.key == key && l.hasSameState(held.locker) && inheritsCancellation(ctx, held) && held.lease.GetRemaining() > 0 {
			return held
		}
		ancestor = held.parent
	}
}

func (l *Locker) hasSameState(other *Locker) bool {
	return l == other || l.name == other.name && reflect.ValueOf(l.store).Comparable() && l.store == other.store
}

// inheritsCancellation reports whether ctx is known to be canceled with ancestor. Values
// pass through [context.WithoutCancel], and only a context's description reveals that call.
func inheritsCancellation(ctx context.Context, ancestor *lockContext) bool {
	if ctx.Done() == (*Lock)(ancestor).Context().Done() { // as for a framework's context that embeds it
		return true
	}
	stringer, ok := ctx.(fmt.Stringer)
	if !ok {
		return false
	}
	_, derivations, found := strings.Cut(stringer.String(), ancestor.formatMarker())
	return found && !strings.Contains(derivations, ".WithoutCancel")
}
