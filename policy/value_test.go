package policy_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/session"
)

func newValueFeatures(s bollard.Store, c policy.Config) (*cache.Cache[string], *session.Manager[int]) {
	s = testutil.Must(policy.Wrap(s, c))
	return testutil.Must(cache.New[string](s, "c", cache.Options{})), testutil.Must(session.New[int](s, "s", session.Options{}))
}

func loadText(context.Context) (string, error) { return "loaded", nil }

// assertStoreFailures checks that each call reported a failure of the store.
func assertStoreFailures(t testing.TB, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if errors.Is(err, bollard.ErrUnavailable) == errors.Is(err, bollard.ErrOutcomeUnknown) || errors.Is(err, bollard.ErrNotFound) {
			t.Fatalf("call %d: actual error %v, expected a failure of the store", i, err)
		}
	}
}

func TestValues_OnServer(t *testing.T) {
	persistentRetry := policy.Config{Retry: &policy.Retry{MaxAttempts: 1000, MaxDelay: 20 * time.Millisecond}}
	increment := func(n *int) error { *n++; return nil }
	runServerCases(t, map[string]func(*serverFixture){
		"in an outage a cache read is a miss, and the loader answers": func(l *serverFixture) {
			ctx := l.Context()
			l.RefuseConnections()
			for _, f := range []policy.Fallback{policy.FailOpen(), policy.FailTo(newMemory(l.T))} {
				c, _ := newValueFeatures(l.store, policy.Config{Fallback: f})
				testutil.RequireEqual(l, testutil.Must(c.GetOrLoad(ctx, "k", loadText)), "loaded")
				_, found, err := c.Get(ctx, "k")
				testutil.RequireNoError(l, err)
				testutil.RequireEqual(l, found, false)
				testutil.RequireEqual(l, len(testutil.Must(c.GetMany(ctx, []string{"k", "l"}))), 0)
				assertStoreFailures(l, c.Set(ctx, "k", "v"), c.Delete(ctx, "k"), c.Invalidate(ctx, "t"), testutil.ErrorOf(c.DeleteMatching(ctx, "*")))
			}
			c, _ := newValueFeatures(l.store, policy.Config{Fallback: policy.FailClosed()})
			assertStoreFailures(l, testutil.ErrorOf(c.GetOrLoad(ctx, "k", loadText)), testutil.ErrorOf(c.GetMany(ctx, []string{"k"})))
		},
		"no fallback answers for a session": func(l *serverFixture) {
			ctx := l.Context()
			_, m := newValueFeatures(l.store, policy.Config{})
			token := testutil.Must(m.Create(ctx, "ann", 0))
			id := testutil.Must(m.Get(ctx, token)).ID
			l.RefuseConnections()
			for _, f := range []policy.Fallback{policy.FailOpen(), policy.FailClosed(), policy.FailTo(newMemory(l.T))} {
				_, m = newValueFeatures(l.store, policy.Config{Fallback: f})
				assertStoreFailures(l, testutil.ErrorOf(m.Create(ctx, "ann", 0)), testutil.ErrorOf(m.Get(ctx, token)), testutil.ErrorOf(m.Get(ctx, "brought")),
					m.Update(ctx, token, increment), testutil.ErrorOf(m.Rotate(ctx, token)), testutil.ErrorOf(m.List(ctx, "ann")),
					m.Delete(ctx, token), m.Revoke(ctx, "ann", id), m.RevokeAll(ctx, "ann"))
			}
		},
		"a lost reply never applies an update twice, and a read is retried": func(l *serverFixture) {
			ctx := l.Context()
			_, m := newValueFeatures(l.store, persistentRetry)
			token := testutil.Must(m.Create(ctx, "ann", 0))
			testutil.RequireNoError(l, m.Update(ctx, token, increment))
			testutil.RequireErrorIs(l, m.Update(ctx, token, func(n *int) error { l.DropReplies(1); return increment(n) }), bollard.ErrOutcomeUnknown)
			l.DropReplies(1)
			testutil.RequireEqual(l, testutil.Must(m.Get(ctx, token)).Data, 2)
		},
		"a Set whose reply is lost is not retried, so it undoes no Delete": func(l *serverFixture) {
			ctx := l.Context()
			direct, _ := newValueFeatures(connect(l.T, l.server.URL("redis")+"?timeout=20s"), policy.Config{})
			testutil.RequireNoError(l, direct.Set(ctx, "k", "old"))
			c, _ := newValueFeatures(putFailureHook{l.store, func() { testutil.RequireErrorIs(l, direct.Delete(ctx, "k"), nil) }}, persistentRetry)
			l.DropReplies(1)
			testutil.RequireErrorIs(l, c.Set(ctx, "k", "new"), bollard.ErrOutcomeUnknown)
			testutil.RequireEqual(l, len(l.server.ListKeys()), 0)
		},
		"a rotation whose reply is lost still gives its token": func(l *serverFixture) {
			ctx := l.Context()
			_, m := newValueFeatures(l.store, persistentRetry)
			token := testutil.Must(m.Create(ctx, "ann", 7))
			_, m = newValueFeatures(beforePutHook{l.store, func() { l.DropReplies(1) }}, persistentRetry)
			testutil.RequireEqual(l, testutil.Must(m.Get(ctx, testutil.Must(m.Rotate(ctx, token)))).Data, 7)
			testutil.RequireErrorIs(l, m.Touch(ctx, token), bollard.ErrNotFound)
		},
	})
}

// putFailureHook runs a callback between a failed write and any retry of it.
type putFailureHook struct {
	bollard.Store
	act func()
}

func (s putFailureHook) ValuePut(ctx context.Context, r bollard.ValuePutRequest) (bool, error) {
	stored, err := s.Store.ValuePut(ctx, r)
	if err != nil {
		s.act()
	}
	return stored, err
}

type beforePutHook putFailureHook

func (s beforePutHook) ValuePut(ctx context.Context, r bollard.ValuePutRequest) (bool, error) {
	s.act()
	return s.Store.ValuePut(ctx, r)
}

func TestFallback_SharesOnlyLoadsStartedAfterTheCaller(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, loads := newMemory(t), 0
		s.SetError(errors.New("down"))
		c, _ := newValueFeatures(s, policy.Config{Fallback: policy.FailOpen()})
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() {
				actual := testutil.Must(c.GetOrLoad(t.Context(), "k", func(context.Context) (string, error) {
					loads++
					time.Sleep(time.Second)
					return strconv.Itoa(loads), nil
				}))
				testutil.RequireEqual(t, actual, strconv.Itoa(min(i+1, 2)))
			})
			synctest.Wait()
		}
		wg.Wait()
		testutil.RequireEqual(t, loads, 2)
	})
}
