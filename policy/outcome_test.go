package policy_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/policy"
)

func TestObserver_ClassifiesLeaseAndValueOutcomes(t *testing.T) {
	t.Parallel()
	var recorder []string
	ctx, s := t.Context(), testutil.Must(policy.Wrap(newMemory(t), policy.Config{Observer: policy.Observer{
		Done: func(_ context.Context, e policy.Event) { recorder = append(recorder, e.Name+" "+e.Outcome.String()) },
	}}))
	locker := testutil.Must(lock.New(s, "n", lock.Options{TTL: time.Hour}))
	k := testutil.Must(locker.TryAcquire(ctx, "k"))
	twin := testutil.Must(locker.Resume(ctx, "k", k.Token()))
	_, err := locker.TryAcquire(ctx, "k")
	testutil.RequireErrorIs(t, err, lock.ErrLocked)
	testutil.RequireNoError(t, k.Extend(ctx, time.Hour))
	testutil.RequireNoError(t, k.Release(ctx))
	testutil.RequireErrorIs(t, twin.Extend(ctx, time.Hour), lock.ErrNotHeld)
	testutil.RequireErrorIs(t, twin.Release(ctx), lock.ErrNotHeld)
	for version := range uint64(2) {
		key := bollard.Key{Kind: bollard.KindCache, Name: "n", ID: "k"}
		testutil.Must(s.ValuePut(ctx, bollard.ValuePutRequest{Key: key, Version: version + 1, Conditional: true}))
	}
	testutil.RequireEqual(t, strings.Join(recorder, ", "), "LeaseAcquire ok, LeaseGet ok, LeaseAcquire denied, LeaseExtend ok, LeaseRelease ok, "+
		"LeaseExtend miss, LeaseRelease miss, ValuePut ok, ValuePut conflict")
}
