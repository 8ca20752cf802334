package differential

import (
	"slices"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
)

// Cursors differ between engines, so this checks the pagination guarantee instead of a transcript.
func TestQueue_PaginationReturnsEachRemainingJobOnce(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	key := bollard.Key{Kind: bollard.KindQueue, Name: queueNames[0]}
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		for _, state := range []bollard.JobState{bollard.JobReady, bollard.JobRunning, bollard.JobCompleted} {
			s := pagingFixture{t, newQueueFixture(newServerRun(t, seed, server)), key}
			for range 12 {
				s.enqueueJobs(12 + s.IntN(20))
			}
			s.runJobs(60, -1, true)
			s.runJobs(60, -1, false)

			// Unlike a list, a get leaves bundles as they are.
			before := slices.DeleteFunc(slices.Clone(s.generatedIDs), func(id string) bool { return s.getState(id) != state })
			if state != bollard.JobReady && len(before) != 60 {
				t.Fatalf("-seed=%d: %d jobs are in state %d", seed, len(before), state)
			}
			r := bollard.JobListRequest{Queue: key, State: state, Priority: 2}
			var found []string
			for more := true; more; more = r.After != (bollard.JobCursor{}) {
				r.Limit = 1 + s.IntN(6)
				page, err := s.store.JobList(s.ctx, r)
				if s.requireNoError(err); len(page.Jobs) > r.Limit {
					t.Fatalf("-seed=%d: a page of %d has %d jobs", seed, r.Limit, len(page.Jobs))
				}
				for _, job := range page.Jobs {
					found = append(found, job.ID)
				}
				if r.After = page.Next; found != nil {
					s.modifyQueue(before[max(slices.Index(before, found[len(found)-1])-2, 0):])
				}
			}
			hasLeftState := func(id string) bool { return !slices.Contains(before, id) || s.getState(id) != state }
			found = slices.DeleteFunc(found, hasLeftState)
			if expected := slices.DeleteFunc(slices.Clone(before), hasLeftState); !slices.Equal(found, expected) {
				t.Fatalf("-seed=%d: in state %d, paging found\n%v\nexpected\n%v", seed, state, found, expected)
			}
			checkStoredQueues(t, server)
		}
	}
}

type pagingFixture struct {
	*testing.T
	*queueFixture
	key bollard.Key
}

func (s pagingFixture) requireNoError(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

// getState returns zero for a job that does not exist.
func (s pagingFixture) getState(id string) bollard.JobState {
	job, _ := s.store.JobGet(s.ctx, bollard.JobGetRequest{Queue: s.key, ID: id})
	return job.State
}

func (s pagingFixture) enqueueJobs(n int) {
	r := bollard.JobAddManyRequest{Queue: s.key}
	for i := range n {
		r.Jobs = append(r.Jobs, bollard.NewJob{Nonce: s.newNonce(), Priority: 2})
		r.Jobs[i].Nonce.Serial += 1 << 63 // which gives the longest ids
		s.generatedIDs = append(s.generatedIDs, r.Jobs[i].Nonce.JobID())
	}
	_, err := s.store.JobAddMany(s.ctx, r)
	s.requireNoError(err)
}

func (s pagingFixture) runJobs(n, maxCompletedCount int, completes bool) {
	claim := bollard.JobClaimRequest{Queue: s.key, Token: s.newNonce(), MaxJobs: n, Lease: time.Hour, MaxAttempts: 3}
	reply, err := s.store.JobClaim(s.ctx, claim)
	if s.requireNoError(err); !completes {
		return
	}
	settle := bollard.JobSettleRequest{Queue: s.key, Keep: bollard.JobRetention{Completed: maxCompletedCount}}
	for _, job := range reply.Jobs {
		settle.Results = append(settle.Results, bollard.JobResult{ID: job.ID, Token: claim.Token, Outcome: bollard.JobSucceeded})
	}
	_, err = s.store.JobSettle(s.ctx, settle)
	s.requireNoError(err)
}

// modifyQueue claims and trims jobs, or removes one of the first five of nearbyIDs.
func (s pagingFixture) modifyQueue(nearbyIDs []string) {
	if s.IntN(3) == 0 {
		s.runJobs(1+s.IntN(4), 58, true)
		return
	}
	r := bollard.JobControlRequest{Queue: s.key, ID: pickRandom(s.scenarioRun, nearbyIDs[:min(5, len(nearbyIDs))]...), Action: pickRandom(s.scenarioRun, bollard.JobCancel, bollard.JobDelete)}
	_ = s.store.JobControl(s.ctx, r) // the job may be deleted, or its state may not allow the action
}
