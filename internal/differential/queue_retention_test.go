package differential

import (
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

var testQueueKey = bollard.Key{Kind: bollard.KindQueue, Name: queueNames[0]}

// finishJobs adds jobs, claims them, and reports outcome for each.
func (s edgeCaseFixture) finishJobs(jobs []bollard.NewJob, outcome bollard.JobOutcome, retention bollard.JobRetention) {
	s.enqueueJobs(jobs...)
	results := s.leaseJobs(len(jobs))
	for i := range results {
		results[i].Outcome = outcome
	}
	s.recordStep(s.store.JobSettle(s.ctx, bollard.JobSettleRequest{Queue: s.key, Results: results, Keep: retention}))
}

func (s edgeCaseFixture) listJobs(state bollard.JobState) (jobs []bollard.Job) {
	r := bollard.JobListRequest{Queue: s.key, State: state, Priority: 2, Limit: bollard.MaxJobBatchSize}
	for hasMore := true; hasMore; hasMore = r.After != (bollard.JobCursor{}) {
		page := testutil.Must(s.store.JobList(s.ctx, r))
		jobs, r.After = append(jobs, page.Jobs...), page.Next
	}
	return jobs
}

func (s edgeCaseFixture) getCompletedBytes() (total int) {
	for _, job := range s.listJobs(bollard.JobCompleted) {
		total += len(job.Body)
	}
	return total
}

func TestQueue_CompletedBytes(t *testing.T) {
	t.Parallel()
	const maxBytes = 40_000
	compareEngines(t, func(r *scenarioRun) {
		s := edgeCaseFixture{newQueueFixture(r), testQueueKey}
		for range 60 {
			jobs := s.newJobs(1 + s.IntN(12))
			for i := range jobs {
				// A supplied ID prevents bundles, which leave the window as a unit.
				jobs[i].ID = pickRandom(r, s.pickCustomID(), "job"+jobs[i].Nonce.JobID())
				jobs[i].Body = strings.Repeat(".", pickRandom(r, 0, 100, 100, 1024, 1025, 5000))
			}
			s.finishJobs(jobs, bollard.JobSucceeded, bollard.JobRetention{Completed: pickRandom(r, -1, -1, 25), CompletedBytes: maxBytes})
			s.advanceClock(s.pickDuration())
			s.recordStep(s.store.JobControl(s.ctx, bollard.JobControlRequest{Queue: s.key, ID: s.pickCustomID(), Action: bollard.JobDelete}))
			s.recordStep(s.listJobs(bollard.JobCompleted))
			if total := s.getCompletedBytes(); total > maxBytes {
				t.Errorf("completed jobs have %d bytes, expected at most %d", total, maxBytes)
			}
		}
	}, func(t *testing.T, _ *scenarioRun, server *testserver.Server) { checkStoredQueues(t, server) })
}

// A request without CompletedBytes writes what a process that predates the bound writes.
func TestQueue_CompletedBytesTrimsBundlesAndUncountedJobs(t *testing.T) {
	t.Parallel()
	const maxBytes, bodySize = 100_000, 200
	for _, aclRule := range []string{"+hstrlen", "-hstrlen"} {
		server := testserver.Start(t, testserver.Any)
		server.Do("ACL", "SETUSER", "default", aclRule)
		s := edgeCaseFixture{newQueueFixture(newServerRun(t, 1, server)), testQueueKey}
		for round := range 40 {
			jobs, retention := s.newJobs(50), bollard.JobRetention{Completed: -1}
			for i := range jobs {
				jobs[i].Body = strings.Repeat(".", bodySize)
			}
			if round >= 20 || round%2 == 1 {
				retention.CompletedBytes = maxBytes
			}
			s.finishJobs(jobs, bollard.JobSucceeded, retention)
		}
		if total := s.getCompletedBytes(); total > maxBytes || total < maxBytes*9/10 {
			t.Errorf("with %s, completed jobs have %d bytes, expected 90 to 100%% of %d", aclRule, total, maxBytes)
		}
		testutil.AssertEqual(t, len(testutil.Must(server.Client.ACLLog(s.ctx, 10).Result())), 0, "ACL denials")
		checkStoredQueues(t, server)
	}
}

func TestQueue_ReusedIDKeepsDeadJobs(t *testing.T) {
	t.Parallel()
	compareEngines(t, func(r *scenarioRun) {
		for _, id := range []string{"sync", "x" + strings.Repeat("€", 2730)} {
			s := edgeCaseFixture{newQueueFixture(r), testQueueKey}
			jobs := s.newJobs(3)
			for i := range jobs { // all die at one time, so their derived IDs collide
				jobs[i].ID = id
				s.finishJobs(jobs[i:i+1], bollard.JobFailedPermanently, bollard.JobRetention{Dead: -1})
			}
			dead := s.listJobs(bollard.JobDead)
			s.recordStep(dead)
			expectedIDs := []string{bollard.DeriveDeadJobID(id, r.now.UnixMicro()), bollard.DeriveDeadJobID(id, r.now.UnixMicro()+1), id}
			testutil.RequireEqual(t, len(dead), len(expectedIDs), "dead jobs")
			for i, job := range dead {
				testutil.AssertEqual(t, job.ID, expectedIDs[i])
				testutil.AssertEqual(t, job.Body, jobs[i].Body)
				testutil.RequireNoError(t, s.store.JobControl(s.ctx, bollard.JobControlRequest{Queue: s.key, ID: job.ID, Action: bollard.JobRetry}))
			}
			testutil.AssertEqual(t, len(s.leaseJobs(4)), 3, "retried jobs")
			s.recordStep(s.store.QueueControl(s.ctx, bollard.QueueControlRequest{Queue: s.key, Action: bollard.QueueClear}))
		}
	}, nil)
}

func TestQueue_ChangedExpressionRestartsSchedule(t *testing.T) {
	t.Parallel()
	compareEngines(t, func(r *scenarioRun) {
		lastRunAt := r.now.Add(time.Hour)
		for _, step := range []struct {
			expression string
			restarts   bool
		}{{"", true}, {"a", false}, {"a", false}, {"", false}, {"b", true}, {"b", false}} {
			if r.advanceClock(time.Hour); step.restarts {
				lastRunAt = r.now
			}
			reply, err := r.store.QueueSchedule(r.ctx, bollard.QueueScheduleRequest{Queue: testQueueKey, Schedule: "s", Expression: step.expression})
			r.recordStep(reply, err)
			testutil.AssertEqual(t, reply.LastRunAt.UTC(), lastRunAt, "expression "+step.expression)
		}
	}, nil)
}

func TestQueue_ByteBoundCountsResultsAndSkipsRetainedJobs(t *testing.T) {
	t.Parallel()
	const resultSize, maxBytes, jobCount = 10_000, 55_000, 20
	server := testserver.Start(t, testserver.Any)
	s := edgeCaseFixture{newQueueFixture(newServerRun(t, 1, server)), testQueueKey}
	retention := bollard.JobRetention{Completed: 10, Dead: -1, CompletedBytes: maxBytes}
	jobs := s.newJobs(jobCount)
	jobs[0].Retain = time.Minute
	s.enqueueJobs(jobs...)
	for range jobCount {
		results := s.leaseJobs(1)
		results[0].Result = strings.Repeat(".", resultSize)
		testutil.Must(s.store.JobSettle(s.ctx, bollard.JobSettleRequest{Queue: s.key, Results: results, Keep: retention}))
	}
	completed := s.listJobs(bollard.JobCompleted)
	testutil.RequireEqual(t, len(completed), 1+maxBytes/resultSize, "completed jobs")
	testutil.AssertEqual(t, completed[0].ID, jobs[0].Nonce.JobID(), "the retained job")

	s.advanceClock(time.Minute)
	testutil.Must(s.store.JobClaim(s.ctx, bollard.JobClaimRequest{Queue: s.key, Token: s.newNonce(), MaxJobs: 1, Keep: retention}))
	testutil.AssertEqual(t, len(s.listJobs(bollard.JobCompleted)), maxBytes/resultSize, "completed jobs after the Retain")
	checkStoredQueues(t, server)
}
