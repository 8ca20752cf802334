package queue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/notify"
)

// Handler is a queue and the function that runs its jobs, independent of the payload type.
type Handler struct {
	queue       *untypedQueue
	payloadType reflect.Type
	newTask     func(*bollard.Job, *lease) task
	concurrency *int // nil unless WithConcurrency set it
}

// task is a claimed job, bound to its handler function.
type task struct {
	timeout  time.Duration
	metadata map[string]string
	call     func(context.Context) error
}

// Handle pairs a queue with its handler function, for [Work].
func Handle[T any](q *Queue[T], handle func(context.Context, *Job[T]) error) Handler {
	if q == nil || q.untypedQueue == nil || handle == nil {
		return Handler{}
	}
	return Handler{queue: q.untypedQueue, payloadType: reflect.TypeFor[T](), newTask: func(stored *bollard.Job, l *lease) task {
		job, payload, err := q.decodeJobHeader(stored)
		job.lease = l
		return task{job.Timeout, job.Metadata, func(ctx context.Context) error {
			if err != nil {
				return err
			}
			data, err := codec.Decode[T](q.options.Codec, payload)
			if err != nil {
				return err
			}
			job.Data = data
			return handle(ctx, job)
		}}
	}}
}

// WithConcurrency returns a copy of h whose queue uses at most n of the pool's slots, so that
// its long jobs cannot occupy them all. n must be from 1 to WorkOptions.Concurrency.
func (h Handler) WithConcurrency(n int) Handler {
	h.concurrency = &n
	return h
}

func (h Handler) getMaxSlots(poolSize int) int {
	if h.concurrency == nil {
		return poolSize
	}
	return *h.concurrency
}

var (
	errGoexit         = errors.New("the handler called runtime.Goexit")
	errHandlerSkipped = errors.New("the Options.AroundRun hook returned nil without calling next")
)

// runAttempt runs the handler, submits its result and releases its slot.
func (w *worker) runAttempt(ctx context.Context, a *attempt) {
	w.startingHandlers.Done()
	// A job that crashes its process also fails the jobs that run beside it. Jitter on
	// later attempts keeps them from failing together until all are dead.
	if a.job.Attempt > 2 && a.job.LastError == bollard.JobLeaseExpiredMessage {
		_ = notify.Sleep(ctx, rand.N(min(w.claimTemplate.Lease/4, time.Second)), nil)
	}
	w.metrics.runningCount.Add(1)
	startedAt, err := time.Now(), errGoexit
	defer func() {
		w.metrics.runningCount.Add(-1)
		w.submitResult(w.runCtx, a, w.classifyResult(ctx, a, err, time.Since(startedAt)))
		w.slots.release(1)
	}()
	if ctx.Err() != nil {
		err = ctx.Err()
		return
	}
	if t := w.newTask(a.job, &a.lease); w.options.AroundRun == nil {
		err = w.callTask(ctx, a, t)
	} else {
		err = w.callTaskWithHook(ctx, a, t)
	}
}

// callTaskWithHook is callTask inside Options.AroundRun. It is a separate function because its
// large frame would make the stack of every handler goroutine grow.
func (w *worker) callTaskWithHook(ctx context.Context, a *attempt, t task) (err error) {
	defer recoverPanic(&err)
	var wasCalled atomic.Bool
	job := a.job
	err = w.options.AroundRun(ctx, Run{
		Queue: w.key.Name, ID: job.ID, Attempt: job.Attempt, MaxAttempts: job.MaxAttempts, Metadata: t.metadata,
		ReadyAt: job.ReadyAt, StartedAt: job.StartedAt, WorkflowID: getWorkflowID(job.ID),
	}, func(ctx context.Context) error {
		wasCalled.Store(true)
		return w.callTask(ctx, a, t)
	})
	if err == nil && !wasCalled.Load() {
		return errHandlerSkipped
	}
	return err
}

// callTask runs a task under its timeout.
func (w *worker) callTask(ctx context.Context, a *attempt, t task) (err error) {
	defer recoverPanic(&err)
	if t.timeout == 0 {
		t.timeout = w.pool.options.Timeout
	}
	if t.timeout == 0 {
		return t.call(ctx)
	}
	timeoutErr := timeoutError(t.timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, t.timeout, timeoutErr)
	defer cancel()
	// A handler that ignores its context must not keep the lease indefinitely.
	defer context.AfterFunc(ctx, func() { a.timedOut.Store(errors.Is(context.Cause(ctx), timeoutErr)) })()
	err = t.call(ctx)
	if errors.Is(context.Cause(ctx), timeoutErr) && (err == nil || errors.Is(err, context.DeadlineExceeded)) {
		return timeoutErr
	}
	return err
}

type timeoutError time.Duration

func (e timeoutError) Error() string { return "the job timed out after " + time.Duration(e).String() }

func (timeoutError) Unwrap() error { return context.DeadlineExceeded }

func recoverPanic(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
	}
}
