package queue_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

var keyPrefix = bollard.Keys{}.Key(bollard.Key{Kind: bollard.KindQueue, Name: "q"})

func openStore(t *testing.T, url string) bollard.Store {
	s := testutil.Must(engine.Open(url))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// serverFixture has a dedicated server. Its queue is checked when the test ends.
type serverFixture struct {
	*testing.T
	ctx    context.Context
	server *testserver.Server
	store  bollard.Store
}

func (s serverFixture) waitForStats(q *queue.Queue[string], expected queue.Stats) {
	s.Helper()
	testutil.WaitUntil(s, fmt.Sprintf("the stats are %+v", expected), func() bool {
		actual, err := q.Stats(s.ctx)
		return err == nil && actual == expected
	})
}

var serverTestCases = map[string]func(serverFixture){
	"a full server rejects Enqueue, and can be drained": func(s serverFixture) {
		q := openQueue(s.store, queue.Options{Lease: time.Hour})
		ids := testutil.Must(q.EnqueueMany(s.ctx, make([]string, 300)))
		s.server.Do("CONFIG", "SET", "maxmemory", "1")
		testutil.RequireErrorIs(s, testutil.ErrorOf(q.Enqueue(s.ctx, "")), bollard.ErrFull)
		job := testutil.Must(q.Claim(s.ctx, 1))[0]
		testutil.RequireNoError(s, errors.Join(job.Extend(s.ctx, 2*time.Hour), job.Fail(s.ctx, queue.Permanent(errInjected)), q.Retry(s.ctx, job.ID),
			q.Cancel(s.ctx, ids[1]), q.Pause(s.ctx), q.Resume(s.ctx), testutil.ErrorOf(q.List(s.ctx, queue.Ready, queue.ListOptions{}))))
		stop := startWorker(s.T, q, queue.WorkOptions{}, newSleepHandler(0))
		s.waitForStats(q, queue.Stats{Completed: 299})
		stop()
		testutil.RequireNoError(s, q.Clear(s.ctx))
		s.server.Do("CONFIG", "SET", "maxmemory", "0")
	},
	"a server that may evict jobs rejects Enqueue": func(s serverFixture) {
		s.server.Do("CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
		q := openQueue(s.store, queue.Options{})
		for _, err := range []error{testutil.ErrorOf(q.Enqueue(s.ctx, "")), testutil.ErrorOf(q.EnqueueMany(s.ctx, []string{""}))} {
			testutil.RequireEqual(s, errors.Is(err, bollard.ErrInvalid) && strings.Contains(err.Error(), "allkeys-lru"), true)
		}
		testutil.Must(openQueue(openStore(s.T, s.server.URL("redis")+"?timeout=20s&allow_eviction=true"), queue.Options{}).Enqueue(s.ctx, ""))
		testutil.RequireEqual(s, len(testutil.Must(q.Claim(s.ctx, 1))), 1)
	},
	"an idle worker picks up the next job after a restart": func(s serverFixture) {
		q := openQueue(s.store, queue.Options{})
		startWorker(s.T, q, queue.WorkOptions{}, newSleepHandler(0))
		testutil.Must(q.Enqueue(s.ctx, ""))
		s.waitForStats(q, queue.Stats{Completed: 1})
		s.server.Restart()
		s.waitForStats(q, queue.Stats{})
		testutil.Must(openQueue(openStore(s.T, s.server.URL("redis")+"?timeout=20s"), queue.Options{}).Enqueue(s.ctx, ""))
		s.waitForStats(q, queue.Stats{Completed: 1})
	},
	"a corrupt queue is rejected and left alone, until Clear": func(s serverFixture) {
		q := openQueue(s.store, queue.Options{})
		for _, corruption := range [][]string{
			{"SET", keyPrefix + "index", "x"}, {"DEL", keyPrefix + "low"}, {"DEL", keyPrefix + "records"}, {"HSET", keyPrefix + "records", "", "\x02" + strings.Repeat(".", 107)},
		} {
			testutil.Must(q.Enqueue(s.ctx, "a"))
			s.server.Do(corruption...)
			writes := s.server.GetInfoField("rdb_changes_since_last_save")
			for _, err := range []error{testutil.ErrorOf(q.Enqueue(s.ctx, "b")), testutil.ErrorOf(q.Claim(s.ctx, 1)), testutil.ErrorOf(q.Stats(s.ctx)), q.Cancel(s.ctx, "a")} {
				testutil.RequireErrorIs(s, err, bollard.ErrCorrupt)
			}
			testutil.RequireEqual(s, s.server.GetInfoField("rdb_changes_since_last_save"), writes)
			testutil.RequireNoError(s, q.Clear(s.ctx))
			testutil.RequireEqual(s, len(s.server.ListKeys()), 0)
		}
	},
	"a dead set capped at 100 keeps 100 bodies": func(s serverFixture) {
		q := openQueue(s.store, queue.Options{KeepDead: 100, MaxAttempts: 1})
		testutil.Must(q.EnqueueMany(s.ctx, make([]string, 1000)))
		startWorker(s.T, q, queue.WorkOptions{Concurrency: 200}, func(context.Context, *textJob) error { return errInjected })
		s.waitForStats(q, queue.Stats{Dead: 100})
		testutil.RequireEqual(s, s.server.Do("HLEN", keyPrefix+"bodies"), "101")
	},
	"batched calls all succeed, whatever the cost of each": func(s serverFixture) {
		queues, errs := make([]*queue.Queue[string], 24), make(chan error)
		for i := range queues {
			queues[i] = testutil.Must(queue.New[string](s.store, fmt.Sprint(i), queue.Options{}))
			testutil.Must(queues[i].EnqueueMany(s.ctx, make([]string, 90), queue.Delay(time.Millisecond)))
		}
		s.waitForStats(queues[23], queue.Stats{Ready: 90})
		s.server.Do("CLIENT", "PAUSE", "50") // so that the calls are batched
		for _, q := range queues {
			go func() { errs <- testutil.ErrorOf(q.Enqueue(s.ctx, "")) }()
		}
		for range queues {
			testutil.RequireNoError(s, <-errs)
		}
		for _, q := range queues {
			testutil.RequireEqual(s, testutil.Must(q.Stats(s.ctx)), queue.Stats{Ready: 91})
		}
	},
	"claims and pages skip a long sequence of canceled jobs, and keep priorities": func(s serverFixture) {
		q := openQueue(s.store, queue.Options{})
		testutil.Must(q.Enqueue(s.ctx, "low", queue.Low))
		ids := testutil.Must(q.EnqueueMany(s.ctx, make([]string, 2300)))
		testutil.Must(q.Enqueue(s.ctx, "normal"))
		errs := make(chan error)
		for _, id := range ids {
			go func() { errs <- q.Cancel(s.ctx, id) }()
		}
		for range ids {
			testutil.RequireNoError(s, <-errs)
		}
		testutil.RequireEqual(s, testutil.Must(q.List(s.ctx, queue.Ready, queue.ListOptions{Limit: 50})).Jobs[0].Data, "normal")
		testutil.RequireEqual(s, testutil.Must(q.Claim(s.ctx, 1))[0].Data, "normal")
	},
}

func TestQueue_OnServer(t *testing.T) {
	t.Parallel()
	for name, runCase := range serverTestCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, testserver.Any)
			runCase(serverFixture{t, t.Context(), server, openStore(t, server.URL([]string{"redis", "valkey"}[len(name)%2])+"?timeout=20s")})
			testutil.RequireNoError(t, testserver.CheckQueue(t.Context(), server.Client, "q"))
		})
	}
}

func TestWork_LosesNoJobDuringSlotMigration(t *testing.T) {
	t.Parallel()
	cluster, ctx := testserver.StartCluster(t, testserver.Any), t.Context()
	s := serverFixture{T: t, ctx: ctx, store: openStore(t, cluster.URL("redis")+"&timeout=20s")}
	q := openQueue(s.store, queue.Options{KeepCompleted: queue.KeepNone, Backoff: func(int) time.Duration { return 0 }})
	testutil.Must(q.Enqueue(ctx, ""))
	from, to := cluster.Primaries[0], cluster.Primaries[1]
	for i, p := range cluster.Primaries {
		if len(p.ListKeys()) > 0 {
			from, to = p, cluster.Primaries[(i+1)%3]
		}
	}
	slot := from.Do("CLUSTER", "KEYSLOT", keyPrefix)
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do("CLUSTER", "MYID"))
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.Do("CLUSTER", "MYID"))

	// Until a key has moved the queue works, even when each of its keys has no job.
	var done atomic.Int64
	startWorker(t, q, queue.WorkOptions{}, func(_ context.Context, job *textJob) error {
		if job.Attempt == 1 {
			return errInjected
		}
		done.Add(1)
		return nil
	})
	testutil.Must(q.EnqueueMany(ctx, make([]string, 99), queue.High))
	s.waitForStats(q, queue.Stats{})
	testutil.RequireEqual(t, done.Load(), 100)

	accepted := make(chan error, 99)
	keys := testutil.Must(from.Client.ClusterGetKeysInSlot(ctx, int(testutil.Must(from.Client.ClusterKeySlot(ctx, keyPrefix).Result())), 99).Result())
	for _, key := range keys {
		go func() { accepted <- testutil.ErrorOf(q.EnqueueMany(ctx, make([]string, 10))) }()
		from.Do("MIGRATE", "127.0.0.1", to.Port, key, "0", "20000")
	}
	for _, p := range append([]*testserver.Server{to}, cluster.Primaries...) {
		p.Do("CLUSTER", "SETSLOT", slot, "NODE", to.Do("CLUSTER", "MYID"))
	}
	for range keys {
		testutil.RequireNoError(t, <-accepted)
	}
	s.waitForStats(q, queue.Stats{})
	testutil.RequireEqual(t, done.Load(), int64(100+10*len(keys)))
	testutil.RequireNoError(t, testserver.CheckQueue(ctx, to.Client, "q"))
}

func TestComplete_DefaultRetentionFitsSmallServer(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.Start(t, testserver.Any, "--maxmemory", "25mb"), t.Context()
	q, payload := openQueue(openStore(t, server.URL("redis")+"?timeout=20s"), queue.Options{}), strings.Repeat("x", 50<<10)
	for range 700 { // 34 MiB in total
		testutil.RequireNoError(t, testutil.ErrorOf(q.Enqueue(ctx, payload)))
		testutil.RequireNoError(t, testutil.Must(q.Claim(ctx, 1))[0].Complete(ctx))
	}
	if retainedCount := testutil.Must(q.Stats(ctx)).Completed; retainedCount < 150 || retainedCount > 163 {
		t.Fatalf("%d completed jobs are retained, expected 150 to 163 (about 8 MiB)", retainedCount)
	}
	testutil.RequireNoError(t, testserver.CheckQueue(ctx, server.Client, "q"))
}
