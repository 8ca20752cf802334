package lock

import (
	"cmp"
	"time"

	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Options configures a Locker.
type Options struct {
	// TTL is the length of a lease, and so how long a crashed holder blocks
	// others. The default is 10 seconds.
	TTL time.Duration
	// Permits is how many may hold a key at once, up to 10,000. The default is 1.
	Permits int
	// CheckIn is a waiter's heartbeat interval, and so how long a lost notification
	// can delay it. A waiter that misses four heartbeats is removed from the wait
	// queue. The default is half a second, and the maximum is an hour.
	CheckIn time.Duration
	// Replicas is how many of the primary's replicas must have a grant or an
	// extension before it counts. A grant that too few confirm is rolled back, and the
	// acquire fails with ErrUnavailable. The memory engine ignores it.
	Replicas int
	// ReplicaTimeout is how long to wait for them. The default is a second.
	ReplicaTimeout time.Duration
}

const (
	maxPermits     = 10_000
	maxReplicas    = 1000
	maxLabelLength = 256
	maxCheckIn     = time.Hour
)

// applyDefaults validates o, and fills in the defaults.
func (o *Options) applyDefaults() error {
	if o.CheckIn > maxCheckIn {
		return errs.Invalidf("CheckIn is %v; it must be positive and at most an hour", o.CheckIn)
	}
	var errs [5]error
	o.TTL, errs[0] = validate.DurationOrDefault("TTL", o.TTL, 10*time.Second)
	o.CheckIn, errs[1] = validate.DurationOrDefault("CheckIn", o.CheckIn, 500*time.Millisecond)
	o.ReplicaTimeout, errs[2] = validate.DurationOrDefault("ReplicaTimeout", o.ReplicaTimeout, time.Second)
	o.Permits, errs[3] = validate.RangeOrDefault("Permits", o.Permits, 1, maxPermits)
	o.Replicas, errs[4] = validate.RangeOrDefault("Replicas", o.Replicas, 0, maxReplicas)
	return cmp.Or(errs[:]...)
}

// Option changes one call.
type Option struct {
	name  string
	value time.Duration
	label string
}

const ttlOption, maxWaitOption, labelOption, sharedOption = "TTL", "MaxWait", "Label", "Shared"

// TTL is the length of this lease, overriding Options.TTL. d must be positive.
func TTL(d time.Duration) Option { return Option{name: ttlOption, value: d} }

// MaxWait bounds how long Acquire or Do waits for others. It bounds neither the
// first request to the store nor the work, and TryAcquire and TryDo have no wait
// for it to bound. d must be positive.
func MaxWait(d time.Duration) Option { return Option{name: maxWaitOption, value: d} }

// Label describes this caller, for example by host and task, to [Locker.ListHolders] and
// [Locker.ListWaiters]. label is at most 256 bytes.
func Label(label string) Option { return Option{name: labelOption, label: label} }

// Shared requests a read lock: any number of readers may hold a key together, but never
// with a writer. Readers and writers share one FIFO wait queue, so a waiting writer blocks
// later readers. Options.Permits must be 1.
func Shared() Option { return Option{name: sharedOption} }

// callOptions is the validated settings of one call.
type callOptions struct {
	ttl        time.Duration
	label      string
	isShared   bool
	shouldWait bool
	deadline   time.Time // of the wait; zero if it is unbounded
}

func (o *Options) resolve(opts []Option, shouldWait bool) (c callOptions, err error) {
	c = callOptions{ttl: o.TTL, shouldWait: shouldWait}
	for i := 0; i < len(opts) && err == nil; i++ {
		switch opt := opts[i]; opt.name {
		case ttlOption:
			c.ttl, err = validate.Duration(opt.name, opt.value)
		case labelOption:
			if c.label = opt.label; c.label != "" {
				err = validate.Length(opt.name, c.label, maxLabelLength)
			}
		case sharedOption:
			if c.isShared = true; o.Permits > 1 {
				err = errs.Invalidf("Shared needs a mutex, but Options.Permits is %d", o.Permits)
			}
		case maxWaitOption:
			var maxWait time.Duration
			maxWait, err = validate.Duration(opt.name, opt.value)
			c.deadline = time.Now().Add(maxWait)
		}
	}
	return c, err
}
