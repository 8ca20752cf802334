package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

const maxMetadataBytes = 64 << 10

var emptyJobSpec jobSpec

var errIDInUse = fmt.Errorf("%w: the job ID is in use", bollard.ErrConflict)

// Enqueue stores a job, and returns its id.
//
// The id is also returned with ErrConflict, when it is in use, and with ErrOutcomeUnknown,
// when the job may have been stored. With [Debounce] it is the id of the pending job,
// and empty with any error.
func (q *Queue[T]) Enqueue(ctx context.Context, v T, opts ...Option) (id string, err error) {
	r := bollard.JobAddRequest{Queue: q.key}
	if id, err = q.addJob(ctx, &r, v, opts); err == nil {
		return id, nil
	}
	return id, q.wrapError("queue.Enqueue", cmp.Or(id, r.Job.ID), err)
}

// addJob sets r.Job from v and opts, and sends r.
func (q *Queue[T]) addJob(ctx context.Context, r *bollard.JobAddRequest, v T, opts []Option) (id string, err error) {
	spec, err := q.initJobTemplate(ctx, &r.Job, opts)
	if err == nil {
		err = q.encodePayload(&r.Job, v, q.nonces.allocate(1))
	}
	switch {
	case err != nil:
		return "", err
	case spec.debounce.key != "":
		return q.debounceJob(ctx, r, spec.debounce)
	}
	return mapAddResult(&r.Job, q.store.JobAdd(ctx, *r))
}

// EnqueueMany stores a job for each value, in order and in few round trips, and
// returns their ids. The options apply to all, so [ID] is invalid with more than one value.
// With [Debounce] only the last value is stored, and all the ids are the same.
//
// If only some are stored, it returns an error that wraps a [bollard.BatchError].
// The id of a job that is known not to be stored is empty.
func (q *Queue[T]) EnqueueMany(ctx context.Context, values []T, opts ...Option) ([]string, error) {
	const op = "queue.EnqueueMany"
	jobs, spec, err := q.newJobs(ctx, values, opts)
	if err != nil || len(jobs) == 0 {
		return nil, q.wrapError(op, "", err)
	}
	if spec.debounce.key != "" {
		id, err := q.debounceJob(ctx, &bollard.JobAddRequest{Queue: q.key, Job: jobs[len(jobs)-1]}, spec.debounce)
		if err != nil {
			return nil, q.wrapError(op, "", err)
		}
		return slices.Repeat([]string{id}, len(jobs)), nil
	}
	outcomes, err := q.store.JobAddMany(ctx, bollard.JobAddManyRequest{Queue: q.key, Jobs: jobs})
	if err != nil {
		return nil, q.wrapError(op, "", err)
	}
	ids := make([]string, len(jobs))
	for i := range ids {
		ids[i], outcomes[i].Err = mapAddResult(&jobs[i], outcomes[i].Err)
	}
	return ids, errs.WrapBatch(op, q.keyWithID(""), ids, errs.FromOutcomes(outcomes))
}

// mapAddResult converts the store's result to the ID and error that the caller receives.
func mapAddResult(job *bollard.NewJob, err error) (string, error) {
	id := job.ID
	if id == "" {
		id = job.Nonce.JobID()
	}
	switch {
	case err == nil, errors.Is(err, bollard.ErrOutcomeUnknown):
		return id, err
	case errors.Is(err, bollard.ErrConflict):
		return id, errIDInUse
	}
	return "", err
}

func (q *Queue[T]) newJobs(ctx context.Context, values []T, opts []Option) ([]bollard.NewJob, *jobSpec, error) {
	if err := validate.ItemCount(len(values)); err != nil {
		return nil, nil, err
	}
	var jobTemplate bollard.NewJob
	spec, err := q.initJobTemplate(ctx, &jobTemplate, opts)
	if err != nil {
		return nil, nil, err
	}
	if jobTemplate.ID != "" && len(values) > 1 {
		return nil, nil, errs.Invalidf("%d jobs cannot share an ID; enqueue each separately", len(values))
	}
	jobs, firstNonce := make([]bollard.NewJob, len(values)), q.nonces.allocate(len(values))
	for i := range jobs {
		jobs[i] = jobTemplate
		if err := q.encodePayload(&jobs[i], values[i], offsetNonce(firstNonce, i)); err != nil {
			return nil, nil, fmt.Errorf("item %d: %w", i, err)
		}
	}
	return jobs, spec, nil
}

// initJobTemplate sets every field of an empty job except its nonce and its payload. It
// returns the applied options, which the caller must not modify.
func (q *untypedQueue) initJobTemplate(ctx context.Context, job *bollard.NewJob, opts []Option) (*jobSpec, error) {
	job.Priority, job.MaxAttempts, job.Body = Normal.encode(), q.options.MaxAttempts, encodeBodyHeader(0, nil)
	if len(opts) == 0 && q.options.OnEnqueue == nil { // avoids allocating a jobSpec
		return &emptyJobSpec, nil
	}
	s, err := applyOptions(*job, opts)
	if err != nil {
		return nil, err
	}
	if q.options.OnEnqueue != nil {
		if s.metadata == nil {
			s.metadata = map[string]string{}
		}
		q.options.OnEnqueue(ctx, q.key.Name, s.metadata)
	}
	if err := s.validateMetadata(); err != nil {
		return nil, err
	}
	*job = s.NewJob
	job.Body = encodeBodyHeader(s.timeout, s.metadata)
	return s, nil
}

func applyOptions(defaults bollard.NewJob, opts []Option) (*jobSpec, error) {
	s := &jobSpec{NewJob: defaults}
	for i, o := range opts {
		if o == nil {
			return nil, errs.Invalidf("option %d is nil", i)
		}
		if err := o.apply(s); err != nil {
			return nil, err
		}
	}
	if s.UniqueFor > 0 && s.ID == "" {
		return nil, errs.Invalidf("UniqueFor needs an ID")
	}
	return s, cmp.Or(s.validateDebounce(), s.validateMetadata())
}

func (s *jobSpec) validateMetadata() error {
	size := 0
	for key, value := range s.metadata {
		size += len(key) + len(value)
	}
	if size > maxMetadataBytes {
		return errs.Invalidf("the metadata has %d bytes; the maximum is 64 KiB", size)
	}
	return nil
}

func (q *Queue[T]) encodePayload(job *bollard.NewJob, v T, nonce bollard.Nonce) (err error) {
	job.Nonce = nonce
	job.Body, err = codec.EncodeAfter(job.Body, q.options.Codec, v)
	return err
}
