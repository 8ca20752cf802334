package limiter_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

func TestWait_ResumesAfterUnblock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newSlowLimiter(t, limiter.FixedWindow{Limit: 10, Window: time.Second})
		testutil.RequireNoError(t, l.Block(t.Context(), "k", 24*time.Hour))
		go func() { _ = l.Wait(t.Context(), "k") }()
		synctest.Sleep(time.Minute)
		testutil.RequireNoError(t, l.Unblock(t.Context(), "k"))
		synctest.Sleep(6 * time.Second)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		testutil.RequireNoError(t, l.Wait(ctx, "k"))
	})
}
