package robustness

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// measureMaxScriptSize runs action, and returns the size of the largest script call that it made.
// The size is the total argument count of the commands that the script ran, according to MONITOR.
// Unlike a duration it does not depend on the machine, and unlike a command count it grows with
// the items in a variadic command.
func measureMaxScriptSize(t *testing.T, server *testserver.Server, action func()) (maxSize int) {
	t.Helper()
	conn := testutil.Must(net.Dial("tcp", server.Addr))
	defer conn.Close()
	testutil.Must(fmt.Fprint(conn, "MONITOR\r\n"))
	lines := bufio.NewReader(conn)
	testutil.RequireEqual(t, testutil.Must(lines.ReadString('\n')), "+OK\r\n")
	action()
	server.Do("ECHO", "end of action")
	for size := 0; ; {
		line := testutil.Must(lines.ReadString('\n'))
		switch source, command, _ := strings.Cut(line, "] "); {
		case strings.HasSuffix(source, " lua"):
			size += 1 + strings.Count(command, `" "`)
			maxSize = max(maxSize, size)
		case strings.Contains(command, "end of action"):
			return maxSize
		default: // a client's command separates two scripts
			size = 0
		}
	}
}

// A backlogFixture is a queue whose backlog is several times what one script may process.
type backlogFixture struct {
	ctx   context.Context
	t     *testing.T
	store bollard.Store
}

const (
	backlogSize = 3000
	// shortDelay is long enough to create a backlog before its first item expires.
	shortDelay = 2 * time.Second
)

func (b backlogFixture) openQueue(options queue.Options) *queue.Queue[string] {
	return testutil.Must(queue.New[string](b.store, "backlog", options))
}

// enqueueBacklog gives each job an ID, which prevents bundling, so each job is a separate item.
func (b backlogFixture) enqueueBacklog(options ...queue.Option) {
	b.enqueueEach(func(int) []queue.Option { return options })
}

// enqueueGroups gives each job of the backlog its own group.
func (b backlogFixture) enqueueGroups() {
	b.enqueueEach(func(i int) []queue.Option { return []queue.Option{queue.Group(fmt.Sprint(i))} })
}

func (b backlogFixture) enqueueEach(getOptions func(jobIndex int) []queue.Option) {
	const callerCount = 50
	q := b.openQueue(queue.Options{})
	testutil.RunConcurrently(b.t, callerCount, func(caller int) (err error) {
		for i := caller; i < backlogSize && err == nil; i += callerCount {
			_, err = q.Enqueue(b.ctx, "payload", append([]queue.Option{queue.ID(fmt.Sprint("job", i))}, getOptions(i)...)...)
		}
		return err
	})
}

func (b backlogFixture) claimJobs(options queue.Options, count int) []*queue.Job[string] {
	return testutil.Must(b.openQueue(options).Claim(b.ctx, count))
}

func (b backlogFixture) completeBacklog() {
	const callerCount = 50
	jobs := b.claimJobs(queue.Options{KeepCompleted: queue.KeepAll, Lease: day}, backlogSize)
	testutil.RunConcurrently(b.t, callerCount, func(caller int) (err error) {
		for i := caller; i < len(jobs) && err == nil; i += callerCount {
			err = jobs[i].Complete(b.ctx)
		}
		return err
	})
}

func (b backlogFixture) enqueueLargeJobs() {
	testutil.Must(b.openQueue(queue.Options{}).EnqueueMany(b.ctx, slices.Repeat([]string{strings.Repeat("x", 100_000)}, 128)))
}

// Each case creates a backlog, and then makes a call whose script would process all of it if the
// script had no cap. The sleeps wait for the server's clock, which a test cannot advance.
func TestQueueScripts_AreBounded(t *testing.T) {
	t.Parallel()
	claimOne := func(b backlogFixture) { b.claimJobs(queue.Options{}, 1) }
	enqueueOne := func(b backlogFixture) { testutil.Must(b.openQueue(queue.Options{}).Enqueue(b.ctx, "last")) }
	enqueueDue := func(b backlogFixture) { b.enqueueBacklog(queue.Delay(shortDelay)); time.Sleep(shortDelay) }
	rateLimited := queue.Options{Lease: day, Rate: queue.Rate{Limit: 2 * backlogSize, Per: shortDelay}}
	groupLimited := queue.Options{Lease: day, GroupMaxRunning: 1}
	claimFromGroups := func(b backlogFixture) { b.claimJobs(groupLimited, 128) }
	for _, testCase := range []struct {
		name            string
		maxSize         int
		prepare, action func(backlogFixture)
	}{
		{"enqueue", 2000, func(backlogFixture) {}, func(b backlogFixture) {
			testutil.Must(b.openQueue(queue.Options{}).EnqueueMany(b.ctx, make([]string, backlogSize), queue.Delay(day)))
		}},
		{"claim", 2000, func(b backlogFixture) { b.enqueueBacklog() }, func(b backlogFixture) { b.claimJobs(queue.Options{}, backlogSize) }},
		{"claim due jobs", 2000, enqueueDue, claimOne},
		{"enqueue behind due jobs", 2000, enqueueDue, enqueueOne},
		{"reclaim expired leases", 2000, func(b backlogFixture) {
			b.enqueueBacklog()
			b.claimJobs(queue.Options{Lease: shortDelay}, backlogSize)
			time.Sleep(shortDelay)
		}, claimOne},
		{"delete expired deduplication entries", 2000, func(b backlogFixture) {
			b.enqueueBacklog(queue.UniqueFor(shortDelay))
			time.Sleep(shortDelay)
		}, enqueueOne},
		{"delete expired rate entries", 500, func(b backlogFixture) {
			b.enqueueBacklog()
			for range 1000 {
				b.claimJobs(rateLimited, 1)
			}
			time.Sleep(shortDelay)
		}, func(b backlogFixture) { b.claimJobs(rateLimited, 1) }},
		{"trim completed jobs", 2000, func(b backlogFixture) { b.enqueueBacklog(); b.completeBacklog(); enqueueOne(b) }, func(b backlogFixture) {
			testutil.RequireNoError(b.t, b.claimJobs(queue.Options{KeepCompleted: 1}, 1)[0].Complete(b.ctx))
		}},
		{"claim large jobs", 400, backlogFixture.enqueueLargeJobs, func(b backlogFixture) { b.claimJobs(queue.Options{}, 128) }},
		{"list large jobs", 200, backlogFixture.enqueueLargeJobs, func(b backlogFixture) {
			testutil.Must(b.openQueue(queue.Options{}).List(b.ctx, queue.Ready, queue.ListOptions{Limit: 128}))
		}},
		{"claim behind blocked jobs", 200, func(b backlogFixture) { b.enqueueBacklog(queue.OrderKey("k")); claimOne(b) }, claimOne},
		{"claim behind a throttled group", 200, func(b backlogFixture) { b.enqueueBacklog(queue.Group("g")); claimFromGroups(b) }, claimFromGroups},
		{"claim from many groups", 4000, backlogFixture.enqueueGroups, func(b backlogFixture) { b.claimJobs(groupLimited, backlogSize) }},
		{"suspend many groups", 2500, func(b backlogFixture) {
			b.enqueueGroups()
			b.claimJobs(groupLimited, backlogSize)
			b.enqueueEach(func(i int) []queue.Option {
				return []queue.Option{queue.ID(fmt.Sprint("next", i)), queue.Group(fmt.Sprint(i))}
			})
		}, claimFromGroups},
		{"delete expired group starts", 1000, func(b backlogFixture) {
			b.enqueueGroups()
			b.claimJobs(queue.Options{Lease: day, GroupRate: queue.Rate{Limit: 1, Per: shortDelay}}, backlogSize)
			time.Sleep(shortDelay)
		}, claimOne},
		{"end elapsed Retain periods", 6000, func(b backlogFixture) {
			b.enqueueBacklog(queue.Retain(shortDelay))
			b.completeBacklog()
			time.Sleep(shortDelay)
		}, claimOne},
		{"list many groups", 3000, backlogFixture.enqueueGroups, func(b backlogFixture) {
			testutil.Must(b.openQueue(queue.Options{}).ListGroups(b.ctx, queue.ListOptions{Limit: 128}))
		}},
		{"count and clear", 200, func(b backlogFixture) { b.enqueueBacklog() }, func(b backlogFixture) {
			testutil.Must(b.openQueue(queue.Options{}).Stats(b.ctx))
			testutil.RequireNoError(b.t, b.openQueue(queue.Options{}).Clear(b.ctx))
		}},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, testserver.Any)
			fixture := backlogFixture{t.Context(), t, openClient(t, server.URL("redis"), longTimeoutOption).Store}
			testCase.prepare(fixture)
			size := measureMaxScriptSize(t, server, func() { testCase.action(fixture) })
			if t.Logf("the largest script ran commands with %d arguments", size); size == 0 || size > testCase.maxSize {
				t.Errorf("actual size %d, expected 1 to %d", size, testCase.maxSize)
			}
		})
	}
}
