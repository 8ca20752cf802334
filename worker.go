package bollard

import (
	"context"
	"time"
)

// WorkerStore keeps what workers report about themselves. A key of [KindWorker],
// [KindWorkerHealth] or [KindWorkerMetrics] holds one expiring report for each
// worker.
type WorkerStore interface {
	// WorkerPut replaces reports of one worker, each independently.
	WorkerPut(ctx context.Context, r WorkerPutRequest) (WorkerPutReply, error)
	// WorkerList returns the reports that have not expired.
	WorkerList(ctx context.Context, r WorkerListRequest) (WorkerListReply, error)
}

// WorkerEntry is a report to store.
type WorkerEntry struct {
	Key  Key
	Data string
	TTL  time.Duration // whole milliseconds; zero removes the report
}

// WorkerPutRequest has one or more entries, whose keys have one Name.
type WorkerPutRequest struct {
	Worker  string
	Entries []WorkerEntry
}

// IsIdempotent reports whether the request is safe to send twice. Only the worker
// writes its reports, and each replaces the previous one in full.
func (WorkerPutRequest) IsIdempotent() bool { return true }

// WorkerPutReply has the store's time.
type WorkerPutReply struct {
	Now time.Time
}

// WorkerListRequest has one or more keys, which have one Name.
type WorkerListRequest struct {
	Keys []Key
}

// IsIdempotent reports whether the request is safe to send twice.
func (WorkerListRequest) IsIdempotent() bool { return true }

// WorkerReport is a stored report.
type WorkerReport struct {
	Data    string
	Written time.Time
}

// WorkerListReply has, for each key, the reports by worker.
type WorkerListReply struct {
	Reports []map[string]WorkerReport
	Now     time.Time
}
