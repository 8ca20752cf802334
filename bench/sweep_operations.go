package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/limiter/httplimit"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/session"
)

// An operation is one public call, or a short sequence of calls that restores the initial state.
type operation struct {
	name string
	// callCount is the number of calls, or batch items, in one invocation of run.
	callCount int
	traits    traits
	// run receives the index of a key. It is nil if the operation does not apply to the setting.
	run func(i int)
}

type traits uint8

const (
	noTraits       traits = 0
	carriesPayload traits = 1 // only these operations are timed with large values
	administrative traits = 2 // not on a request path, so timed with one caller and not ranked
)

// Each of operationListers prepares one feature's state, and returns the operations that the sweep
// times.
var operationListers = []func(*sweepFixture) []operation{
	listLimiterOperations, listLockOperations, listCounterOperations, listCacheOperations, listSessionOperations, listSCSOperations,
	listQueueOperations, listWorkerOperations, listOrderedQueueOperations, listDashboardOperations, listCommandOperations,
}

func (f *sweepFixture) requireValue(actual []byte, err error) {
	if err != nil || len(actual) != len(f.value) {
		log.Panicf("actual value has %d bytes, expected %d; error: %v", len(actual), len(f.value), err)
	}
}

// listBareOperations returns a SET on a default client, and a SET on AutoPipeline.
func listBareOperations(f *sweepFixture) []operation {
	if f.deployment == nil {
		return make([]operation, 2)
	}
	set := func(c goredis.UniversalClient) operation {
		return operation{"SET", 1, carriesPayload, func(i int) { panicOnError(c.Set(f.ctx, f.keys[i], f.value, 0).Err()) }}
	}
	return []operation{set(f.deployment.newClient()), set(testutil.Must(f.deployment.newClient().AutoPipeline()))}
}

func listLimiterOperations(f *sweepFixture) []operation {
	slidingWindow, slidingCounter := limiter.SlidingWindow{Limit: unreachableLimit, Window: time.Hour}, limiter.SlidingCounter{Limit: unreachableLimit, Window: time.Hour}
	newAllowOperation := func(name string, rules ...limiter.Rule) operation {
		lim := testutil.Must(limiter.New(f.store, name, rules...))
		return operation{"limiter.Allow, " + name, 1, noTraits, func(i int) { requireAllowed(lim.Allow(f.ctx, f.keys[i])) }}
	}
	lim, tenants := testutil.Must(limiter.New(f.store, "fixed window", fixedWindow)), testutil.Must(limiter.New(f.store, "tenants", fixedWindow))
	prefetched := testutil.Must(limiter.New(testutil.Must(policy.WithPrefetch(f.store, policy.Prefetch{})), "prefetched", fixedWindow))
	f.forEachKey(func(i int) { testutil.Must(lim.Allow(f.ctx, f.keys[i])) })
	handler := testutil.Must(httplimit.Middleware(lim, httplimit.Options{Key: func(r *http.Request) string { return r.Host }}))(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }))
	request := httptest.NewRequestWithContext(f.ctx, http.MethodGet, "/", nil)
	return []operation{
		newAllowOperation("fixed window", fixedWindow), newAllowOperation("token bucket", tokenBucket), newAllowOperation("sliding counter", slidingCounter),
		newAllowOperation("sliding window", slidingWindow), newAllowOperation("three rules", fixedWindow, tokenBucket, slidingCounter),
		newAllowOperation("calendar month", limiter.CalendarWindow{Limit: unreachableLimit, Unit: limiter.Month}),
		{"limiter.Allow with Prefetch", 1, noTraits, func(i int) { requireAllowed(prefetched.Allow(f.ctx, f.keys[i])) }},
		{"limiter.Reserve, Settle", 2, noTraits, func(i int) {
			reservation, result, err := lim.Reserve(f.ctx, f.keys[i], 5)
			requireAllowed(result, err)
			panicOnError(reservation.Settle(f.ctx, 3))
		}},
		{"limiter.ReserveAll of two, Settle", 2, noTraits, func(i int) {
			reservation, result, err := limiter.ReserveAll(f.ctx, limiter.Check{Limiter: tenants, Key: f.keys[i]}, limiter.Check{Limiter: lim, Key: f.keys[i], Cost: 5})
			requireAllowed(result, err)
			panicOnError(reservation.Settle(f.ctx, 1, 7))
		}},
		{"limiter.GetStatus", 1, noTraits, func(i int) { requireTrue(len(testutil.Must(lim.GetStatus(f.ctx, f.keys[i])).Rules) == 1, nil) }},
		{"limiter.AllowAll, two limiters", 1, noTraits, func(i int) {
			requireAllowed(limiter.AllowAll(f.ctx, limiter.Check{Limiter: tenants, Key: f.keys[i]}, limiter.Check{Limiter: lim.In(f.keys[i]), Key: "ann"}))
		}},
		{"limiter.AllowBatch", batchSize, noTraits, func(i int) { requireAllowed(testutil.Must(lim.AllowBatch(f.ctx, f.getKeyBatch(i)))[0], nil) }},
		{"limiter.Peek", 1, noTraits, func(i int) { requireAllowed(lim.Peek(f.ctx, f.keys[i])) }},
		{"limiter.Wait, Refund", 2, noTraits, func(i int) { panicOnError(errors.Join(lim.Wait(f.ctx, f.keys[i]), lim.Refund(f.ctx, f.keys[i], 1))) }},
		{"httplimit", 1, noTraits, func(i int) {
			w, r := &responseRecorder{header: http.Header{}}, *request
			r.Host = f.keys[i]
			handler.ServeHTTP(w, &r)
			requireTrue(w.status == http.StatusOK && len(w.header) == 3, nil)
		}},
		{"limiter.Block, Unblock, Reset", 3, noTraits, func(i int) {
			panicOnError(errors.Join(lim.Block(f.ctx, f.keys[i], time.Hour), lim.Unblock(f.ctx, f.keys[i]), lim.Reset(f.ctx, f.keys[i])))
		}},
	}
}

func listLockOperations(f *sweepFixture) []operation {
	locks, permits := testutil.Must(lock.New(f.store, "locks", lock.Options{})), testutil.Must(lock.New(f.store, "permits", lock.Options{Permits: 256}))
	return []operation{
		{"lock.Acquire, Release", 2, noTraits, func(i int) { panicOnError(testutil.Must(locks.Acquire(f.ctx, f.keys[i])).Release(f.ctx)) }},
		{"lock.Do", 1, noTraits, func(i int) {
			panicOnError(locks.Do(f.ctx, f.keys[i], func(context.Context, *lock.Lock) error { return nil }))
		}},
		{"lock.TryDo of a permit", 1, noTraits, func(i int) {
			panicOnError(permits.TryDo(f.ctx, f.keys[i], func(context.Context, *lock.Lock) error { return nil }))
		}},
		{"lock.TryAcquire of a permit, Resume, Extend, Release", 4, noTraits, func(i int) {
			held := testutil.Must(permits.Resume(f.ctx, f.keys[i], testutil.Must(permits.TryAcquire(f.ctx, f.keys[i])).Token()))
			panicOnError(errors.Join(held.Extend(f.ctx, time.Minute), held.Release(f.ctx)))
		}},
		{"lock.Do, shared", 1, noTraits, func(i int) {
			panicOnError(locks.Do(f.ctx, f.keys[i], func(context.Context, *lock.Lock) error { return nil }, lock.Shared()))
		}},
		{"lock.DoAll of two keys", 1, noTraits, func(i int) {
			panicOnError(locks.DoAll(f.ctx, f.getKeyBatch(i)[:2], func(context.Context, []*lock.Lock) error { return nil }))
		}},
		{"lock.ListHolders, ForceRelease", 2, noTraits, func(i int) {
			requireTrue(len(testutil.Must(locks.ListHolders(f.ctx, f.keys[i]))) == testutil.Must(locks.ForceRelease(f.ctx, f.keys[i])), nil)
		}},
		{"lock.IsLocked", 1, noTraits, func(i int) { testutil.Must(locks.IsLocked(f.ctx, f.keys[i])) }},
	}
}

func listCounterOperations(f *sweepFixture) []operation {
	c, s := testutil.Must(counter.New(f.store, "hits", counter.Options{TTL: time.Hour})), testutil.Must(counter.NewSequence(f.store, "orders"))
	add := func(i int) { testutil.Must(c.Add(f.ctx, f.keys[i], 3)) }
	f.forEachKey(add)
	return []operation{
		{"counter.Add with a TTL", 1, noTraits, add},
		{"counter.Get", 1, noTraits, func(i int) { testutil.Must(c.Get(f.ctx, f.keys[i])) }},
		{"counter.GetMany", batchSize, noTraits, func(i int) { testutil.Must(c.GetMany(f.ctx, f.getKeyBatch(i))) }},
		{"counter.Set, GetAndReset, Reset", 3, noTraits, func(i int) {
			panicOnError(c.Set(f.ctx, f.keys[i], 7))
			testutil.Must(c.GetAndReset(f.ctx, f.keys[i]))
			testutil.Must(c.Reset(f.ctx, f.keys[i]))
		}},
		{"Sequence.Next, Current, AdvanceTo", 3, noTraits, func(i int) {
			testutil.Must(s.AdvanceTo(f.ctx, f.keys[i], testutil.Must(s.Next(f.ctx, f.keys[i]))+testutil.Must(s.Current(f.ctx, f.keys[i]))%2))
		}},
		{"Sequence.NextN", 1, noTraits, func(i int) { testutil.Must(s.NextN(f.ctx, f.keys[i], 100)) }},
	}
}

func listCacheOperations(f *sweepFixture) []operation {
	c, tagged := testutil.Must(cache.New[[]byte](f.store, "plain", cache.Options{})), testutil.Must(cache.New[[]byte](f.store, "tagged", cache.Options{}))
	set, load := func(i int) { panicOnError(c.Set(f.ctx, f.keys[i], f.value)) }, func(context.Context) ([]byte, error) { return f.value, nil }
	f.forEachKey(set)
	refreshed := testutil.Must(cache.New[[]byte](f.store, "plain", cache.Options{RefreshAfter: 4 * time.Minute}))
	local := testutil.Must(cache.New[[]byte](f.store, "plain", cache.Options{Local: &cache.Local{}}))
	loadMany := func(_ context.Context, missing []string) (map[string][]byte, error) {
		values := map[string][]byte{}
		for _, key := range missing {
			values[key] = f.value
		}
		return values, nil
	}
	formatTag := func(i int) string { return "tenant" + strconv.Itoa(i%50) }
	return []operation{
		{"cache.Get", 1, carriesPayload, func(i int) {
			actual, _, err := c.Get(f.ctx, f.keys[i])
			f.requireValue(actual, err)
		}},
		{"cache.GetMany", batchSize, carriesPayload, func(i int) { f.requireValue(testutil.Must(c.GetMany(f.ctx, f.getKeyBatch(i)))[f.keys[i]], nil) }},
		{"cache.GetOrLoad, a hit", 1, carriesPayload, func(i int) { f.requireValue(c.GetOrLoad(f.ctx, f.keys[i], load)) }},
		{"cache.Get with Local", 1, carriesPayload, func(i int) {
			actual, _, err := local.Get(f.ctx, f.keys[i])
			f.requireValue(actual, err)
		}},
		{"cache.GetOrLoad with RefreshAfter, a hit", 1, carriesPayload, func(i int) { f.requireValue(refreshed.GetOrLoad(f.ctx, f.keys[i], load)) }},
		{"cache.GetOrLoadMany, hits", batchSize, carriesPayload, func(i int) {
			f.requireValue(testutil.Must(c.GetOrLoadMany(f.ctx, f.getKeyBatch(i), loadMany))[f.keys[i]], nil)
		}},
		{"cache.Set", 1, carriesPayload, set},
		{"cache.Delete, GetOrLoad", 2, carriesPayload, func(i int) {
			panicOnError(c.Delete(f.ctx, f.keys[i]))
			f.requireValue(c.GetOrLoad(f.ctx, f.keys[i], load))
		}},
		{"cache.Set with a tag, Get", 2, carriesPayload, func(i int) {
			panicOnError(tagged.Set(f.ctx, f.keys[i], f.value, cache.Tags(formatTag(i))))
			actual, _, err := tagged.Get(f.ctx, f.keys[i])
			f.requireValue(actual, err)
		}},
		{"cache.Invalidate", 1, noTraits, func(i int) { panicOnError(tagged.Invalidate(f.ctx, formatTag(i))) }},
		{"cache.Set, DeleteMatching of that key", 2, administrative, func(i int) {
			set(i)
			requireTrue(testutil.Must(c.DeleteMatching(f.ctx, f.keys[i])) == 1, nil)
		}},
	}
}

func listSessionOperations(f *sweepFixture) []operation {
	m, tokens := testutil.Must(session.New[[]byte](f.store, "web", session.Options{})), make([]string, len(f.keys))
	f.forEachKey(func(i int) { tokens[i] = testutil.Must(m.Create(f.ctx, f.keys[i], f.value)) })
	var visitorCount atomic.Int64
	createSession := func() (user, token string) {
		user = "visitor" + strconv.FormatInt(visitorCount.Add(1), 10)
		return user, testutil.Must(m.Create(f.ctx, user, f.value))
	}
	return []operation{
		{"session.Get", 1, carriesPayload, func(i int) { f.requireValue(testutil.Must(m.Get(f.ctx, tokens[i])).Data, nil) }},
		{"session.Touch", 1, noTraits, func(i int) { panicOnError(m.Touch(f.ctx, tokens[i])) }},
		{"session.Update", 1, carriesPayload, func(i int) {
			panicOnError(m.Update(f.ctx, tokens[i], func(data *[]byte) error { (*data)[0]++; return nil }))
		}},
		{"session.Set", 1, carriesPayload, func(i int) { panicOnError(m.Set(f.ctx, "token of "+f.keys[i%10_000], "", f.value)) }},
		{"session.List", 1, carriesPayload, func(i int) { f.requireValue(testutil.Must(m.List(f.ctx, f.keys[i]))[0].Data, nil) }},
		{"session.Create, Rotate, Delete", 3, carriesPayload, func(int) {
			_, token := createSession()
			panicOnError(m.Delete(f.ctx, testutil.Must(m.Rotate(f.ctx, token))))
		}},
		{"session.Create, RevokeAll", 2, carriesPayload, func(int) {
			user, _ := createSession()
			panicOnError(m.RevokeAll(f.ctx, user))
		}},
		{"session.Create, Get, Revoke", 3, carriesPayload, func(int) {
			user, token := createSession()
			panicOnError(m.Revoke(f.ctx, user, testutil.Must(m.Get(f.ctx, token)).ID))
		}},
	}
}

// listSCSOperations uses at most 10,000 sessions, since creating each takes three calls.
func listSCSOperations(f *sweepFixture) []operation {
	smallFixture := *f
	smallFixture.keys = f.keys[:min(len(f.keys), 10_000)]
	s := testutil.Must(session.NewSCSStore(f.store, "scs", session.SCSOptions{}))
	commit := func(token string) { panicOnError(s.CommitCtx(f.ctx, token, f.value, time.Now().Add(time.Hour))) }
	smallFixture.forEachKey(func(i int) { commit(smallFixture.keys[i]) })
	var visitorCount atomic.Int64
	return []operation{
		{"SCSStore.Find", 1, carriesPayload, func(i int) {
			actual, _, err := s.FindCtx(f.ctx, smallFixture.keys[i%len(smallFixture.keys)])
			f.requireValue(actual, err)
		}},
		{"SCSStore.Commit", 1, carriesPayload, func(i int) { commit(smallFixture.keys[i%len(smallFixture.keys)]) }},
		{"SCSStore.Commit of a new session, Delete", 2, carriesPayload, func(int) {
			token := "visitor" + strconv.FormatInt(visitorCount.Add(1), 10)
			commit(token)
			panicOnError(s.DeleteCtx(f.ctx, token))
		}},
	}
}
