// Package queue runs jobs in the background, on any of the processes that share a
// store.
//
// [Queue.Enqueue] stores a job, and [Queue.Work] runs a handler on it. A job runs
// at least once: it is retried with exponential backoff until it succeeds or exhausts
// its attempts, and it is requeued if its worker crashes. Handlers must be idempotent.
package queue

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"sync"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Queue holds jobs whose payloads have type T. It is safe for concurrent use.
type Queue[T any] struct {
	*untypedQueue
}

// untypedQueue is the part of a queue that does not depend on its payload type.
type untypedQueue struct {
	store             bollard.Store
	key               bollard.Key
	options           Options
	claimTemplate     bollard.JobClaimRequest // every field except Token and MaxJobs
	nonces            nonceSource
	claimTokenSources sync.Pool // of *nonceSource, each with no claim in flight
	workflows         queueWorkflows
}

// New returns the queue with the given name. It does no I/O. It fails with ErrInvalid if
// the default codec would encode every T as {}.
//
// Only claiming jobs and reporting results apply o to what is stored. So a tool can open any
// queue as Queue[[]byte] with zero Options, to inspect, retry and cancel its jobs.
func New[T any](s bollard.Store, name string, o Options) (*Queue[T], error) {
	q := &untypedQueue{store: s, key: bollard.Key{Kind: bollard.KindQueue, Name: name}, options: o}
	if err := cmp.Or(validate.StoreAndName(s, name), q.applyQueueOptions(&o), codec.ValidateType[T](o.Codec)); err != nil {
		return nil, q.wrapError("queue.New", "", err)
	}
	q.nonces.source, q.workflows.store = rand.Uint64(), s
	q.claimTokenSources.New = func() any { return &nonceSource{source: rand.Uint64()} }
	return &Queue[T]{q}, nil
}

// Name returns the name given to New.
func (q *Queue[T]) Name() string { return q.key.Name }

func (q *untypedQueue) getLogger() *slog.Logger {
	return cmp.Or(q.options.Logger, slog.Default()).With("queue", q.key.Name)
}

func (q *untypedQueue) wrapError(op, id string, err error) error {
	return errs.Wrap(op, q.keyWithID(id), err)
}

// keyWithID returns the queue's key with an ID.
func (q *untypedQueue) keyWithID(id string) bollard.Key {
	return bollard.Key{Kind: q.key.Kind, Name: q.key.Name, ID: id}
}
