package robustness

import (
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

func TestSettle_RecordsExcessOnFullServer(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"redis", "valkey"} {
		server, ctx := testserver.Start(t, testserver.Any, "--maxmemory-policy", "noeviction"), t.Context()
		store := testutil.Must(engine.Open(server.URL(scheme) + "?timeout=20s"))
		t.Cleanup(func() { _ = store.Close() })
		l := testutil.Must(limiter.New(store, "n", limiter.IndividualFixedWindow{Limit: 100, Window: time.Hour}))
		reservation, _, err := l.Reserve(ctx, "k", 10)
		testutil.RequireNoError(t, err)

		server.Do("CONFIG", "SET", "maxmemory", "1")
		_, _, err = l.Reserve(ctx, "k", 10)
		testutil.RequireErrorIs(t, err, bollard.ErrFull)
		testutil.RequireNoError(t, reservation.Settle(ctx, 25))
		testutil.RequireEqual(t, testutil.Must(l.GetStatus(ctx, "k")).Rules[0].Used, 25)
	}
}
