package differential

import (
	"fmt"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
)

// queueFeatures selects the features of format 2 that a fixture uses.
type queueFeatures struct {
	hasKeys, hasGroups bool
	hasResults         bool // and Retain, progress and watches
}

// Names that are prefixes of others, or that contain the bytes which delimit stored names.
var groupNames = []string{"a", "a\x00", "a\x00\x00b", "ab", "\xff"}

func TestQueue_RandomOperationsInFormat2(t *testing.T) {
	t.Parallel()
	for name, features := range map[string]queueFeatures{
		"keys and results": {hasKeys: true, hasResults: true}, "groups": {hasGroups: true}, "all": {true, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The first steps use no feature, so that the queue is upgraded with jobs in every state.
			scenario := func(r *scenarioRun) {
				s := newQueueFixture(r)
				s.runRandomSteps(40)
				s.features = features
				s.runRandomSteps(260)
			}
			compareEngines(t, scenario, func(t *testing.T, r *scenarioRun, server *testserver.Server) {
				s := newQueueFixture(r)
				s.features = features
				for range 12 {
					checkStoredQueues(t, server)
					s.runRandomSteps(5)
				}
			})
		})
	}
}

// extendJob gives a job the options of the fixture's features, or a generated ID so that it can be bundled.
func (s *queueFixture) extendJob(job *bollard.NewJob) {
	if s.features == (queueFeatures{}) {
		return
	}
	if s.IntN(3) == 0 {
		job.ID, s.generatedIDs = "", append(s.generatedIDs, job.Nonce.JobID())
	}
	if s.features.hasKeys && s.IntN(2) == 0 {
		job.OrderKey = pickRandom(s.scenarioRun, groupNames...)
	}
	if s.features.hasGroups && s.IntN(3) > 0 {
		job.Group = pickRandom(s.scenarioRun, groupNames...)
	}
	if s.features.hasResults && s.IntN(3) == 0 {
		job.Retain = s.pickDuration()
	}
}

func (s *queueFixture) extendClaim(r *bollard.JobClaimRequest) {
	r.ReportDead = s.serial%3 > 0
	if s.features.hasGroups {
		r.Group = bollard.JobGroupLimits{
			MaxRunning: pickRandom[int64](s.scenarioRun, 0, 1, 3), MaxStarts: pickRandom[int64](s.scenarioRun, 0, 0, 2, 5),
			Per: 2 * time.Second,
		}
	}
}

func (s *queueFixture) runExtensionStep(key bollard.Key) {
	switch n := s.IntN(8); {
	case n < 2 && s.features.hasKeys:
		s.debounceJob(key)
	case n < 3:
		r := bollard.JobControlRequest{Queue: key, ID: s.pickID(), Action: bollard.JobRunNow}
		s.recordStep(r, s.store.JobControl(s.ctx, r))
	case n < 4 && s.features.hasResults:
		r := bollard.JobExtendRequest{Queue: key, Leases: s.pickLeases(key), Lease: s.pickDuration()}
		progress := bollard.JobProgress{Done: s.Int64N(3), Total: pickRandom[int64](s.scenarioRun, 0, 2, 1<<53-1)}
		r.Progress = &progress
		held, err := s.store.JobExtend(s.ctx, r)
		s.recordStep(r.Leases, r.Lease, progress, held, err)
	case n < 6 && s.features.hasResults:
		s.watchJob(key)
	default:
		r := bollard.QueueListGroupsRequest{
			Queue: key, OrderKeys: s.IntN(2) == 0, After: pickRandom(s.scenarioRun, "", "", "a", "a\x00\x00"), Limit: 1 + s.IntN(5),
		}
		page, err := s.store.QueueListGroups(s.ctx, r)
		schedules, schedulesErr := s.store.QueueListSchedules(s.ctx, bollard.QueueListSchedulesRequest{Queue: key})
		s.recordStep(r, page, err, schedules, schedulesErr)
	}
}

// watchJob watches a job, which may be in a new bundle.
func (s *queueFixture) watchJob(key bollard.Key) {
	r := bollard.JobControlRequest{Queue: key, ID: s.pickID(), Action: bollard.JobWatch, Retain: s.pickDuration()}
	if s.IntN(2) == 0 {
		add := bollard.JobAddManyRequest{Queue: key}
		for range 3 {
			job := bollard.NewJob{Nonce: s.newNonce(), Body: "bundled", Priority: bollard.MaxJobPriority}
			add.Jobs, s.generatedIDs = append(add.Jobs, job), append(s.generatedIDs, job.Nonce.JobID())
		}
		outcomes, err := s.store.JobAddMany(s.ctx, add)
		s.recordStep(add, outcomes, err)
		r.ID = pickRandom(s.scenarioRun, add.Jobs...).Nonce.JobID()
	}
	s.recordStep(r, s.store.JobControl(s.ctx, r))
}

func (s *queueFixture) debounceJob(key bollard.Key) {
	r := bollard.JobDebounceRequest{Key: pickRandom(s.scenarioRun, groupNames[:2]...)}
	r.Queue, r.Job = key, s.newJob(false)
	r.Job.ID, r.Job.At, r.Job.UniqueFor, r.Job.OrderKey = "", time.Time{}, 0, ""
	r.Job.Delay, r.Job.Body = s.pickDuration(), fmt.Sprint("debounced", s.serial)
	r.MaxDelay = r.Job.Delay + s.pickDuration()
	if s.IntN(6) == 0 && s.debounces != nil {
		r = pickRecent(s.scenarioRun, s.debounces)
	}
	id, err := s.store.JobDebounce(s.ctx, r)
	s.recordStep(r, id, err)
	s.debounces, s.generatedIDs = append(s.debounces, r), append(s.generatedIDs, id)
}
