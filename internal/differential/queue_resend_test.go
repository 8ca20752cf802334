package differential

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
)

// An enqueue that is resent after its nonce has expired may run a job twice, but affects no other
// job. Engines differ in which jobs run twice, so there is no comparison with the memory engine.
func TestQueue_LateResendKeepsInvariants(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	const rounds = 40
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		r := newServerRun(t, seed, server)
		for round := range rounds {
			s := resendFixture{T: t, queueFixture: newQueueFixture(r), pending: map[string]bool{}}
			s.key, s.transcript = bollard.Key{Kind: bollard.KindQueue, Name: fmt.Sprint(round)}, nil
			s.resendJobs()
			s.finishAllJobs()
			stats, err := s.store.QueueGet(s.ctx, bollard.QueueGetRequest{Queue: s.key})
			if s.requireNoError("stats", err); stats != (bollard.QueueGetReply{}) {
				s.requireNoError("stats", fmt.Errorf("the queue has %+v", stats))
			}
			s.requireNoError("check", testserver.CheckQueue(s.ctx, server.Client, s.key.Name))
			server.Do("FLUSHALL")
			s.advanceClock(0)
		}
	}
}

type resendFixture struct {
	*testing.T
	*queueFixture
	key     bollard.Key
	held    []bollard.JobLease
	pending map[string]bool // for each job that was accepted, whether it has yet to run
}

func (s *resendFixture) requireNoError(step string, err error) {
	s.Helper()
	if s.recordStep(step); err != nil {
		s.Fatalf("%v, after\n%s", err, strings.Join(s.transcript, "\n"))
	}
}

// resendJobs sends ranges of one request. The body sizes make each range bundle differently.
func (s *resendFixture) resendJobs() {
	jobs := make([]bollard.NewJob, 8)
	for i := range jobs {
		jobs[i] = bollard.NewJob{Nonce: s.newNonce(), Priority: 2, Body: strings.Repeat(".", pickRandom(s.scenarioRun, 0, 1500, 1500, 2000))}
	}
	for step := range 12 {
		switch n := s.IntN(11); {
		case n < 3 || step == 0:
			s.advanceClock(2 * bollard.NonceTTL)
			part := jobs[s.IntN(4) : len(jobs)-s.IntN(3)]
			outcomes, err := s.store.JobAddMany(s.ctx, bollard.JobAddManyRequest{Queue: s.key, Jobs: part})
			s.requireNoError(fmt.Sprint("add from ", part[0].Nonce.Serial, outcomes), err)
			for i, job := range part {
				if _, known := s.pending[job.Nonce.JobID()]; !known && outcomes[i].Err == nil {
					s.pending[job.Nonce.JobID()] = true
				}
			}
		case n < 6:
			s.leaseJobs(1 + s.IntN(9))
		case n < 9:
			s.reportResults(pickRandom(s.scenarioRun, -1, -1, 3), pickRandom(s.scenarioRun, bollard.JobSucceeded, bollard.JobSucceeded, bollard.JobFailed, bollard.JobReleased))
		case n < 10:
			_, err := s.store.JobList(s.ctx, bollard.JobListRequest{Queue: s.key, State: pickRandom(s.scenarioRun, bollard.JobRunning, bollard.JobCompleted), Limit: 9})
			s.requireNoError("list", err)
		default:
			r := bollard.JobControlRequest{Queue: s.key, ID: pickRandom(s.scenarioRun, jobs...).Nonce.JobID(), Action: pickRandom(s.scenarioRun, bollard.JobCancel, bollard.JobDelete)}
			err := s.store.JobControl(s.ctx, r)
			if s.recordStep(r, err); err == nil {
				s.pending[r.ID] = false
			}
		}
	}
}

func (s *resendFixture) leaseJobs(maxJobs int) {
	r := bollard.JobClaimRequest{Queue: s.key, Token: s.newNonce(), MaxJobs: maxJobs, Lease: pickRandom(s.scenarioRun, time.Second, time.Hour), MaxAttempts: 100}
	reply, err := s.store.JobClaim(s.ctx, r)
	for _, job := range reply.Jobs {
		s.pending[job.ID], s.held = false, append(s.held, bollard.JobLease{ID: job.ID, Token: r.Token})
	}
	s.requireNoError(fmt.Sprint("claim ", maxJobs, r.Lease, s.held), err)
}

func (s *resendFixture) reportResults(maxCompletedCount int, outcome bollard.JobOutcome) {
	r := bollard.JobSettleRequest{Queue: s.key, Keep: bollard.JobRetention{Completed: maxCompletedCount}}
	for _, lease := range s.held {
		r.Results = append(r.Results, bollard.JobResult{JobLease: lease, Outcome: outcome})
	}
	held, err := s.store.JobSettle(s.ctx, r)
	s.held = nil
	s.requireNoError(fmt.Sprint("settle ", maxCompletedCount, outcome, held), err)
}

// finishAllJobs runs the remaining jobs, and retains none. The last job triggers the final trim.
func (s *resendFixture) finishAllJobs() {
	for round := range 3 {
		if s.held = nil; round == 2 {
			s.requireNoError("add", s.store.JobAdd(s.ctx, bollard.JobAddRequest{Queue: s.key, Job: bollard.NewJob{Nonce: s.newNonce(), Priority: 2}}))
		}
		s.advanceClock(2 * time.Hour)
		s.leaseJobs(bollard.MaxJobBatchSize)
		s.reportResults(0, bollard.JobSucceeded)
	}
	for id, pending := range s.pending {
		if pending {
			s.requireNoError("finish", fmt.Errorf("job %s never ran", id))
		}
	}
}
