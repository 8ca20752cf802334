package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
)

// Health is a worker's status.
type Health string

// The health values.
const (
	// Healthy is a worker that is neither Degraded nor Unhealthy.
	Healthy Health = "healthy"
	// Degraded is a worker that has missed a heartbeat, recently had store errors, failed
	// over half of the attempts in its last heartbeat interval, or has had no free slot for
	// 10 minutes while jobs are ready.
	Degraded Health = "degraded"
	// Unhealthy is a worker that has missed three heartbeats, and has probably crashed.
	// It is removed from the list after twelve.
	Unhealthy Health = "unhealthy"
)

// Worker is one call of Work, as of its last heartbeat.
type Worker struct {
	// ID is the same for all the queues that it serves.
	ID   string
	Host string
	PID  int
	// Running is how many of this queue's jobs it is running, out of a pool of
	// Concurrency.
	Running, Concurrency int
	Health               Health
	StartedAt, Heartbeat time.Time
	// OldestJobAge is how long its oldest running job of this queue had run, or zero.
	OldestJobAge time.Duration
}

// identityReport is a worker's report under KindWorker.
type identityReport struct {
	id        string
	startedAt time.Time

	Host        string        `json:"host"`
	PID         int           `json:"pid"`
	Concurrency int           `json:"concurrency"`
	Interval    time.Duration `json:"heartbeat"`
	Uptime      time.Duration `json:"uptime"`
}

// healthReport is a worker's report under KindWorkerHealth.
type healthReport struct {
	Running      int           `json:"running"`
	Degraded     bool          `json:"degraded"`
	OldestJobAge time.Duration `json:"oldest_job_age,omitempty"`
}

func newIdentityReport(o WorkOptions) identityReport {
	host, _ := os.Hostname() // the id is unique without it
	return identityReport{
		id: fmt.Sprintf("%s-%d-%08x", host, os.Getpid(), rand.Uint32()), startedAt: time.Now(),
		Host: host, PID: os.Getpid(), Concurrency: o.Concurrency, Interval: o.Heartbeat,
	}
}

func (q *untypedQueue) getWorkerKeys() []bollard.Key {
	return []bollard.Key{{Kind: bollard.KindWorker, Name: q.key.Name}, {Kind: bollard.KindWorkerHealth, Name: q.key.Name}}
}

// Workers lists the workers that serve the queue, in any process, by ID.
func (q *Queue[T]) Workers(ctx context.Context) ([]Worker, error) {
	const op = "queue.Workers"
	reply, err := q.store.WorkerList(ctx, bollard.WorkerListRequest{Keys: q.getWorkerKeys()})
	if err != nil {
		return nil, q.wrapError(op, "", err)
	}
	var workers []Worker
	for _, id := range slices.Sorted(maps.Keys(reply.Reports[0])) {
		record := reply.Reports[0][id]
		health, ok := reply.Reports[1][id]
		if !ok {
			continue // it is just starting or stopping
		}
		var identity identityReport
		var status healthReport
		if err := cmp.Or(decodeReport(record, &identity), decodeReport(health, &status)); err != nil {
			return nil, q.wrapError(op, id, err)
		}
		w := Worker{
			ID: id, Host: identity.Host, PID: identity.PID, Running: status.Running, Concurrency: identity.Concurrency, Health: Healthy,
			StartedAt: record.Written.Add(-identity.Uptime), Heartbeat: health.Written, OldestJobAge: status.OldestJobAge,
		}
		if heartbeatAge := reply.Now.Sub(w.Heartbeat); heartbeatAge >= 4*identity.Interval {
			w.Health = Unhealthy
		} else if heartbeatAge >= 2*identity.Interval || status.Degraded {
			w.Health = Degraded
		}
		workers = append(workers, w)
	}
	return workers, nil
}

func encodeReport[T identityReport | healthReport | metricCounts](report T) string {
	data, _ := json.Marshal(report) // these types always encode
	return string(data)
}

func decodeReport[T identityReport | healthReport | metricCounts](r bollard.WorkerReport, target *T) error {
	if err := json.Unmarshal([]byte(r.Data), target); err != nil {
		return fmt.Errorf("%w: a worker's report does not decode: %w", bollard.ErrCorrupt, err)
	}
	return nil
}
