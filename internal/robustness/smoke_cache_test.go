package robustness

import (
	"context"

	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
)

func init() { registerSmokeSteps(smokeTest.runCacheSteps) }

func (smoke smokeTest) runCacheSteps(ctx context.Context) {
	c, key := testutil.Must(cache.New[string](smoke.store, "smoke", cache.Options{TTL: day, LoadLease: day})), smoke.key
	get := func(key string) func() (string, error) {
		return func() (string, error) { v, _, err := c.Get(ctx, key); return v, err }
	}
	smoke.runStep("Set", func() error { return c.Set(ctx, key, "small") })
	requireStepResult(smoke, "Get", "small", get(key))
	smoke.runStep("Set with tags", func() error { return c.Set(ctx, key+"+", largeValue, cache.Tags(key), cache.TTL(cache.NoExpiry)) })
	requireStepResult(smoke, "Get with tags", largeValue, get(key+"+"))
	requireStepResult(smoke, "GetOrLoad", "loaded", func() (string, error) {
		return c.GetOrLoad(ctx, key+"?", func(context.Context) (string, error) { return "loaded", nil })
	})
	requireStepResult(smoke, "GetMany", 3, func() (int, error) {
		found, err := c.GetMany(ctx, []string{key, key + "+", key + "?", key + "-"})
		return len(found), err
	})
	local := testutil.Must(cache.New[string](smoke.store, "smoke", cache.Options{Local: &cache.Local{}}))
	requireStepResult(smoke, "Get with Local", "small", func() (string, error) { v, _, err := local.Get(ctx, key); return v, err })
	smoke.runStep("Invalidate", func() error { return c.Invalidate(ctx, key) })
	requireStepResult(smoke, "Get after Invalidate", "", get(key+"+"))
	requireStepResult(smoke, "DeleteMatching", 1, func() (int, error) { return c.DeleteMatching(ctx, key+`\?`) })
	smoke.runStep("Delete", func() error { return c.Delete(ctx, key) })
	requireStepResult(smoke, "Get after Delete", "", get(key))
}
