package policy_test

import (
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
)

func (l *serverFixture) newCounters(c policy.Config) (*counter.Counter, *counter.Sequence) {
	s := testutil.Must(policy.Wrap(l.store, c))
	return testutil.Must(counter.New(s, l.Name(), counter.Options{})), testutil.Must(counter.NewSequence(s, l.Name()))
}

func TestCounter_OnServer(t *testing.T) {
	runServerCases(t, map[string]func(*serverFixture){
		"a lost reply never adds twice, and idempotent calls are retried": func(l *serverFixture) {
			c, s := l.newCounters(policy.Config{Retry: &policy.Retry{MaxAttempts: 1000, MaxDelay: 20 * time.Millisecond}})
			ctx := l.Context()
			l.DropReplies(1)
			_, err := c.Add(ctx, "k", 5)
			testutil.RequireErrorIs(l, err, bollard.ErrOutcomeUnknown)
			l.DropReplies(1)
			testutil.RequireEqual(l, testutil.Must(c.Get(ctx, "k")), 5)
			l.DropReplies(1)
			testutil.RequireEqual(l, testutil.Must(c.GetMany(ctx, []string{"other", "k"}))[1], 5)
			l.DropReplies(1)
			testutil.RequireEqual(l, testutil.Must(c.GetAndReset(ctx, "k")), 5)

			l.DropReplies(1)
			testutil.RequireEqual(l, testutil.Must(s.AdvanceTo(ctx, "k", 10)), 10)
			l.DropReplies(1)
			_, err = s.Next(ctx, "k")
			testutil.RequireErrorIs(l, err, bollard.ErrOutcomeUnknown)
			testutil.RequireEqual(l, testutil.Must(s.Current(ctx, "k")), 11)
		},
		"no fallback invents a value": func(l *serverFixture) {
			l.RefuseConnections()
			for _, f := range []policy.Fallback{policy.FailOpen(), policy.FailClosed(), policy.FailTo(newMemory(l.T))} {
				c, s := l.newCounters(policy.Config{Fallback: f})
				_, err := c.Get(l.Context(), "k")
				testutil.RequireErrorIs(l, err, bollard.ErrUnavailable)
				_, err = c.GetMany(l.Context(), []string{"k"})
				testutil.RequireErrorIs(l, err, bollard.ErrUnavailable)
				_, addErr := c.Add(l.Context(), "k", 1)
				_, nextErr := s.Next(l.Context(), "k")
				testutil.RequireEqual(l, addErr != nil && nextErr != nil, true)
			}
		},
	})
}
