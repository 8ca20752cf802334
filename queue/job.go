package queue

import (
	"cmp"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/errs"
)

// State is the stage of a job's lifecycle.
type State uint8

// The states.
const (
	// Ready jobs wait for a worker, or for a limit of their queue or group.
	Ready = State(bollard.JobReady)
	// Delayed jobs wait for a time set by Delay, At, a backoff or a snooze.
	Delayed = State(bollard.JobDelayed)
	// Running jobs are leased to a worker.
	Running = State(bollard.JobRunning)
	// Completed jobs have succeeded.
	Completed = State(bollard.JobCompleted)
	// Dead jobs have failed permanently, and form the dead letter queue. [Queue.Retry] requeues one.
	Dead = State(bollard.JobDead)
	// Blocked jobs wait for another job to finish: an earlier one with their [OrderKey] or
	// [Debounce] key, or one that they name with [DependsOn].
	Blocked = State(bollard.JobBlocked)
)

var stateNames = map[State]string{Ready: "ready", Delayed: "delayed", Running: "running", Completed: "completed", Dead: "dead", Blocked: "blocked"}

// String returns the state's name in lower case.
func (s State) String() string { return getEnumName(stateNames, s) }

// MarshalText implements [encoding.TextMarshaler].
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText accepts what String returns.
func (s *State) UnmarshalText(text []byte) error {
	for state, name := range stateNames {
		if name == string(text) {
			*s = state
			return nil
		}
	}
	return errs.Invalidf("state is %.40q; it must be ready, delayed, running, blocked, completed or dead", text)
}

func getEnumName[T ~int8 | ~uint8](names map[T]string, v T) string {
	if name, ok := names[v]; ok {
		return name
	}
	return fmt.Sprintf("%T(%d)", v, int(v))
}

// Job is a job as it was when it was read or claimed. Its times are from the
// store's clock, and one that does not apply is zero.
type Job[T any] struct {
	ID       string
	Data     T
	Metadata map[string]string
	State    State
	Priority Priority
	// Group and OrderKey are what the job was enqueued with, or empty.
	Group, OrderKey string
	// WorkflowID is the ID of the [Workflow] that the job is a step of, or empty.
	WorkflowID string
	// Attempt is how many attempts have started, a running one included.
	Attempt     int
	MaxAttempts int
	// Timeout is what the job was enqueued with, or zero.
	Timeout time.Duration
	// LastError is the first 2 KiB of the error of the latest attempt that failed.
	LastError string
	// Progress is what the latest attempt reported with SetProgress, or zero.
	Progress Progress

	EnqueuedAt time.Time
	// ReadyAt is when the job last became ready, or when it will.
	ReadyAt time.Time
	// StartedAt is when its latest attempt started.
	StartedAt time.Time
	// LeaseEnds is when a running job's lease expires, unless it is renewed.
	LeaseEnds  time.Time
	FinishedAt time.Time

	queue        *untypedQueue
	storedResult string
	lease        *lease // nil unless this process has claimed it
}

// decodeJobHeader returns a job without its Data, and the encoded payload.
func (q *Queue[T]) decodeJobHeader(stored *bollard.Job) (*Job[T], string, error) {
	b, err := decodeBody(stored.Body)
	return &Job[T]{
		ID: stored.ID, WorkflowID: getWorkflowID(stored.ID), Metadata: b.metadata, State: State(stored.State), Priority: decodePriority(stored.Priority),
		Attempt: stored.Attempt, MaxAttempts: cmp.Or(stored.MaxAttempts, q.claimTemplate.MaxAttempts), Timeout: b.timeout,
		LastError: stored.LastError, EnqueuedAt: stored.EnqueuedAt, ReadyAt: stored.ReadyAt, StartedAt: stored.StartedAt,
		LeaseEnds: stored.LeaseExpiresAt, FinishedAt: stored.FinishedAt, queue: q.untypedQueue,
		Group: stored.Group, OrderKey: stored.OrderKey, Progress: Progress(stored.Progress), storedResult: stored.Result,
	}, b.payload, err
}

// decodeJob returns a job even with an error. Its Data is then zero.
func (q *Queue[T]) decodeJob(stored *bollard.Job) (*Job[T], error) {
	job, payload, err := q.decodeJobHeader(stored)
	if err == nil {
		job.Data, err = codec.Decode[T](q.options.Codec, payload)
	}
	return job, err
}
