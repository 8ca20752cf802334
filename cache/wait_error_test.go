package cache_test

import (
	"context"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestGetOrLoad_CancellationErrorSaysLoaderMayStore(t *testing.T) {
	t.Parallel()
	store := testutil.Must(engine.Open("memory://"))
	t.Cleanup(func() { _ = store.Close() })
	c := testutil.Must(cache.New[string](store, "c", cache.Options{}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := c.GetOrLoad(ctx, "k", func(context.Context) (string, error) {
		cancel()
		<-t.Context().Done()
		return "v", nil
	})
	testutil.RequireErrorContains(t, err, context.Canceled, "may still store its result")
	testutil.AssertErrorIs(t, err, bollard.ErrUnavailable)
}
