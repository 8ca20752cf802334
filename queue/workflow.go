package queue

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/errs"
)

// The limits of one workflow. They bound the size of its record, which one script reads.
const (
	maxStepCount       = 50_000
	maxDependencyCount = 500_000
)

// Workflow is a directed acyclic graph of jobs, called steps, on the queues of one store. Build
// it with [Workflow.Add], and run it once with [Workflow.Start]. It is safe for concurrent use.
type Workflow struct {
	mu              sync.Mutex // guards the fields below
	graph           workflowGraph
	jobs            []stepJob // indexed like graph.steps
	queueIndexes    map[string]int
	dependencyCount int
	err             error // of the first Add that failed

	// id is set once every step is staged, and cleared if the workflow is known not to be committed.
	id          string
	stagedAt    time.Time
	isCommitted bool
}

// stepJob is what Start needs to build a step's job.
type stepJob struct {
	queue   *untypedQueue
	payload string
	options []Option
}

// Step is a job of a [Workflow].
type Step struct {
	workflow *Workflow
	index    int
}

// ID returns the ID of the step's job, for [Queue.WaitForJob], [Queue.Cancel] and the like. It is
// empty until [Workflow.Start] has returned the workflow's ID.
func (s Step) ID() string {
	if s.workflow == nil {
		return ""
	}
	s.workflow.mu.Lock()
	defer s.workflow.mu.Unlock()
	if s.workflow.id == "" {
		return ""
	}
	return formatStepID(s.workflow.id, s.index)
}

// stepOption is an option that only Workflow.Add accepts.
type stepOption struct {
	dependencies    []Step
	ignoresFailures bool
}

func (stepOption) apply(*jobSpec) error {
	return errs.Invalidf("DependsOn and IgnoreDependencyFailures are valid only in Workflow.Add")
}

// DependsOn keeps a step [Blocked] until steps have completed. If one of them dies or is canceled,
// the step dies too, and retrying the dead dependency revives it. Several DependsOn options add up.
func DependsOn(steps ...Step) Option { return stepOption{dependencies: slices.Clone(steps)} }

// IgnoreDependencyFailures makes a step run once each of its dependencies has completed, died or
// been canceled. Use it for cleanup and reporting.
func IgnoreDependencyFailures() Option { return stepOption{ignoresFailures: true} }

// NewWorkflow returns an empty workflow.
func NewWorkflow() *Workflow { return &Workflow{} }

// Add adds a step that runs on q with the payload v. It does no I/O, and [Workflow.Start] returns
// its errors. It takes the options of [Queue.Enqueue] except ID, UniqueFor, OrderKey and Debounce.
// Add after Start adds nothing, and returns the zero Step.
func (w *Workflow) Add[T any](q *Queue[T], v T, opts ...Option) Step {
	var job stepJob
	err := errs.Invalidf("the queue is nil")
	if q != nil && q.untypedQueue != nil {
		job.queue = q.untypedQueue
		job.payload, err = codec.Encode(q.options.Codec, v)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	step := Step{w, len(w.jobs)}
	if w.id != "" {
		w.err = errs.Invalidf("Add was called after Start")
		return Step{}
	}
	if w.err == nil && err == nil {
		err = w.addStep(job, opts)
	}
	if err != nil {
		w.err = cmp.Or(w.err, fmt.Errorf("step %d: %w", step.index, err))
	}
	return step
}

func (w *Workflow) addStep(job stepJob, opts []Option) error {
	var step graphStep
	for _, option := range opts {
		o, ok := option.(stepOption)
		if !ok {
			job.options = append(job.options, option)
		}
		step.ignoresFailures = step.ignoresFailures || o.ignoresFailures
		for _, dependency := range o.dependencies {
			if dependency.workflow != w {
				return errs.Invalidf("dependency %d was not returned by Add on this workflow", len(step.dependencies))
			}
			step.dependencies = append(step.dependencies, dependency.index)
		}
	}
	switch w.dependencyCount += len(step.dependencies); {
	case len(w.jobs) == maxStepCount:
		return errs.Invalidf("a workflow has at most %d steps", maxStepCount)
	case w.dependencyCount > maxDependencyCount:
		return errs.Invalidf("the steps have %d dependencies in total; the maximum is %d", w.dependencyCount, maxDependencyCount)
	case len(w.jobs) > 0 && isDifferentStore(w.jobs[0].queue.store, job.queue.store):
		return errs.Invalidf("queues %q and %q have different Store values; all steps must use one", w.graph.queues[0], job.queue.key.Name)
	}
	step.queueIndex = w.getQueueIndex(job.queue.key.Name)
	w.graph.steps, w.jobs = append(w.graph.steps, step), append(w.jobs, job)
	return nil
}

// getQueueIndex returns the index of name in graph.queues, and appends it if it is absent.
func (w *Workflow) getQueueIndex(name string) int {
	index, ok := w.queueIndexes[name]
	if !ok {
		if w.queueIndexes == nil {
			w.queueIndexes = map[string]int{}
		}
		index = len(w.graph.queues)
		w.queueIndexes[name], w.graph.queues = index, append(w.graph.queues, name)
	}
	return index
}

func isDifferentStore(a, b bollard.Store) bool { return reflect.ValueOf(a).Comparable() && a != b }
