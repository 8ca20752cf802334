package queue

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/notify"
	"github.com/bollard-go/bollard/internal/validate"
	"github.com/bollard-go/bollard/queue/internal/cron"
)

// Schedule enqueues v at each tick of a cron expression, until ctx is canceled. Run it on
// every replica: those with the same name together enqueue one job per tick.
// All the ticks missed while none runs enqueue a single job. If the expression or its
// zone differs from the stored one, the schedule restarts from now instead.
//
// The expression has five fields, or six with seconds first, or is one such as
// "@daily" or "@every 90s". It is in UTC unless it starts with a zone, as in
// "CRON_TZ=Europe/Berlin 30 2 * * *". A time that daylight saving skips or repeats
// still ticks once that day.
//
// With the option [ID], a tick enqueues no job while that id is in use, so runs never
// overlap. Like Work, Schedule logs store errors and retries, and
// returns nil when ctx is canceled.
func (q *Queue[T]) Schedule(ctx context.Context, name, expression string, v T, opts ...Option) error {
	const op = "queue.Schedule"
	schedule, cronErr := cron.Parse(expression)
	_, optionErr := applyOptions(bollard.NewJob{}, opts)
	if err := cmp.Or(validateScheduleName(name), cronErr, optionErr, q.encodePayload(new(bollard.NewJob), v, bollard.Nonce{})); err != nil {
		return q.wrapError(op, name, err)
	}
	storeErrors, backoff := errorLogger{queue: q.untypedQueue}, newStoreBackoff()
	request := bollard.QueueScheduleRequest{Queue: q.key, Schedule: name, Expression: schedule.Normalized}
	for {
		delay, err := q.runDueTick(ctx, &request, schedule, func(r *bollard.JobAddRequest) (string, error) { return q.addJob(ctx, r, v, opts) })
		if ctx.Err() != nil {
			return nil
		}
		if isFatal(err) {
			return q.wrapError(op, name, err)
		}
		if storeErrors.record("run schedule "+bollard.HashKey(name), err); err != nil {
			delay = backoff.NextBackOff()
		} else {
			backoff.Reset()
		}
		// This process's clock may drift, or stop while the machine sleeps.
		if notify.Sleep(ctx, min(delay, time.Minute), nil) != nil {
			return nil
		}
	}
}

// runDueTick enqueues a job if one is due, and otherwise returns the time until one is.
func (q *untypedQueue) runDueTick(ctx context.Context, request *bollard.QueueScheduleRequest, schedule *cron.Schedule, addJob func(*bollard.JobAddRequest) (string, error)) (time.Duration, error) {
	progress, err := q.store.QueueSchedule(ctx, *request)
	if err != nil {
		return 0, err
	}
	// Only the first successful request carries the expression, so that replicas with different
	// expressions do not keep restarting the schedule during a rolling deploy.
	request.Expression = ""
	due := schedule.GetNextTick(progress.LastRunAt)
	if due.IsZero() {
		return 0, errs.Invalidf("the cron expression never ticks again")
	}
	if due.After(progress.Now) {
		return due.Sub(progress.Now), nil
	}
	if !schedule.GetNextTick(due).After(progress.Now) {
		due = progress.Now // one job covers all missed ticks
	}
	r := bollard.JobAddRequest{Queue: q.key, Advance: bollard.ScheduleAdvance{Schedule: request.Schedule, From: progress.LastRunAt, To: due}}
	if _, err = addJob(&r); errors.Is(err, bollard.ErrConflict) {
		return 0, nil // another replica enqueued this tick, or the id is in use
	}
	return 0, err
}

// Unschedule deletes a schedule's progress, so that it enqueues no job for missed
// ticks if it runs again. It does not stop a running Schedule.
func (q *Queue[T]) Unschedule(ctx context.Context, name string) error {
	const op = "queue.Unschedule"
	if err := validateScheduleName(name); err != nil {
		return q.wrapError(op, name, err)
	}
	return q.controlQueue(ctx, op, bollard.QueueUnschedule, name)
}

// ScheduleStatus describes a schedule that has run and has not been deleted with Unschedule.
type ScheduleStatus struct {
	Name string
	// Expression is the cron expression in lower case, after its zone unless that is UTC. It is
	// empty if no replica has stored it.
	Expression string
	// LastRunAt is the time of the latest tick, or of the schedule's start if there was none.
	LastRunAt time.Time
	// NextRunAt is the first tick after LastRunAt, which is in the past if no replica runs the
	// schedule. It is zero if Expression is empty, or names a zone that this process cannot load.
	NextRunAt time.Time
}

// ListSchedules returns the queue's schedules, in order of their names.
func (q *Queue[T]) ListSchedules(ctx context.Context) ([]ScheduleStatus, error) {
	stored, err := q.store.QueueListSchedules(ctx, bollard.QueueListSchedulesRequest{Queue: q.key})
	if err != nil {
		return nil, q.wrapError("queue.ListSchedules", "", err)
	}
	statuses := make([]ScheduleStatus, len(stored))
	for i, s := range stored {
		statuses[i] = ScheduleStatus{Name: s.Name, Expression: cron.FormatExpression(s.Expression), LastRunAt: s.LastRunAt}
		if schedule, err := cron.Parse(statuses[i].Expression); err == nil {
			statuses[i].NextRunAt = schedule.GetNextTick(s.LastRunAt)
		}
	}
	return statuses, nil
}

func validateScheduleName(name string) error {
	return validate.Length("the schedule's name", name, validate.MaxName)
}
