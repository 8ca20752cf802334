package differential

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
)

// A server stores jobs with generated ids in bundles, which must not be observable.
func TestQueue_Bundles(t *testing.T) {
	t.Parallel()
	key := bollard.Key{Kind: bollard.KindQueue, Name: queueNames[0]}
	compareEngines(t, func(r *scenarioRun) {
		for range 4 {
			s := newQueueFixture(r)
			for round := range 12 {
				s.addGeneratedJobs(key, round > 8)
				s.runRandomSteps(s.IntN(12))
			}
			s.inspectQueue(key)
			s.recordStep(s.store.QueueControl(s.ctx, bollard.QueueControlRequest{Queue: key, Action: bollard.QueueClear}))
		}
	}, func(t *testing.T, r *scenarioRun, server *testserver.Server) {
		s, bundled := newQueueFixture(r), false
		for range 12 {
			s.addGeneratedJobs(key, false)
			stats, _ := s.store.QueueGet(s.ctx, bollard.QueueGetRequest{Queue: key})
			bundled = bundled || server.Client.HLen(s.ctx, bollard.Keys{}.Key(key)+"bodies").Val() < stats.Ready+stats.Running+stats.Completed
			checkStoredQueues(t, server)
			s.runRandomSteps(6)
			checkStoredQueues(t, server)
		}
		if !bundled {
			t.Fatal("no jobs shared a body")
		}
	})
}

// addGeneratedJobs adds jobs with generated IDs, and may run some. With hasCollisions, a caller
// first supplies IDs that have been or will be generated, or the jobs are out of order.
func (s *queueFixture) addGeneratedJobs(key bollard.Key, hasCollisions bool) {
	var jobs []bollard.NewJob
	for priority, n := pickRandom(s.scenarioRun, 2, 3, 4, 4), 2+s.IntN(40); n > 0; n-- {
		job := s.newJob(s.IntN(30) > 0)
		job.ID, job.UniqueFor, job.Priority = "", 0, priority
		if s.IntN(15) == 0 {
			job.Body += strings.Repeat(".", pickRandom(s.scenarioRun, 200, 1500, 5000))
		}
		jobs, s.generatedIDs, s.serial = append(jobs, job), append(s.generatedIDs, job.Nonce.JobID()), s.serial+s.Uint64N(9)/8
	}
	if hasCollisions && s.IntN(4) == 0 {
		slices.Reverse(jobs)
	} else if hasCollisions {
		for range 6 {
			r := bollard.JobAddRequest{Queue: key, Job: s.newJob(true)}
			r.Job.ID = s.pickID()
			s.recordStep(r, s.store.JobAdd(s.ctx, r))
		}
	}
	add := func(jobs []bollard.NewJob) {
		outcomes, err := s.store.JobAddMany(s.ctx, bollard.JobAddManyRequest{Queue: key, Jobs: jobs})
		s.recordStep(jobs, outcomes, err)
	}
	if s.IntN(4) == 0 { // so that the next request is partly a resend
		add(jobs[s.IntN(len(jobs)):])
	}
	if add(jobs); s.IntN(3) > 0 {
		s.drainJobs(key, 1+s.IntN(2*len(jobs)), pickRandom(s.scenarioRun, 1000, 1000, 30))
	}
}

// Random operations rarely reach these cases.
func TestQueue_BundleEdgeCases(t *testing.T) {
	t.Parallel()
	edgeCases := []func(edgeCaseFixture){
		func(s edgeCaseFixture) { // A bundle does not overtake due jobs, even more than one script promotes.
			delayed := s.newJobs(bollard.MaxJobBatchSize + 9)
			for i := range delayed {
				delayed[i].Delay = time.Second
			}
			s.enqueueJobs(delayed[:90]...)
			s.enqueueJobs(delayed[90:]...)
			s.advanceClock(time.Second)
			s.enqueueJobs(s.newJobs(3)...)
			s.leaseJobs(bollard.MaxJobBatchSize)
		},
		func(s edgeCaseFixture) { // A job is found behind the first id of another bundle.
			jobs := s.newJobs(4)
			s.enqueueJobs(jobs[0], jobs[3])
			s.enqueueJobs(jobs[1], jobs[2])
			job, err := s.store.JobGet(s.ctx, bollard.JobGetRequest{Queue: s.key, ID: jobs[3].Nonce.JobID()})
			s.recordStep(job, err)
		},
		func(s edgeCaseFixture) { // The jobs of a bundle may have different outcomes.
			s.enqueueJobs(s.newJobs(3)...)
			results := s.leaseJobs(3)
			results[2].Outcome = bollard.JobReleased
			s.reportResults(results)
		},
		func(s edgeCaseFixture) { // A resent claim gets all of a bundle.
			s.enqueueJobs(s.newJobs(3)...)
			s.leaseJobs(3)
			s.serial--
			s.leaseJobs(3)
		},
		func(s edgeCaseFixture) { // A body that is too long for a bundle is stored intact.
			jobs := s.newJobs(3)
			jobs[1].Body = strings.Repeat(".", 1<<16)
			s.enqueueJobs(jobs...)
		},
		func(s edgeCaseFixture) { // Jobs of two sources keep their own ids and nonces.
			jobs := s.newJobs(4)
			jobs[2].Nonce.Source, jobs[3].Nonce.Source = s.source+1, s.source+1
			s.enqueueJobs(jobs...)
			s.enqueueJobs(jobs[3])
		},
		func(s edgeCaseFixture) { // A late resend replaces a finished bundle, although its jobs are sent separately.
			jobs := s.newJobs(3)
			for i := range jobs {
				jobs[i].Body += strings.Repeat(".", 1500)
			}
			s.enqueueJobs(jobs[0])
			s.enqueueJobs(jobs[1:]...)
			s.reportResults(s.leaseJobs(3))
			s.advanceClock(2 * bollard.NonceTTL)
			s.enqueueJobs(jobs...)
		},
	}
	compareEngines(t, func(r *scenarioRun) {
		for i, edgeCase := range edgeCases {
			s := edgeCaseFixture{newQueueFixture(r), bollard.Key{Kind: bollard.KindQueue, Name: strconv.Itoa(i)}}
			edgeCase(s)
			stats, err := s.store.QueueGet(s.ctx, bollard.QueueGetRequest{Queue: s.key})
			s.recordStep(stats, err)
			s.leaseJobs(bollard.MaxJobBatchSize)
		}
	}, func(t *testing.T, r *scenarioRun, server *testserver.Server) {
		for i := range edgeCases {
			if err := testserver.CheckQueue(r.ctx, server.Client, strconv.Itoa(i)); err != nil {
				t.Errorf("case %d: %v", i, err)
			}
		}
	})
}

type edgeCaseFixture struct {
	*queueFixture
	key bollard.Key
}

func (s edgeCaseFixture) newJobs(n int) []bollard.NewJob {
	jobs := make([]bollard.NewJob, n)
	for i := range jobs {
		jobs[i] = bollard.NewJob{Nonce: s.newNonce(), Priority: 2, Body: strconv.Itoa(i)}
	}
	return jobs
}

func (s edgeCaseFixture) enqueueJobs(jobs ...bollard.NewJob) {
	s.recordStep(s.store.JobAddMany(s.ctx, bollard.JobAddManyRequest{Queue: s.key, Jobs: jobs}))
}

// leaseJobs claims jobs, and returns a success for each.
func (s edgeCaseFixture) leaseJobs(maxJobs int) (results []bollard.JobResult) {
	r := bollard.JobClaimRequest{Queue: s.key, Token: s.newNonce(), MaxJobs: maxJobs, Lease: time.Hour, MaxAttempts: 3}
	reply, err := s.store.JobClaim(s.ctx, r)
	s.recordStep(reply, err)
	for _, job := range reply.Jobs {
		results = append(results, bollard.JobResult{ID: job.ID, Token: r.Token, Outcome: bollard.JobSucceeded})
	}
	return results
}

func (s edgeCaseFixture) reportResults(results []bollard.JobResult) {
	s.recordStep(s.store.JobSettle(s.ctx, bollard.JobSettleRequest{Queue: s.key, Results: results, Keep: bollard.JobRetention{Completed: -1}}))
}
