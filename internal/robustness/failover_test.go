package robustness

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
)

// An application simulates a process during an outage. It has callers that increment a counter, an
// idle worker, and a waiter on a held lock.
type application struct {
	t *testing.T
	client
	counter                    *counter.Counter
	counterKey                 string
	acknowledged, unknownCount atomic.Int64
	lastStart                  atomic.Pointer[time.Time] // of the latest add that succeeded
	stopCallers                func()

	queue   *queue.Queue[int]
	ran     chan time.Time
	held    *lock.Lock
	granted chan error
}

// startApplication puts all its state on the primary with the given address.
func startApplication(t *testing.T, c client, addr string) *application {
	testutil.RequireNoError(t, c.Ping(t.Context()))
	findKeyOnPrimary := func(key func(text string) bollard.Key) string {
		for i := 0; ; i++ {
			text := c.name + strconv.Itoa(i)
			if shard := c.Shard(key(text)); shard == "" || shard == addr {
				return text
			}
		}
	}
	key := findKeyOnPrimary(func(id string) bollard.Key { return bollard.Key{Kind: bollard.KindCounter, ID: id} })
	name := findKeyOnPrimary(func(name string) bollard.Key { return bollard.Key{Kind: bollard.KindQueue, Name: name} })
	a := &application{
		t: t, client: c, counter: testutil.Must(counter.New(c.Store, "app", counter.Options{})), counterKey: key,
		queue: testutil.Must(queue.New[int](c.Store, name, queue.Options{})), ran: make(chan time.Time, 100), granted: make(chan error, 1),
	}
	t.Cleanup(startWorker(t, a.queue, func(*queue.Job[int]) { a.ran <- time.Now() }))

	// CheckIn is so long that only a notification gives the waiter the lock in time.
	spy := newWatchSpy(c.Store)
	locker := testutil.Must(lock.New(spy, "app", lock.Options{TTL: day, CheckIn: 30 * time.Second}))
	var err error
	a.held, err = locker.TryAcquire(t.Context(), key)
	testutil.RequireNoError(t, err)
	go func() { a.granted <- testutil.ErrorOf(locker.Acquire(t.Context(), key)) }()
	testutil.RequireNoError(t, testutil.ErrorOf(receiveWithTimeout(spy.watching)))

	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				a.add()
			}
		})
	}
	a.stopCallers = func() { cancel(); callers.Wait() }
	t.Cleanup(a.stopCallers)
	waitUntilRecovered(t, "the application is busy", func() bool { return a.acknowledged.Load() > 50 })
	return a
}

func (a *application) add() {
	start := time.Now()
	e := event{err: testutil.ErrorOf(a.counter.Add(context.Background(), a.counterKey, 1))}
	switch {
	case e.err == nil:
		a.acknowledged.Add(1)
		a.lastStart.Store(&start)
	case !isOutageError(e.err):
		a.t.Errorf("%s: %v", a.name, e.err)
	case e.isOutcomeUnknown():
		a.unknownCount.Add(1)
	}
}

// recovery is the time from the new primary being known until each part of an application worked.
type recovery struct{ calls, worker, waiter time.Duration }

// measureRecovery enqueues a job and releases the lock through other, a store that was opened
// after the outage, and times the application's response.
func (a *application) measureRecovery(other bollard.Store, primaryKnownAt time.Time) (r recovery) {
	ctx := a.t.Context()
	measureWait := func(description string, done func() bool) time.Duration {
		for !done() {
			if time.Sleep(5 * time.Millisecond); time.Since(primaryKnownAt) > time.Minute {
				a.t.Errorf("%s: timed out waiting until %s", a.name, description)
				break
			}
		}
		return time.Since(primaryKnownAt).Round(time.Millisecond)
	}
	var parts sync.WaitGroup
	parts.Go(func() {
		r.calls = measureWait("a call succeeds", func() bool { return a.lastStart.Load().After(primaryKnownAt) })
	})
	parts.Go(func() {
		q := testutil.Must(queue.New[int](other, a.queue.Name(), queue.Options{}))
		measureWait("a job is added", func() bool { return testutil.ErrorOf(q.Enqueue(ctx, 1)) == nil })
		r.worker = measureWait("the job runs", func() bool { return len(a.ran) > 0 })
	})
	parts.Go(func() {
		locker := testutil.Must(lock.New(other, "app", lock.Options{}))
		measureWait("the lease is released", func() bool {
			held, err := locker.Resume(ctx, a.counterKey, a.held.Token())
			return err == nil && held.Release(ctx) == nil || err != nil && !isOutageError(err)
		})
		r.waiter = measureWait("the waiter returns", func() bool { return len(a.granted) > 0 })
		if len(a.granted) > 0 {
			if err := <-a.granted; err != nil {
				a.t.Errorf("%s: Acquire failed: %v", a.name, err)
			}
		}
	})
	parts.Wait()
	return r
}

// A failoverFunc injects a fault, waits until clients can discover the resulting primary, and
// returns it.
type failoverFunc func() (successor *testserver.Server)

// verifyRecovery runs an application on each engine, injects a fault, and checks the recovery time
// and the counter's value.
func verifyRecovery(t *testing.T, url func(scheme string) string, primary, replica *testserver.Server, injectFault failoverFunc) {
	var apps []*application
	var replicatedCounts []int64
	for _, c := range openClients(t, url) {
		a := startApplication(t, c, primary.Addr)
		apps, replicatedCounts = append(apps, a), append(replicatedCounts, a.acknowledged.Load())
	}
	if replica != nil {
		waitForReplica(t, primary, replica)
	}

	successor := injectFault()
	primaryKnownAt, other := time.Now(), "valkey://"+successor.Addr
	if apps[0].Shard(bollard.Key{}) != "" {
		other += "?cluster=true"
	}
	newClient := openClient(t, other)
	// The maximum is below the waiter's CheckIn, whose polling would hide a lost subscription.
	maxRecoveryTime := 20 * time.Second
	if *isTimed {
		maxRecoveryTime = 2 * time.Second
	}
	var recovering sync.WaitGroup
	for i, a := range apps {
		recovering.Go(func() {
			r := a.measureRecovery(newClient, primaryKnownAt)
			if max(r.calls, r.worker, r.waiter) > maxRecoveryTime {
				t.Errorf("%s took over %v to recover", a.name, maxRecoveryTime)
			}
			a.stopCallers()
			stored, err := a.counter.Get(t.Context(), a.counterKey)
			acknowledged, unknownCount := a.acknowledged.Load(), a.unknownCount.Load()
			if replica == nil {
				replicatedCounts[i] = acknowledged
			}
			if err != nil || stored < replicatedCounts[i] || stored > acknowledged+unknownCount {
				t.Errorf("%s: the counter is %d (%v), expected %d to %d", a.name, stored, err, replicatedCounts[i], acknowledged+unknownCount)
			}
			t.Logf("%s: calls %v, worker %v, waiter %v; %d adds acknowledged, %d unknown, %d stored",
				a.name, r.calls, r.worker, r.waiter, acknowledged, unknownCount, stored)
		})
	}
	recovering.Wait()
}

// A killed process rejects connections. A frozen one, like an unreachable host, never replies.
var primaryFaults = map[string]func(*testserver.Server){"killed": (*testserver.Server).Kill, "frozen": (*testserver.Server).Pause}

func TestRecovery_SentinelFailover(t *testing.T) {
	t.Parallel()
	for name, stopPrimary := range primaryFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testserver.StartSentinel(t, testserver.Any)
			verifyRecovery(t, s.URL, s.Primary, s.Replica, func() *testserver.Server {
				stopPrimary(s.Primary)
				waitUntilRecovered(t, "the sentinel names the replica", func() bool {
					return strings.Contains(s.Watcher.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"), s.Replica.Port)
				})
				return s.Replica
			})
		})
	}
}

func TestRecovery_ClusterFailover(t *testing.T) {
	t.Parallel()
	for name, stopPrimary := range primaryFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := testserver.StartCluster(t, testserver.Any, "--cluster-replica-validity-factor", "0")
			primary := c.Primaries[0]
			replica := c.AddReplica(primary)
			survivors := append([]*testserver.Server{replica}, c.Primaries[1:]...)
			verifyRecovery(t, c.URL, primary, replica, func() *testserver.Server {
				stopPrimary(primary)
				for _, s := range survivors { // lowered only now, so that a loaded machine does not fail another node
					s.Do("CONFIG", "SET", "cluster-node-timeout", "1000")
				}
				for _, s := range survivors {
					waitUntilRecovered(t, "the nodes name the replica", func() bool { return s.GetSlotOwners()(0) == replica.Addr })
					s.Do("CONFIG", "SET", "cluster-node-timeout", "15000")
				}
				return replica
			})
		})
	}
}

func TestRecovery_SingleServer(t *testing.T) {
	t.Parallel()
	const outageDuration = 4 * time.Second // exceeds the engine's timeout, and the time to reach any maximum backoff
	for name, fault := range map[string]func(*testserver.Server){
		"restarted":            func(s *testserver.Server) { s.Kill(); time.Sleep(outageDuration); s.Restart() },
		"frozen":               func(s *testserver.Server) { s.Pause(); time.Sleep(outageDuration); s.Resume() },
		"subscriptions killed": func(s *testserver.Server) { s.Do("CLIENT", "KILL", "TYPE", "pubsub") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testserver.Start(t, testserver.Any, "--appendonly", "yes", "--appendfsync", "always")
			verifyRecovery(t, s.URL, s, nil, func() *testserver.Server { fault(s); return s })
		})
	}
}
