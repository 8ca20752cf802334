package memory

import (
	"context"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
)

type workflowRecord struct {
	bollard.Workflow
	unfinishedCount int
	versions        map[int]int64 // by step, of its latest status that was not final
}

// workflowChange modifies a record, which is zero if there is none, and reports whether it did.
type workflowChange func(record *workflowRecord, now int64) bool

// withWorkflow applies change under the lock of key, and returns a copy of the record.
func (s *Store) withWorkflow(ctx context.Context, key bollard.Key, noGraph bool, change workflowChange) (reply bollard.Workflow, err error) {
	const versionSize = 32
	if err := s.checkAvailable(ctx); err != nil {
		return reply, err
	}
	s.workflows.withEntry(key, func(sh *shard[workflowRecord], hash uint64, e *entry[workflowRecord]) {
		var record workflowRecord
		now := s.clock.now()
		if e != nil && (e.expiresAt == 0 || e.expiresAt > now) {
			record = e.value
		}
		if change(&record, now) {
			var expiresAt int64
			if record.unfinishedCount == 0 {
				record.FinishedAt, expiresAt = time.UnixMicro(now), now+bollard.WorkflowRetention.Microseconds()
			}
			e = sh.findOrAdd(hash, &key)
			e.value = record
			sh.resize(e, int64(len(record.Graph)+len(record.Outcomes)+versionSize*len(record.versions)))
			sh.setExpiry(e, expiresAt, now)
		}
		reply = record.Workflow
		reply.Outcomes = slices.Clone(reply.Outcomes)
	})
	if reply.CreatedAt.IsZero() {
		return reply, bollard.ErrNotFound
	}
	if noGraph {
		reply.Graph = ""
	}
	return reply, nil
}

// WorkflowCreate implements [bollard.WorkflowStore].
func (s *Store) WorkflowCreate(ctx context.Context, r bollard.WorkflowCreateRequest) (bollard.Workflow, error) {
	return s.withWorkflow(ctx, r.Key, true, func(record *workflowRecord, now int64) bool {
		if !record.CreatedAt.IsZero() {
			return false
		}
		*record = workflowRecord{
			Outcomes: make([]bollard.StepOutcome, r.StepCount), Graph: r.Graph, CreatedAt: time.UnixMicro(now),
			unfinishedCount: r.StepCount, versions: map[int]int64{},
		}
		return true
	})
}

// WorkflowGet implements [bollard.WorkflowStore].
func (s *Store) WorkflowGet(ctx context.Context, r bollard.WorkflowGetRequest) (bollard.Workflow, error) {
	return s.withWorkflow(ctx, r.Key, r.NoGraph, func(*workflowRecord, int64) bool { return false })
}

// WorkflowUpdate implements [bollard.WorkflowStore].
func (s *Store) WorkflowUpdate(ctx context.Context, r bollard.WorkflowUpdateRequest) (bollard.Workflow, error) {
	return s.withWorkflow(ctx, r.Key, r.NoGraph, func(record *workflowRecord, _ int64) (isChanged bool) {
		for _, update := range r.Updates {
			isChanged = record.mergeStatus(update) || isChanged
		}
		return isChanged
	})
}

func (w *workflowRecord) mergeStatus(update bollard.StepUpdate) (isChanged bool) {
	if update.Index >= len(w.Outcomes) {
		return false
	}
	previous := w.Outcomes[update.Index]
	switch {
	case previous.IsFinal():
		return false
	case update.Outcome.IsFinal():
		w.unfinishedCount--
	case update.Version > w.versions[update.Index]:
		w.versions[update.Index] = update.Version
	default:
		return false
	}
	if update.Outcome != previous && (previous.IsFailure() || update.Outcome.IsFailure()) {
		w.Revision++
	}
	w.Outcomes[update.Index] = update.Outcome
	return true
}
