package robustness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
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

const (
	fixtureFile   = "testdata/format1.txt"
	fixtureName   = "old:{name}"
	suppliedToken = "a token that the caller chose, long ago"
)

var fixtureQueue = bollard.Key{Kind: bollard.KindQueue, Name: fixtureName}

// A fixture holds the keys that format 1 wrote, and the tokens that their clients held. Nothing
// that the tests rely on expires before 2070.
type fixture struct {
	keys                    snapshot
	lockToken, sessionToken string
	fence, lastRunAt        int64
}

func readFixture() (f fixture) {
	lines := parseSnapshot(string(testutil.Must(os.ReadFile(fixtureFile))))
	header := lines[0]
	return fixture{lines[1:], header[1], header[2], testutil.Must(strconv.ParseInt(header[3], 10, 64)), testutil.Must(strconv.ParseInt(header[4], 10, 64))}
}

func getLastRunAt(ctx context.Context, s bollard.Store) (int64, error) {
	offset, err := s.QueueSchedule(ctx, bollard.QueueScheduleRequest{Queue: fixtureQueue, Schedule: "yearly"})
	return offset.LastRunAt.UnixMicro(), err
}

// This test documents how the fixture was made. It is not parallel, so it precedes the readers.
func TestFormat1_WriteFixture(t *testing.T) {
	if !*update {
		t.Skip("it needs -update")
	}
	if _, err := os.Stat(fixtureFile); err == nil {
		t.Fatalf("%s records what format 1 stored, and must not be regenerated", fixtureFile)
	}
	server, ctx := testserver.Start(t, testserver.Any), t.Context()
	s := openClient(t, server.URL("redis"), longTimeoutOption).Store
	f := newFeatures(s, fixtureName)
	held, token := testutil.Must(f.locker.TryAcquire(ctx, "held")), testutil.Must(f.sessions.Create(ctx, "ann", "cart"))
	semaphore := testutil.Must(lock.New(s, fixtureName, lock.Options{TTL: century, Permits: 2}))
	scs := testutil.Must(session.NewSCSStore(s, "scs", session.SCSOptions{}))
	testutil.RequireNoError(t, errors.Join(
		testutil.ErrorOf(f.limiter.AllowN(ctx, "used", 2)), testutil.ErrorOf(f.limiter.Allow(ctx, "used")), f.limiter.Block(ctx, "blocked", century),
		testutil.ErrorOf(f.limiter.In("tenant").AllowN(ctx, "used", 5)),
		testutil.ErrorOf(semaphore.TryAcquire(ctx, "shared")), testutil.ErrorOf(semaphore.TryAcquire(ctx, "shared")),
		testutil.ErrorOf(f.counter.Add(ctx, "plain", -1<<60)), testutil.ErrorOf(f.counter.Add(ctx, "timed", 7, counter.TTL(century))),
		testutil.ErrorOf(f.sequence.NextN(ctx, "ids", 41)),
		f.cache.Set(ctx, "plain", "value"), f.cache.Set(ctx, "large", largeValue),
		f.cache.Set(ctx, "tagged", "value", cache.Tags("a", "b"), cache.TTL(cache.NoExpiry)),
		f.cache.Set(ctx, "invalidated", "value", cache.Tags("gone")), f.cache.Invalidate(ctx, "gone"),
		testutil.ErrorOf(f.sessions.Create(ctx, "ann", "brought", session.Token(suppliedToken))),
		scs.CommitCtx(ctx, suppliedToken, []byte("scs"), time.Now().Add(century/2)),
	))

	testutil.RequireNoError(t, testutil.ErrorOf(f.queue.EnqueueMany(ctx, []string{"done", "also done", "held", "also held"})))
	done := bollard.JobSettleRequest{Queue: fixtureQueue, Keep: bollard.JobRetention{Completed: -1}}
	claim := bollard.JobClaimRequest{Queue: fixtureQueue, Token: bollard.Nonce{Source: 1, Serial: 1}, MaxJobs: 2, Lease: century, MaxAttempts: 1}
	for _, job := range testutil.Must(s.JobClaim(ctx, claim)).Jobs {
		done.Results = append(done.Results, bollard.JobResult{ID: job.ID, Token: claim.Token, Outcome: bollard.JobSucceeded})
	}
	testutil.RequireNoError(t, errors.Join(testutil.ErrorOf(s.JobSettle(ctx, done)), testutil.ErrorOf(f.queue.Claim(ctx, 2))))
	for _, id := range []string{"completed", "dead", "running", "snoozed"} {
		testutil.RequireNoError(t, testutil.ErrorOf(f.queue.Enqueue(ctx, id, queue.ID(id), queue.UniqueFor(century))))
	}
	jobs := testutil.Must(f.queue.Claim(ctx, 4))
	testutil.RequireNoError(t, errors.Join(
		jobs[0].Complete(ctx), jobs[1].Fail(ctx, queue.Permanent(errors.New("broken"))), jobs[3].Fail(ctx, queue.Snooze(century)),
		testutil.ErrorOf(f.queue.Enqueue(ctx, "low", queue.Low)), testutil.ErrorOf(f.queue.Enqueue(ctx, "cancelled", queue.ID("cancelled"))),
		testutil.ErrorOf(f.queue.EnqueueMany(ctx, []string{"one", "two"})), f.queue.Cancel(ctx, "cancelled"),
		testutil.ErrorOf(f.queue.Enqueue(ctx, "critical", queue.Critical, queue.MaxAttempts(3), queue.Timeout(time.Minute), queue.Metadata(map[string]string{"k": "v"}))),
		testutil.ErrorOf(f.queue.Enqueue(ctx, "delayed", queue.Delay(century))), f.queue.Pause(ctx),
	))
	header := []string{"tokens, fence and schedule", held.Token(), token, fmt.Sprint(held.Fence()), fmt.Sprint(testutil.Must(getLastRunAt(ctx, s)))}
	testutil.RequireNoError(t, os.WriteFile(fixtureFile, []byte(append(snapshot{header}, dumpKeys(t, server)...).String()), 0o644))
}

// A resultChecker receives the expected and the actual result of each call on a fixture, as text.
type resultChecker func(name, expected, actual string, err error)

// expectResult returns a function that passes the results of a call to check.
func (check resultChecker) expectResult(name, expected string) func(actual any, err error) {
	return func(actual any, err error) { check(name, expected, fmt.Sprint(actual), err) }
}

// A fixtureRunner reads or modifies every record of a fixture.
type fixtureRunner func(context.Context, bollard.Store, resultChecker)

func (old fixture) runCalls(ctx context.Context, s bollard.Store, check resultChecker) {
	f, call := newFeatures(s, fixtureName), check.expectResult
	for _, rule := range allRules {
		call(fmt.Sprintf("%T", rule), "6")(getRemaining(testutil.Must(limiter.New(s, fixtureName, rule)).Allow(ctx, "used")))
	}
	call("a scope", "4")(getRemaining(f.limiter.In("tenant").Allow(ctx, "used")))
	r, err := f.limiter.Allow(ctx, "blocked")
	call("a block", "false")(r.Allowed, err)

	call("TryAcquire", "true")(matchError(testutil.ErrorOf(f.locker.TryAcquire(ctx, "held")), lock.ErrLocked))
	call("a semaphore", "true")(testutil.Must(lock.New(s, fixtureName, lock.Options{Permits: 2})).IsLocked(ctx, "shared"))
	held, err := f.locker.Resume(ctx, "held", old.lockToken)
	if call("Resume", "true")(err == nil && held.Fence() == old.fence, err); err == nil {
		call("Release", "true")(true, held.Release(ctx))
		held, err = f.locker.TryAcquire(ctx, "held")
		call("the next fence", "true")(err == nil && held.Fence() > old.fence, err)
	}

	call("counter", "-1152921504606846975")(f.counter.Add(ctx, "plain", 1))
	call("counter with a TTL", "7")(f.counter.GetAndReset(ctx, "timed"))
	call("counter as a sequence", "42")(f.sequence.Next(ctx, "ids"))

	for key, expected := range map[string]string{"plain": "value", "large": largeValue, "tagged": "value", "invalidated": ""} {
		actual, _, err := f.cache.Get(ctx, key)
		call("the entry "+key, expected)(actual, err)
	}
	call("Set", "true")(true, errors.Join(f.cache.Set(ctx, "plain", "new"), f.cache.Set(ctx, "large", "new")))

	actual, err := f.sessions.Get(ctx, old.sessionToken)
	call("a session", "ann cart")(actual.User+" "+actual.Data, err)
	actual, err = f.sessions.Get(ctx, suppliedToken)
	call("a caller-supplied token", "brought")(actual.Data, err)
	call("List", "2")(getLength(f.sessions.List(ctx, "ann")))
	call("Update", "true")(true, f.sessions.Update(ctx, old.sessionToken, func(data *string) error { *data += "s"; return nil }))
	call("Rotate", "true")(true, testutil.ErrorOf(f.sessions.Rotate(ctx, old.sessionToken)))
	data, _, err := testutil.Must(session.NewSCSStore(s, "scs", session.SCSOptions{})).FindCtx(ctx, suppliedToken)
	call("scs", "scs")(string(data), err)

	call("Stats", fmt.Sprint(queue.Stats{Ready: 4, Delayed: 2, Running: 3, Completed: 3, Dead: 1, Paused: true}))(f.queue.Stats(ctx))
	for state, expected := range map[queue.State]string{queue.Running: "[held also held running]", queue.Completed: "[done also done completed]"} {
		page, err := f.queue.List(ctx, state, queue.ListOptions{})
		var listed []string
		for _, job := range page.Jobs {
			listed = append(listed, job.Data)
		}
		call(fmt.Sprint("the jobs that are ", state), expected)(listed, err)
	}
	call("a schedule", fmt.Sprint(old.lastRunAt))(getLastRunAt(ctx, s))
	call("a duplicate ID", "true")(matchError(testutil.ErrorOf(f.queue.Enqueue(ctx, "", queue.ID("completed"))), bollard.ErrConflict))
	dead, err := f.queue.Get(ctx, "dead")
	call("a dead job", "true")(err == nil && dead.Data == "dead" && dead.LastError == "broken" && dead.Attempt == 1, err)
	call("Retry", "true")(true, errors.Join(f.queue.Retry(ctx, "dead"), f.queue.Cancel(ctx, "running"), f.queue.Resume(ctx)))
	jobs, err := f.queue.Claim(ctx, 10)
	var claimed []string
	for _, job := range jobs {
		claimed, err = append(claimed, fmt.Sprint(job.Data, job.Metadata, job.Timeout, job.MaxAttempts)), errors.Join(err, job.Complete(ctx))
	}
	call("Claim", "[criticalmap[k:v] 1m0s 3 onemap[] 0s 25 twomap[] 0s 25 deadmap[] 0s 25 lowmap[] 0s 25]")(claimed, err)
}

func TestFormat1_RemainsUsable(t *testing.T) {
	t.Parallel()
	old := readFixture()
	assertFixtureIsUsable(t, old.keys, old.runCalls)
}

func assertFixtureIsUsable(t *testing.T, keys snapshot, runCalls fixtureRunner) {
	for _, flavor := range testserver.Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, flavor)
			for _, c := range openClients(t, server.URL, longTimeoutOption) {
				keys.load(t, server.Client)
				runCalls(t.Context(), c.Store, func(name, expected, actual string, err error) {
					if err != nil || actual != expected {
						t.Errorf("%s: %s: actual %.200s, %v; expected %.200s", c.name, name, actual, err, expected)
					}
				})
				testutil.RequireNoError(t, testserver.CheckQueue(t.Context(), server.Client, fixtureName))
			}
		})
	}
}

// withUnknownVersion returns a copy of s in which every version byte is 2.
func withUnknownVersion(s snapshot) snapshot {
	s = s.clone()
	for _, c := range s {
		kind, value, offset := strings.Split(c[1], ":")[1], &c[len(c)-1], -1
		switch {
		case c[0] == "SET" && kind == "limit":
			offset = 1
		case c[0] == "HSET" && kind == "lock", c[0] == "HSET" && strings.HasSuffix(c[1], ":records") && c[2] == "":
			offset = 0
		case (kind == "cache" || kind == "session") && (c[0] == "SET" || c[0] == "RPUSH"):
			value, offset = &c[2], 2
		}
		if offset >= 0 {
			*value = (*value)[:offset] + "\x02" + (*value)[offset+1:]
		}
	}
	return s
}

func TestFormat_NewerVersionIsRejectedAndUnchanged(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server, old := testserver.Start(t, testserver.Any), readFixture()
		withUnknownVersion(old.keys).load(t, server.Client)
		// Counters are plain integers without a version byte.
		dumpVersionedKeys := func() snapshot {
			return slices.DeleteFunc(dumpKeys(t, server), func(c []string) bool {
				return strings.HasPrefix(c[1], "bollard:counter:") || strings.HasPrefix(c[1], "bollard:sequence:")
			})
		}
		before := dumpVersionedKeys()
		old.runCalls(t.Context(), openClient(t, server.URL(scheme), longTimeoutOption).Store, func(name, _, actual string, err error) {
			if !errors.Is(err, bollard.ErrCorrupt) && !strings.HasPrefix(name, "counter") {
				t.Errorf("%s: actual %.100s, %v; expected ErrCorrupt", name, actual, err)
			}
		})
		before.assertEqual(t, dumpVersionedKeys())
	})
}

// FuzzStoredBytes reaches every decoder, in Lua and in Go, by overwriting part of one stored
// string. Calls may then return wrong results, but none may panic, hang, or report corruption as
// an outage, which callers would retry.
func FuzzStoredBytes(f *testing.F) {
	old := readFixture()
	fuzzFixture(f, old.keys, old.runCalls)
}

func fuzzFixture(f *testing.F, fixtureKeys snapshot, runCalls fixtureRunner) {
	server := testserver.Start(f, testserver.Any)
	s := openClient(f, server.URL("redis"), longTimeoutOption).Store
	writes := slices.DeleteFunc(fixtureKeys.clone(), func(c []string) bool { return c[0] == "PEXPIREAT" })
	for i := range writes {
		f.Add(uint(i), uint(1+i%5), []byte{}, true)
		f.Add(uint(i), uint(i%40), []byte("\xff\xff\xff\xff\xff\xff\xff\xff"), false)
	}
	f.Fuzz(func(t *testing.T, commandIndex, offset uint, patch []byte, truncates bool) {
		keys := writes.clone()
		c := keys[commandIndex%uint(len(keys))]
		value := []byte(c[len(c)-1])
		offset %= uint(len(value) + 1)
		if copy(value[offset:], patch); truncates {
			value = append(value[:offset], patch...)
		}
		c[len(c)-1] = string(value)
		keys.load(t, server.Client)
		runCalls(t.Context(), s, func(name, _, _ string, err error) {
			if isOutageError(err) {
				t.Fatalf("after %.150q: %s: %v", c, name, err)
			}
		})
	})
}

func TestClaim_CorruptJobLosesNoOtherJob(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.Start(t, testserver.Any), t.Context()
	q := newFeatures(openClient(t, server.URL("redis"), longTimeoutOption).Store, "q").queue
	testutil.RequireNoError(t, errors.Join(testutil.ErrorOf(q.Enqueue(ctx, "", queue.ID("valid"), queue.High)), testutil.ErrorOf(q.Enqueue(ctx, "", queue.ID("corrupt")))))
	server.Do("HSET", bollard.Keys{}.Key(bollard.Key{Kind: bollard.KindQueue, Name: "q", ID: "bodies"}), "corrupt", "x")
	jobs, err := q.Claim(ctx, 2)
	testutil.RequireNoError(t, err)
	testutil.RequireEqual(t, len(jobs), 1, "claimed jobs")
	testutil.RequireEqual(t, jobs[0].ID, "valid")
	testutil.RequireEqual(t, testutil.Must(q.Stats(ctx)), queue.Stats{Running: 1, Dead: 1})
	if page, err := q.List(ctx, queue.Running, queue.ListOptions{}); err != nil || len(page.Jobs) != 1 || page.Jobs[0].ID != "valid" {
		t.Fatalf("actual %+v, %v; expected the valid job", page, err)
	}
}
