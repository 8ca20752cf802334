package differential

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
)

var queueNames = []string{"a", "b:{c}"}

func TestQueue_RandomOperations(t *testing.T) {
	t.Parallel()
	compareEngines(t, func(r *scenarioRun) { newQueueFixture(r).runRandomSteps(450) }, func(t *testing.T, r *scenarioRun, server *testserver.Server) {
		for s, round := newQueueFixture(r), 0; round < 8; round++ {
			checkStoredQueues(t, server)
			s.runRandomSteps(10)
		}
		// Once everything has expired, a claim leaves no deduplication entry, and Clear leaves no key.
		r.advanceClock(year)
		for _, name := range queueNames {
			key := bollard.Key{Kind: bollard.KindQueue, Name: name}
			_ = r.store.QueueControl(r.ctx, bollard.QueueControlRequest{Queue: key, Action: bollard.QueuePause})
			_, _ = r.store.JobClaim(r.ctx, bollard.JobClaimRequest{Queue: key, MaxJobs: 1})
			if n := server.Client.HLen(r.ctx, bollard.Keys{}.Key(key)+"marks").Val(); n > 1 {
				t.Fatalf("queue %q keeps %d deduplication entries", name, n-1)
			}
			for _, action := range []bollard.QueueAction{bollard.QueueResume, bollard.QueueClear, bollard.QueueUnschedule} {
				_ = r.store.QueueControl(r.ctx, bollard.QueueControlRequest{Queue: key, Action: action, Schedule: "s"})
			}
		}
		if keys := server.ListKeys(); len(keys) != 1 {
			t.Fatalf("remaining keys: %q", keys)
		}
	})
}

// queueFixture records its requests, so that it can resend them.
type queueFixture struct {
	*scenarioRun
	source, serial uint64
	adds           []bollard.JobAddRequest
	claims         []bollard.JobClaimRequest
	settles        []bollard.JobSettleRequest
	leases         map[string][]bollard.JobLease
	generatedIDs   []string // ids
	// features selects what format 2 adds to the random requests.
	features  queueFeatures
	debounces []bollard.JobDebounceRequest
}

func newQueueFixture(r *scenarioRun) *queueFixture {
	return &queueFixture{scenarioRun: r, source: r.Uint64(), leases: map[string][]bollard.JobLease{}}
}

func (s *queueFixture) runRandomSteps(steps int) {
	for range steps {
		key := bollard.Key{Kind: bollard.KindQueue, Name: queueNames[s.IntN(5)/4]}
		if s.features != (queueFeatures{}) && s.IntN(5) == 0 {
			s.runExtensionStep(key)
		}
		switch n := s.IntN(100); {
		case n < 10:
			s.advanceClock(pickRandom(s.scenarioRun, time.Microsecond, time.Millisecond, time.Second-time.Microsecond, time.Second, time.Second, 170*time.Second))
		case n < 11:
			s.runLargeBatch(key)
		case n < 34:
			s.addJobs(key)
		case n < 52:
			s.claimJobs(key)
		case n < 72:
			s.settleJobs(key)
		case n < 76:
			r := bollard.JobExtendRequest{Queue: key, Leases: s.pickLeases(key), Lease: s.pickDuration() + time.Second}
			held, err := s.store.JobExtend(s.ctx, r)
			s.recordStep(r, held, err)
		case n < 86:
			r := bollard.JobControlRequest{Queue: key, ID: s.pickID(), Action: pickRandom(s.scenarioRun, bollard.JobCancel, bollard.JobRetry, bollard.JobDelete)}
			s.recordStep(r, s.store.JobControl(s.ctx, r))
		case n < 89:
			r := bollard.QueueControlRequest{Queue: key, Action: pickRandom(s.scenarioRun, bollard.QueuePause, bollard.QueueResume, bollard.QueueResume,
				bollard.QueueResume, bollard.QueueResume, bollard.QueueResume, bollard.QueueUnschedule, bollard.QueueClear), Schedule: "s"}
			s.recordStep(r, s.store.QueueControl(s.ctx, r))
		case n < 92:
			s.reportWorker(key.Name)
		default:
			s.inspectQueue(key)
		}
	}
}

func (s *queueFixture) pickCustomID() string { return fmt.Sprint("id", s.IntN(12)) }

// pickID returns an ID that a job may have.
func (s *queueFixture) pickID() string {
	if s.generatedIDs == nil || s.IntN(2) == 0 {
		return s.pickCustomID()
	}
	return pickRandom(s.scenarioRun, s.generatedIDs[max(len(s.generatedIDs)-60, 0):]...)
}

func (s *queueFixture) pickDuration() time.Duration {
	return pickRandom(s.scenarioRun, 0, time.Millisecond, time.Second, 2*time.Second, time.Minute)
}

func (s *queueFixture) newNonce() bollard.Nonce {
	s.serial++
	return bollard.Nonce{Source: s.source, Serial: s.serial}
}

func (s *queueFixture) pickRetention() bollard.JobRetention {
	return bollard.JobRetention{Completed: pickRandom(s.scenarioRun, -1, -1, 5, 0), Dead: pickRandom(s.scenarioRun, -1, -1, -1, 3)}
}

// pickRecent picks one of the last 12 values.
func pickRecent[T any](r *scenarioRun, from []T) T {
	return pickRandom(r, from[max(len(from)-12, 0):]...)
}

func (s *queueFixture) newJob(hasDefaultOptions bool) bollard.NewJob {
	job := bollard.NewJob{Nonce: s.newNonce(), ID: pickRandom(s.scenarioRun, s.pickCustomID(), fmt.Sprint(s.source, s.serial)), Body: fmt.Sprint("body", s.serial), Priority: 2}
	if !hasDefaultOptions {
		job.Priority, job.MaxAttempts = 1+s.IntN(bollard.MaxJobPriority), s.IntN(3)
		job.Delay, job.UniqueFor = pickRandom(s.scenarioRun, 0, s.pickDuration()), pickRandom(s.scenarioRun, 0, 0, 0, s.pickDuration())
		job.At = pickRandom(s.scenarioRun, time.Time{}, time.Time{}, s.now.Add(s.pickDuration()-time.Second))
	}
	s.extendJob(&job)
	return job
}

func (s *queueFixture) addJobs(key bollard.Key) {
	hasDefaultOptions := s.IntN(2) == 0
	r := bollard.JobAddRequest{Queue: key, Job: s.newJob(hasDefaultOptions)}
	switch n := s.IntN(10); {
	case n < 3:
		many := bollard.JobAddManyRequest{Queue: key, Jobs: []bollard.NewJob{r.Job, s.newJob(hasDefaultOptions), s.newJob(hasDefaultOptions)}}
		if n == 0 && s.adds != nil {
			many.Jobs = append(many.Jobs, pickRandom(s.scenarioRun, r.Job, pickRecent(s.scenarioRun, s.adds).Job))
		}
		outcomes, err := s.store.JobAddMany(s.ctx, many)
		s.recordStep(many, outcomes, err)
	case n < 5 && s.adds != nil:
		r = pickRecent(s.scenarioRun, s.adds)
	case n == 5:
		schedule, err := s.store.QueueSchedule(s.ctx, bollard.QueueScheduleRequest{Queue: key, Schedule: "s", Expression: pickRandom(s.scenarioRun, "", "@daily", "@daily", "@hourly")})
		s.recordStep(schedule, err)
		r.Advance = bollard.ScheduleAdvance{Schedule: "s", From: pickRandom(s.scenarioRun, schedule.LastRunAt, schedule.LastRunAt, epoch), To: s.now}
	}
	s.adds = append(s.adds, r)
	s.recordStep(r, s.store.JobAdd(s.ctx, r))
}

// runLargeBatch runs more jobs at once than fit in one chunk, and settles most.
func (s *queueFixture) runLargeBatch(key bollard.Key) {
	add := bollard.JobAddManyRequest{Queue: key}
	for range 30 + s.IntN(50) {
		job := s.newJob(true)
		if s.IntN(40) == 0 {
			job.ID += strings.Repeat(".", pickRandom(s.scenarioRun, 40, 300))
		}
		add.Jobs = append(add.Jobs, job)
	}
	outcomes, err := s.store.JobAddMany(s.ctx, add)
	s.recordStep(add, outcomes, err)
	s.drainJobs(key, len(add.Jobs), 8)
	s.inspectQueue(key)
}

// drainJobs claims jobs, and completes all but about one in skipInterval.
func (s *queueFixture) drainJobs(key bollard.Key, jobs, skipInterval int) {
	claim := bollard.JobClaimRequest{Queue: key, Token: s.newNonce(), MaxJobs: jobs, Lease: time.Second, MaxAttempts: 3, Keep: s.pickRetention()}
	reply, err := s.store.JobClaim(s.ctx, claim)
	s.recordStep(claim, reply, err)
	s.claims = append(s.claims, claim)
	settle := bollard.JobSettleRequest{Queue: key, Keep: bollard.JobRetention{Completed: pickRandom(s.scenarioRun, -1, 40, 13), Dead: -1}}
	for _, job := range reply.Jobs {
		lease := bollard.JobLease{ID: job.ID, Token: claim.Token}
		if s.IntN(skipInterval) == 0 {
			s.leases[key.Name] = append(s.leases[key.Name], lease)
		} else {
			settle.Results = append(settle.Results, bollard.JobResult{JobLease: lease, Outcome: bollard.JobSucceeded})
		}
	}
	held, err := s.store.JobSettle(s.ctx, settle)
	s.recordStep(settle, held, err)
	s.settles = append(s.settles, settle)
}

func (s *queueFixture) claimJobs(key bollard.Key) {
	r := bollard.JobClaimRequest{
		Queue: key, Token: s.newNonce(), MaxJobs: 1 + s.IntN(7), Lease: s.pickDuration() + time.Second, MaxAttempts: 3, WakeWhenIdle: s.serial%2 == 0, Keep: s.pickRetention(),
		MaxRunning: pickRandom[int64](s.scenarioRun, 0, 0, 6), MaxStarts: pickRandom[int64](s.scenarioRun, 0, 0, 4), Per: 2 * time.Second,
	}
	s.extendClaim(&r)
	if r.Token.Source += s.Uint64N(3); s.IntN(6) == 0 && s.claims != nil {
		r = pickRecent(s.scenarioRun, s.claims)
	}
	s.claims = append(s.claims, r)
	reply, err := s.store.JobClaim(s.ctx, r)
	s.recordStep(r, reply, err)
	for _, job := range reply.Jobs {
		s.leases[r.Queue.Name] = append(s.leases[r.Queue.Name], bollard.JobLease{ID: job.ID, Token: r.Token})
	}
}

// pickLeases may return a lease twice, and leases that are lost.
func (s *queueFixture) pickLeases(key bollard.Key) []bollard.JobLease {
	leases := []bollard.JobLease{{ID: s.pickID()}}[:s.IntN(5)/4]
	for known, n := s.leases[key.Name], 1+s.IntN(5); known != nil && n > 0; n-- {
		leases = append(leases, pickRecent(s.scenarioRun, known))
	}
	return leases
}

func (s *queueFixture) settleJobs(key bollard.Key) {
	r := bollard.JobSettleRequest{Queue: key, Keep: s.pickRetention()}
	succeed := s.IntN(3) == 0
	for _, lease := range s.pickLeases(key) {
		result := bollard.JobResult{JobLease: lease, Outcome: bollard.JobSucceeded}
		if !succeed {
			result.Outcome, result.Delay = bollard.JobOutcome(1+s.IntN(5)), s.pickDuration()
			result.Error, result.Nonce = fmt.Sprint("error", s.serial), pickRandom(s.scenarioRun, bollard.Nonce{}, s.newNonce())
		}
		if s.features.hasResults && s.IntN(3) == 0 {
			result.Result = fmt.Sprint("result", s.IntN(2))
		}
		r.Results = append(r.Results, result)
	}
	if s.IntN(6) == 0 && s.settles != nil {
		r = pickRecent(s.scenarioRun, s.settles)
	}
	s.settles = append(s.settles, r)
	held, err := s.store.JobSettle(s.ctx, r)
	s.recordStep(r, held, err)
}

func (s *queueFixture) inspectQueue(key bollard.Key) {
	stats, statsErr := s.store.QueueGet(s.ctx, bollard.QueueGetRequest{Queue: key, WithReadyAge: true})
	job, jobErr := s.store.JobGet(s.ctx, bollard.JobGetRequest{Queue: key, ID: s.pickID()})
	s.recordStep(stats, statsErr, job, jobErr)
	// Cursors and page boundaries differ between engines, so only complete lists are compared.
	r := bollard.JobListRequest{Queue: key, State: bollard.JobState(1 + s.IntN(6)), Priority: pickRandom(s.scenarioRun, 1, 2, 2, 3, 4), Limit: 2 + s.IntN(9)}
	var jobs []bollard.Job
	for {
		page, err := s.store.JobList(s.ctx, r)
		if jobs, r.After = append(jobs, page.Jobs...), page.Next; r.After == (bollard.JobCursor{}) {
			s.recordStep(r, jobs, err)
			return
		}
	}
}

func (s *queueFixture) reportWorker(name string) {
	keys := []bollard.Key{{Kind: bollard.KindWorker, Name: name}, {Kind: bollard.KindWorkerMetrics, Name: name, Scope: "hour", ID: "1"}}
	r := bollard.WorkerPutRequest{Worker: pickRandom(s.scenarioRun, "w1", "w2", "*"), Entries: []bollard.WorkerEntry{
		{Key: keys[0], Data: s.pickID(), TTL: s.pickDuration()}, {Key: keys[1], TTL: 5 * s.pickDuration()},
	}}
	put, putErr := s.store.WorkerPut(s.ctx, r)
	list, listErr := s.store.WorkerList(s.ctx, bollard.WorkerListRequest{Keys: keys})
	names, namesErr := s.store.QueueList(s.ctx, bollard.QueueListRequest{})
	s.recordStep(r, put, putErr, list, listErr, names, namesErr)
}

func checkStoredQueues(t *testing.T, server *testserver.Server) {
	t.Helper()
	for _, name := range queueNames {
		if err := testserver.CheckQueue(t.Context(), server.Client, name); err != nil {
			t.Fatalf("queue %q: %v", name, err)
		}
	}
}
