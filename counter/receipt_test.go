package counter_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
)

// lossyStore reports ErrOutcomeUnknown for its first CounterSwap, which runs only if isDelivered.
type lossyStore struct {
	bollard.Store
	isDelivered bool
	lost        *bollard.CounterSwapRequest
}

func (s *lossyStore) CounterSwap(ctx context.Context, r bollard.CounterSwapRequest) (bollard.CounterReply, error) {
	if s.lost != nil {
		return s.Store.CounterSwap(ctx, r)
	}
	if s.lost = &r; s.isDelivered {
		testutil.Must(s.Store.CounterSwap(ctx, r))
	}
	return bollard.CounterReply{}, bollard.ErrOutcomeUnknown
}

func TestGetAndReset_ReturnsLostCountOnce(t *testing.T) {
	for _, isDelivered := range []bool{true, false} {
		for _, delay := range []time.Duration{0, 24 * time.Hour} {
			synctest.Test(t, func(t *testing.T) {
				ctx, inner := t.Context(), memory.New(memory.Options{})
				defer inner.Close()
				s := &lossyStore{Store: inner, isDelivered: isDelivered}
				c := testutil.Must(counter.New(s, "n", counter.Options{}))
				testutil.Must(c.Add(ctx, "k", 7))
				testutil.RequireErrorIs(t, testutil.ErrorOf(c.GetAndReset(ctx, "k")), bollard.ErrOutcomeUnknown)
				inner.SetError(errors.New("down"))
				testutil.RequireErrorIs(t, testutil.ErrorOf(c.GetAndReset(ctx, "k")), bollard.ErrUnavailable)
				time.Sleep(min(delay, 4*time.Minute))
				inner.SetError(nil)
				time.Sleep(delay)

				testutil.Must(c.Add(ctx, "k", 3))
				testutil.RequireEqual(t, testutil.Must(c.GetAndReset(ctx, "k")), 10)
				testutil.Must(c.Add(ctx, "k", 1))
				if delay == 0 {
					testutil.Must(inner.CounterSwap(ctx, *s.lost)) // the request arrives late
				}
				testutil.RequireEqual(t, testutil.Must(c.GetAndReset(ctx, "k")), 1)
			})
		}
	}
}

func TestGetAndReset_SurvivesLostReplyOnFullServer(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"redis", "valkey"} {
		ctx, server := t.Context(), testserver.Start(t, testserver.Any)
		proxy := testserver.StartProxy(t, server.Addr)
		s := testutil.Must(engine.Open(proxy.URL(scheme) + "?timeout=20s"))
		t.Cleanup(func() { _ = s.Close() })
		direct := testutil.Must(counter.New(s, "n", counter.Options{}))
		retrying := testutil.Must(counter.New(testutil.Must(policy.Wrap(s, policy.Config{Retry: &policy.Retry{}})), "n", counter.Options{}))
		testutil.Must(direct.Add(ctx, "a", 7))
		testutil.Must(direct.Add(ctx, "b", 8))
		server.Do("CONFIG", "SET", "maxmemory", "1")

		proxy.DropReplies(1)
		testutil.RequireErrorIs(t, testutil.ErrorOf(direct.GetAndReset(ctx, "a")), bollard.ErrOutcomeUnknown)
		testutil.RequireEqual(t, testutil.Must(direct.GetAndReset(ctx, "a")), 7)
		testutil.RequireEqual(t, testutil.Must(direct.GetAndReset(ctx, "a")), 0)
		proxy.DropReplies(1)
		testutil.RequireEqual(t, testutil.Must(retrying.GetAndReset(ctx, "b")), 8)
		testutil.RequireEqual(t, testutil.Must(retrying.GetAndReset(ctx, "b")), 0)
	}
}
