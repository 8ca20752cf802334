package queue_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing/synctest"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// interceptedStore passes each workflow operation to intercept, which calls send to run it.
type interceptedStore struct {
	bollard.Store
	intercept func(operation string, send func() error) error
}

func (s *interceptedStore) runCall[Q, R any](ctx context.Context, operation string, method func(context.Context, Q) (R, error), r Q) (reply R, _ error) {
	if err := s.intercept(operation, func() (err error) { reply, err = method(ctx, r); return err }); err != nil {
		return *new(R), err
	}
	return reply, nil
}

func (s *interceptedStore) StepStage(ctx context.Context, r bollard.StepStageRequest) error {
	return s.intercept("StepStage", func() error { return s.Store.StepStage(ctx, r) })
}

func (s *interceptedStore) StepControl(ctx context.Context, r bollard.StepControlRequest) ([]bollard.StepReport, error) {
	return s.runCall(ctx, "StepControl", s.Store.StepControl, r)
}

func (s *interceptedStore) MessageClaim(ctx context.Context, r bollard.MessageClaimRequest) (bollard.MessageClaimReply, error) {
	return s.runCall(ctx, "MessageClaim", s.Store.MessageClaim, r)
}

func (s *interceptedStore) WorkflowCreate(ctx context.Context, r bollard.WorkflowCreateRequest) (bollard.Workflow, error) {
	return s.runCall(ctx, "WorkflowCreate", s.Store.WorkflowCreate, r)
}

func (s *interceptedStore) WorkflowUpdate(ctx context.Context, r bollard.WorkflowUpdateRequest) (bollard.Workflow, error) {
	return s.runCall(ctx, "WorkflowUpdate", s.Store.WorkflowUpdate, r)
}

// newCrashingStore returns a store whose process crashes during its nth workflow operation, from
// zero: that operation runs and its reply is lost, and no later one runs.
func newCrashingStore(s bollard.Store, n int) *interceptedStore {
	var mu sync.Mutex
	return &interceptedStore{s, func(_ string, send func() error) error {
		mu.Lock()
		defer mu.Unlock()
		switch n--; {
		case n >= 0:
			return send()
		case n == -1:
			_ = send()
			return bollard.ErrOutcomeUnknown
		}
		return bollard.ErrUnavailable
	}}
}

// pipeline is a workflow of three steps, each of which depends on the one before. The steps
// "first" and "third" are in outer, and "second" in inner.
type pipeline struct {
	*queue.Workflow
	outer, inner         *queue.Queue[string]
	first, second, third queue.Step
}

func newPipeline(s bollard.Store, o queue.Options) *pipeline {
	o.Logger = slog.New(slog.DiscardHandler)
	p := &pipeline{Workflow: queue.NewWorkflow(), outer: openQueue(s, o), inner: testutil.Must(queue.New[string](s, "inner", o))}
	p.first = p.Add(p.outer, "first")
	p.second = p.Add(p.inner, "second", queue.DependsOn(p.first))
	p.third = p.Add(p.outer, "third", queue.DependsOn(p.second))
	return p
}

// startPipelineWorkers starts workers for both queues of a pipeline. The returned function lists the
// payloads that they have run.
func (b memoryFixture) startPipelineWorkers(o queue.Options) (listRuns func() string) {
	var mu sync.Mutex
	var runs []string
	p := newPipeline(b.store, o)
	for _, q := range []*queue.Queue[string]{p.outer, p.inner} {
		startWorker(b.T, q, queue.WorkOptions{}, func(_ context.Context, job *textJob) error {
			mu.Lock()
			defer mu.Unlock()
			runs = append(runs, job.Data)
			return job.SetResult(job.Data)
		})
	}
	return func() string {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(runs, " ")
	}
}

// requireNoMessages requires that neither queue of a pipeline has a workflow message.
func (b memoryFixture) requireNoMessages() {
	b.Helper()
	for _, name := range []string{"q", "inner"} {
		for _, topic := range []bollard.MessageTopic{bollard.TopicStep, bollard.TopicCheck} {
			r := bollard.MessageListRequest{Queue: bollard.Key{Kind: bollard.KindQueue, Name: name}, Topic: topic}
			testutil.RequireEqual(b, len(testutil.Must(b.store.MessageList(b.ctx, r))), 0, "messages in "+name)
		}
	}
}

// requireStepStates requires the space-separated states of a workflow's steps to equal expected.
func (b memoryFixture) requireStepStates(id, expected string) {
	b.Helper()
	synctest.Wait()
	var states []string
	for _, step := range testutil.Must(queue.GetWorkflow(b.ctx, b.store, id)).Steps {
		states = append(states, step.State.String())
	}
	testutil.RequireEqual(b, strings.Join(states, " "), expected)
}
