package memory

import (
	"sync/atomic"
	"time"
)

// clock returns the wall time in microseconds. It reads the monotonic clock, which costs half as
// much as time.Now, and synchronizes with the wall clock once per second.
type clock struct {
	origin     time.Time
	offset     atomic.Int64 // wall time minus the time since origin
	nextSyncAt atomic.Int64 // time since origin at which to synchronize next
}

func (c *clock) start() { c.origin = time.Now() }

func (c *clock) now() int64 {
	elapsed := time.Since(c.origin)
	if int64(elapsed) >= c.nextSyncAt.Load() {
		elapsed = c.synchronize()
	}
	return (c.offset.Load() + int64(elapsed)) / 1000
}

// synchronize updates offset from the wall clock, and returns the time since origin.
func (c *clock) synchronize() time.Duration {
	t := time.Now()
	elapsed := t.Sub(c.origin)
	// The two clocks are not read atomically. Ignoring small differences keeps that jitter from
	// moving the time backward.
	if offset := t.UnixNano() - int64(elapsed); time.Duration(offset-c.offset.Load()).Abs() > time.Millisecond {
		c.offset.Store(offset)
	}
	c.nextSyncAt.Store(int64(elapsed + time.Second))
	return elapsed
}
