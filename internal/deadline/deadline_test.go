package deadline_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard/internal/deadline"
)

func TestContext_ReportsDeadlineAndCancellation(t *testing.T) {
	const sourceSuffix = ", from a Source"
	errCanceled, errExpired := errors.New("canceled by the caller"), errors.New("deadline expired")
	waits := map[string]func(context.Context){
		"Done": func(ctx context.Context) { <-ctx.Done() },
		"a child": func(ctx context.Context) {
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			<-child.Done()
		},
		"Err": func(ctx context.Context) {
			for ctx.Err() == nil {
				time.Sleep(100 * time.Millisecond)
				synctest.Wait()
			}
		},
	}
	for name, wait := range maps.Clone(waits) {
		waits[name+sourceSuffix] = wait
	}
	const s, never = time.Second, time.Hour
	for name, wait := range waits {
		for _, c := range []struct {
			parentDeadline, parentCancel, doneAfter, deadline time.Duration
			err, cause                                        error
		}{
			{never, never, 2 * s, 2 * s, context.DeadlineExceeded, errExpired},
			{s, never, s, s, context.DeadlineExceeded, context.DeadlineExceeded},
			{never, s, s, 2 * s, context.Canceled, errCanceled},
		} {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				parent, stop := context.WithTimeout(context.WithValue(t.Context(), t, name), c.parentDeadline)
				defer stop()
				parent, cancel := context.WithCancelCause(parent)
				time.AfterFunc(c.parentCancel, func() { cancel(errCanceled) })
				ctx := deadline.WithDeadline(parent, start.Add(2*s), errExpired)
				if strings.HasSuffix(name, sourceSuffix) {
					if ctx = (&deadline.Source{Timeout: 2 * s}).WithTimeout(parent); errors.Is(c.cause, errExpired) {
						c.cause = context.DeadlineExceeded
					}
				}
				defer ctx.Release()
				if end, _ := ctx.Deadline(); end.Sub(start) != c.deadline || ctx.Err() != nil || ctx.Value(t) != name {
					t.Fatalf("%s, %v: began with deadline %v, error %v, value %v", name, c, end, ctx.Err(), ctx.Value(t))
				}
				wait(ctx)
				if time.Since(start) != c.doneAfter || !errors.Is(ctx.Err(), c.err) || !errors.Is(context.Cause(ctx), c.cause) {
					t.Fatalf("%s, %v: done after %v with %v (%v)", name, c, time.Since(start), ctx.Err(), context.Cause(ctx))
				}
			})
		}
	}
}

func TestRelease_CancelsOnlyItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := deadline.Source{Timeout: time.Second}
		first, second := source.WithTimeout(t.Context()), source.WithTimeout(t.Context())
		defer second.Release()
		done := first.Done()
		first.Release()
		<-done
		if !errors.Is(first.Err(), context.Canceled) || second.Err() != nil {
			t.Fatalf("errors are %v and %v, expected Canceled and nil", first.Err(), second.Err())
		}
	})
}
