package renew

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// A process that resumes from a pause is in this state until its timers have run.
func TestContext_ErrDoesNotWaitForTimer(t *testing.T) {
	t.Parallel()
	var l Lease
	errExpired := errors.New("expired")
	l.Init(errExpired)
	l.Confirm(time.Now(), time.Hour)
	ctx := l.Context(t.Context())
	if err := ctx.Err(); err != nil {
		t.Fatal(err)
	}
	l.expiresAt = time.Now()
	if err := ctx.Err(); err == nil || !errors.Is(context.Cause(ctx), errExpired) {
		t.Fatalf("error %v with cause %v, expected errExpired", err, context.Cause(ctx))
	}
}

func TestContext_StaysCanceledAfterUnobservedExpiry(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var l Lease
		l.Init(errors.New("expired"))
		l.Confirm(time.Now(), time.Second)
		ctx := l.Context(t.Context())
		time.Sleep(time.Second)
		if !l.Confirm(time.Now(), time.Hour) || ctx.Err() == nil {
			t.Fatalf("%v remaining and error %v, expected a valid lease and a canceled context", l.GetRemaining(), ctx.Err())
		}
	})
}

func TestContext_CancelsDerivedContexts(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var l Lease
		errExpired, start := errors.New("expired"), time.Now()
		l.Init(errExpired)
		l.Confirm(start, time.Second)
		ctx, cancel := context.WithTimeout(l.Context(t.Context()), time.Hour)
		defer cancel()
		if <-ctx.Done(); !errors.Is(context.Cause(ctx), errExpired) || time.Since(start) >= time.Second {
			t.Fatalf("canceled after %v with cause %v, expected errExpired within a second", time.Since(start), context.Cause(ctx))
		}
	})
}
