package robustness

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
	"github.com/bollard-go/bollard/session"
)

// An inputLimit is one of the limits in docs/engines.md. tryCalls makes each call that the limit
// applies to with an input of size n, and returns their errors.
type inputLimit struct {
	name     string
	maximum  int64
	tryCalls func(t *testing.T, s bollard.Store, n int64) []error
}

func generateText(n int64) string { return strings.Repeat("{", int(n)) }

// checkRoundTrip returns err, or an error if actual differs from expected.
func checkRoundTrip(expected, actual string, err error) error {
	if err == nil && actual != expected {
		return fmt.Errorf("read a value of %d bytes that differs from the %d bytes written", len(actual), len(expected))
	}
	return err
}

func tryKey(t *testing.T, f features, key string) []error {
	ctx := t.Context()
	return []error{
		testutil.ErrorOf(f.limiter.Allow(ctx, key)), testutil.ErrorOf(f.limiter.In(key).Allow(ctx, "k")), testutil.ErrorOf(f.locker.TryAcquire(ctx, key)),
		testutil.ErrorOf(f.counter.Add(ctx, key, 1)), testutil.ErrorOf(f.sequence.Next(ctx, key)), f.cache.Set(ctx, key, "v"),
		f.cache.Set(ctx, "k", "v", cache.Tags(key)), testutil.ErrorOf(f.sessions.Create(ctx, key, "v")), testutil.ErrorOf(f.queue.Enqueue(ctx, "v", queue.ID(key))),
	}
}

var inputLimits = []inputLimit{
	{"name", 256, func(t *testing.T, s bollard.Store, n int64) []error {
		name := generateText(n)
		errs := []error{
			testutil.ErrorOf(limiter.New(s, name, allRules...)), testutil.ErrorOf(lock.New(s, name, lock.Options{})), testutil.ErrorOf(counter.New(s, name, counter.Options{})),
			testutil.ErrorOf(counter.NewSequence(s, name)), testutil.ErrorOf(cache.New[string](s, name, cache.Options{})),
			testutil.ErrorOf(session.New[string](s, name, session.Options{})), testutil.ErrorOf(queue.New[string](s, name, queue.Options{})),
		}
		if errors.Join(errs...) != nil {
			return errs
		}
		return tryKey(t, newFeatures(s, name), "k")
	}},
	{"key", 8192, func(t *testing.T, s bollard.Store, n int64) []error {
		return tryKey(t, newFeatures(s, "key"), generateText(n))
	}},
	{"value", 32 << 20, func(t *testing.T, s bollard.Store, n int64) []error {
		f, ctx, v := newFeatures(s, "value"), t.Context(), generateText(n)
		token, sessionErr := f.sessions.Create(ctx, "ann", v)
		errs := []error{sessionErr, f.cache.Set(ctx, "k", v), testutil.ErrorOf(f.queue.Enqueue(ctx, v))}
		if errors.Join(errs...) != nil {
			return errs
		}
		actual, sessionErr := f.sessions.Get(ctx, token)
		entry, _, cacheErr := f.cache.Get(ctx, "k")
		jobs, err := f.queue.Claim(ctx, 1)
		testutil.RequireNoError(t, err)
		return []error{checkRoundTrip(v, actual.Data, sessionErr), checkRoundTrip(v, entry, cacheErr), checkRoundTrip(v, jobs[0].Data, nil)}
	}},
	{"cost", 1e15, func(t *testing.T, s bollard.Store, n int64) (errs []error) {
		for _, rule := range []limiter.Rule{
			limiter.FixedWindow{Limit: n, Window: century}, limiter.IndividualFixedWindow{Limit: n, Window: century},
			limiter.SlidingWindow{Limit: n, Window: century}, limiter.SlidingCounter{Limit: n, Window: century},
			limiter.TokenBucket{Capacity: n, Refill: 1, Per: century},
		} {
			l, err := limiter.New(s, "cost", rule)
			if err == nil {
				remainingCount, allowErr := getRemaining(l.AllowN(t.Context(), "k", n-1))
				err = checkRoundTrip("1", fmt.Sprint(remainingCount), allowErr)
			}
			errs = append(errs, err)
		}
		return errs
	}},
	{"duration", int64(century), func(t *testing.T, s bollard.Store, n int64) []error {
		f, ctx, d := newFeatures(s, "duration"), t.Context(), time.Duration(n)
		return []error{
			f.limiter.Block(ctx, "k", d), testutil.ErrorOf(f.locker.TryAcquire(ctx, "k", lock.TTL(d))), testutil.ErrorOf(f.counter.Add(ctx, "k", 1, counter.TTL(d))),
			f.cache.Set(ctx, "k", "v", cache.TTL(d)), testutil.ErrorOf(f.sessions.Create(ctx, "ann", "v", session.IdleTimeout(d))),
			testutil.ErrorOf(f.queue.Enqueue(ctx, "v", queue.Delay(d))),
		}
	}},
	{"items", 1_000_000, func(t *testing.T, s bollard.Store, n int64) []error {
		f, ctx, keys := newFeatures(s, "items"), t.Context(), slices.Repeat([]string{"k"}, int(n))
		return []error{
			testutil.ErrorOf(testutil.Must(limiter.New(s, "items", allRules[0])).AllowBatch(ctx, keys)), testutil.ErrorOf(f.counter.GetMany(ctx, keys)),
			testutil.ErrorOf(f.cache.GetMany(ctx, keys)), testutil.ErrorOf(f.queue.EnqueueMany(ctx, keys)),
		}
	}},
}

// The store is closed, so ErrInvalid proves that validation precedes any request.
func TestInputLimits_RejectedBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	s := openClient(t, "memory://")
	testutil.RequireNoError(t, s.Close())
	for _, l := range inputLimits {
		for i, err := range l.tryCalls(t, s.Store, l.maximum+1) {
			if !errors.Is(err, bollard.ErrInvalid) {
				t.Errorf("%s, call %d: actual %.200v, expected ErrInvalid", l.name, i, err)
			}
		}
	}
}

func TestInputLimits_MaximumIsAccepted(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	for _, c := range append(openClients(t, server.URL, longTimeoutOption), openClient(t, "memory://")) {
		for _, l := range inputLimits {
			if l.name == "items" && !*isTimed {
				continue // it takes minutes under the race detector
			}
			if err := errors.Join(l.tryCalls(t, c.Store, l.maximum)...); err != nil {
				t.Errorf("%s on %s: %.500v", l.name, c.name, err)
			}
			server.Do("FLUSHDB")
		}
	}
}
