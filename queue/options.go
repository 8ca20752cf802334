package queue

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Values for Options.KeepCompleted and Options.KeepDead.
const (
	// KeepNone removes a job as soon as it finishes.
	KeepNone = -1
	// KeepAll keeps finished jobs until they are deleted.
	KeepAll = math.MaxInt
)

// Options configures a queue. A zero field means its default.
//
// Nothing here is stored with the queue. Each process applies its own options to
// the jobs that it claims, so give all workers the same ones.
type Options struct {
	// MaxAttempts is the maximum number of attempts per job. If the process that enqueues a job
	// sets it, that value applies. Otherwise the job gets the value of the first process
	// that claims it. The default is 25.
	MaxAttempts int
	// Lease is how long a claim lasts unless it is renewed, and so how soon the
	// jobs of a worker that crashed are requeued. The default is 30 s.
	Lease time.Duration
	// Backoff is the delay after a failed attempt; the first is attempt 1. By default
	// it doubles from 1 s up to an hour, with jitter that subtracts up to half.
	Backoff func(attempt int) time.Duration
	// KeepCompleted is how many completed jobs are kept, whatever their size. By default
	// the newest 1,000 are kept, up to about 8 MiB of payloads, metadata and results.
	KeepCompleted int
	// KeepDead is how many dead jobs are kept. The default is KeepAll.
	KeepDead int
	// Codec encodes payloads. By default a string or a []byte is stored as it is,
	// and anything else as JSON.
	Codec bollard.Codec

	// MaxRunning caps the jobs that run at once, across all processes. By default
	// there is no cap.
	MaxRunning int
	// Rate caps the jobs that start, across all processes. By default there is no cap.
	Rate Rate
	// GroupMaxRunning and GroupRate are MaxRunning and Rate for each [Group]. The
	// jobs without a group count as one group.
	GroupMaxRunning int
	GroupRate       Rate

	// Logger receives the errors that Work and Schedule cannot return. The default is slog.Default.
	Logger *slog.Logger
	// OnEnqueue may add to the metadata of the jobs that a call is about to
	// enqueue, such as the trace context in ctx. The map is never nil.
	OnEnqueue func(ctx context.Context, queue string, metadata map[string]string)
	// AroundRun wraps each run of a handler in Work. It must call next once, with ctx
	// or a context derived from it. next reports a panic, a timeout or a payload that
	// does not decode as an error. What AroundRun returns is the attempt's result; nil
	// without a call of next fails the attempt.
	AroundRun func(ctx context.Context, run Run, next func(context.Context) error) error
	// OnDead is called after this process has made a job dead: by reporting its last failure, or
	// by finding that its last lease has expired. Data is the encoded payload. It is best effort: a
	// crash or a lost reply can skip the call. Work runs up to WorkOptions.Concurrency calls per queue
	// at once, and Claim and Fail make the call before they return.
	OnDead func(ctx context.Context, queue string, job *Job[[]byte])
}

// Rate allows Limit attempts to start in any period of length Per.
type Rate struct {
	Limit int64
	Per   time.Duration
}

// Run describes an attempt to Options.AroundRun, whatever the type of its payload.
type Run struct {
	Queue, ID            string
	Attempt, MaxAttempts int
	Metadata             map[string]string
	ReadyAt, StartedAt   time.Time
	WorkflowID           string // empty unless the job is a workflow step
}

func (q *untypedQueue) applyQueueOptions(o *Options) error {
	const defaultMaxAttempts, defaultKeepCompleted, defaultCompletedBytes = 25, 1000, 8 << 20
	request := &q.claimTemplate
	request.Queue, request.MaxAttempts, request.MaxRunning = q.key, cmp.Or(o.MaxAttempts, defaultMaxAttempts), int64(o.MaxRunning)
	var leaseErr, completedErr, deadErr, rateErr, groupRateErr error
	request.Lease, leaseErr = validate.DurationOrDefault("Lease", o.Lease, 30*time.Second)
	request.Keep.Completed, completedErr = convertRetention("KeepCompleted", cmp.Or(o.KeepCompleted, defaultKeepCompleted))
	if o.KeepCompleted == 0 {
		request.Keep.CompletedBytes = defaultCompletedBytes
	}
	request.Keep.Dead, deadErr = convertRetention("KeepDead", cmp.Or(o.KeepDead, KeepAll))
	request.MaxStarts, request.Per, rateErr = convertRate("Rate", o.Rate)
	request.Group.MaxStarts, request.Group.Per, groupRateErr = convertRate("GroupRate", o.GroupRate)
	request.Group.MaxRunning, request.ReportDead = int64(o.GroupMaxRunning), o.OnDead != nil
	return cmp.Or(validateCount("MaxAttempts", request.MaxAttempts), leaseErr, completedErr, deadErr,
		validateCount("MaxRunning", cmp.Or(o.MaxRunning, 1)), rateErr,
		validateCount("GroupMaxRunning", cmp.Or(o.GroupMaxRunning, 1)), groupRateErr)
}

// convertRate converts an option to fields of bollard.JobClaimRequest.
func convertRate(parameter string, rate Rate) (maxStarts int64, per time.Duration, err error) {
	if rate == (Rate{}) {
		return 0, 0, nil
	}
	per, err = validate.Duration(parameter+".Per", rate.Per)
	return rate.Limit, per, cmp.Or(validate.Amount(parameter+".Limit", rate.Limit), err)
}

func validateCount(parameter string, n int) error {
	return validate.Range(parameter, n, validate.MaxItems)
}

// convertRetention converts an option to a field of bollard.JobRetention.
func convertRetention(parameter string, keep int) (int, error) {
	switch {
	case keep == KeepNone:
		return 0, nil
	case keep == KeepAll:
		return -1, nil
	case keep < 0:
		return 0, errs.Invalidf("%s is %d; it must be positive, KeepNone or KeepAll", parameter, keep)
	}
	return keep, nil
}
