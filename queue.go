package bollard

import (
	"context"
	"fmt"
	"time"
)

// QueueStore is the family of operations under package queue. A request names
// its queue by a key of [KindQueue] that has only a Name.
type QueueStore interface {
	JobStore
	WorkerStore

	// QueueGet counts a queue's jobs.
	QueueGet(ctx context.Context, r QueueGetRequest) (QueueGetReply, error)
	// QueueControl pauses, resumes or clears a queue, or deletes a schedule.
	QueueControl(ctx context.Context, r QueueControlRequest) error
	// QueueSchedule returns a schedule's last run time. A new schedule starts now.
	QueueSchedule(ctx context.Context, r QueueScheduleRequest) (QueueScheduleReply, error)
	// QueueListSchedules returns a queue's schedules.
	QueueListSchedules(ctx context.Context, r QueueListSchedulesRequest) ([]QueueScheduleInfo, error)
	// QueueListGroups returns a page of a queue's groups or order keys.
	QueueListGroups(ctx context.Context, r QueueListGroupsRequest) (QueueListGroupsReply, error)
	// QueueList names, in order, the queues that are paused or have had a job
	// since they were last cleared.
	QueueList(ctx context.Context, r QueueListRequest) ([]string, error)
}

// The IDs that a queue publishes to [Store.Watch].
const (
	// QueueChanged tells claimers that got fewer jobs than they requested to claim again.
	QueueChanged = "changed"
	// QueueRevoked says that running jobs were removed.
	QueueRevoked = "revoked"
	// QueueWakePrefix starts each ID that [GetWakeID] returns.
	QueueWakePrefix = "wake:"
)

// GetJobFinishedID returns the ID that a queue publishes for a job after [JobWatch].
// [QueueClear] publishes only [QueueRevoked].
func GetJobFinishedID(jobID string) string { return "finished:" + jobID }

// IdleClaimerTTL is how long a store assumes that a claimer with WakeWhenIdle still waits.
const IdleClaimerTTL = 5 * time.Second

// GetWakeID returns the ID that a queue publishes to wake the claimer whose tokens have source.
func GetWakeID(source uint64) string { return fmt.Sprintf("%s%016x", QueueWakePrefix, source) }

// QueueGetRequest names a queue.
type QueueGetRequest struct {
	Queue Key
	// WithReadyAge asks for [QueueGetReply.ReadyAge].
	WithReadyAge bool
}

// IsIdempotent reports whether the request is safe to send twice.
func (QueueGetRequest) IsIdempotent() bool { return true }

// QueueGetReply counts the jobs in each state.
type QueueGetReply struct {
	Ready, Delayed, Running, Completed, Dead, Blocked int64
	Paused                                            bool
	// ReadyAge is the time since the earliest ReadyAt of up to eight ready jobs: for each priority, the first
	// that JobList returns without a group, and the first with one. It is zero if no job is ready.
	ReadyAge time.Duration
}

// QueueAction is what a [QueueControlRequest] does. Scripts rely on its values.
type QueueAction uint8

// The actions.
const (
	// QueuePause makes claims find nothing.
	QueuePause QueueAction = iota + 1
	// QueueResume ends a pause.
	QueueResume
	// QueueClear deletes everything except the pause and the schedules.
	QueueClear
	// QueueUnschedule deletes Schedule.
	QueueUnschedule
)

// QueueControlRequest changes a whole queue.
type QueueControlRequest struct {
	Queue    Key
	Action   QueueAction
	Schedule string
}

// IsIdempotent reports whether the request is safe to send twice. A second one
// could undo what another caller did since the first.
func (QueueControlRequest) IsIdempotent() bool { return false }

// QueueScheduleRequest names a schedule.
type QueueScheduleRequest struct {
	Queue    Key
	Schedule string
	// Expression is the cron expression with its time zone. If it is not empty, it is
	// stored, and if it replaces a different one, the schedule restarts from now.
	Expression string
}

// IsIdempotent reports whether the request is safe to send twice.
func (QueueScheduleRequest) IsIdempotent() bool { return true }

// QueueScheduleReply says that the ticks up to LastRunAt have been enqueued.
type QueueScheduleReply struct {
	LastRunAt, Now time.Time
}

// QueueListSchedulesRequest asks for all of a queue's schedules, in byte order of their names.
type QueueListSchedulesRequest struct {
	Queue Key
}

// IsIdempotent reports whether the request is safe to send twice.
func (QueueListSchedulesRequest) IsIdempotent() bool { return true }

// QueueScheduleInfo is a stored schedule. Expression is empty if no request has stored one.
type QueueScheduleInfo struct {
	Name, Expression string
	LastRunAt        time.Time
}

// QueueListRequest asks for the names of all queues.
type QueueListRequest struct{}

// IsIdempotent reports whether the request is safe to send twice.
func (QueueListRequest) IsIdempotent() bool { return true }
