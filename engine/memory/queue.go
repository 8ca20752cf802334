package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
)

type queueState struct {
	store   *Store
	reports *table[workerReports]

	mu           sync.Mutex // guards the fields below, and every queue
	queues       map[string]*jobQueue
	paused       map[string]bool
	schedules    map[queueSchedule]int64 // the time of each schedule's last run
	expressions  map[queueSchedule]string
	idleClaimers map[string][]idleClaimer // by queue name, oldest first
}

type queueSchedule struct{ queue, schedule string }

func (st *queueState) init(s *Store) {
	st.store, st.reports = s, newTable[workerReports](s)
	st.close()
	s.tables = append(s.tables, st)
}

func (st *queueState) sweep() (freed bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, q := range st.queues {
		q.now = st.store.clock.now()
		freed = q.deleteExpiredEntries() || freed
	}
	st.deleteExpiredClaimers(st.store.clock.now())
	return freed
}

func (st *queueState) close() {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.queues, st.paused, st.schedules = map[string]*jobQueue{}, map[string]bool{}, map[queueSchedule]int64{}
	st.expressions, st.idleClaimers = map[queueSchedule]string{}, map[string][]idleClaimer{}
}

// withQueue runs f under the lock, with the queue's clock set. The queue is nil if it
// does not exist.
func withQueue[R any](ctx context.Context, s *Store, key bollard.Key, f func(*jobQueue) (R, error)) (none R, _ error) {
	if err := s.checkAvailable(ctx); err != nil {
		return none, err
	}
	s.queues.mu.Lock()
	defer s.queues.mu.Unlock()
	q := s.queues.queues[key.Name]
	if q != nil {
		q.now = s.clock.now()
	}
	return f(q)
}

func (s *Store) publishQueueEvent(name, id string) { s.hub.Notify(topic{bollard.KindQueue, name}, id) }

// QueueGet implements [bollard.QueueStore].
func (s *Store) QueueGet(ctx context.Context, r bollard.QueueGetRequest) (bollard.QueueGetReply, error) {
	return withQueue(ctx, s, r.Queue, func(q *jobQueue) (bollard.QueueGetReply, error) {
		n := bollard.QueueGetReply{Paused: s.queues.paused[r.Queue.Name]}
		if q == nil {
			return n, nil
		}
		q.promoteDueJobs()
		for i := range bollard.MaxJobPriority {
			n.Ready += int64(q.ready[i].Len())
			n.Delayed += int64(q.delayed[i].Len() + q.groupedDelayed[i].Len())
		}
		n.Running, n.Blocked = int64(q.running.Len()), int64(q.blocked.Len())
		n.Completed, n.Dead = int64(q.completed.Len()+q.retainedCompleted.Len()), int64(q.dead.Len()+q.retainedDead.Len())
		if r.WithReadyAge {
			n.ReadyAge = q.getReadyAge()
		}
		return n, nil
	})
}

func (q *jobQueue) getReadyAge() (age time.Duration) {
	for _, index := range q.ready {
		for _, cursor := range []bollard.JobCursor{{}, {At: groupFrontTimestamp}} {
			for _, j := range appendJobsAfter(nil, index, cursor, 1) {
				age = max(age, q.getAge(j.readyAt))
			}
		}
	}
	return age
}

// getAge returns the time since timestamp, or zero if that is in the future.
func (q *jobQueue) getAge(timestamp int64) time.Duration {
	return time.Duration(max(q.now-timestamp, 0)) * time.Microsecond
}

// QueueControl implements [bollard.QueueStore].
func (s *Store) QueueControl(ctx context.Context, r bollard.QueueControlRequest) error {
	st, name := &s.queues, r.Queue.Name
	_, err := withQueue(ctx, s, r.Queue, func(q *jobQueue) (none struct{}, _ error) {
		switch r.Action {
		case bollard.QueuePause:
			st.paused[name] = true
		case bollard.QueueResume:
			delete(st.paused, name)
			s.publishQueueEvent(name, bollard.QueueChanged)
		case bollard.QueueClear:
			if q != nil {
				q.addUsage(-q.size)
				delete(st.queues, name)
			}
			delete(st.idleClaimers, name)
			s.publishQueueEvent(name, bollard.QueueRevoked)
			s.publishQueueEvent(name, bollard.QueueChanged)
		case bollard.QueueUnschedule:
			delete(st.schedules, queueSchedule{name, r.Schedule})
			delete(st.expressions, queueSchedule{name, r.Schedule})
		}
		return none, nil
	})
	return err
}

// QueueSchedule implements [bollard.QueueStore].
func (s *Store) QueueSchedule(ctx context.Context, r bollard.QueueScheduleRequest) (bollard.QueueScheduleReply, error) {
	return withQueue(ctx, s, r.Queue, func(*jobQueue) (bollard.QueueScheduleReply, error) {
		now, key := s.clock.now(), queueSchedule{r.Queue.Name, r.Schedule}
		previous := s.queues.expressions[key]
		isChanged := r.Expression != "" && previous != "" && r.Expression != previous
		if _, exists := s.queues.schedules[key]; !exists || isChanged {
			s.queues.schedules[key] = now
		}
		if r.Expression != "" {
			s.queues.expressions[key] = r.Expression
		}
		return bollard.QueueScheduleReply{LastRunAt: time.UnixMicro(s.queues.schedules[key]), Now: time.UnixMicro(now)}, nil
	})
}

// QueueListSchedules implements [bollard.QueueStore].
func (s *Store) QueueListSchedules(ctx context.Context, r bollard.QueueListSchedulesRequest) ([]bollard.QueueScheduleInfo, error) {
	return withQueue(ctx, s, r.Queue, func(*jobQueue) (schedules []bollard.QueueScheduleInfo, _ error) {
		for key, lastRunAt := range s.queues.schedules {
			if key.queue == r.Queue.Name {
				schedules = append(schedules, bollard.QueueScheduleInfo{Name: key.schedule, Expression: s.queues.expressions[key], LastRunAt: time.UnixMicro(lastRunAt)})
			}
		}
		slices.SortFunc(schedules, func(a, b bollard.QueueScheduleInfo) int { return cmp.Compare(a.Name, b.Name) })
		return schedules, nil
	})
}

// QueueList implements [bollard.QueueStore].
func (s *Store) QueueList(ctx context.Context, _ bollard.QueueListRequest) ([]string, error) {
	return withQueue(ctx, s, bollard.Key{}, func(*jobQueue) ([]string, error) {
		names := slices.AppendSeq(slices.Collect(maps.Keys(s.queues.queues)), maps.Keys(s.queues.paused))
		slices.Sort(names)
		return slices.Compact(names), nil
	})
}
