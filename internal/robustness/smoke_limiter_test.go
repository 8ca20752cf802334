package robustness

import (
	"context"
	"errors"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

func init() { registerSmokeSteps(smokeTest.runLimiterSteps) }

func (smoke smokeTest) runLimiterSteps(ctx context.Context) {
	l, key, other := testutil.Must(limiter.New(smoke.store, "smoke", allRules...)), smoke.key, smoke.key+"+"
	scoped := l.In(key)
	requireStepResult(smoke, "AllowN", 7, func() (int64, error) { return getRemaining(l.AllowN(ctx, key, 3)) })
	smoke.runStep("Wait", func() error { return l.Wait(ctx, key) })
	smoke.runStep("Refund", func() error { return l.Refund(ctx, key, 2) })
	requireStepResult(smoke, "AllowBatch", 2, func() (int, error) { return getLength(l.AllowBatch(ctx, []string{key, other})) })
	requireStepResult(smoke, "AllowAll", 6, func() (int64, error) {
		return getRemaining(limiter.AllowAll(ctx, limiter.Check{Limiter: l, Key: key}, limiter.Check{Limiter: scoped, Key: "user"}))
	})
	requireStepResult(smoke, "Peek", 6, func() (int64, error) { return getRemaining(l.Peek(ctx, key)) })
	smoke.runStep("Block", func() error { return l.Block(ctx, key, day) })
	requireStepResult(smoke, "Allow when blocked", false, func() (bool, error) { r, err := l.Allow(ctx, key); return r.Allowed, err })
	smoke.runStep("Reset", func() error { return errors.Join(l.Reset(ctx, key), l.Reset(ctx, other), scoped.Reset(ctx, "user")) })
	requireStepResult(smoke, "Peek after Reset", 10, func() (int64, error) { return getRemaining(l.Peek(ctx, key)) })
}
