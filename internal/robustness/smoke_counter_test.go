package robustness

import (
	"context"

	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/internal/testutil"
)

func init() { registerSmokeSteps(smokeTest.runCounterSteps) }

func (smoke smokeTest) runCounterSteps(ctx context.Context) {
	c, key := testutil.Must(counter.New(smoke.store, "smoke", counter.Options{TTL: day})), smoke.key
	requireStepResult(smoke, "Add", 5, func() (int64, error) { return c.Add(ctx, key, 5) })
	requireStepResult(smoke, "GetAndReset", 5, func() (int64, error) { return c.GetAndReset(ctx, key) })
	smoke.runStep("Set", func() error { return c.Set(ctx, key, 1<<60) })
	requireStepResult(smoke, "Add past 2^53", 1<<60+1, func() (int64, error) { return c.Add(ctx, key, 1) })
	requireStepResult(smoke, "Get", 1<<60+1, func() (int64, error) { return c.Get(ctx, key) })
	requireStepResult(smoke, "GetMany", 2, func() (int, error) { return getLength(c.GetMany(ctx, []string{key, key + "+"})) })
	requireStepResult(smoke, "Reset", true, func() (bool, error) { return c.Reset(ctx, key) })

	s := testutil.Must(counter.NewSequence(smoke.store, "smoke"))
	requireStepResult(smoke, "NextN", 1, func() (int64, error) { return s.NextN(ctx, key, 10) })
	requireStepResult(smoke, "AdvanceTo", 20, func() (int64, error) { return s.AdvanceTo(ctx, key, 20) })
	requireStepResult(smoke, "Next", 21, func() (int64, error) { return s.Next(ctx, key) })
	requireStepResult(smoke, "Current", 21, func() (int64, error) { return s.Current(ctx, key) })
}
