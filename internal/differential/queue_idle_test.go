package differential

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// The messages are read from the channel itself, as a worker of any version receives them.
func TestQueue_NotificationMessages(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	s := edgeCaseFixture{newQueueFixture(newServerRun(t, 1, server)), testQueueKey}
	channel := bollard.Keys{}.NamePrefix(bollard.KindQueue, s.key.Name)
	subscription := server.Client.Subscribe(s.ctx, channel)
	defer subscription.Close()
	testutil.Must(subscription.Receive(s.ctx))
	requireMessages := func(step string, expected ...string) {
		t.Helper()
		server.Do("PUBLISH", channel, "end")
		var actual []string
		for !slices.Contains(actual, "end") {
			actual = append(actual, testutil.Must(subscription.ReceiveMessage(s.ctx)).Payload)
		}
		testutil.RequireEqual(t, fmt.Sprint(actual[:len(actual)-1]), fmt.Sprint(expected), step)
	}
	claim := func(maxJobs int, sources ...uint64) {
		for _, source := range sources {
			token := bollard.Nonce{Source: source, Serial: s.newNonce().Serial}
			testutil.Must(s.store.JobClaim(s.ctx, bollard.JobClaimRequest{
				Queue: s.key, Token: token, MaxJobs: maxJobs, Lease: time.Hour, MaxAttempts: 1, WakeWhenIdle: true,
			}))
		}
	}

	const highSource = 0xfedcba9876543210
	claim(9, 1, 2, 3, 4, highSource)
	s.enqueueJobs(s.newJobs(1)...)
	requireMessages("the first job of the queue", bollard.GetWakeID(highSource), bollard.QueueChanged)
	s.enqueueJobs(s.newJobs(1)...)
	requireMessages("a job on the fast path", bollard.GetWakeID(4), bollard.QueueChanged)
	claim(1, 3) // a full claim leaves the list
	claim(9, 4, 1)
	s.enqueueJobs(s.newJobs(2)...)
	requireMessages("two jobs", bollard.GetWakeID(4), bollard.GetWakeID(1), bollard.QueueChanged)
	s.enqueueJobs(s.newJobs(1)...)
	requireMessages("a job for the last listed claimer", bollard.QueueChanged)
	s.enqueueJobs(s.newJobs(1)...)
	requireMessages("a job while no claimer is idle")
	claim(9, 1, 2, 3)
	s.advanceClock(bollard.IdleClaimerTTL)
	s.enqueueJobs(s.newJobs(1)...)
	requireMessages("a job after the entries have expired", bollard.QueueChanged)
}

// A reserved ID sends every later enqueue down the general path, which must store the same bytes.
func TestQueue_FastEnqueueStoresTheSameBytes(t *testing.T) {
	t.Parallel()
	server, keyPrefix := testserver.Start(t, testserver.Any), bollard.Keys{}.Key(testQueueKey)
	enqueueAndDump := func(uniqueFor time.Duration) (dump string, typeCallCount string) {
		s := edgeCaseFixture{newQueueFixture(newServerRun(t, 1, server)), testQueueKey}
		s.enqueueJobs(bollard.NewJob{Nonce: s.newNonce(), ID: "first", Priority: 1, UniqueFor: uniqueFor, Body: strings.Repeat(".", 5000)})
		s.enqueueJobs(s.newJobs(2)...)
		server.Do("CONFIG", "RESETSTAT")
		for range 40 {
			jobs, priority, hasIDs := s.newJobs(1+s.IntN(12)), 1+s.IntN(bollard.MaxJobPriority), s.IntN(2) == 0
			for i := range jobs {
				jobs[i].Priority, jobs[i].MaxAttempts, jobs[i].Body = priority, priority, strings.Repeat(".", pickRandom(s.scenarioRun, 0, 100, 1025))
				if hasIDs {
					jobs[i].ID = "job" + jobs[i].Nonce.JobID()
				}
			}
			s.enqueueJobs(jobs...)
		}
		typeCallCount, _, _ = strings.Cut(server.Client.InfoMap(s.ctx, "commandstats").Item("Commandstats", "cmdstat_type"), ",")
		checkStoredQueues(t, server)
		dump = fmt.Sprintf("%q %q", server.Client.HGetAll(s.ctx, keyPrefix+"records").Val(), server.Client.HGetAll(s.ctx, keyPrefix+"bodies").Val())
		return dump, typeCallCount
	}
	fast, fastTypeCalls := enqueueAndDump(0)
	general, generalTypeCalls := enqueueAndDump(time.Hour)
	testutil.AssertEqual(t, fast, general)
	// Only the general path calls TYPE, nine times per script.
	testutil.AssertEqual(t, fastTypeCalls, "")
	testutil.AssertEqual(t, generalTypeCalls, "calls=360")
}
