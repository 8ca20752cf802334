package otel_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/policy/otel"
)

func TestObserver_CountsLocalLookupsAndRefreshes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t, memory.New(memory.Options{}), otel.Options{}, policy.Config{})
		outer := testutil.Must(policy.WithRetry(r.store, policy.Retry{}))
		c := testutil.Must(cache.New[string](outer, "c", cache.Options{RefreshAfter: time.Minute, Local: &cache.Local{}}))
		read := func(loadErr error) {
			testutil.Must(c.GetOrLoad(t.Context(), "k", func(context.Context) (string, error) { return "v", loadErr }))
		}
		for range 5 { // a load, a fill and three local hits
			read(nil)
		}
		r.assertMetrics(map[string]float64{
			"cache.local.lookups name=c outcome=hit": 3, "cache.local.lookups outcome=miss": 2,
			"cache.lookups outcome=hit": 4, "cache.lookups outcome=miss": 1,
		})
		for _, loadErr := range []error{errors.New("failure"), nil} {
			synctest.Sleep(time.Minute)
			read(loadErr)
		}
		synctest.Wait()
		r.assertMetrics(map[string]float64{"cache.refreshes name=c outcome=error": 1, "cache.refreshes outcome=ok": 1})
	})
}
